// SPDX-License-Identifier: BSD-2-Clause
#include "config/config.h"

#include "config/backends.h"
#include "config/reader.h"
#include "common/array.h"
#include "common/text.h"
#include "common/config/units.h"

#include <search.h>
#include <string.h>

#define TCP_IDLE_NS \
	(3 * NS_PER_S * 3600) /* longer than the two hours between default keep-alives */
#define UDP_IDLE_NS (60 * NS_PER_S)

const char *protocol_name(uint8_t protocol)
{
	return protocol == IPPROTO_TCP ? "tcp" : "udp";
}

static bool allows_nobody(const struct service_config *service)
{
	bool served[] = { listens_on_family(service, AF_INET6),
			  listens_on_family(service, AF_INET) };
	bool restricted = false;

	ARRAY_FOREACH(rule, service->rules, service->rule_count) {
		if (rule->allow && served[address_family(&rule->prefix.address) == AF_INET])
			return false;
		restricted |= rule->allow;
	}
	return restricted;
}

/* One [defaults] serves all kinds of services, so each leaves out what does not fit it. */
static void drop_unfit_defaults(struct service_config *service)
{
	bool sticky = service->affinity_ns || service->scheduler == LB_SCHEDULER_MAGLEV;

	if (service->schedule_by == LB_UNIT_DATAGRAM && sticky &&
	    !reader_is_inherited(service, "schedule_by")) {
		if (reader_is_inherited(service, "affinity"))
			service->affinity_ns = 0;
		if (service->scheduler == LB_SCHEDULER_MAGLEV &&
		    reader_is_inherited(service, "scheduler"))
			service->scheduler = LB_SCHEDULER_WRR;
	} else if (service->schedule_by == LB_UNIT_DATAGRAM && sticky) {
		service->schedule_by = LB_UNIT_FLOW;
	}
	if (service->schedule_by && !service->udp && reader_is_inherited(service, "schedule_by"))
		service->schedule_by = LB_UNIT_FLOW;
	if (service->proxy_protocol && !service->tcp &&
	    reader_is_inherited(service, "proxy_protocol"))
		service->proxy_protocol = false;
	if (service->forward == LB_FORWARD_DSR && reader_is_inherited(service, "source"))
		service->source_count = 0;
}

/* Returns why two of its keys do not go together, or NULL. */
static const char *find_conflict(const struct service_config *service)
{
	bool dsr = service->forward == LB_FORWARD_DSR;

	if (service->source_count && dsr)
		return "source has no use with forward = dsr";
	if (dsr && listens_everywhere(service))
		return "forward = dsr needs an address that the backends hold too: name it in place of *";
	if (dsr && listens_on_family(service, AF_INET) && listens_on_family(service, AF_INET6))
		return "forward = dsr cannot cross IP versions: make a service for each";
	if (service->proxy_protocol && dsr)
		return "proxy_protocol needs the replies to pass this host, which with forward = dsr they do not";
	if (service->proxy_protocol && !service->tcp)
		return "proxy_protocol is for TCP alone";
	if (service->schedule_by != LB_UNIT_FLOW && !service->udp)
		return "schedule_by is for UDP alone: add protocol = udp";
	if (service->schedule_by == LB_UNIT_DATAGRAM && service->affinity_ns)
		return "schedule_by = datagram spreads a client's datagrams, and affinity keeps them together: choose one";
	if (service->schedule_by == LB_UNIT_DATAGRAM && service->scheduler == LB_SCHEDULER_MAGLEV)
		return "schedule_by = datagram spreads a client's datagrams, and maglev keeps them together: choose one";
	if (service->forward == LB_FORWARD_NAT && !backends_may_be_of(service, AF_INET) &&
	    !backends_may_be_of(service, AF_INET6))
		return "listen has both IP versions, which for one set of backends needs forward = fullnat";
	return NULL;
}

static int check_sources(struct service_config *service, struct error *error)
{
	size_t kept = 0;

	for (size_t i = 0; i < service->source_count; i++) {
		if (backends_may_be_of(service, address_family(&service->sources[i])))
			service->sources[kept++] = service->sources[i];
		else if (!reader_is_inherited(service, "source"))
			return error_set(error, EINVAL,
					 "source %s is not of the same IP version as %s",
					 address_text(&service->sources[i]).text,
					 endpoint_text(&service->listen).text);
	}
	service->source_count = kept;
	return 0;
}

bool config_has_source(const struct service_config *service, int family)
{
	ARRAY_FOREACH(source, &service->sources[0], service->source_count) {
		if (address_family(source) == family)
			return true;
	}
	return false;
}

/* The default source is an address of this host alone, and would die with it. */
static int check_sync(const struct config *config, const struct service_config *service,
		      struct error *error)
{
	bool lacks = !service->source_count;

	if (!*config->sync || service->forward != LB_FORWARD_FULLNAT)
		return 0;
	ARRAY_FOREACH(line, service->lines, service->line_count)
		lacks |= !line->host &&
			 !config_has_source(service, address_family(&line->named.address));
	if (!lacks)
		return 0;
	return error_set(
		error, EINVAL,
		"with sync, forward = fullnat needs \"source =\": an address that moves to another balancer when this one dies, for each IP version of the backends");
}

static int finish_check(struct service_config *service, struct error *error)
{
	struct check_subject subject = { service->tcp, service->udp,
					 service->forward == LB_FORWARD_DSR,
					 service->proxy_protocol };
	int result = check_keys_finish(&service->health, &subject, error);

	service->check = service->health.kind == HEALTH_NONE ? CHECK_NONE : CHECK_ON;
	return result;
}

static int finish_service(struct config *config, struct service_config *service,
			  struct error *error)
{
	drop_unfit_defaults(service);
	service->udp_idle_timeout_ns = service->idle_timeout_ns ?: UDP_IDLE_NS;
	service->idle_timeout_ns = service->idle_timeout_ns
					   ?: service->tcp ? TCP_IDLE_NS
							   : UDP_IDLE_NS;
	if (find_conflict(service))
		return error_set(error, EINVAL, "%s", find_conflict(service));
	if (allows_nobody(service))
		return error_set(
			error, EINVAL,
			"allow has no prefix of the same IP version as %s, so no client would be served",
			endpoint_text(&service->listen).text);
	config->maglev_count += service->scheduler == LB_SCHEDULER_MAGLEV;
	if (config->maglev_count > LB_MAGLEV_SERVICES_MAX)
		return error_set(error, E2BIG, "more than the limit of %d services with maglev",
				 LB_MAGLEV_SERVICES_MAX);
	return check_sources(service, error) ?: check_sync(config, service, error)
	       ?: finish_check(service, error) ?: load_options_finish(&service->snmp, error);
}

static int compare_names(const void *a, const void *b)
{
	return strcasecmp(((const struct service_config *)a)->name,
			  ((const struct service_config *)b)->name);
}

static void keep_item(UNUSED void *item)
{
}

static int check_names(const struct config *config, struct error *error)
{
	void *tree = NULL;
	int result = 0;

	for (size_t i = 0; i < config->service_count && !result; i++) {
		const struct service_config *service = &config->services[i];
		const struct service_config **found = tsearch(service, &tree, compare_names);

		if (found && *found != service) {
			error_format(error, "that name is on %s already",
				     keys_place(*found, service).text);
			result = keys_blame(service, error);
		}
	}
	tdestroy(tree, keep_item);
	return result;
}

static int finish_services(struct config *config, struct error *error)
{
	if (!config->service_count)
		return error_set(
			error, EINVAL,
			"%s: no service; add a [service NAME] section with listen and backend",
			config->path);
	if (check_names(config, error) < 0 || listens_check_all(config, error) < 0)
		return -EINVAL;
	ARRAY_FOREACH(service, config->services, config->service_count) {
		if (finish_service(config, service, error) < 0)
			return keys_blame(service, error);
		if (backends_finish(service, error) < 0)
			return -EINVAL;
		config->backend_count += service->backend_count;
	}
	return 0;
}

struct config *config_parse(const char *path, const char *text, struct error *error)
{
	CLEANUP(config_free) struct config *config = malloc(sizeof(*config));

	if (config)
		*config = (struct config){ .path = strdup(path),
					   .control = strdup(CONFIG_DEFAULT_CONTROL),
					   .max_flows = 1000000,
					   .withdraw_delay_ns = 2 * NS_PER_S,
					   .resolve_hold_ns = 30 * NS_PER_S };
	if (!config || !config->path || !config->control)
		error_no_memory(error);
	else if (reader_fill(config, text, error) == 0 && finish_services(config, error) == 0)
		return TAKE(config);
	return NULL;
}

struct config *config_load(const char *path, struct error *error)
{
	CLEANUP(free) char *text = text_read_file(path, CONF_FILE_MAX_BYTES, error);

	return text ? config_parse(path, text, error) : NULL;
}

static void free_service(struct service_config *service)
{
	backend_list_clear(&(struct backend_list){ service->lines, service->line_count });
	backend_list_clear(&(struct backend_list){ service->backends, service->backend_count });
	health_options_release(&service->health);
	free(service->name);
	free(service->listens);
	free(service->rules);
}

void config_free(struct config *config)
{
	if (!config)
		return;
	ARRAY_FOREACH(service, config->services, config->service_count)
		free_service(service);
	free(config->services);
	for (size_t i = 0; i < config->included_count; i++)
		free(config->included[i]);
	free(config->included);
	free(config->log_file);
	free(config->control);
	free(config->path);
	free(config);
}
