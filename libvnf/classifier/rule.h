/* SPDX-License-Identifier: BSD-2-Clause */
/* Headers and rules in the forms that the trees use. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include <vnf/classifier.h>

#define CLASSIFIER_INLINE static inline __attribute__((always_inline))

/*
 * A pair is 32 bits of the source address above the same 32 bits of the destination, in host byte
 * order. Lookups take the count of pairs as a constant, to unroll by it.
 */
#define IPV4_PAIRS 1
#define IPV6_PAIRS 4

enum {
	WORD_PORTS, /* source, destination, and then protocol_limits() of the protocol alone */
	WORD_PAIRS,
	KEY_WORDS = WORD_PAIRS + IPV6_PAIRS
};

/* A key is an array of these. Comparisons read the halves. */
union word {
	uint64_t whole;
	uint32_t halves[2];
};

enum {
	ROW_FIRST_PORTS,
	ROW_LAST_PORTS,
	/*
	 * From the low byte: the destination's bits beyond its prefix, the two protocol_limits(),
	 * and the source's bits beyond its prefix.
	 */
	ROW_LIMITS,
	ROW_PAIRS, /* the halves of the pairs, as in a key */
	MAX_ROWS = ROW_PAIRS + 2 * IPV6_PAIRS
};

#define SOURCE_SHIFT 24

/* It can be cut short after the rows that its family uses. */
struct rule {
	uint64_t rank; /* the priority, then the inverted id: the highest wins, and 0 is no rule */
	uint32_t tree; /* that holds it */
	uint32_t rows[MAX_ROWS];
};

/* The bits that are the same in every key that a rule matches. Other bits of `value` are 0. */
struct pattern {
	uint64_t fixed[KEY_WORDS], value[KEY_WORDS];
};

/* `from` must be valid. */
struct rule rule_pack(const struct vnf_rule *from, unsigned int pairs);

struct pattern rule_pattern(const struct rule *rule, unsigned int pairs);

CLASSIFIER_INLINE uint32_t rank_id(uint64_t rank)
{
	return ~(uint32_t)rank;
}

CLASSIFIER_INLINE uint64_t higher_rank(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

CLASSIFIER_INLINE unsigned int row_count(unsigned int pairs)
{
	return ROW_PAIRS + 2 * pairs;
}

/* The last, and the first inverted. So a protocol is in range if neither of its own is greater. */
CLASSIFIER_INLINE uint32_t protocol_limits(uint32_t first, uint32_t last)
{
	return (last << 8) + ((UINT8_MAX - first) << 16);
}

/* How many of an address's bits that are beyond its prefix fall in this pair; may be over 32. */
CLASSIFIER_INLINE unsigned int free_bits(unsigned int beyond, unsigned int pair, unsigned int pairs)
{
	unsigned int later = 32 * (pairs - 1 - pair);

	return beyond > later ? beyond - later : 0;
}

CLASSIFIER_INLINE uint32_t fixed_bits(unsigned int beyond, unsigned int pair, unsigned int pairs)
{
	unsigned int count = free_bits(beyond, pair, pairs);

	return UINT64_MAX << (count < 32 ? count : 32);
}

/* Sets only the words that the family uses. */
CLASSIFIER_INLINE void key_load(union word *key, const struct vnf_header *header,
				unsigned int pairs)
{
	key[WORD_PORTS].whole = header->src_port | (uint32_t)header->dst_port << 16 |
				(uint64_t)protocol_limits(header->protocol, header->protocol) << 32;
#pragma GCC unroll 4
	for (unsigned int pair = 0; pair < pairs; pair++) {
		const char *addresses = (const char *)&header->ip;
		uint32_t src, dst;

		memcpy(&src, addresses + pair * sizeof(src), sizeof(src));
		memcpy(&dst, addresses + (pairs + pair) * sizeof(dst), sizeof(dst));
		key[WORD_PAIRS + pair].whole = __builtin_bswap64((uint64_t)dst << 32 | src);
	}
}

/* Counts as a rule's rows do, from ROW_PAIRS. */
CLASSIFIER_INLINE uint32_t key_half(const union word *key, unsigned int half)
{
	return key[WORD_PAIRS + half / 2].halves[half % 2];
}

/* Whether a key is within the rule whose rows lie `stride` words apart. */
CLASSIFIER_INLINE bool rows_match(const uint32_t *rows, size_t stride, const union word *key,
				  unsigned int pairs)
{
	uint32_t ports = key[WORD_PORTS].halves[0], protocol = key[WORD_PORTS].halves[1];
	uint32_t limits = rows[ROW_LIMITS * stride];
	uint32_t first = rows[ROW_FIRST_PORTS * stride], last = rows[ROW_LAST_PORTS * stride];
	uint32_t excess = 0;

#pragma GCC unroll 8
	for (unsigned int half = 0; half < 2 * pairs; half++)
		excess |= (rows[(ROW_PAIRS + half) * stride] ^ key_half(key, half)) &
			  fixed_bits((uint8_t)(limits >> half % 2 * SOURCE_SHIFT), half / 2, pairs);
	if (excess)
		return false;
	return (uint16_t)(ports - first) <= (uint16_t)(last - first) &&
	       ports >> 16 >= first >> 16 && ports >> 16 <= last >> 16 &&
	       (protocol & 0xff00) <= (limits & 0xff00) &&
	       (protocol & 0xff0000) <= (limits & 0xff0000);
}

/* The bits of `word` that `mask` picks, side by side: BMI2's PEXT, for code that runs anywhere. */
CLASSIFIER_INLINE uint32_t extract_bits(uint64_t word, uint64_t mask)
{
	uint32_t bits = 0;

	for (uint32_t next = 1; mask; mask &= mask - 1, next *= 2)
		bits |= next & -(uint32_t)((word & mask & -mask) != 0);
	return bits;
}
