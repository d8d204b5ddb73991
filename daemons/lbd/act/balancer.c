// SPDX-License-Identifier: BSD-2-Clause
#include "act/balancer.h"

#include "act/coexist.h"
#include "act/map_sync.h"
#include "decide/preflight.h"
#include "common/text.h"

static void sync_routes(struct balancer *balancer, struct error *fault)
{
	const struct network *network = balancer->network;

	/* See lb_fib_lookup(). */
	if (network->needs_loopback[0])
		balancer->network_stale |=
			link_forward_ipv4(links_by_index(&network->links, LB_LOOPBACK_IFINDEX),
					  fault) < 0;
	balancer->network_stale |=
		vip_routes_sync(balancer->registry, balancer->config, network, fault) < 0;
	balancer->registry->routes_stale = false;
}

void balancer_update_weights(struct balancer *balancer)
{
	int result = map_sync_weights(balancer->registry, units_now_ns());
	struct error ignored; /* balancer_reconcile() tries again, and reports */

	if (result < 0)
		log_error("cannot put the weights in force: %s", strerror(-result));
	if (balancer->registry->routes_stale && balancer->config->route_table)
		sync_routes(balancer, &ignored);
}

/* Brings the tables in line with the config in force. After a failure it is tried again. */
static void sync_tables(struct balancer *balancer, struct error *fault)
{
	int result = backend_probes_sync(&balancer->probes, balancer->registry);

	map_sync_paths(balancer->registry, balancer->config, balancer->network);
	result = map_sync_settings(balancer->registry, balancer->config) ?: result;
	result = map_sync_weights(balancer->registry, units_now_ns()) ?: result;
	result = map_sync_endpoints(balancer->registry) ?: result;
	balancer->tables_stale = result < 0;
	/* Half of the prefixes could deny anyone. */
	balancer->gc.rechecks = balancer->config->rule_count && !result
					? balancer->datapath->tables.state->bucket_count
					: 0;
	if (result < 0)
		error_format_errno(fault, result, "cannot fill the datapath's tables");
}

struct network *balancer_observe(struct balancer *balancer, const struct config *config,
				 struct error *error)
{
	struct network *network = network_observe(config, balancer->tun.device.ifindex, error);

	if (network && network->needs_tun && !balancer->tun.wanted) {
		network_free(network);
		vip_tun_ensure(&balancer->tun, error);
		network = network_observe(config, balancer->tun.device.ifindex, error);
	}
	if (network && balancer->firewall.claims)
		network_claim(network, config);
	return network;
}

static void follow_network(struct balancer *balancer, struct error *fault)
{
	struct network *network = balancer_observe(balancer, balancer->config, fault);

	if (!network)
		return;
	network_free(balancer->network);
	balancer->network = network;
	balancer->network_stale = false;
	balancer->firewall.stale = true;
	hooks_forget_deleted(balancer->hooks, network);
	map_sync_paths(balancer->registry, balancer->config, network);
	sync_routes(balancer, fault);
}

void balancer_reconcile(void *context)
{
	struct balancer *balancer = context;
	struct error fault = {};

	if (balancer->tun.wanted)
		balancer->network_stale |= vip_tun_ensure(&balancer->tun, &fault);
	if (balancer->upcalls)
		upcalls_repair(balancer->upcalls, &fault);
	if (balancer->network_stale)
		follow_network(balancer, &fault);
	if (balancer->firewall.stale)
		firewall_sync(&balancer->firewall, balancer->config, balancer->network, &fault);
	if (balancer->tables_stale)
		sync_tables(balancer, &fault);
	preflight_check_loopback(balancer->network, &fault);
	hooks_attach(balancer->hooks, balancer->datapath, balancer->network,
		     balancer->first_interfaces, &fault);
	/* The flows of a removed backend may need hooks that the config no longer does. */
	if (!registry_has_removed(balancer->registry))
		hooks_detach(balancer->hooks, balancer->network, &fault);
	daemon_set_fault(balancer->daemon, &fault);
}

static void follow_firewall(struct balancer *balancer)
{
	if (balancer->config->firewall == FIREWALL_OBEY && firewall_survey(&balancer->firewall)) {
		balancer->network_stale = true;
		balancer_reconcile(balancer);
	}
}

static void on_ruleset_change(void *context)
{
	struct balancer *balancer = context;
	struct error ignored; /* balancer_reconcile() tries again, and reports */

	if (firewall_notice(&balancer->firewall))
		firewall_sync(&balancer->firewall, balancer->config, balancer->network, &ignored);
	follow_firewall(balancer);
}

int balancer_watch_firewall(struct balancer *balancer, struct error *error)
{
	struct firewall *firewall = &balancer->firewall;

	if (!firewall->monitor &&
	    (firewall_open(firewall, error) < 0 ||
	     daemon_on_readable(balancer->daemon, netlink_fd(firewall->monitor), on_ruleset_change,
				error) < 0))
		return -EIO;
	balancer->network_stale |= firewall_survey(firewall);
	return 0;
}

void balancer_tick(void *context)
{
	struct balancer *balancer = context;

	follow_firewall(balancer);
	firewall_count_drops(balancer->registry);
	if (balancer->registry->weights_stale)
		balancer_update_weights(balancer);
	backend_probes_report(balancer->registry);
	if (flow_gc_step(&balancer->gc, balancer->registry, lb_now_exact()) &&
	    registry_end_pass(balancer->registry))
		balancer->tables_stale = true;
}

/* Without it only the hybrid datapath and disorderly or oversized fragments go unserved. */
static int start_upcalls(struct balancer *balancer, const struct config *config,
			 struct error *error)
{
	bool hybrid = config->datapath == DATAPATH_HYBRID, udp = false;

	for (size_t i = 0; i < config->service_count; i++)
		udp |= config->services[i].protocol == IPPROTO_UDP;
	if (balancer->upcalls || (!hybrid && !udp))
		return 0;
	balancer->upcalls = upcalls_start(balancer->datapath, error);
	if (!balancer->upcalls && hybrid)
		return -EIO;
	if (!balancer->upcalls)
		log_warning("%s; fragments that come out of order will be lost", error->text);
	return 0;
}

int balancer_apply(struct balancer *balancer, struct config **config, struct network **network,
		   struct error *error)
{
	struct error fault = {};

	if (start_upcalls(balancer, *config, error) < 0 ||
	    registry_reserve(balancer->registry, *config, error) < 0 ||
	    hooks_attach(balancer->hooks, balancer->datapath, *network,
			 balancer->config ? balancer->first_interfaces : NULL, error) < 0 ||
	    firewall_sync(&balancer->firewall, *config, *network, error) < 0)
		return -EIO;
	for (size_t i = 0; !balancer->config && i < (*network)->links.count; i++) {
		if ((*network)->interfaces[i].balanced)
			text_append(balancer->first_interfaces, sizeof(balancer->first_interfaces),
				    "%s ", (*network)->links.items[i].name);
	}
	preflight_warn(*config, *network, log_message);
	coexist_sync(balancer->datapath, *config, *network);
	registry_commit(balancer->registry, *config, units_now_ns());
	config_free(balancer->config);
	network_free(balancer->network);
	balancer->config = TAKE(*config);
	balancer->network = TAKE(*network);
	sync_tables(balancer, &fault);
	sync_routes(balancer, &fault);
	/* Only now is the whole way there, for services that have been serving without it. */
	balancer->datapath->tables.state->obeys = balancer->config->firewall == FIREWALL_OBEY;
	if (balancer->config->firewall == FIREWALL_OBEY)
		balancer->network_stale |= firewall_survey(&balancer->firewall);
	daemon_set_fault(balancer->daemon, &fault);
	return 0;
}
