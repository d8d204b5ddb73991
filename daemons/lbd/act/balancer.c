// SPDX-License-Identifier: BSD-2-Clause
#include "act/balancer.h"

#include "act/coexist.h"
#include "act/endpoints.h"
#include "act/extents.h"
#include "act/ipvs_import.h"
#include "act/map_sync.h"
#include "act/obstacles.h"
#include "act/published.h"
#include "act/relays.h"
#include "act/silence.h"
#include "decide/preflight.h"
#include "common/array.h"
#include "common/text.h"

/* Links and backends may come and go all the time. Following them at once takes at most this part
 * of ours. */
#define HURRY_SHARE 10

static void sync_routes(struct balancer *balancer, struct error *fault)
{
	balancer->network_stale |=
		vip_routes_sync(balancer->registry, balancer->config, balancer->network, fault) < 0;
	balancer->registry->routes_stale = false;
}

static void follow_relays(struct balancer *balancer)
{
	if (relays_find(balancer->registry, balancer->config, balancer->network))
		balancer->tables_stale |=
			endpoints_sync(balancer->registry, balancer->config, balancer->network) < 0;
}

void balancer_update_weights(struct balancer *balancer)
{
	follow_relays(balancer);

	int result = map_sync_weights(balancer->registry, units_now_ns());
	struct error ignored; /* balancer_reconcile() tries again, and reports */

	if (result < 0)
		log_error("cannot put the weights in force: %s", strerror(-result));
	if (balancer->registry->routes_stale && balancer->config->route_table)
		sync_routes(balancer, &ignored);
}

static void sync_paths(struct balancer *balancer)
{
	map_sync_paths(balancer->registry, balancer->config, balancer->network);
	backend_probes_set_paths(balancer->registry, balancer->config, balancer->network);
	obstacles_of_backends(balancer->registry, balancer->config, balancer->network);
}

/* Readies the backends of a config just committed. The datapath goes on with the old meanwhile. */
static void prove_backends(struct balancer *balancer)
{
	backend_probes_sync(&balancer->probes, balancer->registry);
	sync_paths(balancer);
	backend_probes_prove(&balancer->probes, balancer->registry, balancer->config,
			     balancer->network);
	obstacles_of_services(balancer->registry, balancer->network, units_now_ns());
}

/* IPVS on this host goes on accepting connections until the datapath has its endpoints. */
static int sync_endpoints(struct balancer *balancer)
{
	if (balancer->serving || balancer->datapath->adopted)
		return endpoints_sync(balancer->registry, balancer->config, balancer->network);
	balancer->serving = true;
	ipvs_import_own(balancer->registry, balancer->sync, balancer->datapath);

	int result = endpoints_sync(balancer->registry, balancer->config, balancer->network);
	uint64_t count = ipvs_import_own(balancer->registry, balancer->sync, balancer->datapath);

	if (count)
		log_info("took over %llu entries from IPVS", (unsigned long long)count);
	return result;
}

/* Brings the tables in line with the config in force. After a failure it is tried again. */
static void sync_tables(struct balancer *balancer, struct error *fault)
{
	int result = backend_probes_sync(&balancer->probes, balancer->registry);

	sync_paths(balancer);
	relays_find(balancer->registry, balancer->config, balancer->network);
	result = map_sync_settings(balancer->registry, balancer->config) ?: result;
	result = map_sync_weights(balancer->registry, units_now_ns()) ?: result;
	result = sync_endpoints(balancer) ?: result;
	balancer->tables_stale = result < 0;
	/* Half of the prefixes could deny anyone. */
	balancer->gc.rechecks = balancer->config->rule_count && !result
					? tables_bucket_count(&balancer->datapath->tables)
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
		network_claim(network);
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
	sync_paths(balancer);
	balancer->tables_stale |= endpoints_are_stale(balancer->registry, network);
	sync_routes(balancer, fault);
}

/* For a config whose backends have changed. A `fault` is tried again, and a failure changes
 * nothing. */
static int commit_backends(struct balancer *balancer, struct error *fault, struct error *error)
{
	struct config *config = balancer->config;
	CLEANUP(network_free) struct network *network = balancer_observe(balancer, config, error);

	if (!network || registry_reserve(balancer->registry, config, error) < 0)
		return -EIO;
	network_free(balancer->network);
	balancer->network = TAKE(network);
	hooks_attach(balancer->hooks, balancer->datapath, balancer->network,
		     balancer->first_interfaces, fault);
	firewall_sync(&balancer->firewall, config, balancer->network, fault);
	registry_commit(balancer->registry, config, units_now_ns());
	return 0;
}

static void follow_published(struct balancer *balancer, bool waits, struct error *fault)
{
	if (!published_follow(balancer->config, balancer->network, balancer->registry))
		return;
	if (commit_backends(balancer, fault, fault) < 0) {
		published_revert(balancer->config);
		return;
	}
	if (waits)
		prove_backends(balancer);
	sync_tables(balancer, fault);
}

/* Of a plan that has been swapped into the config. */
static bool fills_empty_service(const struct pool_plan *plan)
{
	ARRAY_FOREACH(change, plan->changes, plan->change_count) {
		if (!change->backends.count)
			return true;
	}
	return false;
}

static int commit_plan(struct balancer *balancer, struct pool_plan *plan, struct error *error)
{
	struct error ignored; /* balancer_reconcile() tries again, and reports */

	pool_plan_swap(plan, balancer->config);
	if (commit_backends(balancer, &ignored, error) < 0) {
		pool_plan_swap(plan, balancer->config);
		return -EIO;
	}
	pool_log_changes(plan, balancer->config);
	if (fills_empty_service(plan)) {
		preflight_warn(balancer->config, balancer->network, log_message);
		coexist_sync(balancer->datapath, balancer->config, balancer->network);
	}
	sync_tables(balancer, &ignored);
	follow_published(balancer, false, &ignored);
	sync_routes(balancer, &ignored);
	return 0;
}

int balancer_set_backends(struct balancer *balancer, const json_t *edits,
			  const struct service_config *abrupt, struct error *error)
{
	struct pool_sources sources = pool_sources(&balancer->pool, balancer->registry);
	CLEAR(pool_plan_clear) struct pool_plan plan = {};

	sources.edits = edits;
	sources.abrupt = abrupt;
	balancer->pool.stale = true; /* after a failure, the resolver has names to forget */
	if (pool_plan_make(&plan, balancer->config, &sources, error) < 0 ||
	    (plan.change_count && commit_plan(balancer, &plan, error) < 0))
		return -EIO;
	pool_accept(&balancer->pool, &plan, edits);
	balancer->pool.stale |= resolver_step(balancer->pool.resolver);
	balancer->pool_fault = (struct error){};
	return 0;
}

void balancer_follow_names(void *context)
{
	struct balancer *balancer = context;
	struct pool *pool = &balancer->pool;
	uint64_t start_ns = units_now_ns();

	pool->stale |= resolver_step(pool->resolver);
	if (!pool->stale || start_ns < balancer->next_plan_ns)
		return;
	if (balancer_set_backends(balancer, pool->edits, NULL, &balancer->pool_fault) < 0) {
		error_format_prefix(&balancer->pool_fault, "cannot follow DNS");
		balancer->next_plan_ns = start_ns + NS_PER_S;
	} else {
		balancer->next_plan_ns =
			start_ns + MIN(HURRY_SHARE * (units_now_ns() - start_ns), NS_PER_S);
	}
}

void balancer_reconcile(void *context)
{
	struct balancer *balancer = context;
	struct error fault = balancer->pool_fault;

	backend_probes_prepare(&balancer->probes, balancer->config, &fault);
	if (balancer->tun.wanted)
		balancer->network_stale |= vip_tun_ensure(&balancer->tun, &fault);
	if (balancer->upcalls)
		upcalls_repair(balancer->upcalls, &fault);
	if (balancer->network_stale)
		follow_network(balancer, &fault);
	if (balancer->firewall.stale)
		firewall_sync(&balancer->firewall, balancer->config, balancer->network, &fault);
	firewall_check(&balancer->firewall, balancer->config, &fault);
	if (balancer->tables_stale)
		sync_tables(balancer, &fault);
	preflight_check_loopback(balancer->network, &fault);
	hooks_attach(balancer->hooks, balancer->datapath, balancer->network,
		     balancer->first_interfaces, &fault);
	follow_published(balancer, true, &fault);
	follow_relays(balancer);
	obstacles_of_services(balancer->registry, balancer->network, units_now_ns());
	/* The flows of a removed backend may need hooks that the config no longer does. */
	if (!registry_has_removed(balancer->registry))
		hooks_detach(balancer->hooks, balancer->network, &fault);
	daemon_set_fault(balancer->daemon, &fault);
}

void balancer_hurry(struct balancer *balancer)
{
	uint64_t start_ns = units_now_ns();

	balancer->hurried = start_ns < balancer->next_hurry_ns;
	if (balancer->hurried)
		return;
	balancer_reconcile(balancer);
	/* What it did itself is no news. */
	netlink_drain(balancer->filter_monitor);
	balancer->next_hurry_ns = start_ns + HURRY_SHARE * (units_now_ns() - start_ns);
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

	if (balancer->hurried)
		balancer_hurry(balancer);
	follow_firewall(balancer);
	balancer_follow_names(balancer);
	firewall_count_drops(balancer->registry);
	if (balancer->registry->weights_stale)
		balancer_update_weights(balancer);
	silence_watch(balancer->registry, units_now_ns());
	map_sync_backlogs(balancer->registry, units_now_ns());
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
		udp |= config->services[i].udp;
	if (balancer->upcalls || (!hybrid && !udp))
		return 0;
	balancer->upcalls = upcalls_start(balancer->datapath, error);
	if (!balancer->upcalls && hybrid)
		return -EIO;
	if (!balancer->upcalls)
		log_warning("%s; fragments that come out of order will be lost", error->text);
	return 0;
}

/* Published ports can be followed only with the hooks in place, and may call for more. */
static int attach(struct balancer *balancer, struct config *config, struct network **network,
		  struct error *error)
{
	const char *required = balancer->config ? balancer->first_interfaces : NULL;

	if (hooks_attach(balancer->hooks, balancer->datapath, *network, required, error) < 0)
		return -EIO;
	if (!published_follow(config, *network, balancer->registry))
		return 0;
	network_free(*network);
	*network = balancer_observe(balancer, config, error);
	return *network ? hooks_attach(balancer->hooks, balancer->datapath, *network, required,
				       error)
			: -EIO;
}

int balancer_apply(struct balancer *balancer, struct config **config, struct network **network,
		   struct error *error)
{
	struct error fault = {};

	if (start_upcalls(balancer, *config, error) < 0 ||
	    extents_grow(&balancer->datapath->tables, (*config)->max_flows, error) < 0 ||
	    flow_log_configure(&balancer->gc.log, *config, &balancer->datapath->tables, error) <
		    0 ||
	    attach(balancer, *config, network, error) < 0 ||
	    registry_reserve(balancer->registry, *config, error) < 0 ||
	    firewall_sync(&balancer->firewall, *config, *network, error) < 0 ||
	    sync_configure(&balancer->sync, *config, balancer->datapath, balancer->registry,
			   daemon_base(balancer->daemon), error) < 0)
		return -EIO;
	for (size_t i = 0; !balancer->config && i < (*network)->links.count; i++) {
		if ((*network)->interfaces[i].balanced && !(*network)->interfaces[i].spare)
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
	prove_backends(balancer);
	sync_tables(balancer, &fault);
	sync_routes(balancer, &fault);
	/* Only now is the whole way there, for services that have been serving without it. */
	balancer->datapath->tables.state->obeys = balancer->config->firewall == FIREWALL_OBEY;
	if (balancer->config->firewall == FIREWALL_OBEY)
		balancer->network_stale |= firewall_survey(&balancer->firewall);
	daemon_set_fault(balancer->daemon, &fault);
	return 0;
}
