/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A data table: a network function's own state, in an eBPF hash map that user space and eBPF
 * programs can both use. For state that stays in user space, <vnf/table.h> is far faster.
 *
 * Any threads may share a table. Functions that return int give 0 or a negative errno.
 */
#ifndef VNF_DATA_H
#define VNF_DATA_H

#include <stddef.h>
#include <stdint.h>

#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

struct vnf_data;

/* When the table is full, a new key replaces one that was little used. */
#define VNF_DATA_EVICT 0x1u

struct vnf_data_options {
	size_t size;	  /* sizeof(struct vnf_data_options) */
	const char *name; /* optional, for bpftool: up to 15 letters, digits and '_' */
	uint32_t key_size;
	uint32_t value_size;
	uint32_t capacity;
	uint32_t flags; /* VNF_DATA_... */
};

/* Needs CAP_BPF. */
VNF_API int vnf_data_new(const struct vnf_data_options *options, struct vnf_data **data);
/* Takes NULL. */
VNF_API void vnf_data_free(struct vnf_data *data);

/* For bpf_map__reuse_fd() in a program of your own. It stays the table's. */
VNF_API int vnf_data_fd(const struct vnf_data *data);

/* Fails with -ENOSPC. */
VNF_API int vnf_data_put(struct vnf_data *data, const void *key, const void *value);
/* These two fail with -ENOENT. */
VNF_API int vnf_data_get(const struct vnf_data *data, const void *key, void *value);
VNF_API int vnf_data_delete(struct vnf_data *data, const void *key);

typedef void vnf_data_fn(void *context, const void *key, const void *value);

/* Visits every entry. `fn` may put and delete. */
VNF_API int vnf_data_walk(struct vnf_data *data, vnf_data_fn *fn, void *context);

#ifdef __cplusplus
}
#endif

#endif
