// SPDX-License-Identifier: BSD-2-Clause
#include "act/silence.h"

#define UNANSWERED_FLOWS 3
#define PATIENCE_NS NS_PER_S

static void watch(struct backend *backend, uint64_t now_ns)
{
	const struct tables *tables = backend->service->registry->tables;
	struct lb_backend *record = &tables->backends[backend->id];
	struct lb_stats stats = tables_stats(tables, backend->id);
	uint64_t unanswered = stats.flows - backend->silence.flows;

	backend->service->answers |= stats.packets[1] > 0;
	if (stats.packets[1] != backend->silence.replies || !backend->service->answers) {
		backend->silence = (struct silence){ stats.flows, .replies = stats.packets[1] };
	} else if (unanswered < (record->strikes ? 1 : UNANSWERED_FLOWS)) {
		return;
	} else if (!backend->silence.since_ns) {
		backend->silence.since_ns = now_ns;
	} else if (now_ns - backend->silence.since_ns >= PATIENCE_NS) {
		lb_strike(record, lb_now_exact());
		backend->silence = (struct silence){ stats.flows, .replies = stats.packets[1] };
	}
}

void silence_watch(struct registry *registry, uint64_t now_ns)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		const struct service_config *config = backend->service->config;

		if (backend->config && config->protocol == IPPROTO_UDP &&
		    config->forward != LB_FORWARD_DSR)
			watch(backend, now_ns);
	}
}
