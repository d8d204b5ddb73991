/* SPDX-License-Identifier: BSD-2-Clause */
/* A service's `backend` lines, to and from text, and lists of backends. */
#pragma once

#include "config/keys.h"

#define HOST_NAME_BYTES_MAX 253 /* without a dot at the end */

extern const struct conf_key backend_keys[]; /* fill a struct service_config */

struct backend_list {
	struct backend_config *items; /* each owns its `host` */
	size_t count;
};

/* Appends a copy, and returns that. NULL without memory. */
struct backend_config *backend_list_add(struct backend_list *list,
					const struct backend_config *backend);
void backend_list_clear(struct backend_list *list);
void backend_clear(struct backend_config *backend);

/* Letters, digits, '-' and '_', in labels of 1 to 63. It may end with a dot. */
bool backend_is_host_name(const char *name);

/* Reads the value of a `backend` line, and cuts it up. Clear the result, also after a failure. */
int backend_parse(char *text, struct backend_config *backend, struct error *error);

struct line_text {
	char text[HOST_NAME_BYTES_MAX + 128];
};

/* "10.2.0.11:80", "db.example.org:5432" or "srv:_pg._tcp.example.org" */
struct line_text backend_name(const struct backend_config *backend);
/* The same with its options, as backend_parse() reads it. */
struct line_text backend_line(const struct backend_config *backend);

/* Whether the service can forward to a backend of this IP version. */
bool backends_may_be_of(const struct service_config *service, int family);

/*
 * Gives a line without a port the service's, if that has just one. Refuses a line that does not fit
 * the service or its `others`, with an error that begins with its name.
 */
int backend_fit(const struct service_config *service, struct backend_config *backend,
		const struct backend_list *others, struct error *error);

/* Once the service has all its keys: fills its `backends`. An error gives the file and the line. */
int backends_finish(struct service_config *service, struct error *error);
