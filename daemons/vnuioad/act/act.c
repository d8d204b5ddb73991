// SPDX-License-Identifier: BSD-2-Clause
#include "act/act.h"

#include "decide/node_usage.h"
#include "common/log.h"
#include "common/config/units.h"

#include <string.h>

struct actor {
	const struct site *site;
	virDomainPtr domain;
	struct domain_info *facts;
	struct error *error;
};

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
	struct undo_record *record = &actor->facts->record;
	struct cpuset everywhere = site_ids(actor->site, site_nodes_with_memory(actor->site));

	if (actor->facts->binding != OWNER_US)
		return 0;
	record->memory = everywhere;
	return set_binding(actor, &everywhere)
		       ?: undo_record_write(actor->domain, record, actor->error);
}

static int bind_memory(struct actor *actor, const struct order *order)
{
	struct undo_record *record = &actor->facts->record;
	nodemask nodes = order->layout.seat.nodes;

	if (actor->facts->seat.nodes != nodes || actor->facts->definition.memory_fixed)
		return error_set(actor->error, EBUSY, "it has changed since the decision");
	record->memory = site_ids(actor->site, nodes & site_nodes_with_memory(actor->site));

	int result = undo_record_write(actor->domain, record, actor->error)
			     ?: set_binding(actor, &record->memory);

	actor->facts->binding = OWNER_US;
	return result < 0 || order->keep_binding ? result : widen(actor);
}

/* An earlier release leaves a binding to all nodes, which only the running domain has. */
static bool has_leftover_binding(const struct actor *actor)
{
	struct error ignored;

	if (cpuset_is_empty(&actor->facts->definition.memory_nodes))
		return false;

	CLEANUP(xmlFreeDoc)
	xmlDoc *stored = domain_definition(actor->domain, VIR_DOMAIN_XML_INACTIVE, &ignored);

	return stored && !xml_child(xmlDocGetRootElement(stored), "numatune");
}

/* It leaves pins to all CPUs too. One that the stored definition has as well is the owner's. */
static bool has_stored_pin(const struct actor *actor)
{
	struct error ignored;

	if (!actor->facts->definition.has_pins || virDomainIsPersistent(actor->domain) != 1)
		return false;

	CLEANUP(xmlFreeDoc)
	xmlDoc *stored = domain_definition(actor->domain, VIR_DOMAIN_XML_INACTIVE, &ignored);
	CLEANUP(pinning_clear) struct pinning pins = { 0 };

	pinning_from_xml(xml_child(xmlDocGetRootElement(stored), "cputune"), &pins, &ignored);
	for (size_t i = 0; i < pins.count; i++) {
		if (pinning_has(&actor->facts->definition.pinning, &pins.pins[i]))
			return true;
	}
	return false;
}

static void start_record(struct actor *actor)
{
	const struct definition *definition = &actor->facts->definition;
	struct undo_record *record = &actor->facts->record;

	undo_record_clear(record);
	record->present = true;
	if (has_leftover_binding(actor))
		record->memory = definition->memory_nodes;
	else
		record->original_memory = definition->memory_nodes;
	record->original_explicit = has_stored_pin(actor);
	for (size_t i = 0; definition->has_pins && i < definition->pinning.count; i++)
		record->original_explicit |=
			!cpuset_equal(&definition->pinning.pins[i].cpus, &definition->unpinned);
}

static int change_pins(struct actor *actor, const struct pinning *target, struct seat seat)
{
	struct domain_info *facts = actor->facts;
	struct undo_record *record = &facts->record;
	const struct pinning *current = &facts->definition.pinning;

	record->nodes = site_ids(actor->site, seat.nodes);
	record->home = seat.nodes ? actor->site->topology->nodes[seat.home].id : -1;

	int result = pin_journal_begin(&record->journal, current, target, actor->error)
		?: undo_record_write(actor->domain, record, actor->error)
		?: pinning_apply(actor->domain, target, facts->drifted ? NULL : current, actor->error)
		?: threads_follow_emulator(facts->pid, pinning_find(target, PIN_EMULATOR, 0), actor->error);

	pinning_clear(&record->journal.previous);
	return result ?: undo_record_write(actor->domain, record, actor->error);
}

static int move_threads(struct actor *actor, const struct layout *layout)
{
	CLEANUP(pinning_clear) struct pinning target = { 0 };
	struct domain_info *facts = actor->facts;
	int result = layout_pins(actor->site->topology, layout, &facts->definition, &target,
				 actor->error);

	if (result == 0 && facts->pins != OWNER_US && facts->binding != OWNER_US)
		start_record(actor);
	if (result == 0 && facts->bound & ~layout->seat.nodes)
		result = widen(actor);
	return result ?: change_pins(actor, &target, layout->seat);
}

static int restore_pins(struct actor *actor)
{
	CLEANUP(pinning_clear) struct pinning target = { 0 };
	const struct definition *definition = &actor->facts->definition;
	const struct undo_record *record = &actor->facts->record;

	for (size_t i = 0; i < definition->pinning.count; i++) {
		const struct pin *pin = &definition->pinning.pins[i];
		const struct cpuset *cpus =
			pinning_find(&record->journal.original, pin->kind, pin->id);

		if (pinning_set(&target, pin->kind, pin->id,
				cpus && record->original_explicit ? cpus : &definition->unpinned) <
		    0)
			return error_no_memory(actor->error);
	}
	return change_pins(actor, &target, (struct seat){ 0 });
}

static int retire(struct actor *actor)
{
	struct undo_record *record = &actor->facts->record;

	/* A narrower binding of ours has gone or never came, so a later one is someone else's. */
	if (!cpuset_is_empty(&record->memory))
		record->memory = site_ids(actor->site, site_nodes_with_memory(actor->site));
	return undo_record_retire(actor->domain, record, actor->error);
}

/* If someone has pinned it since, all its pins stay. Our binding goes: nobody would watch it. */
static int release(struct actor *actor, bool forget)
{
	int result = widen(actor);

	if (result == 0 && actor->facts->pins == OWNER_US)
		result = restore_pins(actor);
	if (result == 0 && forget && actor->facts->record.present)
		result = retire(actor);
	return result;
}

static int check_allowed(const struct domain_info *facts, enum action action, struct error *error)
{
	bool undoes = action == ACTION_WIDEN || action == ACTION_RELEASE;

	if (facts->hold == HOLD_UNREADABLE)
		return error_set(error, EBUSY, "%s", facts->problem.text);
	if (facts->hold == HOLD_MIGRATING || facts->hold == HOLD_STARTING)
		return error_set(error, EBUSY, "it is migrating or starting");
	if (facts->hold == HOLD_MEASURED && action != ACTION_WIDEN)
		return error_set(error, EBUSY, "virtbench is measuring it");
	if (facts->hold && !undoes)
		return error_set(error, EBUSY,
				 "it has been pinned or has opted out since the decision");
	return 0;
}

static int carry_out(struct actor *actor, const struct order *order)
{
	if (order->action == ACTION_MOVE)
		return move_threads(actor, &order->layout);
	if (order->action == ACTION_BIND)
		return bind_memory(actor, order);
	return order->action == ACTION_WIDEN ? widen(actor) : release(actor, order->forget);
}

static int report_threads(struct outcome *outcome, struct error *error)
{
	const struct domain_info *facts = outcome->facts;
	struct cpuset all = { 0 };
	size_t vhost = 0;

	for (size_t i = 0; i < facts->threads.count; i++) {
		const struct thread *thread = &facts->threads.items[i];
		const struct cpuset *pin =
			domain_info_pin_of(&facts->record.journal.applied, thread);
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
		 "%zu threads (%zu of vhost) now run on CPUs %.128s", facts->threads.count, vhost,
		 cpuset_text(&all).text);
	return 0;
}

static int read_back(const struct domain_info *before, const struct order *order,
		     struct outcome *outcome, struct error *error)
{
	const double *resident = outcome->facts->resident_bytes;
	double all = nodes_sum(resident, ~(nodemask)0);
	const char *report = "its memory may now use every node";

	if (order->action == ACTION_MOVE)
		return report_threads(outcome, error);
	if (order->action == ACTION_BIND) {
		snprintf(outcome->report, sizeof(outcome->report), "%.1f%% of its %s is now there",
			 100 * nodes_sum(resident, order->layout.seat.nodes) / MAX(all, 1),
			 units_bytes(all).text);
		return 0;
	}
	if (outcome->facts->binding == OWNER_US)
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

int act(const struct site *site, virDomainPtr domain, const struct order *order,
	struct outcome *outcome, struct error *error)
{
	CLEANUP(domain_info_free) struct domain_info *before = NULL;
	struct error later;
	int result = domain_info_read(site, domain, &before, error);

	*outcome = (struct outcome){ .facts = NULL };
	if (result < 0)
		return result;
	if (check_allowed(before, order->action, error) < 0) {
		outcome->facts = TAKE(before);
		return -EBUSY;
	}
	result = carry_out(&(struct actor){ site, domain, before, error }, order);

	int reread = domain_info_read(site, domain, &outcome->facts, &later);

	if (reread == -ENOENT || (reread < 0 && result == 0)) {
		*error = later;
		return reread;
	}
	/* A thread that has gone is not the domain that has. */
	if (result < 0)
		return result == -ENOENT ? -EIO : result;
	return read_back(before, order, outcome, error);
}

static bool has_record(virDomainPtr domain)
{
	CLEANUP(free)
	char *text = virDomainGetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, UNDO_RECORD_URI,
					  VIR_DOMAIN_AFFECT_LIVE);

	return text || virGetLastErrorCode() != VIR_ERR_NO_DOMAIN_METADATA;
}

static void lift_binding(const struct site *site, virDomainPtr domain)
{
	static const struct order order = { .action = ACTION_WIDEN };
	struct outcome outcome;
	struct error error;

	if (act(site, domain, &order, &outcome, &error) < 0)
		log_error("%s: %s", virDomainGetName(domain), error.text);
	else
		log_info("%s: %s", virDomainGetName(domain), outcome.report);
	domain_info_free(outcome.facts);
}

/* Returns 1 if it was restored, 0 if there was no need, else -1. */
static int restore_one(const struct site *site, virDomainPtr domain)
{
	static const struct order order = { .action = ACTION_RELEASE, .forget = true };
	struct outcome outcome;
	struct error error;

	if (!has_record(domain))
		return 0;

	int result = act(site, domain, &order, &outcome, &error);

	/* Its pins must wait, but a binding that nobody watches could get it killed. */
	if (result == -EBUSY && outcome.facts && outcome.facts->hold == HOLD_MEASURED &&
	    outcome.facts->binding == OWNER_US)
		lift_binding(site, domain);
	domain_info_free(outcome.facts);
	if (result == -ENOENT)
		return 0;
	if (result < 0) {
		log_error("%s: not restored: %s", virDomainGetName(domain), error.text);
		return -1;
	}
	log_info("%s: %s", virDomainGetName(domain), outcome.report);
	return 1;
}

int act_restore_all(const struct site *site, const char *uri, struct error *error)
{
	CLEANUP(virConnectClose) virConnectPtr connection = domain_connect(uri, error);
	CLEANUP(free) virDomainPtr *domains = NULL;
	int restored = 0, failed = 0;

	if (!connection)
		return -EIO;

	int count = virConnectListAllDomains(connection, &domains, VIR_CONNECT_LIST_DOMAINS_ACTIVE);

	if (count < 0)
		return domain_failure(error, "cannot list the domains");
	for (int i = 0; i < count; i++) {
		int result = restore_one(site, domains[i]);

		restored += result > 0;
		failed += result < 0;
		virDomainFree(domains[i]);
	}
	if (failed)
		return error_set(
			error, EIO,
			"%d of the domains still carry our placement; run \"vnuioad restore\" later",
			failed);
	return restored;
}
