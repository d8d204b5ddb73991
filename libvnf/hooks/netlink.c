// SPDX-License-Identifier: BSD-2-Clause
/* Requests by libnl. libbpf's would print the kernel's reason for a refusal, and not return it. */
#include <netlink/netlink.h>

#include "hooks/internal.h"

struct nl_msg *request_new(int type, int flags, const void *header, size_t size)
{
	struct nl_msg *request = nlmsg_alloc_simple(type, NLM_F_REQUEST | flags);

	if (request)
		nlmsg_append(request, (void *)header, size, NLMSG_ALIGNTO);
	return request;
}

static int on_refusal(struct sockaddr_nl *peer, struct nlmsgerr *refusal, void *result)
{
	struct nlmsghdr *reply = (struct nlmsghdr *)((char *)refusal - NLMSG_HDRLEN);
	struct nlattr *words = nlmsg_find_attr(reply, sizeof(*refusal), NLMSGERR_ATTR_MSG);

	(void)peer;
	*(int *)result = words ? error_explain(refusal->error, nla_data(words)) : refusal->error;
	return NL_STOP;
}

static struct iovec bytes_of(struct nl_msg *request)
{
	return request ? (struct iovec){ nlmsg_hdr(request), nlmsg_hdr(request)->nlmsg_len }
		       : (struct iovec){};
}

/* The kernel carries out all requests of a datagram, whatever happens to their sender. */
int request_send(struct nl_msg *first, struct nl_msg *request, nl_recvmsg_msg_cb_t fn,
		 void *context)
{
	struct nl_sock *socket = request ? nl_socket_alloc() : NULL;
	struct iovec parts[] = { bytes_of(first), bytes_of(request) };
	int result = socket ? -EIO : -ENOMEM;
	const int on = 1;

	if (socket && nl_connect(socket, NETLINK_ROUTE) < 0) {
		result = errno ? -errno : result;
	} else if (socket) {
		setsockopt(nl_socket_get_fd(socket), SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on));
		setsockopt(nl_socket_get_fd(socket), SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(on));
		nl_socket_disable_seq_check(socket);
		nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, fn, context);
		nl_socket_modify_err_cb(socket, NL_CB_CUSTOM, on_refusal, &result);
		if (nl_send_iovec(socket, request, parts + !first, first ? 2 : 1) > 0 &&
		    nl_recvmsgs_default(socket) == 0)
			result = 0;
	}
	nl_socket_free(socket);
	nlmsg_free(first);
	nlmsg_free(request);
	return result;
}
