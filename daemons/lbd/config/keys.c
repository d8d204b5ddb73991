// SPDX-License-Identifier: BSD-2-Clause
#include "config/keys.h"

#include "common/array.h"
#include "common/net/link.h"
#include "common/text.h"
#include "common/config/units.h"

#include <linux/rtnetlink.h>
#include <string.h>

#define SECRET_FILE_MAX_BYTES 4096
#define MIN_PASSPHRASE 8 /* RFC 3414 */
#define DNS_PORT 53
#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)
#define WEEK_NS (168 * HOUR_NS)

const char *const datapath_names[] = { "kernel", "hybrid", NULL };
const char *const hook_names[] = { "tc", "xdp", NULL };
const char *const forward_names[] = { "nat", "fullnat", "dsr", NULL };
const char *const scheduler_names[] = { "wrr", "leastconn", "maglev", NULL };
const char *const unit_names[] = { "flow", "datagram", "quic", NULL };
static const char *const firewall_names[] = { "host", "bypass", NULL };
static const char *const exit_names[] = { "detach", "keep", NULL };
static const char *const on_down_names[] = { "auto", "keep", "reset", NULL };
static const char *const load_names[] = { "none", "snmp", NULL };
static const char *const load_measure_names[] = { "cpu", "loadavg", NULL };
static const char *const load_auth_names[] = { "sha",	 "sha224", "sha256", "sha384",
					       "sha512", "md5",	   NULL };
static const char *const load_priv_names[] = { "aes", "aes192", "aes256", NULL };

struct address_text backend_text(const struct endpoint *endpoint)
{
	return endpoint->port ? endpoint_text(endpoint) : address_text(&endpoint->address);
}

int keys_blame(const struct service_config *service, struct error *error)
{
	return error_prefix(error, EINVAL, "%s:%d: [service %s]", service->path, service->line,
			    service->name);
}

struct place_text keys_place(const struct service_config *service,
			     const struct service_config *from)
{
	struct place_text out = {};

	text_append(out.text, sizeof(out.text), "line %d", service->line);
	if (service->path != from->path)
		text_append(out.text, sizeof(out.text), " of %s", service->path);
	return out;
}

int keys_check_main(const struct config *config, struct error *error)
{
	if (config->datapath == DATAPATH_HYBRID && config->hook == HOOK_XDP)
		return error_set(
			error, EINVAL,
			"datapath = hybrid needs hook = tc: a packet cannot be put back at XDP");
	if (config->route_table >= RT_TABLE_DEFAULT && config->route_table <= RT_TABLE_LOCAL)
		return error_set(
			error, EINVAL,
			"route_table: the host routes by table %u; choose an unused one, such as 100",
			config->route_table);
	return 0;
}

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

static int parse_resolvers(const struct conf_value *value, void *field, struct error *error)
{
	struct config *config = field;
	char *list = value->text;

	for (char *item; (item = conf_next_item(&list));) {
		if (config->resolver_count == CONFIG_RESOLVERS_MAX)
			return error_set(error, E2BIG, "more than the limit of %d",
					 CONFIG_RESOLVERS_MAX);

		struct endpoint *server = &config->resolvers[config->resolver_count++];

		if (endpoint_parse(item, true, server, error) < 0)
			return -EINVAL;
		server->port = server->port ?: DNS_PORT;
	}
	return config->resolver_count ? 0 : error_set(error, EINVAL, "no address");
}

static int parse_sync(const struct conf_value *value, void *field, struct error *error)
{
	if (link_check_name(value->text, error))
		return -EINVAL;
	snprintf(field, IF_NAMESIZE, "%s", value->text);
	return 0;
}

int keys_check_unicast(const struct address *address, struct error *error)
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

		if (address_parse(item, source, error) < 0 || keys_check_unicast(source, error) < 0)
			return -EINVAL;
	}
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

static int parse_proxy_protocol(const struct conf_value *value, void *field, struct error *error)
{
	static const char *const names[] = { "off", "v2", NULL };
	int index = units_parse_keyword(value->text, names, error);

	*(bool *)field = index > 0;
	return MIN(index, 0);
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
static int store_text(const struct conf_value *value, const char *text, char *field,
		      struct error *error)
{
	size_t size = value->key->max;

	if (*field && value->inherited)
		return 0;
	if (*field)
		return error_set(error, EINVAL, "given both directly and as a file");
	if ((size_t)snprintf(field, size, "%s", text) >= size)
		return error_set(error, EINVAL, "longer than %zu bytes", size - 1);
	return 0;
}

static int parse_text(const struct conf_value *value, void *field, struct error *error)
{
	return store_text(value, value->text, field, error);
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
	return store_text(value, line, field, error);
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
	{ "log_file", conf_string, MAIN(log_file) },
	{ "metrics", conf_endpoint, MAIN(metrics) },
	{ "route_table", conf_u32, MAIN(route_table), .min = 1, .max = UINT32_MAX },
	{ "withdraw_delay", conf_duration, MAIN(withdraw_delay_ns), .max = MINUTE_NS },
	{ "sync", parse_sync, MAIN(sync) },
	{ "sync_id", conf_u32, MAIN(sync_id), .max = 255 },
	{ "resolvers", parse_resolvers, .repeats = true },
	{ "resolve_hold", conf_duration, MAIN(resolve_hold_ns), .max = WEEK_NS },
	{},
};

const struct conf_key service_keys[] = {
	{ "forward", conf_keyword, SERVICE(forward), .keywords = forward_names },
	{ "source", parse_source, .repeats = true },
	{ "scheduler", conf_keyword, SERVICE(scheduler), .keywords = scheduler_names },
	{ "schedule_by", conf_keyword, SERVICE(schedule_by), .keywords = unit_names },
	{ "proxy_protocol", parse_proxy_protocol, SERVICE(proxy_protocol) },
	{ "log", conf_bool, SERVICE(log) },
	{ "affinity", conf_duration, SERVICE(affinity_ns), .max = WEEK_NS },
	{ "idle_timeout", conf_duration, SERVICE(idle_timeout_ns), .min = NS_PER_S,
	  .max = WEEK_NS },
	{ "max_flows", conf_u32, SERVICE(max_flows), .min = 1, .max = CONFIG_FLOWS_MAX },
	{ "max_client_flows", conf_u32, SERVICE(max_client_flows), .min = 1,
	  .max = CONFIG_CLIENT_FLOWS_MAX },
	{ "allow", parse_allow, .repeats = true },
	{ "deny", parse_deny, .repeats = true },
	{ "slow_start", conf_duration, SERVICE(slow_start_ns), .max = HOUR_NS },
	CHECK_KEYS(offsetof(struct service_config, health)),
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
