// SPDX-License-Identifier: BSD-2-Clause
#include "act/apply.h"

#include <signal.h>
#include <string.h>

#include "act/reconcile.h"
#include "decide/resolve_interface.h"
#include "report/report.h"
#include "common/array.h"
#include "common/net/coexist.h"
#include "common/text.h"

/* What is to become of one of the devices. */
struct step {
	struct plan wanted;
	bool needed, begun;
};

static void note(void *diagnostics, enum log_level level, const char *interface, const char *text)
{
	diagnostics_add(diagnostics, level, "", "%s: %s", interface, text);
}

static int plan_all(const struct state *state, const struct peers *peers,
		    const struct config *config, struct step *steps,
		    struct diagnostics *diagnostics, struct error *error)
{
	CLEANUP(routes_free) struct routes *routes = routes_observe(state->netlink, peers, error);
	CLEANUP(free)
	struct assignment *assignments = calloc(state->count + 1, sizeof(*assignments));
	bool any_shaped = false;

	if (!routes || !assignments)
		return routes ? error_no_memory(error) : -EIO;
	config_review(config, peers, diagnostics);

	int status =
		resolve_interfaces(state, routes, peers, config, assignments, diagnostics, error);

	for (size_t i = 0; i < state->count; i++) {
		const struct device *device = &state->devices[i];
		struct plan *wanted = &steps[i].wanted;

		if (!status &&
		    plan_make(device->present, &assignments[i], peers, config, wanted, diagnostics))
			status = error_no_memory(error);
		free(assignments[i].selectors);
		status = status ?: reconcile_check(state, device, wanted, config->force, error);
		steps[i].needed = !status && reconcile_is_needed(device, wanted);
		any_shaped |= wanted->class_slots;
		if (wanted->class_slots)
			coexist_review(device->link->name, filters_lbd_traits(device->link), note,
				       diagnostics);
	}
	if (!status && !config->default_bps)
		diagnostics_remark(
			diagnostics,
			"unlisted traffic is not limited; --default-rate would limit it");
	else if (!status && !any_shaped)
		diagnostics_warn(
			diagnostics,
			"the default rate limits nothing: no peer or --dev names an interface");
	return status;
}

/* Going back is reconciling again, from whatever is there now to what was there before. */
static int roll_back(const struct state *before, const struct step *steps, struct error *error)
{
	CLEANUP(state_free) struct state *now = state_observe(STATE_DETAIL, error);
	int status = 0;

	if (!now)
		return -EIO;
	for (size_t i = 0; i < before->count; i++) {
		const struct device *was = &before->devices[i];
		struct device *device = state_device(now, was->link->ifindex);

		if (steps[i].begun && device && reconcile_is_needed(device, was->present))
			status = reconcile(device, was->present, error) ?: status;
	}
	return status;
}

static void undo(const struct state *state, const struct step *steps, struct error *error)
{
	struct error second;

	if (roll_back(state, steps, &second))
		text_append(error->text, sizeof(error->text),
			    "; rolling back failed too (%s): apply again, or reset", second.text);
	else
		text_append(error->text, sizeof(error->text),
			    "; rolled back to the earlier limits");
}

/* Interfaces that lose their limits come last: a peer that moves is limited throughout. */
static int reconcile_all(struct state *state, struct step *steps, struct error *error)
{
	for (int removing = 0; removing <= 1; removing++) {
		for (size_t i = 0; i < state->count; i++) {
			if (!steps[i].needed || removing != !steps[i].wanted.class_slots)
				continue;
			steps[i].begun = true;
			if (reconcile(&state->devices[i], &steps[i].wanted, error))
				return -EIO;
		}
	}
	return 0;
}

static int commit(struct state *state, struct step *steps, struct error *error)
{
	sigset_t stops, before;

	/* An interrupt, or a dropped SSH session, waits until the limits are whole. */
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	sigaddset(&stops, SIGHUP);
	sigprocmask(SIG_BLOCK, &stops, &before);

	int status = reconcile_all(state, steps, error);

	if (status)
		undo(state, steps, error);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return status;
}

int apply_peers(struct state *state, const struct peers *peers, const struct config *config,
		FILE *out, struct diagnostics *diagnostics, struct error *error)
{
	CLEANUP(free) struct step *steps = calloc(state->count + 1, sizeof(*steps));
	int changed = 0;

	if (!steps)
		return error_no_memory(error);

	int status = plan_all(state, peers, config, steps, diagnostics, error);

	if (!status && !config->dry_run)
		status = commit(state, steps, error);
	for (size_t i = 0; i < state->count; i++) {
		if (!status && steps[i].needed)
			diff_report(&state->devices[i], &steps[i].wanted, config->dry_run, out);
		changed += steps[i].needed;
		plan_free(&steps[i].wanted);
	}
	return status ?: changed;
}

int apply_file(const char *path, const struct config *config, struct diagnostics *diagnostics,
	       struct error *error)
{
	CLEAR(peers_free) struct peers peers = { 0 };

	if (peers_load(path, &peers, diagnostics, error))
		return -EINVAL;

	CLEANUP(state_free) struct state *state = state_observe(STATE_DETAIL, error);

	return state ? apply_peers(state, &peers, config, stdout, diagnostics, error) : -EIO;
}

int apply_reset(const char *interface, FILE *out, struct error *error)
{
	CLEANUP(close) int lock = state_lock(error);
	CLEANUP(state_free)
	struct state *state = lock < 0 ? NULL : state_observe(STATE_REMAINS, error);
	int changed = 0, status = 0;

	if (!state)
		return -EIO;
	ARRAY_FOREACH(device, state->devices, state->count) {
		if (!device_is_touched(device) ||
		    (interface && !device->gone && strcmp(device->link->name, interface) != 0))
			continue;
		if (reconcile(device, &plan_empty, error)) {
			status = -EIO;
			continue;
		}
		diff_report(device, &plan_empty, false, out);
		changed++;
	}
	return status ?: changed;
}
