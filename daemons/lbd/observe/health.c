// SPDX-License-Identifier: BSD-2-Clause
#include "observe/health.h"

#include "observe/check/attempt.h"
#include "observe/check/plan.h"
#include "observe/probe_scheduler.h"

#include <openssl/ssl.h>

/* A deadline that is noticed this late shows that this process was stalled, not the backend. */
#define STALL_NS (500 * NS_PER_MS)

struct health {
	struct probe_scheduler sockets, programs;
	SSL_CTX *tls;
	struct spawner *spawner;
};

struct health_probe {
	struct health *health;
	struct endpoint backend;
	struct health_options options;
	struct health_path path;
	struct health_status status;
	struct probe_job job;
	health_change_fn *on_change;
	void *arg;

	/* Of the check that is under way: */
	struct check_plan plan;
	size_t leg;
	struct check_attempt attempt;
	uint64_t leg_start_ns, spent_ns;
};

static const struct check_method *method_of(const struct health_probe *probe)
{
	enum check_leg_kind kind = probe->plan.legs[probe->leg].kind;

	if (kind == LEG_DATAGRAM)
		return &check_by_datagram;
	return kind == LEG_PROGRAM ? &check_by_program : &check_by_stream;
}

static void start_leg(struct health_probe *probe)
{
	const struct check_leg *leg = &probe->plan.legs[probe->leg];
	const struct check_method *method = method_of(probe);
	struct check_attempt *attempt = &probe->attempt;

	attempt->peer = (struct endpoint){ probe->backend.address, leg->port };
	attempt->source = probe->path.source;
	attempt->direct_tag = leg->direct ? probe->path.direct_tag : 0;
	attempt->connect_only = leg->kind != LEG_STREAM;
	attempt->connected = false;
	attempt->verdict = (struct check_verdict){};
	probe->leg_start_ns = units_now_ns();

	int result = probe_arm(&attempt->deadline, probe->options.timeout_ns) < 0
			     ? -ENOMEM
			     : method->start(attempt);

	if (result < 0) {
		check_decide_errno(&attempt->verdict, method->action, -result);
		check_attempt_finish(attempt);
	}
}

static void end_leg(struct health_probe *probe)
{
	if (probe->attempt.state)
		method_of(probe)->stop(TAKE(probe->attempt.state));
	event_del(&probe->attempt.deadline);
}

static void start_check(void *arg)
{
	struct health_probe *probe = arg;

	probe->plan = check_plan(&probe->options, probe->backend.port, probe->path.direct_tag);
	probe->leg = 0;
	probe->spent_ns = 0;
	start_leg(probe);
}

static void end_check(struct health_probe *probe)
{
	end_leg(probe);
	probe_job_done(&probe->job);
}

void health_status_count(struct health_status *status, bool passed, uint32_t rise, uint32_t fall)
{
	status->passed += passed;
	status->failed += !passed;
	if (status->unproven) {
		status->unproven = false;
		status->up = passed;
	}
	status->streak = passed == status->up ? 0 : status->streak + 1;
	if (status->streak < (passed ? rise : fall))
		return;
	status->up = passed;
	status->streak = 0;
	status->transitions++;
}

static void count_outcome(struct health_probe *probe, const struct check_verdict *verdict)
{
	const struct health_options *options = &probe->options;
	struct health_status *status = &probe->status;

	memcpy(status->error, verdict->reason, sizeof(status->error));
	if (verdict->outcome == CHECK_SKIPPED) {
		status->skipped++;
		return;
	}
	status->duration_ns = probe->spent_ns;
	health_status_count(status, verdict->outcome == CHECK_PASSED, options->rise, options->fall);
	status->silences = verdict->outcome == CHECK_UNANSWERED ? status->silences + 1 : 0;
	status->silent = status->silences >= options->fall || (status->silent && status->silences);
}

static void expire_leg(struct health_probe *probe)
{
	struct check_attempt *attempt = &probe->attempt;

	if (units_now_ns() - probe->leg_start_ns > probe->options.timeout_ns + STALL_NS)
		check_decide(&attempt->verdict, CHECK_SKIPPED, "not checked: lbd was stalled");
	else if (attempt->direct_tag && !attempt->connected)
		check_decide(
			&attempt->verdict, CHECK_UNANSWERED,
			"no connection within %llu ms at the service address: does it have %s?",
			check_attempt_timeout_ms(attempt), address_text(&probe->path.service).text);
	else
		method_of(probe)->expire(attempt);
}

/* Makes the leg's verdict that of the check so far. Returns whether another leg is to follow. */
static bool weigh_leg(struct health_probe *probe)
{
	enum check_leg_kind kind = probe->plan.legs[probe->leg].kind;
	struct check_verdict *verdict = &probe->attempt.verdict;
	bool knock = kind == LEG_KNOCK || kind == LEG_TRIAL_KNOCK;
	bool passed = verdict->outcome == CHECK_PASSED || (knock && verdict->error == ECONNREFUSED);

	probe->spent_ns += verdict->at_ns - probe->leg_start_ns;
	if (passed || (kind == LEG_TRIAL_KNOCK && verdict->outcome != CHECK_SKIPPED))
		*verdict = (struct check_verdict){ .outcome = CHECK_PASSED };
	return passed && probe->leg + 1 < probe->plan.count;
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct health_probe *probe = arg;
	const struct health_status before = probe->status, *status = &probe->status;

	if (!probe->attempt.verdict.outcome)
		expire_leg(probe);
	if (weigh_leg(probe)) {
		end_leg(probe);
		probe->leg++;
		start_leg(probe);
		return;
	}
	count_outcome(probe, &probe->attempt.verdict);
	end_check(probe);
	if (probe->on_change && (status->up != before.up || status->unproven != before.unproven ||
				 status->silent != before.silent))
		probe->on_change(probe->arg, status->up);
}

struct health *health_new(struct event_base *base, struct spawner *spawner)
{
	CLEANUP(free) struct health *health = calloc(1, sizeof(*health));

	if (health)
		health->tls = SSL_CTX_new(TLS_client_method());
	if (!health || !health->tls)
		return NULL;
	health->spawner = spawner;
	probe_scheduler_init(&health->sockets, base, 2);
	probe_scheduler_init(&health->programs, base, 8);
	health->programs.max_running = MIN(health->programs.max_running, HEALTH_PROGRAMS_MAX);
	return TAKE(health);
}

void health_free(struct health *health)
{
	if (!health)
		return;
	SSL_CTX_free(health->tls);
	probe_scheduler_stop(&health->sockets);
	probe_scheduler_stop(&health->programs);
	free(health);
}

static struct probe_scheduler *scheduler_for(struct health *health,
					     const struct health_options *options)
{
	return options->kind == HEALTH_EXEC ? &health->programs : &health->sockets;
}

struct health_probe *health_probe_new(struct health *health, const struct endpoint *backend,
				      const struct health_options *options, bool up,
				      health_change_fn *on_change, void *arg)
{
	struct health_probe *probe = malloc(sizeof(*probe));

	if (!probe)
		return NULL;
	*probe = (struct health_probe){
		health,
		.status.up = up,
		.on_change = on_change,
		.arg = arg,
		.attempt = { &probe->options, health->tls, .spawner = health->spawner },
	};
	probe_job_init(&probe->job, scheduler_for(health, options), start_check, probe);
	evtimer_assign(&probe->attempt.deadline, health->sockets.base, on_deadline, probe);
	health_probe_configure(probe, backend, options);
	return probe;
}

void health_probe_free(struct health_probe *probe)
{
	if (!probe)
		return;
	end_check(probe);
	probe_job_stop(&probe->job);
	health_options_release(&probe->options);
	free(probe);
}

void health_probe_configure(struct health_probe *probe, const struct endpoint *backend,
			    const struct health_options *options)
{
	struct probe_scheduler *scheduler = scheduler_for(probe->health, options);
	bool alike = endpoint_equal(&probe->backend, backend) &&
		     health_options_ask_alike(&probe->options, options);

	if (!alike)
		end_check(probe);
	if (scheduler != probe->job.scheduler) {
		probe_job_stop(&probe->job);
		probe_job_init(&probe->job, scheduler, start_check, probe);
	}
	health_options_retain(options);
	health_options_release(&probe->options);
	probe->options = *options;
	probe->backend = *backend;
	probe_job_set_interval(&probe->job, options->interval_ns);
	if (!alike && probe->status.unproven)
		probe_job_hasten(&probe->job);
}

void health_probe_set_path(struct health_probe *probe, const struct health_path *path)
{
	probe->path = *path;
}

void health_probe_resume(struct health_probe *probe, const struct health_status *status)
{
	probe->status = *status;
	if (status->unproven)
		probe_job_hasten(&probe->job);
}

const struct health_status *health_probe_status(const struct health_probe *probe)
{
	return &probe->status;
}
