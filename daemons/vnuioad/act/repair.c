// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "act/act.h"

static const char *find_widening(const struct guest_state *state, bool keep_binding)
{
	if (state->bound_by_us && state->skip == SKIP_PINNED)
		return "lift our memory binding: someone else has pinned it";
	if (state->bound_by_us && !state->skip && !keep_binding)
		return "lift our memory binding: the configuration keeps none";
	return NULL;
}

static const char *find_release(const struct guest_state *state, const struct domain_info *info)
{
	bool held = info->journal.present || info->record.present;

	if (held && (state->skip == SKIP_OPTED_OUT || state->skip == SKIP_VHOST_USER))
		return "put back the original placement: it is now to be left alone";
	if (info->journal.present && (state->skip == SKIP_PINNED || state->skip == SKIP_DEFINED))
		return "let go of its threads: someone else has pinned it";
	if (held && !state->skip && !state->placement.nodes)
		return "put back the original placement: ours was left half done";
	return NULL;
}

static const char *find_repinning(const struct host *host, struct guest *guest, struct order *order)
{
	order->action = ACTION_MOVE;
	order->placement = guest->state.placement;
	if (guest->info->pins_in_xml)
		return "take our pins out of its XML, and keep its threads where they are";
	if (cpuset_equal(&guest->timers.checked_with, &host->usable))
		return NULL;
	guest->timers.checked_with = host->usable;

	int current = affinity_is_current(host, guest->info);

	if (current == -ENOSPC) {
		order->action = ACTION_RELEASE;
		return "put back the original placement: its node has no CPU left for it";
	}
	return current ? NULL
		       : "pin its threads afresh: they, or the CPUs that are free, have changed";
}

const char *repair_find(const struct host *host, struct guest *guest, struct order *order)
{
	const struct guest_state *state = &guest->state;

	if (!guest->info || state->backing_off)
		return NULL;

	const char *intent = find_widening(state, order->keep_binding);

	order->action = intent ? ACTION_WIDEN : ACTION_RELEASE;
	intent = intent ?: find_release(state, guest->info);
	if (intent || state->skip || !state->placement.nodes)
		return intent;
	return find_repinning(host, guest, order);
}
