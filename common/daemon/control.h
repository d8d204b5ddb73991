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

/* Returns a new reference to the result, or NULL with the error set. */
typedef json_t *control_answer_fn(void *context, const json_t *request, struct error *error);

/* Refuses a path on which another process still answers. */
struct control *control_listen(struct event_base *base, const char *path, control_answer_fn *answer,
			       void *context, struct error *error);
/* Removes the socket too. */
void control_free(struct control *control);

/* The path that is given, or with NULL the program's default, for the caller to free. */
char *control_path(const char *program, const char *given, struct error *error);
/* Returns a descriptor or a negative errno. `flags` are added to the socket's type. */
int control_connect(const char *path, int flags);
