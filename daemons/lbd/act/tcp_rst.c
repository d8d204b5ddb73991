// SPDX-License-Identifier: BSD-2-Clause
#include "act/tcp_rst.h"

#include "act/checksum.h"
#include "bpf/lb/layout.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

/*
 * A raw socket is routed without ports, which an IPsec policy may ask for. lbd's output chain has a
 * packet with this tag routed anew, by its header, if it has LB_LOCAL_MARK too.
 */
static int open_raw(int family)
{
	int fd = socket(family, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_RAW);

	setsockopt(fd, SOL_SOCKET, SO_PRIORITY, &(uint32_t){ LB_TAG | LB_TAG_SEND },
		   sizeof(uint32_t));
	return fd;
}

struct tcp_rst tcp_rst_open(void)
{
	return (struct tcp_rst){ open_raw(AF_INET), open_raw(AF_INET6) };
}

void tcp_rst_close(struct tcp_rst *rst)
{
	close_cleanup(&rst->ipv4_fd);
	close_cleanup(&rst->ipv6_fd);
}

union ip_header {
	struct iphdr v4;
	struct ip6_hdr v6;
};

static struct iovec write_ip(union ip_header *ip, const struct address *from,
			     const struct address *to, uint8_t protocol, size_t payload_bytes)
{
	if (address_family(to) == AF_INET6) {
		ip->v6 = (struct ip6_hdr){ .ip6_flow = htonl(6 << 28),
					   .ip6_plen = htons(payload_bytes),
					   .ip6_nxt = protocol,
					   .ip6_hlim = IPDEFTTL };
		memcpy(&ip->v6.ip6_src, from, sizeof(ip->v6.ip6_src));
		memcpy(&ip->v6.ip6_dst, to, sizeof(ip->v6.ip6_dst));
		return (struct iovec){ ip, sizeof(ip->v6) };
	}
	ip->v4 = (struct iphdr){ .version = 4,
				 .ihl = sizeof(ip->v4) / 4,
				 .tot_len = htons(sizeof(ip->v4) + payload_bytes),
				 .ttl = IPDEFTTL,
				 .protocol = protocol,
				 .saddr = from->words[3],
				 .daddr = to->words[3] };
	ip->v4.check = ~checksum_add(0, &ip->v4, sizeof(ip->v4));
	return (struct iovec){ ip, sizeof(ip->v4) };
}

/* A raw socket routes by the name that it is given, and not by the header. */
void tcp_rst_send(const struct tcp_rst *rst, const struct tcp_rst_segment *segment,
		  const struct address *via, const struct address *tunnel_source)
{
	const struct address *from = &segment->from.address, *to = &segment->to.address;
	bool ipv6 = address_family(via) == AF_INET6;
	int fd = ipv6 ? rst->ipv6_fd : rst->ipv4_fd;
	struct tcphdr tcp = {
		.source = htons(segment->from.port),
		.dest = htons(segment->to.port),
		.seq = htonl(segment->sequence),
		.doff = sizeof(tcp) / 4,
		.rst = !segment->is_probe,
		.ack = segment->is_probe,
	};
	union ip_header inner, outer;
	struct iovec parts[] = { {},
				 write_ip(&inner, from, to, IPPROTO_TCP, sizeof(tcp)),
				 { &tcp, sizeof(tcp) } };
	struct sockaddr_storage name;
	struct msghdr message = {
		.msg_name = &name,
		.msg_namelen = endpoint_to_sockaddr(&(struct endpoint){ .address = *via }, &name),
		.msg_iov = parts,
		.msg_iovlen = ARRAY_SIZE(parts),
	};

	setsockopt(fd, SOL_SOCKET, SO_MARK,
		   &(uint32_t){ address_equal(via, to) ? LB_LOCAL_MARK : 0 }, sizeof(uint32_t));
	if (tunnel_source)
		parts[0] = write_ip(&outer, tunnel_source, via, ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP,
				    parts[1].iov_len + sizeof(tcp));
	tcp.check = ~checksum_add(checksum_pseudo_header(from, to, IPPROTO_TCP, sizeof(tcp)), &tcp,
				  sizeof(tcp));
	sendmsg(fd, &message, 0);
}
