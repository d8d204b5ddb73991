/* SPDX-License-Identifier: BSD-2-Clause */
/* Headers and rules in the forms that a lookup compares. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include <vnf/classifier.h>

#define CLASSIFIER_INLINE static inline __attribute__((always_inline))

/* A row is 16 bytes of a key. Functions take the count of rows as a constant, to unroll by it. */
#define ROW_WORDS 4
#define IPV4_ROWS 1
#define IPV6_ROWS 3
#define MAX_WORDS 10

#define BLOCK_RULES 2

/* The protocol is the top byte of its word. The other bits are ones in a header's key. */
#define PROTOCOL_SHIFT 24
#define SPARE_BITS 0xffffffu

/* The words follow struct vnf_header. All but the ports are prefixes, in host byte order. */
enum {
	WORD_PORTS,
	WORD_PROTOCOL,
	WORD_ADDRESSES
};
enum field {
	SRC_PORT,
	DST_PORT,
	PROTOCOL,
	SRC_ADDRESS,
	DST_ADDRESS,
	FIELDS
};

typedef uint32_t row_t __attribute__((vector_size(ROW_WORDS * sizeof(uint32_t))));

union key {
	row_t rows[IPV6_ROWS];
	uint32_t words[IPV6_ROWS * ROW_WORDS];
};

/* A prefix length for each field: the bits that a tuple hashes, or that a rule fixes. */
struct shape {
	uint8_t bits[FIELDS];
};

/* How far a rule reaches from its lowest key. The vector paths read this as a row. */
struct reach {
	uint16_t src_ports, dst_ports; /* the last less the first */
	uint8_t protocol_bits, src_bits, dst_bits;
	uint8_t tuple;
	uint64_t rank; /* the priority, then the inverted id: the highest wins, and 0 is no rule */
};

struct entry {
	union key low;
	struct reach reach;
};

/*
 * Two rules, the better first: one cache line for IPv4, and two for IPv6. The spare bits of the
 * first rule's protocol word hold the index of the next block, or 0.
 */
struct block {
	_Alignas(32) struct reach reach[BLOCK_RULES];
	row_t low[][BLOCK_RULES];
};

/* The rule must be valid. */
struct entry entry_from_rule(const struct vnf_rule *rule, unsigned int rows);

/* The bits that are the same in every header that the entry matches. */
struct shape entry_shape(const struct entry *entry);

union key shape_mask(struct shape shape, unsigned int rows);

CLASSIFIER_INLINE uint32_t rank_id(uint64_t rank)
{
	return ~(uint32_t)rank;
}

CLASSIFIER_INLINE uint64_t higher_rank(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

CLASSIFIER_INLINE unsigned int address_words(unsigned int rows)
{
	return rows == IPV4_ROWS ? 1 : 4;
}

CLASSIFIER_INLINE unsigned int key_words(unsigned int rows)
{
	return WORD_ADDRESSES + 2 * address_words(rows);
}

/* The mask of one word of a prefix. */
CLASSIFIER_INLINE uint32_t prefix_mask(unsigned int length, unsigned int word)
{
	unsigned int bits = length > word * 32 ? length - word * 32 : 0;

	return UINT64_C(0xffffffff00000000) >> (bits < 32 ? bits : 32);
}

/* Sets only the first `rows` rows. */
CLASSIFIER_INLINE void key_load(union key *key, const struct vnf_header *header, unsigned int rows)
{
	key->rows[rows - 1] = (row_t){ 0 };
	memcpy(key, header, key_words(rows) * sizeof(uint32_t));
	key->words[WORD_PROTOCOL] = (uint32_t)header->protocol << PROTOCOL_SHIFT | SPARE_BITS;
#pragma GCC unroll 8
	for (unsigned int w = WORD_ADDRESSES; w < key_words(rows); w++)
		key->words[w] = __builtin_bswap32(key->words[w]);
}

CLASSIFIER_INLINE size_t block_bytes(unsigned int rows)
{
	return sizeof(struct block) + rows * BLOCK_RULES * sizeof(row_t);
}

CLASSIFIER_INLINE uint32_t block_next(const struct block *block)
{
	return block->low[0][0][WORD_PROTOCOL] & SPARE_BITS;
}

/* The next block if the rest of the chain may hold a better rule, else 0. */
CLASSIFIER_INLINE uint32_t block_onward(const struct block *block, uint64_t best)
{
	return block_next(block) & -(uint32_t)(best < block->reach[BLOCK_RULES - 1].rank);
}

/* Nonzero if the key is outside the rule. */
CLASSIFIER_INLINE uint32_t block_excess(const struct block *block, unsigned int slot,
					const union key *key, unsigned int rows)
{
	const struct reach *reach = &block->reach[slot];
	uint32_t ports = key->words[WORD_PORTS], first = block->low[0][slot][WORD_PORTS];
	uint32_t excess = (uint16_t)(ports - first) > reach->src_ports;

	excess |= (uint16_t)((ports >> 16) - (first >> 16)) > reach->dst_ports;
	excess |= (key->words[WORD_PROTOCOL] ^ block->low[0][slot][WORD_PROTOCOL]) &
		  prefix_mask(reach->protocol_bits, 0);
#pragma GCC unroll 8
	for (unsigned int i = 0; i < 2 * address_words(rows); i++) {
		unsigned int w = WORD_ADDRESSES + i;
		unsigned int length = i < address_words(rows) ? reach->src_bits : reach->dst_bits;

		excess |= (key->words[w] ^ block->low[w / ROW_WORDS][slot][w % ROW_WORDS]) &
			  prefix_mask(length, i % address_words(rows));
	}
	return excess;
}

/* The rank of the better rule that matches, or 0. */
CLASSIFIER_INLINE uint64_t block_match(const struct block *block, const union key *key,
				       unsigned int rows)
{
	return higher_rank(block->reach[0].rank & -(uint64_t)!block_excess(block, 0, key, rows),
			   block->reach[1].rank & -(uint64_t)!block_excess(block, 1, key, rows));
}
