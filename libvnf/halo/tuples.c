// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tuple space search as one non-blocking batch, over a copy of a classifier's rules. A rule's tuple
 * is its two prefix lengths, rounded down, and each tuple has a table of masked addresses. The
 * engines say which tuples have the header's, and the core checks the rules behind those.
 */
#include "classifier/internal.h"

#include <vnf/halo.h>

#include <errno.h>
#include <stdlib.h>

#define LENGTHS 5
#define TUPLES (LENGTHS * LENGTHS)
#define BATCH_LINES ((TUPLES + VNF_HALO_LINE_SLOTS - 1) / VNF_HALO_LINE_SLOTS)

static const uint8_t ipv4_lengths[LENGTHS] = { 0, 8, 16, 24, 32 };
static const uint8_t ipv6_lengths[LENGTHS] = { 0, 32, 48, 64, 128 };

struct addresses {
	uint64_t pairs[IPV6_PAIRS];
};

/* The rules with one key make a list, whose head is the key's value. */
struct link {
	struct rule rule;
	const struct link *next;
};

struct tuple {
	struct addresses mask;
	uint64_t rules;
	struct vnf_table *table;
	struct vnf_halo_table *attached;
};

struct family {
	const struct space *space;
	const uint8_t *lengths;
	struct link *links;
	struct tuple tuples[TUPLES];
};

struct vnf_halo_classifier {
	struct vnf_halo *halo;
	const struct vnf_classifier *classifier;
	uint64_t generation; /* of the rules that the tables hold, or 0 */
	struct family ipv4, ipv6;
	struct vnf_halo_line *lines[BATCH_LINES];
};

static unsigned int length_index(const struct family *family, uint8_t beyond)
{
	unsigned int index = LENGTHS - 1;

	while (family->lengths[index] > 32 * family->space->pairs - beyond)
		index--;
	return index;
}

static struct tuple *tuple_of(struct family *family, const struct rule *rule)
{
	uint32_t limits = rule->rows[ROW_LIMITS];

	return &family->tuples[length_index(family, limits >> SOURCE_SHIFT) * LENGTHS +
			       length_index(family, limits)];
}

static int create_table(struct vnf_halo *halo, struct family *family, unsigned int index)
{
	struct tuple *tuple = &family->tuples[index];
	unsigned int pairs = family->space->pairs;
	struct rule shape =
		rule_pack(&(struct vnf_rule){ .src_prefix_len = family->lengths[index / LENGTHS],
					      .dst_prefix_len = family->lengths[index % LENGTHS] },
			  pairs);
	struct pattern pattern = rule_pattern(&shape, pairs);
	struct vnf_table_options options = {
		.size = sizeof(options),
		/* With this much slack, a cuckoo insert does not fail. */
		.capacity = tuple->rules + tuple->rules / 4 + 64,
		.key_size = pairs * sizeof(uint64_t),
		.value_size = sizeof(struct link *),
	};
	int error = vnf_table_create(&options, &tuple->table);

	memcpy(&tuple->mask, &pattern.fixed[WORD_PAIRS], sizeof(tuple->mask));
	return error ?: vnf_halo_attach(halo, tuple->table, &tuple->attached);
}

static int file_rule(struct family *family, struct link *link)
{
	struct pattern pattern = rule_pattern(&link->rule, family->space->pairs);
	struct tuple *tuple = tuple_of(family, &link->rule);
	struct addresses key;

	for (unsigned int pair = 0; pair < IPV6_PAIRS; pair++)
		key.pairs[pair] = pattern.value[WORD_PAIRS + pair] & tuple->mask.pairs[pair];
	if (vnf_table_lookup(tuple->table, &key, &link->next))
		link->next = NULL;
	return vnf_table_put(tuple->table, &key, &link);
}

static int copy_rules(struct vnf_halo *halo, struct family *family)
{
	uint32_t count = family->space->rules;
	uint64_t cursor = 0;
	int error = 0;

	if (!count)
		return 0;
	family->links = calloc(count, sizeof(*family->links));
	if (!family->links)
		return -ENOMEM;
	for (uint32_t i = 0;
	     i < count && space_next(family->space, &cursor, &family->links[i].rule); i++)
		tuple_of(family, &family->links[i].rule)->rules++;
	for (unsigned int i = 0; !error && i < TUPLES; i++)
		if (family->tuples[i].rules)
			error = create_table(halo, family, i);
	for (uint32_t i = 0; !error && i < count; i++)
		error = file_rule(family, &family->links[i]);
	return error;
}

static void drop_family(struct family *family)
{
	for (unsigned int i = 0; i < TUPLES; i++)
		vnf_table_destroy(family->tuples[i].table);
	free(family->links);
	*family = (struct family){ .space = family->space, .lengths = family->lengths };
}

static void drop_tables(struct vnf_halo_classifier *batch)
{
	drop_family(&batch->ipv4);
	drop_family(&batch->ipv6);
}

static int follow_rules(struct vnf_halo_classifier *batch)
{
	uint64_t generation = batch->classifier->generation;

	if (batch->generation == generation)
		return 0;
	drop_tables(batch);

	int error = copy_rules(batch->halo, &batch->ipv4) ?: copy_rules(batch->halo, &batch->ipv6);

	if (error)
		drop_tables(batch);
	batch->generation = error ? 0 : generation;
	return error;
}

int vnf_halo_classifier_attach(struct vnf_halo *halo, const struct vnf_classifier *classifier,
			       struct vnf_halo_classifier **attached)
{
	struct vnf_halo_classifier *batch = calloc(1, sizeof(*batch));

	if (!batch)
		return -ENOMEM;
	batch->halo = halo;
	batch->classifier = classifier;
	batch->ipv4.space = &classifier->ipv4;
	batch->ipv4.lengths = ipv4_lengths;
	batch->ipv6.space = &classifier->ipv6;
	batch->ipv6.lengths = ipv6_lengths;

	int error = follow_rules(batch);

	for (int i = 0; !error && i < BATCH_LINES; i++)
		error = vnf_halo_line_create(halo, &batch->lines[i]);
	if (error)
		vnf_halo_classifier_detach(batch);
	else
		*attached = batch;
	return error;
}

void vnf_halo_classifier_detach(struct vnf_halo_classifier *attached)
{
	if (!attached)
		return;
	for (int i = 0; i < BATCH_LINES; i++)
		vnf_halo_line_destroy(attached->lines[i]);
	drop_tables(attached);
	free(attached);
}

/* Returns how many lookups it sent, which take the first slots. */
static unsigned int send_batch(const struct vnf_halo_classifier *batch, const struct family *family,
			       const union word *key, struct addresses masked[TUPLES])
{
	unsigned int sent = 0;

	for (unsigned int i = 0; i < TUPLES; i++) {
		const struct tuple *tuple = &family->tuples[i];

		if (!tuple->rules)
			continue;
		for (unsigned int pair = 0; pair < IPV6_PAIRS; pair++)
			masked[i].pairs[pair] =
				key[WORD_PAIRS + pair].whole & tuple->mask.pairs[pair];
		sent += !vnf_halo_lookup_nb(tuple->attached, &masked[i],
					    batch->lines[sent / VNF_HALO_LINE_SLOTS],
					    sent % VNF_HALO_LINE_SLOTS);
	}
	return sent;
}

static uint64_t best_rank(const struct vnf_halo_classifier *batch, const struct family *family,
			  const struct vnf_header *header)
{
	unsigned int pairs = family->space->pairs;
	union word key[KEY_WORDS] = { 0 };
	struct addresses masked[TUPLES];
	uint64_t best = 0;

	key_load(key, header, pairs);

	unsigned int sent = send_batch(batch, family, key, masked);

	for (unsigned int i = 0; i < sent; i++) {
		const struct vnf_halo_line *line = batch->lines[i / VNF_HALO_LINE_SLOTS];

		if (i % VNF_HALO_LINE_SLOTS == 0)
			vnf_halo_line_wait(line);

		const struct link *const *head = vnf_halo_line_value(line, i % VNF_HALO_LINE_SLOTS);

		for (const struct link *link = head ? *head : NULL; link; link = link->next)
			if (link->rule.rank > best && rows_match(link->rule.rows, 1, key, pairs))
				best = link->rule.rank;
	}
	return best;
}

int vnf_halo_classify(struct vnf_halo_classifier *batch, const struct vnf_header *header,
		      uint32_t *id)
{
	int error = follow_rules(batch);

	if (error)
		return error;
	if (header->family == VNF_IPV4)
		*id = rank_id(best_rank(batch, &batch->ipv4, header));
	else if (header->family == VNF_IPV6)
		*id = rank_id(best_rank(batch, &batch->ipv6, header));
	else
		*id = VNF_NO_MATCH;
	return 0;
}
