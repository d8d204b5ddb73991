// SPDX-License-Identifier: BSD-2-Clause
#include "classifier/rule.h"

#define PROTOCOL_SHIFT 40 /* in WORD_PORTS */

struct rule rule_pack(const struct vnf_rule *from, unsigned int pairs)
{
	uint32_t src_beyond = 32 * pairs - from->src_prefix_len;
	uint32_t dst_beyond = 32 * pairs - from->dst_prefix_len;
	uint32_t protocols = from->protocol == VNF_ANY_PROTOCOL
				     ? protocol_limits(0, UINT8_MAX)
				     : protocol_limits(from->protocol, from->protocol);
	struct rule rule = {
		.rank = (uint64_t)from->priority << 32 | ~from->id,
		.rows = {
			[ROW_FIRST_PORTS] = from->src_ports.first | (uint32_t)from->dst_ports.first << 16,
			[ROW_LAST_PORTS] = from->src_ports.last | (uint32_t)from->dst_ports.last << 16,
			[ROW_LIMITS] = dst_beyond | protocols | src_beyond << SOURCE_SHIFT,
		},
	};
	union word key[KEY_WORDS];

	key_load(key, &(struct vnf_header){ .ip = from->ip }, pairs);
	for (unsigned int half = 0; half < 2 * pairs; half++)
		rule.rows[ROW_PAIRS + half] = key_half(key, half);
	return rule;
}

/* The prefix that all the ports of a range share. */
static uint64_t shared_bits(uint16_t first, uint16_t last)
{
	return (uint16_t)(UINT32_MAX << (31 - __builtin_clz((first ^ last) * 2 + 1)));
}

struct pattern rule_pattern(const struct rule *rule, unsigned int pairs)
{
	uint32_t first = rule->rows[ROW_FIRST_PORTS], last = rule->rows[ROW_LAST_PORTS];
	uint32_t limits = rule->rows[ROW_LIMITS];
	uint64_t protocol = (uint8_t)(limits >> 8);
	uint64_t exact = protocol == (uint8_t)(~limits >> 16) ? UINT8_MAX : 0;
	uint64_t fixed = shared_bits(first, last) | shared_bits(first >> 16, last >> 16) << 16 |
			 exact << PROTOCOL_SHIFT;
	struct pattern pattern = { { fixed }, { (first | protocol << PROTOCOL_SHIFT) & fixed } };

	for (unsigned int pair = 0; pair < pairs; pair++) {
		const uint32_t *halves = &rule->rows[ROW_PAIRS + 2 * pair];

		fixed = (uint64_t)fixed_bits(limits >> SOURCE_SHIFT, pair, pairs) << 32 |
			fixed_bits((uint8_t)limits, pair, pairs);
		pattern.fixed[WORD_PAIRS + pair] = fixed;
		pattern.value[WORD_PAIRS + pair] = ((uint64_t)halves[1] << 32 | halves[0]) & fixed;
	}
	return pattern;
}
