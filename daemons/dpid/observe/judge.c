// SPDX-License-Identifier: BSD-2-Clause
#include "observe/judge.h"

#include "common/config/units.h"

#define DNS_PORT 53
#define MAX_NAMES 64 /* of one flow at once */
#define UNKNOWN_FLAGS UINT16_MAX
#define DROPPING (VNF_ACTION_DROP | VNF_ACTION_REJECT)
#define SHORTEST_RATE_NS (100 * NS_PER_MS)

struct top_sum judge_not_summed(const struct flow *flow)
{
	struct top_sum sum = { .flows = !flow->summed };

	for (int reply = 0; reply < 2; reply++) {
		uint64_t packets = flow->counts.packets[reply], bytes = flow->counts.bytes[reply];

		sum.packets[reply] = packets - MIN(flow->summed_packets[reply], packets);
		sum.bytes[reply] = bytes - MIN(flow->summed_bytes[reply], bytes);
	}
	return sum;
}

static void mark_summed(struct flow *flow)
{
	memcpy(flow->summed_packets, flow->counts.packets, sizeof(flow->summed_packets));
	memcpy(flow->summed_bytes, flow->counts.bytes, sizeof(flow->summed_bytes));
}

/* Only after the final verdict, so that no protocol's total ever has to go down. */
static void sum_up(struct judge *judge, struct flow *flow)
{
	struct top_sum more = judge_not_summed(flow);

	if (flow->verdict.stage != STAGE_FINAL ||
	    (!more.flows && !more.packets[0] && !more.packets[1]))
		return;
	top_add(judge->top, flow, &more);
	if (judge->setup.subscribers)
		subscribers_add(judge->setup.subscribers, &judge->setup.config->local, flow, &more);
	flow->summed = true;
	mark_summed(flow);
}

static bool has_dns_port(const struct flow *flow)
{
	return flow->key.dst_port == DNS_PORT || flow->key.src_port == DNS_PORT;
}

static const struct rule *find_rule(const struct judge *judge, const struct flow *flow)
{
	return rules_match(&judge->setup.config->rules, &flow->key, &flow->verdict);
}

static bool is_decided_by_header(const struct judge *judge, const struct flow *flow)
{
	return rules_match(&judge->setup.config->rules, &flow->key, &(struct verdict){ 0 });
}

static struct vnf_action action_for(const struct judge *judge, const struct flow *flow)
{
	bool by_message = flow->dns && flow->dns->named, holds = config_holds(judge->setup.config);
	const struct rule *rule = by_message ? flow->dns->rule : flow->rule;
	struct vnf_action action = rule_action(rule);

	/* Where rules hold, no preamble may take DNS out of sight. */
	if (flow->dns || (has_dns_port(flow) && (holds || flow->verdict.stage != STAGE_FINAL)))
		action.flags |= VNF_ACTION_KEEP_COPYING | VNF_ACTION_NO_LIMIT;
	else if (flow->verdict.stage != STAGE_FINAL)
		action.flags |= VNF_ACTION_KEEP_COPYING | (flow->resumed ? VNF_ACTION_NO_LIMIT : 0);
	else if (holds && inspect_is_quic(&flow->verdict) && !rule_drops(rule) &&
		 !is_decided_by_header(judge, flow))
		action.flags |= VNF_ACTION_WATCH_QUIC;
	else
		return action;
	if (rule && is_decided_by_header(judge, flow))
		action.flags |= VNF_ACTION_NO_HOLD;
	else if (by_message && holds)
		action.flags &= ~DROPPING;
	return action;
}

/* `new_rule` says that the mark or the DSCP may differ from the kernel's. */
static void enforce(const struct judge *judge, struct flow *flow, bool new_rule)
{
	const struct tracker_kernel *kernel = judge->setup.kernel;
	struct vnf_action action;

	if (!flow->kernel_id)
		return;
	action = action_for(judge, flow);
	if (action.flags != flow->enforced ||
	    (new_rule && action.flags & (VNF_ACTION_MARK | VNF_ACTION_DSCP)))
		kernel->enforce(kernel->context, flow, &action);
	flow->enforced = action.flags;
}

static void save(const struct judge *judge, const struct flow *flow)
{
	if (flow->kernel_id && flow->verdict.stage >= STAGE_NAMED)
		judge->setup.kernel->save(judge->setup.kernel->context, flow);
}

static void end_inspection(struct judge *judge, struct flow *flow)
{
	if (!flow->inspection)
		return;
	inspection_free(TAKE(flow->inspection));
	TAILQ_REMOVE(&judge->inspecting, flow, inspection_link);
	judge->inspecting_count--;
}

/* A flow none of whose packets came has no inspection. */
static void guess(struct judge *judge, struct flow *flow)
{
	struct inspection *blank = flow->inspection || flow->parked ? NULL : inspection_new();

	if (flow->inspection || blank)
		inspect_give_up(judge->setup.inspector, flow->inspection ?: blank, &flow->verdict);
	inspection_free(blank);
	flow->verdict.stage = STAGE_FINAL;
}

static void on_verdict(struct judge *judge, struct flow *flow)
{
	const struct rule *old = flow->rule;

	flow->rule = find_rule(judge, flow);
	/* A dropped flow will show no more of itself. */
	if (rule_drops(flow->rule) && flow->verdict.stage == STAGE_NAMED)
		guess(judge, flow);
	save(judge, flow);
	enforce(judge, flow, flow->rule != old);
	if (flow->verdict.stage != STAGE_FINAL)
		return;
	if (!flow->kernel_id || !(flow->enforced & VNF_ACTION_WATCH_QUIC) ||
	    !inspection_has_other_quic(flow->inspection))
		end_inspection(judge, flow);
	output_verdict(judge->setup.output, flow);
}

static void give_up(struct judge *judge, struct flow *flow)
{
	if (flow->verdict.stage != STAGE_FINAL) {
		guess(judge, flow);
		on_verdict(judge, flow);
	}
	end_inspection(judge, flow);
}

/* Where rules hold, a flood must not talk dpid out of reading a flow. So that flow starts anew. */
static void make_room_to_inspect(struct judge *judge)
{
	struct flow *oldest = TAILQ_FIRST(&judge->inspecting);

	if (!oldest->kernel_id || oldest->verdict.stage >= STAGE_NAMED ||
	    !config_holds(judge->setup.config)) {
		give_up(judge, oldest);
		return;
	}
	guess(judge, oldest);
	end_inspection(judge, oldest);
	oldest->verdict.stage = STAGE_UNKNOWN;
	oldest->parked = true;
}

static bool start_inspection(struct judge *judge, struct flow *flow)
{
	if (judge->inspecting_count == judge->setup.max_inspections)
		make_room_to_inspect(judge);
	flow->inspection = inspection_new();
	if (!flow->inspection)
		return false;
	if (flow->parked && flow->verdict.stage != STAGE_FINAL)
		flow->verdict = (struct verdict){ .host = flow->verdict.host };
	flow->parked = false;
	TAILQ_INSERT_TAIL(&judge->inspecting, flow, inspection_link);
	judge->inspecting_count++;
	return true;
}

/* Returns whether the verdict changed. */
static bool feed(struct judge *judge, struct flow *flow, const struct arrival *arrival)
{
	if (flow->verdict.stage == STAGE_FINAL ||
	    (!flow->inspection && !start_inspection(judge, flow)))
		return false;
	/* Only then does the kernel send up more than its limit. */
	inspection_set_patient(flow->inspection, flow->kernel_id && !flow->rule &&
							 config_is_strict(judge->setup.config));
	return inspect_packet(judge->setup.inspector, flow->inspection, arrival->ip, arrival->bytes,
			      arrival->time_ns, &flow->verdict);
}

static void take_all_counts(struct flow *flow, const struct vnf_flow *state)
{
	memcpy(flow->counts.packets, state->packets, sizeof(state->packets));
	memcpy(flow->counts.bytes, state->bytes, sizeof(state->bytes));
	memcpy(flow->counts.wire_packets, state->wire_packets, sizeof(state->wire_packets));
	memcpy(flow->counts.ip_bytes, state->ip_bytes, sizeof(state->ip_bytes));
	flow->counts.withheld = state->withheld;
	if (flow->dns)
		flow_counts_add(&flow->counts, &flow->dns->given, -1);
}

/* Only user space can tell which name a DNS packet counts for. */
void judge_take_state(struct flow *flow, const struct vnf_flow *state)
{
	if (!flow->dns)
		take_all_counts(flow, state);
	flow->last_ns = MAX(flow->last_ns, state->last_ns);
	flow->closed = state->flags & VNF_FLOW_CLOSED;
	flow->ifindex = state->ifindex;
	for (int reply = 0; reply < 2; reply++) {
		flow->in_ifindex[reply] = state->in_ifindex[reply] ?: state->out_ifindex[!reply];
		flow->out_ifindex[reply] = state->out_ifindex[reply] ?: state->in_ifindex[!reply];
	}
}

/* The totals start at zero, and the earlier process has reported what the flow had until now. */
static void resume(struct judge *judge, struct flow *flow)
{
	const struct tracker_kernel *kernel = judge->setup.kernel;
	struct vnf_flow state = { .size = sizeof(state) };

	flow->resumed = true;
	kernel->restore(kernel->context, flow);
	if (kernel->read(kernel->context, flow, &state)) {
		take_all_counts(flow, &state);
		judge_take_state(flow, &state);
	}
	flow->refreshed_ns = judge->setup.start_ns;
	if (flow->verdict.stage == STAGE_FINAL)
		mark_summed(flow);
	if (flow->verdict.stage == STAGE_NAMED)
		flow->verdict.stage = STAGE_FINAL;
	inspect_rename(judge->setup.inspector, &flow->verdict);
}

void judge_begin(struct judge *judge, struct flow *flow)
{
	if (flow->kernel_id && flow->kernel_id < judge->setup.start_ns)
		resume(judge, flow);
	flow->rule = find_rule(judge, flow);
	if (flow->dns)
		flow->dns->rule = flow->rule;
	flow->enforced =
		flow->kernel_id < judge->reconfigured_ns ? UNKNOWN_FLAGS : VNF_ACTION_KEEP_COPYING;
	enforce(judge, flow, true);
}

/* A capture may cut a packet short, a link may pad it, and offloading may state no length. */
static size_t stated_bytes(const uint8_t *ip, size_t captured_bytes)
{
	bool ipv6 = ip[0] >> 4 == 6;
	size_t stated = ipv6 ? ip[4] << 8 | ip[5] : ip[2] << 8 | ip[3];

	return stated ? stated + (ipv6 ? 40 : 0) : captured_bytes;
}

/* A held packet counts as withheld until it is settled. The kernel's own counts replace these. */
static void count(struct judge *judge, struct flow *flow, const struct arrival *arrival)
{
	if (flow->verdict.stage != STAGE_FINAL || !judge->setup.config->bypass ||
	    judge->setup.kernel) {
		flow->inspected += flow->inspected < UINT32_MAX;
		judge->stats.inspected_packets++;
	}
	flow->last_ns = MAX(flow->last_ns, arrival->time_ns);
	if (flow->kernel_id && flow->refreshed_ns && !flow->dns)
		return;
	flow->counts.packets[arrival->reply]++;
	flow->counts.bytes[arrival->reply] += arrival->frame_bytes;
	flow->counts.wire_packets[arrival->reply]++;
	flow->counts.ip_bytes[arrival->reply] += stated_bytes(arrival->ip, arrival->bytes);
	flow->counts.withheld += arrival->dropped || arrival->copy;
}

static void release(struct flow *flow)
{
	if (!flow->kernel_id || !flow->refreshed_ns || flow->dns)
		flow->counts.withheld--;
}

static void report_end(struct judge *judge, struct flow *flow, enum flow_end end)
{
	flow->kernel_id = 0;
	give_up(judge, flow);
	sum_up(judge, flow);
	output_end(judge->setup.output, flow, end);
}

static void copy_interfaces(struct flow *name, const struct flow *flow)
{
	name->ifindex = flow->ifindex;
	memcpy(name->in_ifindex, flow->in_ifindex, sizeof(name->in_ifindex));
	memcpy(name->out_ifindex, flow->out_ifindex, sizeof(name->out_ifindex));
}

static void end_name(struct judge *judge, struct flow *flow, struct flow *name, enum flow_end end)
{
	copy_interfaces(name, flow);
	report_end(judge, name, end);
	flow_counts_add(&flow->dns->given, &name->counts, 1);
	save(judge, flow);
	TAILQ_REMOVE(&flow->dns->names, name, link);
	flow->dns->name_count--;
	judge->name_count--;
	flow_free(name);
}

void judge_end_names(struct judge *judge, struct flow *flow, enum flow_end end)
{
	for (struct flow *name = flow->dns ? TAILQ_FIRST(&flow->dns->names) : NULL, *next; name;
	     name = next) {
		next = TAILQ_NEXT(name, link);
		end_name(judge, flow, name, end);
	}
}

void judge_end(struct judge *judge, struct flow *flow, enum flow_end end,
	       const struct vnf_flow *last)
{
	flow->kernel_id = 0;
	if (last)
		judge_take_state(flow, last);
	judge_end_names(judge, flow, end);
	if (last)
		take_all_counts(flow, last);
	report_end(judge, flow, end);
}

/* One packet's way through the DNS filter. */
struct hearing {
	struct judge *judge;
	struct flow *flow;
	struct arrival *arrival;
	struct flow *owner; /* of its first message, which it counts for */
	uint32_t flags;	    /* of the rules that block its messages */
};

static bool has_name(const struct flow *flow, const char *name)
{
	return flow->verdict.host && strcmp(flow->verdict.host, name) == 0;
}

static void take_packet(struct hearing *hearing, struct flow *flow)
{
	flow->last_ns = MAX(flow->last_ns, hearing->arrival->time_ns);
	if (hearing->owner)
		return;
	hearing->owner = flow;
	count(hearing->judge, flow, hearing->arrival);
}

/* nDPI gets the packet too, for its risks. Its verdict stands if it is about the same name. */
static void name_the_flow(struct hearing *hearing, const char *name)
{
	struct judge *judge = hearing->judge;
	struct flow *flow = hearing->flow;
	bool first = !hearing->owner, changed;

	if (!flow->dns->named)
		flow->excused = flow_delivered(flow);
	flow->dns->named = true;
	take_packet(hearing, flow);
	if (flow->verdict.stage == STAGE_FINAL)
		return;
	changed = first && feed(judge, flow, hearing->arrival);
	if (!has_name(flow, name) || flow->verdict.stage < STAGE_NAMED) {
		inspect_dns_name(judge->setup.inspector, name, &flow->verdict);
		changed = true;
	}
	if (changed)
		on_verdict(judge, flow);
}

static void make_room_for_name(const struct hearing *hearing)
{
	struct judge *judge = hearing->judge;
	struct flow_dns *dns = hearing->flow->dns;
	struct flow *last = TAILQ_LAST(&dns->names, flow_names);

	if (last && last == hearing->owner)
		last = TAILQ_PREV(last, flow_names, link);
	if (last &&
	    (dns->name_count >= MAX_NAMES || judge->name_count >= judge->setup.max_inspections))
		end_name(judge, hearing->flow, last, FLOW_CLOSED);
}

static struct flow *add_name(struct hearing *hearing, const char *text)
{
	struct judge *judge = hearing->judge;
	struct flow *flow = hearing->flow, *name;

	make_room_for_name(hearing);
	name = calloc(1, sizeof(*name));
	if (!name)
		return NULL;
	name->key = flow->key;
	name->first_ns = hearing->arrival->time_ns;
	copy_interfaces(name, flow);
	TAILQ_INSERT_HEAD(&flow->dns->names, name, link);
	flow->dns->name_count++;
	judge->name_count++;
	judge->stats.flows++;
	take_packet(hearing, name);
	inspect_dns_name(judge->setup.inspector, text, &name->verdict);
	on_verdict(judge, name);
	return name;
}

static struct flow *flow_of_name(struct hearing *hearing, const char *text)
{
	struct flow *flow = hearing->flow, *name;

	if (flow->dns->named ? has_name(flow, text) : flow->verdict.stage != STAGE_FINAL) {
		name_the_flow(hearing, text);
		return flow;
	}
	TAILQ_FOREACH(name, &flow->dns->names, link) {
		if (has_name(name, text)) {
			TAILQ_REMOVE(&flow->dns->names, name, link);
			TAILQ_INSERT_HEAD(&flow->dns->names, name, link);
			take_packet(hearing, name);
			return name;
		}
	}
	return add_name(hearing, text);
}

static bool hear_message(void *context, const struct dns_message *message)
{
	struct hearing *hearing = context;
	struct flow *flow = hearing->flow;
	const struct flow *named =
		flow_make_dns(flow) ? flow_of_name(hearing, message->name) : NULL;
	const struct rule *old;

	if (!named)
		return config_is_strict(hearing->judge->setup.config);
	old = flow->dns->rule;
	flow->dns->rule = named->rule;
	enforce(hearing->judge, flow, named->rule != old);
	if (rule_drops(named->rule))
		hearing->flags |= named->rule->flags;
	return rule_drops(named->rule);
}

/* A datagram that has no question is judged as DNS about no name. */
static uint32_t flags_without_name(const struct judge *judge, const struct flow *flow)
{
	const struct protocol found = flow->verdict.protocol;
	const struct verdict plain = { .protocol.app = found.master ?: found.app,
				       .category = found.master ? 0 : flow->verdict.category,
				       .stage = STAGE_FINAL };

	return rule_action(rules_match(&judge->setup.config->rules, &flow->key, &plain)).flags;
}

static void decide_held(const struct hearing *hearing, const struct dns_reading *reading, bool tcp)
{
	struct arrival *arrival = hearing->arrival;
	bool all_blocked =
		!tcp && reading->messages && reading->messages == reading->blocked_messages;

	if (hearing->flags & VNF_ACTION_REJECT && (tcp || all_blocked || !reading->messages))
		arrival->refusal = VNF_ACTION_REJECT;
	else if (reading->unread || all_blocked ||
		 (hearing->flags & VNF_ACTION_DROP && !reading->messages))
		arrival->refusal = VNF_ACTION_DROP;
	else
		arrival->edited = reading->has_blocked_bytes;
}

/* Returns the flow that the packet has counted for, or NULL if this flow shows no DNS so far. */
static struct flow *hear(struct judge *judge, struct flow *flow, struct arrival *arrival)
{
	struct hearing hearing = { judge, flow, arrival, NULL, 0 };
	struct dns_reading reading = { hear_message, &hearing,
				       .segment_bytes = arrival->segment_bytes,
				       .reply = arrival->reply };
	bool tcp = flow->key.ip_proto == IPPROTO_TCP;
	struct segment segment;

	if (!segment_parse(arrival->ip, arrival->bytes, &segment) ||
	    segment.ip_proto != flow->key.ip_proto || (tcp && !flow_make_dns(flow)))
		return NULL;
	if (arrival->copy)
		reading.blanked = arrival->copy + (segment.payload - arrival->ip);
	dns_filter_read(tcp ? &flow->dns->filter : NULL, &segment, &reading);
	if (!hearing.owner && flow->dns && flow->dns->named) {
		take_packet(&hearing, flow);
		hearing.flags = tcp ? 0 : flags_without_name(judge, flow);
	}
	if (arrival->copy)
		decide_held(&hearing, &reading, tcp);
	if (arrival->copy && arrival->edited) {
		size_t start = segment.payload - arrival->ip, end = start + segment.bytes;

		memcpy(arrival->copy, arrival->ip, start);
		memcpy(arrival->copy + end, arrival->ip + end, arrival->bytes - end);
	}
	/* What goes on without a blocked message in it is no leak. */
	if (hearing.owner && !arrival->dropped && !arrival->refusal &&
	    (arrival->copy || !reading.has_blocked_bytes))
		hearing.owner->excused++;
	return hearing.owner;
}

/* Its packets count in the flow, which it shares with a connection that goes on. */
static void report_refused(struct judge *judge, struct flow *flow, struct flow *later)
{
	copy_interfaces(later, flow);
	judge->stats.flows++;
	output_verdict(judge->setup.output, later);
	report_end(judge, later, FLOW_CLOSED);
}

/* A client may open more QUIC connections from one socket. None begins without its Initials. */
static void watch_quic(struct judge *judge, struct flow *flow, struct arrival *arrival)
{
	struct flow later = { flow->key, .first_ns = arrival->time_ns,
			      .last_ns = arrival->time_ns };
	enum later_quic result;

	if (!flow->inspection && !start_inspection(judge, flow))
		return;
	result = inspect_later_quic(judge->setup.inspector, flow->inspection, arrival->ip,
				    arrival->bytes, &flow->verdict, &later.verdict);
	if (result == LATER_QUIC_NONE)
		end_inspection(judge, flow);
	if (result < LATER_QUIC_NEW)
		return;
	later.rule = find_rule(judge, &later);
	if (rule_drops(later.rule)) {
		arrival->refusal = VNF_ACTION_DROP;
		if (result == LATER_QUIC_NEW)
			report_refused(judge, flow, &later);
	}
	free(later.verdict.host);
}

void judge_packet(struct judge *judge, struct flow *flow, struct arrival *arrival)
{
	bool by_name = has_dns_port(flow) && (judge->setup.kernel || judge->setup.config->expiry);
	struct flow *owner = by_name ? hear(judge, flow, arrival) : NULL;

	flow->last_ns = MAX(flow->last_ns, arrival->time_ns);
	if (!owner) {
		owner = flow;
		count(judge, flow, arrival);
		if (feed(judge, flow, arrival))
			on_verdict(judge, flow);
		else if (flow->enforced & VNF_ACTION_WATCH_QUIC && arrival->copy && !arrival->reply)
			watch_quic(judge, flow, arrival);
	}
	if (arrival->copy && !arrival->refusal && !(flow->enforced & VNF_ACTION_DROP))
		release(owner);
}

void judge_again(struct judge *judge, struct flow *flow)
{
	const struct tracker_kernel *kernel = judge->setup.kernel;
	struct vnf_flow state = { .size = sizeof(state) };
	bool changed = inspect_rename(judge->setup.inspector, &flow->verdict);
	struct vnf_action old = rule_action(flow->rule), new;

	flow->rule = find_rule(judge, flow);
	new = rule_action(flow->rule);
	if (flow->dns)
		flow->dns->rule = flow->rule;
	enforce(judge, flow,
		flow->dns || old.mark != new.mark || old.mark_mask != new.mark_mask ||
			old.dscp != new.dscp);
	/* What went on under the earlier rules is no leak. */
	if (new.flags & ~old.flags & VNF_ACTION_DROP) {
		if (flow->kernel_id && kernel->read(kernel->context, flow, &state))
			judge_take_state(flow, &state);
		flow->excused = flow_delivered(flow);
		changed = true;
	}
	if (changed)
		save(judge, flow);
}

/* Works out the rates since the last time. Returns whether the flow was exported. */
static bool report_progress(struct judge *judge, struct flow *flow, uint64_t now_ns)
{
	int64_t passed_ns = now_ns - (flow->refreshed_ns ?: flow->first_ns);

	if (judge->setup.kernel) {
		struct top_sum more = judge_not_summed(flow);

		/* Nothing is summed before the verdict, so until then the rate is the mean. */
		if (!flow->summed_packets[0] && !flow->summed_packets[1])
			passed_ns = now_ns - flow->first_ns;
		for (int reply = 0; reply < 2; reply++)
			flow->bytes_per_second[reply] = 1e9f * more.bytes[reply] /
							MAX(passed_ns, (int64_t)SHORTEST_RATE_NS);
		flow->refreshed_ns = now_ns;
		sum_up(judge, flow);
	}
	output_update(judge->setup.output, flow, judge->setup.config->update_interval_ns, now_ns);
	return output_progress(judge->setup.output, flow, now_ns);
}

void judge_progress(struct judge *judge, struct flow *flow, uint64_t now_ns)
{
	const struct config *config = judge->setup.config;

	if (report_progress(judge, flow, now_ns))
		save(judge, flow);
	for (struct flow *name = flow->dns ? TAILQ_FIRST(&flow->dns->names) : NULL, *next; name;
	     name = next) {
		next = TAILQ_NEXT(name, link);
		copy_interfaces(name, flow);
		if (now_ns > name->last_ns + config->udp_timeout_ns)
			end_name(judge, flow, name, FLOW_IDLE);
		else
			report_progress(judge, name, now_ns);
	}
}
