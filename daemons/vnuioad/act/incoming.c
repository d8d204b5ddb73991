// SPDX-License-Identifier: BSD-2-Clause
#include "act/incoming.h"

#include "act/undo_record.h"
#include "observe/definition.h"

/*
 * virtbench's pins can hide ours, and its run has ended with the guest's departure.
 * tools/virtbench/lease.h describes its mark. Returns 1 if there was one.
 */
static int undo_virtbench(xmlNode *domain, struct error *error)
{
	CLEANUP(pinning_clear) struct pinning pins = { 0 };
	CLEANUP(pinning_clear) struct pinning original = { 0 };
	CLEANUP(pinning_clear) struct pinning applied = { 0 };
	CLEANUP(pinning_clear) struct pinning previous = { 0 };
	xmlNode *mark = xml_child_in(xml_child(domain, "metadata"), VIRTBENCH_URI);
	xmlNode *cputune = xml_child(domain, "cputune");

	if (xml_number(mark, "version", 0) != 1)
		return 0;
	if (pinning_from_xml(cputune, &pins, error) < 0 ||
	    pinning_from_xml(xml_child(mark, "original"), &original, error) < 0 ||
	    pinning_from_xml(xml_child(mark, "applied"), &applied, error) < 0 ||
	    pinning_from_xml(xml_child(mark, "previous"), &previous, error) < 0)
		return -EINVAL;
	for (size_t i = 0; i < pins.count; i++) {
		struct pin *pin = &pins.pins[i];
		const struct cpuset *cpus = pinning_find(&original, pin->kind, pin->id);

		if (cpus && (pinning_has(&applied, pin) || pinning_has(&previous, pin)))
			pin->cpus = *cpus;
	}
	pinning_remove_from_xml(cputune);
	xml_remove(mark);
	return pinning_to_xml(&pins, cputune, error) ?: 1;
}

int incoming_undo(xmlNode *domain, struct error *error)
{
	int measured = undo_virtbench(domain, error);

	return measured < 0 ? measured : undo_record_undo_in_xml(domain, error) ?: measured;
}
