// SPDX-License-Identifier: BSD-2-Clause
#include "act/pool_plan.h"

#include "config/edits.h"
#include "common/array.h"
#include "common/text.h"

/* The making of one service's list. */
struct draft {
	struct pool_plan *plan;
	const struct pool_sources *sources;
	const struct service_config *service;
	const json_t *edits;
	json_t *kept_edits;
	json_t *taken; /* a key for each endpoint in the list */
	struct backend_list list;
	size_t room; /* that the limits leave for the list */
	bool pending;
};

/* What has become of one line that is a name. */
struct outcome {
	json_t *addresses;
	struct error fault; /* the first */
	bool pending;
};

static int add(struct draft *draft, const struct backend_config *backend)
{
	return backend_list_add(&draft->list, backend) &&
			       json_object_set_new(draft->taken, backend_name(backend).text,
						   json_true()) == 0
		       ? 0
		       : -ENOMEM;
}

static bool is_taken(const struct draft *draft, const struct backend_config *backend)
{
	return json_object_get(draft->taken, backend_name(backend).text);
}

static int check_resolved(const struct draft *draft, struct backend_config *backend,
			  struct error *error)
{
	if (keys_check_unicast(&backend->named.address, error) < 0 ||
	    backend_fit(draft->service, backend, &(struct backend_list){}, error) < 0)
		return -EINVAL;
	if (!is_taken(draft, backend) && draft->list.count >= draft->room)
		return error_set(
			error, E2BIG,
			"some are left out, past the limit of %d backends in a service or %d in all",
			LB_SERVICE_BACKENDS_MAX, LB_BACKENDS_MAX);
	return 0;
}

/* An address that an earlier line gave stays as that line has it. */
static int add_resolved(struct draft *draft, struct backend_config backend,
			const struct address *address, struct outcome *outcome)
{
	struct error fault;

	backend.kind = BACKEND_ADDRESS;
	backend.named.address = *address;
	if (check_resolved(draft, &backend, &fault) < 0) {
		if (!*outcome->fault.text)
			outcome->fault = fault;
		return 0;
	}
	json_array_append_new(outcome->addresses, json_string(backend_name(&backend).text));
	if (is_taken(draft, &backend))
		return 0;
	return edits_apply_weight(draft->edits, &backend, draft->kept_edits)
		       ?: add(draft, &backend);
}

static void note_answer(struct outcome *outcome, const char *name, const struct dns_answer *answer)
{
	outcome->pending |= answer->pending;
	if (answer->fault && !*outcome->fault.text)
		error_format(&outcome->fault, "%s: %s", name, answer->fault);
}

/* A server with addresses of both versions must count once, so the second version is a fallback. */
static const struct dns_answer *find_addresses(const struct draft *draft, const char *host,
					       typeof(resolver_get) *get)
{
	const struct service_config *service = draft->service;
	const struct address *model =
		service->source_count ? service->sources : &service->listen.address;
	bool v4 = address_is_any(model) || address_family(model) == AF_INET;
	const struct dns_answer *first = get(draft->sources->resolver, host, v4 ? DNS_A : DNS_AAAA);

	if (!first || first->records.count || first->pending ||
	    !backends_may_be_of(service, v4 ? AF_INET6 : AF_INET))
		return first;
	return get(draft->sources->resolver, host, v4 ? DNS_AAAA : DNS_A);
}

static int add_host(struct draft *draft, struct backend_config backend, typeof(resolver_get) *get,
		    struct outcome *outcome)
{
	const struct dns_answer *answer = find_addresses(draft, backend.host, get);
	char host[HOST_NAME_BYTES_MAX + 2];
	int length = snprintf(host, sizeof(host), "%s", backend.host), result = 0;

	if (!answer)
		return -ENOMEM;
	if (host[length - 1] == '.')
		host[length - 1] = '\0';
	backend.host = host;
	note_answer(outcome, host, answer);
	ARRAY_FOREACH(record, answer->records.items, answer->records.count)
		result = result ?: add_resolved(draft, backend, &record->address, outcome);
	return result;
}

static int add_srv(struct draft *draft, const struct backend_config *line, struct outcome *outcome)
{
	const struct dns_answer *answer =
		resolver_get(draft->sources->resolver, line->host, DNS_SRV);
	uint16_t best = UINT16_MAX;
	int result = 0;

	if (!answer)
		return -ENOMEM;
	note_answer(outcome, line->host, answer);
	ARRAY_FOREACH(record, answer->records.items, answer->records.count)
		best = MIN(best, record->priority);
	ARRAY_FOREACH(record, answer->records.items, answer->records.count) {
		struct backend_config backend = *line;

		backend.host = record->host;
		backend.named.port = record->port;
		/* In an SRV record 0 is the least share, and not none. */
		backend.weight = line->weighted ? line->weight : MAX(record->weight, 1U);
		backend.backup |= record->priority > best;
		backend.backup_rank += record->priority - best;
		result = result ?: add_host(draft, backend, resolver_get_target, outcome);
	}
	return result;
}

static int add_name(struct draft *draft, const struct backend_config *line)
{
	json_auto_t *addresses = json_array();
	struct outcome outcome = { .addresses = addresses };
	int result = line->kind == BACKEND_SRV ? add_srv(draft, line, &outcome)
					       : add_host(draft, *line, resolver_get, &outcome);

	draft->pending |= outcome.pending;
	if (json_array_append_new(
		    draft->plan->names,
		    json_pack("{s:o, s:s, s:O, s:b, s:o}", "service",
			      json_text(draft->service->name), "name", backend_name(line).text,
			      "addresses", addresses, "pending", outcome.pending, "fault",
			      json_text(*outcome.fault.text ? outcome.fault.text : NULL))) < 0)
		return -ENOMEM;
	return result;
}

static bool is_ready(const struct backend *backend)
{
	return backend && backend->config && !backend->unproven && !backend->down &&
	       !backend->drained && !backend->obstacle;
}

/* Whether none of the list can take flows yet, but one soon may. */
static bool is_worth_waiting(const struct draft *draft, const struct service *in_force)
{
	bool soon = draft->pending;

	ARRAY_FOREACH(wanted, draft->list.items, draft->list.count) {
		const struct backend *backend = registry_backend(in_force, &wanted->endpoint);
		bool is_new = !backend || !backend->config;

		if (wanted->backup || !wanted->weight)
			continue;
		if (is_ready(backend) || (is_new && draft->service->check == CHECK_NONE))
			return false;
		soon |= is_new || backend->unproven;
	}
	return soon;
}

static int keep_leaving(struct draft *draft, const struct service *in_force)
{
	uint64_t now_ns = draft->sources->now_ns;
	struct error ignored;

	if (draft->service == draft->sources->abrupt || !is_worth_waiting(draft, in_force))
		return 0;
	ARRAY_FOREACH(old, in_force->config->backends, in_force->config->backend_count) {
		struct backend_config leaving = *old;

		leaving.leaving_ns = old->leaving_ns ?: now_ns;
		if (is_taken(draft, old) || !is_ready(registry_backend(in_force, &old->endpoint)) ||
		    now_ns - leaving.leaving_ns >= POOL_HANDOVER_NS ||
		    draft->list.count >= draft->room ||
		    backend_fit(draft->service, &leaving, &draft->list, &ignored) < 0)
			continue;
		leaving.endpoint = leaving.previous = old->endpoint;
		draft->plan->handing_over = true;
		if (add(draft, &leaving) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Where a published port leads is not found anew. */
static void keep_endpoints(struct draft *draft)
{
	ARRAY_FOREACH(old, draft->service->backends, draft->service->backend_count) {
		if (endpoint_equal(&old->named, &old->endpoint))
			continue;
		ARRAY_FOREACH(backend, draft->list.items, draft->list.count) {
			if (endpoint_equal(&backend->named, &old->named))
				backend->endpoint = backend->previous = old->endpoint;
		}
	}
}

static bool has_names(const struct backend_list *lines)
{
	ARRAY_FOREACH(line, lines->items, lines->count) {
		if (line->kind != BACKEND_ADDRESS)
			return true;
	}
	return false;
}

static int fill(struct draft *draft)
{
	const struct registry *registry = draft->sources->registry;
	const struct service *in_force =
		registry ? registry_service(registry, draft->service) : NULL;
	CLEAR(backend_list_clear) struct backend_list lines = {};
	int result = edits_apply_lines(draft->edits, draft->service, &lines, draft->kept_edits);

	ARRAY_FOREACH(line, lines.items, lines.count) {
		if (!result && line->kind == BACKEND_ADDRESS)
			result = draft->list.count < draft->room ? add(draft, line) : -E2BIG;
	}
	ARRAY_FOREACH(line, lines.items, lines.count) {
		if (!result && line->kind != BACKEND_ADDRESS)
			result = add_name(draft, line);
	}
	keep_endpoints(draft);
	if (!result && has_names(&lines) && in_force && in_force->config)
		result = keep_leaving(draft, in_force);
	return result;
}

static bool differs(const struct service_config *service, const struct backend_list *list)
{
	if (service->backend_count != list->count)
		return true;
	for (size_t i = 0; i < list->count; i++) {
		const struct backend_config *a = &service->backends[i], *b = &list->items[i];

		if (strcmp(backend_line(a).text, backend_line(b).text) != 0 ||
		    strcmp(a->host ?: "", b->host ?: "") != 0 || a->backup_rank != b->backup_rank ||
		    a->leaving_ns != b->leaving_ns)
			return true;
	}
	return false;
}

/* `total` counts the backends of all services, and is kept up to date. */
static int plan_service(struct pool_plan *plan, const struct config *config, size_t index,
			const struct pool_sources *sources, size_t *total)
{
	const struct service_config *service = &config->services[index];
	size_t others = *total - service->backend_count;
	json_auto_t *kept = json_object();
	json_auto_t *taken = json_object();
	struct draft draft = { plan,
			       sources,
			       service,
			       edits_of(sources->edits, service),
			       kept,
			       taken,
			       .room = MIN(LB_SERVICE_BACKENDS_MAX, LB_BACKENDS_MAX - others) };
	int result = kept && taken ? fill(&draft) : -ENOMEM;

	plan->pending |= draft.pending;
	*total = others + draft.list.count;
	result = result ?: edits_replace(plan->edits, service, json_incref(kept));
	if (!result && differs(service, &draft.list)) {
		struct pool_change *change =
			array_append(&plan->changes, &plan->change_count, sizeof(*change));

		if (change) {
			*change = (struct pool_change){ index, draft.list };
			return 0;
		}
		result = -ENOMEM;
	}
	backend_list_clear(&draft.list);
	return result;
}

int pool_plan_make(struct pool_plan *plan, const struct config *config,
		   const struct pool_sources *sources, struct error *error)
{
	size_t total = config->backend_count;

	plan->edits = json_object();
	plan->names = json_array();
	resolver_begin(sources->resolver);
	for (size_t i = 0; i < config->service_count; i++) {
		const struct service_config *service = &config->services[i];

		if (!edits_of(sources->edits, service) &&
		    !edits_of(sources->earlier_edits, service) &&
		    !has_names(&(struct backend_list){ service->lines, service->line_count }))
			continue;

		int result = plan_service(plan, config, i, sources, &total);

		if (result == -E2BIG)
			return error_set(
				error, E2BIG,
				"[service %s]: with those of \"lbd add\", more than the limit of %d backends in a service or %d in all",
				service->name, LB_SERVICE_BACKENDS_MAX, LB_BACKENDS_MAX);
		if (result < 0)
			return error_no_memory(error);
	}
	return 0;
}

void pool_plan_clear(struct pool_plan *plan)
{
	ARRAY_FOREACH(change, plan->changes, plan->change_count)
		backend_list_clear(&change->backends);
	free(plan->changes);
	json_decref(plan->edits);
	json_decref(plan->names);
	*plan = (struct pool_plan){};
}

void pool_plan_swap(struct pool_plan *plan, struct config *config)
{
	ARRAY_FOREACH(change, plan->changes, plan->change_count) {
		struct service_config *service = &config->services[change->service];
		struct backend_list own = { service->backends, service->backend_count };

		service->backends = change->backends.items;
		service->backend_count = change->backends.count;
		config->backend_count = config->backend_count - own.count + service->backend_count;
		change->backends = own;
	}
}
