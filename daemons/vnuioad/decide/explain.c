// SPDX-License-Identifier: BSD-2-Clause
#include "decide/explain.h"

#include "decide/policy.h"
#include "decide/placement.h"
#include "common/text.h"
#include "common/config/units.h"

#include <math.h>

#define SAY(words, ...) text_append((words)->text, sizeof((words)->text), __VA_ARGS__)

struct phrase {
	const char *name, *brief, *full;
};

static const struct phrase holds[HOLD_COUNT] = {
	[HOLD_STARTING] = { "starting", "starting", "it is starting" },
	[HOLD_PINNED] = { "pinned", "pinned by someone else",
			  "someone else has pinned its threads or bound its memory" },
	[HOLD_DEFINED] = { "defined", "placed in its definition",
			   "\"vnuioad place\" has written a placement into its definition" },
	[HOLD_OPTED_OUT] = { "opted_out", "opted out", "it has opted out" },
	[HOLD_VHOST_USER] = { "vhost_user", "uses vhost-user",
			      "it uses vhost-user, so a switch in user space decides where its packets are handled" },
	[HOLD_MIGRATING] = { "migrating", "migrating", "it is migrating, or being saved" },
	[HOLD_MEASURED] = { "measured", "virtbench is measuring it", "virtbench is measuring it" },
	[HOLD_UNREADABLE] = { "unreadable", "cannot be read",
			      "its state cannot be read; the log says why" },
};

static const struct phrase reasons[REASON_COUNT] = {
	[REASON_QUIET] = { "quiet", "quiet", "it has too little traffic to gain from a place" },
	[REASON_NIC_UNKNOWN] = { "nic_unknown", "NIC's node unknown",
				 "the node of its NIC is unknown; \"node =\" in a [nic NAME] or [guest NAME] section supplies it" },
	[REASON_AT_NIC] = { "at_nic", "beside its NIC", "its NIC is there, and there is room" },
	[REASON_NEXT_BEST] = { "next_best", "on the next best node",
			       "that is the best place with room, by its memory and the distance to its NIC" },
	[REASON_DISPLACED] = { "displaced", "giving way",
			       "guests with more traffic need the room that it has" },
	[REASON_OVERLOADED] = { "overloaded", "its node is overloaded",
				"its node has too little CPU left" },
	[REASON_NO_ROOM] = { "no_room", "no node has room", "no node has room for it" },
	[REASON_TOO_WIDE] = { "too_wide", "as wide as the host",
			      "it needs the CPUs or the memory of the whole host" },
};

static const char *const memory_reasons[] = {
	[MEMORY_IS_LOCAL] = "stays, as enough of its accesses are local",
	[MEMORY_IS_REMOTE] = "is due to follow its threads",
	[MEMORY_IN_THE_WAY] = "is due to follow its threads, as another guest needs the room",
	[MEMORY_IS_BOUND] = "is bound, and counted at its configured maximum",
	[MEMORY_IS_SHORT] = "is being unbound, as its node is short of memory",
	[MEMORY_NO_ROOM] = "stays, as its node has no room for all of it",
	[MEMORY_IS_FIXED] =
		"cannot move, as a VFIO device holds it in place; \"vnuioad place\" sets where it goes at the next start",
	[MEMORY_IN_CELLS] =
		"is left to the kernel, as libvirt cannot rebind virtual NUMA cells; \"vnuioad place\" binds them for the next start",
	[MEMORY_DISABLED] = "stays, as moving it is turned off or libvirt has refused to",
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

struct cpuset explain_node_ids(const struct snapshot *snapshot, nodemask nodes)
{
	struct cpuset ids = { 0 };

	NODES_FOREACH(node, nodes)
		cpuset_add(&ids, snapshot->nodes[node].id);
	return ids;
}

json_t *explain_node_list(const struct snapshot *snapshot, nodemask nodes)
{
	json_t *list = json_array();

	NODES_FOREACH(node, nodes)
		json_array_append_new(list, json_integer(snapshot->nodes[node].id));
	return list;
}

struct words explain_nodes(const struct snapshot *snapshot, nodemask nodes)
{
	struct cpuset ids = explain_node_ids(snapshot, nodes);
	struct words words = { "" };

	SAY(&words, "node%s %s", nodes & (nodes - 1) ? "s" : "", cpuset_text(&ids).text);
	return words;
}

static const struct phrase *phrase_of(const struct judgement *judgement)
{
	return judgement->guest->hold ? &holds[judgement->guest->hold]
				      : &reasons[judgement->verdict->reason];
}

static bool is_on_its_way(const struct judgement *judgement)
{
	return judgement->verdict->target.nodes != judgement->guest->seat.nodes;
}

const char *explain_state_name(const struct judgement *judgement)
{
	if (judgement->guest->acting && !judgement->guest->hold)
		return "moving";
	return is_on_its_way(judgement) ? "waiting" : phrase_of(judgement)->name;
}

struct words explain_briefly(const struct judgement *judgement)
{
	nodemask target = judgement->verdict->target.nodes;
	struct words words = { "" };

	if (judgement->guest->hold)
		SAY(&words, "left alone: %s", phrase_of(judgement)->brief);
	else if (judgement->guest->acting)
		SAY(&words, "moving %s", judgement->guest->moving_memory ? "memory" : "threads");
	else if (is_on_its_way(judgement) && target)
		SAY(&words, "due to move to %s", explain_nodes(judgement->snapshot, target).text);
	else
		SAY(&words, "%s", phrase_of(judgement)->brief);
	if (judgement->guest->memory_fixed && !judgement->guest->hold)
		SAY(&words, "; memory cannot move (VFIO)");
	return words;
}

static void say_obstacle(struct words *words, const struct judgement *judgement)
{
	const struct verdict *verdict = judgement->verdict;
	const struct thresholds *limits = judgement->limits;
	unsigned int pool = judgement->guest->pool;
	bool cpu = verdict->obstacle == OBSTACLE_CPU;

	SAY(words, "NIC's node %d ", judgement->snapshot->nodes[verdict->nic_node].id);
	if (verdict->obstacle == OBSTACLE_FIXED_MEMORY)
		SAY(words, "holds too little of its memory");
	else if (verdict->obstacle == OBSTACLE_SIZE || isinf(verdict->obstacle_share))
		SAY(words, "has too few free CPUs or too little %s for a guest of its size",
		    pool ? "memory in huge pages" : "memory");
	else
		SAY(words, "would have %.0f%% of its %s in use, over the limit of %.0f%%",
		    ceil(100 * verdict->obstacle_share),
		    cpu	   ? "CPU"
		    : pool ? "huge pages"
			   : "memory",
		    100 * (cpu ? limits->cpu_limit : node_usage_pool_limit(limits, pool)));
}

static void say_accesses(struct words *words, const struct judgement *judgement)
{
	struct accesses accesses;
	enum access_source source = policy_accesses(judgement->limits, judgement->snapshot,
						    judgement->guest, &accesses);

	SAY(words, "%.0f%% of its accesses are remote, going by %s",
	    100 * accesses.remote / MAX(accesses.local + accesses.remote, 1),
	    explain_source_name(source));
}

struct words explain_action(const struct judgement *judgement)
{
	const struct verdict *verdict = judgement->verdict;
	struct words target = explain_nodes(judgement->snapshot, verdict->target.nodes);
	struct words words = { "" };

	if (verdict->action == ACTION_MOVE) {
		SAY(&words, "move threads to %s: it has %.0f packets/s, and ", target.text,
		    judgement->guest->pps);
		SAY(&words, "%s", verdict->obstacle ? "its " : reasons[verdict->reason].full);
		if (verdict->obstacle)
			say_obstacle(&words, judgement);
	} else if (verdict->action == ACTION_BIND) {
		SAY(&words, "move memory to %s: ", target.text);
		if (verdict->memory == MEMORY_IN_THE_WAY)
			SAY(&words, "another guest needs the room");
		else
			say_accesses(&words, judgement);
	} else if (verdict->action == ACTION_WIDEN) {
		SAY(&words, "widen the memory binding: memory is short on %s",
		    explain_nodes(judgement->snapshot, judgement->guest->bound).text);
	} else {
		SAY(&words, "put back the original placement: %s", phrase_of(judgement)->full);
	}
	return words;
}

static void say_threads(struct words *words, const struct judgement *judgement)
{
	static const char *const delays[] = {
		[DELAY_NONE] = "now",
		[DELAY_CONFIRMING] = "once that has held for long enough",
		[DELAY_COOLING] = "after the pause that follows each move",
		[DELAY_ROOM] = "once other guests have made room",
		[DELAY_ACTING] = "after the move that is under way",
	};
	const struct verdict *verdict = judgement->verdict;
	struct words target = explain_nodes(judgement->snapshot, verdict->target.nodes);
	const char *cause = phrase_of(judgement)->full;

	if (judgement->guest->hold)
		SAY(words, "It is left alone, because %s.\n", cause);
	else if (is_on_its_way(judgement))
		SAY(words, "Its threads belong on %s, because %s. They move %s.\n",
		    verdict->target.nodes ? target.text : "any node", cause,
		    delays[verdict->delay]);
	else if (verdict->target.nodes && verdict->reason >= REASON_AT_NIC)
		SAY(words, "Its threads are on %s, because %s.\n", target.text, cause);
	else if (verdict->target.nodes)
		SAY(words, "Its threads stay on %s for now, though %s.\n", target.text, cause);
	else
		SAY(words, "It is not moved, because %s.\n", cause);
}

struct words explain_fully(const struct judgement *judgement)
{
	const struct guest_state *guest = judgement->guest;
	const struct verdict *verdict = judgement->verdict;
	nodemask here = guest->seat.nodes;
	struct words words = { "" };

	SAY(&words, "It handles %.0f packets a second; over %.0f counts as I/O-intensive.\n",
	    guest->pps, judgement->limits->busy_pps);
	if (verdict->obstacle) {
		SAY(&words, "Its ");
		say_obstacle(&words, judgement);
		SAY(&words, ".\n");
	}
	say_threads(&words, judgement);
	if (here) {
		SAY(&words, "%.0f%% of its memory is on %s, and ",
		    100 * placement_memory_share(judgement->snapshot, guest, here),
		    explain_nodes(judgement->snapshot, here).text);
		say_accesses(&words, judgement);
		SAY(&words, ".\n");
	}
	if (verdict->memory != MEMORY_UNSEATED)
		SAY(&words, "Its memory %s.\n", memory_reasons[verdict->memory]);
	return words;
}
