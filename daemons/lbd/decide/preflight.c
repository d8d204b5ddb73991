// SPDX-License-Identifier: BSD-2-Clause
#include "decide/preflight.h"

#include "common/array.h"

#include <string.h>

#define WARNINGS_MAX 8 /* of one kind */

static size_t balanced_count(const struct network *network)
{
	size_t count = 0;

	for (size_t i = 0; i < network->links.count; i++)
		count += network->interfaces[i].balanced && !network->interfaces[i].spare;
	return count;
}

static int check_vrf(const struct network *network, const struct link *link, struct error *error)
{
	const struct link *vrf = network_vrf_of(network, link);

	if ((vrf ? vrf->ifindex : 0) == network->vrf_ifindex)
		return 0;
	if (!vrf)
		return error_set(error, EXDEV, "%s is not in the VRF that lbd runs in", link->name);
	return error_set(
		error, EXDEV,
		"%s is in the VRF %s, and lbd is not: start it with \"ip vrf exec %s lbd\"",
		link->name, vrf->name, vrf->name);
}

int preflight_check_backend(const struct service_config *service,
			    const struct backend_config *backend, const struct path *path,
			    const struct network *network, struct error *error)
{
	const struct address *address = &backend->endpoint.address;
	const struct interface *interface = network_interface(network, path->ifindex);
	bool needs_source = service->forward == LB_FORWARD_DSR
				    ? path->reach == LB_REACH_GATEWAY
				    : service->forward == LB_FORWARD_FULLNAT &&
					      !config_has_source(service, address_family(address));

	if (!interface)
		return error_set(
			error, ENETUNREACH,
			"no route to it: bring its interface up, or add one with \"ip route add %s via GATEWAY\"",
			address_text(address).text);
	if (path->reach == LB_REACH_HOST)
		return 0;
	if (service->forward == LB_FORWARD_DSR &&
	    endpoint_compare(&backend->endpoint, &backend->named))
		return error_set(
			error, EINVAL,
			"a NAT rule leads from it to %s, which direct return cannot follow: set forward = nat",
			backend_text(&backend->endpoint).text);
	if (check_vrf(network, interface->link, error) < 0)
		return -EXDEV;
	if (!network_can_read(interface->link))
		return error_set(error, EMEDIUMTYPE,
				 "it is behind %s, whose link layer lbd cannot read",
				 interface->link->name);
	if (needs_source && address_is_any(&path->source))
		return error_set(error, EADDRNOTAVAIL,
				 "this host has no address to send to it from: give %s one",
				 interface->link->name);
	return 0;
}

int preflight_check_loopback(const struct network *network, struct error *error)
{
	const struct interface *loopback = network_interface(network, LB_LOOPBACK_IFINDEX);

	if (!loopback || !loopback->verdicts || loopback->link->flags & IFF_UP)
		return 0;
	return error_set(
		error, ENETDOWN,
		"%s is down, and what the firewall lets pass comes by it: run \"ip link set %s up\"",
		loopback->link->name, loopback->link->name);
}

int preflight_check(const struct config *config, const struct network *network, struct error *error)
{
	const struct interface *loopback = network_interface(network, LB_LOOPBACK_IFINDEX);

	if (config->interface_count == 1 && loopback && loopback->named)
		return error_set(
			error, EINVAL,
			"%s: interfaces: names only loopback; name those that clients come by",
			config->path);
	for (size_t i = 0; i < network->links.count; i++) {
		if (network->interfaces[i].named &&
		    check_vrf(network, &network->links.items[i], error) < 0)
			return -EXDEV;
	}
	return preflight_check_loopback(network, error);
}

static bool warn_of_return_path(const struct service_config *service,
				const struct service_routes *routes, const struct network *network,
				preflight_say_fn *say)
{
	bool one_armed = balanced_count(network) == 1;

	for (size_t i = 0; service->forward == LB_FORWARD_NAT && i < service->backend_count; i++) {
		const struct path *path = &routes->paths[i];

		if (!path->ifindex || path->reach == LB_REACH_HOST ||
		    (path->reach == LB_REACH_LINK && !one_armed))
			continue;
		say(LOG_LEVEL_WARNING,
		    "[service %s]: backend %s %s, so its replies may never pass this host, and forward = nat needs them to: route them through it, or set forward = fullnat",
		    service->name, backend_text(&service->backends[i].endpoint).text,
		    one_armed ? "is on the same interface as the clients" : "is behind a gateway");
		return true;
	}
	return false;
}

static void warn_of_xdp(const struct network *network, preflight_say_fn *say)
{
	for (size_t i = 0; i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];

		if (network_wants_xdp(interface) && strcmp(interface->link->kind, "veth") == 0)
			say(LOG_LEVEL_WARNING,
			    "%s is a veth, where XDP works only if its peer has \"ethtool -K PEER tx off gro on\"",
			    interface->link->name);
		else if (interface->balanced && !interface->ethernet)
			say(LOG_LEVEL_WARNING,
			    "%s is not Ethernet, so it is served at tc, not at XDP",
			    interface->link->name);
	}
}

static bool warn_of_holder(const struct service_config *service,
			   const struct service_routes *routes, const struct network *network,
			   preflight_say_fn *say)
{
	ARRAY_FOREACH(listener, routes->listeners, routes->listener_count) {
		const struct interface *holder =
			network_interface(network, listener->holder_ifindex);

		if (!holder || holder->loopback || holder->link->flags & IFF_NOARP ||
		    (holder->balanced && !holder->replies_only))
			continue;
		say(LOG_LEVEL_WARNING,
		    "[service %s]: its address is on %s, where lbd serves no client: add that to \"interfaces =\" in [lbd]",
		    service->name, holder->link->name);
		return true;
	}
	return false;
}

static void warn_of_interfaces(const struct config *config, const struct network *network,
			       preflight_say_fn *say)
{
	for (size_t i = 0; i < config->interface_count; i++) {
		if (!links_by_name(&network->links, config->interfaces[i]))
			say(LOG_LEVEL_WARNING,
			    "%s: interfaces: there is no interface \"%s\"; it is served when it comes",
			    config->path, config->interfaces[i]);
	}
	for (size_t i = 0; i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];

		if (interface->balanced && !network_can_read(interface->link))
			say(LOG_LEVEL_WARNING,
			    "lbd cannot read the link layer of %s, so clients there get no service",
			    interface->link->name);
	}
}

void preflight_warn(const struct config *config, const struct network *network,
		    preflight_say_fn *say)
{
	unsigned int warnings = 0;
	bool full_nat = false;

	for (size_t i = 0; i < config->service_count; i++) {
		full_nat |= config->services[i].forward == LB_FORWARD_FULLNAT;
		if (warnings < WARNINGS_MAX)
			warnings += warn_of_return_path(&config->services[i],
							&network->service_routes[i], network, say) +
				    warn_of_holder(&config->services[i],
						   &network->service_routes[i], network, say);
	}
	warn_of_interfaces(config, network, say);
	if (config->hook == HOOK_XDP)
		warn_of_xdp(network, say);
	if (full_nat && network->shares_ports)
		say(LOG_LEVEL_WARNING,
		    "this host keeps ports %u to %u for its own connections, so full NAT must share them and may clash: narrow net.ipv4.ip_local_port_range",
		    network->ephemeral_ports.first,
		    network->ephemeral_ports.first + network->ephemeral_ports.count - 1);
}
