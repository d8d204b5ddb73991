// SPDX-License-Identifier: BSD-2-Clause
#include "act/act.h"

#include "decide/node_usage.h"
#include "common/config/units.h"

struct actor {
	const struct host *host;
	virDomainPtr domain;
	struct domain_info *info;
	struct error *error;
};

static int store(struct actor *actor, const char *uri, const char *prefix)
{
	CLEANUP(xmlFreeDoc) xmlDoc *document = undo_record_xml(&actor->info->record, actor->error);

	if (!document)
		return -ENOMEM;
	return domain_set_metadata(actor->domain, uri, prefix, xmlDocGetRootElement(document),
				   actor->error);
}

static int write_record(struct actor *actor)
{
	return store(actor, UNDO_RECORD_URI, "vnuioad");
}

/* A nodeset alone would record the mode "strict", which can never be changed again. */
static int set_binding(struct actor *actor, const struct cpuset *ids)
{
	struct cpuset_text list = cpuset_text(ids);
	virTypedParameter parameters[] = {
		{ VIR_DOMAIN_NUMA_MODE,
		  VIR_TYPED_PARAM_INT,
		  { .i = VIR_DOMAIN_NUMATUNE_MEM_RESTRICTIVE } },
		{ VIR_DOMAIN_NUMA_NODESET, VIR_TYPED_PARAM_STRING, { .s = list.text } },
	};

	if (virDomainSetNumaParameters(actor->domain, parameters, ARRAY_SIZE(parameters),
				       VIR_DOMAIN_AFFECT_LIVE) < 0)
		return domain_failure(actor->error, "cannot set the memory binding");
	return 0;
}

static int widen(struct actor *actor)
{
	if (actor->info->binding != OWNER_US)
		return 0;
	actor->info->record.memory = host_ids(actor->host, host_nodes_with_memory(actor->host));
	return set_binding(actor, &actor->info->record.memory) ?: write_record(actor);
}

static int bind_memory(struct actor *actor, const struct order *order)
{
	struct undo_record *record = &actor->info->record;
	nodemask nodes = order->placement.nodes;

	if (actor->info->placement.nodes != nodes || actor->info->definition.memory_fixed)
		return error_set(actor->error, EBUSY, "it has changed since the decision");
	record->memory = host_ids(actor->host, nodes & host_nodes_with_memory(actor->host));

	int result = write_record(actor) ?: set_binding(actor, &record->memory);

	actor->info->binding = OWNER_US;
	return result < 0 || order->keep_binding ? result : widen(actor);
}

/*
 * An earlier release leaves a binding to all nodes and pins to all CPUs, which only the running
 * domain has. What the stored definition has as well is the owner's.
 */
static void start_record(struct actor *actor)
{
	const struct definition *definition = &actor->info->definition;
	struct undo_record *record = &actor->info->record;
	struct error ignored;
	CLEANUP(xmlFreeDoc)
	xmlDoc *document = domain_definition(actor->domain, VIR_DOMAIN_XML_INACTIVE, &ignored);
	const xmlNode *stored = xmlDocGetRootElement(document);
	CLEAR(pinning_clear) struct pinning stored_pins = { 0 };

	undo_record_clear(record);
	record->present = true;
	if (stored && !xml_child(stored, "numatune"))
		record->memory = definition->memory_nodes;
	else
		record->original_memory = definition->memory_nodes;
	if (!definition->has_pins)
		return;
	if (virDomainIsPersistent(actor->domain) == 1)
		pinning_from_xml(xml_child(stored, "cputune"), &stored_pins, &ignored);
	ARRAY_FOREACH(pin, definition->pinning.pins, definition->pinning.count)
		record->original_explicit |= pinning_has(&stored_pins, pin) ||
					     !cpuset_equal(&pin->cpus, &definition->unpinned);
}

static int change_pins(struct actor *actor, const struct pinning *target,
		       struct placement placement)
{
	struct domain_info *info = actor->info;
	struct undo_record *record = &info->record;
	const struct pinning *current = &info->definition.pinning;

	record->nodes = host_ids(actor->host, placement.nodes);
	record->home = placement.nodes ? actor->host->topology->nodes[placement.home].id : -1;

	int result = pin_journal_begin(&record->journal, current, target, actor->error)
		?: write_record(actor)
		?: pinning_apply(actor->domain, target, info->drifted ? NULL : current, actor->error)
		?: threads_follow_emulator(info->pid, pinning_find(target, PIN_EMULATOR, 0), actor->error);

	pinning_clear(&record->journal.previous);
	return result ?: write_record(actor);
}

static int move_threads(struct actor *actor, struct placement placement)
{
	CLEAR(pinning_clear) struct pinning target = { 0 };
	struct domain_info *info = actor->info;
	int result = pins_choose(actor->host, placement, &info->definition, &target, actor->error);

	if (result == 0 && info->pins != OWNER_US && info->binding != OWNER_US)
		start_record(actor);
	if (result == 0 && info->bound & ~placement.nodes)
		result = widen(actor);
	return result ?: change_pins(actor, &target, placement);
}

static int restore_pins(struct actor *actor)
{
	CLEAR(pinning_clear) struct pinning target = { 0 };
	const struct definition *definition = &actor->info->definition;
	const struct undo_record *record = &actor->info->record;

	ARRAY_FOREACH(pin, definition->pinning.pins, definition->pinning.count) {
		const struct cpuset *cpus =
			pinning_find(&record->journal.original, pin->kind, pin->id);

		if (!cpus || !record->original_explicit)
			cpus = &definition->unpinned;
		if (pinning_set(&target, pin->kind, pin->id, cpus) < 0)
			return error_no_memory(actor->error);
	}
	return change_pins(actor, &target, (struct placement){ 0 });
}

static int retire(struct actor *actor)
{
	struct undo_record *record = &actor->info->record;

	/* A narrower binding of ours has gone or never came, so a later one is someone else's. */
	if (!cpuset_is_empty(&record->memory))
		record->memory = host_ids(actor->host, host_nodes_with_memory(actor->host));
	/* It was never released, as someone else has pinned it: no narrower pin is ours now. */
	if (!cpuset_is_empty(&record->nodes)) {
		pinning_clear(&record->journal.applied);
		if (pinning_copy(&record->journal.applied, &record->journal.original) < 0)
			return error_no_memory(actor->error);
	}
	pinning_clear(&record->journal.previous);
	return store(actor, UNDO_RECORD_LEFT_URI, "vnuioad-left")
		       ?: domain_set_metadata(actor->domain, UNDO_RECORD_URI, NULL, NULL,
					      actor->error);
}

/* If someone has pinned it since, all its pins stay. Our binding goes: nobody would watch it. */
static int release(struct actor *actor, bool forget)
{
	int result = widen(actor);

	if (result == 0 && actor->info->pins == OWNER_US)
		result = restore_pins(actor);
	if (result == 0 && forget && actor->info->record.present)
		result = retire(actor);
	return result;
}

static int check_allowed(const struct domain_info *info, enum action action, struct error *error)
{
	bool undoes = action == ACTION_WIDEN || action == ACTION_RELEASE;

	if (info->skip == SKIP_UNREADABLE)
		return error_set(error, EBUSY, "%s", info->problem.text);
	if (info->skip == SKIP_MIGRATING || info->skip == SKIP_STARTING)
		return error_set(error, EBUSY, "it is migrating or starting");
	if (info->skip == SKIP_MEASURED && action != ACTION_WIDEN)
		return error_set(error, EBUSY, "virtbench is measuring it");
	if (info->skip && !undoes)
		return error_set(error, EBUSY,
				 "it has been pinned or has opted out since the decision");
	return 0;
}

static int carry_out(struct actor *actor, const struct order *order)
{
	if (order->action == ACTION_MOVE)
		return move_threads(actor, order->placement);
	if (order->action == ACTION_BIND)
		return bind_memory(actor, order);
	return order->action == ACTION_WIDEN ? widen(actor) : release(actor, order->forget);
}

static int report_threads(struct outcome *outcome, struct error *error)
{
	const struct domain_info *info = outcome->info;
	struct cpuset all = { 0 };
	size_t vhost = 0;

	ARRAY_FOREACH(thread, info->threads.items, info->threads.count) {
		const struct cpuset *pin =
			domain_info_pin_of(&info->record.journal.applied, thread);
		struct cpuset actual;

		if (!pin || thread_get_cpus(thread->tid, &actual) < 0)
			continue;
		if (thread->role != THREAD_EMULATOR && !cpuset_covers(pin, &actual))
			return error_set(error, EIO, "thread %d may still run on CPUs %.64s",
					 thread->tid, cpuset_text(&actual).text);
		cpuset_or(&all, &actual);
		vhost += thread->role == THREAD_VHOST || thread->role == THREAD_KERNEL_VHOST;
	}
	snprintf(outcome->report, sizeof(outcome->report),
		 "%zu threads (%zu of vhost) now run on CPUs %.128s", info->threads.count, vhost,
		 cpuset_text(&all).text);
	return 0;
}

static int read_back(const struct domain_info *before, const struct order *order,
		     struct outcome *outcome, struct error *error)
{
	const double *resident = outcome->info->resident_bytes;
	double all = nodes_sum(resident, ~(nodemask)0);
	const char *report = "its memory may now use every node";

	if (order->action == ACTION_MOVE)
		return report_threads(outcome, error);
	if (order->action == ACTION_BIND) {
		snprintf(outcome->report, sizeof(outcome->report), "%.1f%% of its %s is now there",
			 100 * nodes_sum(resident, order->placement.nodes) / MAX(all, 1),
			 units_bytes(all).text);
		return 0;
	}
	if (outcome->info->binding == OWNER_US)
		return error_set(error, EIO, "its memory is still bound");
	if (order->action == ACTION_RELEASE && before->pins == OWNER_US)
		report = "it has its original placement again";
	else if (order->action == ACTION_RELEASE)
		report = before->record.present
				 ? "its pins are no longer ours, and stay as they are"
				 : "";
	snprintf(outcome->report, sizeof(outcome->report), "%s", report);
	return 0;
}

int act(const struct host *host, virDomainPtr domain, const struct order *order,
	struct outcome *outcome, struct error *error)
{
	CLEANUP(domain_info_free) struct domain_info *before = NULL;
	struct error later;
	int result = domain_info_read(host, domain, &before, error);

	*outcome = (struct outcome){ .info = NULL };
	if (result < 0)
		return result;
	if (check_allowed(before, order->action, error) < 0) {
		outcome->info = TAKE(before);
		return -EBUSY;
	}
	result = carry_out(&(struct actor){ host, domain, before, error }, order);

	int reread = domain_info_read(host, domain, &outcome->info, &later);

	if (reread == -ENOENT || (reread < 0 && result == 0)) {
		*error = later;
		return reread;
	}
	/* A thread that has gone is not the domain that has. */
	if (result < 0)
		return result == -ENOENT ? -EIO : result;
	return read_back(before, order, outcome, error);
}
