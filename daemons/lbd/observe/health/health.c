// SPDX-License-Identifier: BSD-2-Clause
#include "observe/health/health.h"

#include "observe/health/check.h"

#include <openssl/ssl.h>
#include <string.h>

struct health {
	struct probe_scheduler scheduler;
	SSL_CTX *tls;
};

struct health_probe {
	struct health *health;
	struct endpoint backend;
	struct health_options options;
	struct health_status status;
	struct probe_job job;
	struct check *check;
	health_change_fn *on_change;
	void *arg;
};

/* Whether the text can stand in a request as one word. */
static bool is_word(const char *text)
{
	while (*text > ' ' && *text <= '~')
		text++;
	return !*text;
}

int health_path_check(const char *path, struct error *error)
{
	if (*path && *path != '/')
		return error_set(error, EINVAL, "the path of a check must start with /");
	if (!is_word(path))
		return error_set(
			error, EINVAL,
			"the path of a check must be ASCII without spaces; percent-encode the rest");
	return 0;
}

int health_options_finish(struct health_options *options, struct error *error)
{
	if (!options->path[0])
		memcpy(options->path, "/", 2);
	options->status_max = options->status_max ?: options->status_min ?: 399;
	options->status_min = options->status_min ?: 200;
	options->interval_ns = options->interval_ns ?: 2 * NS_PER_S;
	options->timeout_ns =
		options->timeout_ns ?: MIN(MAX(options->interval_ns, NS_PER_S), 5 * NS_PER_S);
	options->rise = options->rise ?: 2;
	options->fall = options->fall ?: 3;
	if (!is_word(options->host))
		return error_set(error, EINVAL, "the host of a check must be ASCII without spaces");
	if (options->status_min < 200 || options->status_max < options->status_min)
		return error_set(
			error, EINVAL,
			"the expected status must be a number or a rising range from 200 to 599");
	return health_path_check(options->path, error);
}

static bool same_check(const struct health_options *a, const struct health_options *b)
{
	return a->kind == b->kind && a->port == b->port && !strcmp(a->path, b->path) &&
	       !strcmp(a->host, b->host) && a->status_min == b->status_min &&
	       a->status_max == b->status_max && a->timeout_ns == b->timeout_ns;
}

void health_status_count(struct health_status *status, bool passed, uint32_t rise, uint32_t fall)
{
	status->passed += passed;
	status->failed += !passed;
	status->streak = passed == status->up ? 0 : status->streak + 1;
	if (status->streak < (passed ? rise : fall))
		return;
	status->up = passed;
	status->streak = 0;
	status->transitions++;
}

static void end_check(struct health_probe *probe)
{
	check_free(TAKE(probe->check));
	probe_job_done(&probe->job);
}

static void on_result(void *arg, const struct check_result *result)
{
	struct health_probe *probe = arg;
	struct health_status *status = &probe->status;
	bool was_up = status->up;

	memcpy(status->error, result->error, sizeof(status->error));
	if (result->outcome == CHECK_SKIPPED) {
		status->skipped++;
	} else {
		status->duration_ns = result->duration_ns;
		health_status_count(status, result->outcome == CHECK_PASSED, probe->options.rise,
				    probe->options.fall);
	}
	end_check(probe);
	if (status->up != was_up && probe->on_change)
		probe->on_change(probe->arg, status->up);
}

static void on_due(void *arg)
{
	static const struct check_result no_memory = { .outcome = CHECK_SKIPPED,
						       .error = "not checked: out of memory" };
	struct health_probe *probe = arg;
	struct endpoint peer = { probe->backend.address,
				 probe->options.port ?: probe->backend.port };

	probe->check = check_start(probe->health->scheduler.base, probe->health->tls, &peer,
				   &probe->options, on_result, probe);
	if (!probe->check)
		on_result(probe, &no_memory);
}

struct health *health_new(struct event_base *base)
{
	CLEANUP(free) struct health *health = calloc(1, sizeof(*health));

	if (health)
		health->tls = SSL_CTX_new(TLS_client_method());
	if (!health || !health->tls)
		return NULL;
	SSL_CTX_set_verify(health->tls, SSL_VERIFY_NONE, NULL);
	probe_scheduler_init(&health->scheduler, base, 2);
	return TAKE(health);
}

void health_free(struct health *health)
{
	if (!health)
		return;
	SSL_CTX_free(health->tls);
	probe_scheduler_stop(&health->scheduler);
	free(health);
}

struct health_probe *health_probe_new(struct health *health, const struct endpoint *backend,
				      const struct health_options *options, bool up,
				      health_change_fn *on_change, void *arg)
{
	struct health_probe *probe = malloc(sizeof(*probe));

	if (!probe)
		return NULL;
	*probe = (struct health_probe){ health, *backend, .status.up = up, .on_change = on_change,
					.arg = arg };
	probe_job_init(&probe->job, &health->scheduler, on_due, probe);
	health_probe_configure(probe, options);
	return probe;
}

void health_probe_free(struct health_probe *probe)
{
	if (!probe)
		return;
	check_free(probe->check);
	probe_job_stop(&probe->job);
	free(probe);
}

void health_probe_configure(struct health_probe *probe, const struct health_options *options)
{
	if (!same_check(&probe->options, options))
		end_check(probe);
	probe->options = *options;
	probe_job_set_interval(&probe->job, options->interval_ns);
}

const struct health_status *health_probe_status(const struct health_probe *probe)
{
	return &probe->status;
}
