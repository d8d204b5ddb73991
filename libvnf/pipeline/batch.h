/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads a whole eBPF hash map in few system calls. */
#pragma once

#include <vnf/data.h>

/* `fn` sees copies, so it may change the map. Keys and values are packed, as in an array. */
int batch_walk(int map_fd, size_t key_bytes, size_t value_bytes, vnf_data_fn *fn, void *context);
