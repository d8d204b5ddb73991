// SPDX-License-Identifier: BSD-2-Clause
#include "observe/undo_record.h"

void undo_record_clear(struct undo_record *record)
{
	pin_journal_clear(&record->journal);
	*record = (struct undo_record){ 0 };
}

int undo_record_read(const xmlNode *root, struct undo_record *record, struct error *error)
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

xmlDoc *undo_record_xml(const struct undo_record *record, struct error *error)
{
	CLEANUP(xmlFreeDoc) xmlDoc *document = xml_parse("<placement/>", error);
	xmlNode *root = xmlDocGetRootElement(document);

	if (pin_journal_write(&record->journal, root, error) < 0 ||
	    xml_set(root, "nodes", "%s", cpuset_text(&record->nodes).text) < 0 ||
	    xml_set(root, "home", "%d", record->home) < 0 ||
	    xml_set(root, "memory", "%s", cpuset_text(&record->memory).text) < 0 ||
	    xml_set(xml_child(root, "original"), "explicit",
		    record->original_explicit ? "yes" : "no") < 0 ||
	    xml_set(xml_child(root, "original"), "memory", "%s",
		    cpuset_text(&record->original_memory).text) < 0)
		return error_null(error, "out of memory");
	return TAKE(document);
}

bool undo_record_owns_pins(const struct undo_record *record, const struct pinning *pinning,
			   const struct cpuset *unpinned)
{
	ARRAY_FOREACH(pin, pinning->pins, pinning->count) {
		if (pinning_find(&record->journal.applied, pin->kind, pin->id)
			    ? !pin_journal_owns(&record->journal, pin)
			    : !cpuset_covers(&pin->cpus, unpinned))
			return false;
	}
	return record->present;
}
