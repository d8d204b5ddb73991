// SPDX-License-Identifier: BSD-2-Clause
#include "act/flow_gc.h"

#define PREFETCH_AHEAD 8
#define HURRIED_BUCKETS 131072 /* in a step, while a dead backend has flows */
#define RESETS_MAX 4096	       /* in a step */

struct step {
	struct flow_gc *gc;
	struct registry *registry;
	uint64_t now;
	bool inspects; /* some backend is down or removed; else the buckets' words tell all */
	bool hurries;
	unsigned int resets;
};

/* Notes the live flow's backend as in use, or ends the flow if that backend can keep it no longer.
 */
static void inspect(struct step *step, uint32_t number, struct lb_flow flow, uint64_t word)
{
	const struct tables *tables = step->registry->tables;
	const struct lb_backend *record = &tables->backends[flow.backend];
	struct backend *backend = step->registry->backends[flow.backend];
	bool tcp = record->protocol == IPPROTO_TCP;

	if (backend)
		backend->referenced_pass = step->registry->pass;
	if (record->state < (tcp ? LB_BACKEND_DOWN : LB_BACKEND_REMOVED) ||
	    !lb_flow_clear(tables, number, word, step->now) || !tcp ||
	    lb_word_state(word) < LB_FLOW_ANSWERED)
		return;

	struct endpoint service = tables_endpoint(&record->service_address, record->service_port);
	struct endpoint client = tables_endpoint(&flow.client, flow.client_port);

	tcp_rst_send(&step->gc->rst, &service, &client, flow.backend_next);
	step->resets++;
}

static void collect_bucket(struct step *step, uint32_t place)
{
	const struct tables *tables = step->registry->tables;
	struct lb_bucket *bucket = &tables->buckets[place];

	for (uint32_t way = 0, number = place * LB_WAYS; way < LB_WAYS; way++, number++) {
		uint64_t word = LB_READ(bucket->words[way]);

		if (word && lb_word_deadline(word) <= step->now)
			lb_flow_clear(tables, number, word, step->now);
		else if (step->inspects && lb_word_is_live(word, step->now))
			inspect(step, number, *lb_record_after(bucket, way, word), word);
	}
}

bool flow_gc_step(struct flow_gc *gc, struct registry *registry, uint64_t now)
{
	const struct tables *tables = registry->tables;
	struct step step = { gc, registry, .now = now };
	uint32_t count = tables->state->bucket_count;

	REGISTRY_FOR_BACKENDS(registry, backend) {
		step.inspects |= backend->down || !backend->config;
		step.hurries |= backend->down && LB_READ(tables->backends[backend->id].active) > 0;
	}

	uint32_t slice =
		MAX(howmany(count, FLOW_GC_STEPS_PER_PASS), step.hurries ? HURRIED_BUCKETS : 0);
	uint32_t end = MIN(gc->next_bucket + slice, count);

	for (; gc->next_bucket < end && step.resets < RESETS_MAX; gc->next_bucket++) {
		__builtin_prefetch(
			&tables->buckets[MIN(gc->next_bucket + PREFETCH_AHEAD, end - 1)]);
		collect_bucket(&step, gc->next_bucket);
	}
	gc->next_bucket %= count;
	return gc->next_bucket == 0;
}
