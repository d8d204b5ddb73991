// SPDX-License-Identifier: BSD-2-Clause
#include "act/act.h"

#define DEFINED_VERSION 1

static xmlNode *child_or_new(xmlNode *parent, const char *name)
{
	return xml_child(parent, name) ?: xml_add(parent, name);
}

static int add_memory_policy(const struct host *host, struct placement placement,
			     const struct definition *definition, xmlNode *numatune, xmlNode *mark)
{
	nodemask with_memory = host_nodes_with_memory(host);
	struct cpuset ids = host_ids(host, placement.nodes & with_memory);
	xmlNode *memory = xml_add(numatune, "memory");
	bool several = cpuset_count(&ids) > 1;
	int nodes[DEFINITION_CELLS_MAX];

	if (xml_set(memory, "mode", several ? "interleave" : "preferred") < 0 ||
	    xml_set(memory, "nodeset", "%s", cpuset_text(&ids).text) < 0 ||
	    xml_set(mark, "memory", "%s", cpuset_text(&ids).text) < 0)
		return -ENOMEM;
	pins_choose_cells(host, placement, definition, nodes);
	for (unsigned int cell = 0;
	     several && definition->cell_count > 1 && cell < definition->cell_count; cell++) {
		if (nodes[cell] < 0 || !(with_memory & NODE_BIT(nodes[cell])))
			continue;

		xmlNode *memnode = xml_add(numatune, "memnode");

		if (xml_set(memnode, "cellid", "%u", cell) < 0 ||
		    xml_set(memnode, "mode", "preferred") < 0 ||
		    xml_set(memnode, "nodeset", "%d", host->topology->nodes[nodes[cell]].id) < 0)
			return -ENOMEM;
	}
	return 0;
}

int define_placement(const struct host *host, struct placement placement,
		     const struct definition *definition, xmlNode *domain, struct error *error)
{
	CLEAR(pinning_clear) struct pinning pins = { 0 };
	struct cpuset ids = host_ids(host, placement.nodes);
	xmlNode *mark = xml_add(child_or_new(domain, "metadata"), "defined");
	xmlNode *cputune = child_or_new(domain, "cputune");

	if (!mark)
		return error_no_memory(error);
	xmlSetNs(mark, xmlNewNs(mark, BAD_CAST DEFINED_URI, BAD_CAST "vnuioad-defined"));
	pinning_remove_from_xml(cputune);
	xml_remove(xml_child(domain, "numatune"));
	if (pins_choose(host, placement, definition, &pins, error) < 0 ||
	    pinning_to_xml(&pins, cputune, error) < 0 || pinning_to_xml(&pins, mark, error) < 0)
		return -EINVAL;
	if (xml_set(mark, "version", "%d", DEFINED_VERSION) < 0 ||
	    xml_set(mark, "nodes", "%s", cpuset_text(&ids).text) < 0 ||
	    add_memory_policy(host, placement, definition, xml_add(domain, "numatune"), mark) < 0)
		return error_no_memory(error);
	return 0;
}

int define_undo(xmlNode *domain, struct error *error)
{
	CLEAR(pinning_clear) struct pinning written = { 0 };
	CLEAR(pinning_clear) struct pinning present = { 0 };
	xmlNode *mark = xml_metadata(domain, DEFINED_URI);
	xmlNode *cputune = xml_child(domain, "cputune"), *numatune = xml_child(domain, "numatune");
	const xmlNode *memory = xml_child(numatune, "memory");

	if (!mark)
		return 0;
	if (pinning_from_xml(mark, &written, error) < 0 ||
	    pinning_from_xml(cputune, &present, error) < 0)
		return -EINVAL;
	if (xml_number(mark, "version", 0) != DEFINED_VERSION ||
	    (present.count && !pinning_equal(&written, &present)) ||
	    xml_attribute_is(memory, "mode", "strict") ||
	    (memory && !xml_attribute_is(memory, "nodeset", xml_attribute(mark, "memory"))))
		return error_set(
			error, EBUSY,
			"its placement has been edited since it was written; remove its pins and <numatune> with \"virsh edit\" first");
	pinning_remove_from_xml(cputune);
	xml_remove(numatune);
	xml_remove(mark);
	xml_remove_if_empty(xml_child(domain, "metadata"));
	return 1;
}
