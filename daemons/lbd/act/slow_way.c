// SPDX-License-Identifier: BSD-2-Clause
#include "act/slow_way.h"

#include "common/array.h"
#include "common/log.h"

#include <bpf/bpf.h>

#define KIND_BITS 32

static int add(struct slow_way *way, struct lb_slow_key key, uint32_t tags)
{
	struct slow_entry *entry = array_append(&way->entries, &way->count, sizeof(*entry));

	if (!entry)
		return -ENOMEM;
	*entry = (struct slow_entry){ key, tags };
	return 0;
}

/* Only what could be marked meets a policy that has a mark. */
static bool is_in_force(const struct ipsec_policy *policy, const struct slow_causes *causes)
{
	return policy->forbids_clear && (!policy->mark || causes->marks);
}

static bool covers_clients(const struct ipsec_policy *policy, const struct config *config)
{
	ARRAY_FOREACH(service, config->services, config->service_count) {
		if (ipsec_covers(policy, &service->listen, service->protocol))
			return true;
	}
	return false;
}

/* A policy's far end counts whole, whatever its ports: the slow way is right for any packet. */
static int add_policy(struct slow_way *way, const struct ipsec_policy *policy,
		      const struct config *config)
{
	struct lb_slow_key key = { KIND_BITS + prefix_bits(&policy->client),
				   .kind = LB_SLOW_BACKENDS };

	memcpy(key.words, &policy->client.address, sizeof(key.words));

	int result = add(way, key, LB_TAG_COVERED);

	key.kind = LB_SLOW_CLIENTS;
	way->cause = "the clients and backends that an IPsec policy covers";
	return result || !covers_clients(policy, config) ? result : add(way, key, LB_TAG_COVERED);
}

static bool is_redirected_to(const struct slow_causes *causes, const struct service_config *service,
			     const struct service_routes *routes)
{
	return redirects_lead_to(&causes->uses.redirects, &service->listen,
				 routes->placement == LB_PLACED_LOCAL);
}

static int add_tracked_ports(struct slow_way *way, const struct slow_causes *causes,
			     const struct config *config, const struct network *network)
{
	int result = 0;

	ARRAY_FOREACH(service, config->services, config->service_count) {
		struct lb_slow_key key = { KIND_BITS + 32,
					   LB_SLOW_PORTS,
					   { htons(service->listen.port) } };
		bool redirected = is_redirected_to(
			causes, service, &network->service_routes[service - config->services]);

		if (result || (!redirected &&
			       !ruleset_has_port(&causes->uses.connlimit, service->listen.port)))
			continue;
		way->redirects |= redirected;
		way->cause = redirected ? "the ports that a NAT rule leads to"
					: "the ports whose connections the firewall counts";
		result = add(way, key, LB_TAG_TRACKED);
	}
	return result;
}

/* The entries for all come last: see lb_slow_find(). */
int slow_way_plan(struct slow_way *way, const struct slow_causes *causes,
		  const struct config *config, const struct network *network)
{
	bool by_mark = causes->routing.by_mark && causes->marks;
	uint32_t all = by_mark || causes->routing.by_other ? LB_TAG_TRACKED : 0;
	int result = 0;

	ARRAY_FOREACH(policy, causes->ipsec.items, causes->ipsec.count) {
		if (is_in_force(policy, causes))
			result = result ?: add_policy(way, policy, config);
	}
	result = result ?: add_tracked_ports(way, causes, config, network);
	if (all)
		way->cause = by_mark ? "all flows, since the host routes its own packets by marks"
				     : "all flows, since a routing rule names a TOS or \"iif lo\"";
	result = result ?: add(way, (struct lb_slow_key){ KIND_BITS, .kind = LB_SLOW_CLIENTS }, 0);
	result = result ?: add(way, (struct lb_slow_key){ KIND_BITS, .kind = LB_SLOW_PORTS }, all);
	/* Replies from a backend never pass netfilter, so its side is not tracked. */
	return result
		       ?: add(way, (struct lb_slow_key){ KIND_BITS, .kind = LB_SLOW_BACKENDS },
			      all ? LB_TAG_SEND : 0);
}

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct lb_slow_key));
}

/* "::/0" has the key of the entry for all, and must win over it. */
static bool is_overruled(const struct slow_way *way, const struct slow_entry *entry)
{
	for (const struct slow_entry *it = way->entries; entry->key.bits == KIND_BITS && it < entry;
	     it++) {
		if (compare_keys(it, entry) == 0)
			return true;
	}
	return false;
}

int slow_way_apply(struct slow_way *way, struct slow_way *in_force, int map_fd, struct error *error)
{
	ARRAY_FOREACH(entry, way->entries, way->count) {
		if (!is_overruled(way, entry) &&
		    bpf_map_update_elem(map_fd, &entry->key, &entry->tags, BPF_ANY) < 0)
			return error_errno(error, errno, "cannot fill the table lb_slow");
	}
	qsort(way->entries, way->count, sizeof(*way->entries), compare_keys);
	ARRAY_FOREACH(entry, in_force->entries, in_force->count) {
		if (!bsearch(entry, way->entries, way->count, sizeof(*entry), compare_keys))
			bpf_map_delete_elem(map_fd, &entry->key);
	}
	if (way->cause != in_force->cause)
		log_info("the slow way, through the host's stack, now carries %s",
			 way->cause ?: "nothing");

	struct slow_way before = *in_force;

	*in_force = *way;
	*way = before;
	return 0;
}

void slow_way_clear(struct slow_way *way)
{
	free(way->entries);
}

static const struct ipsec_policy *encrypts_replies(const struct slow_causes *causes,
						   const struct endpoint *server, uint8_t protocol)
{
	ARRAY_FOREACH(policy, causes->ipsec.items, causes->ipsec.count) {
		if (policy->outbound && policy->transforms && is_in_force(policy, causes) &&
		    ipsec_covers(policy, server, protocol))
			return policy;
	}
	return NULL;
}

static int check_ipsec(const struct slow_causes *causes, const struct service_config *service,
		       const struct service_routes *routes, struct error *error)
{
	const struct ipsec_policy *policy =
		encrypts_replies(causes, &service->listen, service->protocol);

	if (policy && service->forward == LB_FORWARD_DSR)
		return error_set(
			error, EPROTO,
			"an IPsec policy covers its clients in %s, who are refused, since under dsr the backends would answer in clear: set forward = nat or fullnat",
			prefix_text(&policy->client).text);
	for (size_t i = 0; policy && i < service->backend_count; i++) {
		const struct endpoint *backend = &service->backends[i].endpoint;

		if (routes->paths[i].reach == LB_REACH_HOST &&
		    encrypts_replies(causes, backend, service->protocol))
			return error_set(
				error, EPROTO,
				"backend %s is on this host, and IPsec encrypts its replies before lbd can translate them: give it an address that no policy covers",
				endpoint_text(backend).text);
	}
	return 0;
}

static int check_rules(const struct slow_causes *causes, const struct service_config *service,
		       const struct service_routes *routes, struct error *error)
{
	bool tcp = service->protocol == IPPROTO_TCP, direct = service->forward == LB_FORWARD_DSR;
	uint16_t port = service->listen.port;

	if (tcp && ruleset_proxies_syn(&causes->uses, port))
		return error_set(
			error, EPROTO,
			"a SYNPROXY rule answers for port %u, and lbd cannot take such a connection over: exempt the port, as lbd withstands SYN floods itself",
			port);
	if (direct && is_redirected_to(causes, service, routes))
		return error_set(
			error, EPROTO,
			"a NAT rule leads to port %u, and under dsr no reply could be translated back: set forward = nat or fullnat",
			port);
	if (causes->uses.classifies_at_ingress)
		return error_set(
			error, EPROTO,
			"a rule sets the priority in an ingress chain, which wipes lbd's tag: move the rule to a later hook");
	if (causes->uses.classifies && causes->uses.reads_type)
		return error_set(
			error, EPROTO,
			"one rule may set the priority of arriving packets and another reads their pkttype, and lbd needs one of the two for its tag: set the priority in a forward, output or postrouting chain itself");
	if (tcp && !direct && causes->reflects_marks)
		return error_set(
			error, EPROTO,
			"its replies cannot follow net.ipv4.tcp_fwmark_accept: turn that off, and mark them by \"meta mark set ct mark\" in an output chain");
	return 0;
}

int slow_way_check(const struct slow_causes *causes, const struct config *config,
		   const struct network *network, struct error *error)
{
	for (size_t i = 0; i < config->service_count; i++) {
		const struct service_config *service = &config->services[i];

		if (check_ipsec(causes, service, &network->service_routes[i], error) < 0 ||
		    check_rules(causes, service, &network->service_routes[i], error) < 0)
			return error_prefix(error, EPROTO, "[service %s]", service->name);
	}
	return 0;
}
