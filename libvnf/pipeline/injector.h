/* SPDX-License-Identifier: BSD-2-Clause */
/* What the suite needs of an injector beyond <vnf/listener.h>. Other threads may go on meanwhile.
 */
#pragma once

#include <vnf/listener.h>

int injector_tap_fd(const struct vnf_injector *injector);

/*
 * Puts the tap in order if someone has deleted it, set it down or removed its filter, and then
 * returns 1. Needs CAP_NET_ADMIN. A child process can do it for its parent.
 */
int injector_repair(struct vnf_injector *injector);

/* A listener stops watching a tap that was deleted. Call this whenever the tap is known good. */
int listener_watch_tap(struct vnf_listener *listener);
