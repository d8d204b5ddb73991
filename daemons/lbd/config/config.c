// SPDX-License-Identifier: BSD-2-Clause
#include "config/config.h"

#include "common/array.h"
#include "common/text.h"
#include "common/config/units.h"

#include <linux/rtnetlink.h>
#include <search.h>
#include <string.h>

#define TCP_IDLE_NS \
	(3 * NS_PER_S * 3600) /* longer than the two hours between default keep-alives */
#define UDP_IDLE_NS (60 * NS_PER_S)

const char *protocol_name(uint8_t protocol)
{
	return protocol == IPPROTO_TCP ? "tcp" : "udp";
}

static int close_main(UNUSED void *context, void *object, struct error *error)
{
	const struct config *config = object;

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

static void *open_service(void *context, const char *name, int line, struct error *error)
{
	struct config *config = context;

	if (!*name || strlen(name) > CONFIG_NAME_MAX)
		return error_null(error, "a service's name has 1 to %d bytes", CONFIG_NAME_MAX);
	if (config->service_count == LB_SERVICES_MAX)
		return error_null(error, "more than the limit of %d services", LB_SERVICES_MAX);

	struct service_config *service =
		array_append(&config->services, &config->service_count, sizeof(*service));

	if (service)
		service->name = strdup(name);
	if (!service || !service->name)
		return error_null(error, "out of memory");
	service->line = line;
	service->protocol = IPPROTO_TCP;
	return service;
}

static int check_totals(const struct config *config, struct error *error)
{
	if (config->backend_count > LB_BACKENDS_MAX)
		return error_set(error, E2BIG, "more than the limit of %d backends in all services",
				 LB_BACKENDS_MAX);
	if (config->rule_count > LB_PREFIXES_MAX)
		return error_set(error, E2BIG, "more than the limit of %d prefixes in all services",
				 LB_PREFIXES_MAX);
	if (config->maglev_count > LB_MAGLEV_SERVICES_MAX)
		return error_set(error, E2BIG, "more than the limit of %d services with maglev",
				 LB_MAGLEV_SERVICES_MAX);
	return 0;
}

static bool allows_nobody(const struct service_config *service)
{
	bool restricted = false;

	for (size_t i = 0; i < service->rule_count; i++) {
		const struct access_rule *rule = &service->rules[i];

		if (rule->allow && address_family(&rule->prefix.address) ==
					   address_family(&service->listen.address))
			return false;
		restricted |= rule->allow;
	}
	return restricted;
}

static int close_service(void *context, void *object, struct error *error)
{
	struct service_config *service = object;
	struct config *config = context;
	bool tcp = service->protocol == IPPROTO_TCP;

	if (service->check == CHECK_BY_PROTOCOL) {
		service->check = tcp || service->forward == LB_FORWARD_DSR ? CHECK_ON : CHECK_NONE;
		service->health.kind = tcp ? HEALTH_TCP : HEALTH_ADDRESS;
	}
	if (!service->idle_timeout_ns)
		service->idle_timeout_ns = tcp ? TCP_IDLE_NS : UDP_IDLE_NS;
	for (size_t i = 0; i < service->source_count; i++) {
		if (address_family(&service->sources[i]) !=
		    address_family(&service->listen.address))
			return error_set(error, EINVAL,
					 "source %s is not of the same IP version as %s",
					 address_text(&service->sources[i]).text,
					 endpoint_text(&service->listen).text);
	}
	if (allows_nobody(service))
		return error_set(
			error, EINVAL,
			"allow has no prefix of the same IP version as %s, so no client would be served",
			endpoint_text(&service->listen).text);
	if (service->source_count && service->forward == LB_FORWARD_DSR)
		return error_set(error, EINVAL, "source has no use with forward = dsr");
	if (health_options_finish(&service->health, error) < 0 ||
	    load_options_finish(&service->snmp, error) < 0)
		return -EINVAL;
	config->backend_count += service->backend_count;
	config->rule_count += service->rule_count;
	config->maglev_count += service->scheduler == LB_SCHEDULER_MAGLEV;
	return check_totals(config, error);
}

static int compare_backends(const void *a, const void *b)
{
	return endpoint_compare(&((const struct backend_config *)a)->endpoint,
				&((const struct backend_config *)b)->endpoint);
}

static int compare_names(const void *a, const void *b)
{
	return strcasecmp(((const struct service_config *)a)->name,
			  ((const struct service_config *)b)->name);
}

static int compare_listens(const void *left, const void *right)
{
	const struct service_config *a = left, *b = right;

	return endpoint_compare(&a->listen, &b->listen) ?: a->protocol - b->protocol;
}

static void keep_item(UNUSED void *item)
{
}

/* Returns the first item that equals an earlier one, and that one in *earlier; or NULL. */
static const void *find_repeat(const void *items, size_t count, size_t size,
			       comparison_fn_t compare, void *earlier)
{
	const void *repeat = NULL;
	void *tree = NULL;

	for (const char *item = items; count-- && !repeat; item += size) {
		const void **found = tsearch(item, &tree, compare);

		if (found && *found != item) {
			*(const void **)earlier = *found;
			repeat = item;
		}
	}
	tdestroy(tree, keep_item);
	return repeat;
}

static int check_backends(const struct config *config, struct service_config *service,
			  struct error *error)
{
	const struct backend_config *earlier = NULL, *repeat;

	for (size_t i = 0; i < service->backend_count; i++) {
		struct backend_config *backend = &service->backends[i];
		const char *fault = NULL;

		if (!backend->endpoint.port)
			backend->endpoint.port = service->listen.port;
		backend->named = backend->previous = backend->endpoint;
		if (address_family(&backend->endpoint.address) !=
		    address_family(&service->listen.address))
			fault = "must be of the same IP version as";
		else if (service->forward == LB_FORWARD_DSR &&
			 backend->endpoint.port != service->listen.port)
			fault = "must, with forward = dsr, have the same port as";
		if (fault)
			return error_set(error, EINVAL, "%s:%d: backend: %s %s %s", config->path,
					 backend->line, endpoint_text(&backend->endpoint).text,
					 fault, endpoint_text(&service->listen).text);
	}
	repeat = find_repeat(service->backends, service->backend_count, sizeof(*repeat),
			     compare_backends, &earlier);
	if (repeat)
		return error_set(
			error, EINVAL,
			"%s:%d: backend: %s is on line %d already; raise its weight instead",
			config->path, repeat->line, endpoint_text(&repeat->endpoint).text,
			earlier->line);
	return 0;
}

/* The default source is an address of this host alone, and would die with it. */
static int check_sync(const struct config *config, const struct service_config *service,
		      struct error *error)
{
	if (!*config->sync || service->forward != LB_FORWARD_FULLNAT || service->source_count)
		return 0;
	return error_set(
		error, EINVAL,
		"%s:%d: [service %s]: with sync, forward = fullnat needs \"source =\": an address that moves to another balancer when this one dies",
		config->path, service->line, service->name);
}

static int check_services(struct config *config, struct error *error)
{
	const struct service_config *earlier = NULL, *repeat;

	if (!config->service_count)
		return error_set(
			error, EINVAL,
			"%s: no service; add a [service NAME] section with listen and backend",
			config->path);
	for (size_t i = 0; i < config->service_count; i++) {
		if (check_backends(config, &config->services[i], error) < 0 ||
		    check_sync(config, &config->services[i], error) < 0)
			return -EINVAL;
	}
	repeat = find_repeat(config->services, config->service_count, sizeof(*repeat),
			     compare_names, &earlier);
	if (repeat)
		return error_set(error, EINVAL,
				 "%s:%d: [service %s]: that name is on line %d already",
				 config->path, repeat->line, repeat->name, earlier->line);
	repeat = find_repeat(config->services, config->service_count, sizeof(*repeat),
			     compare_listens, &earlier);
	if (repeat)
		return error_set(
			error, EINVAL,
			"%s:%d: [service %s]: [service %s] on line %d already listens on %s %s",
			config->path, repeat->line, repeat->name, earlier->name, earlier->line,
			protocol_name(repeat->protocol), endpoint_text(&repeat->listen).text);
	return 0;
}

static const struct conf_section sections[] = {
	{ .kind = "lbd", .keys = main_keys, .close = close_main },
	{ "service", .named = true, .keys = service_keys, .open = open_service,
	  .close = close_service },
	{},
};

struct config *config_parse(const char *path, const char *text, struct error *error)
{
	CLEANUP(config_free) struct config *config = malloc(sizeof(*config));

	if (config)
		*config = (struct config){ .path = strdup(path),
					   .control = strdup(CONFIG_DEFAULT_CONTROL),
					   .max_flows = 1000000,
					   .withdraw_delay_ns = 2 * NS_PER_S };
	if (!config || !config->path || !config->control)
		error_no_memory(error);
	else if (conf_parse(path, text, sections, config, error) == 0 &&
		 check_services(config, error) == 0)
		return TAKE(config);
	return NULL;
}

struct config *config_load(const char *path, struct error *error)
{
	CLEANUP(free) char *text = text_read_file(path, CONF_FILE_MAX_BYTES, error);

	return text ? config_parse(path, text, error) : NULL;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (size_t i = 0; i < config->service_count; i++) {
		free(config->services[i].name);
		free(config->services[i].rules);
		free(config->services[i].backends);
	}
	free(config->services);
	free(config->control);
	free(config->path);
	free(config);
}
