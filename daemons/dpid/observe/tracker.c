// SPDX-License-Identifier: BSD-2-Clause
#include "observe/tracker.h"

#include <netinet/tcp.h>
#include <string.h>

#include <vnf/table.h>

#include "common/config/units.h"

#define FIRST_CAPACITY 4096
#define RECENT_FLOWS 256
#define GROWTH 4
#define EVICTION_CANDIDATES 8
#define UNANSWERED_NS (2 * NS_PER_S)

struct tracker {
	struct judge judge;
	struct vnf_table *table; /* from a sorted key to a pointer */
	uint64_t capacity;
	TAILQ_HEAD(flow_list, flow) flows; /* the oldest first */
	struct flow *to_age;		   /* goes round; NULL for the first */
	struct flow *to_visit;		   /* goes backwards, and so meets no new flow */
	uint64_t crowded_until_ns;
	/* Packets come in trains, so most find their flow here, without hashing their key. */
	struct flow *recent[RECENT_FLOWS];
};

/* The table grows with the flows, so that few of them stay in the cache and take little memory. */
static int resize(struct tracker *tracker, uint64_t capacity)
{
	struct vnf_table_options options = {
		.size = sizeof(options),
		.capacity = MIN(capacity, tracker->judge.setup.max_flows),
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
	tracker->judge.setup = *setup;
	TAILQ_INIT(&tracker->flows);
	TAILQ_INIT(&tracker->judge.inspecting);
	tracker->judge.reconfigured_ns = setup->start_ns;
	tracker->judge.top = top_new(setup->kernel);
	if (tracker->judge.top && resize(tracker, FIRST_CAPACITY) == 0)
		return tracker;
	tracker_free(tracker);
	return error_null(error, "out of memory");
}

void tracker_free(struct tracker *tracker)
{
	if (!tracker)
		return;
	for (struct flow *flow = TAILQ_FIRST(&tracker->flows), *next; flow; flow = next) {
		next = TAILQ_NEXT(flow, link);
		flow_free(flow);
	}
	vnf_table_destroy(tracker->table);
	top_free(tracker->judge.top);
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

static void forget(struct tracker *tracker, struct flow *flow)
{
	struct vnf_flow_key both_ways = sorted(&flow->key);

	vnf_table_delete(tracker->table, &both_ways, NULL);
	*recent_slot(tracker, &flow->key) = NULL;
	if (tracker->to_age == flow)
		tracker->to_age = TAILQ_NEXT(flow, link);
	if (tracker->to_visit == flow)
		tracker->to_visit = TAILQ_PREV(flow, flow_list, link);
	TAILQ_REMOVE(&tracker->flows, flow, link);
	tracker->judge.stats.active_flows--;
	flow_free(flow);
}

void tracker_take(struct tracker *tracker, struct flow *flow, struct arrival *arrival)
{
	judge_packet(&tracker->judge, flow, arrival);
}

void tracker_end(struct tracker *tracker, struct flow *flow, enum flow_end end,
		 const struct vnf_flow *last)
{
	judge_end(&tracker->judge, flow, end, last);
	forget(tracker, flow);
}

static struct flow *next_to_age(struct tracker *tracker)
{
	struct flow *flow = tracker->to_age ?: TAILQ_FIRST(&tracker->flows);

	tracker->to_age = flow ? TAILQ_NEXT(flow, link) : NULL;
	return flow;
}

/* Ends the quietest of a few. The others are spared until their turn comes again. */
static void evict(struct tracker *tracker)
{
	struct flow *victim = next_to_age(tracker);

	for (int i = 0; i < EVICTION_CANDIDATES; i++) {
		struct flow *flow = next_to_age(tracker);

		if (flow->last_ns < victim->last_ns)
			victim = flow;
	}
	tracker->judge.stats.evicted_flows++;
	tracker_end(tracker, victim, FLOW_EVICTED, NULL);
}

static struct flow *add_flow(struct tracker *tracker, const struct vnf_flow_key *key)
{
	struct vnf_flow_key both_ways = sorted(key);

	if (tracker->judge.stats.active_flows >= tracker->judge.setup.max_flows) {
		if (tracker->judge.setup.kernel)
			return NULL;
		evict(tracker);
	}
	if (tracker->judge.stats.active_flows == tracker->capacity &&
	    resize(tracker, GROWTH * tracker->capacity) < 0)
		return NULL;

	CLEANUP(flow_free) struct flow *flow = calloc(1, sizeof(*flow));

	if (!flow || vnf_table_insert(tracker->table, &both_ways, &flow) < 0)
		return NULL;
	return TAKE(flow);
}

struct flow *tracker_begin(struct tracker *tracker, const struct vnf_flow_key *key,
			   uint64_t time_ns, uint64_t kernel_id)
{
	struct flow *flow = add_flow(tracker, key);

	if (!flow) {
		tracker->judge.stats.overflow_packets++;
		return NULL;
	}
	flow->key = *key;
	flow->first_ns = flow->last_ns = time_ns;
	flow->kernel_id = kernel_id;
	TAILQ_INSERT_TAIL(&tracker->flows, flow, link);
	tracker->judge.stats.active_flows++;
	tracker->judge.stats.flows++;
	judge_begin(&tracker->judge, flow);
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
	return tracker_times_out(tracker->judge.setup.config, flow->key.ip_proto, flow->closed,
				 flow->last_ns, now_ns);
}

static void retire(struct tracker *tracker, struct flow *flow, enum flow_end end)
{
	const struct tracker_kernel *kernel = tracker->judge.setup.kernel;
	struct vnf_flow last = { .size = sizeof(last) };
	bool counted =
		flow->kernel_id && !flow->misses && kernel->remove(kernel->context, flow, &last);

	if (flow->closed || (counted && last.flags & VNF_FLOW_CLOSED))
		end = FLOW_CLOSED;
	tracker_end(tracker, flow, end, counted ? &last : NULL);
}

static bool starts_anew(const struct tracker *tracker, const struct flow *flow, uint8_t tcp_flags)
{
	return (tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN && tracker->judge.setup.config->expiry &&
	       (flow->closed || flow->finished[0] || flow->finished[1]);
}

struct flow *tracker_packet(struct tracker *tracker, const struct decoded *packet, uint32_t bytes,
			    uint64_t time_ns)
{
	const struct vnf_flow_key *key = &packet->key;
	struct flow *flow = tracker_find(tracker, key);
	bool reply;

	if (flow && starts_anew(tracker, flow, packet->tcp_flags))
		tracker_end(tracker, TAKE(flow), FLOW_CLOSED, NULL);
	if (flow && has_expired(tracker, flow, time_ns))
		retire(tracker, TAKE(flow), FLOW_IDLE);
	flow = flow ?: tracker_begin(tracker, key, time_ns, 0);
	if (!flow)
		return NULL;

	reply = !same_end(key->src, key->src_port, flow->key.src, flow->key.src_port);
	flow->first_ns = MIN(flow->first_ns, time_ns);
	if (packet->tcp_flags & (TH_FIN | TH_RST)) {
		flow->finished[reply] = true;
		flow->closed |= packet->tcp_flags & TH_RST || flow->finished[!reply];
	}
	judge_packet(
		&tracker->judge, flow,
		&(struct arrival){ packet->ip, packet->ip_bytes, time_ns, bytes, .reply = reply });
	return flow;
}

/* Takes the counts from the kernel, if it has them. Returns false if the flow is gone. */
static bool refresh(const struct tracker *tracker, struct flow *flow)
{
	const struct tracker_kernel *kernel = tracker->judge.setup.kernel;
	struct vnf_flow state = { .size = sizeof(state) };

	if (!flow->kernel_id)
		return true;
	/* A new SYN ended it. Its last counts are probably in the queue. */
	if (!kernel->read(kernel->context, flow, &state))
		return ++flow->misses < 2;
	judge_take_state(flow, &state);
	return true;
}

static bool is_in_the_way(const struct tracker *tracker, const struct flow *flow, uint64_t now_ns)
{
	return now_ns < tracker->crowded_until_ns && !flow->counts.packets[1] &&
	       now_ns > flow->last_ns + UNANSWERED_NS;
}

void tracker_make_room(struct tracker *tracker, uint64_t until_ns)
{
	tracker->crowded_until_ns = until_ns;
}

void tracker_age(struct tracker *tracker, uint64_t now_ns, size_t budget)
{
	for (budget = MIN(budget, tracker->judge.stats.active_flows); budget; budget--) {
		struct flow *flow = next_to_age(tracker);

		if (!refresh(tracker, flow)) {
			tracker_end(tracker, flow, FLOW_CLOSED, NULL);
		} else if (has_expired(tracker, flow, now_ns)) {
			retire(tracker, flow, FLOW_IDLE);
		} else if (is_in_the_way(tracker, flow, now_ns)) {
			tracker->judge.stats.evicted_flows++;
			retire(tracker, flow, FLOW_EVICTED);
		} else {
			judge_progress(&tracker->judge, flow, now_ns);
		}
	}
}

void tracker_end_all(struct tracker *tracker)
{
	for (struct flow *flow = TAILQ_FIRST(&tracker->flows), *next; flow; flow = next) {
		next = TAILQ_NEXT(flow, link);
		retire(tracker, flow, FLOW_STOPPED);
	}
}

void tracker_leave(struct tracker *tracker)
{
	for (struct flow *flow = TAILQ_FIRST(&tracker->flows), *next; flow; flow = next) {
		next = TAILQ_NEXT(flow, link);
		if (flow->kernel_id && !flow->misses)
			judge_end_names(&tracker->judge, flow, FLOW_STOPPED);
		else
			retire(tracker, flow, FLOW_STOPPED);
	}
}

void tracker_start_walk(struct tracker *tracker)
{
	tracker->to_visit = TAILQ_LAST(&tracker->flows, flow_list);
}

bool tracker_step_walk(struct tracker *tracker, size_t budget, tracker_flow_fn *fn, void *context)
{
	for (size_t done = 0; tracker->to_visit && done < budget; done++) {
		struct flow *flow = tracker->to_visit, *name;

		tracker->to_visit = TAILQ_PREV(flow, flow_list, link);
		fn(context, flow);
		if (!flow->dns)
			continue;
		TAILQ_FOREACH(name, &flow->dns->names, link)
			fn(context, name);
		done += flow->dns->name_count;
	}
	return tracker->to_visit;
}

void tracker_reconfigure(struct tracker *tracker, const struct config *config, uint64_t now_ns)
{
	tracker->judge.setup.config = config;
	tracker->judge.reconfigured_ns = now_ns;
	inspector_use_domains(tracker->judge.setup.inspector, config->domain_list);
}

void tracker_rejudge(void *tracker, struct flow *flow)
{
	judge_again(&((struct tracker *)tracker)->judge, flow);
}

void tracker_add_stats(const struct tracker *tracker, struct tracker_stats *stats)
{
	stats->flows += tracker->judge.stats.flows;
	stats->active_flows += tracker->judge.stats.active_flows;
	stats->inspected_packets += tracker->judge.stats.inspected_packets;
	stats->overflow_packets += tracker->judge.stats.overflow_packets;
	stats->evicted_flows += tracker->judge.stats.evicted_flows;
}

void tracker_report(const struct tracker *tracker, struct tracker_stats *stats, struct top *top)
{
	tracker_add_stats(tracker, stats);
	top_merge(top, tracker->judge.top);
}

const struct config *tracker_get_config(const struct tracker *tracker)
{
	return tracker->judge.setup.config;
}

const struct top *tracker_get_top(const struct tracker *tracker)
{
	return tracker->judge.top;
}

struct top_sum tracker_active_sum(const struct flow *flow)
{
	struct top_sum sum = judge_not_summed(flow);

	sum.active_flows = 1;
	memcpy(sum.bytes_per_second, flow->bytes_per_second, sizeof(sum.bytes_per_second));
	return sum;
}

const struct tracker_stats *tracker_get_stats(const struct tracker *tracker)
{
	return &tracker->judge.stats;
}
