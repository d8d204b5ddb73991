/* SPDX-License-Identifier: BSD-2-Clause */
/* The text of an HTTP check: its request, and the status of the answer. Pure. */
#pragma once

#include "config/config.h"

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
