/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Serves /metrics over HTTP. A stalled client delays nothing, and is dropped in time, or to make
 * room for a new one.
 */
#pragma once

#include "common/net/address.h"

#include <event2/buffer.h>
#include <event2/event.h>

struct metrics_server;

typedef void metrics_write_fn(void *context, struct evbuffer *out);

int metrics_server_listen(struct event_base *base, const struct endpoint *endpoint,
			  metrics_write_fn *write, void *context, struct metrics_server **made,
			  struct error *error);
void metrics_server_free(struct metrics_server *server);
