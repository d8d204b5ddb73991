// SPDX-License-Identifier: BSD-2-Clause
/* A rule as a range in each lane of a key. */
#include "classifier/space.h"

static void set_range(struct entry *entry, unsigned int lane, uint16_t first, uint16_t last)
{
	entry->low.lanes[lane] = first;
	entry->span.lanes[lane] = last - first;
}

static void set_prefix(struct entry *entry, unsigned int first_lane, const uint8_t *address,
		       size_t bytes, unsigned int length)
{
	for (unsigned int i = 0; i < bytes / 2; i++) {
		unsigned int fixed = length < 16 ? length : 16;
		uint16_t value = address[2 * i] << 8 | address[2 * i + 1], rest = 0xffff >> fixed;

		set_range(entry, first_lane + i, value & ~rest, value | rest);
		length -= fixed;
	}
}

void entry_from_rule(struct entry *entry, const struct vnf_rule *rule, enum vnf_family family)
{
	const uint8_t *addresses = (const uint8_t *)&rule->ip;
	size_t bytes = family == VNF_IPV4 ? sizeof(rule->ip.v4.src) : sizeof(rule->ip.v6.src);
	bool any = rule->protocol == VNF_ANY_PROTOCOL;

	*entry = (struct entry){ .rank = (uint64_t)rule->priority << 32 | ~rule->id };
	set_range(entry, LANE_SRC_PORT, rule->src_ports.first, rule->src_ports.last);
	set_range(entry, LANE_DST_PORT, rule->dst_ports.first, rule->dst_ports.last);
	set_range(entry, LANE_PROTOCOL, family << 8 | (any ? 0 : rule->protocol),
		  family << 8 | (any ? UINT8_MAX : rule->protocol));
	set_range(entry, LANE_RESERVED, 0, UINT16_MAX);
	set_prefix(entry, LANE_ADDRESSES, addresses, bytes, rule->src_prefix_len);
	set_prefix(entry, LANE_ADDRESSES + bytes / 2, addresses + bytes, bytes,
		   rule->dst_prefix_len);
}

void entry_fixed_bits(const struct entry *entry, union key *bits)
{
	for (unsigned int r = 0; r < IPV6_ROWS; r++) {
		row_t varying = entry->low.rows[r] ^ (entry->low.rows[r] + entry->span.rows[r]);

		for (int shift = 1; shift < 16; shift *= 2)
			varying |= varying >> shift;
		bits->rows[r] = ~varying;
	}
	bits->lanes[LANE_PROTOCOL] &= UINT8_MAX;
}
