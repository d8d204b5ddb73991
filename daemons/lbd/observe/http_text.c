// SPDX-License-Identifier: BSD-2-Clause
#include "observe/http_text.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

/* The start of a status line, in which '#' is any digit. */
#define STATUS_PATTERN "HTTP/#.# ###"
#define STATUS_LENGTH (sizeof(STATUS_PATTERN) - 1)
#define FIELD_SIZE 64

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

/* Returns the head that follows all interim ones, or NULL. */
static const char *final_head(const char *head, const char *end)
{
	for (; head; head = skip_head(head, end)) {
		int status = parse_status_line(head, end - head);

		if (status < 100 || status >= 200)
			break;
	}
	return head;
}

int http_text_status(const char *answer, size_t length)
{
	const char *end = answer + length, *head = final_head(answer, end);

	return head ? parse_status_line(head, end - head) : HTTP_STATUS_INCOMPLETE;
}

/* Copies the start of a field's value out of a whole head. `name` ends with its colon. */
static bool find_field(const char *head, const char *end, const char *name, char value[FIELD_SIZE])
{
	size_t length = strlen(name);

	for (const char *next; (next = memchr(head, '\n', end - head)); head = next + 1) {
		if ((size_t)(next - head) >= length && strncasecmp(head, name, length) == 0) {
			snprintf(value, FIELD_SIZE, "%.*s", (int)(next - head - length),
				 head + length);
			return true;
		}
	}
	return false;
}

size_t http_text_find_body(const char *answer, size_t length, struct http_body *body)
{
	const char *head = final_head(answer, answer + length);
	const char *end = head ? skip_head(head, answer + length) : NULL;
	char value[FIELD_SIZE];

	if (!end)
		return 0;

	int status = parse_status_line(head, end - head);

	*body = (struct http_body){ .state = HTTP_BODY_UNTIL_CLOSE };
	if (status == 204 || status == 304) {
		body->state = HTTP_BODY_ENDED;
	} else if (find_field(head, end, "Transfer-Encoding:", value)) {
		if (strcasestr(value, "chunked"))
			body->state = HTTP_BODY_CHUNK_SIZE;
	} else if (find_field(head, end, "Content-Length:", value)) {
		body->left = strtoull(value, NULL, 10);
		body->state = body->left ? HTTP_BODY_COUNTED : HTTP_BODY_ENDED;
	}
	return end - answer;
}

/* Framing that makes no sense has no size, and so ends the body as its last chunk does. */
static void read_framing(struct http_body *body, unsigned char byte)
{
	if (body->state == HTTP_BODY_CHUNK_END) {
		if (byte != '\r')
			body->state = byte == '\n' ? HTTP_BODY_CHUNK_SIZE : HTTP_BODY_ENDED;
	} else if (byte == '\n') {
		body->state = body->left ? HTTP_BODY_CHUNK : HTTP_BODY_ENDED;
	} else if (body->state == HTTP_BODY_CHUNK_SIZE && isxdigit(byte)) {
		body->left = MIN(body->left, UINT32_MAX) * 16 +
			     (isdigit(byte) ? byte - '0' : tolower(byte) - 'a' + 10);
	} else {
		body->state = HTTP_BODY_CHUNK_EXTENSION;
	}
}

size_t http_body_read(struct http_body *body, const char *bytes, size_t length, bool *content)
{
	bool counted = body->state == HTTP_BODY_COUNTED || body->state == HTTP_BODY_CHUNK;

	*content = counted || body->state == HTTP_BODY_UNTIL_CLOSE;
	if (body->state == HTTP_BODY_UNTIL_CLOSE || body->state == HTTP_BODY_ENDED)
		return length;
	if (!counted) {
		read_framing(body, *bytes);
		return 1;
	}
	length = MIN(length, body->left);
	body->left -= length;
	if (!body->left)
		body->state =
			body->state == HTTP_BODY_CHUNK ? HTTP_BODY_CHUNK_END : HTTP_BODY_ENDED;
	return length;
}
