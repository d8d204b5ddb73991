/* SPDX-License-Identifier: BSD-2-Clause */
/* The headers of the IP packets in a pcap or pcapng file. */
#pragma once

#include "common/error.h"

#include <vnf/classifier.h>

#define CAPTURE_MAX_PACKETS 2000000

/*
 * Returns at least one header, in an array that the caller frees. Warns if it leaves out packets
 * beyond CAPTURE_MAX_PACKETS, or a damaged end of the file.
 */
struct vnf_header *capture_read(const char *path, size_t *count, struct error *error);
