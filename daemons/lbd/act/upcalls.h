/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Does what the datapath hands up, and puts each packet back: schedules new flows for the hybrid
 * datapath, holds a fragment until its first has passed, and cuts packets to an MTU.
 *
 * It has a thread of its own, which touches nothing but the tables, so no reload or status delays
 * it.
 */
#pragma once

#include "act/datapath.h"

struct errands;

/* The datapath must outlive it. */
struct errands *errands_start(const struct datapath *datapath, struct error *error);
/* Puts the tap in order. Returns 1 if it had to. */
int errands_repair(struct errands *errands, struct error *error);
void errands_stop(struct errands *errands);
