// SPDX-License-Identifier: BSD-2-Clause
#include "decide/preflight.h"

#include <string.h>

#define WARNINGS_MAX 8 /* of one kind */

static size_t balanced_count(const struct network *network)
{
	size_t count = 0;

	for (size_t i = 0; i < network->links.count; i++)
		count += network->interfaces[i].balanced;
	return count;
}

static int check_interfaces(const struct config *config, const struct network *network,
			    struct error *error)
{
	for (size_t i = 0; i < config->interface_count; i++) {
		if (!links_by_name(&network->links, config->interfaces[i]))
			return error_set(
				error, ENODEV,
				"%s: interfaces: there is no interface \"%s\"; \"ip link\" lists them",
				config->path, config->interfaces[i]);
	}

	size_t count = balanced_count(network);

	if (!count || count > CONFIG_INTERFACES_MAX)
		return error_set(
			error, ENODEV,
			"%zu interfaces to balance on, where 1 to %d are allowed: name them with \"interfaces =\" in [lbd]",
			count, CONFIG_INTERFACES_MAX);
	return 0;
}

static int check_path(const struct service_config *service, const struct backend_config *backend,
		      const struct path *path, const struct network *network, struct error *error)
{
	const struct address *address = &backend->endpoint.address;
	const struct interface *interface = network_interface(network, path->ifindex);
	bool needs_source =
		service->forward == LB_FORWARD_DSR
			? path->reach == LB_REACH_GATEWAY
			: service->forward == LB_FORWARD_FULLNAT && !service->source_count;

	if (!interface)
		return error_set(
			error, ENETUNREACH,
			"no route to it: bring its interface up, or add one with \"ip route add %s via GATEWAY\"",
			address_text(address).text);
	if (path->reach == LB_REACH_HOST)
		return 0;
	if (!interface->balanced && service->forward != LB_FORWARD_DSR)
		return error_set(error, EINVAL,
				 "its replies come by %s: add that to \"interfaces =\" in [lbd]",
				 interface->link->name);
	if (needs_source && address_is_any(&path->source))
		return error_set(error, EADDRNOTAVAIL,
				 "this host has no address to send to it from: give %s one",
				 interface->link->name);
	return 0;
}

/*
 * lbd sets IPv4's itself. Setting IPv6's would drop the routes that the host has from router
 * advertisements. An interface that we only detected may need no service, so that is a warning.
 */
static int check_forwarding(const struct network *network, bool autodetected, struct error *error)
{
	for (size_t i = 0; network->needs_loopback[1] && i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];

		if (interface->balanced && interface->forwarding_off[1] &&
		    interface->autodetected == autodetected)
			return error_set(
				error, EINVAL,
				"IPv6 forwarding is off on %s%s: run \"sysctl -w net.ipv6.conf.lo.forwarding=1\", which lets lbd find routes and makes no router of the host",
				interface->link->name,
				autodetected ? ", so clients there get no service" : "");
	}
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
	if (check_interfaces(config, network, error) < 0 ||
	    preflight_check_loopback(network, error) < 0)
		return -EINVAL;
	for (size_t i = 0; i < config->service_count; i++) {
		const struct service_config *service = &config->services[i];

		for (size_t j = 0; j < service->backend_count; j++) {
			const struct backend_config *backend = &service->backends[j];

			if (check_path(service, backend, &network->service_routes[i].paths[j],
				       network, error) < 0)
				return error_prefix(error, EINVAL, "%s:%d: backend %s",
						    config->path, backend->line,
						    endpoint_text(&backend->endpoint).text);
		}
	}
	return check_forwarding(network, false, error);
}

static bool warn_of_return_path(const struct service_config *service,
				const struct service_routes *routes, const struct network *network,
				preflight_say_fn *say)
{
	bool one_armed = balanced_count(network) == 1;

	for (size_t i = 0; service->forward == LB_FORWARD_NAT && i < service->backend_count; i++) {
		const struct path *path = &routes->paths[i];

		if (path->reach == LB_REACH_HOST || (path->reach == LB_REACH_LINK && !one_armed))
			continue;
		say(LOG_LEVEL_WARNING,
		    "[service %s]: backend %s %s, so its replies may never pass this host, and forward = nat needs them to: route them through it, or set forward = fullnat",
		    service->name, endpoint_text(&service->backends[i].endpoint).text,
		    one_armed ? "is on the same interface as the clients" : "is behind a gateway");
		return true;
	}
	return false;
}

static void warn_of_xdp(const struct network *network, preflight_say_fn *say)
{
	for (size_t i = 0; i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];

		if (interface->balanced && strcmp(interface->link->kind, "veth") == 0)
			say(LOG_LEVEL_WARNING,
			    "%s is a veth, where XDP works only if its peer has \"ethtool -K PEER tx off gro on\"",
			    interface->link->name);
		else if (interface->balanced && !interface->ethernet)
			say(LOG_LEVEL_WARNING,
			    "%s is not Ethernet, so it is served at tc, not at XDP",
			    interface->link->name);
	}
}

void preflight_warn(const struct config *config, const struct network *network,
		    preflight_say_fn *say)
{
	unsigned int warnings = 0;
	bool full_nat = false;
	struct error error;

	for (size_t i = 0; i < config->service_count; i++) {
		full_nat |= config->services[i].forward == LB_FORWARD_FULLNAT;
		if (warnings < WARNINGS_MAX)
			warnings += warn_of_return_path(&config->services[i],
							&network->service_routes[i], network, say);
	}
	if (check_forwarding(network, true, &error) < 0)
		say(LOG_LEVEL_WARNING, "%s", error.text);
	if (config->hook == HOOK_XDP)
		warn_of_xdp(network, say);
	if (full_nat && network->shares_ports)
		say(LOG_LEVEL_WARNING,
		    "this host keeps ports %u to %u for its own connections, so full NAT must share them and may clash: narrow net.ipv4.ip_local_port_range",
		    network->ephemeral_ports.first,
		    network->ephemeral_ports.first + network->ephemeral_ports.count - 1);
}
