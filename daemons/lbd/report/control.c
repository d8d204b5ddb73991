// SPDX-License-Identifier: BSD-2-Clause
#include "report/control.h"

#include "act/flow_walk.h"
#include "common/text.h"

struct service *control_find_service(const struct balancer *balancer, const char *name,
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

static int explain_empty(const struct pool *pool, const struct service *service,
			 struct error *error)
{
	const json_t *name;
	size_t index;

	json_array_foreach(pool->names, index, name) {
		if (*json_get_text(name, "fault") &&
		    strcmp(json_get_text(name, "service"), service->name) == 0)
			return error_set(error, EHOSTDOWN, "[service %s] has no backend; %s",
					 service->name, json_get_text(name, "fault"));
	}
	return error_set(error, EHOSTDOWN, "[service %s] has no backend yet", service->name);
}

static int explain_unavailable(const struct pool *pool, const struct service *service,
			       struct error *error)
{
	if (service->registry->joining)
		return error_set(error, EAGAIN, "lbd is still learning the other balancers' flows");
	if (service->obstacle)
		return error_set(error, EHOSTDOWN, "[service %s]: %s", service->name,
				 service->obstacle);
	if (!service->config->backend_count)
		return explain_empty(pool, service, error);

	const struct backend *first =
		registry_backend(service, &service->config->backends[0].endpoint);
	const char *cause = first->obstacle
				    ?: first->down && first->health
				       ? health_probe_status(first->health)->error
				       : "";

	if (!*cause && registry_is_shunned(first))
		cause = "it has failed the last clients";
	if (!*cause)
		return error_set(error, EHOSTDOWN, "[service %s] has no backend to take new flows",
				 service->name);
	return error_set(error, EHOSTDOWN, "[service %s] has no backend to take new flows; %s: %s",
			 service->name, registry_backend_name(first).text, cause);
}

/* With no check to go by, the clients' own failures must do. */
static bool is_serving(const struct service *service)
{
	if (!service->available || service->config->check == CHECK_ON)
		return service->available;
	for (size_t i = 0; i < service->config->backend_count; i++) {
		const struct backend *backend =
			registry_backend(service, &service->config->backends[i].endpoint);

		if ((backend->weight > 0 || backend->config->backup) &&
		    !registry_is_shunned(backend))
			return true;
	}
	return false;
}

/* Fails with the reason unless it can serve: every named service, or with no names, any. */
static int check_services(const struct balancer *balancer, const json_t *names, struct error *error)
{
	bool any = false;

	if (*daemon_fault(balancer->daemon))
		return error_set(error, EIO, "%s", daemon_fault(balancer->daemon));
	for (size_t i = 0; i < json_array_size(names); i++) {
		const struct service *service = control_find_service(
			balancer, json_string_value(json_array_get(names, i)) ?: "", error);

		if (!service)
			return -ENOENT;
		if (!is_serving(service))
			return explain_unavailable(&balancer->pool, service, error);
	}
	REGISTRY_FOR_SERVICES(balancer->registry, service)
		any = any || is_serving(service);
	if (any)
		return 0;
	explain_unavailable(&balancer->pool,
			    registry_service(balancer->registry, &balancer->config->services[0]),
			    error);
	return error_prefix(error, EHOSTDOWN, "no service can take new flows");
}

json_t *control_check(void *balancer, const json_t *request, struct error *error)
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
	const struct tables *tables = service->registry->tables;
	struct endpoint client = tables_endpoint(&flow->client, flow->client_port);
	struct endpoint source = tables_endpoint(&flow->source, flow->source_port);
	struct endpoint listen = tables_flow_service(tables, flow);

	return json_pack("{s:o, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:I, s:I, s:b}", "service",
			 json_text(service->name), "protocol",
			 protocol_name(tables_flow_protocol(tables, flow)), "client",
			 endpoint_text(&client).text, "listen", endpoint_text(&listen).text,
			 "source", endpoint_text(&source).text, "backend",
			 registry_backend_name(backend).text, "forward",
			 forward_names[flow->forward], "state", state_names[lb_word_state(word)],
			 "age_seconds", seconds_between(flow->opened, now), "expires_seconds",
			 seconds_between(now, lb_word_deadline(word)), "copy", flow->origin != 0);
}

/* A page of `flows` or of `kill`. */
struct page {
	struct balancer *balancer;
	const struct service *only; /* or NULL */
	uint64_t now;

	bool all; /* closed flows too */
	json_t *flows;

	struct prefix client;
	uint16_t port; /* or 0 */
	uint32_t ended;
};

static int open_page(struct page *page, const json_t *request, struct error *error)
{
	const char *name = json_get_text(request, "service");

	page->now = lb_now_exact();
	page->only = *name ? control_find_service(page->balancer, name, error) : NULL;
	return *name && !page->only ? -ENOENT : 0;
}

static json_int_t walk_page(struct page *page, const json_t *request, flow_visit_fn *visit)
{
	return flow_walk(page->balancer->registry->tables, json_get_uint(request, "cursor"),
			 page->now, visit, page);
}

/* The flow's backend, if the flow belongs on the page. */
static const struct backend *backend_on(const struct page *page, const struct lb_flow *flow)
{
	const struct backend *backend = page->balancer->registry->backends[flow->backend];

	return backend && (!page->only || backend->service == page->only) ? backend : NULL;
}

static bool list_flow(void *context, UNUSED uint32_t number, const struct lb_flow *flow,
		      uint64_t word)
{
	struct page *page = context;
	const struct backend *backend = backend_on(page, flow);

	if (!backend || (!page->all && lb_word_state(word) == LB_FLOW_CLOSED))
		return false;
	return json_array_append_new(page->flows, describe_flow(flow, backend, word, page->now)) ==
	       0;
}

json_t *control_flows(void *balancer, const json_t *request, struct error *error)
{
	struct page page = { balancer, .all = json_get_bool(request, "all") };

	if (open_page(&page, request, error) < 0)
		return NULL;
	page.flows = json_array();
	return json_pack("{s:o, s:I}", "flows", page.flows, "next",
			 walk_page(&page, request, list_flow));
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

/* A closed flow goes as well, since under dsr, and for UDP, it still forwards. */
static bool kill_flow(void *context, uint32_t number, const struct lb_flow *flow, uint64_t word)
{
	struct page *page = context;
	struct endpoint client = tables_endpoint(&flow->client, flow->client_port);

	if (!backend_on(page, flow) || (page->port && page->port != client.port) ||
	    !prefix_holds(&page->client, &client.address) ||
	    !flow_gc_end(&page->balancer->gc, page->balancer->registry, number, flow, word,
			 LB_END_KILLED))
		return false;
	page->ended += lb_word_state(word) != LB_FLOW_CLOSED ||
		       tables_flow_protocol(page->balancer->registry->tables, flow) == IPPROTO_UDP;
	return true;
}

json_t *control_kill(void *balancer, const json_t *request, struct error *error)
{
	struct page page = { .balancer = balancer };

	if (open_page(&page, request, error) < 0 ||
	    parse_client(json_get_text(request, "client"), &page.client, &page.port, error))
		return NULL;

	json_int_t next = walk_page(&page, request, kill_flow);

	return json_pack("{s:I, s:I}", "ended", (json_int_t)page.ended, "next", next);
}
