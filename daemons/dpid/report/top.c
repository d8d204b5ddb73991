// SPDX-License-Identifier: BSD-2-Clause
#include "report/top.h"

#include <string.h>

#include <vnf/table.h>

#define CAPACITY 16384

struct top {
	struct vnf_table *tables[TOP_KINDS];
};

struct entry {
	union {
		struct protocol protocol;
		struct address address;
		char name[INSPECT_HOST_BYTES];
	};
	struct top_sum sum;
};

#define SUM(member) FIELD_FROM(struct top_sum, member)

const struct field top_fields[] = {
	{ "name", .label = "protocol", .column = "NAME" },
	{ "bits_per_second", .column = ">      RATE", .format = field_rate },
	{ "active_flows", SUM(active_flows), .column = ">ACTIVE" },
	{ "flows", "protocol_flows_total", "The flows that have their verdict, by protocol.",
	  SUM(flows), .column = ">FLOWS" },
	{ "packets", "protocol_packets_total", "The packets that have their verdict, by protocol.",
	  SUM(packets), .column = ">PACKETS" },
	{ "bytes", "protocol_bytes_total", "The bytes that have their verdict, by protocol.",
	  SUM(bytes), .column = ">    BYTES", .format = field_bytes },
	{},
};

struct top *top_new(bool by_host)
{
	static const uint32_t key_sizes[] = { sizeof(struct protocol), sizeof(struct address),
					      INSPECT_HOST_BYTES };
	CLEANUP(top_free) struct top *top = calloc(1, sizeof(*top));

	for (int kind = 0; top && kind < (by_host ? TOP_KINDS : TOP_HOSTS); kind++) {
		struct vnf_table_options options = {
			.size = sizeof(options),
			.capacity = CAPACITY,
			.key_size = key_sizes[kind],
			.value_size = sizeof(struct top_sum),
			.flags = VNF_TABLE_NO_HUGE_PAGES,
		};

		if (vnf_table_create(&options, &top->tables[kind]) < 0)
			return NULL;
	}
	return TAKE(top);
}

void top_free(struct top *top)
{
	for (int kind = 0; top && kind < TOP_KINDS; kind++)
		vnf_table_destroy(top->tables[kind]);
	free(top);
}

static int by_weight(const void *a, const void *b)
{
	const struct top_sum *x = &((const struct entry *)a)->sum;
	const struct top_sum *y = &((const struct entry *)b)->sum;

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

static void add(struct vnf_table *table, const void *key, const struct top_sum *more)
{
	struct top_sum sum = { 0 };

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

void top_add(struct top *top, const struct flow *flow, const struct top_sum *sum)
{
	char name[INSPECT_HOST_BYTES] = "";

	add(top->tables[TOP_PROTOCOLS], &flow->verdict.protocol, sum);
	add(top->tables[TOP_HOSTS], flow->key.src, sum);
	if (memcmp(flow->key.src, flow->key.dst, sizeof(flow->key.src)) != 0)
		add(top->tables[TOP_HOSTS], flow->key.dst, sum);
	if (flow->verdict.host) {
		memcpy(name, flow->verdict.host, strnlen(flow->verdict.host, sizeof(name) - 1));
		add(top->tables[TOP_NAMES], name, sum);
	}
}

void top_merge(struct top *top, const struct top *other)
{
	for (int kind = 0; kind < TOP_KINDS && top->tables[kind] && other->tables[kind]; kind++) {
		uint64_t cursor = 0;
		struct entry entry;

		while (vnf_table_next(other->tables[kind], &cursor, &entry, &entry.sum))
			add(top->tables[kind], &entry, &entry.sum);
	}
}

static json_t *entry_name(const struct entry *entry, enum top_kind kind,
			  const struct inspector *names)
{
	if (kind == TOP_PROTOCOLS)
		return json_text(inspector_full_name(names, entry->protocol).text);
	return json_text(kind == TOP_HOSTS ? address_text(&entry->address).text : entry->name);
}

void top_to_json(const struct top *top, size_t limit, const struct inspector *names, json_t *object)
{
	static const char *const keys[] = { "protocols", "hosts", "names" };

	for (int kind = 0; kind < TOP_KINDS && top->tables[kind]; kind++) {
		size_t count;
		CLEANUP(free) struct entry *entries = sorted_entries(top->tables[kind], &count);
		json_t *array = entries ? json_array() : NULL;

		for (size_t i = 0; array && i < MIN(count, limit); i++) {
			const struct top_sum *sum = &entries[i].sum;
			json_t *entry = json_pack(
				"{s:o, s:I}", "name", entry_name(&entries[i], kind, names),
				"bits_per_second", (json_int_t)(8 * sum->bytes_per_second));

			json_array_append_new(array, fields_to_json(top_fields, sum, entry));
		}
		json_object_set_new(object, keys[kind], array);
	}
}
