/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A daemon's control socket, for root and whoever started it alone. A client sends one line,
 * {"command": NAME, ...}, and gets one back: {"result": VALUE} or {"error": TEXT}. A stalled client
 * delays nothing, and is dropped in time, or to make room for a new one.
 */
#pragma once

#include "common/error.h"
#include "common/report/json.h"

#include <event2/event.h>

struct control;

struct control_command {
	const char *name;
	/* Returns a new reference to the result, or NULL with the error set. */
	json_t *(*run)(void *context, const json_t *request, struct error *error);
};

/* `commands` ends with an empty one. Refuses a path on which another process still answers. */
struct control *control_listen(struct event_base *base, const char *path,
			       const struct control_command *commands, void *context,
			       struct error *error);
/* Removes the socket too. */
void control_free(struct control *control);
DEFINE_CLEANUP(struct control *, control_free)

/* The client's side. Takes over the reference to `request`; returns one to the result, or NULL. */
json_t *control_call(const char *path, json_t *request, struct error *error);

/* Answers a request's line with a new reference to the reply. */
json_t *control_answer(const struct control_command *commands, void *context, const char *line,
		       size_t length);
