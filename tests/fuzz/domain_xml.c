// SPDX-License-Identifier: BSD-2-Clause
/* A domain's XML with our records in it, and the tables of Open vSwitch behind its ports. */
#include "fuzz.h"

#include "act/act.h"
#include "observe/uplink.h"

/* What is written must read back the same. */
static void check_pins(const struct pinning *pinning)
{
	struct error error;
	CLEANUP(xmlFreeDoc) xmlDoc *document = xml_parse("<cputune/>", &error);
	CLEAR(pinning_clear) struct pinning again = { 0 };
	xmlNode *root = xmlDocGetRootElement(document);

	assert(pinning_to_xml(pinning, root, &error) == 0);
	assert(pinning_from_xml(root, &again, &error) == 0 && pinning_equal(pinning, &again));
}

static void try_definition(const xmlNode *domain)
{
	CLEAR(definition_clear) struct definition definition = { 0 };
	struct error error = { "" };

	if (definition_read(domain, &(struct cpuset){ { 0xff } }, &definition, &error) < 0) {
		assert(*error.text);
		return;
	}
	assert(definition.vcpus >= 1 && definition.vcpus <= CPUSET_MAX);
	/* Finding a pin is a linear search. */
	if (definition.pinning.count < 64)
		check_pins(&definition.pinning);
}

static void try_undoing(xmlNode *domain)
{
	struct error error;

	incoming_undo(domain, &error);
	define_undo(domain, &error);

	CLEANUP(free) char *text = xml_format(domain);
	CLEANUP(xmlFreeDoc) xmlDoc *again = xml_parse(text, &error);

	assert(again && !strstr(text, "\xc2\x9b"));
}

void fuzz_one(const struct input *input)
{
	struct error error;
	CLEANUP(xmlFreeDoc) xmlDoc *document = xml_parse(input->text, &error);
	json_auto_t *tables = json_loads(input->text, 0, NULL);

	ovs_find_uplinks(tables, &(struct port){ .source = "br0" });
	if (!document)
		return;
	try_definition(xmlDocGetRootElement(document));
	try_undoing(xmlDocGetRootElement(document));
}
