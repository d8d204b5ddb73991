// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "act/act.h"
#include "decide/plan.h"
#include "common/log.h"
#include "common/text.h"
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
	struct placer *daemon;
	virConnectPtr connection;
	struct site site;
	char uuid[VIR_UUID_STRING_BUFLEN];
	unsigned int generation;
	struct order order; /* ACTION_NONE only reads */
	struct words intent;
	int result;
	struct outcome outcome;
	struct error error;
};

static void job_free(struct job *job)
{
	virConnectClose(job->connection);
	domain_info_free(job->outcome.facts);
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
		job->result = act(&job->site, domain, &job->order, &job->outcome, &job->error);
	else
		job->result =
			domain_info_read(&job->site, domain, &job->outcome.facts, &job->error);
	if (job->result < 0 && virConnectIsAlive(job->connection) != 1)
		job->result = -ENOTCONN;
}

static struct job *job_new(struct placer *daemon, virConnectPtr connection,
			   const struct guest *guest, void (*done)(struct task *task))
{
	struct job *job = malloc(sizeof(*job));

	if (!job)
		return NULL;
	virConnectRef(connection);
	*job = (struct job){ { .work = run_job, .done = done },
			     daemon,
			     connection,
			     daemon->fleet->site,
			     .generation = guest->generation };
	memcpy(job->uuid, guest->uuid, sizeof(job->uuid));
	return job;
}

static uint64_t read_interval_ns(const struct config *config, const struct guest *guest)
{
	enum hold hold = guest->facts->hold;
	bool matters = guest->facts->seat.nodes || plan_is_busy(&config->limits, &guest->state);

	if (hold == HOLD_STARTING || hold == HOLD_MIGRATING || hold == HOLD_MEASURED)
		return PASSING_READ_SAMPLES * config->interval_ns;
	/* A guest that has just started takes up memory quickly. */
	return config->resident_ns * MAX((double)guest->facts->cost_ns / READ_COST_NS, 1) *
	       (matters || guest->reserved_until_ns ? 1 : QUIET_READ_FACTOR);
}

static void take_facts(struct placer *daemon, struct guest *guest, struct job *job)
{
	const struct domain_info *old = guest->facts, *facts = job->outcome.facts;
	bool warned = old && old->hold == HOLD_UNREADABLE;
	uint64_t now_ns = units_now_ns();

	if (guest->reserved_until_ns && facts->pid && (!old || !old->pid))
		guest->reserved_until_ns = now_ns + daemon->config->reserve_ns;
	inventory_set_facts(daemon->fleet, guest, TAKE(job->outcome.facts));
	if (facts->hold == HOLD_UNREADABLE && !warned)
		log_warning("%s: %s", facts->definition.name, facts->problem.text);
	guest->read_while_quiet = !plan_is_busy(&daemon->config->limits, &guest->state);
	/* An event that came meanwhile has made it due already. */
	guest->read_due_ns =
		MIN(guest->read_due_ns, now_ns + read_interval_ns(daemon->config, guest));
}

/* The hook announces a guest before libvirt counts it as running. */
static void take_absence(struct placer *daemon, struct guest *guest)
{
	if (!guest->reserved_until_ns || (guest->facts && guest->facts->pid))
		inventory_remove(daemon->fleet, guest);
}

static void finish_read(struct task *task)
{
	CLEANUP(job_free) struct job *job = (struct job *)task;
	struct placer *daemon = job->daemon;
	struct guest *guest = task->cancelled ? NULL : inventory_find(daemon->fleet, job->uuid);

	if (!guest)
		return;
	guest->reading = false;
	if (job->generation != guest->generation || job->result == -ENOTCONN) {
		guest->read_due_ns = 0;
	} else if (job->result == -ENOENT) {
		if (guest->read_due_ns)
			take_absence(daemon, guest);
	} else if (job->result < 0) {
		if (!guest->unreadable)
			log_warning("%s: %s", guest_name(guest), job->error.text);
		guest->unreadable = true;
		guest->state.hold = HOLD_UNREADABLE;
		guest->read_due_ns =
			units_now_ns() + PASSING_READ_SAMPLES * daemon->config->interval_ns;
	} else {
		take_facts(daemon, guest, job);
	}
}

void dispatch_read(struct placer *daemon, virConnectPtr connection, struct guest *guest)
{
	struct job *job = job_new(daemon, connection, guest, finish_read);

	if (!job)
		return;
	guest->reading = true;
	guest->read_while_quiet = false;
	guest->read_due_ns = UINT64_MAX;
	workers_submit(daemon->workers, LANE_READ, &job->task);
}

static void note(struct guest *guest, const char *intent, const char *result)
{
	*guest->last_action = '\0';
	text_append(guest->last_action, sizeof(guest->last_action), "%s; %s", intent, result);
	guest->acted_ns = units_now_ns();
}

static void take_failure(struct placer *daemon, struct guest *guest, const struct job *job)
{
	enum action action = job->order.action;
	bool for_good = action == ACTION_BIND && job->result == -EOPNOTSUPP;

	if (job->result == -EBUSY) {
		log_info("%s: left alone: %s", guest_name(guest), job->error.text);
	} else {
		log_warning("%s: %s%s", guest_name(guest), job->error.text,
			    for_good ? "; its memory stays where it is" : "");
		daemon->failures[action]++;
	}
	note(guest, job->intent.text, job->error.text);
	guest->state.memory_refused |= for_good;
	guest->read_due_ns = job->outcome.facts ? guest->read_due_ns : 0;
	guest->rest_until_ns = units_now_ns() + (PASSING_READ_SAMPLES * daemon->config->interval_ns
						 << MIN(guest->failures, BACK_OFF_MAX));
	guest->failures++;
}

static void finish_action(struct task *task)
{
	CLEANUP(job_free) struct job *job = (struct job *)task;
	struct placer *daemon = job->daemon;
	struct guest *guest = task->cancelled ? NULL : inventory_find(daemon->fleet, job->uuid);

	daemon->acting--;
	if (!guest)
		return;
	guest->state.acting = guest->state.moving_memory = false;
	if (job->generation != guest->generation) {
		guest->read_due_ns = 0;
		return;
	}
	if (job->result == -ENOENT) {
		log_info("%s: it stopped during the move", guest_name(guest));
		take_absence(daemon, guest);
		return;
	}
	if (job->result < 0) {
		take_failure(daemon, guest, job);
	} else {
		log_info("%s: %s", guest_name(guest), job->outcome.report);
		note(guest, job->intent.text, job->outcome.report);
		daemon->actions[job->order.action]++;
		guest->failures = 0;
	}
	if (job->outcome.facts)
		take_facts(daemon, guest, job);
}

static void pretend(struct placer *daemon, struct guest *guest, const struct order *order,
		    const struct words *intent)
{
	log_info("%s: would %s", guest_name(guest), intent->text);
	note(guest, intent->text, "not done, as this is a dry run");
	daemon->actions[order->action]++;
	guest->pretended_bound = order->action == ACTION_BIND ? order->layout.seat.nodes : 0;
	if (order->action == ACTION_MOVE || order->action == ACTION_RELEASE)
		guest->pretended_seat = order->layout.seat;
}

static void start(struct placer *daemon, virConnectPtr connection, struct guest *guest,
		  const struct order *order, const struct words *intent)
{
	guest->generation++;

	struct job *job = job_new(daemon, connection, guest, finish_action);

	if (!job)
		return;
	log_info("%s: %s", guest_name(guest), intent->text);
	job->order = *order;
	job->intent = *intent;
	guest->state.acting = true;
	guest->state.moving_memory = order->action == ACTION_BIND;
	daemon->acting++;
	workers_submit(daemon->workers, order->action == ACTION_BIND ? LANE_MEMORY : LANE_ACT,
		       &job->task);
}

static bool pins_are_stale(const struct inventory *fleet, struct guest *guest,
			   const struct layout *layout)
{
	CLEANUP(pinning_clear) struct pinning wanted = { 0 };
	const struct domain_info *facts = guest->facts;
	struct error ignored;

	if (cpuset_equal(&guest->layout_checked, &layout->usable))
		return false;
	guest->layout_checked = layout->usable;
	return layout_pins(fleet->site.topology, layout, &facts->definition, &wanted, &ignored) ==
		       0 &&
	       (facts->drifted || !pinning_equal(&wanted, &facts->definition.pinning));
}

/* Returns why the guest needs an action that the policy knows nothing of, or NULL. */
static const char *find_upkeep(const struct inventory *fleet, struct guest *guest,
			       struct order *order)
{
	const struct guest_state *state = &guest->state;
	const struct domain_info *facts = guest->facts;

	if (!facts || state->acting || state->resting)
		return NULL;
	order->action = ACTION_WIDEN;
	if (state->bound_by_us && state->hold == HOLD_PINNED)
		return "lift our memory binding: someone else has pinned it";
	if (state->bound_by_us && !state->hold && !order->keep_binding)
		return "lift our memory binding: the configuration keeps none";
	if (facts->pins != OWNER_US)
		return NULL;
	order->action = ACTION_RELEASE;
	order->forget = state->hold == HOLD_OPTED_OUT || state->hold == HOLD_VHOST_USER;
	if (order->forget)
		return "put back the original placement: it is now to be left alone";
	if (state->hold)
		return NULL;
	if (!state->seat.nodes)
		return facts->drifted ? "put back the original placement: ours was left half done"
				      : NULL;
	order->action = ACTION_MOVE;
	order->layout.seat = state->seat;
	return pins_are_stale(fleet, guest, &order->layout)
		       ? "pin its threads afresh: they, or the CPUs that are free, have changed"
		       : NULL;
}

void dispatch_action(struct placer *daemon, virConnectPtr connection, struct guest *guest)
{
	const struct config *config = daemon->config;
	struct order order = {
		.action = guest->verdict.action,
		.layout = { guest->verdict.target, daemon->fleet->usable,
			    config_emulator_share(config) },
		.keep_binding = config->limits.memory == MEMORY_BIND,
	};
	struct judgement judgement = report_judgement(daemon, guest);
	struct words intent;

	if (order.action) {
		intent = explain_action(&judgement);
	} else {
		const char *cause =
			daemon->dry_run ? NULL : find_upkeep(daemon->fleet, guest, &order);

		if (!cause)
			return;
		snprintf(intent.text, sizeof(intent.text), "%s", cause);
	}
	if (daemon->dry_run)
		pretend(daemon, guest, &order, &intent);
	else
		start(daemon, connection, guest, &order, &intent);
}
