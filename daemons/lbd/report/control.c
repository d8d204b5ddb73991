// SPDX-License-Identifier: BSD-2-Clause
#include "report/control.h"

#include "report/flows.h"
#include "report/status.h"
#include "common/text.h"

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
			return error_set(error, EHOSTDOWN,
					 "[service %s] has no backend to take new flows",
					 service->name);
	}
	REGISTRY_FOR_SERVICES(balancer->registry, service)
		any |= service->available;
	return any ? 0 : error_set(error, EHOSTDOWN, "no service has a backend to take new flows");
}

static json_t *run_check(void *balancer, const json_t *request, struct error *error)
{
	return check_services(balancer, json_object_get(request, "services"), error) < 0
		       ? NULL
		       : json_true();
}

static json_t *run_flows(void *context, const json_t *request, struct error *error)
{
	const struct balancer *balancer = context;
	const char *name = json_get_text(request, "service");
	const struct service *only = *name ? find_service(balancer, name, error) : NULL;

	if (*name && !only)
		return NULL;
	return flows_page(balancer->registry, only, json_is_true(json_object_get(request, "all")),
			  json_get_uint(request, "cursor"));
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
		const struct endpoint *endpoint = &service->config->backends[i].endpoint;

		if (address_equal(&endpoint->address, &wanted.address) &&
		    (!wanted.port || wanted.port == endpoint->port)) {
			found = registry_backend(service, endpoint);
			matches++;
		}
	}
	if (matches == 1)
		return found;
	error_format(error,
		     matches ? "[service %s] has several backends at %s: add the port"
			     : "[service %s] has no backend %s; \"lbd status\" lists them",
		     service->name, text);
	return NULL;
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
			 endpoint_text(&backend->endpoint).text, drained ? "draining" : "enabled");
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
	{ "check", run_check },	  { "flows", run_flows },     { "drain", run_drain },
	{ "enable", run_enable }, { "backend", run_backend }, {},
};
