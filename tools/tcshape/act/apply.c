// SPDX-License-Identifier: BSD-2-Clause
#include "act/apply.h"

#include <signal.h>
#include <string.h>

#include "observe/coexist.h"
#include "act/reconcile.h"
#include "report/diff.h"
#include "decide/resolve_interface.h"
#include "common/text.h"

static const struct plan nothing;

/* What is to become of one of the devices. */
struct step {
	struct plan wanted;
	bool needed;
	bool begun;
};

static void review_unlisted(const struct state *state, const struct step *steps,
			    const struct config *config, struct diagnostics *diagnostics)
{
	bool any = false;

	for (size_t i = 0; i < state->count; i++)
		any |= steps[i].wanted.class_slots != 0;
	if (!config->default_bps)
		diagnostics_remark(
			diagnostics,
			"unlisted traffic is not limited; --default-rate would limit it");
	else if (!any)
		diagnostics_warn(
			diagnostics,
			"the default rate limits nothing: no peer or --dev names an interface");
}

static int plan_all(const struct state *state, const struct peers *peers,
		    const struct config *config, struct step *steps,
		    struct diagnostics *diagnostics, struct error *error)
{
	CLEANUP(routes_free) struct routes *routes = routes_observe(state->netlink, peers, error);

	if (!routes)
		return -EIO;
	config_review(config, peers, diagnostics);

	struct assignment *assignments =
		resolve_interface_peers(state, routes, peers, config, diagnostics, error);
	int status = assignments ? 0 : -EINVAL;

	for (size_t i = 0; i < state->count && !status; i++) {
		const struct device *device = &state->devices[i];
		struct plan *wanted = &steps[i].wanted;

		if (plan_make(&device->present, &assignments[i], peers, config, wanted,
			      diagnostics))
			status = error_no_memory(error);
		status = status ?: reconcile_check(state, device, wanted, config->force, error);
		steps[i].needed = !status && reconcile_is_needed(device, wanted);
		if (wanted->class_slots)
			coexist_review_link(device->link, diagnostics);
	}
	resolve_interface_free(state, assignments);
	if (!status)
		review_unlisted(state, steps, config, diagnostics);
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

		if (steps[i].begun && device && reconcile_is_needed(device, &was->present))
			status = reconcile(now->netlink, device, &was->present, error) ?: status;
	}
	return status;
}

static bool displaces_root(const struct device *device, const struct step *step)
{
	return step->wanted.class_slots && device->trees[SHAPE_EGRESS].root == HTB_ROOT_FOREIGN;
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
	for (size_t i = 0; i < state->count; i++)
		if (steps[i].begun && displaces_root(&state->devices[i], &steps[i]))
			text_append(
				error->text, sizeof(error->text),
				"; check the root qdisc of %s, as one that --force replaced is not restored",
				state->devices[i].link->name);
}

/* Interfaces that lose their limits come last: a peer that moves is limited throughout. */
static int reconcile_all(struct state *state, struct step *steps, struct error *error)
{
	for (int removing = 0; removing <= 1; removing++) {
		for (size_t i = 0; i < state->count; i++) {
			if (!steps[i].needed || removing != !steps[i].wanted.class_slots)
				continue;
			steps[i].begun = true;
			if (reconcile(state->netlink, &state->devices[i], &steps[i].wanted, error))
				return -EIO;
		}
	}
	return 0;
}

static int commit(struct state *state, struct step *steps, struct error *error)
{
	sigset_t stops;
	sigset_t before;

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

static void report_removal(const struct device *device, bool dry_run, FILE *out)
{
	fprintf(out, "%s: %s %s\n", device->link->name, dry_run ? "would remove" : "removed",
		device->gone ? "the IFB of an interface that is gone" : "all limits");
}

static void report(const struct device *device, const struct step *step, bool dry_run, FILE *out)
{
	const char *name = device->link->name;
	size_t count = plan_peer_count(&step->wanted);
	struct diff diff;

	diff_plans(name, &device->present, &step->wanted, dry_run ? out : NULL, &diff);
	if (!step->wanted.class_slots) {
		report_removal(device, dry_run, out);
		return;
	}
	if (displaces_root(device, step))
		fprintf(out, "%s: %s the root qdisc %s\n", name,
			dry_run ? "would replace" : "replaced",
			device->trees[SHAPE_EGRESS].root_kind);
	fprintf(out, "%s: %zu peer%s", name, count, count == 1 ? "" : "s");
	if (plan_class(&step->wanted, SHAPE_CLASS_UNLISTED)->used)
		fputs(" and unlisted traffic", out);
	if (diff.added + diff.changed + diff.removed)
		fprintf(out,
			dry_run ? " (%zu to add, %zu to change, %zu to remove)\n"
				: " (%zu added, %zu changed, %zu removed)\n",
			diff.added, diff.changed, diff.removed);
	else
		fprintf(out, " (same limits; %s their set-up)\n",
			dry_run ? "would renew" : "renewed");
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
			report(&state->devices[i], &steps[i], config->dry_run, out);
		changed += steps[i].needed;
		plan_free(&steps[i].wanted);
	}
	return status ?: changed;
}

int apply_reset(const char *interface, FILE *out, struct error *error)
{
	CLEANUP(state_free) struct state *state = state_observe(STATE_OUTLINE, error);
	int changed = 0;
	int status = 0;

	if (!state)
		return -EIO;
	for (size_t i = 0; i < state->count; i++) {
		struct device *device = &state->devices[i];

		if (!device_is_touched(device) ||
		    (interface && !device->gone && strcmp(device->link->name, interface) != 0))
			continue;
		if (reconcile(state->netlink, device, &nothing, error)) {
			status = -EIO;
			continue;
		}
		report_removal(device, false, out);
		changed++;
	}
	return status ?: changed;
}
