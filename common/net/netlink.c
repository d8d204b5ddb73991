// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/netlink.h"

#include "common/text.h"

#include <stdarg.h>
#include <string.h>

/* Small enough that the socket can hold a refusal of every request in it. */
#define BATCH_BYTES 8192
#define REQUEST_BYTES 1024
#define SOCKET_BYTES (1 << 20)
/* Most parts of a dump have 32 KiB, but a link comes whole, with all its virtual functions. */
#define DATAGRAM_BYTES (256 << 10)
#define DUMP_ATTEMPTS 100

struct netlink {
	int fd;
	struct nl_msg *request;
	char *replies;
	size_t batched, received, room;
	char refusal[160]; /* the extended ACK */
	_Alignas(struct nlmsghdr) char batch[BATCH_BYTES + REQUEST_BYTES];
};

static int set_option(const struct netlink *netlink, int level, int name, int value)
{
	return setsockopt(netlink->fd, level, name, &value, sizeof(value)) ? -errno : 0;
}

struct netlink *netlink_open(int protocol, struct error *error)
{
	const struct sockaddr_nl any = { .nl_family = AF_NETLINK };
	CLEANUP(netlink_close) struct netlink *netlink = calloc(1, sizeof(*netlink));

	if (netlink) {
		netlink->request = nlmsg_alloc_size(REQUEST_BYTES);
		netlink->fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
	}
	/* Strict checks have the kernel filter a dump, which may be a full BGP table. */
	if (netlink && netlink->request && netlink->fd >= 0 &&
	    !bind(netlink->fd, (const struct sockaddr *)&any, sizeof(any)) &&
	    !set_option(netlink, SOL_SOCKET, SO_RCVBUF, SOCKET_BYTES) &&
	    !set_option(netlink, SOL_NETLINK, NETLINK_GET_STRICT_CHK, 1) &&
	    !set_option(netlink, SOL_NETLINK, NETLINK_EXT_ACK, 1) &&
	    !set_option(netlink, SOL_NETLINK, NETLINK_CAP_ACK, 1))
		return TAKE(netlink);
	return error_null_errno(error, errno, "cannot open a netlink socket");
}

void netlink_close(struct netlink *netlink)
{
	if (!netlink)
		return;
	close_cleanup(&netlink->fd);
	nlmsg_free(netlink->request);
	free(netlink->replies);
	free(netlink);
}

struct nl_msg *netlink_request(struct netlink *netlink, int type, int flags, const void *header,
			       size_t size)
{
	*nlmsg_hdr(netlink->request) = (struct nlmsghdr){
		.nlmsg_len = NLMSG_HDRLEN,
		.nlmsg_type = type,
		.nlmsg_flags = NLM_F_REQUEST | flags,
	};
	nlmsg_append(netlink->request, (void *)header, size, NLMSG_ALIGNTO);
	return netlink->request;
}

static int transmit(struct netlink *netlink, const void *bytes, size_t size)
{
	netlink->refusal[0] = '\0';
	netlink->received = 0;
	return send(netlink->fd, bytes, size, 0) < 0 ? -errno : 0;
}

/*
 * Appends a datagram to the replies. The kernel answers while a request is sent, and makes the next
 * part of a dump while the last is read, so there is never anything to wait for.
 */
static int receive(struct netlink *netlink)
{
	if (netlink->room < netlink->received + DATAGRAM_BYTES) {
		size_t room = 2 * netlink->received + DATAGRAM_BYTES;
		char *grown = realloc(netlink->replies, room);

		if (!grown)
			return -ENOMEM;
		netlink->replies = grown;
		netlink->room = room;
	}

	ssize_t size = recv(netlink->fd, netlink->replies + netlink->received, DATAGRAM_BYTES,
			    MSG_DONTWAIT | MSG_TRUNC);

	if (size < 0 || size > DATAGRAM_BYTES)
		return size < 0 ? -errno : -EMSGSIZE;
	netlink->received += NLMSG_ALIGN(size);
	return 0;
}

/* Of an NLMSG_ERROR or an NLMSG_DONE, both of which start with an errno. */
static int read_outcome(struct netlink *netlink, struct nlmsghdr *reply)
{
	int header = reply->nlmsg_type == NLMSG_DONE ? sizeof(int) : sizeof(struct nlmsgerr);
	struct nlattr *words = nlmsg_find_attr(reply, header, NLMSGERR_ATTR_MSG);

	if (words)
		nla_strlcpy(netlink->refusal, words, sizeof(netlink->refusal));
	return *(const int *)nlmsg_data(reply);
}

/* No change asks for an ACK, so all that comes back is a refusal. */
int netlink_send(struct netlink *netlink, const void *changes, size_t size)
{
	/* If this is not allowed, the send tells. */
	if (size > sizeof(netlink->batch))
		set_option(netlink, SOL_SOCKET, SO_SNDBUFFORCE, (int)size);

	int status = transmit(netlink, changes, size) ?: receive(netlink);

	if (status == -EAGAIN)
		return 0;
	netlink_drain(netlink);
	return status ?: read_outcome(netlink, (struct nlmsghdr *)netlink->replies);
}

int netlink_flush(struct netlink *netlink)
{
	size_t size = netlink->batched;

	netlink->batched = 0;
	return size ? netlink_send(netlink, netlink->batch, size) : 0;
}

int netlink_queue(struct netlink *netlink)
{
	const struct nlmsghdr *request = nlmsg_hdr(netlink->request);

	memcpy(netlink->batch + netlink->batched, request, request->nlmsg_len);
	netlink->batched += NLMSG_ALIGN(request->nlmsg_len);
	return netlink->batched >= BATCH_BYTES ? netlink_flush(netlink) : 0;
}

int netlink_commit(struct netlink *netlink)
{
	return netlink_queue(netlink) ?: netlink_flush(netlink);
}

/* Leaves the whole answer in the replies, less its end mark. -EINTR if it is inconsistent. */
static int fetch(struct netlink *netlink)
{
	const struct nlmsghdr *request = nlmsg_hdr(netlink->request);
	int status = transmit(netlink, request, request->nlmsg_len), interrupted = 0;

	for (size_t at = 0; !status && (at < netlink->received || !(status = receive(netlink)));) {
		struct nlmsghdr *reply = (struct nlmsghdr *)(netlink->replies + at);

		if (reply->nlmsg_flags & NLM_F_DUMP_INTR)
			interrupted = -EINTR;
		if (reply->nlmsg_type == NLMSG_ERROR || reply->nlmsg_type == NLMSG_DONE) {
			netlink->received = at;
			return read_outcome(netlink, reply) ?: interrupted;
		}
		if (!(reply->nlmsg_flags & NLM_F_MULTI))
			return 0;
		at += NLMSG_ALIGN(reply->nlmsg_len);
	}
	netlink_drain(netlink);
	return status;
}

int netlink_ask(struct netlink *netlink, netlink_reply_fn *fn, void *context)
{
	int status = -EINTR;

	for (int attempt = 0; status == -EINTR && attempt < DUMP_ATTEMPTS; attempt++)
		status = fetch(netlink);
	for (size_t at = 0; !status && at < netlink->received;) {
		struct nlmsghdr *reply = (struct nlmsghdr *)(netlink->replies + at);

		at += NLMSG_ALIGN(reply->nlmsg_len);
		status = fn(reply, context);
	}
	return status;
}

int netlink_error(const struct netlink *netlink, struct error *error, int code, const char *format,
		  ...)
{
	va_list arguments;

	if (!code)
		return 0;
	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	text_append(error->text, sizeof(error->text), ": %s", strerror(-code));
	if (netlink->refusal[0])
		text_append(error->text, sizeof(error->text), " (%s)", netlink->refusal);
	return code;
}

void netlink_copy_nested(struct nlattr *nest, int type, void *out, int size)
{
	if (nest)
		nla_memcpy(out, nla_find(nla_data(nest), nla_len(nest), type), size);
}

int netlink_join(struct netlink *netlink, int group)
{
	return set_option(netlink, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, group);
}

int netlink_fd(const struct netlink *netlink)
{
	return netlink->fd;
}

bool netlink_drain(struct netlink *netlink)
{
	bool any = false;
	char ignored;

	/* ENOBUFS says only that more came than the socket could hold. */
	while (recv(netlink->fd, &ignored, 1, MSG_DONTWAIT) > 0 || errno == ENOBUFS)
		any = true;
	return any;
}
