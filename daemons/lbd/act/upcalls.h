/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Does what the datapath hands up, and puts each packet back: schedules new flows for the hybrid
 * datapath, holds a fragment until its first has passed, and cuts packets to an MTU.
 *
 * Its thread touches nothing but the tables, so no reload or status delays it.
 */
#pragma once

#include "act/datapath.h"

struct upcalls;

/* The datapath must outlive it. */
struct upcalls *upcalls_start(const struct datapath *datapath, struct error *error);
/* Puts the tap in order, if it must. */
void upcalls_repair(struct upcalls *upcalls, struct error *fault);
void upcalls_stop(struct upcalls *upcalls);
