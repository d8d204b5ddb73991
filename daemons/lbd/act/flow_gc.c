// SPDX-License-Identifier: BSD-2-Clause
#include "act/flow_gc.h"

#include "act/endpoints.h"
#include "act/sync.h"

#define PREFETCH_AHEAD 8
#define FAR_OUT_OF_WINDOW (1U << 30)
#define HURRIED_BUCKETS 131072 /* in a step, while a dead backend has flows */
#define BUCKETS_FOR_EACH_DRAIN (LB_LOG_ENTRIES / LB_WAYS / 4)
#define RESETS_MAX 4096 /* in a step */

struct step {
	struct flow_gc *gc;
	struct registry *registry;
	uint64_t now;
	bool inspects; /* some flow may have to end; else the buckets' words tell all */
	bool hurries;
	uint32_t origins; /* a bit for each whose flows are ours to end */
	unsigned int resets;
};

static void reset_ends(const struct flow_gc *gc, const struct tables *tables,
		       const struct lb_flow *flow)
{
	const struct lb_backend *record = &tables->backends[flow->backend];
	struct endpoint service = tables_flow_service(tables, flow);
	struct endpoint backend = tables_flow_backend(tables, flow);
	struct tcp_rst_segment to_client = { service,
					     tables_endpoint(&flow->client, flow->client_port),
					     .sequence = flow->backend_next };
	struct tcp_rst_segment to_backend = { tables_endpoint(&flow->source, flow->source_port),
					      flow->forward == LB_FORWARD_DSR ? service : backend,
					      .sequence = flow->client_next +
							  lb_shift_bytes(flow->shift) };
	struct address own = tables_endpoint(&record->source, 0).address;
	bool wrapped = flow->forward == LB_FORWARD_DSR && record->reach == LB_REACH_GATEWAY;

	if (flow->backend_next)
		tcp_rst_send(&gc->rst, &to_client, &to_client.to.address, NULL);
	if (flow->client_next)
		tcp_rst_send(&gc->rst, &to_backend, &backend.address, wrapped ? &own : NULL);
	/* A copy's numbers are old. The datapath resets the client's answer to this, by its own. */
	if (flow->origin) {
		to_client.sequence -= FAR_OUT_OF_WINDOW;
		to_client.is_probe = true;
		tcp_rst_send(&gc->rst, &to_client, &to_client.to.address, NULL);
	}
}

bool flow_gc_end(struct flow_gc *gc, const struct registry *registry, uint32_t number,
		 const struct lb_flow *flow, uint64_t word, enum lb_ending ending)
{
	const struct tables *tables = registry->tables;
	struct lb_slot slot;

	lb_log_explain(tables, number, flow, ending);
	/* A packet may have moved the flow's deadline meanwhile. */
	while (!lb_flow_clear(tables, number, word, lb_now_exact())) {
		if (!lb_slot_at(tables, number, &slot) ||
		    lb_word_state(slot.seen) < LB_FLOW_CLOSED || slot.flow->opened != flow->opened)
			return false;
		word = slot.seen;
	}
	if (flow->logged)
		flow_log_drain(&gc->log, registry);
	if (gc->ended && gc->ended(gc->context, flow))
		return true;
	if (tables_flow_protocol(tables, flow) == IPPROTO_TCP &&
	    lb_word_state(word) >= LB_FLOW_ANSWERED)
		reset_ends(gc, tables, flow);
	return true;
}

static bool is_in_charge(const struct step *step, const struct lb_flow *flow)
{
	return step->origins >> flow->origin & 1;
}

/* For an established flow. A copy's flow may go on at its own balancer. */
static void expire(struct step *step, uint32_t number, struct lb_flow flow, uint64_t word)
{
	const struct tables *tables = step->registry->tables;

	if (!lb_flow_clear(tables, number, word, step->now) || !is_in_charge(step, &flow))
		return;
	if (step->gc->ended)
		step->gc->ended(step->gc->context, &flow);
	if (tables_flow_protocol(tables, &flow) != IPPROTO_TCP)
		return;
	reset_ends(step->gc, tables, &flow);
	step->resets++;
}

static bool is_denied(const struct tables *tables, uint32_t service, const struct lb_flow *flow)
{
	enum lb_access access = tables->services[service].access;
	struct lb_access_key key = { .bits = 32 + 128,
				     .service = lb_access_list(service, lb_is_ipv6(&flow->client),
							       &tables->services[service].key) };
	uint32_t allowed;

	if (access == LB_ACCESS_OPEN)
		return false;
	memcpy(key.client, &flow->client, sizeof(key.client));

	int result = bpf_map_lookup_elem(tables->access_fd, &key, &allowed);

	return result == 0 ? !allowed : result == -ENOENT && access == LB_ACCESS_IF_ALLOWED;
}

/* By the service that now has what the client called. A removed one has lost its prefixes. */
static bool is_unwelcome(const struct registry *registry, const struct backend *backend,
			 const struct lb_flow *flow)
{
	const struct tables *tables = registry->tables;
	struct endpoint called = tables_flow_service(tables, flow);
	uint16_t id = tables_listener(tables, &called, tables_flow_protocol(tables, flow)).service;
	const struct service *judge =
		registry->services[id % LB_SERVICE_RECORDS] ?: backend->service;

	return judge->config && is_denied(tables, judge->id, flow);
}

/* Notes the live flow's backend as in use, and ends the flow if it may not go on. */
static void inspect(struct step *step, uint32_t number, struct lb_flow flow, uint64_t word)
{
	const struct tables *tables = step->registry->tables;
	const struct lb_backend *record = &tables->backends[flow.backend];
	struct backend *backend = step->registry->backends[flow.backend];
	bool tcp = lb_is_tcp(&flow, record);

	if (backend)
		backend->referenced_pass = step->registry->pass;
	endpoints_note_flow(step->registry, &flow);

	bool denied = step->gc->rechecks && backend && is_unwelcome(step->registry, backend, &flow);
	enum lb_ending ending = denied				   ? LB_END_DENIED
				: record->state == LB_BACKEND_DOWN ? LB_END_BACKEND_DOWN
								   : LB_END_BACKEND_REMOVED;

	if ((denied || (is_in_charge(step, &flow) &&
			record->state >= (tcp ? LB_BACKEND_DOWN : LB_BACKEND_REMOVED))) &&
	    flow_gc_end(step->gc, step->registry, number, &flow, word, ending))
		step->resets += tcp && lb_word_state(word) >= LB_FLOW_ANSWERED;
}

static void collect_bucket(struct step *step, uint32_t place)
{
	const struct tables *tables = step->registry->tables;
	uint32_t id = tables_bucket_id(tables, place);
	struct lb_bucket *bucket = lb_bucket_at(tables, id);

	__builtin_prefetch(lb_bucket_at(tables, id + PREFETCH_AHEAD));
	for (uint32_t way = 0, number = id * LB_WAYS; bucket && way < LB_WAYS; way++, number++) {
		uint64_t word = LB_READ(bucket->words[way]);

		if (word && lb_word_deadline(word) <= step->now &&
		    lb_word_state(word) < LB_FLOW_ESTABLISHED)
			lb_flow_clear(tables, number, word, step->now);
		else if (word && lb_word_deadline(word) <= step->now)
			expire(step, number, *lb_record_after(bucket, way, word), word);
		else if (step->inspects && lb_word_is_live(word, step->now))
			inspect(step, number, *lb_record_after(bucket, way, word), word);
	}
}

bool flow_gc_step(struct flow_gc *gc, struct registry *registry, uint64_t now)
{
	const struct tables *tables = registry->tables;
	struct step step = { gc, registry, .now = now,
			     .inspects = gc->rechecks || registry->ports.linger,
			     .origins = sync_origins_in_charge(gc->context) };
	uint32_t count = tables_bucket_count(tables);

	REGISTRY_FOR_BACKENDS(registry, backend) {
		step.inspects |= backend->down || !backend->config;
		step.hurries |= backend->down && LB_READ(tables->backends[backend->id].active) > 0;
	}

	uint32_t slice =
		MAX(howmany(count, FLOW_GC_STEPS_PER_PASS), step.hurries ? HURRIED_BUCKETS : 0);
	uint32_t end = MIN(gc->next_bucket + slice, count);

	for (; gc->next_bucket < end && step.resets < RESETS_MAX; gc->next_bucket++) {
		collect_bucket(&step, gc->next_bucket);
		gc->rechecks -= gc->rechecks > 0;
		if (gc->next_bucket % BUCKETS_FOR_EACH_DRAIN == 0)
			flow_log_drain(&gc->log, registry);
	}
	flow_log_drain(&gc->log, registry);
	gc->next_bucket %= count;
	if (gc->next_bucket == 0)
		endpoints_end_pass(registry);
	return gc->next_bucket == 0;
}
