// SPDX-License-Identifier: BSD-2-Clause
#include "observe/resolver.h"

#include "observe/dns_client.h"
#include "common/array.h"

#include <search.h>
#include <sys/queue.h>

#define TTL_MIN_S 1U /* Consul's is 0 */
#define TTL_MAX_S 3600U
#define RETRY_MAX_S 5U
#define QUERIES_MAX 128 /* under way: the replies to more would overflow a socket */
/* Time for an SRV lookup to bring its targets' addresses again, before they are asked for. */
#define TARGET_GRACE_NS (2 * NS_PER_S)

struct lookup {
	char name[HOST_NAME_BYTES_MAX + 2];
	enum dns_type type;
	struct resolver *resolver;
	struct dns_answer answer;
	uint64_t round; /* in which it was last needed, or 0 */
	uint64_t due_ns;
	uint64_t denied_ns; /* since when servers have denied it, or 0 */
	uint32_t misses;    /* in a row */
	bool asking;
	TAILQ_ENTRY(lookup) link;
};

struct resolver {
	struct dns_client *client;
	void *tree;
	TAILQ_HEAD(, lookup) lookups; /* the one that was asked for last is at the end */
	size_t count, asking;
	uint64_t round;
	uint64_t hold_ns;
	bool changed;
};

static int compare_lookups(const void *left, const void *right)
{
	const struct lookup *a = left, *b = right;

	return strcmp(a->name, b->name) ?: (int)a->type - (int)b->type;
}

static struct lookup *find_or_add(struct resolver *resolver, const char *name, const char *suffix,
				  enum dns_type type)
{
	struct lookup key = { .type = type, .resolver = resolver, .answer.pending = true };

	snprintf(key.name, sizeof(key.name), "%s%s", name, suffix);

	struct lookup **found = tfind(&key, &resolver->tree, compare_lookups);

	if (found)
		return *found;

	CLEANUP(free) struct lookup *lookup = malloc(sizeof(*lookup));

	if (!lookup)
		return NULL;
	*lookup = key;
	if (!tsearch(lookup, &resolver->tree, compare_lookups))
		return NULL;
	TAILQ_INSERT_HEAD(&resolver->lookups, lookup, link);
	resolver->count++;
	return TAKE(lookup);
}

static void free_lookup(void *item)
{
	struct lookup *lookup = item;

	dns_records_clear(&lookup->answer.records);
	free(lookup);
}

/* Takes the records over. With NULL, the last ones stay. */
static void set_answer(struct lookup *lookup, struct dns_records *records, const char *fault)
{
	struct dns_answer *answer = &lookup->answer;
	bool differs = records && !dns_records_equal(records, &answer->records);

	if (lookup->round)
		lookup->resolver->changed |= differs || answer->pending || fault != answer->fault;
	answer->pending = false;
	answer->fault = fault;
	if (differs) {
		dns_records_clear(&answer->records);
		answer->records = (struct dns_records){ TAKE(records->items), records->count };
	}
}

static void accept_records(struct lookup *lookup, struct dns_records *records, const char *fault,
			   uint64_t due_ns)
{
	set_answer(lookup, records, fault);
	lookup->due_ns = due_ns;
	lookup->denied_ns = 0;
	lookup->misses = 0;
}

/* Without memory for them, the target's addresses are simply asked for. */
static void accept_target(struct resolver *resolver, const struct dns_records *sent,
			  enum dns_type type, uint64_t due_ns)
{
	CLEAR(dns_records_clear) struct dns_records records = {};

	ARRAY_FOREACH(record, sent->items, sent->count) {
		if ((address_family(&record->address) == AF_INET) == (type == DNS_A) &&
		    dns_records_add(&records, &(struct dns_record){ .address = record->address }) <
			    0)
			return;
	}

	struct lookup *lookup =
		records.count ? find_or_add(resolver, sent->items->host, ".", type) : NULL;

	if (lookup)
		accept_records(lookup, &records, NULL, due_ns);
}

static void accept_targets(struct resolver *resolver, const struct dns_records *sent,
			   uint64_t due_ns)
{
	for (size_t first = 0, end = 0; first < sent->count; first = end) {
		while (end < sent->count &&
		       strcmp(sent->items[end].host, sent->items[first].host) == 0)
			end++;

		struct dns_records of_one = { &sent->items[first], end - first };

		accept_target(resolver, &of_one, DNS_A, due_ns);
		accept_target(resolver, &of_one, DNS_AAAA, due_ns);
	}
}

static void note_miss(struct lookup *lookup, const struct dns_result *result, uint64_t now_ns)
{
	bool denied = result->outcome == DNS_DENIED;

	lookup->denied_ns = denied ? lookup->denied_ns ?: now_ns : 0;
	lookup->misses = MIN(lookup->misses + 1, RETRY_MAX_S);
	lookup->due_ns = now_ns + lookup->misses * NS_PER_S;
	set_answer(lookup,
		   denied && now_ns - lookup->denied_ns >= lookup->resolver->hold_ns
			   ? &(struct dns_records){}
			   : NULL,
		   result->cause);
}

static void on_result(void *context, struct dns_result *result)
{
	struct lookup *lookup = context;
	uint64_t now_ns = units_now_ns();
	uint64_t due_ns = now_ns + MIN(MAX(result->ttl_s, TTL_MIN_S), TTL_MAX_S) * NS_PER_S;

	lookup->asking = false;
	lookup->resolver->asking--;
	if (result->outcome == DNS_ANSWERED) {
		accept_records(lookup, &result->records, result->cause, due_ns);
		accept_targets(lookup->resolver, &result->target_addresses,
			       due_ns + TARGET_GRACE_NS);
	} else if (result->outcome != DNS_CANCELLED) {
		note_miss(lookup, result, now_ns);
	}
}

struct resolver *resolver_new(struct error *error)
{
	CLEANUP(free) struct resolver *resolver = error_calloc(sizeof(*resolver), error);

	if (!resolver)
		return NULL;
	TAILQ_INIT(&resolver->lookups);
	resolver->client = dns_client_new(on_result, error);
	return resolver->client ? TAKE(resolver) : NULL;
}

void resolver_free(struct resolver *resolver)
{
	if (!resolver)
		return;
	dns_client_free(resolver->client);
	tdestroy(resolver->tree, free_lookup);
	free(resolver);
}

void resolver_configure(struct resolver *resolver, const struct config *config)
{
	struct lookup *lookup;

	dns_client_configure(resolver->client, config->resolvers, config->resolver_count);
	resolver->hold_ns = config->resolve_hold_ns;
	TAILQ_FOREACH(lookup, &resolver->lookups, link)
		lookup->due_ns = 0;
}

void resolver_begin(struct resolver *resolver)
{
	resolver->round++;
}

static const struct dns_answer *need(struct lookup *lookup)
{
	if (!lookup)
		return NULL;
	lookup->round = lookup->resolver->round;
	return &lookup->answer;
}

const struct dns_answer *resolver_get(struct resolver *resolver, const char *name,
				      enum dns_type type)
{
	return need(find_or_add(resolver, name, "", type));
}

const struct dns_answer *resolver_get_target(struct resolver *resolver, const char *host,
					     enum dns_type type)
{
	return need(find_or_add(resolver, host, ".", type));
}

/* One that c-ares still refers to goes at a later sweep. */
void resolver_sweep(struct resolver *resolver)
{
	for (struct lookup *lookup = TAILQ_FIRST(&resolver->lookups), *next; lookup;
	     lookup = next) {
		next = TAILQ_NEXT(lookup, link);
		if (lookup->round != resolver->round)
			lookup->round = 0;
		if (lookup->round || lookup->asking)
			continue;
		TAILQ_REMOVE(&resolver->lookups, lookup, link);
		tdelete(lookup, &resolver->tree, compare_lookups);
		free_lookup(lookup);
		resolver->count--;
	}
}

int resolver_fd(const struct resolver *resolver)
{
	return dns_client_fd(resolver->client);
}

static void ask_due(struct resolver *resolver, uint64_t now_ns)
{
	struct lookup *lookup = TAILQ_FIRST(&resolver->lookups), *next;

	for (size_t left = resolver->count; lookup && left && resolver->asking < QUERIES_MAX;
	     left--, lookup = next) {
		next = TAILQ_NEXT(lookup, link);
		if (!lookup->round || lookup->asking || lookup->due_ns > now_ns)
			continue;
		TAILQ_REMOVE(&resolver->lookups, lookup, link);
		TAILQ_INSERT_TAIL(&resolver->lookups, lookup, link);
		lookup->asking = true;
		resolver->asking++;
		dns_client_ask(resolver->client, lookup->name, lookup->type, lookup);
	}
}

bool resolver_step(struct resolver *resolver)
{
	dns_client_step(resolver->client);
	ask_due(resolver, units_now_ns());

	bool changed = resolver->changed;

	resolver->changed = false;
	return changed;
}

json_t *resolver_save(const struct resolver *resolver)
{
	json_t *saved = json_object();
	const struct lookup *lookup;

	TAILQ_FOREACH(lookup, &resolver->lookups, link) {
		/* An empty answer too: it is why a name's other IP version is in use. */
		if (!lookup->round || lookup->answer.pending)
			continue;
		if (!json_object_get(saved, lookup->name))
			json_object_set_new(saved, lookup->name, json_object());
		json_object_set_new(json_object_get(saved, lookup->name),
				    dns_type_names[lookup->type],
				    dns_records_to_json(&lookup->answer.records, lookup->type));
	}
	return saved;
}

static int restore(struct resolver *resolver, const char *name, enum dns_type type,
		   const json_t *array)
{
	CLEAR(dns_records_clear) struct dns_records records = {};

	if (!array || !backend_is_host_name(name))
		return 0;

	struct lookup *lookup = find_or_add(resolver, name, "", type);

	if (!lookup || dns_records_from_json(array, type, &records) < 0)
		return -ENOMEM;
	set_answer(lookup, &records, NULL);
	return 0;
}

int resolver_restore(struct resolver *resolver, const json_t *saved)
{
	const json_t *by_type;
	const char *name;

	json_object_foreach((json_t *)saved, name, by_type) {
		for (enum dns_type type = 0; dns_type_names[type]; type++) {
			if (restore(resolver, name, type,
				    json_object_get(by_type, dns_type_names[type])) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}
