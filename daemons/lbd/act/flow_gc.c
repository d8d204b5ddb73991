// SPDX-License-Identifier: BSD-2-Clause
#include "act/flow_gc.h"

#define PREFETCH_AHEAD 8
#define HURRIED_BUCKETS 131072 /* in a step, while a dead backend has flows */
#define RESETS_MAX 4096	       /* in a step */

struct step {
	struct flow_gc *sweep;
	struct registry *registry;
	uint64_t now;
	bool inspects; /* some backend is down or removed; else the buckets' words tell all */
	bool hurries;
	unsigned int resets;
};

static void reset_client(struct step *step, const struct lb_flow *flow,
			 const struct lb_backend *record)
{
	struct endpoint service = tables_endpoint(&record->service_address, record->service_port);
	struct endpoint client = tables_endpoint(&flow->client, flow->client_port);

	resetter_send(&step->sweep->resetter, &service, &client, flow->backend_next);
	step->resets++;
}

static void inspect(struct step *step, uint32_t number, uint64_t word)
{
	const struct tables *tables = step->registry->tables;
	struct lb_flow flow = tables->buckets[number / LB_WAYS].flows[number % LB_WAYS];
	const struct lb_backend *record = &tables->backends[flow.backend];
	struct backend *backend = step->registry->backends[flow.backend];
	bool tcp = record->protocol == IPPROTO_TCP;

	if (backend)
		backend->referenced_lap = step->registry->lap;
	if (record->state < (tcp ? LB_BACKEND_DOWN : LB_BACKEND_REMOVED) ||
	    !lb_flow_clear(tables, number, word, step->now))
		return;
	if (tcp && lb_word_state(word) >= LB_FLOW_ANSWERED)
		reset_client(step, &flow, record);
}

static void sweep_bucket(struct step *step, uint32_t place)
{
	const struct tables *tables = step->registry->tables;

	for (uint32_t way = 0; way < LB_WAYS; way++) {
		uint64_t word = LB_READ(tables->buckets[place].words[way]);

		if (word && lb_word_deadline(word) <= step->now)
			lb_flow_clear(tables, place * LB_WAYS + way, word, step->now);
		else if (step->inspects && lb_word_is_live(word, step->now))
			inspect(step, place * LB_WAYS + way, word);
	}
}

bool flow_gc_step(struct flow_gc *sweep, struct registry *registry, uint64_t now)
{
	const struct tables *tables = registry->tables;
	struct step step = { sweep, registry, .now = now };
	uint32_t count = tables->state->bucket_count;

	REGISTRY_FOR_BACKENDS(registry, backend) {
		step.inspects |= backend->down || !backend->config;
		step.hurries |= backend->down && LB_READ(tables->backends[backend->id].active) > 0;
	}

	uint32_t slice =
		MAX(howmany(count, FLOW_GC_STEPS_PER_LAP), step.hurries ? HURRIED_BUCKETS : 0);
	uint32_t end = MIN(sweep->next_bucket + slice, count);

	for (; sweep->next_bucket < end && step.resets < RESETS_MAX; sweep->next_bucket++) {
		__builtin_prefetch(
			&tables->buckets[MIN(sweep->next_bucket + PREFETCH_AHEAD, end - 1)]);
		sweep_bucket(&step, sweep->next_bucket);
	}
	sweep->next_bucket %= count;
	return sweep->next_bucket == 0;
}
