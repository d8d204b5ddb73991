// SPDX-License-Identifier: BSD-2-Clause
#include <vnf/kernel.h>

#include <bpf/libbpf.h>
#include <linux/ethtool.h>
#include <linux/genetlink.h>
#include <linux/if_link.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <sys/ioctl.h>

/* The numbers of <linux/netdev.h>, which came with Linux 6.3. */
enum {
	NETDEV_DEV_GET = 1,
	NETDEV_IFINDEX = 1,
	NETDEV_XDP_FEATURES = 3,
	NETDEV_BASIC = 0x01,
	NETDEV_REDIRECT = 0x02,
	NETDEV_XMIT = 0x04,
	NETDEV_XMIT_SG = 0x40,
};

/* A generic netlink request with one attribute, for one number of the answer. */
struct query {
	int family, command;
	int key_type, key_bytes;
	const void *key;
	int answer_type;
	int64_t answer;
};

static int on_answer(struct nl_msg *message, void *context)
{
	struct query *query = context;
	struct nlattr *found = nlmsg_find_attr(nlmsg_hdr(message), GENL_HDRLEN, query->answer_type);

	if (found)
		query->answer = nla_len(found) == 2 ? nla_get_u16(found) : nla_get_u64(found);
	return NL_OK;
}

/* Returns the number, or libnl's negative error. */
static int64_t ask(struct nl_sock *socket, struct query query)
{
	struct nl_msg *message = nlmsg_alloc_simple(query.family, 0);
	struct genlmsghdr header = { query.command, .version = 1 };

	if (!message || nlmsg_append(message, &header, sizeof(header), NLMSG_ALIGNTO) ||
	    nla_put(message, query.key_type, query.key_bytes, query.key)) {
		nlmsg_free(message);
		return -NLE_NOMEM;
	}
	nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, on_answer, &query);
	/* An ACK would follow the answer, and be taken for the answer to the next request. */
	nl_socket_disable_auto_ack(socket);
	return nl_send_sync(socket, message) ?: nl_recvmsgs_default(socket) ?: query.answer;
}

/* Linux 6.1 and 6.2 cannot be asked. They redirect no frame of several buffers. */
static int64_t features_before_netdev(int ifindex, const char *driver)
{
	static const char *const basic[] = { "ixgbevf", "nfp", "nfp_netvf", "nicvf" };
	uint32_t program = 0;

	for (size_t i = 0; i < sizeof(basic) / sizeof(*basic); i++) {
		if (strcmp(driver, basic[i]) == 0)
			return NETDEV_BASIC;
	}
	bpf_xdp_query_id(ifindex, XDP_FLAGS_DRV_MODE, &program);
	if (!program)
		return 0;
	return NETDEV_BASIC | NETDEV_REDIRECT | (strcmp(driver, "mlx4_en") ? NETDEV_XMIT : 0);
}

static int64_t netdev_features(struct nl_sock *socket, int ifindex, const char *driver)
{
	/* Kept, since the kernel runs modprobe whenever it is asked for a family that it lacks. */
	static _Thread_local int family;

	if (family <= 0 && family != -NLE_OBJ_NOTFOUND)
		family =
			ask(socket, (struct query){ GENL_ID_CTRL, CTRL_CMD_GETFAMILY,
						    CTRL_ATTR_FAMILY_NAME, sizeof("netdev"),
						    "netdev", .answer_type = CTRL_ATTR_FAMILY_ID });
	if (family <= 0)
		return family == -NLE_OBJ_NOTFOUND ? features_before_netdev(ifindex, driver) : 0;
	return ask(socket, (struct query){ family, NETDEV_DEV_GET, NETDEV_IFINDEX, sizeof(ifindex),
					   &ifindex, .answer_type = NETDEV_XDP_FEATURES });
}

uint32_t vnf_xdp_features(int ifindex)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	struct ifreq request = { .ifr_data = (void *)&info };
	struct nl_sock *socket = nl_socket_alloc();
	int64_t has = 0;

	if (socket && !nl_connect(socket, NETLINK_GENERIC) &&
	    if_indextoname(ifindex, request.ifr_name) &&
	    !ioctl(nl_socket_get_fd(socket), SIOCETHTOOL, &request))
		has = netdev_features(socket, ifindex, info.driver);
	nl_socket_free(socket);
	if (has <= 0)
		return 0;

	/* A veth sends XDP_TX as it does a redirected frame: only if its peer is ready for one. */
	int tx_needs = strcmp(info.driver, "veth") ? NETDEV_BASIC : NETDEV_XMIT;

	return (has & tx_needs ? VNF_XDP_TX : 0) | (has & NETDEV_REDIRECT ? VNF_XDP_REDIRECT : 0) |
	       (has & NETDEV_XMIT ? VNF_XDP_XMIT : 0) |
	       (has & NETDEV_XMIT_SG ? VNF_XDP_XMIT_SG : 0);
}
