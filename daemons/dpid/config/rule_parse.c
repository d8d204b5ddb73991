// SPDX-License-Identifier: BSD-2-Clause
#include "config/rule.h"

#include <ctype.h>
#include <string.h>

#include "common/array.h"
#include "common/text.h"
#include "common/config/units.h"

#define RULES_MAX 100000

/* Refuses what no flow's host could match, since a drop rule would then fail in silence. */
static int parse_host(char *host, struct error *error)
{
	const char *colon = strchr(host, ':');
	size_t length = strlen(host);

	if (length > 1 && host[length - 1] == '.')
		host[--length] = '\0';
	if (strpbrk(host, "/\""))
		return error_set(error, EINVAL,
				 "\"%.80s\" is not a host name, such as *.example.com", host);
	if (colon && colon == strrchr(host, ':'))
		return error_set(error, EINVAL, "\"%.80s\": give the port as \"port =\"", host);
	for (const char *at = host; *at; at++) {
		if (!isascii(*at))
			return error_set(error, EINVAL,
					 "\"%.80s\": write the name in ASCII, as xn--...", host);
	}
	if (length >= INSPECT_HOST_BYTES)
		return error_set(error, EINVAL, "\"%.32s...\": a name has at most %d bytes", host,
				 INSPECT_HOST_BYTES - 1);
	return 0;
}

int rule_parse_ports(char *text, struct vnf_port_range *ports, struct error *error)
{
	const char *first = text_trim(strsep(&text, "-"));
	uint64_t low, high;

	if (units_parse_uint(first, 1, UINT16_MAX, &low, error) < 0 ||
	    units_parse_uint(text ? text_trim(text) : first, low, UINT16_MAX, &high, error) < 0)
		return -EINVAL;
	*ports = (struct vnf_port_range){ low, high };
	return 0;
}

static int parse_ip_proto(const char *text, uint8_t *ip_proto, struct error *error)
{
	static const char *const names[] = { "tcp", "udp", "icmp", "icmpv6",
					     "gre", "esp", "sctp", NULL };
	static const uint8_t numbers[] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, IPPROTO_ICMPV6,
					   IPPROTO_GRE, IPPROTO_ESP, IPPROTO_SCTP };
	uint64_t number = 0;
	int result = isalpha((unsigned char)*text)
			     ? units_parse_keyword(text, names, error)
			     : units_parse_uint(text, 0, UINT8_MAX, &number, error);

	if (result < 0)
		return result;
	*ip_proto = isalpha((unsigned char)*text) ? numbers[result] : number;
	return 0;
}

static int add_item(struct rule *rule, enum rule_key key, const char *text, int line,
		    struct error *error)
{
	struct rule_item *item = array_append(&rule->items[key], &rule->counts[key], sizeof(*item));

	if (!item || !(item->text = strdup(text)))
		return error_no_memory(error);
	item->line = line;
	if (key == RULE_HOST)
		return parse_host(item->text, error);
	if (key == RULE_IP_PROTO)
		return parse_ip_proto(item->text, &item->ip_proto, error);
	if (key == RULE_PORT)
		return rule_parse_ports(item->text, &item->ports, error);
	return key >= RULE_SRC ? prefix_parse(item->text, &item->prefix, error) : 0;
}

static int parse_items(const struct conf_value *value, void *object, struct error *error)
{
	enum rule_key key = value->key - rule_keys;
	struct rule *rule = object;

	for (char *list = value->text, *item; list;) {
		/* Only commas separate nDPI's names, since some hold a space. */
		item = key < RULE_HOST ? text_trim(strsep(&list, ",")) : conf_next_item(&list);
		if (!item)
			break;
		if (*item && add_item(rule, key, item, value->line, error) < 0)
			return -EINVAL;
	}
	return rule->counts[key] ? 0 : error_set(error, EINVAL, "no value");
}

#define EXPECTED_ACTION "expected pass, drop, reject, mark N[/MASK] or dscp N"

/* Returns the action's flags. */
static int parse_one_action(char *argument, struct rule *rule, struct error *error)
{
	static const char *const verbs[] = { "pass", "drop", "reject", "mark", "dscp", NULL };
	static const int flags[] = { 0, VNF_ACTION_DROP, VNF_ACTION_DROP | VNF_ACTION_REJECT,
				     VNF_ACTION_MARK, VNF_ACTION_DSCP };
	int verb = units_parse_keyword(text_cut_word(&argument), verbs, error);
	uint64_t dscp = rule->dscp;

	if (verb < 0)
		return verb;
	if (!*argument != !(flags[verb] & (VNF_ACTION_MARK | VNF_ACTION_DSCP)))
		return error_set(error, EINVAL, EXPECTED_ACTION ", with commas between them");
	if (rule->action && (rule->flags | flags[verb]) & VNF_ACTION_DROP)
		return error_set(error, EINVAL, "drop and reject go with no other action");
	if (rule->flags & flags[verb])
		return error_set(error, EINVAL, "%s is given twice", verbs[verb]);
	if (flags[verb] == VNF_ACTION_MARK &&
	    units_parse_mark(argument, 0, &rule->mark, &rule->mark_mask, error) < 0)
		return -EINVAL;
	if (flags[verb] == VNF_ACTION_DSCP && units_parse_uint(argument, 0, 63, &dscp, error) < 0)
		return -EINVAL;
	rule->dscp = dscp;
	if (!rule->flags)
		rule->action = verbs[verb];
	return flags[verb];
}

static int parse_action(const struct conf_value *value, void *object, struct error *error)
{
	struct rule *rule = object;

	for (char *list = value->text; list;) {
		char *one = text_trim(strsep(&list, ","));
		int flags = *one ? parse_one_action(one, rule, error) : 0;

		if (flags < 0)
			return flags;
		rule->flags |= flags;
	}
	if (rule->flags == (VNF_ACTION_MARK | VNF_ACTION_DSCP))
		rule->action = "mark,dscp";
	return rule->action ? 0 : error_set(error, EINVAL, EXPECTED_ACTION);
}

const struct conf_key rule_keys[] = {
	[RULE_PROTOCOL] = { "protocol", parse_items, .repeats = true },
	[RULE_CATEGORY] = { "category", parse_items, .repeats = true },
	[RULE_HOST] = { "host", parse_items, .repeats = true },
	[RULE_SRC] = { "src", parse_items, .repeats = true },
	[RULE_DST] = { "dst", parse_items, .repeats = true },
	[RULE_PORT] = { "port", parse_items, .repeats = true },
	[RULE_IP_PROTO] = { "ip_proto", parse_items, .repeats = true },
	{ "action", parse_action, .required = true, .repeats = true },
	{},
};

void *rules_add(struct rule_list *list, const char *name, int line, struct error *error)
{
	int earlier = json_get_uint(list->lines, name);

	if (earlier)
		return error_null(error, "[rule %.64s] is already on line %d", name, earlier);
	if (list->count == RULES_MAX)
		return error_null(error, "more than %d rules", RULES_MAX);

	struct rule *rule = array_append(&list->items, &list->count, sizeof(*rule));

	list->lines = list->lines ?: json_object();
	if (!rule || !(rule->name = strdup(name)) ||
	    json_object_set_new_nocheck(list->lines, name, json_integer(line)))
		return error_null(error, "out of memory");
	rule->line = line;
	return rule;
}

static void rule_free(struct rule *rule)
{
	for (enum rule_key key = 0; key < RULE_KEYS; key++) {
		for (size_t i = 0; i < rule->counts[key]; i++)
			free(rule->items[key][i].text);
		free(rule->items[key]);
	}
	free(rule->name);
}

void rules_free(struct rule_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		rule_free(&list->items[i]);
	for (size_t i = 0; i < list->step_count; i++)
		vnf_classifier_destroy(list->steps[i].classifier);
	json_decref(list->lines);
	free(list->items);
	free(list->steps);
	free(list->owners);
}

static int find_name(const struct inspector *inspector, enum rule_key key, const char *word,
		     uint16_t *id, struct error *error)
{
	inspector_name_fn *name_of =
		key == RULE_PROTOCOL ? inspector_protocol_name : inspector_category_name;
	const char *kind = rule_keys[key].name;
	struct text_suggestion suggestion = { .word = word };
	const char *name;

	for (*id = 0; (name = name_of(inspector, *id)); ++*id) {
		if (*name && strcasecmp(name, word) == 0)
			return 0;
	}
	for (unsigned int i = 0; (name = name_of(inspector, i)); i++) {
		if (*name)
			text_suggest(&suggestion, name);
	}
	if (suggestion.best)
		return error_set(error, EINVAL, "unknown %s \"%.64s\"; did you mean \"%s\"?", kind,
				 word, suggestion.best);
	return error_set(error, EINVAL,
			 "unknown %s \"%.64s\"; \"dpid %s\" lists them, and commas separate them",
			 kind, word, key == RULE_PROTOCOL ? "protocols" : "categories");
}

/* "TLS.Google" has two parts, but "Z39.50" is one name. */
static int resolve(const struct inspector *inspector, enum rule_key key, struct rule_item *item,
		   struct error *error)
{
	uint16_t *id = key == RULE_PROTOCOL ? &item->protocol.app : &item->category;
	char *dot = strchr(item->text, '.');
	int result = find_name(inspector, key, item->text, id, error);

	if (result == 0 || key != RULE_PROTOCOL || !dot || dot == item->text || !dot[1])
		return result;
	*dot = '\0';
	return find_name(inspector, key, item->text, &item->protocol.master, error)
		       ?: find_name(inspector, key, dot + 1, id, error);
}

int rule_resolve(struct rule *rule, const struct inspector *inspector, const char *path,
		 struct error *error)
{
	for (enum rule_key key = RULE_PROTOCOL; key <= RULE_CATEGORY; key++) {
		ARRAY_FOREACH(item, rule->items[key], rule->counts[key]) {
			if (resolve(inspector, key, item, error) < 0)
				return error_prefix(error, EINVAL, "%s:%d", path, item->line);
		}
	}
	return 0;
}
