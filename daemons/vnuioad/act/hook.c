// SPDX-License-Identifier: BSD-2-Clause
/* What libvirt's hook runs. It must not call libvirt, which is waiting for it, nor wait for anyone.
 */
#include "commands.h"

#include "act/incoming.h"
#include "config/config.h"
#include "common/log.h"
#include "common/text.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define XML_MAX_BYTES (16 << 20)

static xmlDoc *read_input(struct error *error)
{
	CLEANUP(free) char *text = malloc(XML_MAX_BYTES + 1);
	size_t length = text ? fread(text, 1, XML_MAX_BYTES, stdin) : 0;

	if (!length || length == XML_MAX_BYTES) {
		error_format(error, "expected a domain's XML on standard input");
		return NULL;
	}
	text[length] = '\0';
	return xml_parse(text, error);
}

/* Sends the request and leaves. A daemon that is absent or hung simply misses it. */
static void tell_daemon(const struct options *options, json_t *request)
{
	json_auto_t *owned = request;
	struct error error;
	CLEANUP(config_free) struct config *config = config_load(options->config, &error);
	CLEANUP(free) char *line = json_dumps(owned, JSON_COMPACT);
	CLEANUP(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (!config || !line || fd < 0)
		return;

	size_t length = strlen(line);

	line[length] = '\n';
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", config->control);
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0)
		send(fd, line, length + 1, MSG_NOSIGNAL);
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

	tell_daemon(options, json_pack("{s:s, s:o}", "command", "prepare", "xml", json_text(text)));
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

int command_hook(void *options, char **arguments)
{
	const char *name = arguments[0], *operation = arguments[1];
	bool arrives = strcmp(operation, "migrate") == 0 || strcmp(operation, "restore") == 0;
	struct error error;

	if (strcmp(operation, "release") == 0)
		tell_daemon(options,
			    json_pack("{s:s, s:o}", "command", "release", "name", json_text(name)));
	if (!arrives && strcmp(operation, "prepare") != 0)
		return EXIT_SUCCESS;

	CLEANUP(xmlFreeDoc) xmlDoc *document = read_input(&error);
	xmlNode *domain = xmlDocGetRootElement(document);

	if (!domain || (arrives ? print_original(domain, &error) : announce(options, domain)) < 0)
		return log_failure(&error);
	return EXIT_SUCCESS;
}
