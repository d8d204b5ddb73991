// SPDX-License-Identifier: BSD-2-Clause
#include "act/rtnl.h"

#include <errno.h>
#include <netlink/netlink.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Small enough that the socket can hold a refusal of every request in it. */
#define BATCH_BYTES 8192
#define REQUEST_BYTES 1024
/* The most that the kernel puts in one part of a dump. */
#define REPLY_BYTES 32768

struct rtnl {
	struct nl_sock *socket;
	struct nl_msg *request;
	size_t batched;
	char detail[160];
	char why[256];
	_Alignas(struct nlmsghdr) char batch[BATCH_BYTES + REQUEST_BYTES];
	_Alignas(struct nlmsghdr) char reply[REPLY_BYTES];
};

struct rtnl *rtnl_open(void)
{
	struct rtnl *rtnl = calloc(1, sizeof(*rtnl));
	const int on = 1;

	if (!rtnl)
		return NULL;
	rtnl->socket = nl_socket_alloc();
	rtnl->request = nlmsg_alloc_size(REQUEST_BYTES);
	if (!rtnl->socket || !rtnl->request || nl_connect(rtnl->socket, NETLINK_ROUTE) < 0) {
		rtnl_close(rtnl);
		return NULL;
	}

	int fd = nl_socket_get_fd(rtnl->socket);

	nl_socket_disable_auto_ack(rtnl->socket);
	nl_socket_set_buffer_size(rtnl->socket, 1 << 20, 1 << 16);
	setsockopt(fd, SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on));
	setsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(on));
	return rtnl;
}

void rtnl_close(struct rtnl *rtnl)
{
	if (!rtnl)
		return;
	nlmsg_free(rtnl->request);
	nl_socket_free(rtnl->socket);
	free(rtnl);
}

struct nl_sock *rtnl_socket(struct rtnl *rtnl)
{
	return rtnl->socket;
}

struct nl_msg *rtnl_request(struct rtnl *rtnl, int type, int flags, const void *header, size_t size)
{
	*nlmsg_hdr(rtnl->request) = (struct nlmsghdr){
		.nlmsg_len = NLMSG_HDRLEN,
		.nlmsg_type = type,
		.nlmsg_flags = NLM_F_REQUEST | flags,
	};
	nlmsg_append(rtnl->request, (void *)header, size, NLMSG_ALIGNTO);
	return rtnl->request;
}

static int read_refusal(struct rtnl *rtnl, struct nlmsghdr *reply)
{
	const struct nlmsgerr *refusal = nlmsg_data(reply);
	struct nlattr *words = nlmsg_find_attr(reply, sizeof(*refusal), NLMSGERR_ATTR_MSG);

	rtnl->detail[0] = '\0';
	if (words)
		nla_strlcpy(rtnl->detail, words, sizeof(rtnl->detail));
	return refusal->error;
}

static int send_bytes(struct rtnl *rtnl, void *bytes, size_t size)
{
	rtnl->detail[0] = '\0';
	return nl_sendto(rtnl->socket, bytes, size) < 0 ? -errno : 0;
}

/* The kernel acts on requests while they are sent, so any refusal is already waiting. */
int rtnl_flush(struct rtnl *rtnl)
{
	int fd = nl_socket_get_fd(rtnl->socket);

	if (!rtnl->batched)
		return 0;

	int error = send_bytes(rtnl, rtnl->batch, rtnl->batched);

	rtnl->batched = 0;
	while (recv(fd, rtnl->reply, sizeof(rtnl->reply), MSG_DONTWAIT) > 0) {
		struct nlmsghdr *reply = (struct nlmsghdr *)rtnl->reply;

		if (!error && reply->nlmsg_type == NLMSG_ERROR)
			error = read_refusal(rtnl, reply);
	}
	return error || errno == EAGAIN ? error : -errno;
}

int rtnl_queue(struct rtnl *rtnl)
{
	const struct nlmsghdr *request = nlmsg_hdr(rtnl->request);

	memcpy(rtnl->batch + rtnl->batched, request, request->nlmsg_len);
	rtnl->batched += NLMSG_ALIGN(request->nlmsg_len);
	return rtnl->batched >= BATCH_BYTES ? rtnl_flush(rtnl) : 0;
}

int rtnl_commit(struct rtnl *rtnl)
{
	return rtnl_queue(rtnl) ?: rtnl_flush(rtnl);
}

int rtnl_ask(struct rtnl *rtnl, rtnl_reply_fn *fn, void *context)
{
	struct nlmsghdr *request = nlmsg_hdr(rtnl->request);
	int error = send_bytes(rtnl, request, request->nlmsg_len);
	bool more = !error;

	while (more) {
		int left = recv(nl_socket_get_fd(rtnl->socket), rtnl->reply, REPLY_BYTES, 0);

		if (left < 0 && errno != EINTR)
			return -errno;
		for (struct nlmsghdr *reply = (struct nlmsghdr *)rtnl->reply;
		     left > 0 && nlmsg_ok(reply, left); reply = nlmsg_next(reply, &left)) {
			if (reply->nlmsg_type == NLMSG_ERROR)
				return read_refusal(rtnl, reply);
			if (reply->nlmsg_type == NLMSG_DONE)
				return error ?: *(int *)nlmsg_data(reply);
			more = reply->nlmsg_flags & NLM_F_MULTI;
			error = error ?: fn(reply, context);
		}
	}
	return error;
}

const char *rtnl_why(struct rtnl *rtnl, int error)
{
	if (!rtnl->detail[0])
		return strerror(-error);
	snprintf(rtnl->why, sizeof(rtnl->why), "%s (%s)", strerror(-error), rtnl->detail);
	return rtnl->why;
}
