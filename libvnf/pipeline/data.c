// SPDX-License-Identifier: BSD-2-Clause
#include <vnf/data.h>

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/options.h"
#include "pipeline/map_access.h"

struct vnf_data {
	int fd;
	uint32_t key_bytes, value_bytes;
};

int vnf_data_new(const struct vnf_data_options *given, struct vnf_data **out)
{
	struct vnf_data_options options;
	struct vnf_data *data;
	int fd, err = sized_read(&options, sizeof(options), given,
				 SIZE_THROUGH(struct vnf_data_options, flags));

	if (err)
		return err;
	if (options.flags & ~VNF_DATA_EVICT)
		return -ENOTSUP;
	fd = bpf_map_create(options.flags ? BPF_MAP_TYPE_LRU_HASH : BPF_MAP_TYPE_HASH, options.name,
			    options.key_size, options.value_size, options.capacity, NULL);
	if (fd < 0)
		return fd;
	data = malloc(sizeof(*data));
	if (!data) {
		close(fd);
		return -ENOMEM;
	}
	*data = (struct vnf_data){ fd, options.key_size, options.value_size };
	*out = data;
	return 0;
}

void vnf_data_free(struct vnf_data *data)
{
	if (data)
		close(data->fd);
	free(data);
}

int vnf_data_fd(const struct vnf_data *data)
{
	return data->fd;
}

int vnf_data_put(struct vnf_data *data, const void *key, const void *value)
{
	int err = bpf_map_update_elem(data->fd, key, value, BPF_ANY);

	return err == -E2BIG ? -ENOSPC : err;
}

int vnf_data_get(const struct vnf_data *data, const void *key, void *value)
{
	return bpf_map_lookup_elem(data->fd, key, value);
}

int vnf_data_delete(struct vnf_data *data, const void *key)
{
	return bpf_map_delete_elem(data->fd, key);
}

int vnf_data_walk(struct vnf_data *data, vnf_data_fn *fn, void *context)
{
	return batch_walk(data->fd, data->key_bytes, data->value_bytes, fn, context);
}
