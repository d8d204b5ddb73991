/* SPDX-License-Identifier: BSD-2-Clause */
/* What libbpf lacks for reading any map. */
#pragma once

#include <vnf/data.h>

/* Gives 0 for a descriptor that is no map. */
uint32_t pipeline_map_entries(int map_fd);
int batch_walk(int map_fd, size_t key_bytes, size_t value_bytes, vnf_data_fn *fn, void *context);
