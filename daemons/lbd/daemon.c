// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "decide/preflight.h"
#include "report/warnings.h"
#include "common/daemon/privilege.h"
#include "common/net/route.h"
#include "common/text.h"

#define TICK_NS (100 * NS_PER_MS)
#define RECONCILE_NS NS_PER_S
#define WARNINGS_NS (5 * NS_PER_S)

#define PRIVILEGES_NEEDED                                                         \
	(PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_NET_RAW) | PRIVILEGE(CAP_BPF) | \
	 PRIVILEGE(CAP_PERFMON))
/*
 * Enough for a reload to read its files, attach elsewhere, start the upcalls and move the metrics.
 */
#define PRIVILEGES_KEPT                                                           \
	(PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_BPF) | PRIVILEGE(CAP_PERFMON) | \
	 PRIVILEGE(CAP_NET_BIND_SERVICE) | PRIVILEGE(CAP_DAC_OVERRIDE))

static void on_warnings_due(void *context)
{
	warnings_from_counters(((struct balancer *)context)->registry);
}

static void on_network_change(void *context)
{
	struct balancer *balancer = context;

	netlink_drain(balancer->monitor);
	balancer->network_stale = true;
}

static void on_link_change(void *context)
{
	struct balancer *balancer = context;

	netlink_drain(balancer->link_monitor);
	on_network_change(balancer);
	balancer_hurry(balancer);
}

static void on_filter_change(void *context)
{
	struct balancer *balancer = context;

	if (netlink_drain(balancer->filter_monitor))
		balancer_hurry(balancer);
}

/* The groups end with 0. */
static int watch(struct daemon *daemon, struct netlink **monitor, const int *groups,
		 daemon_handler *handler, struct error *error)
{
	*monitor = netlink_open(NETLINK_ROUTE, error);
	if (!*monitor)
		return -EIO;
	for (; *groups; groups++) {
		if (netlink_error(*monitor, error, netlink_join(*monitor, *groups),
				  "cannot watch links and filters"))
			return -EIO;
	}
	return daemon_on_readable(daemon, netlink_fd(*monitor), handler, error);
}

static int check_reloadable(const struct balancer *balancer, const struct config *config,
			    struct error *error)
{
	return config->hook != balancer->config->hook ? daemon_needs_restart("hook", error) : 0;
}

static int start_events(struct balancer *balancer, struct error *error)
{
	static const int links[] = { RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR, 0 };
	static const int filters[] = { RTNLGRP_TC, 0 };
	struct daemon *daemon = balancer->daemon;

	balancer->probes.base = daemon_base(daemon);
	balancer->monitor = route_monitor(error);
	if (!balancer->monitor ||
	    daemon_on_readable(daemon, netlink_fd(balancer->monitor), on_network_change, error) <
		    0 ||
	    watch(daemon, &balancer->link_monitor, links, on_link_change, error) < 0 ||
	    watch(daemon, &balancer->filter_monitor, filters, on_filter_change, error) < 0 ||
	    daemon_every(daemon, TICK_NS, balancer_tick, error) < 0 ||
	    daemon_every(daemon, RECONCILE_NS, balancer_reconcile, error) < 0)
		return -EIO;
	return daemon_every(daemon, WARNINGS_NS, on_warnings_due, error);
}

/* The backends depend on whether there is an earlier datapath, and the network on the backends. */
static int start_pool(struct balancer *balancer, const struct config *config, uint32_t *earlier,
		      struct error *error)
{
	CLEANUP(network_free) struct network *links = network_observe(NULL, 0, error);

	balancer->hooks = links ? hooks_adopt(links, earlier, error) : NULL;
	if (!balancer->hooks || pool_start(&balancer->pool, config, *earlier, error) < 0)
		return -EIO;
	return daemon_on_readable(balancer->daemon, resolver_fd(balancer->pool.resolver),
				  balancer_follow_names, error);
}

/* All that needs more privilege than the daemon keeps. */
static int start_datapath(struct balancer *balancer, const struct config *config,
			  const struct network *network, uint32_t earlier, struct error *error)
{
	balancer->datapath =
		datapath_load(config->max_flows, config->hook == HOOK_XDP, earlier, error);
	if (!balancer->datapath ||
	    hooks_take_over(balancer->hooks, balancer->datapath, network, error) < 0)
		return -EIO;
	datapath_migrate(balancer->datapath);
	firewall_start(&balancer->firewall, balancer->datapath);
	balancer->registry = registry_new(&balancer->datapath->tables, error);
	if (!balancer->registry)
		return -ENOMEM;
	balancer->gc.rst = tcp_rst_open();
	balancer->gc.ended = sync_flow_ended;
	balancer->gc.context = &balancer->sync;
	return privilege_keep_only(PRIVILEGES_KEPT, error);
}

static void log_startup(const struct balancer *balancer)
{
	const struct config *config = balancer->config;
	char names[512] = "";

	for (size_t i = 0; i < balancer->network->links.count; i++) {
		const struct interface *interface = &balancer->network->interfaces[i];

		if (interface->balanced && !interface->replies_only)
			text_append(names, sizeof(names), "%s%s", *names ? ", " : "",
				    interface->link->name);
	}
	if (balancer->datapath->adopted)
		log_info("took over %lld established flows from an earlier lbd",
			 (long long)balancer->datapath->tables.state->established);
	log_info("balancing %zu service%s on %s, at %s", config->service_count,
		 config->service_count == 1 ? "" : "s", names, hook_names[config->hook]);
	if (config->firewall == FIREWALL_BYPASS)
		log_info("firewall = bypass: the host's firewall does not see balanced traffic");
}

static int put_in_force(struct balancer *balancer, struct config **config, uint32_t earlier,
			struct error *error)
{
	struct pool_sources sources = pool_sources(&balancer->pool, balancer->registry);
	CLEAR(pool_plan_clear) struct pool_plan plan = {};
	bool first = !balancer->config;

	balancer->pool.stale = true; /* after a failure, the resolver has names to forget */
	if (pool_plan_make(&plan, *config, &sources, error) < 0)
		return -EINVAL;
	pool_plan_swap(&plan, *config);

	CLEANUP(network_free) struct network *network = balancer_observe(balancer, *config, error);

	if (!network || preflight_check(*config, network, error) < 0 ||
	    (first && start_datapath(balancer, *config, network, earlier, error) < 0) ||
	    balancer_apply(balancer, config, &network, error) < 0)
		return -EINVAL;
	pool_accept(&balancer->pool, &plan, sources.edits);
	balancer->pool_fault = (struct error){};
	if (!first)
		resolver_configure(balancer->pool.resolver, balancer->config);
	return 0;
}

/* The first one is the start. */
int balancer_reload(void *context, struct error *error)
{
	struct balancer *balancer = context;
	CLEANUP(config_free) struct config *config = config_load(balancer->path, error);
	bool first = !balancer->config;

	if (!config)
		return -EINVAL;

	struct daemon_sockets sockets = { config->control, .exclusive = true,
					  .metrics = config->metrics };
	int result = first ? privilege_require(PRIVILEGES_NEEDED, error)
			   : check_reloadable(balancer, config, error);

	if (result < 0 || daemon_listen(balancer->daemon, &sockets, error) < 0 ||
	    (config->firewall == FIREWALL_OBEY && balancer_watch_firewall(balancer, error) < 0))
		return -EINVAL;

	uint32_t earlier = 0;

	if (backend_probes_prepare(&balancer->probes, config, error) < 0 ||
	    (first && start_pool(balancer, config, &earlier, error) < 0))
		return -EINVAL;
	return put_in_force(balancer, &config, earlier, error);
}

int balancer_start(void *context, struct daemon *daemon, struct error *error)
{
	struct balancer *balancer = context;

	balancer->daemon = daemon;
	log_quieten_libbpf();
	if (start_events(balancer, error) < 0 || balancer_reload(balancer, error) < 0)
		return -EINVAL;
	log_startup(balancer);
	return 0;
}

/* Routers go on sending until they hear of the withdrawal, so forwarding outlasts the routes. */
static int withdraw(struct vnf_hooks *hooks, struct sync *sync, uint64_t delay_ns,
		    struct error *error)
{
	int withdrawn = vip_routes_withdraw(error);

	if (withdrawn > 0 && delay_ns) {
		log_info("routes withdrawn; forwarding for %s more", units_duration(delay_ns).text);
		sync_linger(sync, delay_ns);
	}

	/* In this order, since the datapath guards the claimed addresses. */
	int result = vip_routes_clear(error);

	result = hooks_detach(hooks, NULL, error) ?: result;
	result = nftables_remove(error) ?: result;
	return result ?: MIN(withdrawn, 0);
}

/* A start that failed removes what it attached, unless that carries an earlier lbd's flows. */
int balancer_stop(void *context, enum daemon_end end, struct error *error)
{
	struct balancer *balancer = context;
	const struct config *config = balancer->config;
	bool keeps = config ? config->on_exit == ON_EXIT_KEEP || end == DAEMON_RESTARTING
			    : balancer->datapath && balancer->datapath->adopted;
	int result = 0;

	if (config && keeps)
		log_info("the kernel goes on forwarding; \"lbd detach\" ends that");
	if (balancer->datapath && !keeps)
		result = withdraw(balancer->hooks, balancer->sync,
				  config ? config->withdraw_delay_ns : 0, error);
	pool_stop(&balancer->pool, !balancer->datapath || keeps);
	sync_stop(balancer->sync);
	firewall_close(&balancer->firewall);
	upcalls_stop(balancer->upcalls);
	if (balancer->registry) {
		backend_probes_clear(&balancer->probes, balancer->registry);
		tcp_rst_close(&balancer->gc.rst);
		flow_log_drain(&balancer->gc.log, balancer->registry);
		flow_log_close(&balancer->gc.log);
	}
	backend_probes_finish(&balancer->probes);
	if (balancer->tun.wanted)
		close_cleanup(&balancer->tun.device.fd);
	registry_free(balancer->registry);
	datapath_free(balancer->datapath);
	vnf_hooks_free(balancer->hooks);
	netlink_close(balancer->monitor);
	netlink_close(balancer->link_monitor);
	netlink_close(balancer->filter_monitor);
	network_free(balancer->network);
	config_free(balancer->config);
	return result;
}

int balancer_detach(void)
{
	struct error error;

	log_quieten_libbpf();
	if (privilege_require(PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_SYS_ADMIN), &error) < 0)
		return log_failure(&error);

	CLEANUP(close) int lock = daemon_lock("lbd", &error);
	CLEANUP(network_free)
	struct network *network = lock >= 0 ? network_observe(NULL, 0, &error) : NULL;
	uint32_t earlier = 0;
	CLEANUP(vnf_hooks_free)
	struct vnf_hooks *hooks = network ? hooks_adopt(network, &earlier, &error) : NULL;

	if (!hooks || withdraw(hooks, NULL, 0, &error) < 0)
		return log_failure(&error);
	puts(earlier ? "detached" : "nothing was attached");
	return EXIT_SUCCESS;
}
