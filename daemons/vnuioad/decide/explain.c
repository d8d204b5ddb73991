// SPDX-License-Identifier: BSD-2-Clause
#include "decide/explain.h"

#include "decide/policy.h"
#include "decide/placement.h"
#include "common/text.h"

#include <math.h>

#define SAY(out, ...) text_append((out)->text, sizeof((out)->text), __VA_ARGS__)

struct phrase {
	const char *name, *brief, *full;
};

static const struct phrase skips[SKIP_COUNT] = {
	[SKIP_STARTING] = { "starting", "starting", "it is starting" },
	[SKIP_PINNED] = { "pinned", "pinned by someone else",
			  "someone else has pinned its threads or bound its memory" },
	[SKIP_DEFINED] = { "defined", "placed in its definition",
			   "\"vnuioad place\" has written a placement into its definition" },
	[SKIP_OPTED_OUT] = { "opted_out", "opted out", "it has opted out" },
	[SKIP_VHOST_USER] = { "vhost_user", "uses vhost-user",
			      "it uses vhost-user, so a switch in user space decides where its packets are handled" },
	[SKIP_MIGRATING] = { "migrating", "migrating", "it is migrating, or being saved" },
	[SKIP_MEASURED] = { "measured", "virtbench is measuring it", "virtbench is measuring it" },
	[SKIP_UNREADABLE] = { "unreadable", "cannot be read",
			      "its state cannot be read; the log says why" },
};

static const struct phrase reasons[REASON_COUNT] = {
	[REASON_QUIET] = { "quiet", "quiet", "it has too little traffic to gain from a place" },
	[REASON_NIC_UNKNOWN] = { "nic_unknown", "NIC's node unknown",
				 "the node of its NIC is unknown; \"node =\" in a [nic NAME] or [guest NAME] section supplies it" },
	[REASON_AT_NIC] = { "at_nic", "beside its NIC", "its NIC is there, and there is room" },
	[REASON_NEXT_BEST] = { "next_best", "on the next best node",
			       "that is the best place with room, by the distance to its NIC and where its memory is" },
	[REASON_DISPLACED] = { "displaced", "giving way",
			       "guests with more traffic need the room that it has" },
	[REASON_OVERLOADED] = { "overloaded", "its node is overloaded",
				"guests there would wait for CPU" },
	[REASON_NO_ROOM] = { "no_room", "no room near its NIC",
			     "no node that would bring it nearer to its NIC has room for it" },
	[REASON_LITTLE_GAIN] = { "little_gain", "a move would not pay",
				 "its traffic would not pay for moving its memory" },
	[REASON_CROWDS] = { "little_gain", "a move would crowd others out",
			    "its traffic would not pay for pushing other guests away from their memory" },
	[REASON_STRANDED] = { "stranded", "its memory cannot follow",
			      "most of its memory cannot follow its threads" },
	[REASON_TOO_WIDE] = { "too_wide", "as wide as the host",
			      "it needs the CPUs or the memory of the whole host" },
};

static const char *const memory_reasons[] = {
	[MEMORY_IS_LOCAL] = "stays, as enough of its accesses are local",
	[MEMORY_IS_REMOTE] = "is due to follow its threads",
	[MEMORY_HAS_DRIFTED] = "is due to be fetched, as part of it is on other nodes",
	[MEMORY_IN_THE_WAY] = "is due to follow its threads, as another guest needs the room",
	[MEMORY_IS_BOUND] = "is bound, and counted at its configured maximum",
	[MEMORY_IS_SHORT] = "is being unbound, as its node is short of memory",
	[MEMORY_NO_ROOM] = "stays, as its node has no room for all of it",
	[MEMORY_IS_FIXED] =
		"cannot move, as a VFIO device holds it in place; \"vnuioad place\" sets where it goes at the next start",
	[MEMORY_IN_CELLS] =
		"is left to the kernel, as its virtual NUMA cells are on several nodes; \"vnuioad place\" sets where they go for the next start",
	[MEMORY_DISABLED] = "stays, as moving it is turned off",
	[MEMORY_REFUSED] = "stays, as it could not be moved",
};

const char *explain_action_name(enum action action)
{
	static const char *const names[] = { "none", "move", "bind", "widen", "release" };

	return names[action];
}

const char *explain_source_name(enum access_source source)
{
	static const char *const names[] = { "resident pages", "hinting faults", "counters" };

	return names[source];
}

json_t *explain_node_list(const struct snapshot *snapshot, nodemask nodes)
{
	json_t *list = json_array();

	NODES_FOREACH(node, nodes)
		json_array_append_new(list, json_integer(snapshot->nodes[node].id));
	return list;
}

struct explanation explain_nodes(const struct snapshot *snapshot, nodemask nodes)
{
	struct cpuset ids = { 0 };
	struct explanation out = { "" };

	NODES_FOREACH(node, nodes)
		cpuset_add(&ids, snapshot->nodes[node].id);
	SAY(&out, "node%s %s", nodes & (nodes - 1) ? "s" : "", cpuset_text(&ids).text);
	return out;
}

static const struct phrase *phrase_of(const struct decision *decision)
{
	return decision->guest->skip ? &skips[decision->guest->skip] : &reasons[decision->reason];
}

static bool is_on_its_way(const struct decision *decision)
{
	return decision->target.nodes != decision->guest->placement.nodes;
}

const char *explain_state_name(const struct decision *decision)
{
	if (decision->guest->acting && !decision->guest->skip)
		return "moving";
	return is_on_its_way(decision) ? "waiting" : phrase_of(decision)->name;
}

struct explanation explain_briefly(const struct snapshot *snapshot, const struct decision *decision)
{
	nodemask target = decision->target.nodes;
	struct explanation out = { "" };

	if (decision->guest->skip)
		SAY(&out, "left alone: %s", phrase_of(decision)->brief);
	else if (decision->guest->acting)
		SAY(&out, "moving %s", decision->guest->moving_memory ? "memory" : "threads");
	else if (is_on_its_way(decision) && target)
		SAY(&out, "due to move to %s", explain_nodes(snapshot, target).text);
	else
		SAY(&out, "%s", phrase_of(decision)->brief);
	if (decision->guest->memory_fixed && !decision->guest->skip)
		SAY(&out, "; memory cannot move (VFIO)");
	return out;
}

static void say_obstacle(struct explanation *out, const struct snapshot *snapshot,
			 const struct decision *decision)
{
	const struct thresholds *limits = snapshot->limits;
	unsigned int pool = decision->guest->pool;
	bool cpu = decision->obstacle == OBSTACLE_CPU;

	SAY(out, "NIC's node %d ", snapshot->nodes[decision->nic_node].id);
	if (decision->obstacle == OBSTACLE_FIXED_MEMORY)
		SAY(out, "holds too little of its memory");
	else if (decision->obstacle == OBSTACLE_LEFTOVERS)
		SAY(out, "has too few cores left for it, after %s",
		    decision->guest->ranged ? "its own mask and other guests' pins"
					    : "other guests' pins");
	else if (decision->obstacle == OBSTACLE_SIZE || isinf(decision->obstacle_share))
		SAY(out, "has too few cores or too little %s for a guest of its size",
		    pool ? "memory in huge pages" : "memory");
	else
		SAY(out, "would have %.0f%% of its %s in use or reserved, over the limit of %.0f%%",
		    ceil(100 * decision->obstacle_share - 1e-6),
		    cpu	   ? "cores"
		    : pool ? "huge pages"
			   : "memory",
		    100 * (cpu ? limits->cpu_limit : node_usage_pool_limit(limits, pool)));
}

static void say_accesses(struct explanation *out, const struct snapshot *snapshot,
			 const struct decision *decision)
{
	struct accesses accesses;
	enum access_source source = policy_accesses(snapshot, decision->guest, &accesses);

	SAY(out, "%.0f%% of its accesses are remote, going by %s",
	    100 * accesses.remote / MAX(accesses.local + accesses.remote, 1),
	    explain_source_name(source));
}

struct explanation explain_action(const struct snapshot *snapshot, const struct decision *decision)
{
	struct explanation target = explain_nodes(snapshot, decision->target.nodes);
	bool next_best = decision->obstacle && decision->reason == REASON_NEXT_BEST;
	struct explanation out = { "" };

	if (decision->action == ACTION_MOVE) {
		SAY(&out, "move threads to %s: it has %.0f packets/s, and ", target.text,
		    decision->guest->pps);
		SAY(&out, "%s", next_best ? "its " : reasons[decision->reason].full);
		if (next_best)
			say_obstacle(&out, snapshot, decision);
	} else if (decision->action == ACTION_BIND) {
		SAY(&out, "move memory to %s: ", target.text);
		if (decision->memory == MEMORY_IN_THE_WAY)
			SAY(&out, "another guest needs the room");
		else if (decision->memory == MEMORY_HAS_DRIFTED)
			SAY(&out, "%.0f%% of it is on other nodes",
			    100 * placement_memory_share(snapshot, decision->guest,
							 ~decision->target.nodes));
		else
			say_accesses(&out, snapshot, decision);
	} else if (decision->action == ACTION_WIDEN) {
		SAY(&out, "widen the memory binding: memory is short on %s",
		    explain_nodes(snapshot, decision->guest->bound).text);
	} else {
		SAY(&out, "put back the original placement: %s", phrase_of(decision)->full);
	}
	return out;
}

static void say_threads(struct explanation *out, const struct snapshot *snapshot,
			const struct decision *decision)
{
	static const char *const delays[] = {
		[DELAY_NONE] = "now",
		[DELAY_CONFIRMING] = "once that has held for long enough",
		[DELAY_COOLING] = "after the pause that follows each move",
		[DELAY_ROOM] = "once other guests have made room",
		[DELAY_ACTING] = "after the move that is under way",
	};
	struct explanation target = explain_nodes(snapshot, decision->target.nodes);
	const char *cause = phrase_of(decision)->full;

	if (decision->guest->skip)
		SAY(out, "It is left alone, because %s.\n", cause);
	else if (is_on_its_way(decision))
		SAY(out, "Its threads belong on %s, because %s. They move %s.\n",
		    decision->target.nodes ? target.text : "any node", cause,
		    delays[decision->delay]);
	else if (decision->target.nodes && decision->reason >= REASON_AT_NIC)
		SAY(out, "Its threads are on %s, because %s.\n", target.text, cause);
	else if (decision->target.nodes)
		SAY(out, "Its threads stay on %s for now, though %s.\n", target.text, cause);
	else
		SAY(out, "It is not moved, because %s.\n", cause);
}

struct explanation explain_fully(const struct snapshot *snapshot, const struct decision *decision)
{
	const struct guest_state *guest = decision->guest;
	nodemask here = guest->placement.nodes;
	struct explanation out = { "" };

	SAY(&out, "It handles %.0f packets a second; over %.0f counts as I/O-intensive.\n",
	    guest->pps, snapshot->limits->busy_pps);
	if (decision->reason == REASON_LITTLE_GAIN)
		SAY(&out, "Moving its memory pays from %.0f packets a second.\n",
		    placement_price_pps(snapshot, guest, ~NODE_BIT(decision->nic_node)));
	if (decision->obstacle) {
		SAY(&out, "Its ");
		say_obstacle(&out, snapshot, decision);
		SAY(&out, ".\n");
	}
	say_threads(&out, snapshot, decision);
	if (here) {
		SAY(&out, "%.0f%% of its memory is on %s, and ",
		    100 * placement_memory_share(snapshot, guest, here),
		    explain_nodes(snapshot, here).text);
		say_accesses(&out, snapshot, decision);
		SAY(&out, ".\n");
	}
	if (decision->memory != MEMORY_UNPLACED)
		SAY(&out, "Its memory %s.\n", memory_reasons[decision->memory]);
	return out;
}
