/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The HTB tree of one device: a root with handle SHAPE_MAJOR, by which we know it as ours, and
 * under it one class for each class id, in shards as shape.h describes. Errors are as in netlink.h.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/tcshape/shape.h"
#include "common/net/link.h"

#define HTB_SHARDS (SHAPE_CLASS_END / SHAPE_SHARD_CLASSES)

enum htb_root {
	HTB_ROOT_DEFAULT, /* whatever the kernel gave the device */
	HTB_ROOT_OURS,
	HTB_ROOT_FOREIGN,
};

struct htb_class {
	uint64_t bps; /* 0 if there is no such class */
	bool altered; /* someone gave it another ceiling */
	uint32_t queue_handle;
	uint64_t bytes, packets, drops;
};

struct htb {
	struct link link;
	enum htb_root root;
	char root_kind[16];
	uint32_t root_handle;
	bool has_ingress_qdisc; /* the legacy one, which cannot hold egress filters */
	bool has_clsact;
	bool has_shard[HTB_SHARDS]; /* never set for shard 0 */
	bool has_shard_filter;
	struct htb_class *classes; /* by id */
	uint32_t slots;
	uint64_t read_ns; /* when the classes were read */
};

/* Fills in the qdiscs of `count` trees, whose links are set, from one dump. */
int htb_read_roots(struct netlink *netlink, struct htb *const *trees, size_t count);
/* Fills in has_shard alone. Reading the classes does that too. */
int htb_read_shards(struct netlink *netlink, struct htb *tree);
int htb_read_classes(struct netlink *netlink, struct htb *tree);
void htb_free(struct htb *tree);

/* Never NULL: a class that does not exist is all zero. */
const struct htb_class *htb_class(const struct htb *tree, uint32_t id);

int htb_add_root(struct netlink *netlink, const struct htb *tree);
int htb_delete_root(struct netlink *netlink, const struct htb *tree);

/* Adds or replaces the root's filter that leads to the shards. */
int htb_set_shard_filter(struct netlink *netlink, const struct htb *tree, int program_fd);

/* Deleting a shard deletes its classes. */
int htb_add_shard(struct netlink *netlink, const struct htb *tree, uint32_t shard);
int htb_delete_shard(struct netlink *netlink, const struct htb *tree, uint32_t shard);

/* These queue their requests. A class that exists keeps its counters. */
int htb_set_class(struct netlink *netlink, const struct htb *tree, uint32_t id, uint64_t bps);
int htb_delete_class(struct netlink *netlink, const struct htb *tree, uint32_t id);
