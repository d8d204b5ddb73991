/* SPDX-License-Identifier: BSD-2-Clause */
/* dpid -r: classifies a pcap or pcapng file, on one thread. */
#pragma once

#include "config/config.h"

/* After an error in the middle of the file, the flows so far have been reported. */
int capture_run(const struct options *options, struct config *config, struct error *error);
