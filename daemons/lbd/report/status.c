// SPDX-License-Identifier: BSD-2-Clause
#include "report/control.h"

#include "report/sync_status.h"
#include "common/array.h"

#include <string.h>

static const char *const drop_names[LB_DROP_COUNT] = {
	[LB_DROP_DENIED] = "denied",
	[LB_DROP_NO_BACKEND] = "no_backend",
	[LB_DROP_TABLE_FULL] = "table_full",
	[LB_DROP_NO_FLOW] = "no_flow",
	[LB_DROP_PORT_CONFLICT] = "port_conflict",
	[LB_DROP_NO_SOURCE_PORT] = "no_source_port",
	[LB_DROP_BACKEND_DOWN] = "backend_down",
	[LB_DROP_NO_ROUTE] = "no_route",
	[LB_DROP_TTL_EXCEEDED] = "ttl_exceeded",
	[LB_DROP_TOO_BIG] = "too_big",
	[LB_DROP_REWRITE_FAILED] = "rewrite_failed",
	[LB_DROP_FIREWALL] = "firewall",
	[LB_DROP_SERVICE_LIMIT] = "service_limit",
	[LB_DROP_CLIENT_LIMIT] = "client_limit",
	[LB_DROP_BACKEND_LIMIT] = "backend_limit",
};

static struct status_counts counts_of(const struct backend *backend)
{
	const struct tables *tables = backend->service->registry->tables;
	const struct lb_backend *record = &tables->backends[backend->id];
	int32_t active = LB_READ(record->active);
	struct status_counts counts = { MAX(active, 0),
					.stats = tables_stats(tables, backend->id) };

	memcpy(counts.drops, record->drops, sizeof(record->drops));
	return counts;
}

static void counts_add(struct status_counts *sum, const struct status_counts *part)
{
	sum->active += part->active;
	tables_add_stats(&sum->stats, &part->stats);
	for (int reason = 0; reason < LB_DROP_COUNT; reason++)
		sum->drops[reason] += part->drops[reason];
}

static void counts_add_own(struct status_counts *sum, const struct tables *tables, uint32_t service)
{
	struct status_counts own = { .stats = tables->services[service].retired };

	for (int reason = 0; reason < LB_DROP_COUNT; reason++)
		own.drops[reason] = *tables_drops(tables, service, reason);
	counts_add(sum, &own);
}

static json_t *with_counts(json_t *object, const struct status_counts *counts)
{
	const struct lb_stats *stats = &counts->stats;
	json_t *drops = json_object();

	for (int reason = LB_DROP_NONE + 1; reason < LB_DROP_COUNT; reason++)
		json_object_set_new(drops, drop_names[reason], json_integer(counts->drops[reason]));
	json_object_set_new(object, "packets", json_integer(stats->packets[0] + stats->packets[1]));
	json_object_set_new(object, "bytes", json_integer(stats->bytes[0] + stats->bytes[1]));
	json_object_set_new(fields_to_json(status_count_fields, counts, object), "drops", drops);
	return object;
}

static json_t *describe_health(const struct health_probe *probe)
{
	if (!probe)
		return json_null();

	const struct health_status *status = health_probe_status(probe);

	return fields_to_json(status_health_fields, status,
			      json_pack("{s:f}", "duration_seconds", status->duration_ns / 1e9));
}

static json_t *describe_load(const struct load_probe *probe)
{
	if (!probe)
		return json_null();

	const struct load_status *status = load_probe_status(probe);

	return fields_to_json(status_load_fields, status,
			      json_pack("{s:s, s:s}", "state", load_state_names[status->state],
					"source", load_source_names[status->source]));
}

static json_t *describe_obstacle(const char *obstacle)
{
	return obstacle ? json_text(obstacle) : json_null();
}

static const char *state_name(const struct backend *backend, uint64_t active)
{
	if (!backend->config)
		return "removed";
	if (backend->drained)
		return active ? "draining" : "drained";
	if (backend->down || backend->obstacle || registry_is_shunned(backend))
		return "down";
	return backend->unproven ? "checking" : "up";
}

static const char *fault_of(const struct backend *backend)
{
	return backend->obstacle
		       ?: registry_is_shunned(backend) ? "it has failed the last clients"
						       : NULL;
}

static json_t *describe_backend(const struct backend *backend, const struct status_counts *counts)
{
	const struct backend_config *config = backend->config;
	const struct lb_backend *record =
		&backend->service->registry->tables->backends[backend->id];

	return with_counts(
		json_pack(
			"{s:s, s:o, s:s, s:i, s:f, s:b, s:o, s:o, s:o, s:o, s:I}", "address",
			registry_backend_name(backend).text, "host",
			json_text(config ? config->host : NULL), "state",
			state_name(backend, counts->active), "weight", config ? config->weight : 0,
			"effective_weight", config ? backend->weight : 0.0, "backup",
			config && config->backup, "max_flows",
			config && config->max_flows ? json_integer(config->max_flows) : json_null(),
			"health", describe_health(backend->health), "load",
			describe_load(backend->load), "fault", describe_obstacle(fault_of(backend)),
			"retries", (json_int_t)record->retries),
		counts);
}

json_t *status_of_backend(const struct backend *backend)
{
	struct status_counts counts = counts_of(backend);

	return describe_backend(backend, &counts);
}

struct service_report {
	json_t *backends;
	struct status_counts counts;
};

/* A port of this host that has since been published. Two backends must not share a name. */
static bool is_name_taken(const struct backend *backend)
{
	const struct service_config *config = backend->service->config;

	for (size_t i = 0; config && i < config->backend_count; i++) {
		if (!endpoint_compare(&config->backends[i].named, &backend->endpoint))
			return true;
	}
	return false;
}

static void report_backend(struct service_report *reports, const struct backend *backend)
{
	struct service_report *report = &reports[backend->service->id];
	struct status_counts counts = counts_of(backend);

	counts_add(&report->counts, &counts);
	if (!backend->config && (!counts.active || is_name_taken(backend)))
		return;
	report->backends = report->backends ?: json_array();
	json_array_append_new(report->backends, describe_backend(backend, &counts));
}

/* `listen` and `protocol` are the first of each. Of a removed service no others are known. */
static json_t *describe_listening(const struct service *service)
{
	const struct service_config *config = service->config;
	struct endpoint key = tables_endpoint(&service->key.address, service->key.port);
	struct listen_config first = { key.address, key.port, key.port };
	uint8_t protocol = config ? config->protocol : service->key.protocol;
	json_t *listens = json_array(), *protocols = json_pack("[s]", protocol_name(protocol));

	if (config)
		first = (struct listen_config){ config->listen.address, config->listen.port,
						config->listen.port };
	ARRAY_FOREACH(listen, config ? config->listens : &first, config ? config->listen_count : 1)
		json_array_append_new(listens, json_string(listen_text(listen).text));
	if (config && config->tcp && config->udp)
		json_array_append_new(protocols, json_string(protocol_name(IPPROTO_UDP)));
	return json_pack("{s:o, s:s, s:s, s:o, s:o}", "name", json_text(service->name), "listen",
			 listen_text(&first).text, "protocol", protocol_name(protocol), "listens",
			 listens, "protocols", protocols);
}

static void report_service(json_t *services, const struct service *service,
			   struct service_report *report, struct status_counts *total)
{
	const struct lb_service *record = &service->registry->tables->services[service->id];

	counts_add_own(&report->counts, service->registry->tables, service->id);
	counts_add(total, &report->counts);
	if (!report->backends && !service->config)
		return;

	json_t *object = describe_listening(service);

	json_object_update_new(object, json_pack("{s:s, s:s, s:b, s:b}", "forward",
						 forward_names[record->forward], "scheduler",
						 scheduler_names[record->scheduler], "available",
						 service->available, "removed", !service->config));
	with_counts(object, &report->counts);
	json_object_set_new(object, "fault", describe_obstacle(service->obstacle));
	json_object_set_new(object, "backends", report->backends ?: json_array());
	json_array_append_new(services, object);
}

/* In the file's order, and then whatever was removed and still has flows. */
static json_t *describe_services(const struct balancer *balancer, struct status_counts *total)
{
	const struct config *config = balancer->config;
	const struct registry *registry = balancer->registry;
	CLEANUP(free)
	struct service_report *reports = calloc(registry->service_end, sizeof(*reports));
	json_t *services = reports ? json_array() : NULL;

	if (!services)
		return NULL;
	for (size_t i = 0; i < config->service_count; i++) {
		const struct service *service = registry_service(registry, &config->services[i]);

		for (size_t j = 0; j < service->config->backend_count; j++)
			report_backend(
				reports,
				registry_backend(service, &service->config->backends[j].endpoint));
	}
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (!backend->config)
			report_backend(reports, backend);
	}
	for (size_t i = 0; i < config->service_count; i++) {
		const struct service *service = registry_service(registry, &config->services[i]);

		report_service(services, service, &reports[service->id], total);
	}
	REGISTRY_FOR_SERVICES(registry, service) {
		if (!service->config)
			report_service(services, service, &reports[service->id], total);
	}
	counts_add_own(total, registry->tables, 0);
	return services;
}

static json_t *describe_interfaces(const struct balancer *balancer)
{
	const struct network *network = balancer->network;
	json_t *names = json_array();

	for (size_t i = 0; i < network->links.count; i++) {
		if (network->interfaces[i].balanced && !network->interfaces[i].replies_only &&
		    !hooks_passed_over(balancer->hooks, &network->links.items[i]))
			json_array_append_new(names, json_text(network->links.items[i].name));
	}
	return names;
}

json_t *status_report(void *context)
{
	const struct balancer *balancer = context;
	const struct tables *tables = &balancer->datapath->tables;
	const struct lb_state *state = tables->state;
	int64_t established = LB_READ(state->established);
	struct status_counts total = {};
	json_t *services = describe_services(balancer, &total);
	json_t *report = json_pack("{s:s, s:s, s:o, s:{s:I, s:I}, s:I}", "datapath",
				   datapath_names[balancer->config->datapath], "hook",
				   hook_names[balancer->config->hook], "interfaces",
				   describe_interfaces(balancer), "scheduled", "kernel",
				   (json_int_t)tables_stats(tables, 0).flows, "user",
				   (json_int_t)state->scheduled_by_user, "established",
				   (json_int_t)MAX(established, 0));

	fields_to_json(status_fields, state, report);
	json_object_set_new(report, "sync", sync_status_report(balancer->sync));
	if (json_object_set_new(with_counts(report, &total), "services", services) == 0)
		return report;
	json_decref(report);
	return NULL;
}
