// SPDX-License-Identifier: BSD-2-Clause
/* Which bits tell a group's rules apart: those that halve it evenly, and that few leave open. */
#include "classifier/plan.h"

#include <sys/param.h>

/* A larger group is judged by this many of its rules, so that the counts fit bytes. */
#define SAMPLE 127

/* A bit that one rule in this many leaves open is worth half as much. */
#define WILD_PENALTY 12.0f
/* Of two equal bits the earlier in its field wins, as more of the rules to come will fix it. */
#define LATE_BIT_PENALTY 0.001f
/* Ports tell few rules apart, so they weigh this much over log2 of the group's size. */
#define PORTS_WEIGHT 2.0f

/* A bit is good enough with these shares of the best score in its word, and of the best of all. */
#define SHARE_OF_WORD 0.6f
#define SHARE_OF_ALL 0.25f

#define EACH_BYTE UINT64_C(0x0101010101010101)

typedef uint64_t sides_t __attribute__((vector_size(2 * sizeof(uint64_t))));

/* For each bit, how many rules fix it to 0, and how many to 1. */
struct tally {
	uint8_t zeros[WORD_BITS], ones[WORD_BITS];
};

/* Returns whether the rules differ in any bit. */
static bool count_bits(struct candidate *const *members, size_t count, unsigned int word,
		       struct tally *tally)
{
	union {
		sides_t vectors[8];
		uint8_t bytes[8][2][8];
	} sums = { 0 };
	sides_t any = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct pattern *pattern = &members[i]->pattern;
		sides_t sides = { pattern->fixed[word] ^ pattern->value[word],
				  pattern->value[word] };

		any |= sides;
#pragma GCC unroll 8
		for (unsigned int bit = 0; bit < 8; bit++)
			sums.vectors[bit] += sides >> bit & EACH_BYTE;
	}
	for (unsigned int bit = 0; bit < 8; bit++) {
#pragma GCC unroll 8
		for (unsigned int byte = 0; byte < 8; byte++) {
			tally->zeros[8 * byte + bit] = sums.bytes[bit][0][byte];
			tally->ones[8 * byte + bit] = sums.bytes[bit][1][byte];
		}
	}
	return any[0] & any[1];
}

/* The least number of a group's rules that must fix a bit, for a cut to be worth its cost. */
static size_t least_fixed(size_t count, struct allowance allowance)
{
	size_t quarter = (count + 3) / 4;

	if (allowance.may_leave_out)
		return MIN(quarter, 4 * (size_t)allowance.wild);
	return MAX(quarter, count - MIN(count, allowance.wild));
}

/* The loops over bits are written so that the compiler makes them vector code. */
static void score_word(const struct tally *restrict tally, float sampled, int least, float weight,
		       float *restrict scores)
{
	for (int bit = 0; bit < WORD_BITS; bit++) {
		int zeros = tally->zeros[bit], ones = tally->ones[bit], fixed = zeros + ones;
		int parted = zeros * ones & -(fixed >= least);
		float cost = sampled + WILD_PENALTY * (sampled - (float)fixed);

		scores[bit] = (float)parted * weight * (1 + LATE_BIT_PENALTY * (float)(bit & 31)) /
			      ((float)(fixed + !fixed) * cost);
	}
}

static void drop_below(float scores[WORD_BITS], float enough)
{
	for (int bit = 0; bit < WORD_BITS; bit++)
		scores[bit] = scores[bit] < enough ? 0 : scores[bit];
}

static float highest(const float scores[WORD_BITS])
{
	float best[8] = { 0 };

	for (int first = 0; first < WORD_BITS; first += 8)
		for (int i = 0; i < 8; i++)
			best[i] = MAX(scores[first + i], best[i]);
	for (int i = 1; i < 8; i++)
		best[0] = MAX(best[i], best[0]);
	return best[0];
}

bool cut_score(struct candidate *const *members, size_t count, unsigned int pairs,
	       struct allowance allowance, struct scores *scores)
{
	struct candidate *sample[SAMPLE];
	size_t sampled = MIN(count, SAMPLE);
	size_t least = (least_fixed(count, allowance) * sampled + count - 1) / count;
	float ports_weight = PORTS_WEIGHT / (float)(63 - __builtin_clzll(count));
	float best = 0, bests[KEY_WORDS] = { 0 };

	if (count > SAMPLE) {
		/* Steps of the golden ratio fall in with no period that the rules may have. */
		for (uint32_t i = 0; i < SAMPLE; i++)
			sample[i] = members[(uint64_t)(i * 0x9e3779b1u) * count >> 32];
		members = sample;
	}
	for (unsigned int word = 0; word < WORD_PAIRS + pairs; word++) {
		struct tally tally;

		if (!count_bits(members, sampled, word, &tally)) {
			memset(scores->of[word], 0, sizeof(scores->of[word]));
			continue;
		}
		score_word(&tally, (float)sampled, (int)least,
			   (float)count * (word == WORD_PORTS ? ports_weight : 1),
			   scores->of[word]);
		bests[word] = highest(scores->of[word]);
		best = MAX(bests[word], best);
	}
	for (unsigned int word = 0; word < WORD_PAIRS + pairs; word++)
		drop_below(scores->of[word], MAX(bests[word] * SHARE_OF_WORD, best * SHARE_OF_ALL));
	return best > 0;
}

uint64_t cut_best_bit(const float scores[WORD_BITS], uint64_t bits)
{
	uint64_t chosen = 0;
	float best = 0;

	for (; bits; bits &= bits - 1) {
		float score = scores[__builtin_ctzll(bits)];

		chosen = score > best ? bits & -bits : chosen;
		best = MAX(score, best);
	}
	return chosen;
}

unsigned int cut_choose_word(const struct scores *scores, unsigned int pairs, size_t count)
{
	unsigned int chosen = 0;
	float best = 0;

	for (unsigned int word = 0; word < WORD_PAIRS + pairs; word++) {
		uint64_t left = UINT64_MAX, bit;
		float sum = 0;

		/* As many bits as would suffice if each halved the rules. */
		for (size_t rest = count;
		     rest > BLOCK_RULES && (bit = cut_best_bit(scores->of[word], left));
		     rest /= 2) {
			sum += scores->of[word][__builtin_ctzll(bit)];
			left &= ~bit;
		}
		if (sum > best) {
			best = sum;
			chosen = word;
		}
	}
	return chosen;
}
