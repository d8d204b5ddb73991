// SPDX-License-Identifier: BSD-2-Clause
#include "act/sync_link.h"

#include "observe/sync_wire.h"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <sys/ioctl.h>

#define BUFFER_BYTES (8 << 20)
#define IP_AND_UDP_BYTES 28

static struct sockaddr_in group_address(void)
{
	return (struct sockaddr_in){ AF_INET, htons(SYNC_PORT),
				     .sin_addr.s_addr = htonl(SYNC_GROUP) };
}

/* Any user of this host may send to the group, and have that looped back as if by the link. */
static int refuse_looped_back(int fd)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_LOOPBACK, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
	};
	struct sock_fprog program = { ARRAY_SIZE(code), code };

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

/* Bound to the group, it gets no unicast; and no router forwards that group. */
static int set_up(int fd, int ifindex)
{
	const struct {
		int level, name, value;
	} options[] = {
		{ SOL_SOCKET, SO_BINDTOIFINDEX, ifindex },
		{ SOL_SOCKET, SO_REUSEADDR, true }, /* beside IPVS's backup daemon */
		{ SOL_SOCKET, SO_RCVBUFFORCE, BUFFER_BYTES },
		{ SOL_SOCKET, SO_SNDBUFFORCE, BUFFER_BYTES },
		{ IPPROTO_IP, IP_MULTICAST_ALL, false },
		{ IPPROTO_IP, IP_MULTICAST_LOOP, false },
		{ IPPROTO_IP, IP_TOS, IPTOS_CLASS_CS6 },
	};
	struct sockaddr_in group = group_address();
	struct ip_mreqn member = { group.sin_addr, .imr_ifindex = ifindex };

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		if (setsockopt(fd, options[i].level, options[i].name, &options[i].value,
			       sizeof(int)) < 0)
			return -errno;
	}
	if (refuse_looped_back(fd) < 0 || bind(fd, (struct sockaddr *)&group, sizeof(group)) < 0 ||
	    setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &member, sizeof(member)) < 0)
		return -errno;
	return 0;
}

int sync_link_open(struct sync_link *link, const char *interface, struct error *error)
{
	unsigned int ifindex = if_nametoindex(interface);

	if (!ifindex)
		return error_set(error, ENODEV,
				 "there is no interface \"%s\"; \"ip link\" lists them", interface);
	if (ifindex == LB_LOOPBACK_IFINDEX)
		return error_set(error, EINVAL, "%s leads to no other balancer", interface);

	CLEANUP(close) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct ifreq request = {};

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);

	int result = fd < 0 || ioctl(fd, SIOCGIFMTU, &request) < 0 ? -errno : set_up(fd, ifindex);

	if (result < 0)
		return error_errno(error, result, "cannot listen on 224.0.0.81:%d at %s", SYNC_PORT,
				   interface);
	*link = (struct sync_link){ TAKE_FD(fd), ifindex,
				    MAX(request.ifr_mtu - IP_AND_UDP_BYTES,
					SYNC_MESSAGE_MIN_BYTES) };
	return 0;
}

void sync_link_close(struct sync_link *link)
{
	close_cleanup(&link->fd);
	*link = (struct sync_link){ .fd = -1, .message_bytes = SYNC_MESSAGE_MIN_BYTES };
}

ssize_t sync_link_send(const struct sync_link *link, const void *message, size_t bytes)
{
	struct sockaddr_in group = group_address();
	ssize_t sent =
		sendto(link->fd, message, bytes, 0, (struct sockaddr *)&group, sizeof(group));

	return sent < 0 ? -errno : sent;
}

ssize_t sync_link_receive(const struct sync_link *link, void *message, size_t room,
			  struct address *sender)
{
	struct sockaddr_in from = {};
	socklen_t size = sizeof(from);
	ssize_t received = recvfrom(link->fd, message, room, 0, (struct sockaddr *)&from, &size);

	if (received < 0)
		return -errno;
	*sender = address_from_raw(AF_INET, &from.sin_addr);
	return received;
}
