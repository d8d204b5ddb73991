// SPDX-License-Identifier: BSD-2-Clause
#include "decide/preflight.h"

#include "common/log.h"

#include <string.h>

#define WARNINGS_MAX 8 /* of one kind */

static const char *forwarding_cure(int family)
{
	return family == AF_INET ? "sysctl -w net.ipv4.ip_forward=1"
				 : "sysctl -w net.ipv6.conf.all.forwarding=1";
}

static const char *family_name(int family)
{
	return family == AF_INET ? "IPv4" : "IPv6";
}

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

/* Whether any packet of this family is to leave the host again. */
static bool forwards_family(const struct config *config, const struct network *network, int family)
{
	for (size_t i = 0; i < config->service_count; i++) {
		if (network->service_routes[i].remote &&
		    address_family(&config->services[i].listen.address) == family)
			return true;
	}
	return false;
}

/* An interface that we only detected may have forwarding off on purpose. */
static const struct link *link_not_forwarding(const struct config *config,
					      const struct network *network, int family,
					      bool autodetected)
{
	if (!forwards_family(config, network, family))
		return NULL;
	for (size_t i = 0; i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];

		if (interface->balanced && autodetected == interface->autodetected &&
		    !(family == AF_INET ? interface->forwards_ipv4 : interface->forwards_ipv6))
			return interface->link;
	}
	return NULL;
}

static int check_forwarding(const struct config *config, const struct network *network, int family,
			    struct error *error)
{
	const struct link *link = link_not_forwarding(config, network, family, false);

	if (link)
		return error_set(error, EINVAL,
				 "%s forwarding is off on %s: turn it on with \"%s\"",
				 family_name(family), link->name, forwarding_cure(family));
	return 0;
}

int preflight_check(const struct config *config, const struct network *network, struct error *error)
{
	if (check_interfaces(config, network, error) < 0)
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
	return check_forwarding(config, network, AF_INET, error)
		       ?: check_forwarding(config, network, AF_INET6, error);
}

static bool warn_of_return_path(const struct service_config *service,
				const struct service_routes *routes, const struct network *network)
{
	bool one_armed = balanced_count(network) == 1;

	for (size_t i = 0; service->forward == LB_FORWARD_NAT && i < service->backend_count; i++) {
		const struct path *path = &routes->paths[i];

		if (path->reach == LB_REACH_HOST || (path->reach == LB_REACH_LINK && !one_armed))
			continue;
		log_warning(
			"[service %s]: backend %s %s, so its replies may never pass this host, and forward = nat needs them to: route them through it, or set forward = fullnat",
			service->name, endpoint_text(&service->backends[i].endpoint).text,
			one_armed ? "is on the same interface as the clients"
				  : "is behind a gateway");
		return true;
	}
	return false;
}

static void warn_of_forwarding(const struct config *config, const struct network *network,
			       int family)
{
	const struct link *link = link_not_forwarding(config, network, family, true);

	if (link)
		log_warning(
			"%s forwarding is off on %s, so clients there get no service: turn it on with \"%s\"",
			family_name(family), link->name, forwarding_cure(family));
}

static void warn_of_xdp(const struct network *network)
{
	for (size_t i = 0; i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];

		if (interface->balanced && strcmp(interface->link->kind, "veth") == 0)
			log_warning(
				"%s is a veth, where XDP works only if its peer has \"ethtool -K PEER tx off gro on\"",
				interface->link->name);
		else if (interface->balanced && !interface->ethernet)
			log_warning("%s is not Ethernet, so it is served at tc, not at XDP",
				    interface->link->name);
	}
}

void preflight_warn(const struct config *config, const struct network *network)
{
	unsigned int warnings = 0;
	bool full_nat = false;

	for (size_t i = 0; i < config->service_count; i++) {
		full_nat |= config->services[i].forward == LB_FORWARD_FULLNAT;
		if (warnings < WARNINGS_MAX)
			warnings += warn_of_return_path(&config->services[i],
							&network->service_routes[i], network);
	}
	warn_of_forwarding(config, network, AF_INET);
	warn_of_forwarding(config, network, AF_INET6);
	if (config->hook == HOOK_XDP)
		warn_of_xdp(network);
	if (full_nat && network->shares_ports)
		log_warning(
			"this host keeps ports %u to %u for its own connections, so full NAT must share them and may clash: narrow net.ipv4.ip_local_port_range",
			network->ephemeral_ports.first,
			network->ephemeral_ports.first + network->ephemeral_ports.count - 1);
}
