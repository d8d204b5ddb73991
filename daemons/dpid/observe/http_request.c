// SPDX-License-Identifier: BSD-2-Clause
#include "observe/http_request.h"

#include <ctype.h>
#include <string.h>

#include "observe/cursor.h"

#define MAX_METHOD_BYTES 24

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static void trim(struct cursor *text)
{
	while (text->left && is_blank(*text->at))
		cursor_take(text, 1);
	while (text->left && is_blank(text->at[text->left - 1]))
		text->left--;
}

/* Takes what precedes the first `end`, or all. */
static struct cursor take_until(struct cursor *text, uint8_t end)
{
	const uint8_t *found = text->left ? memchr(text->at, end, text->left) : NULL;

	return cursor_take(text, found ? (size_t)(found - text->at) : text->left);
}

/* Returns whether the line has ended. */
static bool take_line(struct cursor *stream, struct cursor *line)
{
	*line = take_until(stream, '\n');
	trim(line);
	return cursor_number(stream, 1) == '\n';
}

static bool skip_word(struct cursor *text, const char *word)
{
	size_t bytes = strlen(word);

	if (text->left < bytes || strncasecmp((const char *)text->at, word, bytes) != 0)
		return false;
	cursor_take(text, bytes);
	return true;
}

static struct cursor without_user(struct cursor text)
{
	const uint8_t *at = text.left ? memrchr(text.at, '@', text.left) : NULL;

	cursor_take(&text, at ? at + 1 - text.at : 0);
	return text;
}

/* Servers ignore whatever follows a name's colon, even an "@". A word with no dot is a login. */
static void read_authority(struct cursor authority, char *host)
{
	struct cursor rest = authority, name = take_until(&rest, ':');

	if (!name.left || !memchr(name.at, '.', name.left))
		authority = without_user(authority);
	trim(&authority);
	name = without_user(take_until(&authority, skip_word(&authority, "[") ? ']' : ':'));
	cursor_take(&name, name.left - MIN(name.left, HTTP_HOST_BYTES - 1));
	for (size_t i = 0; i < name.left; i++)
		host[i] = name.at[i] ? tolower(name.at[i]) : '?';
	host[name.left] = '\0';
}

static bool is_in_method(uint8_t byte)
{
	return (byte >= 'A' && byte <= 'Z') || byte == '-' || byte == '_';
}

/* Also for one that has only begun. */
static bool skip_method(struct cursor *stream)
{
	size_t bytes = 0;

	while (stream->left && (*stream->at == '\r' || *stream->at == '\n'))
		cursor_take(stream, 1);
	while (bytes < stream->left && bytes < MAX_METHOD_BYTES && is_in_method(stream->at[bytes]))
		bytes++;
	cursor_take(stream, bytes);
	return !stream->left || (bytes && *stream->at == ' ');
}

/* A whole URL overrules the Host header (RFC 9112, 3.2.2). nginx takes any scheme. */
static bool read_target(struct cursor target, char *host)
{
	if (!target.left || !isalpha(*target.at))
		return false;
	take_until(&target, ':');
	if (!skip_word(&target, "://"))
		return false;
	target = take_until(&target, '/');
	read_authority(without_user(take_until(&target, '?')), host);
	return *host;
}

/* A line that begins with a blank continues the header before it (RFC 9112, 5.2). */
static enum http_result read_headers(struct cursor stream, char *host)
{
	bool in_host = false;

	while (stream.left) {
		bool folded = *stream.at == ' ' || *stream.at == '\t';
		struct cursor line;

		if (!take_line(&stream, &line))
			break;
		if (!folded && !line.left)
			return HTTP_READ;
		if (!folded)
			in_host = skip_word(&line, "host:");
		if (in_host)
			read_authority(line, host);
		if (*host)
			return HTTP_READ;
	}
	return HTTP_BEGUN;
}

enum http_result http_request_parse(const uint8_t *data, size_t bytes,
				    char host[static HTTP_HOST_BYTES])
{
	struct cursor stream = cursor_of(data, bytes), start = stream, line, target;

	*host = '\0';
	if (!skip_method(&stream))
		return HTTP_INVALID;
	if (!take_line(&stream, &line))
		return line.left && memchr(line.at, '\0', line.left) ? HTTP_INVALID : HTTP_POSSIBLE;
	target = take_until(&line, ' ');
	trim(&start);
	/* HTTP/0.9 has no version and no headers. */
	if (!line.left && skip_word(&start, "GET "))
		return read_target(target, host) || skip_word(&target, "/") ? HTTP_READ
									    : HTTP_INVALID;
	trim(&line);
	if (!skip_word(&line, "HTTP/1."))
		return HTTP_INVALID;
	if (skip_word(&start, "CONNECT "))
		read_authority(without_user(target), host);
	return *host || read_target(target, host) ? HTTP_READ : read_headers(stream, host);
}
