// SPDX-License-Identifier: BSD-2-Clause
#include "act/tcp_rst.h"

#include "act/checksum.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

struct tcp_rst tcp_rst_open(void)
{
	int type = SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK;

	return (struct tcp_rst){ socket(AF_INET, type, IPPROTO_RAW),
				 socket(AF_INET6, type, IPPROTO_RAW) };
}

void tcp_rst_close(struct tcp_rst *rst)
{
	close_cleanup(&rst->ipv4_fd);
	close_cleanup(&rst->ipv6_fd);
}

void tcp_rst_send(const struct tcp_rst *rst, const struct endpoint *from, const struct endpoint *to,
		  uint32_t sequence)
{
	bool ipv6 = address_family(&to->address) == AF_INET6;
	struct tcphdr tcp = {
		.source = htons(from->port),
		.dest = htons(to->port),
		.seq = htonl(sequence),
		.doff = sizeof(tcp) / 4,
		.rst = 1,
	};
	/* The kernel fills in IPv4's length and checksum. */
	struct iphdr v4 = {
		.version = 4,
		.ihl = sizeof(v4) / 4,
		.ttl = IPDEFTTL,
		.protocol = IPPROTO_TCP,
		.saddr = from->address.words[3],
		.daddr = to->address.words[3],
	};
	struct ip6_hdr v6 = {
		.ip6_flow = htonl(6 << 28),
		.ip6_plen = htons(sizeof(tcp)),
		.ip6_nxt = IPPROTO_TCP,
		.ip6_hlim = IPDEFTTL,
	};
	struct iovec parts[] = {
		{ ipv6 ? (void *)&v6 : (void *)&v4, ipv6 ? sizeof(v6) : sizeof(v4) },
		{ &tcp, sizeof(tcp) },
	};
	struct sockaddr_storage name;
	struct msghdr message = {
		.msg_name = &name,
		.msg_namelen =
			endpoint_to_sockaddr(&(struct endpoint){ .address = to->address }, &name),
		.msg_iov = parts,
		.msg_iovlen = ARRAY_SIZE(parts),
	};

	memcpy(&v6.ip6_src, &from->address, sizeof(v6.ip6_src));
	memcpy(&v6.ip6_dst, &to->address, sizeof(v6.ip6_dst));
	tcp.check = ~checksum_add(
		checksum_pseudo_header(&from->address, &to->address, IPPROTO_TCP, sizeof(tcp)),
		&tcp, sizeof(tcp));
	sendmsg(ipv6 ? rst->ipv6_fd : rst->ipv4_fd, &message, 0);
}
