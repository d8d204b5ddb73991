// SPDX-License-Identifier: BSD-2-Clause
/* All that goes through libvirt, and so into a domain's live XML. */
#include "act/act.h"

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

int live_xml_widen(struct actor *actor)
{
	struct domain_info *info = actor->info;

	if (info->binding != OWNER_US)
		return 0;
	info->record.memory = host_ids(actor->host, host_nodes_with_memory(actor->host));
	info->binding = OWNER_NOBODY;
	return set_binding(actor, &info->record.memory) ?: write_record(actor);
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
	record->home = -1;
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

int live_xml_bind(struct actor *actor, nodemask nodes)
{
	const struct pinning *pins = &actor->info->definition.pinning;
	struct undo_record *record = &actor->info->record;

	if (actor->info->binding != OWNER_US) {
		start_record(actor);
		if (pinning_copy(&record->journal.original, pins) < 0 ||
		    pinning_copy(&record->journal.applied, pins) < 0)
			return error_no_memory(actor->error);
	}
	record->memory = host_ids(actor->host, nodes & host_nodes_with_memory(actor->host));
	actor->info->binding = OWNER_US;
	return write_record(actor) ?: set_binding(actor, &record->memory);
}

static int change_pins(struct actor *actor, const struct pinning *target)
{
	struct domain_info *info = actor->info;
	struct undo_record *record = &info->record;

	record->nodes = (struct cpuset){ 0 };
	record->home = -1;

	int result = pin_journal_begin(&record->journal, &info->definition.pinning, target, actor->error)
		?: write_record(actor)
		?: pinning_apply(actor->domain, target, NULL, actor->error)
		?: threads_follow_emulator(info->pid, pinning_find(target, PIN_EMULATOR, 0), actor->error);

	if (result < 0)
		return result;
	pinning_clear(&record->journal.previous);
	info->pins_in_xml = false;
	return write_record(actor);
}

int live_xml_unpin(struct actor *actor)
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
	return change_pins(actor, &target);
}

int live_xml_retire(struct actor *actor)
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
