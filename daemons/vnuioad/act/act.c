// SPDX-License-Identifier: BSD-2-Clause
#include "act/act.h"

#include "decide/node_usage.h"
#include "common/config/units.h"

static int check_allowed(const struct domain_info *info, enum action action, struct error *error)
{
	bool undoes = action == ACTION_WIDEN || action == ACTION_RELEASE;
	bool passing = info->skip == SKIP_MIGRATING || info->skip == SKIP_STARTING;

	if (*info->problem.text)
		return error_set(error, EBUSY, "%s", info->problem.text);
	/* libvirt then refuses every change, but affinities are none of its business. */
	if (passing && (!undoes || info->record.present))
		return error_set(error, EBUSY, "it is migrating or starting");
	if (info->skip == SKIP_MEASURED && action != ACTION_WIDEN)
		return error_set(error, EBUSY, "virtbench is measuring it");
	if (info->skip && !undoes)
		return error_set(error, EBUSY,
				 "it has been pinned or has opted out since the decision");
	return 0;
}

static int read_again(struct actor *actor)
{
	struct domain_info *info;
	int result = domain_info_read(actor->host, (struct subject){ .domain = actor->domain },
				      &info, actor->error);

	if (result == 0) {
		domain_info_free(actor->info);
		actor->info = info;
	}
	return result;
}

static int move_threads(struct actor *actor, struct placement placement)
{
	int result = actor->info->bound & ~placement.nodes ? live_xml_widen(actor) : 0;

	if (result == 0 && actor->info->pins_in_xml)
		result = live_xml_unpin(actor) ?: read_again(actor);
	return result ?: affinity_place(actor->host, actor->info, placement, actor->error);
}

/* The threads go first, as nothing can refuse that. Pins that someone else has set stay. */
static int release(struct actor *actor)
{
	const struct domain_info *info = actor->info;
	int result = affinity_restore(actor->host, info, actor->error) ?: live_xml_widen(actor);

	return result == 0 && info->pins_in_xml && !info->pinned ? live_xml_unpin(actor) : result;
}

static int move_memory(struct actor *actor, const struct order *order, struct outcome *outcome)
{
	const struct domain_info *info = actor->info;
	nodemask nodes = order->placement.nodes;

	if (info->placement.nodes != nodes || info->definition.memory_fixed || info->pins_in_xml)
		return error_set(actor->error, EBUSY, "it has changed since the decision");
	if (order->keep_binding)
		return live_xml_bind(actor, nodes);
	return page_move(actor->host, info, order, &outcome->pages, actor->error);
}

static int carry_out(struct actor *actor, const struct order *order, struct outcome *outcome)
{
	int result;

	if (order->action == ACTION_BIND)
		return move_memory(actor, order, outcome);
	if (order->action == ACTION_MOVE)
		result = move_threads(actor, order->placement);
	else
		result = order->action == ACTION_WIDEN ? live_xml_widen(actor) : release(actor);

	const struct domain_info *info = actor->info;
	bool needed = info->binding == OWNER_US || (info->pins_in_xml && !info->pinned);

	return result == 0 && info->record.present && !needed ? live_xml_retire(actor) : result;
}

static void report_threads(struct outcome *outcome)
{
	const struct thread_masks *masks = &outcome->info->masks;
	struct cpuset all = { 0 };
	size_t vhost = 0;

	ARRAY_FOREACH(mask, masks->items, masks->count) {
		cpuset_or(&all, &mask->actual);
		vhost += mask->thread.role == THREAD_VHOST ||
			 mask->thread.role == THREAD_KERNEL_VHOST;
	}
	snprintf(outcome->report, sizeof(outcome->report),
		 "%zu threads (%zu of vhost) now run on CPUs %.128s", masks->count, vhost,
		 cpuset_text(&all).text);
}

static void report_memory(struct outcome *outcome, nodemask nodes)
{
	const double *resident = outcome->info->resident_bytes;
	double all = nodes_sum(resident, ~(nodemask)0);

	snprintf(outcome->report, sizeof(outcome->report), "%.1f%% of its %s is now there%s",
		 100 * nodes_sum(resident, nodes) / MAX(all, 1), units_bytes(all).text,
		 outcome->pages.cut_short ?: "");
}

static int read_back(const struct order *order, bool was_placed, struct outcome *outcome,
		     struct error *error)
{
	const struct domain_info *info = outcome->info;
	const char *report = "its memory may now use every node";

	if (order->action == ACTION_MOVE) {
		report_threads(outcome);
		return 0;
	}
	if (order->action == ACTION_BIND) {
		report_memory(outcome, order->placement.nodes);
		return 0;
	}
	if (info->binding == OWNER_US)
		return error_set(error, EIO, "its memory is still bound");
	if (order->action == ACTION_RELEASE && info->pinned)
		report = "the pins that are not ours stay as they are";
	else if (order->action == ACTION_RELEASE)
		report = was_placed ? "it has its original placement again" : "it was not placed";
	snprintf(outcome->report, sizeof(outcome->report), "%s", report);
	return 0;
}

int act(const struct host *host, struct subject subject, const struct order *order,
	struct outcome *outcome, struct error *error)
{
	struct actor actor = { host, subject.domain, NULL, error };
	struct error later;
	int result = domain_info_read(host, subject, &actor.info, error);

	*outcome = (struct outcome){ .info = NULL };
	if (result < 0)
		return result;
	if (check_allowed(actor.info, order->action, error) < 0) {
		outcome->info = actor.info;
		return -EBUSY;
	}

	bool was_placed = actor.info->journal.present || actor.info->record.present;

	result = carry_out(&actor, order, outcome);
	domain_info_free(actor.info);

	int reread = domain_info_read(host, subject, &outcome->info, &later);

	if (reread == -ENOENT || (reread < 0 && result == 0)) {
		*error = later;
		return reread;
	}
	/* A thread that has gone is not the guest that has. */
	if (result < 0)
		return result == -ENOENT ? -EIO : result;
	return read_back(order, was_placed, outcome, error);
}
