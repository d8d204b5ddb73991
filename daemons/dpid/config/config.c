// SPDX-License-Identifier: BSD-2-Clause
#include "config/config.h"

#include <string.h>

#include "common/net/link.h"
#include "common/text.h"
#include "common/config/units.h"

#define IPFIX_PORT 4739
#define DAY_NS (86400 * NS_PER_S)

bool interface_list_has(const struct interface_list *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++) {
		if (strcmp(list->names[i], name) == 0)
			return true;
	}
	return false;
}

static int parse_interfaces(const struct conf_value *value, void *field, struct error *error)
{
	struct interface_list *list = field;
	char *rest = value->text;

	for (char *name; (name = conf_next_item(&rest));) {
		if (link_check_name(name, error))
			return -EINVAL;
		if (interface_list_has(list, name))
			continue;
		if (list->count == CONFIG_MAX_INTERFACES)
			return error_set(error, E2BIG, "more than %d", CONFIG_MAX_INTERFACES);
		memcpy(list->names[list->count++], name, strlen(name) + 1);
	}
	return list->count ? 0 : error_set(error, EINVAL, "no value");
}

static int parse_collector(const struct conf_value *value, void *field, struct error *error)
{
	struct endpoint *collector = field;

	if (endpoint_parse(value->text, true, collector, error) < 0)
		return -EINVAL;
	collector->port = collector->port ?: IPFIX_PORT;
	return 0;
}

static int parse_buffer(const struct conf_value *value, void *field, struct error *error)
{
	const uint32_t *mib = field;

	if (conf_u32(value, field, error) < 0)
		return -EINVAL;
	return *mib & (*mib - 1) ? error_set(error, EINVAL, "%u is not a power of two", *mib) : 0;
}

/* A relative path in the file starts from the file's folder. */
static int parse_path(const struct conf_value *value, void *field, struct error *error)
{
	const char *slash = value->path ? strrchr(value->path, '/') : NULL;
	char **path = field;

	if (!slash || *value->text == '/')
		return conf_string(value, field, error);
	if (asprintf(path, "%.*s/%s", (int)(slash - value->path), value->path, value->text) >= 0)
		return 0;
	*path = NULL;
	return error_no_memory(error);
}

static int parse_domains(const struct conf_value *value, void *field, struct error *error)
{
	if (strcasecmp(value->text, DOMAINS_NONE) != 0)
		return parse_path(value, field, error);
	memcpy(value->text, DOMAINS_NONE, sizeof(DOMAINS_NONE));
	return conf_string(value, field, error);
}

static int parse_prefixes(const struct conf_value *value, void *field, struct error *error)
{
	struct prefix_list *list = field;
	char *rest = value->text;

	for (char *text; (text = conf_next_item(&rest));) {
		if (list->count == CONFIG_MAX_LOCALS)
			return error_set(error, E2BIG, "more than %d", CONFIG_MAX_LOCALS);
		if (prefix_parse(text, &list->items[list->count++], error) < 0)
			return -EINVAL;
	}
	return list->count ? 0 : error_set(error, EINVAL, "no value");
}

#define AT(field) offsetof(struct config, field)
#define KEYWORDS(...) .keywords = ((const char *const[]){ __VA_ARGS__, NULL })

static const struct conf_key daemon_keys[] = {
	{ "interfaces", parse_interfaces, AT(interfaces), .repeats = true },
	{ "output", conf_keyword, AT(output), KEYWORDS("summary", "json", "csv") },
	{ "events", conf_bool, .offset = AT(events) },
	{ "ipfix", parse_collector, .offset = AT(ipfix) },
	{ "ipfix_interval", conf_duration, AT(ipfix_interval_ns), .min = NS_PER_S, .max = DAY_NS },
	{ "metrics", conf_endpoint, .offset = AT(metrics) },
	{ "control", conf_string, .offset = AT(control) },
	{ "user", conf_string, .offset = AT(user) },
	{ "protocols", parse_path, .offset = AT(protocols) },
	{ "categories", parse_path, .offset = AT(categories) },
	{ "domains", parse_domains, .offset = AT(domains) },
	{ "local", parse_prefixes, AT(local), .repeats = true },
	{ "update_interval", conf_duration, AT(update_interval_ns), .min = NS_PER_S,
	  .max = DAY_NS },
	{ "tunnels", conf_keyword, AT(tunnels), KEYWORDS("outer", "inner") },
	{ "ignore_vlan", conf_bool, .offset = AT(ignore_vlan) },
	{ "bypass", conf_bool, .offset = AT(bypass) },
	{ "expiry", conf_bool, .offset = AT(expiry) },
	{ "hold", conf_keyword, AT(hold), KEYWORDS("auto", "yes", "no") },
	{ "overload", conf_keyword, AT(overload), KEYWORDS("auto", "drop", "pass") },
	{ "workers", conf_u32, AT(workers), .min = 1, .max = VNF_PIPELINE_MAX_QUEUES },
	{ "max_flows", conf_u32, AT(max_flows), .min = 1, .max = VNF_PIPELINE_MAX_FLOWS },
	{ "buffer_mib", parse_buffer, AT(buffer_mib), .min = 1, .max = 1024 },
	{ "tcp_timeout", conf_duration, AT(tcp_timeout_ns), .min = NS_PER_S, .max = 7 * DAY_NS },
	{ "udp_timeout", conf_duration, AT(udp_timeout_ns), .min = NS_PER_S, .max = 7 * DAY_NS },
	{ "closed_timeout", conf_duration, AT(closed_timeout_ns), .min = 100 * NS_PER_MS,
	  .max = DAY_NS },
	{},
};

static void *open_rule(void *config, const char *name, int line, struct error *error)
{
	return rules_add(&((struct config *)config)->rules, name, line, error);
}

static const struct conf_section sections[] = {
	{ .kind = "dpid", .keys = daemon_keys },
	{ .kind = "rule", .named = true, .keys = rule_keys, .open = open_rule },
	{},
};

/* Sets a key from the command line, as the file would. */
static int override(struct config *config, const char *flag, const char *name, const char *text,
		    struct error *error)
{
	const struct conf_key *key = daemon_keys;
	CLEANUP(free) char *copy = strdup(text);

	if (!copy)
		return error_no_memory(error);
	while (strcmp(key->name, name) != 0)
		key++;
	if (key->parse(&(struct conf_value){ .key = key, .text = copy },
		       (char *)config + key->offset, error) < 0)
		return error_prefix(error, EINVAL, "--%s", flag);
	return 0;
}

static int apply_options(struct config *config, const struct options *options, struct error *error)
{
	const struct {
		const char *flag, *key, *text;
	} given[] = {
		{ "json", "output", options->json ? "json" : NULL },
		{ "csv", "output", options->csv ? "csv" : NULL },
		{ "events", "events", options->events ? "yes" : NULL },
		{ "no-bypass", "bypass", options->no_bypass ? "no" : NULL },
		{ "no-expiry", "expiry", options->no_expiry ? "no" : NULL },
		{ "ignore-vlan", "ignore_vlan", options->ignore_vlan ? "yes" : NULL },
		{ "inner-tunnels", "tunnels", options->inner_tunnels ? "inner" : NULL },
		{ "ipfix", "ipfix", options->ipfix },
		{ "metrics", "metrics", options->metrics },
		{ "control", "control", options->control },
		{ "user", "user", options->user },
		{ "protocols", "protocols", options->protocols },
		{ "categories", "categories", options->categories },
		{ "domains", "domains", options->domains },
		{ "workers", "workers", options->workers },
		{ "max-flows", "max_flows", options->max_flows },
	};
	int result = 0;

	if (options->json && options->csv)
		return error_set(error, EINVAL, "give only one of --json and --csv");
	if (options->interfaces.count)
		config->interfaces = (struct interface_list){};
	for (size_t i = 0; i < options->interfaces.count && !result; i++)
		result = override(config, "interface", "interfaces", options->interfaces.items[i],
				  error);
	for (size_t i = 0; i < ARRAY_SIZE(given) && !result; i++)
		if (given[i].text)
			result =
				override(config, given[i].flag, given[i].key, given[i].text, error);
	return result;
}

struct config *config_parse(const struct options *options, const char *text, struct error *error)
{
	CLEANUP(config_free) struct config *config = error_calloc(sizeof(*config), error);

	if (!config)
		return NULL;
	*config = (struct config){
		.tcp_timeout_ns = 300 * NS_PER_S,
		.udp_timeout_ns = 30 * NS_PER_S,
		.closed_timeout_ns = 3 * NS_PER_S,
		.bypass = true,
		.expiry = true,
		.max_flows = 1 << 20,
		.buffer_mib = 8,
		.ipfix_interval_ns = 60 * NS_PER_S,
	};
	if (text && conf_parse(options->config, text, sections, config, error) < 0)
		return NULL;
	return apply_options(config, options, error) < 0 ? NULL : TAKE(config);
}

struct config *config_load(const struct options *options, struct error *error)
{
	CLEANUP(free) char *text = NULL;

	if (options->config &&
	    !(text = text_read_file(options->config, CONF_FILE_MAX_BYTES, error)))
		return NULL;
	return config_parse(options, text, error);
}

void config_free(struct config *config)
{
	if (!config)
		return;
	rules_free(&config->rules);
	domains_free(config->domain_list);
	free(config->domains);
	free(config->control);
	free(config->user);
	free(config->protocols);
	free(config->categories);
	free(config);
}

const char *config_domains_path(const struct config *config)
{
	return config->domains && strcmp(config->domains, DOMAINS_NONE) != 0 ? config->domains
									     : NULL;
}

int config_compile(struct config *config, const char *path, const char *domains,
		   const struct inspector *inspector, struct error *error)
{
	if (config->events && config->output == OUTPUT_SUMMARY)
		return error_set(error, EINVAL, "events need JSON or CSV output: add --json");
	if (config->update_interval_ns && config->output == OUTPUT_SUMMARY)
		return error_set(error, EINVAL,
				 "%s: update_interval needs \"output = json\" or csv", path);
	if (config->overload == OVERLOAD_DROP && config->hold == HOLD_NO)
		return error_set(error, EINVAL,
				 "%s: \"overload = drop\" needs holding, but \"hold = no\"", path);
	config->domain_list = domains_new(inspector, config->domains, domains, error);
	return config->domain_list ? rules_compile(&config->rules, inspector, path, error)
				   : -EINVAL;
}

bool config_is_strict(const struct config *config)
{
	return config->overload == OVERLOAD_DROP ||
	       (config->overload == OVERLOAD_AUTO && config->hold != HOLD_NO &&
		config->rules.drops);
}

bool config_holds(const struct config *config)
{
	return config->hold == HOLD_YES || config->overload == OVERLOAD_DROP ||
	       (config->hold == HOLD_AUTO && config->rules.drops);
}

int config_prepare(struct config *config, const char *path, struct inspector **inspectors,
		   size_t count, struct error *error)
{
	CLEANUP(free) char *protocols = NULL;
	CLEANUP(free) char *categories = NULL;
	CLEANUP(free) char *domains = NULL;

	if (config_domains_path(config) &&
	    !(domains = text_read_file(config->domains, DOMAINS_MAX_BYTES, error)))
		return -EINVAL;
	if (ndpi_files_read(config, &protocols, &categories, error) < 0)
		return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		inspectors[i] = inspector_new(protocols, categories, error);
		if (!inspectors[i])
			return -EINVAL;
	}
	if (config_compile(config, path, domains, inspectors[0], error) < 0)
		return -EINVAL;
	for (size_t i = 0; i < count; i++)
		inspector_use_domains(inspectors[i], config->domain_list);
	return 0;
}

static bool same_value(const struct conf_key *key, const void *a, const void *b)
{
	if (key->parse == conf_string || key->parse == parse_path)
		return strcmp(*(char *const *)a ?: "", *(char *const *)b ?: "") == 0;
	if (key->parse == parse_collector)
		return endpoint_equal(a, b);
	if (key->parse == conf_bool)
		return *(const bool *)a == *(const bool *)b;
	return memcmp(a, b, key->parse == conf_duration ? sizeof(uint64_t) : sizeof(uint32_t)) == 0;
}

const char *config_fixed_change(const struct config *old, const struct config *new)
{
	for (const struct conf_key *key = daemon_keys; key->name; key++) {
		if (key->offset > AT(rules) && !same_value(key, (const char *)old + key->offset,
							   (const char *)new + key->offset))
			return key->name;
	}
	return NULL;
}
