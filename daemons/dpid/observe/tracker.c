// SPDX-License-Identifier: BSD-2-Clause
#include "observe/tracker.h"

#include <netinet/tcp.h>
#include <string.h>

#include <vnf/table.h>

#define FIRST_CAPACITY 4096
#define RECENT_FLOWS 256
#define GROWTH 4
#define EVICTION_CANDIDATES 8

struct tracker {
	struct tracker_setup setup;
	struct vnf_table *table; /* from a sorted key to a pointer */
	uint64_t capacity;
	TAILQ_HEAD(, flow) flows;      /* in the order to age them */
	TAILQ_HEAD(, flow) inspecting; /* those that await their verdict, oldest first */
	uint32_t inspecting_count;
	struct top *top;
	struct tracker_stats stats;
	/* Packets come in trains, so most find their flow here, without hashing their key. */
	struct flow *recent[RECENT_FLOWS];
};

/* The table grows with the flows, so that few of them stay in the cache and take little memory. */
static int resize(struct tracker *tracker, uint64_t capacity)
{
	struct vnf_table_options options = {
		.size = sizeof(options),
		.capacity = MIN(capacity, tracker->setup.max_flows),
		.key_size = sizeof(struct vnf_flow_key),
		.value_size = sizeof(struct flow *),
	};
	struct vnf_table *table = NULL;
	struct vnf_flow_key key;
	struct flow *flow;
	uint64_t cursor = 0;
	int result = vnf_table_create(&options, &table);

	while (!result && tracker->table && vnf_table_next(tracker->table, &cursor, &key, &flow))
		result = vnf_table_insert(table, &key, &flow);
	vnf_table_destroy(result ? table : tracker->table);
	if (!result) {
		tracker->table = table;
		tracker->capacity = options.capacity;
	}
	return result;
}

struct tracker *tracker_new(const struct tracker_setup *setup, struct error *error)
{
	struct tracker *tracker = error_calloc(sizeof(*tracker), error);

	if (!tracker)
		return NULL;
	tracker->setup = *setup;
	TAILQ_INIT(&tracker->flows);
	TAILQ_INIT(&tracker->inspecting);
	tracker->top = top_new(setup->kernel);
	if (tracker->top && resize(tracker, FIRST_CAPACITY) == 0)
		return tracker;
	tracker_free(tracker);
	return error_null(error, "out of memory");
}

static void flow_free(struct flow *flow)
{
	inspection_free(flow->inspection);
	free(flow->verdict.host);
	free(flow->exported);
	free(flow);
}
DEFINE_CLEANUP(struct flow *, flow_free)

void tracker_free(struct tracker *tracker)
{
	if (!tracker)
		return;
	for (struct flow *flow = TAILQ_FIRST(&tracker->flows), *next; flow; flow = next) {
		next = TAILQ_NEXT(flow, link);
		flow_free(flow);
	}
	vnf_table_destroy(tracker->table);
	top_free(tracker->top);
	free(tracker);
}

/* Any order will do that gives a key and its reverse the same result. */
static struct vnf_flow_key sorted(const struct vnf_flow_key *key)
{
	return flow_key_turned(key, key->src_port != key->dst_port
					    ? key->src_port > key->dst_port
					    : memcmp(key->src, key->dst, sizeof(key->src)) > 0);
}

static bool same_end(const uint8_t *a, uint16_t a_port, const uint8_t *b, uint16_t b_port)
{
	return a_port == b_port && memcmp(a, b, sizeof(struct in6_addr)) == 0;
}

static bool same_flow(const struct vnf_flow_key *a, const struct vnf_flow_key *b)
{
	if (a->vlan != b->vlan || a->ip_proto != b->ip_proto || a->reserved != b->reserved)
		return false;
	if (same_end(a->src, a->src_port, b->src, b->src_port))
		return same_end(a->dst, a->dst_port, b->dst, b->dst_port);
	return same_end(a->src, a->src_port, b->dst, b->dst_port) &&
	       same_end(a->dst, a->dst_port, b->src, b->src_port);
}

static struct flow **recent_slot(struct tracker *tracker, const struct vnf_flow_key *key)
{
	return &tracker->recent[(key->src_port + key->dst_port) % RECENT_FLOWS];
}

struct flow *tracker_find(struct tracker *tracker, const struct vnf_flow_key *key)
{
	struct flow **recent = recent_slot(tracker, key);
	struct vnf_flow_key both_ways;

	if (*recent && same_flow(&(*recent)->key, key))
		return *recent;
	both_ways = sorted(key);
	return vnf_table_lookup(tracker->table, &both_ways, recent) == 0 ? *recent : NULL;
}

static struct top_sum not_summed(const struct flow *flow)
{
	return (struct top_sum){
		.flows = !flow->summed,
		.packets = flow_packets(flow) - flow->summed_packets,
		.bytes = flow_bytes(flow) - flow->summed_bytes,
	};
}

/* Only after the final verdict, so that no protocol's total ever has to go down. */
static void sum_up(struct tracker *tracker, struct flow *flow)
{
	struct top_sum more = not_summed(flow);

	if (flow->verdict.stage != STAGE_FINAL || (!more.flows && !more.packets))
		return;
	top_add(tracker->top, flow, &more);
	flow->summed = true;
	flow->summed_packets = flow_packets(flow);
	flow->summed_bytes = flow_bytes(flow);
}

static void enforce(const struct tracker *tracker, const struct flow *flow)
{
	const struct tracker_kernel *kernel = tracker->setup.kernel;

	if (flow->kernel_id)
		kernel->enforce(kernel->context, flow);
}

static const struct rule *find_rule(const struct tracker *tracker, const struct flow *flow)
{
	return rules_match(&tracker->setup.config->rules, &flow->key, &flow->verdict);
}

static void on_verdict(struct tracker *tracker, struct flow *flow)
{
	const struct rule *rule = find_rule(tracker, flow);
	bool changed = rule != flow->rule;

	flow->rule = rule;
	/* A dropped flow will show no more of itself. */
	if (rule && rule->flags == VNF_ACTION_DROP && flow->verdict.stage == STAGE_NAMED)
		inspect_give_up(tracker->setup.inspector, flow->inspection, &flow->verdict);
	if (changed || flow->verdict.stage == STAGE_FINAL)
		enforce(tracker, flow);
	if (flow->verdict.stage != STAGE_FINAL)
		return;
	inspection_free(TAKE(flow->inspection));
	TAILQ_REMOVE(&tracker->inspecting, flow, inspection_link);
	tracker->inspecting_count--;
	output_verdict(tracker->setup.output, flow);
}

static void give_up(struct tracker *tracker, struct flow *flow)
{
	if (!flow->inspection)
		return;
	inspect_give_up(tracker->setup.inspector, flow->inspection, &flow->verdict);
	on_verdict(tracker, flow);
}

void tracker_inspect(struct tracker *tracker, struct flow *flow, const uint8_t *ip, size_t bytes,
		     uint64_t time_ns)
{
	flow->inspected += flow->inspected < UINT32_MAX;
	tracker->stats.inspected_packets++;
	if (flow->inspection && inspect_packet(tracker->setup.inspector, flow->inspection, ip,
					       bytes, time_ns, &flow->verdict))
		on_verdict(tracker, flow);
}

void tracker_end(struct tracker *tracker, struct flow *flow, enum flow_end end)
{
	struct vnf_flow_key both_ways = sorted(&flow->key);

	flow->kernel_id = 0;
	give_up(tracker, flow);
	sum_up(tracker, flow);
	output_end(tracker->setup.output, flow, end);
	vnf_table_delete(tracker->table, &both_ways, NULL);
	*recent_slot(tracker, &flow->key) = NULL;
	TAILQ_REMOVE(&tracker->flows, flow, link);
	tracker->stats.active_flows--;
	flow_free(flow);
}

static struct flow *next_to_age(struct tracker *tracker)
{
	struct flow *flow = TAILQ_FIRST(&tracker->flows);

	if (flow) {
		TAILQ_REMOVE(&tracker->flows, flow, link);
		TAILQ_INSERT_TAIL(&tracker->flows, flow, link);
	}
	return flow;
}

/* Ends the quietest of a few. The others go to the back, and so are spared for a while. */
static void evict(struct tracker *tracker)
{
	struct flow *victim = TAILQ_FIRST(&tracker->flows);

	for (int i = 0; i < EVICTION_CANDIDATES; i++) {
		struct flow *flow = next_to_age(tracker);

		if (flow->last_ns < victim->last_ns)
			victim = flow;
	}
	tracker->stats.evicted_flows++;
	tracker_end(tracker, victim, FLOW_EVICTED);
}

static struct flow *add_flow(struct tracker *tracker, const struct vnf_flow_key *key)
{
	struct vnf_flow_key both_ways = sorted(key);

	if (tracker->stats.active_flows >= tracker->setup.max_flows) {
		if (tracker->setup.kernel)
			return NULL;
		evict(tracker);
	}
	if (tracker->stats.active_flows == tracker->capacity &&
	    resize(tracker, GROWTH * tracker->capacity) < 0)
		return NULL;

	CLEANUP(flow_free) struct flow *flow = calloc(1, sizeof(*flow));

	if (!flow || !(flow->inspection = inspection_new()) ||
	    vnf_table_insert(tracker->table, &both_ways, &flow) < 0)
		return NULL;
	return TAKE(flow);
}

struct flow *tracker_begin(struct tracker *tracker, const struct vnf_flow_key *key,
			   uint64_t time_ns, uint64_t kernel_id)
{
	struct flow *flow = add_flow(tracker, key);

	if (!flow) {
		tracker->stats.overflow_packets++;
		return NULL;
	}
	flow->key = *key;
	flow->first_ns = flow->last_ns = time_ns;
	flow->kernel_id = kernel_id;
	TAILQ_INSERT_TAIL(&tracker->flows, flow, link);
	tracker->stats.active_flows++;
	tracker->stats.flows++;
	if (tracker->inspecting_count == tracker->setup.max_inspections)
		give_up(tracker, TAILQ_FIRST(&tracker->inspecting));
	TAILQ_INSERT_TAIL(&tracker->inspecting, flow, inspection_link);
	tracker->inspecting_count++;
	on_verdict(tracker, flow);
	return flow;
}

bool tracker_times_out(const struct config *config, uint8_t ip_proto, bool closed, uint64_t last_ns,
		       uint64_t now_ns)
{
	uint64_t open_ns =
		ip_proto == IPPROTO_TCP ? config->tcp_timeout_ns : config->udp_timeout_ns;

	return config->expiry && now_ns > last_ns &&
	       now_ns - last_ns > (closed ? config->closed_timeout_ns : open_ns);
}

static bool has_expired(const struct tracker *tracker, const struct flow *flow, uint64_t now_ns)
{
	return tracker_times_out(tracker->setup.config, flow->key.ip_proto, flow->closed,
				 flow->last_ns, now_ns);
}

static void retire(struct tracker *tracker, struct flow *flow, enum flow_end end)
{
	const struct tracker_kernel *kernel = tracker->setup.kernel;

	if (kernel && flow->kernel_id)
		kernel->remove(kernel->context, flow);
	tracker_end(tracker, flow, flow->closed ? FLOW_CLOSED : end);
}

static bool starts_anew(const struct tracker *tracker, const struct flow *flow, uint8_t tcp_flags)
{
	return (tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN && tracker->setup.config->expiry &&
	       (flow->closed || flow->finished[0] || flow->finished[1]);
}

/* A capture may cut a packet short, a link may pad it, and offloading may state no length. */
static size_t stated_bytes(const uint8_t *ip, size_t captured_bytes)
{
	bool ipv6 = ip[0] >> 4 == 6;
	size_t stated = ipv6 ? ip[4] << 8 | ip[5] : ip[2] << 8 | ip[3];

	return stated ? stated + (ipv6 ? 40 : 0) : captured_bytes;
}

struct flow *tracker_packet(struct tracker *tracker, const struct decoded *packet, uint32_t bytes,
			    uint64_t time_ns)
{
	const struct vnf_flow_key *key = &packet->key;
	struct flow *flow = tracker_find(tracker, key);
	bool reply;

	if (flow && starts_anew(tracker, flow, packet->tcp_flags))
		tracker_end(tracker, TAKE(flow), FLOW_CLOSED);
	if (flow && has_expired(tracker, flow, time_ns))
		retire(tracker, TAKE(flow), FLOW_IDLE);
	flow = flow ?: tracker_begin(tracker, key, time_ns, 0);
	if (!flow)
		return NULL;

	reply = !same_end(key->src, key->src_port, flow->key.src, flow->key.src_port);
	flow->counts.packets[reply]++;
	flow->counts.bytes[reply] += bytes;
	flow->counts.wire_packets[reply]++;
	flow->counts.ip_bytes[reply] += stated_bytes(packet->ip, packet->ip_bytes);
	flow->first_ns = MIN(flow->first_ns, time_ns);
	flow->last_ns = MAX(flow->last_ns, time_ns);
	if (packet->tcp_flags & (TH_FIN | TH_RST)) {
		flow->finished[reply] = true;
		flow->closed |= packet->tcp_flags & TH_RST || flow->finished[!reply];
	}
	if (flow->inspection || !tracker->setup.config->bypass || tracker->setup.kernel)
		tracker_inspect(tracker, flow, packet->ip, packet->ip_bytes, time_ns);
	return flow;
}

/* Takes the counts from the kernel, if it has them, and works out the rate since the last time. */
static bool refresh(struct tracker *tracker, struct flow *flow, uint64_t now_ns)
{
	const struct tracker_kernel *kernel = tracker->setup.kernel;
	uint64_t since_ns = flow->refreshed_ns ?: flow->first_ns;
	uint64_t before = flow->refreshed_ns ? flow_bytes(flow) : 0;

	if (!flow->kernel_id)
		before = flow->summed_bytes;
	else if (!kernel->refresh(kernel->context, flow))
		return false;
	flow->bytes_per_second =
		1e9f * (flow_bytes(flow) - before) / MAX((int64_t)(now_ns - since_ns), 100000000);
	flow->refreshed_ns = now_ns;
	sum_up(tracker, flow);
	return true;
}

void tracker_age(struct tracker *tracker, uint64_t now_ns, size_t budget)
{
	for (budget = MIN(budget, tracker->stats.active_flows); budget; budget--) {
		struct flow *flow = next_to_age(tracker);

		if (tracker->setup.kernel && !refresh(tracker, flow, now_ns))
			tracker_end(tracker, flow, FLOW_CLOSED);
		else if (has_expired(tracker, flow, now_ns))
			retire(tracker, flow, FLOW_IDLE);
		else
			output_progress(tracker->setup.output, flow, now_ns);
	}
}

void tracker_end_all(struct tracker *tracker)
{
	for (struct flow *flow = TAILQ_FIRST(&tracker->flows), *next; flow; flow = next) {
		next = TAILQ_NEXT(flow, link);
		retire(tracker, flow, FLOW_STOPPED);
	}
}

static bool same_action(const struct rule *a, const struct rule *b)
{
	static const struct rule pass;

	a = a ?: &pass;
	b = b ?: &pass;
	return a->flags == b->flags && a->value == b->value && a->mask == b->mask;
}

void tracker_reconfigure(struct tracker *tracker, const struct config *config)
{
	struct flow *flow;

	tracker->setup.config = config;
	TAILQ_FOREACH(flow, &tracker->flows, link) {
		const struct rule *old = flow->rule;

		flow->rule = find_rule(tracker, flow);
		if (!same_action(old, flow->rule))
			enforce(tracker, flow);
	}
}

void tracker_report(const struct tracker *tracker, struct tracker_stats *stats, struct top *top,
		    bool active)
{
	const struct flow *flow;

	stats->flows += tracker->stats.flows;
	stats->active_flows += tracker->stats.active_flows;
	stats->inspected_packets += tracker->stats.inspected_packets;
	stats->overflow_packets += tracker->stats.overflow_packets;
	stats->evicted_flows += tracker->stats.evicted_flows;
	top_merge(top, tracker->top);
	if (!active)
		return;
	TAILQ_FOREACH(flow, &tracker->flows, link) {
		struct top_sum more = not_summed(flow);

		more.active_flows = 1;
		more.bytes_per_second = flow->bytes_per_second;
		top_add(top, flow, &more);
	}
}

const struct tracker_stats *tracker_get_stats(const struct tracker *tracker)
{
	return &tracker->stats;
}
