// SPDX-License-Identifier: BSD-2-Clause
#include "report/control.h"

#include "common/text.h"

#define PAGE_FLOWS 2048
#define PAGE_BUCKETS 262144

static struct service *find_service(const struct balancer *balancer, const char *name,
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

static int explain_unavailable(const struct service *service, struct error *error)
{
	if (service->registry->joining)
		return error_set(error, EAGAIN, "lbd is still learning the other balancers' flows");
	if (service->obstacle)
		return error_set(error, EHOSTDOWN, "[service %s]: %s", service->name,
				 service->obstacle);

	const struct backend *first =
		registry_backend(service, &service->config->backends[0].endpoint);
	const char *cause = first->obstacle
				    ?: first->down && first->health
				       ? health_probe_status(first->health)->error
				       : "";

	if (!*cause)
		return error_set(error, EHOSTDOWN, "[service %s] has no backend to take new flows",
				 service->name);
	return error_set(error, EHOSTDOWN, "[service %s] has no backend to take new flows; %s: %s",
			 service->name, registry_backend_name(first).text, cause);
}

/* Fails with the reason unless it can serve: every named service, or with no names, any. */
static int check_services(const struct balancer *balancer, const json_t *names, struct error *error)
{
	bool any = false;

	if (*daemon_fault(balancer->daemon))
		return error_set(error, EIO, "%s", daemon_fault(balancer->daemon));
	for (size_t i = 0; i < json_array_size(names); i++) {
		const struct service *service = find_service(
			balancer, json_string_value(json_array_get(names, i)) ?: "", error);

		if (!service)
			return -ENOENT;
		if (!service->available)
			return explain_unavailable(service, error);
	}
	REGISTRY_FOR_SERVICES(balancer->registry, service)
		any |= service->available;
	if (any)
		return 0;
	explain_unavailable(registry_service(balancer->registry, &balancer->config->services[0]),
			    error);
	return error_prefix(error, EHOSTDOWN, "no service can take new flows");
}

static json_t *run_check(void *balancer, const json_t *request, struct error *error)
{
	return check_services(balancer, json_object_get(request, "services"), error) < 0
		       ? NULL
		       : json_true();
}

static const char *const state_names[] = {
	[LB_FLOW_CLOSED] = "closed",
	[LB_FLOW_OPENING] = "opening",
	[LB_FLOW_ANSWERED] = "answered",
	[LB_FLOW_ESTABLISHED] = "established",
	[LB_FLOW_CLIENT_CLOSED] = "client_closed",
	[LB_FLOW_BACKEND_CLOSED] = "backend_closed",
};

static json_int_t seconds_between(uint64_t from, uint64_t to)
{
	return to > from ? (to - from) / LB_SECONDS(1) : 0;
}

static json_t *describe_flow(const struct lb_flow *flow, const struct backend *backend,
			     uint64_t word, uint64_t now)
{
	const struct service *service = backend->service;
	struct endpoint client = tables_endpoint(&flow->client, flow->client_port);
	struct endpoint source = tables_endpoint(&flow->source, flow->source_port);
	struct endpoint listen = tables_endpoint(&service->key.address, service->key.port);

	return json_pack("{s:o, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:I, s:I}", "service",
			 json_text(service->name), "protocol", protocol_name(service->key.protocol),
			 "client", endpoint_text(&client).text, "listen",
			 endpoint_text(&listen).text, "source", endpoint_text(&source).text,
			 "backend", registry_backend_name(backend).text, "forward",
			 forward_names[flow->forward], "state", state_names[lb_word_state(word)],
			 "age_seconds", seconds_between(flow->opened, now), "expires_seconds",
			 seconds_between(now, lb_word_deadline(word)));
}

/*
 * A page at a time, so that a million flows stall nothing. The first cursor is 0, and so is the one
 * after the last page. `only` may be NULL. Closed flows are left out unless `all`.
 */
static json_t *flows_page(const struct registry *registry, const struct service *only, bool all,
			  uint32_t cursor)
{
	uint32_t count = registry->tables->state->bucket_count;
	uint32_t end = MIN((uint64_t)cursor + PAGE_BUCKETS, count);
	uint64_t now = lb_now_exact();
	json_t *flows = json_array();

	for (; cursor < end && json_array_size(flows) < PAGE_FLOWS; cursor++) {
		struct lb_bucket *bucket = &registry->tables->buckets[cursor];

		for (int way = 0; way < LB_WAYS; way++) {
			uint64_t word = LB_READ(bucket->words[way]);

			if (!lb_word_is_live(word, now) ||
			    (!all && lb_word_state(word) == LB_FLOW_CLOSED))
				continue;

			struct lb_flow flow = *lb_record_after(bucket, way, word);
			const struct backend *backend = registry->backends[flow.backend];

			if (backend && (!only || backend->service == only))
				json_array_append_new(flows,
						      describe_flow(&flow, backend, word, now));
		}
	}
	return json_pack("{s:o, s:I}", "flows", flows, "next",
			 (json_int_t)(cursor < count ? cursor : 0));
}

static json_t *run_flows(void *context, const json_t *request, struct error *error)
{
	const struct balancer *balancer = context;
	const char *name = json_get_text(request, "service");
	const struct service *only = *name ? find_service(balancer, name, error) : NULL;

	if (*name && !only)
		return NULL;
	return flows_page(balancer->registry, only, json_get_bool(request, "all"),
			  json_get_uint(request, "cursor"));
}

/* A prefix or an address, or one client's address and port. */
static int parse_client(const char *text, struct prefix *prefix, uint16_t *port,
			struct error *error)
{
	struct endpoint endpoint = {};
	int result = strchr(text, '/') ? prefix_parse(text, prefix, error)
				       : endpoint_parse(text, true, &endpoint, error);

	if (!strchr(text, '/'))
		*prefix = (struct prefix){ endpoint.address,
					   8 * address_raw_size(&endpoint.address) };
	*port = endpoint.port;
	return result;
}

/* In pages too. A closed flow goes as well, since under dsr it still forwards. */
static json_t *run_kill(void *context, const json_t *request, struct error *error)
{
	const struct balancer *balancer = context;
	const struct tables *tables = balancer->registry->tables;
	const char *name = json_get_text(request, "service");
	const struct service *only = *name ? find_service(balancer, name, error) : NULL;
	uint32_t cursor = json_get_uint(request, "cursor"), count = tables->state->bucket_count;
	uint32_t end = MIN((uint64_t)cursor + PAGE_BUCKETS, count), ended = 0;
	uint64_t now = lb_now_exact();
	struct prefix prefix;
	uint16_t port;

	if ((*name && !only) ||
	    parse_client(json_get_text(request, "client"), &prefix, &port, error))
		return NULL;
	for (; cursor < end && ended < PAGE_FLOWS; cursor++) {
		for (uint32_t way = 0; way < LB_WAYS; way++) {
			uint64_t word = LB_READ(tables->buckets[cursor].words[way]);

			if (!lb_word_is_live(word, now))
				continue;

			struct lb_flow flow = *lb_record_after(&tables->buckets[cursor], way, word);
			struct endpoint client = tables_endpoint(&flow.client, flow.client_port);

			if ((!only || tables->backends[flow.backend].service == only->id) &&
			    (!port || port == client.port) &&
			    prefix_holds(&prefix, &client.address) &&
			    flow_gc_end(&balancer->gc, tables, cursor * LB_WAYS + way, &flow, word))
				ended += lb_word_state(word) != LB_FLOW_CLOSED;
		}
	}
	return json_pack("{s:I, s:I}", "ended", (json_int_t)ended, "next",
			 (json_int_t)(cursor < count ? cursor : 0));
}

/* The port may be left out where the address is enough. */
static struct backend *find_backend(const struct balancer *balancer, const json_t *request,
				    struct error *error)
{
	const struct service *service =
		find_service(balancer, json_get_text(request, "service"), error);
	const char *text = json_get_text(request, "backend");
	struct backend *found = NULL;
	struct endpoint wanted;
	size_t matches = 0;

	if (!service || endpoint_parse(text, true, &wanted, error) < 0)
		return NULL;
	for (size_t i = 0; i < service->config->backend_count; i++) {
		const struct endpoint *endpoint = &service->config->backends[i].named;

		if (address_equal(&endpoint->address, &wanted.address) &&
		    (!wanted.port || wanted.port == endpoint->port)) {
			found = registry_backend(service, &service->config->backends[i].endpoint);
			matches++;
		}
	}
	if (matches == 1)
		return found;
	return error_null(error,
			  matches ? "[service %s] has several backends at %s: add the port"
				  : "[service %s] has no backend %s; \"lbd status\" lists them",
			  service->name, text);
}

static json_t *set_drained(struct balancer *balancer, const json_t *request, bool drained,
			   struct error *error)
{
	struct backend *backend = find_backend(balancer, request, error);

	if (!backend)
		return NULL;
	if (backend->drained != drained) {
		backend->drained = drained;
		backend->ramp_start_ns = drained ? 0 : units_now_ns();
		balancer_update_weights(balancer);
		log_info("[service %s]: backend %s is %s", backend->service->name,
			 registry_backend_name(backend).text, drained ? "draining" : "enabled");
	}
	return status_of_backend(backend);
}

static json_t *run_drain(void *balancer, const json_t *request, struct error *error)
{
	return set_drained(balancer, request, true, error);
}

static json_t *run_enable(void *balancer, const json_t *request, struct error *error)
{
	return set_drained(balancer, request, false, error);
}

static json_t *run_backend(void *balancer, const json_t *request, struct error *error)
{
	const struct backend *backend = find_backend(balancer, request, error);

	return backend ? status_of_backend(backend) : NULL;
}

const struct daemon_command control_commands[] = {
	{ "check", run_check },
	{ "flows", run_flows },
	{ "drain", run_drain },
	{ "enable", run_enable },
	{ "backend", run_backend },
	{ "kill", run_kill },
	{},
};
