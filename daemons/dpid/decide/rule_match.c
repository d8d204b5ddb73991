// SPDX-License-Identifier: BSD-2-Clause
/*
 * A classifier gives only its first match. So each run of rules that ask for nothing but addresses
 * and ports shares one, and a rule that also asks for the verdict is a step of its own.
 */
#include "config/rule.h"

#include <fnmatch.h>
#include <string.h>

#include "common/array.h"

/* A classifier's rule is one source, destination and port; its id leads back to our rule. */
#define MAX_COMBINATIONS 1000000

static bool asks_for_verdict(const struct rule *rule)
{
	return rule->counts[RULE_PROTOCOL] || rule->counts[RULE_CATEGORY] ||
	       rule->counts[RULE_HOST];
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
	return (double)MAX(rule->counts[RULE_SRC], 1) * MAX(rule->counts[RULE_DST], 1) *
	       MAX(2 * rule->counts[RULE_PORT], 1);
}

static bool make_entry(const struct rule *rule, size_t number, struct vnf_rule *entry)
{
	size_t sources = rule->counts[RULE_SRC], destinations = rule->counts[RULE_DST];

	if (rule->counts[RULE_PORT]) {
		*(number % 2 ? &entry->src_ports : &entry->dst_ports) =
			rule->items[RULE_PORT][number / 2 % rule->counts[RULE_PORT]].ports;
		number /= 2 * rule->counts[RULE_PORT];
	}
	if (sources) {
		narrow(entry, &rule->items[RULE_SRC][number % sources].prefix, true);
		number /= sources;
	}
	return !destinations || narrow(entry, &rule->items[RULE_DST][number].prefix, false);
}

static int classify_rule(struct rule_list *list, struct rule_step *step, const struct rule *rule,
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
	if (!list->step_count || asks_for_verdict(rule) ||
	    asks_for_verdict(list->steps[list->step_count - 1].rule))
		list->steps[list->step_count++].rule = rule;
	if (asks_for_verdict(rule) && !rule->counts[RULE_SRC] && !rule->counts[RULE_DST] &&
	    !rule->counts[RULE_PORT])
		return 0;
	return classify_rule(list, &list->steps[list->step_count - 1], rule, error);
}

int rules_compile(struct rule_list *list, const struct inspector *inspector, const char *path,
		  struct error *error)
{
	double total = 0;

	ARRAY_FOREACH(rule, list->items, list->count) {
		if (rule_resolve(rule, inspector, path, error) < 0)
			return -EINVAL;
		total += combinations(rule);
		if (total > MAX_COMBINATIONS)
			return error_set(error, E2BIG,
					 "%s:%d: more than %d combinations of src, dst and port",
					 path, rule->line, MAX_COMBINATIONS);
	}
	list->step_count = 0;
	list->steps = calloc(list->count + 1, sizeof(*list->steps));
	list->owners = calloc((size_t)total + 1, sizeof(*list->owners));
	if (!list->steps || !list->owners)
		return error_no_memory(error);
	ARRAY_FOREACH(rule, list->items, list->count) {
		if (add_step(list, rule, error) < 0)
			return error_prefix(error, EINVAL, "%s:%d", path, rule->line);
	}
	return 0;
}

bool rules_drop_any(const struct rule_list *list)
{
	ARRAY_FOREACH(rule, list->items, list->count) {
		if (rule->flags == VNF_ACTION_DROP)
			return true;
	}
	return false;
}

static bool protocol_matches(const struct rule_item *name, const struct verdict *verdict)
{
	struct protocol wanted = name->protocol, found = verdict->protocol;

	if (wanted.master)
		return wanted.master == found.master && wanted.app == found.app;
	if (!wanted.app)
		return !found.app && verdict->stage == STAGE_FINAL;
	return wanted.app == found.app || wanted.app == found.master;
}

static bool category_matches(const struct rule_item *name, const struct verdict *verdict)
{
	return name->category == verdict->category &&
	       (name->category || verdict->stage == STAGE_FINAL);
}

static bool host_matches(const struct rule_item *name, const struct verdict *verdict)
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

static bool any(const struct rule *rule, enum rule_key key, const struct verdict *verdict,
		bool (*matches)(const struct rule_item *, const struct verdict *))
{
	for (size_t i = 0; i < rule->counts[key]; i++) {
		if (matches(&rule->items[key][i], verdict))
			return true;
	}
	return !rule->counts[key];
}

const struct rule *rules_match(const struct rule_list *list, const struct vnf_flow_key *key,
			       const struct verdict *verdict)
{
	struct vnf_header header;

	if (!list->step_count)
		return NULL;
	header = header_of_key(key);
	ARRAY_FOREACH(step, list->steps, list->step_count) {
		const struct rule *rule = step->rule;

		if (step->classifier) {
			uint32_t id = vnf_classifier_lookup(step->classifier, &header);

			if (id == VNF_NO_MATCH)
				continue;
			rule = list->owners[id];
		}
		if (any(rule, RULE_PROTOCOL, verdict, protocol_matches) &&
		    any(rule, RULE_CATEGORY, verdict, category_matches) &&
		    any(rule, RULE_HOST, verdict, host_matches))
			return rule;
		if (verdict->stage < STAGE_NAMED)
			break;
	}
	return NULL;
}
