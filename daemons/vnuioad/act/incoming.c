// SPDX-License-Identifier: BSD-2-Clause
#include "act/act.h"

#include <string.h>

static int undo_pins(xmlNode *domain, const struct undo_record *record, struct error *error)
{
	CLEAR(pinning_clear) struct pinning pins = { 0 };
	xmlNode *cputune = xml_child(domain, "cputune");
	struct cpuset every_cpu;

	memset(&every_cpu, 0xff, sizeof(every_cpu));
	if (pinning_from_xml(cputune, &pins, error) < 0)
		return -EINVAL;
	if (!cputune || !undo_record_owns_pins(record, &pins, &every_cpu))
		return 0;
	pinning_remove_from_xml(cputune);
	ARRAY_FOREACH(pin, pins.pins, pins.count) {
		const struct cpuset *cpus =
			pinning_find(&record->journal.original, pin->kind, pin->id);

		if (!cpus || !record->original_explicit)
			continue;
		pin->cpus = *cpus;
		if (pinning_to_xml(&(struct pinning){ pin, 1 }, cputune, error) < 0)
			return -ENOMEM;
	}
	xml_remove_if_empty(cputune);
	return 0;
}

static int undo_memory(xmlNode *domain, const struct undo_record *record, struct error *error)
{
	xmlNode *numatune = xml_child(domain, "numatune"), *memory = xml_child(numatune, "memory");
	struct cpuset nodes;

	if (cpuset_parse(xml_attribute(memory, "nodeset"), &nodes, error) < 0)
		return -EINVAL;
	if (!xml_attribute_is(memory, "mode", "restrictive") || cpuset_is_empty(&nodes) ||
	    !cpuset_equal(&nodes, &record->memory))
		return 0;
	if (cpuset_is_empty(&record->original_memory))
		xml_remove(memory);
	else if (xml_set(memory, "nodeset", "%s", cpuset_text(&record->original_memory).text) < 0)
		return error_no_memory(error);
	xml_remove_if_empty(numatune);
	return 0;
}

static int undo(xmlNode *domain, const char *uri, struct error *error)
{
	CLEAR(undo_record_clear) struct undo_record record = { 0 };
	int result = undo_record_read(xml_metadata(domain, uri), &record, error);

	if (result < 0 || !record.present)
		return result;
	result = undo_pins(domain, &record, error) ?: undo_memory(domain, &record, error);
	if (result < 0)
		return result;
	xml_remove(xml_metadata(domain, uri));
	xml_remove_if_empty(xml_child(domain, "metadata"));
	return 1;
}

/* virtbench's pins can hide ours, and its run has ended with the guest's departure. */
static int undo_virtbench(xmlNode *domain, struct error *error)
{
	CLEAR(pin_journal_clear) struct pin_journal journal = { 0 };
	CLEAR(pinning_clear) struct pinning pins = { 0 };
	xmlNode *lease = xml_metadata(domain, VIRTBENCH_URI);
	xmlNode *cputune = xml_child(domain, "cputune");

	if (xml_number(lease, "version", 0) != PIN_JOURNAL_VERSION)
		return 0;
	if (pin_journal_read(lease, &journal, error) < 0 ||
	    pinning_from_xml(cputune, &pins, error) < 0 ||
	    pin_journal_revert(&journal, &pins, &pins, error) < 0)
		return -EINVAL;
	pinning_remove_from_xml(cputune);
	xml_remove(lease);
	return pinning_to_xml(&pins, cputune, error) ?: 1;
}

int incoming_undo(xmlNode *domain, struct error *error)
{
	int result = undo_virtbench(domain, error);

	if (result >= 0)
		result = undo(domain, UNDO_RECORD_URI, error) ?: result;
	return result < 0 ? result : undo(domain, UNDO_RECORD_LEFT_URI, error) ?: result;
}
