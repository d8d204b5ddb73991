// SPDX-License-Identifier: BSD-2-Clause
#include "report/status.h"

#include "common/text.h"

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
};

struct tally {
	uint64_t active;
	struct lb_stats stats;
	uint64_t drops[LB_DROP_COUNT];
};

static struct tally tally_of(const struct backend *backend)
{
	const struct tables *tables = backend->service->registry->tables;
	const struct lb_backend *record = &tables->backends[backend->id];
	int32_t active = LB_READ(record->active);
	struct tally tally = { MAX(active, 0), .stats = tables_stats(tables, backend->id) };

	memcpy(tally.drops, record->drops, sizeof(tally.drops));
	return tally;
}

static void tally_add(struct tally *sum, const struct tally *part)
{
	sum->active += part->active;
	tables_add_stats(&sum->stats, &part->stats);
	for (int reason = 0; reason < LB_DROP_COUNT; reason++)
		sum->drops[reason] += part->drops[reason];
}

static void tally_add_own(struct tally *sum, const struct lb_service *record)
{
	struct tally own = { .stats = record->retired };

	memcpy(own.drops, record->drops, sizeof(own.drops));
	tally_add(sum, &own);
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new_nocheck(object, key, json_integer(count));
}

static json_t *with_tally(json_t *object, const struct tally *tally)
{
	json_t *drops = json_object();

	set_count(object, "flows", tally->active);
	set_count(object, "flows_total", tally->stats.flows);
	set_count(object, "packets", tally->stats.packets[0] + tally->stats.packets[1]);
	set_count(object, "bytes", tally->stats.bytes[0] + tally->stats.bytes[1]);
	set_count(object, "packets_in", tally->stats.packets[0]);
	set_count(object, "bytes_in", tally->stats.bytes[0]);
	set_count(object, "packets_out", tally->stats.packets[1]);
	set_count(object, "bytes_out", tally->stats.bytes[1]);
	for (int reason = LB_DROP_NONE + 1; reason < LB_DROP_COUNT; reason++)
		set_count(drops, drop_names[reason], tally->drops[reason]);
	json_object_set_new(object, "drops", drops);
	return object;
}

static json_t *text_or_null(const char *text)
{
	return json_text(*text ? text : NULL);
}

static json_t *describe_health(const struct health_probe *probe)
{
	if (!probe)
		return json_null();

	const struct health_status *status = health_probe_status(probe);

	return json_pack("{s:b, s:I, s:I, s:I, s:I, s:f, s:o}", "up", status->up, "passed",
			 (json_int_t)status->passed, "failed", (json_int_t)status->failed,
			 "skipped", (json_int_t)status->skipped, "transitions",
			 (json_int_t)status->transitions, "duration_seconds",
			 status->duration_us / 1e6, "error", text_or_null(status->error));
}

static json_t *describe_load(const struct load_probe *probe)
{
	if (!probe)
		return json_null();

	const struct load_status *status = load_probe_status(probe);

	return json_pack("{s:s, s:s, s:i, s:f, s:I, s:I, s:o}", "state",
			 load_state_name(status->state), "source", load_source_name(status->source),
			 "cores", status->cores, "free_cores", status->free_cores, "polls",
			 (json_int_t)status->polls, "failures", (json_int_t)status->failures,
			 "reason", text_or_null(status->reason));
}

static const char *state_name(const struct backend *backend, uint64_t active)
{
	if (!backend->config)
		return "removed";
	if (backend->drained)
		return active ? "draining" : "drained";
	return backend->down ? "down" : "up";
}

static json_t *describe_backend(const struct backend *backend, const struct tally *tally)
{
	const struct backend_config *config = backend->config;

	return with_tally(
		json_pack("{s:s, s:s, s:i, s:f, s:b, s:o, s:o}", "address",
			  endpoint_text(&backend->endpoint).text, "state",
			  state_name(backend, tally->active), "weight", config ? config->weight : 0,
			  "effective_weight", config ? backend->weight : 0.0, "backup",
			  config && config->backup, "health", describe_health(backend->health),
			  "load", describe_load(backend->load)),
		tally);
}

json_t *status_of_backend(const struct backend *backend)
{
	struct tally tally = tally_of(backend);

	return describe_backend(backend, &tally);
}

struct service_report {
	json_t *backends;
	struct tally tally;
};

static void report_backend(struct service_report *reports, const struct backend *backend)
{
	struct service_report *report = &reports[backend->service->id];
	struct tally tally = tally_of(backend);

	tally_add(&report->tally, &tally);
	if (!backend->config && !tally.active)
		return;
	report->backends = report->backends ?: json_array();
	json_array_append_new(report->backends, describe_backend(backend, &tally));
}

static void report_service(json_t *services, const struct service *service,
			   struct service_report *report, struct tally *total)
{
	const struct lb_service *record = &service->registry->tables->services[service->id];
	struct endpoint listen = tables_endpoint(&service->key.address, service->key.port);

	tally_add_own(&report->tally, record);
	tally_add(total, &report->tally);
	if (!report->backends)
		return;

	json_t *object = with_tally(json_pack("{s:o, s:s, s:s, s:s, s:s, s:b, s:b}", "name",
					      json_text(service->name), "listen",
					      endpoint_text(&listen).text, "protocol",
					      protocol_name(service->key.protocol), "forward",
					      forward_names[record->forward], "scheduler",
					      scheduler_names[record->scheduler], "available",
					      service->available, "removed", !service->config),
				    &report->tally);

	json_object_set_new(object, "backends", report->backends);
	json_array_append_new(services, object);
}

/* In the file's order, and then whatever was removed and still has flows. */
static json_t *describe_services(const struct balancer *balancer, struct tally *total)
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
	tally_add_own(total, &registry->tables->services[0]);
	return services;
}

static json_t *describe_interfaces(const struct network *network)
{
	json_t *names = json_array();

	for (size_t i = 0; i < network->link_count; i++) {
		if (network->links[i].balanced)
			json_array_append_new(names, json_text(network->links[i].name));
	}
	return names;
}

json_t *status_report(const struct balancer *balancer)
{
	const struct tables *tables = &balancer->datapath->tables;
	const struct lb_state *state = tables->state;
	int64_t established = LB_READ(state->established);
	struct tally total = {};
	json_t *services = describe_services(balancer, &total);
	json_t *report = json_pack(
		"{s:s, s:s, s:s, s:o, s:o, s:{s:I, s:I}}", "version", VNFKIT_VERSION, "datapath",
		datapath_names[balancer->config->datapath], "hook",
		hook_names[balancer->config->hook], "interfaces",
		describe_interfaces(balancer->network), "fault", text_or_null(balancer->fault.text),
		"scheduled", "kernel", (json_int_t)tables_stats(tables, 0).flows, "user",
		(json_int_t)state->scheduled_by_user);

	set_count(report, "max_flows", state->max_flows);
	set_count(report, "established", MAX(established, 0));
	set_count(report, "evicted", state->evicted);
	set_count(report, "orphaned_replies", state->orphans);
	if (json_object_set_new(with_tally(report, &total), "services", services) == 0)
		return report;
	json_decref(report);
	return NULL;
}

struct service *status_find_service(const struct balancer *balancer, const char *name,
				    struct error *error)
{
	const struct config *config = balancer->config;
	struct text_suggestion suggestion = { .word = name };

	for (size_t i = 0; i < config->service_count; i++) {
		if (strcasecmp(config->services[i].name, name) == 0)
			return registry_service(balancer->registry, &config->services[i]);
		text_suggest(&suggestion, config->services[i].name);
	}
	if (suggestion.best)
		error_format(error, "no service \"%.100s\"; did you mean \"%s\"?", name,
			     suggestion.best);
	else
		error_format(error, "no service \"%.100s\"; \"lbd status\" lists them", name);
	return NULL;
}

int status_check(const struct balancer *balancer, const json_t *names, struct error *error)
{
	bool any = false;

	if (*balancer->fault.text)
		return error_set(error, EIO, "%s", balancer->fault.text);
	for (size_t i = 0; i < json_array_size(names); i++) {
		const struct service *service = status_find_service(
			balancer, json_string_value(json_array_get(names, i)) ?: "", error);

		if (!service)
			return -ENOENT;
		if (!service->available)
			return error_set(error, EHOSTDOWN,
					 "[service %s] has no backend to take new flows",
					 service->name);
	}
	REGISTRY_FOR_SERVICES(balancer->registry, service)
		any |= service->available;
	return any ? 0 : error_set(error, EHOSTDOWN, "no service has a backend to take new flows");
}
