// SPDX-License-Identifier: BSD-2-Clause
/*
 * A classifier gives only its first match. So each run of rules that ask for nothing but addresses
 * and ports shares one, and a rule that also asks for the verdict is a step of its own.
 */
#include "config/rule_parse.h"

#include <fnmatch.h>
#include <string.h>

#include "common/array.h"
#include "common/frames/decode.h"
#include "common/report/json.h"

/* A classifier's rule is one source, destination and port; its id leads back to our rule. */
#define MAX_COMBINATIONS 1000000

struct step {
	struct vnf_classifier *classifier; /* NULL matches every header */
	const struct rule *rule;	   /* the first */
};

struct rule_list {
	struct rule **rules;
	size_t count;
	json_t *lines; /* of each name */
	struct step *steps;
	size_t step_count;
	const struct rule **owners; /* by classifier id */
	uint32_t owner_count;
};

struct rule_list *rules_new(void)
{
	struct rule_list *list = calloc(1, sizeof(*list));

	if (list)
		list->lines = json_object();
	return list;
}

void rules_free(struct rule_list *list)
{
	if (!list)
		return;
	for (size_t i = 0; i < list->count; i++)
		rule_free(list->rules[i]);
	for (size_t i = 0; i < list->step_count; i++)
		vnf_classifier_destroy(list->steps[i].classifier);
	json_decref(list->lines);
	free(list->rules);
	free(list->steps);
	free(list->owners);
	free(list);
}

static int add(struct rule_list *list, const char *name, int line, struct error *error)
{
	uint64_t earlier = json_get_uint(list->lines, name);

	if (earlier)
		return error_set(error, EEXIST, "[rule %.64s] is already on line %d", name,
				 (int)earlier);
	if (list->count == RULES_MAX)
		return error_set(error, E2BIG, "more than %d rules", RULES_MAX);

	CLEANUP(free) struct rule *made = calloc(1, sizeof(*made));

	if (!made || !array_append(&list->rules, &list->count, sizeof(*list->rules)))
		return error_no_memory(error);

	struct rule *rule = list->rules[list->count - 1] = TAKE(made);

	rule->line = line;
	rule->effect.name = strdup(name);
	if (!rule->effect.name ||
	    json_object_set_new_nocheck(list->lines, name, json_integer(line)))
		return error_no_memory(error);
	return 0;
}

void *rules_add(struct rule_list *list, const char *name, int line, struct error *error)
{
	return add(list, name, line, error) < 0 ? NULL : list->rules[list->count - 1];
}

static bool asks_for_verdict(const struct rule *rule)
{
	return rule->protocols.count || rule->categories.count || rule->hosts.count;
}

static bool asks_for_header(const struct rule *rule)
{
	return rule->sources.count || rule->destinations.count || rule->ports.count;
}

/* Fails if the rule already has a prefix of the other family. */
static bool narrow(struct vnf_rule *entry, const struct prefix *prefix, bool source)
{
	bool ipv4 = address_family(&prefix->address) == AF_INET;
	void *v4 = source ? &entry->ip.v4.src : &entry->ip.v4.dst;
	void *v6 = source ? entry->ip.v6.src : entry->ip.v6.dst;

	if (entry->family == (ipv4 ? VNF_IPV6 : VNF_IPV4))
		return false;
	entry->family = ipv4 ? VNF_IPV4 : VNF_IPV6;
	memcpy(ipv4 ? v4 : v6, address_raw(&prefix->address), address_raw_size(&prefix->address));
	*(source ? &entry->src_prefix_len : &entry->dst_prefix_len) = prefix->length;
	return true;
}

/* Counted in floating point, which cannot overflow. A port stands for either end. */
static double combinations(const struct rule *rule)
{
	return (double)MAX(rule->sources.count, 1) * MAX(rule->destinations.count, 1) *
	       MAX(2 * rule->ports.count, 1);
}

static bool make_entry(const struct rule *rule, size_t number, struct vnf_rule *entry)
{
	size_t sources = rule->sources.count, destinations = rule->destinations.count;

	if (rule->ports.count) {
		*(number % 2 ? &entry->src_ports : &entry->dst_ports) =
			rule->ports.items[number / 2 % rule->ports.count];
		number /= 2 * rule->ports.count;
	}
	if (sources) {
		narrow(entry, &rule->sources.items[number % sources], true);
		number /= sources;
	}
	return !destinations || narrow(entry, &rule->destinations.items[number], false);
}

static int classify_rule(struct rule_list *list, struct step *step, const struct rule *rule,
			 struct error *error)
{
	int result = step->classifier ? 0 : vnf_classifier_create(NULL, &step->classifier);
	uint32_t first_id = list->owner_count;

	for (size_t i = 0; result == 0 && i < (size_t)combinations(rule); i++) {
		struct vnf_rule entry = VNF_RULE_INIT;

		if (!make_entry(rule, i, &entry))
			continue;
		entry.id = list->owner_count++;
		list->owners[entry.id] = rule;
		result = vnf_classifier_add(step->classifier, &entry);
	}
	if (result < 0)
		return error_errno(error, result, "cannot build the classifier");
	if (list->owner_count == first_id)
		return error_set(error, EINVAL, "src and dst have no address family in common");
	return 0;
}

static int add_step(struct rule_list *list, const struct rule *rule, struct error *error)
{
	struct step *step;

	if (!list->step_count || asks_for_verdict(rule) ||
	    asks_for_verdict(list->steps[list->step_count - 1].rule))
		list->steps[list->step_count++].rule = rule;
	step = &list->steps[list->step_count - 1];
	if (asks_for_verdict(rule) && !asks_for_header(rule))
		return 0;
	return classify_rule(list, step, rule, error);
}

int rules_compile(struct rule_list *list, const struct inspector *inspector, const char *path,
		  struct error *error)
{
	double total = 0;

	for (size_t i = 0; i < list->count; i++) {
		if (rule_resolve(list->rules[i], inspector, path, error) < 0)
			return -EINVAL;
		total += combinations(list->rules[i]);
		if (total > MAX_COMBINATIONS)
			return error_set(error, E2BIG,
					 "%s:%d: more than %d combinations of src, dst and port",
					 path, list->rules[i]->line, MAX_COMBINATIONS);
	}
	list->step_count = 0;
	list->steps = calloc(list->count + 1, sizeof(*list->steps));
	list->owners = calloc((size_t)total + 1, sizeof(*list->owners));
	if (!list->steps || !list->owners)
		return error_no_memory(error);
	for (size_t i = 0; i < list->count; i++) {
		if (add_step(list, list->rules[i], error) < 0)
			return error_prefix(error, EINVAL, "%s:%d", path, list->rules[i]->line);
	}
	return 0;
}

size_t rules_count(const struct rule_list *list)
{
	return list->count;
}

bool rules_drop_any(const struct rule_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->rules[i]->effect.flags == VNF_ACTION_DROP)
			return true;
	}
	return false;
}

static bool protocol_matches(const struct rule_name *name, const struct verdict *verdict)
{
	struct protocol wanted = name->protocol, found = verdict->protocol;

	if (wanted.master)
		return wanted.master == found.master && wanted.app == found.app;
	if (!wanted.app)
		return !found.app && verdict->stage == STAGE_FINAL;
	return wanted.app == found.app || wanted.app == found.master;
}

static bool category_matches(const struct rule_name *name, const struct verdict *verdict)
{
	return name->category == verdict->category &&
	       (name->category || verdict->stage == STAGE_FINAL);
}

static bool host_matches(const struct rule_name *name, const struct verdict *verdict)
{
	char host[INSPECT_HOST_BYTES];
	size_t length = verdict->host ? strnlen(verdict->host, sizeof(host) - 1) : 0;

	if (!length)
		return false;
	/* "example.com." is the same host. */
	length -= verdict->host[length - 1] == '.';
	memcpy(host, verdict->host, length);
	host[length] = '\0';
	return fnmatch(name->text, host, FNM_CASEFOLD) == 0;
}

static bool any(const struct rule_names *names, const struct verdict *verdict,
		bool (*matches)(const struct rule_name *, const struct verdict *))
{
	for (size_t i = 0; i < names->count; i++) {
		if (matches(&names->items[i], verdict))
			return true;
	}
	return !names->count;
}

const struct rule_effect *rules_match(const struct rule_list *list, const struct vnf_flow_key *key,
				      const struct verdict *verdict)
{
	struct vnf_header header;

	if (!list->step_count)
		return NULL;
	header = header_of_key(key);
	for (size_t i = 0; i < list->step_count; i++) {
		const struct step *step = &list->steps[i];
		const struct rule *rule = step->rule;

		if (step->classifier) {
			uint32_t id = vnf_classifier_lookup(step->classifier, &header);

			if (id == VNF_NO_MATCH)
				continue;
			rule = list->owners[id];
		}
		if (any(&rule->protocols, verdict, protocol_matches) &&
		    any(&rule->categories, verdict, category_matches) &&
		    any(&rule->hosts, verdict, host_matches))
			return &rule->effect;
		if (verdict->stage < STAGE_NAMED)
			break;
	}
	return NULL;
}
