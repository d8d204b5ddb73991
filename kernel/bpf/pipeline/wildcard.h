/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Finds the first wildcard rule that matches a packet. pipeline/wildcards.c has the design. */
#pragma once

#include "bpf/pipeline/state.h"

struct search {
	struct packet_tuple tuple;
	bool has_ports;
	__u32 next, best;
};

INLINE bool in_prefix(const union packet_address *address, const struct pipeline_match *end)
{
	return !((address->halves[0] ^ end->address.halves[0]) & end->mask.halves[0]) &&
	       !((address->halves[1] ^ end->address.halves[1]) & end->mask.halves[1]);
}

INLINE bool in_range(const struct search *search, __be16 port, const struct pipeline_match *end)
{
	if (!search->has_ports)
		return end->port_span == 0xffff;
	return (__u16)(bpf_ntohs(port) - end->first_port) <= end->port_span;
}

static long try_wildcard(__u32 turn __attribute__((unused)), struct search *search)
{
	const struct packet_tuple *tuple = &search->tuple;
	__u32 index = search->next;
	const struct pipeline_wildcard *rule = bpf_map_lookup_elem(&vnf_wildcards, &index);

	if (!rule)
		return 1;
	if (index < search->best && rule->families & 1 << tuple->ipv6 &&
	    (rule->protocol < 0 || rule->protocol == tuple->protocol) &&
	    in_range(search, tuple->src_port, &rule->ends[0]) &&
	    in_range(search, tuple->dst_port, &rule->ends[1]) &&
	    in_prefix(&tuple->src, &rule->ends[0]) && in_prefix(&tuple->dst, &rule->ends[1]))
		search->best = index;
	search->next = rule->next;
	return 0;
}

INLINE void search_end(struct search *search, __u8 bank, __u8 end)
{
	struct pipeline_prefix key = { PIPELINE_PREFIX_LEAD_BITS + 128, bank, end,
				       end ? search->tuple.dst : search->tuple.src };
	const __u32 *first = bpf_map_lookup_elem(&vnf_prefixes, &key);

	search->next = first ? *first : PIPELINE_NO_WILDCARD;
	bpf_loop(settings.max_wildcards, try_wildcard, search, 0);
}

__noinline __u32 search_wildcards(const struct visit *visit)
{
	if (!visit)
		return PIPELINE_NO_WILDCARD;

	struct search search = { .tuple = visit->note.key, .best = visit->wildcard - 1 };
	__u8 bank = globals.wildcard_bank, protocol = search.tuple.protocol;

	if (visit->note.side)
		packet_reverse(&search.tuple);
	search.has_ports = !visit->orphan && (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP);
	search_end(&search, bank, 0);
	search_end(&search, bank, 1);
	return search.best;
}

/* An ICMP error is sought twice, as its flow and as itself. The earlier rule wins. */
INLINE const struct pipeline_rule *find_wildcard(struct visit *visit)
{
	if (!settings.max_wildcards)
		return NULL;

	__u32 index = search_wildcards(visit);

	visit->wildcard = index + 1;
	return bpf_map_lookup_elem(&vnf_wildcards, &index); /* which begins with its rule */
}
