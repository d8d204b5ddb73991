// SPDX-License-Identifier: BSD-2-Clause
#include "pipeline/map_access.h"

#include <errno.h>
#include <stdlib.h>

#include <bpf/bpf.h>

/* Far more than a bucket holds, which the kernel gives only whole. */
#define BATCH 1024

uint32_t pipeline_map_entries(int map_fd)
{
	struct bpf_map_info info = { 0 };

	bpf_obj_get_info_by_fd(map_fd, &info, &(uint32_t){ sizeof(info) });
	return info.max_entries;
}

int batch_walk(int map_fd, size_t key_bytes, size_t value_bytes, vnf_data_fn *fn, void *context)
{
	char *keys = calloc(BATCH, key_bytes);
	char *values = calloc(BATCH, value_bytes);
	uint32_t bucket = 0;
	int err = keys && values ? 0 : -ENOMEM;

	while (!err) {
		uint32_t count = BATCH;

		err = bpf_map_lookup_batch(map_fd, &bucket, &bucket, keys, values, &count, NULL);
		for (size_t i = 0; i < count && (!err || err == -ENOENT); i++)
			fn(context, keys + i * key_bytes, values + i * value_bytes);
	}
	free(keys);
	free(values);
	return err == -ENOENT ? 0 : err;
}
