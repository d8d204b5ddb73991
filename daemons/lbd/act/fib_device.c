// SPDX-License-Identifier: BSD-2-Clause
#include "act/fib_device.h"

#include "common/array.h"
#include "common/net/route.h"
#include "common/sysfs.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <linux/if_tun.h>

#define NAME "vnflb-fib"
#define IPV6_DEFAULT "/proc/sys/net/ipv6/conf/default/forwarding"

static bool forwards(const char *name, int version)
{
	return sysfs_number(1, "/proc/sys/net/ipv%d/conf/%s/forwarding", version, name);
}

/* What goes to a loopback address needs no route. */
static bool is_routed(const struct config *config, const struct network *network, int family)
{
	ARRAY_FOREACH(listener, network->listeners, network->listener_count) {
		if (address_family(&listener->address) == family &&
		    !address_is_loopback(&listener->address))
			return true;
	}
	ARRAY_FOREACH(service, config->services, config->service_count) {
		ARRAY_FOREACH(backend, service->backends, service->backend_count) {
			if (address_family(&backend->endpoint.address) == family)
				return true;
		}
	}
	return false;
}

static bool is_needed(const struct config *config, const struct network *network, int version,
		      bool always)
{
	bool served = is_routed(config, network, version == 6 ? AF_INET6 : AF_INET);
	bool forwarded = !always && !route_vrf();

	for (size_t i = 0; served && forwarded && i < network->links.count; i++) {
		const struct interface *it = &network->interfaces[i];

		if (it->balanced || it->local_traffic)
			forwarded = forwards(it->link->name, version);
	}
	return served && !forwarded;
}

/* Sets its master, with RTM_SETLINK. */
static int change(int type, int ifindex, int master, struct error *error)
{
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_ROUTE, error);
	const struct ifinfomsg header = { .ifi_index = ifindex };

	if (!netlink)
		return -EIO;
	nla_put_u32(netlink_request(netlink, type, 0, &header, sizeof(header)), IFLA_MASTER,
		    master);
	return netlink_error(netlink, error, netlink_commit(netlink), "cannot %s " NAME,
			     type == RTM_DELLINK ? "remove" : "set the VRF of");
}

static int make_tun(struct error *error)
{
	CLEANUP(close) int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	struct ifreq request = { .ifr_name = NAME, .ifr_flags = (short)(IFF_TUN | IFF_TUN_EXCL) };

	if (fd < 0 || ioctl(fd, TUNSETIFF, &request) || ioctl(fd, TUNSETPERSIST, 1))
		return error_errno(error, errno,
				   "lbd needs the tun device " NAME
				   " to find routes, but cannot make it (\"modprobe tun\")");
	return 0;
}

/*
 * Setting IPv6's forwarding on any device drops the routes that the host has from router
 * advertisements. So this one is born with it: the default is on for that moment.
 */
static int make_tun_for_ipv6(struct error *error)
{
	if (forwards("default", 6))
		return make_tun(error);

	CLEANUP(close) int fd = open(IPV6_DEFAULT, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || pwrite(fd, "1", 1, 0) < 0)
		return error_errno(
			error, errno,
			"IPv6 forwarding is off, and to find routes without it lbd must write " IPV6_DEFAULT);

	int result = make_tun(error);

	if (pwrite(fd, "0", 1, 0) < 0)
		return error_errno(error, errno, "cannot set " IPV6_DEFAULT " back to 0");
	return result;
}

int fib_device_ensure(const struct config *config, const struct network *network, bool always,
		      struct error *error)
{
	bool ipv6 = is_needed(config, network, 6, always);
	struct link link = { (int)if_nametoindex(NAME), .name = NAME };

	if (!ipv6 && !is_needed(config, network, 4, always))
		return link.ifindex;
	if (!link.ifindex || (ipv6 && !forwards(NAME, 6))) {
		if (fib_device_remove(error) < 0 ||
		    (ipv6 ? make_tun_for_ipv6(error) : make_tun(error)) < 0)
			return -EIO;
		link.ifindex = (int)if_nametoindex(NAME);
	}

	const struct link *seen = links_by_index(&network->links, link.ifindex);

	if ((seen ? seen->master : 0) != route_vrf() &&
	    change(RTM_SETLINK, link.ifindex, route_vrf(), error) < 0)
		return -EIO;
	if (!forwards(NAME, 4) && link_forward_ipv4(&link, error) < 0)
		return -EIO;
	return link.ifindex;
}

int fib_device_remove(struct error *error)
{
	int ifindex = (int)if_nametoindex(NAME);

	return ifindex ? change(RTM_DELLINK, ifindex, 0, error) : 0;
}
