// SPDX-License-Identifier: BSD-2-Clause
/* The caller's own bytes about each flow. Most labels are short, so they are kept in parts. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include <bpf/bpf.h>

#include "pipeline/internal.h"

#define PART_BYTES sizeof(((struct pipeline_label *)0)->data)

/* Parts have no gaps, so the first that is missing is the end. */
static void forget_from(const struct vnf_pipeline *pipeline, struct pipeline_label_key key)
{
	while (bpf_map_delete_elem(pipeline->labels_fd, &key) == 0)
		key.part++;
}

void pipeline_forget_label(const struct vnf_pipeline *pipeline, const struct packet_tuple *key)
{
	if (pipeline->options.flags & VNF_PIPELINE_LABELS)
		forget_from(pipeline, (struct pipeline_label_key){ *key, 0 });
}

int vnf_pipeline_set_label(struct vnf_pipeline *pipeline, const struct vnf_flow_key *flow_key,
			   uint64_t flow_id, const void *label, size_t bytes)
{
	struct pipeline_label_key key = { .part = 0 };
	int err = 0;

	if (!(pipeline->options.flags & VNF_PIPELINE_LABELS))
		return -ENOSPC;
	if (!bytes || bytes > VNF_PIPELINE_MAX_LABEL_BYTES)
		return -EMSGSIZE;
	pipeline_sort_key(flow_key, &key.key);
	for (size_t at = 0; at < bytes && !err; at += PART_BYTES, key.part++) {
		struct pipeline_label part = { .flow_id = flow_id, .bytes = bytes };

		memcpy(part.data, (const char *)label + at, MIN(bytes - at, PART_BYTES));
		err = bpf_map_update_elem(pipeline->labels_fd, &key, &part, BPF_ANY);
	}
	if (err)
		pipeline_forget_label(pipeline, &key.key);
	return err == -E2BIG ? -ENOSPC : err;
}

/* A process may have died between two parts, so each must agree with the first. */
int vnf_pipeline_get_label(const struct vnf_pipeline *pipeline, const struct vnf_flow_key *flow_key,
			   uint64_t flow_id, void *label, size_t room)
{
	struct pipeline_label_key key = { .part = 0 };
	size_t bytes = 1;

	pipeline_sort_key(flow_key, &key.key);
	for (size_t at = 0; at < bytes; at += PART_BYTES, key.part++) {
		struct pipeline_label part;

		if (bpf_map_lookup_elem(pipeline->labels_fd, &key, &part) ||
		    part.flow_id != (uint32_t)flow_id || (at && part.bytes != bytes))
			return -ENOENT;
		bytes = part.bytes;
		if (bytes > room)
			return -EMSGSIZE;
		memcpy((char *)label + at, part.data, MIN(bytes - at, PART_BYTES));
	}
	return bytes;
}
