// SPDX-License-Identifier: BSD-2-Clause
#include "observe/routing.h"

#include "observe/network.h"
#include "common/sysfs.h"

#include <linux/fib_rules.h>

#define RULE_DSCP 25 /* FRA_DSCP, of Linux 6.12 */

static int read_rule(struct nlmsghdr *reply, void *context)
{
	const struct fib_rule_hdr *header = nlmsg_data(reply);
	struct nlattr *found[MAX(FRA_MAX, RULE_DSCP) + 1];
	struct routing *routing = context;

	if (nlmsg_parse(reply, sizeof(*header), found, ARRAY_SIZE(found) - 1, NULL) < 0)
		return -EBADMSG;
	if (found[FRA_PROTOCOL] && nla_get_u8(found[FRA_PROTOCOL]) == NETWORK_ROUTE_PROTOCOL)
		return 0;
	routing->by_ports |=
		found[FRA_IP_PROTO] || found[FRA_SPORT_RANGE] || found[FRA_DPORT_RANGE];
	routing->by_interface |= found[FRA_IIFNAME] != NULL;
	routing->by_mark |= found[FRA_FWMARK] || found[FRA_FWMASK];
	routing->by_other |= header->tos || found[RULE_DSCP] ||
			     (found[FRA_IIFNAME] && nla_strcmp(found[FRA_IIFNAME], "lo") == 0);
	return 0;
}

int routing_read(struct routing *routing, struct error *error)
{
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_ROUTE, error);
	const struct fib_rule_hdr every_family = {};
	struct routing found = {};

	if (!netlink)
		return -EIO;
	netlink_request(netlink, RTM_GETRULE, NLM_F_DUMP, &every_family, sizeof(every_family));
	if (netlink_error(netlink, error, netlink_ask(netlink, read_rule, &found),
			  "cannot list the routing rules"))
		return -EIO;
	*routing = found;
	return 0;
}

bool routing_hashes_ports(void)
{
	return sysfs_number(0, "/proc/sys/net/ipv4/fib_multipath_hash_policy") ||
	       sysfs_number(0, "/proc/sys/net/ipv6/fib_multipath_hash_policy");
}

bool routing_reflects_marks(void)
{
	return sysfs_number(0, "/proc/sys/net/ipv4/tcp_fwmark_accept");
}
