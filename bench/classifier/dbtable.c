// SPDX-License-Identifier: BSD-2-Clause
/*
 * Calls the methods of the C++ class by their symbols, as of DBTable's commit 237ef51. Its answers
 * are checked, so a version with other layouts cannot pass for this one.
 */
#include "dbtable.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <err.h>

#include "require.h"

/* A source address is the low half of a pair. All is in host byte order. */
struct their_rule {
	uint32_t id;
	uint8_t protocol, protocol_mask, src_length, dst_length;
	struct vnf_port_range src_ports, dst_ports;
	uint64_t addresses, masks;
};

struct their_header {
	uint32_t protocol;
	uint64_t addresses;
	uint16_t src_port, dst_port;
};

/* std::vector */
struct their_rules {
	struct their_rule *begin, *end, *limit;
};

struct dbtable {
	uint64_t object[64]; /* more than the class needs */
	uint32_t (*search)(const void *object, const struct their_header *header);
	void (*insert)(const void *object, struct their_rule *rule);
	void (*remove)(const void *object, struct their_rule *rule);
	void (*destroy)(void *object);
	struct their_rules rules;
	struct their_header *headers;
	const struct trace *trace;
};

static void *symbol(void *library, const char *name)
{
	void *address = dlsym(library, name);

	if (!address)
		errx(EXIT_FAILURE, DBTABLE_VARIABLE " is not a library of DBTable: %s", dlerror());
	return address;
}

static uint64_t pair_of(union vnf_addresses ip)
{
	return (uint64_t)ntohl(ip.v4.dst) << 32 | ntohl(ip.v4.src);
}

static struct their_rule convert_rule(const struct vnf_rule *rule)
{
	bool any = rule->protocol == VNF_ANY_PROTOCOL;
	uint64_t masks = pair_of(rule_address_mask(rule));

	return (struct their_rule){ rule->id,
				    any ? 0 : rule->protocol,
				    any ? 0 : UINT8_MAX,
				    rule->src_prefix_len,
				    rule->dst_prefix_len,
				    rule->src_ports,
				    rule->dst_ports,
				    pair_of(rule->ip) & masks,
				    masks };
}

static void convert(struct dbtable *dbtable, const struct rule_set *set, const struct trace *trace)
{
	struct their_rule *rules = allocate(set->count, sizeof(*rules));

	for (size_t i = 0; i < set->count; i++)
		rules[i] = convert_rule(&set->rules[i]);
	dbtable->rules = (struct their_rules){ rules, rules + set->count, rules + set->count };
	dbtable->trace = trace;
	dbtable->headers = allocate(trace->count, sizeof(*dbtable->headers));
	for (size_t i = 0; i < trace->count; i++) {
		const struct vnf_header *header = &trace->headers[i];

		dbtable->headers[i] = (struct their_header){ header->protocol, pair_of(header->ip),
							     header->src_port, header->dst_port };
	}
}

struct dbtable *dbtable_create(const struct rule_set *set, const struct trace *trace)
{
	const char *path = getenv(DBTABLE_VARIABLE);

	if (!path || !*path)
		return NULL;

	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		errx(EXIT_FAILURE, "cannot load " DBTABLE_VARIABLE ": %s", dlerror());

	struct dbtable *dbtable = allocate(1, sizeof(*dbtable));
	void (*create)(void *object, struct their_rules *rules, int threshold) =
		symbol(library, "_ZN7DBTableC1ERSt6vectorI4RuleSaIS1_EEi");
	void (*construct)(void *object) = symbol(library, "_ZN7DBTable9constructEv");

	dbtable->search = symbol(library, "_ZN7DBTable6searchER6Packet");
	dbtable->insert = symbol(library, "_ZN7DBTable6insertER4Rule");
	dbtable->remove = symbol(library, "_ZN7DBTable6removeER4Rule");
	dbtable->destroy = symbol(library, "_ZN7DBTableD1Ev");
	convert(dbtable, set, trace);
	create(dbtable->object, &dbtable->rules, *(int *)symbol(library, "BINTH"));
	construct(dbtable->object);
	return dbtable;
}

void dbtable_destroy(struct dbtable *dbtable)
{
	if (!dbtable)
		return;
	dbtable->destroy(dbtable->object);
	free(dbtable->rules.begin);
	free(dbtable->headers);
	free(dbtable);
}

size_t dbtable_pass_single(const void *context)
{
	const struct dbtable *dbtable = context;
	const struct their_header *headers = dbtable->headers;
	const struct trace trace = *dbtable->trace;
	size_t wrong = 0;

	for (size_t i = 0; i < trace.count; i++)
		wrong += dbtable->search(dbtable->object, &headers[i]) != trace.answers[i];
	return wrong;
}

size_t dbtable_pass_update(const void *context)
{
	const struct dbtable *dbtable = context;

	for (struct their_rule *rule = dbtable->rules.begin; rule < dbtable->rules.end; rule++) {
		dbtable->remove(dbtable->object, rule);
		dbtable->insert(dbtable->object, rule);
	}
	return 0;
}
