// SPDX-License-Identifier: BSD-2-Clause
/*
 * Wildcard rules, in the order given, lie in one of two banks of an array. Each is filed in a trie
 * under the longer of its two prefixes, and links to the next that is filed under the same prefix
 * or a shorter one that covers it. So the kernel tries only the rules on two such chains. A new
 * list is written to the spare bank, and one store puts it in force.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>

#include "base/options.h"
#include "pipeline/internal.h"

struct filed {
	struct pipeline_prefix prefix;
	uint32_t index;
	struct pipeline_wildcard wildcard;
};

/* Returns the prefix's length as one of IPv6, or -EINVAL. */
static int make_match(const struct vnf_rule *rule, bool dst, struct pipeline_match *match)
{
	struct vnf_port_range ports = dst ? rule->dst_ports : rule->src_ports;
	int bits = dst ? rule->dst_prefix_len : rule->src_prefix_len;

	if (rule->family == VNF_IPV4) {
		match->address.words[2] = htobe32(0xffff);
		match->address.words[3] = dst ? rule->ip.v4.dst : rule->ip.v4.src;
		bits += 96;
	} else {
		memcpy(&match->address, dst ? rule->ip.v6.dst : rule->ip.v6.src, 16);
	}
	if (bits > (rule->family == VNF_ANY_FAMILY ? 0 : 128) || ports.first > ports.last)
		return -EINVAL;
	for (int bit = 0; bit < bits; bit++)
		match->mask.words[bit / 32] |= htobe32(0x80000000u >> bit % 32);
	match->first_port = ports.first;
	match->port_span = ports.last - ports.first;
	return bits;
}

static int translate(const struct vnf_wildcard *given, struct filed *filed)
{
	struct pipeline_wildcard *wildcard = &filed->wildcard;
	struct vnf_action action;
	struct vnf_rule rule;
	int err = sized_read(&rule, sizeof(rule), given->match,
			     SIZE_THROUGH(struct vnf_rule, dst_prefix_len));

	err = err ?: pipeline_read_action(given->action, &action, &wildcard->rule);
	if (err)
		return err;

	int src_bits = make_match(&rule, false, &wildcard->ends[0]);
	int dst_bits = make_match(&rule, true, &wildcard->ends[1]);

	if (src_bits < 0 || dst_bits < 0 || action.flags & PIPELINE_EDITS || action.flow_id ||
	    rule.priority || rule.protocol < VNF_ANY_PROTOCOL || rule.protocol > UINT8_MAX ||
	    (rule.family && rule.family != VNF_IPV4 && rule.family != VNF_IPV6))
		return -EINVAL;
	wildcard->protocol = rule.protocol;
	wildcard->families = (rule.family != VNF_IPV6) | (rule.family != VNF_IPV4) << 1;
	filed->prefix.end = dst_bits > src_bits;
	filed->prefix.bits = PIPELINE_PREFIX_LEAD_BITS + (filed->prefix.end ? dst_bits : src_bits);
	filed->prefix.address = wildcard->ends[filed->prefix.end].address;
	return 0;
}

static int shorter_first(const void *a, const void *b)
{
	return (int)((const struct filed *)a)->prefix.bits -
	       (int)((const struct filed *)b)->prefix.bits;
}

/* All rules with shorter prefixes are filed by now, so the trie itself finds the next. */
static int file(const struct vnf_pipeline *pipeline, struct filed *filed)
{
	int err = bpf_map_lookup_elem(pipeline->prefixes_fd, &filed->prefix, &filed->wildcard.next);

	if (err == -ENOENT)
		filed->wildcard.next = PIPELINE_NO_WILDCARD;
	else if (err)
		return err;
	return bpf_map_update_elem(pipeline->wildcards_fd, &filed->index, &filed->wildcard, BPF_ANY)
		       ?: bpf_map_update_elem(pipeline->prefixes_fd, &filed->prefix, &filed->index,
					      BPF_ANY);
}

static void unfile(const struct vnf_pipeline *pipeline, struct filed *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		bpf_map_delete_elem(pipeline->prefixes_fd, &list[i].prefix);
	free(list);
}

int vnf_pipeline_set_wildcards(struct vnf_pipeline *pipeline, const struct vnf_wildcard *wildcards,
			       size_t count)
{
	uint32_t bank = !pipeline->globals->wildcard_bank, zero = 0;

	if (count > pipeline->options.max_wildcards)
		return -ENOSPC;

	struct filed *list = calloc(count + 1, sizeof(*list));
	int err = 0;

	if (!list)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		list[i].prefix.bank = bank;
		list[i].index = bank * pipeline->options.max_wildcards + i;
		err = err ?: translate(&wildcards[i], &list[i]);
		__atomic_fetch_or(&pipeline->globals->marked_bits, list[i].wildcard.rule.mark_mask,
				  __ATOMIC_RELAXED);
	}
	qsort(list, count, sizeof(*list), shorter_first);
	for (size_t i = 0; i < count && !err; i++)
		err = file(pipeline, &list[i]);
	if (err) {
		unfile(pipeline, list, count);
		return err;
	}
	__atomic_store_n(&pipeline->globals->wildcard_bank, bank, __ATOMIC_SEQ_CST);
	/* Storing in a map of maps, be it the same ring, waits until all running programs have
	 * ended. */
	bpf_map_update_elem(pipeline->rings_fd, &zero, &pipeline->first_ring_fd, BPF_ANY);
	unfile(pipeline, pipeline->filed, pipeline->filed_count);
	pipeline->filed = list;
	pipeline->filed_count = count;
	return 0;
}
