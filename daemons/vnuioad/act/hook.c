// SPDX-License-Identifier: BSD-2-Clause
/* libvirt's hook. It must not call libvirt, which is waiting for it, nor wait for anyone. */
#include "commands.h"

#include "act/act.h"
#include "common/log.h"

#include <string.h>

#define XML_MAX_BYTES (16 << 20)

static xmlDoc *read_input(struct error *error)
{
	CLEANUP(free) char *text = malloc(XML_MAX_BYTES + 1);
	size_t length = text ? fread(text, 1, XML_MAX_BYTES, stdin) : 0;

	if (!length || length == XML_MAX_BYTES)
		return error_null(error, "expected a domain's XML on standard input");
	text[length] = '\0';
	return xml_parse(text, error);
}

/* Keeps the request small: of the devices, only these say anything about placement. */
static void drop_other_devices(xmlNode *devices)
{
	for (xmlNode *node = devices ? devices->children : NULL, *next; node; node = next) {
		next = node->next;
		if (!xmlStrEqual(node->name, BAD_CAST "interface") &&
		    !xmlStrEqual(node->name, BAD_CAST "hostdev"))
			xml_remove(node);
	}
}

static int announce(const struct options *options, xmlNode *domain)
{
	drop_other_devices(xml_child(domain, "devices"));

	CLEANUP(free) char *text = xml_format(domain);

	client_tell(VNUIOAD(options),
		    json_pack("{s:s, s:o}", "command", "prepare", "xml", json_text(text)));
	return 0;
}

/* libvirt takes no output as "no change". */
static int print_original(xmlNode *domain, struct error *error)
{
	int result = incoming_undo(domain, error);
	CLEANUP(free) char *text = result > 0 ? xml_format(domain) : NULL;

	if (text)
		puts(text);
	return MIN(result, 0);
}

int command_hook(struct options *options, char **arguments)
{
	const char *name = arguments[0], *operation = arguments[1];
	bool arrives = strcmp(operation, "migrate") == 0 || strcmp(operation, "restore") == 0;
	struct error error;

	if (strcmp(operation, "release") == 0)
		client_tell(VNUIOAD(options),
			    json_pack("{s:s, s:o}", "command", "release", "name", json_text(name)));
	if (!arrives && strcmp(operation, "prepare") != 0)
		return EXIT_SUCCESS;

	CLEANUP(xmlFreeDoc) xmlDoc *document = read_input(&error);
	xmlNode *domain = xmlDocGetRootElement(document);

	if (!domain || (arrives ? print_original(domain, &error) : announce(options, domain)) < 0)
		return log_failure(&error);
	return EXIT_SUCCESS;
}
