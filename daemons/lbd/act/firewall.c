// SPDX-License-Identifier: BSD-2-Clause
#include "act/firewall.h"

#include "act/fib_device.h"
#include "common/log.h"
#include "common/net/route.h"

#include "lb.skel.h"

#include <linux/netfilter/nfnetlink.h>

#define LEASE_NS (500 * NS_PER_MS)
#define RELOAD_NS (5 * NS_PER_S)
/* A rule set may be huge and change all the time. Reading it takes at most this part of ours. */
#define SURVEY_SHARE 10

int firewall_open(struct firewall *firewall, struct error *error)
{
	CLEANUP(netlink_close) struct netlink *monitor = netlink_open(NETLINK_NETFILTER, error);

	if (!monitor ||
	    netlink_error(monitor, error, netlink_join(monitor, NFNLGRP_NFTABLES), "no events") ||
	    !(firewall->netfilter = netlink_open(NETLINK_NETFILTER, error)))
		return error_prefix(error, EIO,
				    "cannot watch nftables (firewall = bypass does without)");
	firewall->monitor = TAKE(monitor);
	firewall->ipsec_monitor = ipsec_monitor();
	firewall->ipsec_changed = true;
	firewall->changed = true;
	return 0;
}

void firewall_close(struct firewall *firewall)
{
	if (firewall->state)
		firewall->state->unguarded_until = 0;
	nftables_forget(&firewall->tables);
	netlink_close(firewall->netfilter);
	netlink_close(firewall->monitor);
	netlink_close(firewall->ipsec_monitor);
	free(firewall->causes.ipsec.items);
	slow_way_clear(&firewall->slow_way);
}

void firewall_start(struct firewall *firewall, const struct datapath *datapath)
{
	firewall->state = datapath->tables.state;
	firewall->slow_fd = bpf_map__fd(datapath->skeleton->maps.lb_slow);
	firewall->state->obeys |= !datapath->adopted;
	firewall->state->unguarded_until = 0;
}

static int sync_lookups(struct firewall *firewall, const struct config *config,
			const struct network *network, struct error *error)
{
	if (routing_read(&firewall->causes.routing, error) < 0)
		return -EIO;

	int ifindex =
		fib_device_ensure(config, network, firewall->causes.routing.by_interface, error);

	if (ifindex < 0)
		return -EIO;
	firewall->state->fib_ifindex = ifindex;
	firewall->state->vrf_ifindex = route_vrf();
	firewall->state->by_ports = firewall->causes.routing.by_ports || routing_hashes_ports();
	return 0;
}

/* The tables come first, since a packet that is sent the slow way needs them. */
static int obey(struct firewall *firewall, const struct config *config,
		const struct network *network, struct error *error)
{
	const struct slow_causes *causes = &firewall->causes;
	CLEAR(slow_way_clear) struct slow_way way = {};

	if (slow_way_plan(&way, causes, network) < 0)
		return error_no_memory(error);

	struct nftables_wish wish = {
		config,
		network,
		&causes->ipsec,
		.vrf_ifindex = route_vrf(),
		.slow = way.cause,
		.conntrack = way.redirects || (way.cause && causes->uses.conntrack),
		.redirects = way.redirects,
		.shields = causes->uses.classifies && !causes->uses.reads_type,
		.shields_input = causes->uses.classifies_in_input && !causes->uses.reads_type,
	};
	int result = nftables_sync(&firewall->tables, firewall->netfilter, &wish, error);

	result = slow_way_apply(&way, &firewall->slow_way, firewall->slow_fd, error) ?: result;
	firewall->state->slow = firewall->slow_way.cause != NULL;
	*firewall->obstacle.text = 0;
	slow_way_check(causes, config, network, &firewall->obstacle);
	return result;
}

static int bypass(struct firewall *firewall, struct error *error)
{
	firewall->state->slow = false;
	nftables_forget(&firewall->tables);
	if (nftables_remove(error) < 0)
		return -EIO;
	firewall->state->obeys = false;
	return 0;
}

int firewall_sync(struct firewall *firewall, const struct config *config,
		  const struct network *network, struct error *error)
{
	int result = sync_lookups(firewall, config, network, error);

	if (config->firewall == FIREWALL_OBEY)
		result = obey(firewall, config, network, error) ?: result;
	else
		result = bypass(firewall, error) ?: result;
	firewall->stale = result < 0;
	return result;
}

int firewall_check(struct firewall *firewall, const struct config *config, struct error *error)
{
	if (config->firewall != FIREWALL_OBEY)
		return 0;
	if (!*firewall->obstacle.text)
		return nft_tallies_check(&firewall->tallies, firewall->netfilter, units_now_ns(),
					 error);
	*error = firewall->obstacle;
	return -EPROTO;
}

bool firewall_notice(struct firewall *firewall)
{
	netlink_drain(firewall->monitor);
	firewall->changed = true;
	if (!nftables_tampered(&firewall->tables, firewall->netfilter))
		return false;
	log_info("someone removed or changed the nftables table " FIREWALL_LBD_TABLE
		 "; putting it back");
	nftables_forget(&firewall->tables);
	return true;
}

/* These three return whether a cause for the slow way has changed. */
static bool survey_ipsec(struct firewall *firewall)
{
	if (!firewall->ipsec_monitor ||
	    (!netlink_drain(firewall->ipsec_monitor) && !firewall->ipsec_changed))
		return false;
	firewall->ipsec_changed = ipsec_read(&firewall->causes.ipsec) < 0;
	return true;
}

/* What a reload takes away for a moment must stay, or a flow would lose its conntrack entry. */
static bool survey_rules(struct firewall *firewall, bool legacy, uint64_t now_ns)
{
	struct ruleset_uses *known = &firewall->causes.uses;

	if (now_ns < firewall->next_rules_ns || (!firewall->rules_changed && !legacy))
		return false;

	struct ruleset_uses uses = ruleset_uses(firewall->netfilter);

	firewall->next_rules_ns = now_ns + SURVEY_SHARE * (units_now_ns() - now_ns);
	if (!uses.conntrack && known->conntrack && !firewall->of_nftables.filters && !legacy &&
	    now_ns < firewall->filters_until_ns)
		return false;
	firewall->rules_changed = false;
	if (ruleset_uses_equal(&uses, known))
		return false;
	*known = uses;
	return true;
}

static bool survey_marks(struct firewall *firewall, bool marks, uint64_t now_ns)
{
	struct slow_causes *causes = &firewall->causes;
	bool marked = causes->marks, reflected = causes->reflects_marks;

	if (marks)
		firewall->marks_until_ns = now_ns + RELOAD_NS;
	causes->marks = now_ns < firewall->marks_until_ns;
	causes->reflects_marks = causes->routing.by_mark && routing_reflects_marks();
	return causes->marks != marked || causes->reflects_marks != reflected;
}

bool firewall_survey(struct firewall *firewall)
{
	uint64_t now_ns = units_now_ns(), lease = lb_now_exact() + LB_TICKS(LEASE_NS);
	bool claimed = firewall->claims;

	if (now_ns < firewall->next_survey_ns)
		return false;
	if (firewall->changed)
		firewall->of_nftables = ruleset_of_nftables(firewall->netfilter);
	firewall->rules_changed |= firewall->changed;
	firewall->changed = false;

	struct ruleset legacy = ruleset_of_legacy();
	bool changed = survey_ipsec(firewall);
	uint64_t took_ns = units_now_ns() - now_ns;

	changed |= survey_rules(firewall, legacy.filters, units_now_ns());
	changed |= survey_marks(firewall, legacy.marks || firewall->of_nftables.marks, now_ns);
	if (firewall->ipsec_changed || firewall->causes.ipsec.count || legacy.filters ||
	    firewall->of_nftables.filters) {
		firewall->filters_until_ns = now_ns + RELOAD_NS;
		firewall->next_survey_ns = now_ns + MIN(SURVEY_SHARE * took_ns, LEASE_NS);
	}
	if (legacy.ufw || firewall->of_nftables.ufw)
		firewall->ufw_until_ns = now_ns + RELOAD_NS;
	firewall->claims = now_ns < firewall->ufw_until_ns;
	if (firewall->state) {
		firewall->state->disguises = !firewall->of_nftables.at_ingress;
		firewall->state->unguarded_until = now_ns < firewall->filters_until_ns ? 0 : lease;
		firewall->state->by_ports =
			firewall->causes.routing.by_ports || routing_hashes_ports();
	}
	return changed || firewall->claims != claimed;
}

/* A packet that comes back even later leaves a debt, which the next drop pays. */
void firewall_count_drops(const struct registry *registry)
{
	struct lb_state *state = registry->tables->state;
	uint8_t past = !state->epoch;

	REGISTRY_FOR_SERVICES(registry, service) {
		struct lb_service *record = &registry->tables->services[service->id];
		int64_t lost = LB_READ(record->unanswered[past]);

		if (lost > 0) {
			__sync_fetch_and_sub(&record->unanswered[past], lost);
			__sync_fetch_and_add(&record->drops[LB_DROP_FIREWALL], lost);
		}
	}
	state->epoch = past;
}
