// SPDX-License-Identifier: BSD-2-Clause
#include "report/backend_commands.h"

#include "config/edits.h"
#include "common/array.h"
#include "common/text.h"

/* A request about a backend, and what the service has in force. */
struct subject {
	const struct service *service;
	struct backend_config wanted;
	struct backend_list lines;
	json_t *edits; /* a copy of the service's, to change */
};

static void subject_clear(struct subject *subject)
{
	backend_clear(&subject->wanted);
	backend_list_clear(&subject->lines);
	json_decref(subject->edits);
}

static int subject_read(struct subject *subject, const struct balancer *balancer,
			const json_t *request, struct error *error)
{
	CLEANUP(free) char *text = strdup(json_get_text(request, "backend"));

	subject->service = control_find_service(balancer, json_get_text(request, "service"), error);
	if (!subject->service)
		return -ENOENT;

	const json_t *own = edits_of(balancer->pool.edits, subject->service->config);
	json_auto_t *ignored = json_object();

	subject->edits = own ? json_deep_copy(own) : json_object();
	if (!text || !subject->edits ||
	    edits_apply_lines(own, subject->service->config, &subject->lines, ignored) < 0)
		return error_no_memory(error);
	return backend_parse(text_trim(text), &subject->wanted, error);
}

/* A backend that DNS gave goes by its host's name too. */
static bool matches(const struct backend_config *wanted, const struct backend_config *item)
{
	if (wanted->named.port && wanted->named.port != item->named.port)
		return false;
	if (wanted->kind == BACKEND_ADDRESS)
		return item->kind == BACKEND_ADDRESS &&
		       address_equal(&wanted->named.address, &item->named.address);
	return item->host && (wanted->kind == BACKEND_SRV) == (item->kind == BACKEND_SRV) &&
	       strcmp(wanted->host, item->host) == 0;
}

/* Fails with -ENOENT for none, and -ENOTUNIQ for several. */
static int find_among(const struct subject *subject, struct backend_config *items, size_t count,
		      struct backend_config **found, struct error *error)
{
	const struct backend_config *wanted = &subject->wanted;
	size_t seen = 0;

	ARRAY_FOREACH(item, items, count) {
		if (!matches(wanted, item))
			continue;
		*found = item;
		if (item->kind == wanted->kind && item->named.port == wanted->named.port)
			return 0;
		seen++;
	}
	if (seen > 1)
		return error_set(error, ENOTUNIQ, "[service %s] has several backends at %s: %s",
				 subject->service->name, backend_name(wanted).text,
				 (*found)->kind == wanted->kind ? "add the port"
								: "give one's address and port");
	if (!seen)
		return error_set(error, ENOENT,
				 "[service %s] has no backend %s; \"lbd status\" lists them",
				 subject->service->name, backend_name(wanted).text);
	return 0;
}

static int find_line(const struct subject *subject, struct backend_config **found,
		     struct error *error)
{
	return find_among(subject, subject->lines.items, subject->lines.count, found, error);
}

static int find_in_force(const struct subject *subject, struct backend_config **found,
			 struct error *error)
{
	const struct service_config *service = subject->service->config;

	return find_among(subject, service->backends, service->backend_count, found, error);
}

/* The port may be left out where the rest is enough. */
static struct backend *find_backend(const struct balancer *balancer, const json_t *request,
				    struct error *error)
{
	CLEAR(subject_clear) struct subject subject = {};
	struct backend_config *found = NULL;

	if (subject_read(&subject, balancer, request, error) < 0)
		return NULL;
	if (subject.wanted.kind == BACKEND_SRV)
		return error_null(
			error,
			"%s stands for several backends: give one's address, or set the weight of all to 0",
			backend_name(&subject.wanted).text);
	return find_in_force(&subject, &found, error) < 0
		       ? NULL
		       : registry_backend(subject.service, &found->endpoint);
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

json_t *commands_drain(void *balancer, const json_t *request, struct error *error)
{
	return set_drained(balancer, request, true, error);
}

json_t *commands_enable(void *balancer, const json_t *request, struct error *error)
{
	return set_drained(balancer, request, false, error);
}

json_t *commands_backend(void *balancer, const json_t *request, struct error *error)
{
	const struct backend *backend = find_backend(balancer, request, error);

	return backend ? status_of_backend(backend) : NULL;
}

static const json_t *find_name(const struct pool *pool, const struct service *service,
			       const char *name)
{
	const json_t *item;
	size_t index;

	json_array_foreach(pool->names, index, item) {
		if (strcmp(json_get_text(item, "name"), name) == 0 &&
		    strcmp(json_get_text(item, "service"), service->name) == 0)
			return item;
	}
	return NULL;
}

static json_t *describe(const struct balancer *balancer, const struct service *service,
			const char *name)
{
	const json_t *resolved = find_name(&balancer->pool, service, name), *address;
	json_auto_t *own = json_pack("{s:b}", name, true);
	json_t *backends = json_array();
	size_t index;

	json_array_foreach(json_object_get(resolved, "addresses"), index, address)
		json_object_set_new(own, json_string_value(address), json_true());
	ARRAY_FOREACH(backend, service->config->backends, service->config->backend_count) {
		if (json_object_get(own, backend_name(backend).text))
			json_array_append_new(backends, status_of_backend(registry_backend(
								service, &backend->endpoint)));
	}
	return json_pack("{s:o, s:s, s:b, s:O?, s:o}", "service", json_text(service->name),
			 "backend", name, "pending", json_get_bool(resolved, "pending"), "fault",
			 json_object_get(resolved, "fault"), "backends", backends);
}

/* Puts the subject's edits in force. `changed` may be one of the backends that this frees. */
static json_t *commit(struct balancer *balancer, const struct subject *subject,
		      const struct backend_config *changed, bool removes, struct error *error)
{
	const struct service_config *service = subject->service->config;
	struct line_text name = backend_name(changed), line = backend_line(changed);
	json_auto_t *edits = json_copy(balancer->pool.edits);

	if (!edits || edits_replace(edits, service, json_incref(subject->edits)) < 0)
		return error_null(error, "out of memory");
	if (balancer_set_backends(balancer, edits, removes ? service : NULL, error) < 0)
		return NULL;
	log_info("[service %s]: by command, %s %s", service->name,
		 removes ? "removed" : "backend =", removes ? name.text : line.text);
	return describe(balancer, subject->service, name.text);
}

static json_t *commit_line(struct balancer *balancer, const struct subject *subject,
			   const struct backend_config *line, bool present, struct error *error)
{
	if (edits_set_line(subject->edits, subject->service->config, line, present) < 0)
		return error_null(error, "out of memory");
	return commit(balancer, subject, line, !present, error);
}

json_t *commands_add(void *balancer, const json_t *request, struct error *error)
{
	CLEAR(subject_clear) struct subject subject = {};

	if (subject_read(&subject, balancer, request, error) < 0)
		return NULL;
	if (subject.lines.count >= LB_SERVICE_BACKENDS_MAX)
		return error_null(error, "[service %s] has its limit of %d backends",
				  subject.service->name, LB_SERVICE_BACKENDS_MAX);
	if (backend_fit(subject.service->config, &subject.wanted, &subject.lines, error) < 0) {
		error_format_prefix(error, "[service %s]", subject.service->name);
		return NULL;
	}
	return commit_line(balancer, &subject, &subject.wanted, true, error);
}

json_t *commands_remove(void *balancer, const json_t *request, struct error *error)
{
	CLEAR(subject_clear) struct subject subject = {};
	struct backend_config *found = NULL;
	int result = subject_read(&subject, balancer, request, error);

	if (result < 0)
		return NULL;
	result = find_line(&subject, &found, error);
	if (result == -ENOENT && find_in_force(&subject, &found, error) == 0)
		error_format(
			error,
			"[service %s] has %s from DNS, which would bring it back: drain it, or remove its name",
			subject.service->name, backend_name(found).text);
	return result < 0 ? NULL : commit_line(balancer, &subject, found, false, error);
}

json_t *commands_weight(void *balancer, const json_t *request, struct error *error)
{
	CLEAR(subject_clear) struct subject subject = {};
	struct backend_config *found = NULL;
	uint64_t weight;

	if (subject_read(&subject, balancer, request, error) < 0)
		return NULL;
	if (units_parse_uint(json_get_text(request, "weight"), 0, CONFIG_WEIGHT_MAX, &weight,
			     error) < 0) {
		error_format_prefix(error, "weight");
		return NULL;
	}

	int result = find_line(&subject, &found, error);

	if (result == -ENOENT)
		result = find_in_force(&subject, &found, error) ?: 1;
	if (result < 0)
		return NULL;

	struct backend_config changed = *found;

	changed.weight = weight;
	changed.weighted = true;
	if (result == 0)
		return commit_line(balancer, &subject, &changed, true, error);
	if (edits_set_weight(subject.edits, &changed, weight) < 0)
		return error_null(error, "out of memory");
	return commit(balancer, &subject, &changed, false, error);
}

/* Whoever hears that a backend is up may send it traffic before the next tick. */
static void catch_up(struct balancer *balancer)
{
	if (balancer->registry->weights_stale)
		balancer_update_weights(balancer);
}

json_t *commands_line(void *balancer, const json_t *request, struct error *error)
{
	CLEAR(subject_clear) struct subject subject = {};
	struct backend_config *found = NULL;

	if (subject_read(&subject, balancer, request, error) < 0 ||
	    find_line(&subject, &found, error) < 0)
		return NULL;
	catch_up(balancer);
	return describe(balancer, subject.service, backend_name(found).text);
}

static json_t *describe_edits(const struct balancer *balancer, const struct service_config *only)
{
	json_t *changes = json_array(), *edit;
	const char *key;

	ARRAY_FOREACH(service, balancer->config->services, balancer->config->service_count) {
		json_t *own =
			only && only != service ? NULL : edits_of(balancer->pool.edits, service);

		json_object_foreach(own, key, edit) {
			const char *file = json_get_text(edit, "file"),
				   *line = json_get_text(edit, "line");
			struct line_text weighted = {};

			text_append(weighted.text, sizeof(weighted.text), "%s weight=%u",
				    json_get_text(edit, "backend"),
				    (unsigned int)json_get_uint(edit, "weight"));
			json_array_append_new(changes,
					      json_pack("{s:o, s:s, s:s, s:s?}", "service",
							json_text(service->name), "backend",
							json_get_text(edit, "backend"), "change",
							*file && !*line	  ? "removed"
							: *line && !*file ? "added"
									  : "changed",
							"line",
							*line	? line
							: *file ? NULL
								: weighted.text));
		}
	}
	return changes;
}

json_t *commands_revert(void *context, const json_t *request, struct error *error)
{
	struct balancer *balancer = context;
	const char *name = json_get_text(request, "service");
	const struct service *service = *name ? control_find_service(balancer, name, error) : NULL;

	if (*name && !service)
		return NULL;

	json_auto_t *undone = describe_edits(balancer, service ? service->config : NULL);
	json_auto_t *edits = service ? json_copy(balancer->pool.edits) : json_object();

	if (service)
		edits_replace(edits, service->config, NULL);
	if (balancer_set_backends(balancer, edits, NULL, error) < 0)
		return NULL;
	log_info("by command, reverted %zu changes", json_array_size(undone));
	return json_pack("{s:O}", "reverted", undone);
}

json_t *commands_settling(void *context, UNUSED const json_t *request, UNUSED struct error *error)
{
	struct balancer *balancer = context;
	bool settling = balancer->pool.pending || balancer->pool.stale;

	catch_up(balancer);
	REGISTRY_FOR_BACKENDS(balancer->registry, backend)
		settling |= backend->config && backend->config->host && backend->unproven &&
			    !backend->obstacle;
	return json_boolean(settling);
}

json_t *commands_status(void *context)
{
	const struct balancer *balancer = context;
	json_t *report = status_report(context);

	json_object_set(report, "names", balancer->pool.names);
	json_object_set_new(report, "changes", describe_edits(balancer, NULL));
	return report;
}

static const struct field name_fields[] = {
	{ "service", .label = "service" },
	{ "name", .label = "name" },
	{ "fault", "name_fault", "1 while a lookup fails, or gives what cannot be a backend.",
	  .presence = true },
	{},
};

const struct field commands_status_fields[] = {
	{ .fields = status_fields },
	{ "names", .fields = name_fields },
	{},
};
