// SPDX-License-Identifier: BSD-2-Clause
#include "act/undo_record.h"

#include <string.h>

void undo_record_clear(struct undo_record *record)
{
	pin_journal_clear(&record->journal);
	*record = (struct undo_record){ 0 };
}

static int parse(const xmlNode *root, struct undo_record *record, struct error *error)
{
	const xmlNode *original = xml_child(root, "original");

	if (!root)
		return 0;
	if (pin_journal_read(root, &record->journal, error) < 0)
		return -EPROTO;
	record->present = true;
	record->home = xml_number(root, "home", -1);
	record->original_explicit = xml_attribute_is(original, "explicit", "yes");
	if (cpuset_parse(xml_attribute(root, "nodes"), &record->nodes, error) < 0 ||
	    cpuset_parse(xml_attribute(root, "memory"), &record->memory, error) < 0 ||
	    cpuset_parse(xml_attribute(original, "memory"), &record->original_memory, error) < 0)
		return error_prefix(error, EPROTO, "its placement record is damaged");
	if (!record->journal.original.count || !record->journal.applied.count)
		return error_set(error, EPROTO, "its placement record lacks its pins");
	return 0;
}

int undo_record_read(const xmlNode *domain, struct undo_record *record, struct error *error)
{
	return parse(xml_metadata(domain, UNDO_RECORD_URI), record, error);
}

static int store(virDomainPtr domain, const char *uri, const char *prefix,
		 const struct undo_record *record, struct error *error)
{
	CLEANUP(xmlFreeDoc) xmlDoc *document = xml_new("placement");
	xmlNode *root = xmlDocGetRootElement(document);

	if (pin_journal_write(&record->journal, root, error) < 0 ||
	    xml_set(root, "nodes", "%s", cpuset_text(&record->nodes).text) < 0 ||
	    xml_set(root, "home", "%d", record->home) < 0 ||
	    xml_set(root, "memory", "%s", cpuset_text(&record->memory).text) < 0 ||
	    xml_set(xml_child(root, "original"), "explicit",
		    record->original_explicit ? "yes" : "no") < 0 ||
	    xml_set(xml_child(root, "original"), "memory", "%s",
		    cpuset_text(&record->original_memory).text) < 0)
		return error_no_memory(error);
	return domain_set_metadata(domain, uri, prefix, root, error);
}

int undo_record_write(virDomainPtr domain, const struct undo_record *record, struct error *error)
{
	return store(domain, UNDO_RECORD_URI, "vnuioad", record, error);
}

int undo_record_retire(virDomainPtr domain, const struct undo_record *record, struct error *error)
{
	struct undo_record left = *record;

	/* It was never released, as someone else has pinned it: no narrower pin is ours now. */
	if (!cpuset_is_empty(&record->nodes))
		left.journal.applied = record->journal.original;
	left.journal.previous.count = 0;
	return store(domain, UNDO_RECORD_LEFT_URI, "vnuioad-left", &left, error)
		       ?: domain_set_metadata(domain, UNDO_RECORD_URI, NULL, NULL, error);
}

bool undo_record_owns_pins(const struct undo_record *record, const struct pinning *pinning,
			   const struct cpuset *unpinned)
{
	for (size_t i = 0; record->present && i < pinning->count; i++) {
		const struct pin *pin = &pinning->pins[i];

		if (pinning_find(&record->journal.applied, pin->kind, pin->id)
			    ? !pin_journal_owns(&record->journal, pin)
			    : !cpuset_covers(&pin->cpus, unpinned))
			return false;
	}
	return record->present;
}

static int undo_pins(xmlNode *domain, const struct undo_record *record, struct error *error)
{
	CLEANUP(pinning_clear) struct pinning pins = { 0 };
	xmlNode *cputune = xml_child(domain, "cputune");
	struct cpuset every_cpu;

	memset(&every_cpu, 0xff, sizeof(every_cpu));
	if (pinning_from_xml(cputune, &pins, error) < 0)
		return -EINVAL;
	if (!cputune || !undo_record_owns_pins(record, &pins, &every_cpu))
		return 0;
	pinning_remove_from_xml(cputune);
	for (size_t i = 0; record->original_explicit && i < pins.count; i++) {
		const struct pin *pin = &pins.pins[i];
		const struct cpuset *cpus =
			pinning_find(&record->journal.original, pin->kind, pin->id);
		struct pin original = { pin->kind, pin->id, cpus ? *cpus : pin->cpus };

		if (cpus && pinning_to_xml(&(struct pinning){ &original, 1 }, cputune, error) < 0)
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
	CLEANUP(undo_record_clear) struct undo_record record = { 0 };
	int result = parse(xml_metadata(domain, uri), &record, error);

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
	CLEANUP(pin_journal_clear) struct pin_journal journal = { 0 };
	CLEANUP(pinning_clear) struct pinning pins = { 0 };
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

int undo_record_undo_in_xml(xmlNode *domain, struct error *error)
{
	int result = undo_virtbench(domain, error);

	if (result >= 0)
		result = undo(domain, UNDO_RECORD_URI, error) ?: result;
	return result < 0 ? result : undo(domain, UNDO_RECORD_LEFT_URI, error) ?: result;
}
