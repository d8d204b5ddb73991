// SPDX-License-Identifier: BSD-2-Clause
#include "act/pool.h"

#include "common/array.h"
#include "common/atomic_file.h"
#include "common/log.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#define STATE_VERSION 1
#define START_WAIT_NS (2 * NS_PER_S)
#define START_STEP_MS 50

struct pool_sources pool_sources(const struct pool *pool, const struct registry *registry)
{
	return (struct pool_sources){ pool->resolver, registry, pool->edits, pool->edits,
				      .now_ns = units_now_ns() };
}

/* The control socket may be in a folder that others can write to. */
static int restore(struct pool *pool, struct error *error)
{
	CLEANUP(close)
	int fd = open(pool->state_path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct stat status;
	json_error_t fault;

	if (fd < 0 || fstat(fd, &status) < 0)
		return errno == ENOENT ? 0 : error_errno(error, errno, "cannot read it");
	if (status.st_uid != geteuid())
		return error_set(error, EPERM, "it belongs to another user");

	CLEANUP(fclose) FILE *file = fdopen(fd, "r");

	if (!file)
		return error_no_memory(error);
	TAKE_FD(fd);

	json_auto_t *state = json_loadf(file, 0, &fault);

	if (!state)
		return error_set(error, EINVAL, "line %d: %s", fault.line, fault.text);
	if (json_get_uint(state, "version") != STATE_VERSION)
		return error_set(error, EINVAL, "its version is not %d", STATE_VERSION);
	json_object_update(pool->edits, json_object_get(state, "edits"));
	return resolver_restore(pool->resolver, json_object_get(state, "answers")) < 0
		       ? error_no_memory(error)
		       : 0;
}

static int write_state(const char *path, const json_t *state, struct error *error)
{
	CLEAR(atomic_file_discard) struct atomic_file draft = { .sole = true };
	struct stat status;

	if (!json_object_size(json_object_get(state, "edits")) &&
	    !json_object_size(json_object_get(state, "answers"))) {
		unlink(path);
		return 0;
	}
	/* The draft would follow another user's link, or become that user's. */
	if (lstat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_uid != geteuid()))
		return error_set(error, EEXIST, "%s is not lbd's own file", path);
	return atomic_file_write_json(&draft, path, state, JSON_COMPACT, error)
		       ?: atomic_file_publish(&draft, error);
}

static void save(struct pool *pool)
{
	json_auto_t *state = json_pack("{s:i, s:O, s:o}", "version", STATE_VERSION, "edits",
				       pool->edits, "answers", resolver_save(pool->resolver));
	struct error fault = {};

	if (!state || json_equal(state, pool->saved))
		return;
	json_decref(TAKE(pool->saved));
	if (write_state(pool->state_path, state, &fault) == 0)
		pool->saved = TAKE(state);
	else
		error_format_prefix(
			&fault,
			"a restart would lose the last DNS answers, and what commands changed");
	log_fault(&pool->save_fault, &fault);
}

static int wait_for_names(struct pool *pool, const struct config *config, struct error *error)
{
	struct pollfd replies = { resolver_fd(pool->resolver), .events = POLLIN };

	for (uint64_t start_ns = units_now_ns(); units_now_ns() - start_ns < START_WAIT_NS;) {
		CLEAR(pool_plan_clear) struct pool_plan plan = {};
		struct pool_sources sources = pool_sources(pool, NULL);

		if (pool_plan_make(&plan, config, &sources, error) < 0)
			return -EINVAL;
		if (!plan.pending)
			break;
		if (!resolver_step(pool->resolver))
			poll(&replies, 1, START_STEP_MS);
	}
	return 0;
}

int pool_start(struct pool *pool, const struct config *config, bool takes_over, struct error *error)
{
	pool->resolver = resolver_new(error);
	if (!pool->resolver)
		return -ENOMEM;
	resolver_configure(pool->resolver, config);
	pool->edits = json_object();
	if (!pool->edits || asprintf(&pool->state_path, "%s.state", config->control) < 0) {
		pool->state_path = NULL;
		return error_no_memory(error);
	}
	if (takes_over && restore(pool, error) < 0)
		log_warning("going on without the DNS answers and the changes in %s: %s",
			    pool->state_path, error->text);
	return wait_for_names(pool, config, error);
}

void pool_stop(struct pool *pool, bool keeps)
{
	if (pool->state_path && !keeps)
		unlink(pool->state_path);
	resolver_free(pool->resolver);
	json_decref(pool->edits);
	json_decref(pool->names);
	json_decref(pool->saved);
	free(pool->state_path);
	*pool = (struct pool){};
}

static void log_absent(const char *service, const struct backend_list *from,
		       const struct backend_list *in, const char *verb)
{
	json_auto_t *present = json_object();

	ARRAY_FOREACH(backend, in->items, in->count)
		json_object_set_new(present, backend_name(backend).text, json_true());
	ARRAY_FOREACH(backend, from->items, from->count) {
		if (backend->host && !json_object_get(present, backend_name(backend).text))
			log_info("[service %s]: backend %s, of %s, %s", service,
				 backend_name(backend).text, backend->host, verb);
	}
}

void pool_log_changes(const struct pool_plan *plan, const struct config *config)
{
	ARRAY_FOREACH(change, plan->changes, plan->change_count) {
		const struct service_config *service = &config->services[change->service];
		struct backend_list now = { service->backends, service->backend_count };

		log_absent(service->name, &now, &change->backends, "joins");
		log_absent(service->name, &change->backends, &now, "leaves");
	}
}

static struct error key_of(const json_t *name)
{
	struct error key;

	error_format(&key, "[service %s]: %s", json_get_text(name, "service"),
		     json_get_text(name, "name"));
	return key;
}

static void log_faults(const json_t *before, const json_t *now)
{
	json_auto_t *faults = json_object();
	const json_t *name;
	size_t index;

	json_array_foreach(before, index, name)
		json_object_set(faults, key_of(name).text, json_object_get(name, "fault"));
	json_array_foreach(now, index, name) {
		const char *fault = json_get_text(name, "fault");
		size_t count = json_array_size(json_object_get(name, "addresses"));

		if (strcmp(fault, json_get_text(faults, key_of(name).text)) == 0)
			continue;
		if (*fault)
			log_warning("[service %s]: %s; %s goes on with %zu address%s",
				    json_get_text(name, "service"), fault,
				    json_get_text(name, "name"), count, count == 1 ? "" : "es");
		else if (!json_get_bool(name, "pending"))
			log_info("%s resolves", key_of(name).text);
	}
}

static void log_ended_edits(const json_t *before, const json_t *now)
{
	const char *service, *key;
	json_t *own, *edit;

	json_object_foreach((json_t *)before, service, own) {
		json_object_foreach(own, key, edit) {
			if (!json_object_get(json_object_get(now, service), key))
				log_info(
					"[service %s]: backend %s follows %s again, and not the last command",
					service, json_get_text(edit, "backend"),
					json_object_get(edit, "file") ? "the file" : "DNS");
		}
	}
}

void pool_accept(struct pool *pool, const struct pool_plan *plan, const json_t *edits)
{
	log_faults(pool->names, plan->names);
	log_ended_edits(edits, plan->edits);
	json_decref(pool->edits);
	json_decref(pool->names);
	pool->edits = json_incref(plan->edits);
	pool->names = json_incref(plan->names);
	pool->pending = plan->pending;
	resolver_sweep(pool->resolver);
	save(pool);
	pool->stale = plan->handing_over;
}
