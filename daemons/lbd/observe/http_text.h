/* SPDX-License-Identifier: BSD-2-Clause */
/* The text of an HTTP check: its request, and the status and body of the answer. Pure. */
#pragma once

#include "config/check_keys.h"
#include "common/net/address.h"

#define HTTP_REQUEST_SIZE (HEALTH_PATH_SIZE + HEALTH_HOST_SIZE + 128)

enum {
	HTTP_STATUS_INVALID = -1,
	HTTP_STATUS_INCOMPLETE = 0,
};

/* Writes the request for finished options, and returns its length. */
size_t http_text_request(char request[HTTP_REQUEST_SIZE], const struct health_options *options,
			 const struct endpoint *peer);

/* Writes the TLS server name for a Host header. False if it has none, as an address has not. */
bool http_text_server_name(char name[HEALTH_HOST_SIZE], const char *host);

/* The final status in the first bytes of an answer, past interim ones, or an HTTP_STATUS_ value. */
int http_text_status(const char *answer, size_t length);

enum http_body_state {
	HTTP_BODY_UNTIL_CLOSE,
	HTTP_BODY_COUNTED,
	HTTP_BODY_CHUNK_SIZE,
	HTTP_BODY_CHUNK_EXTENSION,
	HTTP_BODY_CHUNK,
	HTTP_BODY_CHUNK_END,
	HTTP_BODY_ENDED,
};

/* Takes the framing off a body, which may arrive in any pieces. */
struct http_body {
	enum http_body_state state;
	uint64_t left; /* of the body, or of the chunk */
};

/* For an answer with a final status: sets `body` up and returns where that starts, or 0 so far. */
size_t http_text_find_body(const char *answer, size_t length, struct http_body *body);

/*
 * Reads some of `length` bytes, at least one, and returns how many. `*content` says whether they
 * are content or framing.
 */
size_t http_body_read(struct http_body *body, const char *bytes, size_t length, bool *content);
