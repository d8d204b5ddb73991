// SPDX-License-Identifier: BSD-2-Clause
/*
 * A classifier gives only its first match. So each run of rules that ask for nothing but addresses
 * and ports shares one, and a rule that also asks for the verdict is a step of its own.
 */
#include "config/rule.h"

#include <fnmatch.h>
#include <string.h>

#include "common/array.h"

/* A classifier's rule is one source, destination, port and IP protocol; its id leads back to our
 * rule. */
#define MAX_COMBINATIONS 1000000

bool rule_asks_for_verdict(const struct rule *rule)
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
	       MAX(2 * rule->counts[RULE_PORT], 1) * MAX(rule->counts[RULE_IP_PROTO], 1);
}

size_t rule_entry_count(const struct rule *rule)
{
	return combinations(rule);
}

struct vnf_action rule_action(const struct rule *rule)
{
	struct vnf_action action = { .size = sizeof(action) };

	if (rule) {
		action.flags = rule->flags;
		action.mark = rule->mark;
		action.mark_mask = rule->mark_mask;
		action.dscp = rule->dscp;
	}
	return action;
}

bool rule_make_entry(const struct rule *rule, size_t number, struct vnf_rule *entry)
{
	size_t sources = rule->counts[RULE_SRC], destinations = rule->counts[RULE_DST];

	if (rule->counts[RULE_IP_PROTO]) {
		entry->protocol =
			rule->items[RULE_IP_PROTO][number % rule->counts[RULE_IP_PROTO]].ip_proto;
		number /= rule->counts[RULE_IP_PROTO];
	}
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

	for (size_t i = 0; result == 0 && i < rule_entry_count(rule); i++) {
		struct vnf_rule entry = VNF_RULE_INIT;

		if (!rule_make_entry(rule, i, &entry))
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

static bool can_have_ports(const struct rule *rule)
{
	ARRAY_FOREACH(item, rule->items[RULE_IP_PROTO], rule->counts[RULE_IP_PROTO]) {
		if (item->ip_proto != IPPROTO_TCP && item->ip_proto != IPPROTO_UDP)
			return false;
	}
	return true;
}

static int add_step(struct rule_list *list, const struct rule *rule, struct error *error)
{
	if (rule->counts[RULE_PORT] && !can_have_ports(rule))
		return error_set(error, EINVAL, "port goes only with an ip_proto of tcp or udp");
	list->drops |= rule_drops(rule);
	if (!list->step_count || rule_asks_for_verdict(rule) ||
	    rule_asks_for_verdict(list->steps[list->step_count - 1].rule))
		list->steps[list->step_count++].rule = rule;
	if (rule_asks_for_verdict(rule) && !rule->counts[RULE_SRC] && !rule->counts[RULE_DST] &&
	    !rule->counts[RULE_PORT] && !rule->counts[RULE_IP_PROTO])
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
		bool (*test)(const struct rule_item *, const struct verdict *))
{
	for (size_t i = 0; i < rule->counts[key]; i++) {
		if (test(&rule->items[key][i], verdict))
			return true;
	}
	return !rule->counts[key];
}

/* A mere guess never drops traffic. Nor is a guessed flow one of no name. */
static bool matches(const struct rule *rule, const struct verdict *verdict)
{
	struct verdict sure;

	if (rule_drops(rule) && (verdict->guess || verdict->category_guessed)) {
		if ((rule->counts[RULE_PROTOCOL] && verdict->guess == GUESS_ALL) ||
		    (rule->counts[RULE_CATEGORY] && verdict->category_guessed))
			return false;
		sure = *verdict;
		if (verdict->guess == GUESS_APP)
			sure.protocol = (struct protocol){ .app = verdict->protocol.master };
		verdict = &sure;
	}
	return any(rule, RULE_PROTOCOL, verdict, protocol_matches) &&
	       any(rule, RULE_CATEGORY, verdict, category_matches) &&
	       any(rule, RULE_HOST, verdict, host_matches);
}

const struct rule *rules_match(const struct rule_list *list, const struct vnf_flow_key *key,
			       const struct verdict *verdict)
{
	bool waits = false; /* for a rule that drops */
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
		if (matches(rule, verdict))
			return waits && !rule_drops(rule) ? NULL : rule;
		waits = verdict->stage < STAGE_NAMED;
		if (waits && !rule_drops(rule))
			break;
	}
	return NULL;
}
