// SPDX-License-Identifier: BSD-2-Clause
#include "observe/health/health.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "observe/health/check.h"
#include "observe/probe_scheduler.h"
#include "observe/health/rise_fall.h"

struct health {
	struct event_base *base;
	struct probe_scheduler *pacer;
	SSL_CTX *tls;
};

struct health_probe {
	struct health *health;
	union peer address;
	struct health_options options;
	struct health_status status;
	struct probe_job *job;
	struct check *attempt;
	health_change_fn *on_change;
	void *arg;
};

/* Whether the text ends within its array, and can stand in a request as one word. */
static bool is_word(const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (text[i] <= ' ' || text[i] > '~')
			return !text[i];
	return false;
}

const char *health_options_check(const struct health_options *options)
{
	uint16_t min = options->status_min;
	uint16_t max = options->status_max;

	if (options->kind > HEALTH_HTTPS)
		return "the kind of check must be tcp, http or https";
	if (options->path[0] && options->path[0] != '/')
		return "the path of a check must start with /";
	if (!is_word(options->path, sizeof(options->path)))
		return "the path of a check must be ASCII without spaces; percent-encode the rest";
	if (!is_word(options->host, sizeof(options->host)))
		return "the host of a check must be ASCII without spaces";
	if ((min || max) && (min < 200 || min > 599 || max > 599 || (max && max < min)))
		return "the expected status must be a number or a rising range from 200 to 599";
	return NULL;
}

static struct health_options with_defaults(const struct health_options *given)
{
	struct health_options options = *given;

	if (!options.path[0])
		snprintf(options.path, sizeof(options.path), "/");
	if (!options.status_max)
		options.status_max = options.status_min ?: 399;
	options.status_min = options.status_min ?: 200;
	options.interval_ms = options.interval_ms ?: 2000;
	options.timeout_ms = options.timeout_ms ?: MIN(MAX(options.interval_ms, 1000), 5000);
	options.rise = options.rise ?: 2;
	options.fall = options.fall ?: 3;
	return options;
}

static bool same_check(const struct health_options *a, const struct health_options *b)
{
	return a->kind == b->kind && a->port == b->port && !strcmp(a->path, b->path) &&
	       !strcmp(a->host, b->host) && a->status_min == b->status_min &&
	       a->status_max == b->status_max && a->timeout_ms == b->timeout_ms;
}

static void end_attempt(struct health_probe *probe)
{
	check_free(probe->attempt);
	probe->attempt = NULL;
	probe_job_done(probe->job);
}

static void record(struct health_probe *probe, const struct check_result *result)
{
	struct health_status *status = &probe->status;
	bool passed = result->outcome == CHECK_PASSED;

	memcpy(status->error, result->error, sizeof(status->error));
	if (result->outcome == CHECK_SKIPPED) {
		status->skipped++;
		return;
	}

	struct rise_fall next = rise_fall_next((struct rise_fall){ status->up, status->streak },
					       passed, probe->options.rise, probe->options.fall);

	status->passed += passed;
	status->failed += !passed;
	status->transitions += next.up != status->up;
	status->duration_us = result->duration_us;
	status->up = next.up;
	status->streak = next.streak;
}

static void on_result(void *arg, const struct check_result *result)
{
	struct health_probe *probe = arg;
	bool was_up = probe->status.up;

	record(probe, result);
	end_attempt(probe);
	if (probe->status.up != was_up && probe->on_change)
		probe->on_change(probe->arg, probe->status.up);
}

static void on_due(void *arg)
{
	static const struct check_result no_memory = { .outcome = CHECK_SKIPPED,
						       .error = "not checked: out of memory" };
	struct health_probe *probe = arg;
	union peer peer;

	peer_set(&peer, &probe->address.any, probe->options.port);
	probe->attempt = check_start(probe->health->base, probe->health->tls, &peer,
				     &probe->options, on_result, probe);
	if (!probe->attempt)
		on_result(probe, &no_memory);
}

struct health *health_new(struct event_base *base, unsigned int max_sockets)
{
	struct health *health = calloc(1, sizeof(*health));

	if (!health)
		return NULL;
	health->base = base;
	health->pacer =
		probe_scheduler_new(base, max_sockets ?: probe_scheduler_descriptor_share(2));
	health->tls = SSL_CTX_new(TLS_client_method());
	if (!health->pacer || !health->tls) {
		health_free(health);
		return NULL;
	}
	SSL_CTX_set_verify(health->tls, SSL_VERIFY_NONE, NULL);
	return health;
}

void health_free(struct health *health)
{
	if (!health)
		return;
	SSL_CTX_free(health->tls);
	probe_scheduler_free(health->pacer);
	free(health);
}

struct health_probe *health_probe_new(struct health *health, const struct sockaddr *address,
				      const struct health_options *options,
				      health_change_fn *on_change, void *arg)
{
	union peer peer;

	if (health_options_check(options) || !peer_set(&peer, address, 0)) {
		errno = EINVAL;
		return NULL;
	}

	struct health_probe *probe = malloc(sizeof(*probe));

	if (!probe)
		return NULL;
	*probe = (struct health_probe){
		.health = health,
		.address = peer,
		.options = with_defaults(options),
		.status.up = true,
		.on_change = on_change,
		.arg = arg,
	};
	probe->job = probe_job_new(health->pacer, probe->options.interval_ms, on_due, probe);
	if (!probe->job) {
		free(probe);
		return NULL;
	}
	return probe;
}

void health_probe_free(struct health_probe *probe)
{
	if (!probe)
		return;
	check_free(probe->attempt);
	probe_job_free(probe->job);
	free(probe);
}

int health_probe_configure(struct health_probe *probe, const struct health_options *options)
{
	if (health_options_check(options))
		return -EINVAL;

	struct health_options next = with_defaults(options);

	if (!same_check(&probe->options, &next))
		end_attempt(probe);
	probe->options = next;
	probe_job_set_interval(probe->job, next.interval_ms);
	return 0;
}

void health_probe_seed(struct health_probe *probe, bool up)
{
	probe->status.up = up;
	probe->status.streak = 0;
}

const struct health_status *health_probe_status(const struct health_probe *probe)
{
	return &probe->status;
}
