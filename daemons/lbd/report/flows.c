// SPDX-License-Identifier: BSD-2-Clause
#include "report/flows.h"

#define PAGE_FLOWS 2048
#define PAGE_BUCKETS 262144

static const char *const state_names[] = {
	[LB_FLOW_CLOSED] = "closed",
	[LB_FLOW_OPENING] = "opening",
	[LB_FLOW_ANSWERED] = "answered",
	[LB_FLOW_ESTABLISHED] = "established",
	[LB_FLOW_CLIENT_CLOSED] = "client_closed",
	[LB_FLOW_BACKEND_CLOSED] = "backend_closed",
};

static json_int_t seconds_between(uint64_t from, uint64_t to)
{
	return to > from ? (to - from) / LB_SECONDS(1) : 0;
}

static json_t *describe_flow(const struct lb_flow *flow, const struct backend *backend,
			     uint64_t word, uint64_t now)
{
	const struct service *service = backend->service;
	struct endpoint client = tables_endpoint(&flow->client, flow->client_port);
	struct endpoint source = tables_endpoint(&flow->source, flow->source_port);
	struct endpoint listen = tables_endpoint(&service->key.address, service->key.port);

	return json_pack("{s:o, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:I, s:I}", "service",
			 json_text(service->name), "protocol", protocol_name(service->key.protocol),
			 "client", endpoint_text(&client).text, "listen",
			 endpoint_text(&listen).text, "source", endpoint_text(&source).text,
			 "backend", endpoint_text(&backend->endpoint).text, "forward",
			 forward_names[flow->forward], "state", state_names[lb_word_state(word)],
			 "age_seconds", seconds_between(flow->opened, now), "expires_seconds",
			 seconds_between(now, lb_word_deadline(word)));
}

json_t *flows_page(const struct registry *registry, const struct service *only, bool all,
		   uint32_t cursor)
{
	uint32_t count = registry->tables->state->bucket_count;
	uint32_t end = MIN((uint64_t)cursor + PAGE_BUCKETS, count);
	uint64_t now = lb_now_exact();
	json_t *flows = json_array();

	for (; cursor < end && json_array_size(flows) < PAGE_FLOWS; cursor++) {
		struct lb_bucket *bucket = &registry->tables->buckets[cursor];

		for (int way = 0; way < LB_WAYS; way++) {
			uint64_t word = LB_READ(bucket->words[way]);

			if (!lb_word_is_live(word, now) ||
			    (!all && lb_word_state(word) == LB_FLOW_CLOSED))
				continue;

			struct lb_flow flow = *lb_record_after(bucket, way, word);
			const struct backend *backend = registry->backends[flow.backend];

			if (backend && (!only || backend->service == only))
				json_array_append_new(flows,
						      describe_flow(&flow, backend, word, now));
		}
	}
	return json_pack("{s:o, s:I}", "flows", flows, "next",
			 (json_int_t)(cursor < count ? cursor : 0));
}
