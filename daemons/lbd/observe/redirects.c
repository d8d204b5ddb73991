// SPDX-License-Identifier: BSD-2-Clause
#include "observe/redirects.h"

#include "common/array.h"

#include <string.h>

#include <linux/netfilter/nf_nat.h>

void redirects_add(struct redirects *redirects, const struct endpoint *target)
{
	ARRAY_FOREACH(known, &redirects->targets[0], redirects->count) {
		if (endpoint_equal(known, target))
			return;
	}
	if (redirects->count < REDIRECTS_MAX)
		redirects->targets[redirects->count++] = *target;
}

void redirects_add_target(struct redirects *redirects, bool ipv6, const char *name,
			  unsigned int revision, const void *info, uint16_t port)
{
	bool dnat = strcmp(name, "DNAT") == 0;
	struct endpoint target = { .port = port };
	struct nf_nat_range range = {};

	if (!dnat && strcmp(name, "REDIRECT") != 0)
		return;
	if (ipv6 || revision) {
		memcpy(&range, info, sizeof(range));
	} else {
		const struct nf_nat_ipv4_multi_range_compat *old = info;

		range.flags = old->range[0].flags;
		range.min_addr.ip = old->range[0].min_ip;
		range.min_proto = old->range[0].min;
	}
	if (dnat && range.flags & NF_NAT_RANGE_MAP_IPS)
		target.address = address_from_raw(ipv6 ? AF_INET6 : AF_INET, &range.min_addr);
	if (range.flags & NF_NAT_RANGE_PROTO_SPECIFIED)
		target.port = ntohs(range.min_proto.all);
	redirects_add(redirects, &target);
}

bool redirects_equal(const struct redirects *a, const struct redirects *b)
{
	for (size_t i = 0; a->count == b->count && i < a->count; i++) {
		if (!endpoint_equal(&a->targets[i], &b->targets[i]))
			return false;
	}
	return a->count == b->count;
}

bool redirect_leads_to(const struct endpoint *target, const struct listener *listener)
{
	return listener_has_port(listener, target->port) &&
	       (address_is_any(&target->address)
			? listener->placement == LB_PLACED_LOCAL
			: address_equal(&target->address, &listener->address));
}
