// SPDX-License-Identifier: BSD-2-Clause
#include "act/firewall.h"

#include "common/array.h"
#include "common/log.h"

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
	free(firewall->ipsec.items);
}

void firewall_start(struct firewall *firewall, const struct datapath *datapath)
{
	firewall->state = datapath->tables.state;
	firewall->state->obeys |= !datapath->adopted;
	firewall->state->unguarded_until = 0;
}

static void warn_of_ipsec(struct firewall *firewall, const struct config *config)
{
	ARRAY_FOREACH(policy, firewall->ipsec.items, firewall->ipsec.count) {
		ARRAY_FOREACH(service, config->services, config->service_count) {
			if (!policy->forbids_clear ||
			    !ipsec_covers(policy, &service->listen, service->protocol))
				continue;
			if (!firewall->ipsec_logged)
				log_warning(
					"[service %s]: an IPsec policy covers its clients in %s, and lbd cannot encrypt, so it refuses them",
					service->name, prefix_text(&policy->client).text);
			firewall->ipsec_logged = true;
			return;
		}
	}
	firewall->ipsec_logged = false;
}

int firewall_sync(struct firewall *firewall, const struct config *config,
		  const struct network *network, struct error *error)
{
	if (config->firewall == FIREWALL_OBEY) {
		struct nftables_wish wish = { config, network, &firewall->ipsec };

		firewall->stale =
			nftables_sync(&firewall->tables, firewall->netfilter, &wish, error) < 0;
		warn_of_ipsec(firewall, config);
	} else {
		nftables_forget(&firewall->tables);
		firewall->stale = nftables_remove(error) < 0;
		firewall->state->obeys &= firewall->stale;
	}
	return firewall->stale ? -EIO : 0;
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

/* Returns whether a policy may stop a client. */
static bool survey_ipsec(struct firewall *firewall)
{
	if (firewall->ipsec_monitor &&
	    (netlink_drain(firewall->ipsec_monitor) || firewall->ipsec_changed)) {
		firewall->ipsec_changed = ipsec_read(&firewall->ipsec) < 0;
		firewall->stale = true;
		return firewall->ipsec_changed || firewall->ipsec.count;
	}
	return firewall->ipsec.count;
}

bool firewall_survey(struct firewall *firewall)
{
	uint64_t now_ns = units_now_ns(), lease = lb_now_exact() + LB_TICKS(LEASE_NS);
	bool claimed = firewall->claims;

	if (now_ns < firewall->next_survey_ns)
		return false;
	if (firewall->changed)
		firewall->of_nftables = ruleset_of_nftables(firewall->netfilter);
	firewall->changed = false;

	struct ruleset legacy = ruleset_of_legacy();
	bool ipsec = survey_ipsec(firewall);
	uint64_t took_ns = units_now_ns() - now_ns;

	if (ipsec || legacy.filters || firewall->of_nftables.filters) {
		firewall->filters_until_ns = now_ns + RELOAD_NS;
		firewall->next_survey_ns = now_ns + MIN(SURVEY_SHARE * took_ns, LEASE_NS);
	}
	if (legacy.ufw || firewall->of_nftables.ufw)
		firewall->ufw_until_ns = now_ns + RELOAD_NS;
	firewall->claims = now_ns < firewall->ufw_until_ns;
	if (firewall->state) {
		firewall->state->disguises = !firewall->of_nftables.at_ingress;
		firewall->state->unguarded_until = now_ns < firewall->filters_until_ns ? 0 : lease;
	}
	return firewall->claims != claimed;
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
