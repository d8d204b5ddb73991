// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "act/vip_routes.h"
#include "observe/coexist.h"
#include "act/upcalls.h"
#include "act/hooks.h"
#include "decide/preflight.h"
#include "act/map_sync.h"
#include "report/warnings.h"
#include "common/daemon/lock.h"
#include "common/daemon/privilege.h"
#include "common/net/route.h"
#include "common/text.h"

#define TICK_NS (100 * NS_PER_MS)
#define UPKEEP_NS NS_PER_S
#define COUNTER_WATCH_NS (5 * NS_PER_S)

#define PRIVILEGES_NEEDED                                                         \
	(PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_NET_RAW) | PRIVILEGE(CAP_BPF) | \
	 PRIVILEGE(CAP_PERFMON))
/*
 * Enough for a reload to read its files, attach elsewhere, start the upcalls and move the metrics.
 */
#define PRIVILEGES_KEPT                                                           \
	(PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_BPF) | PRIVILEGE(CAP_PERFMON) | \
	 PRIVILEGE(CAP_NET_BIND_SERVICE) | PRIVILEGE(CAP_DAC_OVERRIDE))

static int announce(struct balancer *balancer, struct error *error)
{
	return vip_routes_sync(balancer->registry, balancer->config, balancer->network, error);
}

void balancer_update_weights(struct balancer *balancer)
{
	int result = map_sync_weights(balancer->registry, units_now_ns());
	uint64_t digest = 0;
	struct error error;

	if (result < 0)
		log_error("cannot put the weights in force: %s", strerror(-result));
	REGISTRY_FOR_SERVICES(balancer->registry, service)
		digest = lb_mix(digest + 1 + service->available);
	if (digest != balancer->availability_digest && balancer->config->route_table &&
	    announce(balancer, &error) < 0)
		balancer->network_stale = true; /* which tries again, and reports */
	balancer->availability_digest = digest;
}

/* Brings the tables in line with the config in force. After a failure it is tried again. */
static int publish_config(struct balancer *balancer, struct error *error)
{
	int result = backend_probes_sync(&balancer->watch, balancer->registry);

	map_sync_paths(balancer->registry, balancer->config, balancer->network);
	result = map_sync_settings(balancer->registry, balancer->config) ?: result;
	result = map_sync_weights(balancer->registry, units_now_ns()) ?: result;
	result = map_sync_endpoints(balancer->registry) ?: result;
	balancer->tables_stale = result < 0;
	return result < 0 ? error_errno(error, result, "cannot fill the datapath's tables") : 0;
}

/* Makes the outlet once the network shows a need for it. Services work for other hosts without. */
static struct network *observe(struct balancer *balancer, const struct config *config,
			       struct error *error)
{
	struct network *network = network_observe(config, balancer->vip_tun.ifindex, error);

	if (!network || !network->needs_tun || balancer->tun_wanted)
		return network;
	network_free(network);
	balancer->tun_wanted = true;
	balancer->tun_made = vip_tun_ensure(&balancer->vip_tun, error) >= 0;
	if (!balancer->tun_made)
		log_warning("%s; this host can reach a service only if it has a route to it",
			    error->text);
	return network_observe(config, balancer->vip_tun.ifindex, error);
}

static int follow_network(struct balancer *balancer, struct error *error)
{
	struct network *network = observe(balancer, balancer->config, error);

	if (!network)
		return -EIO;
	network_free(balancer->network);
	balancer->network = network;
	hooks_forget_deleted(balancer->hooks, network);
	map_sync_paths(balancer->registry, balancer->config, network);

	int result = announce(balancer, error);

	balancer->network_stale = result < 0;
	return result;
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

/* An outlet that could never be made has had its warning, and is no fault. */
static void renew_tun(struct balancer *balancer, struct error *error)
{
	struct error ignored;

	if (vip_tun_ensure(&balancer->vip_tun, balancer->tun_made ? error : &ignored) <= 0)
		return;
	if (balancer->tun_made)
		log_warning("someone removed or disabled " VIP_TUN_NAME "; it is back");
	balancer->tun_made = true;
	balancer->network_stale = true;
}

static void renew_devices(struct balancer *balancer, struct error *error)
{
	if (balancer->tun_wanted)
		renew_tun(balancer, error);
	if (balancer->upcalls && upcalls_repair(balancer->upcalls, error) > 0)
		log_warning("someone removed or disabled the tap; it is back");
}

static void on_upkeep(void *context)
{
	struct balancer *balancer = context;
	struct error error = {};

	renew_devices(balancer, &error);
	if (balancer->network_stale)
		follow_network(balancer, &error);
	if (balancer->tables_stale)
		publish_config(balancer, &error);
	hooks_attach(balancer->hooks, balancer->datapath, balancer->network, false, &error);
	/* The flows of a removed backend may need hooks that the config no longer does. */
	if (!registry_has_removed(balancer->registry))
		hooks_detach(balancer->hooks, balancer->network, &error);
	daemon_set_fault(balancer->daemon, &error);
}

static void on_tick(void *context)
{
	struct balancer *balancer = context;

	if (balancer->registry->weights_stale)
		balancer_update_weights(balancer);
	backend_probes_report(balancer->registry);
	if (flow_gc_step(&balancer->gc, balancer->registry, lb_now_exact()) &&
	    registry_end_pass(balancer->registry))
		balancer->tables_stale = true;
}

static void on_counter_watch(void *context)
{
	warnings_from_counters(((struct balancer *)context)->registry);
}

static void on_network_change(void *context)
{
	struct balancer *balancer = context;

	netlink_drain(balancer->monitor);
	balancer->network_stale = true;
}

static int open_sockets(struct balancer *balancer, const struct config *config, struct error *error)
{
	struct daemon_sockets sockets = { config->control, .exclusive = true,
					  .metrics = config->metrics };

	return daemon_listen(balancer->daemon, &sockets, error);
}

/*
 * Puts a checked config and its network in force, and takes both over. After a failure the old ones
 * stay, and the upkeep removes whatever was prepared for the new.
 */
static int apply(struct balancer *balancer, struct config **config, struct network **network,
		 struct error *error)
{
	struct error fault = {};

	if (start_upcalls(balancer, *config, error) < 0 ||
	    registry_reserve(balancer->registry, *config, error) < 0 ||
	    hooks_attach(balancer->hooks, balancer->datapath, *network, !balancer->config, error) <
		    0)
		return -EIO;
	preflight_warn(*config, *network, log_message);
	coexist_inform(balancer->datapath, *config, *network);
	coexist_warn(*config, *network);
	registry_commit(balancer->registry, *config, units_now_ns());
	config_free(balancer->config);
	network_free(balancer->network);
	balancer->config = TAKE(*config);
	balancer->network = TAKE(*network);
	publish_config(balancer, &fault);
	balancer->network_stale |= announce(balancer, &fault) < 0;
	daemon_set_fault(balancer->daemon, &fault);
	return 0;
}

static int check_reloadable(const struct balancer *balancer, const struct config *config,
			    struct error *error)
{
	uint32_t capacity = tables_capacity(&balancer->datapath->tables);

	if (config->hook != balancer->config->hook)
		return daemon_needs_restart("hook", error);
	if (config->max_flows > capacity && config->max_flows != balancer->config->max_flows)
		return error_set(
			error, EINVAL,
			"%s: max_flows: the table has room for %u; a larger one needs a stop with on_exit = detach",
			config->path, capacity);
	return 0;
}

int balancer_reload(void *context, struct error *error)
{
	struct balancer *balancer = context;
	CLEANUP(config_free) struct config *config = config_load(balancer->path, error);

	if (!config || check_reloadable(balancer, config, error) < 0 ||
	    open_sockets(balancer, config, error) < 0)
		return -EINVAL;

	CLEANUP(network_free) struct network *network = observe(balancer, config, error);

	if (!network || preflight_check(config, network, error) < 0)
		return -EINVAL;
	return apply(balancer, &config, &network, error);
}

static int start_events(struct balancer *balancer, struct error *error)
{
	struct daemon *daemon = balancer->daemon;

	balancer->watch.base = daemon_base(daemon);
	balancer->monitor = route_monitor(error);
	if (!balancer->monitor ||
	    daemon_on_readable(daemon, netlink_fd(balancer->monitor), on_network_change, error) <
		    0 ||
	    daemon_every(daemon, TICK_NS, on_tick, error) < 0 ||
	    daemon_every(daemon, UPKEEP_NS, on_upkeep, error) < 0)
		return -EIO;
	return daemon_every(daemon, COUNTER_WATCH_NS, on_counter_watch, error);
}

/* All that needs more privilege than the daemon keeps. */
static int start_datapath(struct balancer *balancer, const struct config *config,
			  const struct network *network, struct error *error)
{
	uint32_t earlier;

	balancer->hooks = hooks_adopt(network, &earlier, error);
	if (!balancer->hooks)
		return -EIO;
	balancer->adopted = earlier;
	balancer->datapath =
		datapath_load(config->max_flows, config->hook == HOOK_XDP, earlier, error);
	if (!balancer->datapath ||
	    hooks_take_over(balancer->hooks, balancer->datapath, network, error) < 0)
		return -EIO;
	balancer->registry = registry_new(&balancer->datapath->tables, error);
	balancer->gc.rst = tcp_rst_open();
	return balancer->registry ? privilege_keep_only(PRIVILEGES_KEPT, error) : -ENOMEM;
}

static void greet(const struct balancer *balancer)
{
	const struct config *config = balancer->config;
	uint32_t capacity = tables_capacity(&balancer->datapath->tables);
	char names[512] = "";

	for (size_t i = 0; i < balancer->network->links.count; i++) {
		const struct interface *interface = &balancer->network->interfaces[i];

		if (interface->balanced)
			text_append(names, sizeof(names), "%s%s", *names ? ", " : "",
				    interface->link->name);
	}
	if (balancer->adopted)
		log_info("took over %lld established flows from an earlier lbd",
			 (long long)balancer->datapath->tables.state->established);
	if (config->max_flows > capacity)
		log_warning(
			"their table has room for %u flows, not for max_flows: a larger one needs \"lbd detach\" before the start",
			capacity);
	log_info("balancing %zu service%s on %s, at %s", config->service_count,
		 config->service_count == 1 ? "" : "s", names, hook_names[config->hook]);
	log_info(
		"balanced traffic does not pass netfilter, so ufw and fail2ban do not see it: restrict a service with allow and deny");
}

int balancer_start(void *context, struct daemon *daemon, struct error *error)
{
	struct balancer *balancer = context;
	CLEANUP(config_free) struct config *config = config_load(balancer->path, error);

	balancer->daemon = daemon;
	log_quieten_libbpf();
	if (!config || privilege_require(PRIVILEGES_NEEDED, error) < 0 ||
	    open_sockets(balancer, config, error) < 0 || start_events(balancer, error) < 0)
		return -EINVAL;

	CLEANUP(network_free) struct network *network = observe(balancer, config, error);

	if (!network || preflight_check(config, network, error) < 0 ||
	    start_datapath(balancer, config, network, error) < 0 ||
	    apply(balancer, &config, &network, error) < 0)
		return -EINVAL;
	greet(balancer);
	return 0;
}

/* Routers go on sending until they hear of the withdrawal, so forwarding outlasts the routes. */
static int withdraw(struct vnf_hooks *hooks, uint64_t delay_ns, struct error *error)
{
	int withdrawn = vip_routes_clear(error);

	if (withdrawn > 0 && delay_ns) {
		struct timespec left = { delay_ns / NS_PER_S, delay_ns % NS_PER_S };

		log_info("routes withdrawn; forwarding for %s more", units_duration(delay_ns).text);
		while (nanosleep(&left, &left) < 0 && errno == EINTR)
			;
	}
	return hooks_detach(hooks, NULL, error) ?: MIN(withdrawn, 0);
}

/* A start that failed removes what it attached, unless that carries an earlier lbd's flows. */
int balancer_stop(void *context, enum daemon_end end, struct error *error)
{
	struct balancer *balancer = context;
	const struct config *config = balancer->config;
	bool keeps = config ? config->on_exit == ON_EXIT_KEEP || end == DAEMON_RESTARTING
			    : balancer->adopted;
	int result = 0;

	if (config && keeps)
		log_info("the kernel goes on forwarding; \"lbd detach\" ends that");
	if (balancer->datapath && !keeps)
		result = withdraw(balancer->hooks, config ? config->withdraw_delay_ns : 0, error);
	upcalls_stop(balancer->upcalls);
	backend_probes_clear(&balancer->watch, balancer->registry);
	close_cleanup(&balancer->vip_tun.fd);
	tcp_rst_close(&balancer->gc.rst);
	registry_free(balancer->registry);
	datapath_free(balancer->datapath);
	vnf_hooks_free(balancer->hooks);
	netlink_close(balancer->monitor);
	network_free(balancer->network);
	config_free(balancer->config);
	return result;
}

struct balancer balancer_unstarted(const char *config_path)
{
	return (struct balancer){ .path = config_path,
				  .vip_tun = vip_tun_unmade(),
				  .gc.rst = { -1, -1 } };
}

int balancer_detach(void)
{
	struct error error;

	log_quieten_libbpf();
	if (privilege_require(PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_SYS_ADMIN), &error) < 0)
		return log_failure(&error);

	CLEANUP(lock_release) struct lock *lock = lock_take("lbd", &error);
	CLEANUP(network_free)
	struct network *network = lock ? network_observe(NULL, 0, &error) : NULL;
	uint32_t earlier = 0;
	CLEANUP(vnf_hooks_free)
	struct vnf_hooks *hooks = network ? hooks_adopt(network, &earlier, &error) : NULL;

	if (!hooks || withdraw(hooks, 0, &error) < 0)
		return log_failure(&error);
	puts(earlier ? "detached" : "nothing was attached");
	return EXIT_SUCCESS;
}
