// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "act/act.h"
#include "decide/plan.h"
#include "common/text.h"
#include "common/log.h"
#include "common/config/units.h"

#include <string.h>

/* A guest that takes longer than this to read is read less often, in proportion. */
#define READ_COST_NS (6 * NS_PER_MS)
#define QUIET_READ_FACTOR 10
/* Samples between readings of a guest that is migrating, starting, measured or unreadable. */
#define PASSING_READ_SAMPLES 3
#define BACK_OFF_MAX 6

/* A worker sees only this: a guest may be gone by the time that its job is done. */
struct job {
	struct task task;
	struct placer *placer;
	virConnectPtr connection;
	struct host host;
	char uuid[VIR_UUID_STRING_BUFLEN];
	unsigned int generation;
	struct order order; /* ACTION_NONE only reads */
	struct explanation intent;
	int result;
	struct outcome outcome;
	struct error error;
};

static void job_free(struct job *job)
{
	virConnectClose(job->connection);
	domain_info_free(job->outcome.info);
	free(job);
}
DEFINE_CLEANUP(struct job *, job_free)

static void run_job(struct task *task)
{
	struct job *job = (struct job *)task;
	CLEANUP(virDomainFree)
	virDomainPtr domain = virDomainLookupByUUIDString(job->connection, job->uuid);

	if (!domain)
		job->result = domain_failure(&job->error, "cannot find the domain");
	else if (job->order.action)
		job->result = act(&job->host, domain, &job->order, &job->outcome, &job->error);
	else
		job->result = domain_info_read(&job->host, domain, &job->outcome.info, &job->error);
	if (job->result < 0 && virConnectIsAlive(job->connection) != 1)
		job->result = -ENOTCONN;
}

static uint64_t read_interval_ns(const struct config *config, const struct guest *guest)
{
	enum skip_reason skip = guest->info->skip;
	bool matters = guest->info->placement.nodes || plan_is_busy(&config->limits, &guest->state);

	if (skip == SKIP_STARTING || skip == SKIP_MIGRATING || skip == SKIP_MEASURED)
		return PASSING_READ_SAMPLES * config->interval_ns;
	/* A guest that has just started takes up memory quickly. */
	return config->resident_ns * MAX((double)guest->info->cost_ns / READ_COST_NS, 1) *
	       (matters || guest->timers.reserved_until_ns ? 1 : QUIET_READ_FACTOR);
}

static void take_info(struct placer *placer, struct guest *guest, struct job *job)
{
	const struct domain_info *old = guest->info, *info = job->outcome.info;
	bool warned = old && old->skip == SKIP_UNREADABLE;
	uint64_t now_ns = units_now_ns();

	if (guest->timers.reserved_until_ns && info->pid && (!old || !old->pid))
		guest->timers.reserved_until_ns = now_ns + placer->config->reserve_ns;
	inventory_set_info(placer->inventory, guest, TAKE(job->outcome.info));
	if (info->skip == SKIP_UNREADABLE && !warned)
		log_warning("%s: %s", info->definition.name, info->problem.text);
	guest->timers.read_while_quiet = !plan_is_busy(&placer->config->limits, &guest->state);
	/* An event that came meanwhile has made it due already. */
	guest->timers.read_due_ns =
		MIN(guest->timers.read_due_ns, now_ns + read_interval_ns(placer->config, guest));
}

/* The hook announces a guest before libvirt counts it as running. */
static void take_absence(struct placer *placer, struct guest *guest)
{
	if (!guest->timers.reserved_until_ns || (guest->info && guest->info->pid))
		inventory_remove(placer->inventory, guest);
}

static void finish_read(struct placer *placer, struct guest *guest, struct job *job)
{
	guest->timers.reading = false;
	if (job->generation != guest->timers.generation || job->result == -ENOTCONN) {
		guest->timers.read_due_ns = 0;
	} else if (job->result == -ENOENT) {
		if (guest->timers.read_due_ns)
			take_absence(placer, guest);
	} else if (job->result < 0) {
		if (!guest->unreadable)
			log_warning("%s: %s", guest_name(guest), job->error.text);
		guest->unreadable = true;
		guest->state.skip = SKIP_UNREADABLE;
		guest->timers.read_due_ns =
			units_now_ns() + PASSING_READ_SAMPLES * placer->config->interval_ns;
	} else {
		take_info(placer, guest, job);
	}
}

static void note(struct guest *guest, const char *intent, const char *result)
{
	*guest->last_action = '\0';
	text_append(guest->last_action, sizeof(guest->last_action), "%s; %s", intent, result);
	guest->timers.acted_ns = units_now_ns();
}

static void take_failure(struct placer *placer, struct guest *guest, const struct job *job)
{
	enum action action = job->order.action;
	uint64_t pause_ns = PASSING_READ_SAMPLES * placer->config->interval_ns;
	bool for_good = action == ACTION_BIND && job->result == -EOPNOTSUPP;

	if (job->result == -EBUSY) {
		log_info("%s: left alone: %s", guest_name(guest), job->error.text);
	} else {
		log_warning("%s: %s%s", guest_name(guest), job->error.text,
			    for_good ? "; its memory stays where it is" : "");
		placer->failures[action]++;
	}
	note(guest, job->intent.text, job->error.text);
	guest->state.memory_refused |= for_good;
	guest->timers.read_due_ns = job->outcome.info ? guest->timers.read_due_ns : 0;
	guest->timers.backoff_until_ns =
		units_now_ns() + (pause_ns << MIN(guest->timers.failures, BACK_OFF_MAX));
	guest->timers.failures++;
}

static void finish_action(struct placer *placer, struct guest *guest, struct job *job)
{
	guest->state.acting = guest->state.moving_memory = false;
	if (job->generation != guest->timers.generation) {
		guest->timers.read_due_ns = 0;
		return;
	}
	if (job->result == -ENOENT) {
		log_info("%s: it stopped during the move", guest_name(guest));
		take_absence(placer, guest);
		return;
	}
	if (job->result < 0) {
		take_failure(placer, guest, job);
	} else {
		log_info("%s: %s", guest_name(guest), job->outcome.report);
		note(guest, job->intent.text, job->outcome.report);
		placer->actions[job->order.action]++;
		guest->timers.failures = 0;
	}
	if (job->outcome.info)
		take_info(placer, guest, job);
}

static void finish(struct task *task)
{
	CLEANUP(job_free) struct job *job = (struct job *)task;
	struct guest *guest = inventory_find(job->placer->inventory, job->uuid);

	job->placer->acting -= job->order.action != ACTION_NONE;
	if (guest && !task->cancelled)
		(job->order.action ? finish_action : finish_read)(job->placer, guest, job);
}

/* What could not be handed to a worker is due again at a later sample. */
static bool submit(struct placer *placer, const struct guest *guest, enum lane lane,
		   const struct order *order, const char *intent)
{
	struct job *job = calloc(1, sizeof(*job));

	if (!job)
		return false;
	job->task = (struct task){ .work = run_job, .done = finish };
	job->placer = placer;
	job->connection = placer->hypervisor.connection;
	job->host = placer->inventory->host;
	job->generation = guest->timers.generation;
	job->order = *order;
	memcpy(job->uuid, guest->uuid, sizeof(job->uuid));
	snprintf(job->intent.text, sizeof(job->intent.text), "%s", intent);
	virConnectRef(job->connection);
	if (workers_submit(&placer->workers, lane, &job->task))
		return true;
	job_free(job);
	return false;
}

void dispatch_read(struct placer *placer, struct guest *guest)
{
	if (!submit(placer, guest, LANE_READ, &(struct order){}, ""))
		return;
	guest->timers.reading = true;
	guest->timers.read_while_quiet = false;
	guest->timers.read_due_ns = UINT64_MAX;
}

static void pretend(struct placer *placer, struct guest *guest, const struct order *order,
		    const char *intent)
{
	log_info("%s: would %s", guest_name(guest), intent);
	note(guest, intent, "not done, as this is a dry run");
	placer->actions[order->action]++;
	guest->state.bound_by_us = order->action == ACTION_BIND;
	if (order->action == ACTION_MOVE || order->action == ACTION_RELEASE)
		guest->state.placement = order->placement;
}

static void start(struct placer *placer, struct guest *guest, const struct order *order,
		  const char *intent)
{
	bool binds = order->action == ACTION_BIND;

	guest->timers.generation++;
	if (!submit(placer, guest, binds ? LANE_MEMORY : LANE_ACT, order, intent))
		return;
	log_info("%s: %s", guest_name(guest), intent);
	guest->state.acting = true;
	guest->state.moving_memory = binds;
	placer->acting++;
}

static bool pins_are_stale(const struct host *host, struct guest *guest)
{
	CLEAR(pinning_clear) struct pinning wanted = { 0 };
	const struct definition *definition = &guest->info->definition;
	struct error ignored;

	if (cpuset_equal(&guest->timers.checked_with, &host->usable))
		return false;
	guest->timers.checked_with = host->usable;
	return pins_choose(host, guest->state.placement, definition, &wanted, &ignored) == 0 &&
	       (guest->info->drifted || !pinning_equal(&wanted, &definition->pinning));
}

/* Returns why the guest needs an action that the policy knows nothing of, or NULL. */
static const char *find_repair(const struct host *host, struct guest *guest, struct order *order)
{
	const struct guest_state *state = &guest->state;
	const struct domain_info *info = guest->info;

	if (!info || state->acting || state->backing_off)
		return NULL;
	order->action = ACTION_WIDEN;
	if (state->bound_by_us && state->skip == SKIP_PINNED)
		return "lift our memory binding: someone else has pinned it";
	if (state->bound_by_us && !state->skip && !order->keep_binding)
		return "lift our memory binding: the configuration keeps none";
	if (info->pins != OWNER_US)
		return NULL;
	order->action = ACTION_RELEASE;
	order->forget = state->skip == SKIP_OPTED_OUT || state->skip == SKIP_VHOST_USER;
	if (order->forget)
		return "put back the original placement: it is now to be left alone";
	if (state->skip)
		return NULL;
	if (!state->placement.nodes)
		return info->drifted ? "put back the original placement: ours was left half done"
				     : NULL;
	order->action = ACTION_MOVE;
	order->placement = state->placement;
	return pins_are_stale(host, guest)
		       ? "pin its threads afresh: they, or the CPUs that are free, have changed"
		       : NULL;
}

void dispatch_action(struct placer *placer, struct guest *guest)
{
	struct order order = { guest->decision.action, guest->decision.target,
			       .keep_binding = placer->config->limits.memory == MEMORY_BIND };

	if (order.action) {
		struct explanation intent =
			explain_action(&placer->inventory->snapshot, &guest->decision);

		(placer->dry_run ? pretend : start)(placer, guest, &order, intent.text);
	} else if (!placer->dry_run) {
		const char *intent = find_repair(&placer->inventory->host, guest, &order);

		if (intent)
			start(placer, guest, &order, intent);
	}
}
