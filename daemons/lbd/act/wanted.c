// SPDX-License-Identifier: BSD-2-Clause
#include "act/wanted.h"

#include "common/array.h"

_Static_assert(sizeof(struct lb_access_key) == sizeof(struct lb_endpoint_key) &&
		       sizeof(struct lb_range_key) == sizeof(struct lb_endpoint_key),
	       "one size of key");

int wanted_create(size_t count, struct vnf_table **wanted)
{
	struct vnf_table_options options = { sizeof(options), 2 * count + 1,
					     sizeof(struct lb_endpoint_key), sizeof(uint32_t),
					     .flags = VNF_TABLE_NO_HUGE_PAGES };

	return vnf_table_create(&options, wanted);
}

int wanted_apply(struct vnf_table *wanted, int fd)
{
	CLEANUP(free) struct lb_endpoint_key *stale = NULL;
	struct lb_endpoint_key key;
	size_t stale_count = 0;
	uint32_t value, present;

	for (void *after = NULL; bpf_map_get_next_key(fd, after, &key) == 0; after = &key) {
		if (vnf_table_lookup(wanted, &key, &value) < 0) {
			if (!array_append(&stale, &stale_count, sizeof(key)))
				return -ENOMEM;
			stale[stale_count - 1] = key;
		} else if (bpf_map_lookup_elem(fd, &key, &present) == 0 && present == value) {
			vnf_table_delete(wanted, &key, NULL);
		}
	}
	for (uint64_t cursor = 0; vnf_table_next(wanted, &cursor, &key, &value);) {
		if (bpf_map_update_elem(fd, &key, &value, BPF_ANY) < 0)
			return -errno;
	}
	for (size_t i = 0; i < stale_count; i++)
		bpf_map_delete_elem(fd, &stale[i]);
	return 0;
}
