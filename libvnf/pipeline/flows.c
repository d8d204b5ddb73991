// SPDX-License-Identifier: BSD-2-Clause
/* The match table: rules in, counters out. */
#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <vnf/kernel.h>

#include <bpf/bpf.h>

#include "base/options.h"
#include "pipeline/internal.h"

#define ALL_ACTIONS 0xfffu
#define MAX_DSCP 63
#define FIRST_FLOW_SIZE SIZE_THROUGH(struct vnf_flow, reserved)

static bool is_ipv6(const uint8_t *address)
{
	return memcmp(address, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) != 0;
}

static struct packet_tuple tuple_of(const struct vnf_flow_key *key)
{
	struct packet_tuple tuple = {
		.src_port = htons(key->src_port),
		.dst_port = htons(key->dst_port),
		.protocol = key->ip_proto,
		.ipv6 = is_ipv6(key->src),
		.vlan = key->vlan,
	};

	memcpy(&tuple.src, key->src, sizeof(tuple.src));
	memcpy(&tuple.dst, key->dst, sizeof(tuple.dst));
	return tuple;
}

bool pipeline_sort_key(const struct vnf_flow_key *key, struct packet_tuple *sorted)
{
	*sorted = tuple_of(key);
	if (!pipeline_side(sorted))
		return false;
	packet_reverse(sorted);
	return true;
}

struct vnf_flow_key pipeline_public_key(const struct packet_tuple *sorted, bool side)
{
	struct vnf_flow_key key = {
		.src_port = ntohs(side ? sorted->dst_port : sorted->src_port),
		.dst_port = ntohs(side ? sorted->src_port : sorted->dst_port),
		.vlan = sorted->vlan,
		.ip_proto = sorted->protocol,
	};

	memcpy(key.src, side ? &sorted->dst : &sorted->src, sizeof(key.src));
	memcpy(key.dst, side ? &sorted->src : &sorted->dst, sizeof(key.dst));
	return key;
}

struct vnf_flow pipeline_public_flow(const struct vnf_pipeline *pipeline,
				     const struct packet_tuple *key,
				     const struct pipeline_flow *flow)
{
	bool closed = flow->reset || (flow->finished[0] && flow->finished[1]);
	bool first = flow->first_side;
	struct vnf_flow known = {
		.size = sizeof(struct vnf_flow),
		.key = pipeline_public_key(key, first),
		.id = flow->first_ns,
		.first_ns = flow->first_ns,
		.last_ns = flow->last_ns,
		.packets = { flow->packets[first], flow->packets[!first] },
		.bytes = { flow->bytes[first], flow->bytes[!first] },
		.ifindex = flow->ifindex,
		.queue = pipeline_queue_of(key, true, pipeline->options.queues),
		.withheld = flow->withheld > 0 ? flow->withheld : 0,
		.flags = (closed ? VNF_FLOW_CLOSED : 0) |
			 (flow->translated ? VNF_FLOW_TRANSLATED : 0),
	};

	for (int reply = 0; reply < 2; reply++) {
		int side = first != reply;

		known.wire_packets[reply] = flow->packets[side] + flow->more_packets[side];
		known.ip_bytes[reply] = flow->bytes[side] + flow->more_bytes[side] -
					flow->packets[side] * flow->link_bytes;
		known.in_ifindex[reply] = flow->in_ifindex[side];
		known.out_ifindex[reply] = flow->out_ifindex[side];
	}
	return known;
}

static bool is_valid(const struct vnf_flow_key *key, const struct vnf_action *action)
{
	bool ipv6 = is_ipv6(key->src);

	if (action->flags & VNF_ACTION_REWRITE &&
	    (is_ipv6(action->rewrite.src) != ipv6 || is_ipv6(action->rewrite.dst) != ipv6))
		return false;
	if (action->flags & VNF_ACTION_REDIRECT && !action->redirect_ifindex)
		return false;
	return is_ipv6(key->dst) == ipv6;
}

int pipeline_read_action(const struct vnf_action *given, struct vnf_action *action,
			 struct pipeline_rule *rule)
{
	int err = sized_read(action, sizeof(*action), given,
			     SIZE_THROUGH(struct vnf_action, reserved));

	if (err)
		return err;
	if (action->flags & ~ALL_ACTIONS)
		return -ENOTSUP;
	if (action->dscp > MAX_DSCP || (action->mark_mask && action->mark & ~action->mark_mask))
		return -EINVAL;
	rule->actions = action->flags | (action->flags & VNF_ACTION_REJECT ? VNF_ACTION_DROP : 0);
	rule->more = PIPELINE_MORE(action->flags);
	rule->dscp = action->dscp;
	if (action->flags & VNF_ACTION_MARK) {
		rule->mark = action->mark;
		rule->mark_mask = action->mark_mask ?: UINT32_MAX;
	}
	return 0;
}

static int put_edit(struct vnf_pipeline *pipeline, const struct packet_tuple *key,
		    const struct vnf_action *action)
{
	struct pipeline_edit edit = {
		.tuple = tuple_of(&action->rewrite),
		.ifindex = action->redirect_ifindex,
	};

	memcpy(edit.macs, action->dst_mac, sizeof(action->dst_mac));
	memcpy(edit.macs + sizeof(action->dst_mac), action->src_mac, sizeof(action->src_mac));
	if (action->flags & VNF_ACTION_REDIRECT &&
	    bpf_map_lookup_elem(pipeline->features_fd, &edit.ifindex, &(uint32_t){ 0 }))
		pipeline_ask_features(pipeline, edit.ifindex);
	__atomic_store_n(&pipeline->edited, true, __ATOMIC_RELAXED);
	return bpf_map_update_elem(pipeline->edits_fd, key, &edit, BPF_ANY);
}

static void forget_edit(const struct vnf_pipeline *pipeline, const struct packet_tuple *key)
{
	if (__atomic_load_n(&pipeline->edited, __ATOMIC_RELAXED))
		bpf_map_delete_elem(pipeline->edits_fd, key);
}

static int run_command(const struct vnf_pipeline *pipeline, const struct pipeline_command *command)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = command, .data_size_in = sizeof(*command));

	if (flow_table_swap_rule(&pipeline->table, command))
		return 0;
	return bpf_prog_test_run_opts(pipeline->set_rule_fd, &run) ?: -(int)run.retval;
}

static int set_with_edit(struct vnf_pipeline *pipeline, const struct pipeline_command *command,
			 const struct vnf_action *action)
{
	struct pipeline_flow flow;
	bool exists = flow_table_get(&pipeline->table, &command->key, &flow) == 0;
	int err;

	if (command->flow_id && (!exists || flow.first_ns != command->flow_id))
		return -ENOENT;
	err = put_edit(pipeline, &command->key, action) ?: run_command(pipeline, command);
	if (err && !exists)
		forget_edit(pipeline, &command->key);
	return err;
}

int vnf_pipeline_set(struct vnf_pipeline *pipeline, const struct vnf_flow_key *key,
		     const struct vnf_action *given)
{
	struct pipeline_command command = { 0 };
	struct vnf_action action;
	int err = pipeline_read_action(given, &action, &command.rule);

	if (err || !is_valid(key, &action))
		return err ?: -EINVAL;
	command.rule.edit_side = pipeline_sort_key(key, &command.key);
	command.flow_id = action.flow_id;
	if (action.flags & PIPELINE_EDITS) {
		err = set_with_edit(pipeline, &command, &action);
	} else {
		err = run_command(pipeline, &command);
		if (!err)
			forget_edit(pipeline, &command.key);
	}
	return err == -E2BIG ? -ENOSPC : err;
}

static int give_flow(const struct vnf_pipeline *pipeline, const struct packet_tuple *key,
		     const struct pipeline_flow *flow, struct vnf_flow *out)
{
	struct vnf_flow known = pipeline_public_flow(pipeline, key, flow);

	return sized_write(out, &known, sizeof(known), FIRST_FLOW_SIZE);
}

int vnf_pipeline_get(const struct vnf_pipeline *pipeline, const struct vnf_flow_key *key,
		     struct vnf_flow *out)
{
	struct packet_tuple sorted;
	struct pipeline_flow flow;

	pipeline_sort_key(key, &sorted);
	return flow_table_get(&pipeline->table, &sorted, &flow)
		       ?: give_flow(pipeline, &sorted, &flow, out);
}

int vnf_pipeline_remove(struct vnf_pipeline *pipeline, const struct vnf_flow_key *key,
			struct vnf_flow *out)
{
	struct packet_tuple sorted;
	struct pipeline_flow flow;
	int err;

	if (out && out->size < FIRST_FLOW_SIZE)
		return -EINVAL;
	pipeline_sort_key(key, &sorted);
	err = flow_table_remove(&pipeline->table, &sorted, &flow);
	if (err)
		return err;
	forget_edit(pipeline, &sorted);
	return out ? give_flow(pipeline, &sorted, &flow, out) : 0;
}

struct walk {
	const struct vnf_pipeline *pipeline;
	vnf_flow_fn *fn;
	void *context;
};

static void visit_entry(void *context, const void *key, const void *value)
{
	const struct walk *walk = context;
	struct vnf_flow flow = pipeline_public_flow(walk->pipeline, key, value);

	walk->fn(walk->context, &flow);
}

int vnf_pipeline_walk(struct vnf_pipeline *pipeline, vnf_flow_fn *fn, void *context)
{
	return flow_table_walk(&pipeline->table, visit_entry,
			       &(struct walk){ pipeline, fn, context });
}

struct expiry {
	struct vnf_pipeline *pipeline;
	uint64_t now_ns, idle_ns, closed_ns;
	struct walk report;
};

static bool is_expired(const struct expiry *expiry, const struct vnf_flow *flow)
{
	uint64_t quiet_ns = expiry->now_ns > flow->last_ns ? expiry->now_ns - flow->last_ns : 0;

	return quiet_ns >= (flow->flags & VNF_FLOW_CLOSED ? expiry->closed_ns : expiry->idle_ns);
}

static void expire_flow(void *context, const struct vnf_flow *flow)
{
	const struct expiry *expiry = context;
	struct vnf_flow last = { .size = sizeof(last) };

	/* A walk's copy can be a whole batch old, so the flow is read and judged once more. */
	if (is_expired(expiry, flow) &&
	    vnf_pipeline_get(expiry->pipeline, &flow->key, &last) == 0 &&
	    is_expired(expiry, &last) &&
	    vnf_pipeline_remove(expiry->pipeline, &flow->key, &last) == 0 && expiry->report.fn)
		expiry->report.fn(expiry->report.context, &last);
}

int vnf_pipeline_expire(struct vnf_pipeline *pipeline, uint64_t idle_ns, uint64_t closed_ns,
			vnf_flow_fn *fn, void *context)
{
	struct expiry expiry = {
		pipeline, vnf_now_ns(), idle_ns, closed_ns, { pipeline, fn, context }
	};

	return vnf_pipeline_walk(pipeline, expire_flow, &expiry);
}
