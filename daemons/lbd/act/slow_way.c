// SPDX-License-Identifier: BSD-2-Clause
#include "act/slow_way.h"

#include "common/array.h"
#include "common/log.h"

#include <bpf/bpf.h>

#define KIND_BITS 32
/* A port is the low half of a key's first word. */
#define BITS_BEFORE_PORT (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 16 : 0)
#define PORT_BITS 16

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

static bool covers_clients(const struct ipsec_policy *policy, const struct network *network)
{
	ARRAY_FOREACH(listener, network->listeners, network->listener_count) {
		if (ipsec_covers(policy, listener))
			return true;
	}
	return false;
}

/* A policy's far end counts whole, whatever its ports: the slow way is right for any packet. */
static int add_policy(struct slow_way *way, const struct ipsec_policy *policy,
		      const struct network *network)
{
	struct lb_slow_key key = { KIND_BITS + prefix_bits(&policy->client),
				   .kind = LB_SLOW_BACKENDS };

	memcpy(key.words, &policy->client.address, sizeof(key.words));

	int result = add(way, key, LB_TAG_COVERED);

	key.kind = LB_SLOW_CLIENTS;
	way->cause = "the clients and backends that an IPsec policy covers";
	return result || !covers_clients(policy, network) ? result : add(way, key, LB_TAG_COVERED);
}

/* Port 0 stands for all of the listener's. */
static void track(struct port_set *tracked, const struct listener *listener, uint16_t port)
{
	port_set_add(tracked, port ?: listener->first_port, port ?: listener->last_port);
}

static void find_tracked(struct slow_way *way, const struct ruleset_uses *uses,
			 const struct listener *listener, struct port_set *tracked)
{
	bool counted = uses->connlimit.all;

	if (counted)
		track(tracked, listener, 0);
	ARRAY_FOREACH(port, &uses->connlimit.items[0], uses->connlimit.count) {
		if (listener_has_port(listener, *port)) {
			track(tracked, listener, *port);
			counted = true;
		}
	}
	ARRAY_FOREACH(target, &uses->redirects.targets[0], uses->redirects.count) {
		if (redirect_leads_to(target, listener)) {
			track(tracked, listener, target->port);
			way->redirects = true;
		}
	}
	if (way->redirects)
		way->cause = "the ports that a NAT rule leads to";
	else if (counted)
		way->cause = "the ports whose connections the firewall counts";
}

/* As the fewest prefixes. `end` is the first port after them, and `first` is not 0. */
static int add_ports(struct slow_way *way, uint32_t first, uint32_t end)
{
	while (first < end) {
		int spare_bits = __builtin_ctz(first);

		while (first + (1U << spare_bits) > end)
			spare_bits--;

		struct lb_slow_key key = { KIND_BITS + BITS_BEFORE_PORT + PORT_BITS - spare_bits,
					   LB_SLOW_PORTS,
					   { htons(first) } };

		if (add(way, key, LB_TAG_TRACKED) < 0)
			return -ENOMEM;
		first += 1U << spare_bits;
	}
	return 0;
}

static int add_tracked_ports(struct slow_way *way, const struct slow_causes *causes,
			     const struct network *network)
{
	struct port_set tracked = {};

	ARRAY_FOREACH(listener, network->listeners, network->listener_count)
		find_tracked(way, &causes->uses, listener, &tracked);
	for (uint32_t first = 1, end; first < PORT_COUNT; first = end + 1) {
		for (end = first; end < PORT_COUNT && isset(tracked.bits, end);)
			end++;
		if (add_ports(way, first, end) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* The entries for all come last: see lb_slow_find(). */
int slow_way_plan(struct slow_way *way, const struct slow_causes *causes,
		  const struct network *network)
{
	bool by_mark = causes->routing.by_mark && causes->marks;
	uint32_t all = by_mark || causes->routing.by_other ? LB_TAG_TRACKED : 0;
	int result = 0;

	ARRAY_FOREACH(policy, causes->ipsec.items, causes->ipsec.count) {
		if (is_in_force(policy, causes))
			result = result ?: add_policy(way, policy, network);
	}
	result = result ?: add_tracked_ports(way, causes, network);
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
						   const struct listener *server)
{
	ARRAY_FOREACH(policy, causes->ipsec.items, causes->ipsec.count) {
		if (policy->outbound && policy->transforms && is_in_force(policy, causes) &&
		    ipsec_covers(policy, server))
			return policy;
	}
	return NULL;
}

static int check_ipsec(const struct slow_causes *causes, const struct service_config *service,
		       const struct listener *listener, const struct path *paths,
		       struct error *error)
{
	const struct ipsec_policy *policy = encrypts_replies(causes, listener);

	if (policy && service->forward == LB_FORWARD_DSR)
		return error_set(
			error, EPROTO,
			"an IPsec policy covers its clients in %s, who are refused, since under dsr the backends would answer in clear: set forward = nat or fullnat",
			prefix_text(&policy->client).text);
	for (size_t i = 0; policy && i < service->backend_count; i++) {
		const struct endpoint *backend = &service->backends[i].endpoint;
		struct listener server = listener_at_backend(listener, backend);

		if (paths[i].reach == LB_REACH_HOST && encrypts_replies(causes, &server))
			return error_set(
				error, EPROTO,
				"backend %s is on this host, and IPsec encrypts its replies before lbd can translate them: give it an address that no policy covers",
				backend_text(backend).text);
	}
	return 0;
}

/* One of the listener's ports that a NAT rule leads to, or 0. */
static uint16_t redirected_port(const struct redirects *redirects, const struct listener *listener)
{
	ARRAY_FOREACH(target, &redirects->targets[0], redirects->count) {
		if (redirect_leads_to(target, listener))
			return target->port ?: listener->first_port;
	}
	return 0;
}

static int check_rules(const struct slow_causes *causes, const struct service_config *service,
		       const struct listener *listener, struct error *error)
{
	bool tcp = listener->protocol == IPPROTO_TCP, direct = service->forward == LB_FORWARD_DSR;
	uint16_t proxied = tcp ? ruleset_proxied_port(&causes->uses, listener) : 0;
	uint16_t redirected = direct ? redirected_port(&causes->uses.redirects, listener) : 0;

	if (proxied)
		return error_set(
			error, EPROTO,
			"a SYNPROXY rule answers for port %u, and lbd cannot take such a connection over: exempt the port, as lbd withstands SYN floods itself",
			proxied);
	if (redirected)
		return error_set(
			error, EPROTO,
			"a NAT rule leads to port %u, and under dsr no reply could be translated back: set forward = nat or fullnat",
			redirected);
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
		const struct service_routes *routes = &network->service_routes[i];

		ARRAY_FOREACH(listener, routes->listeners, routes->listener_count) {
			if (check_ipsec(causes, service, listener, routes->paths, error) < 0 ||
			    check_rules(causes, service, listener, error) < 0)
				return error_prefix(error, EPROTO, "[service %s]", service->name);
		}
	}
	return 0;
}
