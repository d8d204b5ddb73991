// SPDX-License-Identifier: BSD-2-Clause
#include "config/keys.h"

#include "common/array.h"
#include "common/net/link.h"
#include "common/text.h"
#include "common/config/units.h"

#include <string.h>

#define SECRET_FILE_MAX_BYTES 4096
#define MIN_PASSPHRASE 8 /* RFC 3414 */
#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)
#define WEEK_NS (168 * HOUR_NS)

const char *const datapath_names[] = { "kernel", "hybrid", NULL };
const char *const hook_names[] = { "tc", "xdp", NULL };
const char *const forward_names[] = { "nat", "fullnat", "dsr", NULL };
const char *const scheduler_names[] = { "wrr", "leastconn", "maglev", NULL };
static const char *const firewall_names[] = { "host", "bypass", NULL };
static const char *const exit_names[] = { "detach", "keep", NULL };
static const char *const on_down_names[] = { "auto", "keep", "reset", NULL };
static const char *const load_names[] = { "none", "snmp", NULL };
static const char *const load_measure_names[] = { "cpu", "loadavg", NULL };
static const char *const load_auth_names[] = { "sha",	 "sha224", "sha256", "sha384",
					       "sha512", "md5",	   NULL };
static const char *const load_priv_names[] = { "aes", "aes192", "aes256", NULL };

static int parse_interfaces(const struct conf_value *value, void *field, struct error *error)
{
	struct config *config = field;
	char *list = value->text;

	for (char *name; (name = conf_next_item(&list));) {
		if (link_check_name(name, error))
			return -EINVAL;
		if (config->interface_count == CONFIG_INTERFACES_MAX)
			return error_set(error, E2BIG, "more than the limit of %d",
					 CONFIG_INTERFACES_MAX);
		snprintf(config->interfaces[config->interface_count++], IF_NAMESIZE, "%s", name);
	}
	return 0;
}

static int parse_sync(const struct conf_value *value, void *field, struct error *error)
{
	if (link_check_name(value->text, error))
		return -EINVAL;
	snprintf(field, IF_NAMESIZE, "%s", value->text);
	return 0;
}

static int check_unicast(const struct address *address, struct error *error)
{
	const char *text = NULL;

	if (address_is_loopback(address))
		text = "is a loopback address, which traffic from the network cannot reach: use an address of one of this host's interfaces, and have the server listen there";
	else if (address_is_any(address))
		text = "stands for any address: name one";
	else if (address_is_multicast(address))
		text = "is a multicast or broadcast address: use a unicast one";
	else if (address_is_link_local(address))
		text = "is link-local: use a global or unique local address";
	return text ? error_set(error, EINVAL, "%s %s", address_text(address).text, text) : 0;
}

static int parse_listen(const struct conf_value *value, void *field, struct error *error)
{
	struct endpoint *endpoint = field;

	return endpoint_parse(value->text, false, endpoint, error)
		       ?: check_unicast(&endpoint->address, error);
}

static int parse_protocol(const struct conf_value *value, void *field, struct error *error)
{
	static const char *const names[] = { "tcp", "udp", NULL };
	int index = units_parse_keyword(value->text, names, error);

	*(uint8_t *)field = index == 1 ? IPPROTO_UDP : IPPROTO_TCP;
	return MIN(index, 0);
}

/* "weight=2", "weight = 2" and "weight 2" are all one. */
static int parse_backend_options(char *text, struct backend_config *backend, struct error *error)
{
	bool weighted = false;

	for (char *equals; (equals = strchr(text, '='));)
		*equals = ' ';
	for (char *word; *(word = text_cut_word(&text));) {
		uint64_t weight;

		if (strcasecmp(word, "backup") == 0) {
			backend->backup = true;
			continue;
		}
		if (strcasecmp(word, "weight") != 0 || weighted)
			return error_set(
				error, EINVAL,
				"unexpected \"%.100s\"; after the address come weight=N and backup, and each backend has a line of its own",
				word);
		if (units_parse_uint(text_cut_word(&text), 0, CONFIG_WEIGHT_MAX, &weight, error) <
		    0)
			return error_prefix(error, EINVAL, "weight");
		backend->weight = weight;
		weighted = true;
	}
	return 0;
}

static int parse_backend(const struct conf_value *value, void *field, struct error *error)
{
	struct service_config *service = field;
	char *rest = value->text;

	if (service->backend_count == LB_SERVICE_BACKENDS_MAX)
		return error_set(error, E2BIG, "more than the limit of %d in one service",
				 LB_SERVICE_BACKENDS_MAX);

	struct backend_config *backend =
		array_append(&service->backends, &service->backend_count, sizeof(*backend));

	if (!backend)
		return error_no_memory(error);
	backend->weight = 1;
	backend->line = value->line;
	if (endpoint_parse(text_cut_word(&rest), true, &backend->endpoint, error) < 0 ||
	    check_unicast(&backend->endpoint.address, error) < 0)
		return -EINVAL;
	return parse_backend_options(rest, backend, error);
}

static int parse_rules(const struct conf_value *value, struct service_config *service, bool allow,
		       struct error *error)
{
	size_t count_before = service->rule_count;
	char *list = value->text;

	for (char *item; (item = conf_next_item(&list));) {
		if (service->rule_count == LB_PREFIXES_MAX)
			return error_set(error, E2BIG, "more than the limit of %d prefixes",
					 LB_PREFIXES_MAX);

		struct access_rule *rule =
			array_append(&service->rules, &service->rule_count, sizeof(*rule));

		if (!rule)
			return error_no_memory(error);
		rule->allow = allow;
		rule->line = value->line;
		if (prefix_parse(item, &rule->prefix, error) < 0)
			return -EINVAL;
	}
	return service->rule_count == count_before ? error_set(error, EINVAL, "no prefix") : 0;
}

static int parse_allow(const struct conf_value *value, void *field, struct error *error)
{
	return parse_rules(value, field, true, error);
}

static int parse_deny(const struct conf_value *value, void *field, struct error *error)
{
	return parse_rules(value, field, false, error);
}

static int parse_source(const struct conf_value *value, void *field, struct error *error)
{
	struct service_config *service = field;
	char *list = value->text;

	for (char *item; (item = conf_next_item(&list));) {
		if (service->source_count == LB_SOURCES_MAX)
			return error_set(error, E2BIG, "more than the limit of %d", LB_SOURCES_MAX);

		struct address *source = &service->sources[service->source_count++];

		if (address_parse(item, source, error) < 0 || check_unicast(source, error) < 0)
			return -EINVAL;
	}
	return 0;
}

/* Whether the text can stand in a request as one word. */
static bool is_word(const char *text)
{
	while (*text > ' ' && *text <= '~')
		text++;
	return !*text;
}

static int health_path_check(const char *path, struct error *error)
{
	if (*path && *path != '/')
		return error_set(error, EINVAL, "the path of a check must start with /");
	if (!is_word(path))
		return error_set(
			error, EINVAL,
			"the path of a check must be ASCII without spaces; percent-encode the rest");
	return 0;
}

int health_options_finish(struct health_options *options, struct error *error)
{
	if (!options->path[0])
		memcpy(options->path, "/", 2);
	options->status_max = options->status_max ?: options->status_min ?: 399;
	options->status_min = options->status_min ?: 200;
	options->interval_ns = options->interval_ns ?: 2 * NS_PER_S;
	options->timeout_ns =
		options->timeout_ns ?: MIN(MAX(options->interval_ns, NS_PER_S), 5 * NS_PER_S);
	options->rise = options->rise ?: 2;
	options->fall = options->fall ?: 3;
	if (!is_word(options->host))
		return error_set(error, EINVAL, "the host of a check must be ASCII without spaces");
	if (options->status_min < 200 || options->status_max < options->status_min)
		return error_set(
			error, EINVAL,
			"the expected status must be a number or a rising range from 200 to 599");
	return health_path_check(options->path, error);
}

static int parse_check(const struct conf_value *value, void *field, struct error *error)
{
	static const char *const kinds[] = {
		[HEALTH_TCP] = "tcp",
		[HEALTH_HTTP] = "http",
		[HEALTH_HTTPS] = "https",
		"none",
		NULL,
	};
	struct service_config *service = field;
	char *path = value->text;
	int kind = units_parse_keyword(text_cut_word(&path), kinds, error);

	if (kind < 0)
		return kind;
	if (*path && kind != HEALTH_HTTP && kind != HEALTH_HTTPS)
		return error_set(error, EINVAL,
				 "unexpected \"%.100s\": only http and https take a path", path);
	service->check = kind > HEALTH_HTTPS ? CHECK_NONE : CHECK_ON;
	service->health.kind = kind > HEALTH_HTTPS ? HEALTH_TCP : kind;
	if (snprintf(service->health.path, HEALTH_PATH_SIZE, "%s", path) >= HEALTH_PATH_SIZE)
		return error_set(error, EINVAL, "the path is longer than %d bytes",
				 HEALTH_PATH_SIZE - 1);
	return health_path_check(path, error) < 0 ? error_prefix(error, EINVAL, "\"%.100s\"", path)
						  : 0;
}

static int parse_check_status(const struct conf_value *value, void *field, struct error *error)
{
	struct service_config *service = field;
	char *last = value->text;
	uint64_t low, high;

	if (units_parse_uint(text_trim(strsep(&last, "-")), 100, 599, &low, error) < 0)
		return -EINVAL;
	high = low;
	if (last && units_parse_uint(text_trim(last), low, 599, &high, error) < 0)
		return -EINVAL;
	service->health.status_min = low;
	service->health.status_max = high;
	return 0;
}

static int parse_port(const struct conf_value *value, void *field, struct error *error)
{
	uint64_t port;

	if (units_parse_uint(value->text, 1, UINT16_MAX, &port, error) < 0)
		return -EINVAL;
	*(uint16_t *)field = port;
	return 0;
}

int load_options_finish(struct load_options *options, struct error *error)
{
	size_t auth = strlen(options->auth_passphrase), priv = strlen(options->priv_passphrase);

	if (!options->user[0] && (auth || priv))
		return error_set(error, EINVAL, "an SNMPv3 passphrase needs a user");
	if (priv && !auth)
		return error_set(error, EINVAL,
				 "SNMPv3 privacy needs an authentication passphrase too");
	if ((auth && auth < MIN_PASSPHRASE) || (priv && priv < MIN_PASSPHRASE))
		return error_set(error, EINVAL,
				 "an SNMPv3 passphrase must have at least %d characters",
				 MIN_PASSPHRASE);
	options->port = options->port ?: 161;
	options->interval_ns = options->interval_ns ?: 5 * NS_PER_S;
	options->stale_ns = options->stale_ns ?: 6 * options->interval_ns;
	if (options->user[0] || !options->community[0])
		snprintf(options->community, LOAD_SECRET_SIZE, "%s",
			 options->user[0] ? "" : "public");
	return 0;
}

/* The key of a text has the size of its field as its `max`. A secret is never quoted in an error.
 */
static int store_text(const char *text, char *field, size_t size, struct error *error)
{
	if (*field)
		return error_set(error, EINVAL, "given both directly and as a file");
	if ((size_t)snprintf(field, size, "%s", text) >= size)
		return error_set(error, EINVAL, "longer than %zu bytes", size - 1);
	return 0;
}

static int parse_text(const struct conf_value *value, void *field, struct error *error)
{
	return store_text(value->text, field, value->key->max, error);
}

static int parse_secret(const struct conf_value *value, void *field, struct error *error)
{
	if (strcmp(value->text, "public") != 0)
		conf_warn_if_exposed(value->path);
	return parse_text(value, field, error);
}

static int parse_secret_file(const struct conf_value *value, void *field, struct error *error)
{
	CLEANUP(free) char *content = text_read_file(value->text, SECRET_FILE_MAX_BYTES, error);

	if (!content)
		return -EINVAL;

	/* Not text_trim(): a no-break space is part of the secret. */
	char *line = content + strspn(content, " \t\n");

	for (char *end = line + strlen(line); end > line && strchr(" \t\n", end[-1]);)
		*--end = '\0';
	conf_warn_if_exposed(value->text);
	if (!*line || strchr(line, '\n'))
		return error_set(error, EINVAL, "%s must hold one line", value->text);
	return store_text(line, field, value->key->max, error);
}

#define MAIN(field) .offset = offsetof(struct config, field)
#define SERVICE(field) .offset = offsetof(struct service_config, field)

const struct conf_key main_keys[] = {
	{ "interfaces", parse_interfaces, .repeats = true },
	{ "datapath", conf_keyword, MAIN(datapath), .keywords = datapath_names },
	{ "hook", conf_keyword, MAIN(hook), .keywords = hook_names },
	{ "firewall", conf_keyword, MAIN(firewall), .keywords = firewall_names },
	{ "on_exit", conf_keyword, MAIN(on_exit), .keywords = exit_names },
	{ "max_flows", conf_u32, MAIN(max_flows), .min = 1, .max = CONFIG_FLOWS_MAX },
	{ "control", conf_string, MAIN(control) },
	{ "metrics", conf_endpoint, MAIN(metrics) },
	{ "route_table", conf_u32, MAIN(route_table), .min = 1, .max = UINT32_MAX },
	{ "withdraw_delay", conf_duration, MAIN(withdraw_delay_ns), .max = MINUTE_NS },
	{ "sync", parse_sync, MAIN(sync) },
	{ "sync_id", conf_u32, MAIN(sync_id), .max = 255 },
	{},
};

const struct conf_key service_keys[] = {
	{ "listen", parse_listen, SERVICE(listen), .required = true },
	{ "backend", parse_backend, .required = true, .repeats = true },
	{ "protocol", parse_protocol, SERVICE(protocol) },
	{ "forward", conf_keyword, SERVICE(forward), .keywords = forward_names },
	{ "source", parse_source, .repeats = true },
	{ "scheduler", conf_keyword, SERVICE(scheduler), .keywords = scheduler_names },
	{ "affinity", conf_duration, SERVICE(affinity_ns), .max = WEEK_NS },
	{ "idle_timeout", conf_duration, SERVICE(idle_timeout_ns), .min = NS_PER_S,
	  .max = WEEK_NS },
	{ "max_flows", conf_u32, SERVICE(max_flows), .min = 1, .max = CONFIG_FLOWS_MAX },
	{ "max_client_flows", conf_u32, SERVICE(max_client_flows), .min = 1,
	  .max = CONFIG_CLIENT_FLOWS_MAX },
	{ "allow", parse_allow, .repeats = true },
	{ "deny", parse_deny, .repeats = true },
	{ "slow_start", conf_duration, SERVICE(slow_start_ns), .max = HOUR_NS },
	{ .name = "check", .parse = parse_check },
	{ "check_port", parse_port, SERVICE(health.port) },
	{ "check_host", parse_text, SERVICE(health.host), .max = HEALTH_HOST_SIZE },
	{ .name = "check_status", .parse = parse_check_status },
	{ "check_interval", conf_duration, SERVICE(health.interval_ns), .min = 10 * NS_PER_MS,
	  .max = HOUR_NS },
	{ "check_timeout", conf_duration, SERVICE(health.timeout_ns), .min = 10 * NS_PER_MS,
	  .max = HOUR_NS },
	{ "check_rise", conf_u32, SERVICE(health.rise), .min = 1, .max = 1000 },
	{ "check_fall", conf_u32, SERVICE(health.fall), .min = 1, .max = 1000 },
	{ "on_down", conf_keyword, SERVICE(on_down), .keywords = on_down_names },
	{ "load", conf_keyword, SERVICE(load), .keywords = load_names },
	{ "snmp_measure", conf_keyword, SERVICE(snmp.measure), .keywords = load_measure_names },
	{ "snmp_port", parse_port, SERVICE(snmp.port) },
	{ "snmp_interval", conf_duration, SERVICE(snmp.interval_ns), .min = 100 * NS_PER_MS,
	  .max = HOUR_NS },
	{ "snmp_hold", conf_duration, SERVICE(snmp.stale_ns), .min = 100 * NS_PER_MS,
	  .max = WEEK_NS },
	{ "snmp_community", parse_secret, SERVICE(snmp.community), .max = LOAD_SECRET_SIZE },
	{ "snmp_community_file", parse_secret_file, SERVICE(snmp.community),
	  .max = LOAD_SECRET_SIZE },
	{ "snmp_user", parse_text, SERVICE(snmp.user), .max = LOAD_USER_SIZE },
	{ "snmp_auth", conf_keyword, SERVICE(snmp.auth), .keywords = load_auth_names },
	{ "snmp_auth_passphrase", parse_secret, SERVICE(snmp.auth_passphrase),
	  .max = LOAD_SECRET_SIZE },
	{ "snmp_auth_passphrase_file", parse_secret_file, SERVICE(snmp.auth_passphrase),
	  .max = LOAD_SECRET_SIZE },
	{ "snmp_priv", conf_keyword, SERVICE(snmp.priv), .keywords = load_priv_names },
	{ "snmp_priv_passphrase", parse_secret, SERVICE(snmp.priv_passphrase),
	  .max = LOAD_SECRET_SIZE },
	{ "snmp_priv_passphrase_file", parse_secret_file, SERVICE(snmp.priv_passphrase),
	  .max = LOAD_SECRET_SIZE },
	{},
};
