/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A host with no route to a service address cannot even begin a connection to it. The outlet is a
 * tun device for such routes to lead to, where the datapath picks the packets up. It goes with its
 * descriptor, and the routes with it.
 */
#pragma once

#include "support/error.h"

#define OUTLET_NAME "vnflb"

/* Makes the device, brings it up, and returns its descriptor. */
int outlet_open(struct error *error);
