// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "act/act.h"
#include "decide/placement.h"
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
#define OUTLINE_SAMPLES 3
/* A guest whose memory changes is read up to this many times as often. */
#define GROWTH_READ_FACTOR 5
#define REFUSED_PAGES_NS (600 * NS_PER_S)

/* A worker sees only this: a guest may be gone by the time that its job is done. */
struct job {
	struct task task;
	struct placer *placer;
	virConnectPtr connection; /* NULL to go by the process alone */
	struct host host;
	char uuid[VIR_UUID_STRING_BUFLEN];
	struct process_key process;
	unsigned int generation;
	struct order order; /* ACTION_NONE only reads */
	struct explanation intent;
	int result;
	struct outcome outcome;
	struct error error;
};

static void job_free(struct job *job)
{
	if (job->connection)
		virConnectClose(job->connection);
	domain_info_free(job->outcome.info);
	free(job);
}
DEFINE_CLEANUP(struct job *, job_free)

static void run_job(struct task *task)
{
	struct job *job = (struct job *)task;
	CLEANUP(virDomainFree)
	virDomainPtr domain =
		job->connection ? virDomainLookupByUUIDString(job->connection, job->uuid) : NULL;
	struct subject subject = { domain, job->process.text };

	if (job->connection && !domain)
		job->result = domain_failure(&job->error, "cannot find the domain");
	else if (job->order.action)
		job->result = act(&job->host, subject, &job->order, &job->outcome, &job->error);
	else
		job->result =
			domain_info_read(&job->host, subject, &job->outcome.info, &job->error);
	if (job->result < 0 && job->connection && virConnectIsAlive(job->connection) != 1)
		job->result = -ENOTCONN;
}

/* Unlike every other action, this runs beside the guest's readings, and gives way to its moves. */
static bool moves_pages(const struct order *order)
{
	return order->action == ACTION_BIND && !order->keep_binding;
}

static bool matters(const struct config *config, const struct guest *guest)
{
	return guest->info->placement.nodes || placement_is_busy(&config->limits, &guest->state) ||
	       guest->timers.reserved_until_ns;
}

static uint64_t read_interval_ns(const struct config *config, const struct guest *guest)
{
	enum skip_reason skip = guest->info->skip;

	if (skip == SKIP_STARTING || skip == SKIP_MIGRATING || skip == SKIP_MEASURED)
		return PASSING_READ_SAMPLES * config->interval_ns;
	return config->resident_ns * MAX((double)guest->info->cost_ns / READ_COST_NS, 1) *
	       (matters(config, guest) ? 1 : QUIET_READ_FACTOR);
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
	guest->timers.read_ns = now_ns;
	guest->timers.read_while_quiet = !placement_is_busy(&placer->config->limits, &guest->state);
	/* An event that came meanwhile has made it due already. */
	guest->timers.read_due_ns =
		MIN(guest->timers.read_due_ns, now_ns + read_interval_ns(placer->config, guest));
}

/* The hook announces a guest before libvirt counts it as running. */
static void take_absence(struct placer *placer, struct guest *guest)
{
	if (guest->info && guest->info->journal.present && !placer->dry_run)
		affinity_journals_list(NULL, NULL);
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
	bool refused = action == ACTION_BIND && job->result == -EOPNOTSUPP;

	if (job->result == -EBUSY) {
		log_info("%s: left alone: %s", guest_name(guest), job->error.text);
	} else {
		log_warning("%s: %s%s", guest_name(guest), job->error.text,
			    refused ? "; its memory stays where it is" : "");
		placer->failures[action]++;
	}
	note(guest, job->intent.text, job->error.text);
	if (action == ACTION_BIND && (refused || moves_pages(&job->order)) && job->result != -EBUSY)
		guest->timers.memory_refused_until_ns =
			moves_pages(&job->order) ? units_now_ns() + REFUSED_PAGES_NS : UINT64_MAX;
	if (moves_pages(&job->order))
		return;
	guest->timers.read_due_ns = job->outcome.info ? guest->timers.read_due_ns : 0;
	guest->timers.backoff_until_ns =
		units_now_ns() + (pause_ns << MIN(guest->timers.failures, BACK_OFF_MAX));
	guest->timers.failures++;
}

static void finish_action(struct placer *placer, struct guest *guest, struct job *job)
{
	if (job->order.action == ACTION_BIND)
		guest->state.moving_memory = false;
	if (!moves_pages(&job->order))
		guest->state.acting = false;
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
	if (job->outcome.info && (job->connection || placer->processes)) {
		take_info(placer, guest, job);
	} else if (job->outcome.info && job->result == 0) {
		/* It was released while libvirt was away, and is read when that is back. */
		guest->info->placement = (struct placement){ 0 };
		affinity_journal_clear(&guest->info->journal);
	}
}

static void finish(struct task *task)
{
	CLEANUP(job_free) struct job *job = (struct job *)task;
	struct guest *guest = inventory_find(job->placer->inventory, job->uuid);

	job->placer->acting -= job->order.action != ACTION_NONE;
	job->placer->moving_pages &= !moves_pages(&job->order);
	if (guest && !task->cancelled)
		(job->order.action ? finish_action : finish_read)(job->placer, guest, job);
}

/* What could not be handed to a worker is due again at a later sample. */
static bool submit(struct placer *placer, const struct guest *guest, enum lane lane,
		   const struct order *order, const char *intent)
{
	bool connected = hypervisor_is_connected(&placer->hypervisor);
	bool possible = connected || placer->processes || order->action == ACTION_RELEASE;
	struct job *job = possible ? calloc(1, sizeof(*job)) : NULL;

	if (!job)
		return false;
	job->task = (struct task){ .work = run_job, .done = finish };
	job->placer = placer;
	if (connected) {
		job->connection = placer->hypervisor.connection;
		virConnectRef(job->connection);
	}
	memcpy(job->process.text,
	       guest->info && !placer->processes ? guest->info->process.text : guest->uuid,
	       sizeof(job->process.text));
	job->host = placer->inventory->host;
	job->generation = guest->timers.generation;
	job->order = *order;
	memcpy(job->uuid, guest->uuid, sizeof(job->uuid));
	snprintf(job->intent.text, sizeof(job->intent.text), "%s", intent);
	if (workers_submit(&placer->workers, lane, &job->task))
		return true;
	job_free(job);
	return false;
}

static bool outline_has_changed(const struct placer *placer, struct guest *guest, uint64_t now_ns)
{
	const struct config *config = placer->config;
	const struct domain_info *info = guest->info;

	if (!info || !info->pid || now_ns < guest->timers.outline_due_ns)
		return false;
	guest->timers.outline_due_ns =
		now_ns + OUTLINE_SAMPLES * config->interval_ns *
				 (matters(config, guest) ? 1 : QUIET_READ_FACTOR);

	struct outline outline = outline_read(info->pid);
	uint64_t least_ns = read_interval_ns(config, guest) / GROWTH_READ_FACTOR;

	return outline.threads != info->outline.threads ||
	       outline.devices != info->outline.devices ||
	       (now_ns - guest->timers.read_ns >= least_ns &&
		outline_memory_differs(&outline, &info->outline, guest->state.memory_bytes));
}

static bool is_due_for_reading(const struct placer *placer, struct guest *guest, uint64_t now_ns)
{
	bool newly_busy = guest->timers.read_while_quiet &&
			  placement_is_busy(&placer->config->limits, &guest->state);

	return !guest->timers.reading && !guest->state.acting &&
	       (now_ns >= guest->timers.read_due_ns || guest->seen.process_gone || newly_busy ||
		outline_has_changed(placer, guest, now_ns));
}

void dispatch_read(struct placer *placer, struct guest *guest, uint64_t now_ns)
{
	if (!is_due_for_reading(placer, guest, now_ns) ||
	    !submit(placer, guest, LANE_READ, &(struct order){}, ""))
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
	guest->state.bound_by_us = order->action == ACTION_BIND && order->keep_binding;
	if (order->action == ACTION_MOVE || order->action == ACTION_RELEASE)
		guest->state.placement = order->placement;
}

static void start_pages(struct placer *placer, struct guest *guest, const struct order *order,
			const char *intent)
{
	if (placer->moving_pages)
		return;
	placer->cancel_pages = false;
	if (!submit(placer, guest, LANE_MEMORY, order, intent))
		return;
	log_info("%s: %s", guest_name(guest), intent);
	placer->moving_pages = guest->state.moving_memory = true;
	placer->acting++;
}

static void start(struct placer *placer, struct guest *guest, const struct order *order,
		  const char *intent)
{
	bool binds = order->action == ACTION_BIND;

	if (guest->state.moving_memory && (order->action != ACTION_MOVE ||
					   order->placement.nodes != guest->state.placement.nodes))
		placer->cancel_pages = true;
	guest->timers.generation++;
	if (!submit(placer, guest, binds ? LANE_MEMORY : LANE_ACT, order, intent))
		return;
	log_info("%s: %s", guest_name(guest), intent);
	guest->state.acting = true;
	guest->state.moving_memory |= binds;
	placer->acting++;
}

void dispatch_action(struct placer *placer, struct guest *guest)
{
	const struct thresholds *limits = &placer->config->limits;
	struct order order = { guest->decision.action, guest->decision.target,
			       .keep_binding = limits->memory == MEMORY_BIND,
			       .memory_limit = limits->memory_limit,
			       .cancel = &placer->cancel_pages };

	if (guest->state.moving_memory && guest->state.skip)
		placer->cancel_pages = true;
	if (guest->state.acting)
		return;
	if (!order.action) {
		const char *intent = placer->dry_run
					     ? NULL
					     : repair_find(&placer->inventory->host, guest, &order);

		if (intent)
			start(placer, guest, &order, intent);
		return;
	}

	struct explanation intent = explain_action(&placer->inventory->snapshot, &guest->decision);

	if (placer->dry_run)
		pretend(placer, guest, &order, intent.text);
	else
		(moves_pages(&order) ? start_pages : start)(placer, guest, &order, intent.text);
}
