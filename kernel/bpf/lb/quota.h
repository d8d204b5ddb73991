/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The limits of a service and of a client, and their fair shares of the table and of full NAT's
 * ports. A flow meets them when it opens, and again when it becomes established. Include maps.h or
 * lbd's tables.h first.
 */
#pragma once

#include "bpf/lb/clients.h"

/* How many times what is left each may hold. A client reaches its share before its service does. */
#define LB_CLIENT_SHARE 16
#define LB_SERVICE_SHARE 32
/* Each client's flows are counted once this part of the table, or of the ports, is in use. */
#define LB_BUSY_FRACTION 8

/* Decides whether a flow that is not active yet is to count for its client. */
LB_SHARED int lb_quota_enrol(lb_tables_t t, struct lb_flow *flow)
{
	const struct lb_state *state = lb_state_at(t, 0);
	const struct lb_backend *backend = flow ? lb_backend_at(t, flow->backend) : NULL;
	const struct lb_service *service = backend ? lb_service_at(t, backend->service) : NULL;
	const struct lb_quota *quota = backend ? lb_quota_at(t, backend->service) : NULL;

	if (!state || !service || !quota)
		return 0;

	__s64 active = LB_READ(backend->active);

	flow->counted =
		service->affinity_s || quota->max_client_flows ||
		LB_BUSY_FRACTION * (LB_READ(state->established) + active) > state->max_flows ||
		(quota->ports &&
		 LB_BUSY_FRACTION * (LB_READ(quota->established) + active) > quota->ports);
	return 0;
}

/* LB_DROP_NONE if there is room for the flow. `own` is 1 if its client's count includes it. */
LB_SHARED int lb_quota_check(lb_tables_t t, const struct lb_flow *flow, int own)
{
	const struct lb_state *state = lb_state_at(t, 0);
	const struct lb_backend *backend = flow ? lb_backend_at(t, flow->backend) : NULL;
	const struct lb_quota *quota = backend ? lb_quota_at(t, backend->service) : NULL;

	if (!state || !quota)
		return LB_DROP_TABLE_FULL;

	const __u64 *entry =
		flow->counted
			? lb_client_entry(t, lb_client_hash(t, backend->service, &flow->client))
			: NULL;
	__s64 client = entry ? lb_client_flows(LB_READ(*entry)) - own : 0;
	__s64 service = LB_READ(quota->established),
	      rivalled = state->several_services ? service : 0;
	__s64 slots = state->max_flows - LB_READ(state->established);
	__s64 ports = quota->ports - (service > client ? service : client);

	if (quota->max_flows && service >= quota->max_flows)
		return LB_DROP_SERVICE_LIMIT;
	if (quota->max_client_flows && client >= quota->max_client_flows)
		return LB_DROP_CLIENT_LIMIT;
	if (slots <= 0 || client > LB_CLIENT_SHARE * slots || rivalled > LB_SERVICE_SHARE * slots)
		return LB_DROP_TABLE_FULL;
	return quota->ports && (client > LB_CLIENT_SHARE * ports ||
				rivalled > LB_SERVICE_SHARE * ports)
		       ? LB_DROP_NO_SOURCE_PORT
		       : LB_DROP_NONE;
}
