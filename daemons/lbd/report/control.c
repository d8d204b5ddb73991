// SPDX-License-Identifier: BSD-2-Clause
#include "report/control.h"

#include "report/flows.h"
#include "report/status.h"
#include "common/log.h"

static json_t *run_status(void *balancer, UNUSED const json_t *request, UNUSED struct error *error)
{
	return status_report(balancer);
}

static json_t *run_check(void *balancer, const json_t *request, struct error *error)
{
	return status_check(balancer, json_object_get(request, "services"), error) < 0
		       ? NULL
		       : json_true();
}

static json_t *run_flows(void *context, const json_t *request, struct error *error)
{
	const struct balancer *balancer = context;
	const char *name = json_get_text(request, "service");
	const struct service *only = *name ? status_find_service(balancer, name, error) : NULL;

	if (*name && !only)
		return NULL;
	return flows_page(balancer->registry, only, json_is_true(json_object_get(request, "all")),
			  json_get_uint(request, "cursor"));
}

static json_t *run_reload(void *context, UNUSED const json_t *request, struct error *error)
{
	const struct balancer *balancer = context;

	return loop_reload(balancer->loop, error) < 0 ? NULL : json_true();
}

/* The port may be left out where the address is enough. */
static struct backend *find_backend(const struct balancer *balancer, const json_t *request,
				    struct error *error)
{
	const struct service *service =
		status_find_service(balancer, json_get_text(request, "service"), error);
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

struct control *balancer_listen(struct balancer *balancer, const char *path, struct error *error)
{
	static const struct control_command commands[] = {
		{ "status", run_status },   { "check", run_check },
		{ "flows", run_flows },	    { "reload", run_reload },
		{ "drain", run_drain },	    { "enable", run_enable },
		{ "backend", run_backend }, {},
	};

	return control_listen(loop_base(balancer->loop), path, commands, balancer, error);
}
