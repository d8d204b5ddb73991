/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A routing socket of libnl that sends changes in batches and keeps the kernel's own words for a
 * refusal. Calls return 0 or a negative errno, which rtnl_why() explains. For one thread.
 */
#pragma once

#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>

struct rtnl;
typedef int rtnl_reply_fn(struct nlmsghdr *reply, void *context);

/* NULL, with errno set, on failure. */
struct rtnl *rtnl_open(void);
void rtnl_close(struct rtnl *rtnl);

/* For libnl's caches. */
struct nl_sock *rtnl_socket(struct rtnl *rtnl);

/* Starts a request in a buffer that `rtnl` owns. It has room for any request of tcshape's. */
struct nl_msg *rtnl_request(struct rtnl *rtnl, int type, int flags, const void *header,
			    size_t size);

/* Adds the request to the batch. A refusal is reported by this or a later call. */
int rtnl_queue(struct rtnl *rtnl);
int rtnl_flush(struct rtnl *rtnl);

/* Sends the batch and the request. */
int rtnl_commit(struct rtnl *rtnl);

/* Sends a query or a dump request, and passes each reply to `fn`, whose first error it returns. */
int rtnl_ask(struct rtnl *rtnl, rtnl_reply_fn *fn, void *context);

/* Describes the error that the last call returned. */
const char *rtnl_why(struct rtnl *rtnl, int error);
