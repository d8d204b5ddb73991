// SPDX-License-Identifier: BSD-2-Clause
#include "report/subscribers.h"

#include <pthread.h>

#include <vnf/table.h>

#include "common/array.h"

#define CAPACITY 131072
#define EVICTION_CANDIDATES 32
#define COPY_SLICE 512

struct key {
	struct address address;
	struct protocol protocol;
};

struct entry {
	struct key key;
	uint64_t used_ns;
	struct top_sum sum; /* up, and down */
};

struct subscribers {
	pthread_mutex_t lock;
	struct vnf_table *index; /* from a key to its place; both are made for the first entry */
	struct entry *entries;
	uint32_t count, hand;
};

#define SUM(member) FIELD_FROM(struct top_sum, member)
#define BYTES_HELP "Bytes from (ingress) and to (egress) a local address, before tcshape's drops."
#define PACKETS_HELP \
	"Packets from (ingress) and to (egress) a local address, before tcshape's drops."

const struct field subscribers_fields[] = {
	{ "subscriber", .label = "subscriber", .column = "SUBSCRIBER" },
	{ "protocol", .label = "protocol", .column = "PROTOCOL" },
	{ "up_bits_per_second", .column = ">   UP RATE", .format = field_rate },
	{ "down_bits_per_second", .column = "> DOWN RATE", .format = field_rate },
	{ "active_flows", SUM(active_flows), .column = ">ACTIVE" },
	{ "flows", SUM(flows) },
	{ "up_bytes", "subscriber_bytes_total", BYTES_HELP, "direction", "ingress", SUM(bytes[0]),
	  .column = ">       UP", .format = field_bytes },
	{ "down_bytes", "subscriber_bytes_total", BYTES_HELP, "direction", "egress", SUM(bytes[1]),
	  .column = ">     DOWN", .format = field_bytes },
	{ "up_packets", "subscriber_packets_total", PACKETS_HELP, "direction", "ingress",
	  SUM(packets[0]) },
	{ "down_packets", "subscriber_packets_total", PACKETS_HELP, "direction", "egress",
	  SUM(packets[1]) },
	{},
};

struct subscribers *subscribers_new(void)
{
	struct subscribers *subscribers = calloc(1, sizeof(*subscribers));

	if (subscribers)
		pthread_mutex_init(&subscribers->lock, NULL);
	return subscribers;
}

void subscribers_free(struct subscribers *subscribers)
{
	if (!subscribers)
		return;
	vnf_table_destroy(subscribers->index);
	free(subscribers->entries);
	free(subscribers);
}

static bool make_room(struct subscribers *subscribers)
{
	const struct vnf_table_options options = {
		.size = sizeof(options),
		.capacity = CAPACITY,
		.key_size = sizeof(struct key),
		.value_size = sizeof(uint32_t),
		.flags = VNF_TABLE_NO_HUGE_PAGES,
	};

	subscribers->entries = subscribers->entries ?: calloc(CAPACITY, sizeof(struct entry));
	return subscribers->entries &&
	       (subscribers->index || vnf_table_create(&options, &subscribers->index) == 0);
}

/* An address that has never sent anything was probably only scanned, and goes first. */
static uint64_t worth(const struct entry *entry)
{
	return entry->sum.packets[0] ? entry->used_ns : 0;
}

static uint32_t evict(struct subscribers *subscribers)
{
	uint32_t victim = subscribers->hand;

	for (int i = 0; i < EVICTION_CANDIDATES && worth(&subscribers->entries[victim]); i++) {
		subscribers->hand = (subscribers->hand + 1) % CAPACITY;
		if (worth(&subscribers->entries[subscribers->hand]) <
		    worth(&subscribers->entries[victim]))
			victim = subscribers->hand;
	}
	vnf_table_delete(subscribers->index, &subscribers->entries[victim].key, NULL);
	return victim;
}

static struct entry *find_or_add(struct subscribers *subscribers, const struct key *key)
{
	uint32_t place;

	if (!make_room(subscribers))
		return NULL;
	if (vnf_table_lookup(subscribers->index, key, &place) < 0) {
		place = subscribers->count < CAPACITY ? subscribers->count++ : evict(subscribers);
		subscribers->entries[place] = (struct entry){ .key = *key };
		vnf_table_insert(subscribers->index, key, &place);
	}
	return &subscribers->entries[place];
}

static bool is_local(const struct prefix_list *local, const struct address *address)
{
	for (size_t i = 0; i < local->count; i++) {
		if (prefix_holds(&local->items[i], address))
			return true;
	}
	return false;
}

void subscribers_add(struct subscribers *subscribers, const struct prefix_list *local,
		     const struct flow *flow, const struct top_sum *sum)
{
	for (int is_dst = 0; is_dst < 2 && local->count; is_dst++) {
		struct key key;
		struct entry *entry;

		memset(&key, 0, sizeof(key));
		key.address = address_from_raw(AF_INET6, is_dst ? flow->key.dst : flow->key.src);
		key.protocol = flow->verdict.protocol;
		if (!is_local(local, &key.address))
			continue;
		pthread_mutex_lock(&subscribers->lock);
		entry = find_or_add(subscribers, &key);
		if (entry) {
			entry->used_ns = MAX(entry->used_ns, flow->last_ns);
			top_sum_add(&entry->sum, sum, is_dst);
		}
		pthread_mutex_unlock(&subscribers->lock);
	}
}

struct subscribers *subscribers_copy(struct subscribers *subscribers)
{
	struct subscribers *copy = subscribers_new();
	struct entry slice[COPY_SLICE];

	for (uint32_t at = 0, count = COPY_SLICE; copy && count == COPY_SLICE; at += count) {
		pthread_mutex_lock(&subscribers->lock);
		count = MIN(subscribers->count - at, COPY_SLICE);
		if (count)
			memcpy(slice, subscribers->entries + at, count * sizeof(*slice));
		pthread_mutex_unlock(&subscribers->lock);
		for (uint32_t i = 0; i < count; i++) {
			struct entry *entry = find_or_add(copy, &slice[i].key);

			if (entry)
				*entry = slice[i];
		}
	}
	return copy;
}

static int by_weight(const void *a, const void *b)
{
	const struct entry *x = a, *y = b;

	return top_sum_compare(&x->sum, &y->sum)
		       ?: memcmp(&x->key.address, &y->key.address, sizeof(x->key.address));
}

json_t *subscribers_to_json(struct subscribers *copy, size_t limit, const struct inspector *names)
{
	json_t *array = json_array();

	if (copy->count)
		qsort(copy->entries, copy->count, sizeof(*copy->entries), by_weight);
	ARRAY_FOREACH(entry, copy->entries, MIN(copy->count, limit)) {
		const float *rates = entry->sum.bytes_per_second;
		json_t *object =
			json_pack("{s:s, s:o, s:I, s:I}", "subscriber",
				  address_text(&entry->key.address).text, "protocol",
				  json_text(inspector_full_name(names, entry->key.protocol).text),
				  "up_bits_per_second", (json_int_t)(8 * rates[0]),
				  "down_bits_per_second", (json_int_t)(8 * rates[1]));

		json_array_append_new(array,
				      fields_to_json(subscribers_fields, &entry->sum, object));
	}
	return array;
}
