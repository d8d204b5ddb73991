/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives up root and every capability, before nDPI sees a packet. Call it before making threads. */
#pragma once

#include "common/error.h"

/* `user` is who root becomes; NULL means vnfkit-dpid, or else nobody. Other users stay as they are.
 */
int drop_privileges_process(const char *user, struct error *error);
