// SPDX-License-Identifier: BSD-2-Clause
#include "observe/http_text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

/* The start of a status line, in which '#' is any digit. */
#define STATUS_PATTERN "HTTP/#.# ###"
#define STATUS_LENGTH (sizeof(STATUS_PATTERN) - 1)

size_t http_text_request(char request[HTTP_REQUEST_SIZE], const struct health_options *options,
			 const struct endpoint *peer)
{
	struct address_text address = endpoint_text(peer);

	if (peer->port == (options->kind == HEALTH_HTTPS ? 443 : 80))
		*strrchr(address.text, ':') = '\0';
	return snprintf(request, HTTP_REQUEST_SIZE,
			"GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: lbd/" VNFKIT_VERSION "\r\n"
			"Accept: */*\r\nConnection: close\r\n\r\n",
			options->path, options->host[0] ? options->host : address.text);
}

bool http_text_server_name(char name[HEALTH_HOST_SIZE], const char *host)
{
	struct in_addr address;

	snprintf(name, HEALTH_HOST_SIZE, "%.*s", (int)strcspn(host, ":"), host);
	return name[0] && name[0] != '[' && inet_pton(AF_INET, name, &address) != 1;
}

static int parse_status_line(const char *line, size_t length)
{
	for (size_t i = 0; i < length && i < STATUS_LENGTH; i++) {
		char wanted = STATUS_PATTERN[i];

		if (wanted == '#' ? !isdigit((unsigned char)line[i]) : line[i] != wanted)
			return HTTP_STATUS_INVALID;
	}
	if (length <= STATUS_LENGTH)
		return HTTP_STATUS_INCOMPLETE;

	const char *code = line + STATUS_LENGTH - 3;

	if (code[0] == '0' || !isspace((unsigned char)code[3]))
		return HTTP_STATUS_INVALID;
	return (code[0] - '0') * 100 + (code[1] - '0') * 10 + (code[2] - '0');
}

/* Returns what follows the first empty line, or NULL. */
static const char *skip_head(const char *text, const char *end)
{
	while ((text = memchr(text, '\n', end - text))) {
		text++;
		if (text < end && *text == '\r')
			text++;
		if (text < end && *text == '\n')
			return text + 1;
	}
	return NULL;
}

int http_text_status(const char *answer, size_t length)
{
	const char *end = answer + length;

	for (const char *head = answer; head; head = skip_head(head, end)) {
		int status = parse_status_line(head, end - head);

		if (status < 100 || status >= 200)
			return status;
	}
	return HTTP_STATUS_INCOMPLETE;
}
