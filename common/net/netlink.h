/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The programs' netlink socket, of any family. libnl builds and parses the messages; its own
 * receive loop would lose the kernel's errno and its words for a refusal. Calls return 0 or a
 * negative errno, which netlink_error() explains. For one thread.
 */
#pragma once

#include "common/error.h"

#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <stdbool.h>

struct netlink;

/* `protocol` is NETLINK_ROUTE or the like. */
struct netlink *netlink_open(int protocol, struct error *error);
void netlink_close(struct netlink *netlink);
DEFINE_CLEANUP(struct netlink *, netlink_close)

/* Starts a request, for nla_put() to add to, in a buffer of 1 KiB that `netlink` owns. */
struct nl_msg *netlink_request(struct netlink *netlink, int type, int flags, const void *header,
			       size_t size);

/* Adds the request, a change, to the batch. A refusal is reported by this or a later call. */
int netlink_queue(struct netlink *netlink);
int netlink_flush(struct netlink *netlink);
/* Sends the batch and the request. */
int netlink_commit(struct netlink *netlink);
/* Sends changes of the caller's own making in one piece, as a transaction of nftables must be. */
int netlink_send(struct netlink *netlink, const void *changes, size_t size);

/*
 * Sends the request, a query or a dump, and passes each reply to `fn` until that fails. A dump that
 * a change interrupts is made again, and `fn` sees only the whole one. `fn` must not use `netlink`.
 */
typedef int netlink_reply_fn(struct nlmsghdr *reply, void *context);
int netlink_ask(struct netlink *netlink, netlink_reply_fn *fn, void *context);

/* As error_errno(), with what the kernel said of the last call. A `code` of 0 is just returned. */
PRINTF(4, 5)
int netlink_error(const struct netlink *netlink, struct error *error, int code, const char *format,
		  ...);

/* Copies the start of a nested attribute to `out`, if it is there. `nest` may be NULL. */
void netlink_copy_nested(struct nlattr *nest, int type, void *out, int size);

/* A socket that has joined a group is for notifications alone: wait on its fd, then drain it. */
int netlink_join(struct netlink *netlink, int group);
int netlink_fd(const struct netlink *netlink);
/* Returns whether anything had come. */
bool netlink_drain(struct netlink *netlink);
