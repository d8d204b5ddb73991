// SPDX-License-Identifier: BSD-2-Clause
#include "config/rule_parse.h"

#include <ctype.h>
#include <string.h>

#include "common/array.h"
#include "common/text.h"
#include "common/config/units.h"

typedef const char *name_fn(const struct inspector *inspector, unsigned int id);

#define APPEND(list) array_append(&(list)->items, &(list)->count, sizeof(*(list)->items))

static const char *const verbs[] = { "pass", "drop", "mark", "dscp", NULL };
static const uint32_t verb_flags[] = { 0, VNF_ACTION_DROP, VNF_ACTION_MARK, VNF_ACTION_DSCP };

static int require_items(size_t count, struct error *error)
{
	return count ? 0 : error_set(error, EINVAL, "no value");
}

static int add_name(struct rule_names *names, const char *text, int line, struct error *error)
{
	struct rule_name *name = APPEND(names);

	if (name)
		*name = (struct rule_name){ .text = strdup(text), .line = line };
	return name && name->text ? 0 : error_no_memory(error);
}

/* Only commas separate these, since some of nDPI's names hold a space. */
static int parse_names(const struct conf_value *value, void *field, struct error *error)
{
	struct rule_names *names = field;

	for (char *list = value->text; list;) {
		const char *item = text_trim(strsep(&list, ","));

		if (*item && add_name(names, item, value->line, error) < 0)
			return -ENOMEM;
	}
	return require_items(names->count, error);
}

/* Refuses what no flow's host could match, since a drop rule would then fail in silence. */
static int check_host(const char *host, struct error *error)
{
	const char *colon = strchr(host, ':');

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
	if (strlen(host) >= INSPECT_HOST_BYTES)
		return error_set(
			error, EINVAL,
			"\"%.32s...\": only a name's last %d bytes are kept; start it with *", host,
			INSPECT_HOST_BYTES - 1);
	return 0;
}

static int parse_hosts(const struct conf_value *value, void *field, struct error *error)
{
	struct rule_names *hosts = field;
	char *list = value->text;

	for (char *item; (item = conf_next_item(&list));) {
		size_t length = strlen(item);

		if (length > 1 && item[length - 1] == '.')
			item[length - 1] = '\0';
		if (check_host(item, error) < 0)
			return -EINVAL;
		if (add_name(hosts, item, value->line, error) < 0)
			return -ENOMEM;
	}
	return require_items(hosts->count, error);
}

static int parse_prefixes(const struct conf_value *value, void *field, struct error *error)
{
	struct rule_prefixes *prefixes = field;
	char *list = value->text;

	for (char *item; (item = conf_next_item(&list));) {
		struct prefix *prefix = APPEND(prefixes);

		if (!prefix)
			return error_no_memory(error);
		if (prefix_parse(item, prefix, error) < 0)
			return -EINVAL;
	}
	return require_items(prefixes->count, error);
}

static int parse_ports(const struct conf_value *value, void *field, struct error *error)
{
	struct rule_ports *ports = field;
	char *list = value->text;

	for (char *item; (item = conf_next_item(&list));) {
		const char *first = strsep(&item, "-");
		struct vnf_port_range *range;
		uint64_t low, high;

		if (units_parse_uint(first, 1, UINT16_MAX, &low, error) < 0 ||
		    units_parse_uint(item ?: first, low, UINT16_MAX, &high, error) < 0)
			return -EINVAL;
		range = APPEND(ports);
		if (!range)
			return error_no_memory(error);
		*range = (struct vnf_port_range){ low, high };
	}
	return require_items(ports->count, error);
}

static int parse_action(const struct conf_value *value, void *field, struct error *error)
{
	struct rule_effect *effect = field;
	char *argument = value->text;
	int verb = units_parse_keyword(text_cut_word(&argument), verbs, error);
	uint64_t dscp;

	if (verb < 0)
		return verb;
	effect->flags = verb_flags[verb];
	if (!*argument != !(effect->flags & (VNF_ACTION_MARK | VNF_ACTION_DSCP)))
		return error_set(error, EINVAL, "expected pass, drop, mark N[/MASK] or dscp N");
	if (!*argument)
		return 0;
	if (effect->flags == VNF_ACTION_MARK)
		return units_parse_mark(argument, 0, &effect->value, &effect->mask, error);
	if (units_parse_uint(argument, 0, 63, &dscp, error) < 0)
		return -EINVAL;
	effect->value = dscp;
	return 0;
}

#define LIST(key, parser, field)                  \
	{ .name = (key),                          \
	  .parse = (parser),                      \
	  .offset = offsetof(struct rule, field), \
	  .repeats = true }

const struct conf_key rule_keys[] = {
	LIST("protocol", parse_names, protocols),
	LIST("category", parse_names, categories),
	LIST("host", parse_hosts, hosts),
	LIST("src", parse_prefixes, sources),
	LIST("dst", parse_prefixes, destinations),
	LIST("port", parse_ports, ports),
	{ "action", parse_action, offsetof(struct rule, effect), .required = true },
	{},
};

const char *rule_action_name(const struct rule_effect *effect)
{
	size_t verb = ARRAY_SIZE(verb_flags) - 1;

	while (verb && verb_flags[verb] != effect->flags)
		verb--;
	return verbs[verb];
}

static void free_names(struct rule_names *names)
{
	for (size_t i = 0; i < names->count; i++)
		free(names->items[i].text);
	free(names->items);
}

void rule_free(struct rule *rule)
{
	free_names(&rule->protocols);
	free_names(&rule->categories);
	free_names(&rule->hosts);
	free(rule->sources.items);
	free(rule->destinations.items);
	free(rule->ports.items);
	free(rule->effect.name);
	free(rule);
}

static int find_name(const struct inspector *inspector, name_fn *name_of, const char *word,
		     uint16_t *id, struct error *error)
{
	bool protocol = name_of == inspector_protocol_name;
	const char *kind = protocol ? "protocol" : "category";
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
			 kind, word, protocol ? "protocols" : "categories");
}

/* "TLS.Google" has two parts, but "Z39.50" is one name. */
static int resolve_protocol(const struct inspector *inspector, struct rule_name *name,
			    struct error *error)
{
	struct protocol *found = &name->protocol;
	char *dot = strchr(name->text, '.');
	int result = find_name(inspector, inspector_protocol_name, name->text, &found->app, error);

	if (result == 0 || !dot || dot == name->text || !dot[1])
		return result;
	*dot = '\0';
	return find_name(inspector, inspector_protocol_name, name->text, &found->master, error)
		       ?: find_name(inspector, inspector_protocol_name, dot + 1, &found->app,
				    error);
}

int rule_resolve(struct rule *rule, const struct inspector *inspector, const char *path,
		 struct error *error)
{
	for (size_t i = 0; i < rule->protocols.count; i++) {
		struct rule_name *name = &rule->protocols.items[i];

		if (resolve_protocol(inspector, name, error) < 0)
			return error_prefix(error, EINVAL, "%s:%d", path, name->line);
	}
	for (size_t i = 0; i < rule->categories.count; i++) {
		struct rule_name *name = &rule->categories.items[i];

		if (find_name(inspector, inspector_category_name, name->text, &name->category,
			      error) < 0)
			return error_prefix(error, EINVAL, "%s:%d", path, name->line);
	}
	return 0;
}
