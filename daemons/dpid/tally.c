// SPDX-License-Identifier: BSD-2-Clause
#include "tally.h"

#include <string.h>

#include <vnf/table.h>

#include "support/address.h"

#define CAPACITY 16384

struct tally {
	struct vnf_table *tables[TALLY_KINDS];
};

struct entry {
	union {
		struct protocol protocol;
		struct address address;
		char name[INSPECT_HOST_BYTES];
	};
	struct tally_sum sum;
};

struct tally *tally_new(bool by_host)
{
	static const uint32_t key_sizes[] = { sizeof(struct protocol), sizeof(struct address),
					      INSPECT_HOST_BYTES };
	struct tally *tally = calloc(1, sizeof(*tally));

	for (int kind = 0; tally && kind < (by_host ? TALLY_KINDS : TALLY_HOSTS); kind++) {
		struct vnf_table_options options = {
			.size = sizeof(options),
			.capacity = CAPACITY,
			.key_size = key_sizes[kind],
			.value_size = sizeof(struct tally_sum),
			.flags = VNF_TABLE_NO_HUGE_PAGES,
		};

		if (vnf_table_create(&options, &tally->tables[kind]) < 0) {
			tally_free(tally);
			return NULL;
		}
	}
	return tally;
}

void tally_free(struct tally *tally)
{
	for (int kind = 0; tally && kind < TALLY_KINDS; kind++)
		vnf_table_destroy(tally->tables[kind]);
	free(tally);
}

static int by_weight(const void *a, const void *b)
{
	const struct tally_sum *x = &((const struct entry *)a)->sum;
	const struct tally_sum *y = &((const struct entry *)b)->sum;

	if (x->bytes_per_second != y->bytes_per_second)
		return x->bytes_per_second < y->bytes_per_second ? 1 : -1;
	if (x->bytes != y->bytes)
		return x->bytes < y->bytes ? 1 : -1;
	return memcmp(a, b, INSPECT_HOST_BYTES);
}

static struct entry *sorted_entries(const struct vnf_table *table, size_t *count)
{
	struct entry *entries = calloc(vnf_table_count(table) + 1, sizeof(*entries));
	uint64_t cursor = 0;

	*count = 0;
	if (!entries)
		return NULL;
	while (vnf_table_next(table, &cursor, &entries[*count], &entries[*count].sum))
		++*count;
	qsort(entries, *count, sizeof(*entries), by_weight);
	return entries;
}

static void forget_smaller(struct vnf_table *table)
{
	size_t count;
	CLEANUP(free) struct entry *entries = sorted_entries(table, &count);

	for (size_t i = count / 4; i < count; i++)
		vnf_table_delete(table, &entries[i], NULL);
}

static void add(struct vnf_table *table, const void *key, const struct tally_sum *more)
{
	struct tally_sum sum = { 0 };

	if (!table)
		return;
	vnf_table_lookup(table, key, &sum);
	sum.flows += more->flows;
	sum.packets += more->packets;
	sum.bytes += more->bytes;
	sum.active_flows += more->active_flows;
	sum.bytes_per_second += more->bytes_per_second;
	if (vnf_table_put(table, key, &sum) == -ENOSPC) {
		forget_smaller(table);
		vnf_table_put(table, key, &sum);
	}
}

void tally_add(struct tally *tally, const struct flow *flow, const struct tally_sum *sum)
{
	char name[INSPECT_HOST_BYTES] = "";

	add(tally->tables[TALLY_PROTOCOLS], &flow->verdict.protocol, sum);
	add(tally->tables[TALLY_HOSTS], flow->key.src, sum);
	if (memcmp(flow->key.src, flow->key.dst, sizeof(flow->key.src)) != 0)
		add(tally->tables[TALLY_HOSTS], flow->key.dst, sum);
	if (flow->verdict.host) {
		memcpy(name, flow->verdict.host, strnlen(flow->verdict.host, sizeof(name) - 1));
		add(tally->tables[TALLY_NAMES], name, sum);
	}
}

void tally_merge(struct tally *tally, const struct tally *other)
{
	for (int kind = 0; kind < TALLY_KINDS && tally->tables[kind] && other->tables[kind];
	     kind++) {
		uint64_t cursor = 0;
		struct entry entry;

		while (vnf_table_next(other->tables[kind], &cursor, &entry, &entry.sum))
			add(tally->tables[kind], &entry, &entry.sum);
	}
}

static json_t *entry_name(const struct entry *entry, enum tally_kind kind,
			  const struct inspector *names)
{
	if (kind == TALLY_PROTOCOLS)
		return json_text(inspector_full_name(names, entry->protocol).text);
	return json_text(kind == TALLY_HOSTS ? address_text(&entry->address).text : entry->name);
}

json_t *tally_json(const struct tally *tally, enum tally_kind kind, size_t limit,
		   const struct inspector *names)
{
	size_t count;
	CLEANUP(free) struct entry *entries = sorted_entries(tally->tables[kind], &count);
	json_t *array = entries ? json_array() : NULL;

	for (size_t i = 0; array && i < MIN(count, limit); i++) {
		const struct tally_sum *sum = &entries[i].sum;

		json_array_append_new(array,
				      json_pack("{s:o, s:I, s:I, s:I, s:I, s:I}", "name",
						entry_name(&entries[i], kind, names), "flows",
						(json_int_t)sum->flows, "packets",
						(json_int_t)sum->packets, "bytes",
						(json_int_t)sum->bytes, "active_flows",
						(json_int_t)sum->active_flows, "bits_per_second",
						(json_int_t)(8 * sum->bytes_per_second)));
	}
	return array;
}
