// SPDX-License-Identifier: BSD-2-Clause
#include "report/top.h"

#include <string.h>

#include <vnf/table.h>

#define CAPACITY 16384

/* A host name's key is its hash. */
union key {
	struct protocol protocol;
	struct address address;
	uint64_t hashes[2];
};

struct entry {
	union key key;
	struct top_sum sum;
};

/* The entries lie in one array, so that a copy takes little time. */
struct table {
	struct vnf_table *index; /* from a key to its place; NULL in a copy */
	struct entry *entries;
	char (*names)[INSPECT_HOST_BYTES]; /* beside them, for TOP_NAMES */
	uint32_t count;
};

struct top {
	struct table tables[TOP_KINDS];
};

#define SUM(member) FIELD_FROM(struct top_sum, member)

const struct field top_fields[] = {
	{ "name", .label = "protocol", .column = "NAME" },
	{ "bits_per_second", .column = ">      RATE", .format = field_rate },
	{ "active_flows", SUM(active_flows), .column = ">ACTIVE" },
	{ "flows", "protocol_flows_total", "The flows that have their verdict, by protocol.",
	  SUM(flows), .column = ">FLOWS" },
	{ "packets", "protocol_packets_total", "The packets that have their verdict, by protocol.",
	  .column = ">PACKETS" },
	{ "bytes", "protocol_bytes_total", "The bytes that have their verdict, by protocol.",
	  .column = ">    BYTES", .format = field_bytes },
	{},
};

void top_sum_add(struct top_sum *sum, const struct top_sum *more, bool turned)
{
	sum->flows += more->flows;
	sum->active_flows += more->active_flows;
	for (int way = 0; way < 2; way++) {
		sum->packets[way] += more->packets[way != turned];
		sum->bytes[way] += more->bytes[way != turned];
		sum->bytes_per_second[way] += more->bytes_per_second[way != turned];
	}
}

static double rate_of(const struct top_sum *sum)
{
	return (double)sum->bytes_per_second[0] + sum->bytes_per_second[1];
}

static uint64_t bytes_of(const struct top_sum *sum)
{
	return sum->bytes[0] + sum->bytes[1];
}

int top_sum_compare(const struct top_sum *a, const struct top_sum *b)
{
	if (rate_of(a) != rate_of(b))
		return rate_of(a) < rate_of(b) ? 1 : -1;
	return (bytes_of(a) < bytes_of(b)) - (bytes_of(a) > bytes_of(b));
}

static struct top *allocate(bool by_host)
{
	CLEANUP(top_free) struct top *top = calloc(1, sizeof(*top));

	for (int kind = 0; top && kind < (by_host ? TOP_KINDS : TOP_HOSTS); kind++) {
		struct table *table = &top->tables[kind];

		table->entries = malloc(CAPACITY * sizeof(*table->entries));
		if (!table->entries || (kind == TOP_NAMES &&
					!(table->names = malloc(CAPACITY * sizeof(*table->names)))))
			return NULL;
	}
	return TAKE(top);
}

struct top *top_new(bool by_host)
{
	CLEANUP(top_free) struct top *top = allocate(by_host);
	const struct vnf_table_options options = {
		.size = sizeof(options),
		.capacity = CAPACITY,
		.key_size = sizeof(union key),
		.value_size = sizeof(uint32_t),
		.flags = VNF_TABLE_NO_HUGE_PAGES,
	};

	for (int kind = 0; top && kind < TOP_KINDS && top->tables[kind].entries; kind++) {
		if (vnf_table_create(&options, &top->tables[kind].index) < 0)
			return NULL;
	}
	return TAKE(top);
}

struct top *top_copy(const struct top *top, bool by_host)
{
	struct top *copy = allocate(by_host);

	for (int kind = 0; copy && kind < TOP_KINDS; kind++) {
		const struct table *from = &top->tables[kind];
		struct table *to = &copy->tables[kind];

		if (!from->count || !to->entries)
			continue;
		to->count = from->count;
		memcpy(to->entries, from->entries, from->count * sizeof(*from->entries));
		if (to->names)
			memcpy(to->names, from->names, from->count * sizeof(*from->names));
	}
	return copy;
}

void top_free(struct top *top)
{
	for (int kind = 0; top && kind < TOP_KINDS; kind++) {
		vnf_table_destroy(top->tables[kind].index);
		free(top->tables[kind].entries);
		free(top->tables[kind].names);
	}
	free(top);
}

static int by_weight(const void *a, const void *b, void *entries)
{
	const struct entry *x = (const struct entry *)entries + *(const uint32_t *)a;
	const struct entry *y = (const struct entry *)entries + *(const uint32_t *)b;

	return top_sum_compare(&x->sum, &y->sum)
		       ?: memcmp((const char *)&x->key, (const char *)&y->key, sizeof(x->key));
}

static uint32_t *sorted_places(const struct table *table)
{
	uint32_t *places = calloc(table->count + 1, sizeof(*places));

	for (uint32_t i = 0; places && i < table->count; i++)
		places[i] = i;
	if (places)
		qsort_r(places, table->count, sizeof(*places), by_weight, table->entries);
	return places;
}

/* Those that stay and lie beyond the first quarter move to the gaps in it. */
static void forget_smaller(struct table *table)
{
	CLEANUP(free) uint32_t *places = sorted_places(table);
	uint32_t kept = table->count / 4, mover = 0;

	if (!places)
		return;
	for (uint32_t i = kept; i < table->count; i++) {
		uint32_t gap = places[i];

		vnf_table_delete(table->index, &table->entries[gap].key, NULL);
		if (gap >= kept)
			continue;
		while (places[mover] < kept)
			mover++;
		table->entries[gap] = table->entries[places[mover]];
		if (table->names)
			memcpy(table->names[gap], table->names[places[mover]],
			       sizeof(*table->names));
		vnf_table_update(table->index, &table->entries[gap].key, &gap);
		mover++;
	}
	table->count = kept;
}

static void add(struct table *table, const union key *key, const char *name,
		const struct top_sum *more)
{
	uint32_t place;

	if (!table->index)
		return;
	if (vnf_table_lookup(table->index, key, &place) < 0) {
		if (table->count == CAPACITY)
			forget_smaller(table);
		place = table->count;
		if (place == CAPACITY || vnf_table_insert(table->index, key, &place) < 0)
			return;
		table->entries[table->count++] = (struct entry){ .key = *key };
		if (name)
			snprintf(table->names[place], sizeof(*table->names), "%s", name);
	}
	top_sum_add(&table->entries[place].sum, more, false);
}

static union key key_of(const void *bytes, size_t size)
{
	union key key = { .hashes = { 0 } };

	memcpy(&key, bytes, size);
	return key;
}

/* FNV-1a, and a second sum with another prime. */
static union key key_of_name(const char *name)
{
	union key key = { .hashes = { 0xcbf29ce484222325 } };

	for (; *name; name++) {
		key.hashes[0] = (key.hashes[0] ^ (uint8_t)*name) * 0x100000001b3;
		key.hashes[1] = (key.hashes[1] + (key.hashes[0] >> 29)) * 0x9e3779b97f4a7c15;
	}
	return key;
}

void top_add(struct top *top, const struct flow *flow, const struct top_sum *sum)
{
	union key key = key_of(&flow->verdict.protocol, sizeof(flow->verdict.protocol));

	add(&top->tables[TOP_PROTOCOLS], &key, NULL, sum);
	if (!top->tables[TOP_HOSTS].index)
		return;
	key = key_of(flow->key.src, sizeof(flow->key.src));
	add(&top->tables[TOP_HOSTS], &key, NULL, sum);
	key = key_of(flow->key.dst, sizeof(flow->key.dst));
	if (memcmp(flow->key.src, flow->key.dst, sizeof(flow->key.src)) != 0)
		add(&top->tables[TOP_HOSTS], &key, NULL, sum);
	if (flow->verdict.host) {
		key = key_of_name(flow->verdict.host);
		add(&top->tables[TOP_NAMES], &key, flow->verdict.host, sum);
	}
}

void top_merge(struct top *top, const struct top *other)
{
	for (int kind = 0; kind < TOP_KINDS; kind++) {
		const struct table *from = &other->tables[kind];

		for (uint32_t i = 0; i < from->count; i++)
			add(&top->tables[kind], &from->entries[i].key,
			    from->names ? from->names[i] : NULL, &from->entries[i].sum);
	}
}

static json_t *entry_json(const struct table *table, enum top_kind kind, uint32_t place,
			  const struct inspector *names)
{
	const struct entry *entry = &table->entries[place];
	const struct top_sum *sum = &entry->sum;
	json_t *name, *object;

	if (kind == TOP_PROTOCOLS)
		name = json_text(inspector_full_name(names, entry->key.protocol).text);
	else if (kind == TOP_HOSTS)
		name = json_text(address_text(&entry->key.address).text);
	else
		name = json_text(table->names[place]);
	object = json_pack("{s:o, s:I, s:I, s:I}", "name", name, "bits_per_second",
			   8 * (json_int_t)rate_of(sum), "packets",
			   (json_int_t)sum->packets[0] + (json_int_t)sum->packets[1], "bytes",
			   (json_int_t)bytes_of(sum));
	return fields_to_json(top_fields, sum, object);
}

void top_to_json(const struct top *top, size_t limit, const struct inspector *names, json_t *object)
{
	static const char *const keys[] = { "protocols", "hosts", "names" };

	for (int kind = 0; kind < TOP_KINDS && top->tables[kind].entries; kind++) {
		const struct table *table = &top->tables[kind];
		CLEANUP(free) uint32_t *places = sorted_places(table);
		json_t *array = places ? json_array() : NULL;

		for (size_t i = 0; array && i < MIN(table->count, limit); i++)
			json_array_append_new(array, entry_json(table, kind, places[i], names));
		json_object_set_new(object, keys[kind], array);
	}
}
