// SPDX-License-Identifier: BSD-2-Clause
#include "observe/dnat.h"

#include "bpf/lb/marks.h"
#include "observe/probe_scheduler.h"
#include "common/sysfs.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

struct probe {
	struct endpoint from, to;
	uint8_t protocol;
};

static void request_entry(struct netlink *netfilter, int type, int flags, const struct probe *probe)
{
	const struct nfgenmsg header = { .nfgen_family = address_family(&probe->to.address) };
	bool ipv6 = header.nfgen_family == AF_INET6;
	int bytes = address_raw_size(&probe->to.address);
	struct nl_msg *request = netlink_request(netfilter, NFNL_SUBSYS_CTNETLINK << 8 | type,
						 flags, &header, sizeof(header));
	struct nlattr *tuple = nla_nest_start(request, CTA_TUPLE_ORIG | NLA_F_NESTED);
	struct nlattr *part = nla_nest_start(request, CTA_TUPLE_IP | NLA_F_NESTED);

	nla_put(request, ipv6 ? CTA_IP_V6_SRC : CTA_IP_V4_SRC, bytes,
		address_raw(&probe->from.address));
	nla_put(request, ipv6 ? CTA_IP_V6_DST : CTA_IP_V4_DST, bytes,
		address_raw(&probe->to.address));
	nla_nest_end(request, part);
	part = nla_nest_start(request, CTA_TUPLE_PROTO | NLA_F_NESTED);
	nla_put_u8(request, CTA_PROTO_NUM, probe->protocol);
	nla_put_u16(request, CTA_PROTO_SRC_PORT, htons(probe->from.port));
	nla_put_u16(request, CTA_PROTO_DST_PORT, htons(probe->to.port));
	nla_nest_end(request, part);
	nla_nest_end(request, tuple);
}

static struct nlattr *find_nested(struct nlattr *nest, int type)
{
	return nest ? nla_find(nla_data(nest), nla_len(nest), type) : NULL;
}

static int on_entry(struct nlmsghdr *message, void *context)
{
	struct nlattr *reply = nlmsg_find_attr(message, sizeof(struct nfgenmsg), CTA_TUPLE_REPLY);
	struct endpoint *target = context;
	int family = address_family(&target->address);
	struct nlattr *address = find_nested(find_nested(reply, CTA_TUPLE_IP),
					     family == AF_INET6 ? CTA_IP_V6_SRC : CTA_IP_V4_SRC);
	struct nlattr *port = find_nested(find_nested(reply, CTA_TUPLE_PROTO), CTA_PROTO_SRC_PORT);

	if (address && port)
		*target = (struct endpoint){ address_from_raw(family, nla_data(address)),
					     ntohs(nla_get_u16(port)) };
	return 0;
}

static int send_first_packet(int fd, struct probe *probe)
{
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} name = {};

	if (setsockopt(fd, SOL_SOCKET, SO_PRIORITY, &(uint32_t){ LB_PROBE_TAG },
		       sizeof(uint32_t)) ||
	    probe_connect_socket(fd, &probe->to) < 0 ||
	    getsockname(fd, &name.any, &(socklen_t){ sizeof(name) }) < 0)
		return error_negative(errno);
	if (probe->protocol == IPPROTO_UDP)
		send(fd, "", 0, 0);

	const void *raw = name.any.sa_family == AF_INET6 ? (void *)&name.v6.sin6_addr
							 : (void *)&name.v4.sin_addr;

	probe->from = (struct endpoint){ address_from_raw(name.any.sa_family, raw),
					 ntohs(name.v4.sin_port) };
	return 0;
}

int dnat_find(struct netlink *netfilter, const struct endpoint *to, uint8_t protocol,
	      struct endpoint *target)
{
	struct probe probe = { .to = *to, .protocol = protocol };
	CLEANUP(close)
	int fd = probe_socket(to, protocol == IPPROTO_TCP ? SOCK_STREAM : SOCK_DGRAM);
	int result = fd < 0 ? fd : send_first_packet(fd, &probe);

	*target = *to;
	/* Asking would load connection tracking on a host that has none. */
	if (result < 0 || !sysfs_number(0, "/proc/sys/net/netfilter/nf_conntrack_count"))
		return result;
	/* The answer passes for part of a dump, which only the acknowledgement ends. */
	request_entry(netfilter, IPCTNL_MSG_CT_GET, NLM_F_ACK, &probe);
	result = netlink_ask(netfilter, on_entry, target);
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	request_entry(netfilter, IPCTNL_MSG_CT_DELETE, 0, &probe);
	netlink_commit(netfilter);
	return 0;
}
