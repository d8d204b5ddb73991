/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the host that an HTTP/1 request asks for, as leniently as a server would. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HTTP_HOST_BYTES 256

enum http_result {
	HTTP_INVALID,
	HTTP_POSSIBLE, /* the request line has not ended */
	HTTP_BEGUN,    /* the host may yet come */
	HTTP_READ,     /* the host is known, or that there is none */
};

/*
 * Takes a client's stream, as far as it has arrived. `host` is in lower case, with no user and no
 * port. Of a longer one it has the end.
 */
enum http_result http_request_parse(const uint8_t *stream, size_t bytes,
				    char host[static HTTP_HOST_BYTES]);
