/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads pcap and pcapng. libpcap will not do: it refuses a file whose interfaces differ in link
 * type or snap length, and takes a time after 2038 for one before 1970.
 */
#pragma once

#include <stdint.h>

#include "common/error.h"

struct capture_file;

struct capture_frame {
	const uint8_t *data; /* until the next is read */
	uint32_t bytes, wire_bytes;
	uint64_t time_ns;
	int link; /* libpcap's DLT_... */
};

/* The caller keeps the descriptor. `name` serves only the error. */
struct capture_file *capture_file_open(int fd, const char *name, struct error *error);
void capture_file_close(struct capture_file *file);

/* Returns 1, or 0 at the end, or a negative errno. */
int capture_file_next(struct capture_file *file, struct capture_frame *frame, struct error *error);
/* The link type of every frame, or -1 if the format lets it vary. */
int capture_file_link(const struct capture_file *file);
