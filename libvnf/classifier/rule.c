// SPDX-License-Identifier: BSD-2-Clause
#include "classifier/rule.h"

_Static_assert(sizeof(struct vnf_header) == MAX_WORDS * sizeof(uint32_t) &&
		       offsetof(struct vnf_header, ip) == WORD_ADDRESSES * sizeof(uint32_t),
	       "a key has the words of a header");
_Static_assert(sizeof(struct reach) == sizeof(row_t), "a reach is read as a row");

struct entry entry_from_rule(const struct vnf_rule *rule, unsigned int rows)
{
	struct vnf_header lowest = { rule->src_ports.first, rule->dst_ports.first, rule->protocol,
				     .ip = rule->ip };
	struct entry entry = { .reach = {
				       .src_ports = rule->src_ports.last - rule->src_ports.first,
				       .dst_ports = rule->dst_ports.last - rule->dst_ports.first,
				       .protocol_bits = rule->protocol == VNF_ANY_PROTOCOL ? 0 : 8,
				       .src_bits = rule->src_prefix_len,
				       .dst_bits = rule->dst_prefix_len,
				       .rank = (uint64_t)rule->priority << 32 | ~rule->id,
			       } };
	struct shape kept = { { 16, 16, entry.reach.protocol_bits, rule->src_prefix_len,
				rule->dst_prefix_len } };
	union key mask = shape_mask(kept, rows);

	key_load(&entry.low, &lowest, rows);
	for (unsigned int r = 0; r < rows; r++)
		entry.low.rows[r] &= mask.rows[r];
	return entry;
}

/* The length of the prefix that all the ports of a range share. */
static uint8_t shared_bits(uint16_t first, uint16_t reach)
{
	return reach ? __builtin_clz(first ^ (first + reach)) - 16 : 16;
}

struct shape entry_shape(const struct entry *entry)
{
	uint32_t ports = entry->low.words[WORD_PORTS];

	return (struct shape){ {
		[SRC_PORT] = shared_bits(ports, entry->reach.src_ports),
		[DST_PORT] = shared_bits(ports >> 16, entry->reach.dst_ports),
		[PROTOCOL] = entry->reach.protocol_bits,
		[SRC_ADDRESS] = entry->reach.src_bits,
		[DST_ADDRESS] = entry->reach.dst_bits,
	} };
}

union key shape_mask(struct shape shape, unsigned int rows)
{
	union key mask = { 0 };

	mask.words[WORD_PORTS] =
		prefix_mask(shape.bits[SRC_PORT], 0) >> 16 | prefix_mask(shape.bits[DST_PORT], 0);
	mask.words[WORD_PROTOCOL] = prefix_mask(shape.bits[PROTOCOL], 0);
	for (unsigned int w = 0; w < address_words(rows); w++) {
		mask.words[WORD_ADDRESSES + w] = prefix_mask(shape.bits[SRC_ADDRESS], w);
		mask.words[WORD_ADDRESSES + address_words(rows) + w] =
			prefix_mask(shape.bits[DST_ADDRESS], w);
	}
	return mask;
}
