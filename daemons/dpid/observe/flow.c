// SPDX-License-Identifier: BSD-2-Clause
#include "observe/flow.h"

static void add(uint64_t *count, uint64_t more, int sign)
{
	*count = sign > 0 ? *count + more : *count - MIN(more, *count);
}

void flow_counts_add(struct flow_counts *counts, const struct flow_counts *more, int sign)
{
	for (int reply = 0; reply < 2; reply++) {
		add(&counts->packets[reply], more->packets[reply], sign);
		add(&counts->bytes[reply], more->bytes[reply], sign);
		add(&counts->wire_packets[reply], more->wire_packets[reply], sign);
		add(&counts->ip_bytes[reply], more->ip_bytes[reply], sign);
	}
	add(&counts->withheld, more->withheld, sign);
}

struct flow_dns *flow_make_dns(struct flow *flow)
{
	if (!flow->dns && (flow->dns = calloc(1, sizeof(*flow->dns))))
		TAILQ_INIT(&flow->dns->names);
	return flow->dns;
}

static void free_one(struct flow *flow)
{
	inspection_free(flow->inspection);
	free(flow->verdict.host);
	free(flow->exported);
	free(flow->dns);
	free(flow);
}

void flow_free(struct flow *flow)
{
	if (!flow)
		return;
	if (flow->dns) {
		for (struct flow *name = TAILQ_FIRST(&flow->dns->names), *next; name; name = next) {
			next = TAILQ_NEXT(name, link);
			free_one(name);
		}
		dns_filter_free(flow->dns->filter);
	}
	free_one(flow);
}
