/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The HTB tree of one device: a root with handle SHAPE_MAJOR, by which we know it as ours, and
 * under it one class for each class id, in shards as shape.h describes.
 */
#pragma once

#include "decide/plan.h"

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
	uint64_t bytes, packets, drops, read_ns;
};

struct htb {
	struct netlink *netlink;
	enum shape_direction direction;
	struct link link;
	enum htb_root root;
	char root_kind[16];
	uint32_t root_handle;
	bool has_ingress_qdisc; /* the legacy one, which cannot hold egress filters */
	bool has_clsact;
	bool has_shard[HTB_SHARDS]; /* never set for shard 0 */
	bool has_shard_filter;
	struct htb_class *classes; /* by id */
	size_t slots;
};

/* Takes in one of the qdiscs of the tree's link, from a dump. */
void htb_note_qdisc(struct htb *tree, struct nlmsghdr *reply);
/* Fills in `classes`, which the tree's owner frees. */
int htb_read_classes(struct htb *tree, struct error *error);

/* Never NULL: a class that does not exist is all zero. */
const struct htb_class *htb_class(const struct htb *tree, uint32_t id);
bool htb_differs(const struct htb *tree, const struct plan *wanted);

/*
 * Adds and changes classes, which keep their counters. Unless it is -1, `shard_program_fd` becomes
 * the root's filter that leads to the shards.
 */
int htb_grow(const struct htb *tree, const struct plan *wanted, int shard_program_fd,
	     struct error *error);
int htb_prune(const struct htb *tree, const struct plan *wanted, struct error *error);
/* Leaves an IFB's root, which goes with the IFB. */
int htb_remove(struct htb *tree, struct error *error);
