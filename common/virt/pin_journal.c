// SPDX-License-Identifier: BSD-2-Clause
#include "common/virt/pin_journal.h"

void pin_journal_clear(struct pin_journal *journal)
{
	pinning_clear(&journal->original);
	pinning_clear(&journal->unlisted);
	pinning_clear(&journal->applied);
	pinning_clear(&journal->previous);
}

int pin_journal_read(const xmlNode *element, struct pin_journal *journal, struct error *error)
{
	if (xml_number(element, "version", 0) != PIN_JOURNAL_VERSION)
		return error_set(
			error, EPROTO,
			"its placement record has version \"%.16s\"; this %s reads version %d",
			xml_attribute(element, "version"), program_invocation_short_name,
			PIN_JOURNAL_VERSION);
	if (pinning_from_xml(xml_child(element, "original"), &journal->original, error) < 0 ||
	    pinning_from_xml(xml_child(element, "unlisted"), &journal->unlisted, error) < 0 ||
	    pinning_from_xml(xml_child(element, "applied"), &journal->applied, error) < 0 ||
	    pinning_from_xml(xml_child(element, "previous"), &journal->previous, error) < 0)
		return error_prefix(error, EPROTO, "its placement record is damaged");
	return 0;
}

static int add(xmlNode *element, const char *name, const struct pinning *pins, struct error *error)
{
	return pins->count ? pinning_to_xml(pins, xml_add(element, name), error) : 0;
}

int pin_journal_write(const struct pin_journal *journal, xmlNode *element, struct error *error)
{
	if (xml_set(element, "version", "%d", PIN_JOURNAL_VERSION) < 0)
		return error_no_memory(error);
	return add(element, "original", &journal->original, error) ?:
	       add(element, "unlisted", &journal->unlisted, error) ?:
	       add(element, "applied", &journal->applied, error) ?:
	       add(element, "previous", &journal->previous, error);
}

int pin_journal_begin(struct pin_journal *journal, const struct pinning *current,
		      const struct pinning *target, struct error *error)
{
	pinning_clear(&journal->applied);
	pinning_clear(&journal->previous);
	if ((!journal->original.count && pinning_copy(&journal->original, current) < 0) ||
	    pinning_copy(&journal->applied, target) < 0 ||
	    pinning_copy(&journal->previous, current) < 0)
		return error_no_memory(error);
	return 0;
}

bool pin_journal_owns(const struct pin_journal *journal, const struct pin *pin)
{
	return pinning_has(&journal->applied, pin) || pinning_has(&journal->previous, pin);
}

int pin_journal_revert(const struct pin_journal *journal, const struct pinning *current,
		       struct pinning *wanted, struct error *error)
{
	int foreign = 0;

	ARRAY_FOREACH(pin, current->pins, current->count) {
		const struct cpuset *original =
			pinning_find(&journal->original, pin->kind, pin->id);

		if (!original)
			continue;
		if (!pin_journal_owns(journal, pin) && !cpuset_equal(original, &pin->cpus))
			foreign++;
		else if (pinning_set(wanted, pin->kind, pin->id, original) < 0)
			return error_no_memory(error);
	}
	return foreign;
}
