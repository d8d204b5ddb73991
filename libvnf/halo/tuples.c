// SPDX-License-Identifier: BSD-2-Clause
/*
 * Tuple space search as one non-blocking batch. A classifier keeps all its tuples in one array, so
 * each tuple's masked keys are copied to a table for the engines. They say which tuples have the
 * header's key, and the core checks the ranges and priorities of the few rules behind those.
 */
#include "classifier/probes.h"

#include <vnf/halo.h>

#include <errno.h>
#include <stdlib.h>

#define BATCH_LINES (CLASSIFIER_MAX_PROBES / VNF_HALO_LINE_SLOTS)
#define FAMILIES 2

struct tuple {
	uint16_t name;
	uint64_t keys; /* an upper bound */
	struct vnf_table *table;
	struct vnf_halo_table *attached;
};

struct vnf_halo_classifier {
	struct vnf_halo *halo;
	const struct vnf_classifier *classifier;
	uint64_t generation; /* of the rules that the tables hold, or 0 */
	size_t count;
	struct tuple tuples[FAMILIES * CLASSIFIER_MAX_PROBES];
	struct vnf_halo_line *lines[BATCH_LINES];
};

static struct tuple *tuple_of(struct vnf_halo_classifier *batch, const struct classifier_key *key)
{
	for (size_t i = 0; i < batch->count; i++)
		if (batch->tuples[i].name == classifier_key_tuple(key))
			return &batch->tuples[i];
	return NULL;
}

static int count_key(void *context, const struct classifier_key *key)
{
	struct vnf_halo_classifier *batch = context;
	struct tuple *tuple = tuple_of(batch, key);

	if (!tuple) {
		tuple = &batch->tuples[batch->count++];
		*tuple = (struct tuple){ .name = classifier_key_tuple(key) };
	}
	tuple->keys++;
	return 0;
}

static int copy_key(void *context, const struct classifier_key *key)
{
	return vnf_table_put(tuple_of(context, key)->table, key, NULL);
}

static void drop_tables(struct vnf_halo_classifier *batch)
{
	while (batch->count)
		vnf_table_destroy(batch->tuples[--batch->count].table);
}

static int create_table(struct vnf_halo *halo, struct tuple *tuple)
{
	struct vnf_table_options options = {
		.size = sizeof(options),
		/* With this much slack, a cuckoo insert does not fail. */
		.capacity = tuple->keys + tuple->keys / 4 + 64,
		.key_size = sizeof(struct classifier_key),
	};
	int error = vnf_table_create(&options, &tuple->table);

	return error ?: vnf_halo_attach(halo, tuple->table, &tuple->attached);
}

static int follow_rules(struct vnf_halo_classifier *batch)
{
	uint64_t generation = batch->classifier->generation;

	if (batch->generation == generation)
		return 0;
	drop_tables(batch);

	int error = classifier_for_each_key(batch->classifier, count_key, batch);

	for (size_t i = 0; !error && i < batch->count; i++)
		error = create_table(batch->halo, &batch->tuples[i]);
	if (!error)
		error = classifier_for_each_key(batch->classifier, copy_key, batch);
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

int vnf_halo_classify(struct vnf_halo_classifier *batch, const struct vnf_header *header,
		      uint32_t *id)
{
	struct classifier_probe probes[CLASSIFIER_MAX_PROBES];
	uint32_t sent = 0, found = 0;
	uint64_t best = 0;
	int error = follow_rules(batch);

	if (error)
		return error;

	size_t count = classifier_probes(batch->classifier, header, probes);

	for (size_t i = 0; i < count; i++) {
		const struct tuple *tuple = tuple_of(batch, &probes[i].key);

		if (tuple && !vnf_halo_lookup_nb(tuple->attached, &probes[i].key,
						 batch->lines[i / VNF_HALO_LINE_SLOTS],
						 i % VNF_HALO_LINE_SLOTS))
			sent |= 1u << i;
	}
	for (size_t i = 0; i < count; i += VNF_HALO_LINE_SLOTS)
		found |= vnf_halo_line_wait(batch->lines[i / VNF_HALO_LINE_SLOTS]).found << i;
	for (found &= sent; found; found &= found - 1)
		best = classifier_probe_rank(batch->classifier, header,
					     &probes[__builtin_ctz(found)], best, NULL, NULL);
	*id = rank_id(best);
	return 0;
}
