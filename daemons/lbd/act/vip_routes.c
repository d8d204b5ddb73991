// SPDX-License-Identifier: BSD-2-Clause
#include "act/vip_routes.h"

#include "act/fib_device.h"
#include "common/array.h"
#include "common/log.h"

#include <linux/fib_rules.h>
#include <linux/if_tun.h>
#include <vnf/table.h>

#define TUN_NAME "vnflb"
#define METRIC 65000 /* so that anyone else's route to the same address wins */
#define JUDGED_TABLE 7761510
#define RULE_PRIORITY 118

DEFINE_CLEANUP(struct vnf_table *, vnf_table_destroy)

struct route_key {
	struct address address;
	uint32_t table;
	uint32_t type; /* RTN_BLACKHOLE for a route to announce */
};

struct next_hop {
	int ifindex;		      /* or 0 */
	const struct address *source; /* or NULL */
};

struct difference {
	struct vnf_table *missing; /* next hops by key, or NULL if none is wanted */
	struct route_key *stale;
	size_t stale_count;
};

bool vip_tun_ensure(struct vip_tun *tun, struct error *fault)
{
	if (!tun->wanted)
		tun->device =
			(struct vnf_tun){ TUN_NAME, IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL, .fd = -1 };

	int result = vnf_tun_ensure(&tun->device);

	if (result < 0 && !tun->wanted)
		log_warning("cannot make the tun device " TUN_NAME
			    ": %s; this host can reach a service only if it has a route to it",
			    strerror(-result));
	if (result < 0 && tun->made)
		error_format_errno(fault, result, "cannot make the tun device " TUN_NAME);
	if (result > 0 && tun->made)
		log_warning("someone removed or disabled " TUN_NAME "; it is back");
	tun->wanted = true;
	tun->made |= result >= 0;
	return result > 0;
}

static int on_route(struct nlmsghdr *reply, void *context)
{
	struct difference *difference = context;
	const struct rtmsg *header = nlmsg_data(reply);
	struct nlattr *found[RTA_MAX + 1];

	if (nlmsg_parse(reply, sizeof(*header), found, RTA_MAX, NULL) < 0 ||
	    header->rtm_protocol != NETWORK_ROUTE_PROTOCOL || !found[RTA_DST] ||
	    !found[RTA_TABLE] || !found[RTA_PRIORITY] || nla_get_u32(found[RTA_PRIORITY]) != METRIC)
		return 0;

	struct route_key key = { address_from_raw(header->rtm_family, nla_data(found[RTA_DST])),
				 nla_get_u32(found[RTA_TABLE]), header->rtm_type };

	if (difference->missing && vnf_table_delete(difference->missing, &key, NULL) == 0)
		return 0;
	if (!array_append(&difference->stale, &difference->stale_count, sizeof(key)))
		return -ENOMEM;
	difference->stale[difference->stale_count - 1] = key;
	return 0;
}

static int list_ours(struct netlink *netlink, int family, struct difference *difference)
{
	const struct rtmsg filter = { .rtm_family = family,
				      .rtm_protocol = NETWORK_ROUTE_PROTOCOL };

	netlink_request(netlink, RTM_GETROUTE, NLM_F_DUMP, &filter, sizeof(filter));
	return netlink_ask(netlink, on_route, difference);
}

/* Adds the route, or removes it if `hop` is NULL. */
static int change_route(struct netlink *netlink, const struct route_key *route,
			const struct next_hop *hop, struct error *error)
{
	const struct address *address = &route->address;
	struct rtmsg header = {
		.rtm_family = address_family(address),
		.rtm_dst_len = 8 * address_raw_size(address),
		.rtm_protocol = NETWORK_ROUTE_PROTOCOL,
		.rtm_scope = RT_SCOPE_NOWHERE,
		.rtm_type = route->type,
	};

	if (hop && route->type == RTN_LOCAL)
		header.rtm_scope = RT_SCOPE_HOST;
	else if (hop)
		header.rtm_scope = hop->ifindex ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;

	struct nl_msg *request =
		netlink_request(netlink, hop ? RTM_NEWROUTE : RTM_DELROUTE,
				hop ? NLM_F_CREATE | NLM_F_EXCL : 0, &header, sizeof(header));

	nla_put(request, RTA_DST, address_raw_size(address), address_raw(address));
	nla_put_u32(request, RTA_TABLE, route->table);
	nla_put_u32(request, RTA_PRIORITY, METRIC);
	if (hop && hop->ifindex)
		nla_put_u32(request, RTA_OIF, hop->ifindex);
	if (hop && hop->source)
		nla_put(request, RTA_PREFSRC, address_raw_size(address), address_raw(hop->source));

	int result = netlink_commit(netlink);

	if (result == -EEXIST || result == -ESRCH || result == -ENOENT)
		return 0;
	return netlink_error(netlink, error, result, "cannot %s the route to %s",
			     hop ? "add" : "remove", address_text(address).text);
}

static int change_rule(struct netlink *netlink, int family, uint32_t priority, bool wanted,
		       struct error *error)
{
	const struct fib_rule_hdr header = { .family = family, .action = FR_ACT_TO_TBL };
	struct nl_msg *request =
		netlink_request(netlink, wanted ? RTM_NEWRULE : RTM_DELRULE,
				wanted ? NLM_F_CREATE | NLM_F_EXCL : 0, &header, sizeof(header));

	nla_put_u32(request, FRA_PRIORITY, priority);
	nla_put_u32(request, FRA_FWMARK, LB_LOCAL_MARK);
	nla_put_u32(request, FRA_FWMASK, LB_LOCAL_MARK);
	nla_put_u32(request, FRA_TABLE, JUDGED_TABLE);
	nla_put_u8(request, FRA_PROTOCOL, NETWORK_ROUTE_PROTOCOL);

	int result = netlink_commit(netlink);

	if (wanted ? result == -EEXIST
		   : result == -ENOENT || result == -EOPNOTSUPP || result == -EAFNOSUPPORT)
		return 0;
	return netlink_error(netlink, error, result, "cannot %s the routing rule for table %d",
			     wanted ? "add" : "remove", JUDGED_TABLE);
}

struct rule_priorities {
	uint32_t ours;	/* the last of them, or 0 */
	uint32_t ahead; /* of all other rules, but those at 0 */
};

static int read_priority(struct nlmsghdr *reply, void *context)
{
	struct nlattr *found[FRA_MAX + 1];
	struct rule_priorities *priorities = context;

	if (nlmsg_parse(reply, sizeof(struct fib_rule_hdr), found, FRA_MAX, NULL) < 0 ||
	    !found[FRA_PRIORITY])
		return 0;

	uint32_t priority = nla_get_u32(found[FRA_PRIORITY]);

	if (found[FRA_TABLE] && nla_get_u32(found[FRA_TABLE]) == JUDGED_TABLE)
		priorities->ours = priority;
	else if (priority > 1)
		priorities->ahead = MIN(priorities->ahead, priority - 1);
	return 0;
}

/* Ours stands in for the table `local`, so it stays first. "ip rule add" puts a new one before it.
 */
static int sync_rule(struct netlink *netlink, int family, bool wanted, struct error *error)
{
	const struct fib_rule_hdr header = { .family = family };
	struct rule_priorities found = { .ahead = RULE_PRIORITY };

	netlink_request(netlink, RTM_GETRULE, NLM_F_DUMP, &header, sizeof(header));

	int result = netlink_ask(netlink, read_priority, &found);

	if (result < 0 && result != -EAFNOSUPPORT && result != -EOPNOTSUPP)
		return netlink_error(netlink, error, result, "cannot list the routing rules");
	if (wanted && change_rule(netlink, family, found.ahead, true, error) < 0)
		return -EIO;
	if (!found.ours || (wanted && found.ours == found.ahead))
		return 0;
	return change_rule(netlink, family, found.ours, false, error);
}

struct wishes {
	struct vnf_table *routes; /* next hops by key, or NULL for none */
	bool rules[2];		  /* for IPv4 and IPv6 */
	bool only_withdraw;	  /* all else stays */
};

/* Returns how many announced routes it removed. */
static int reconcile(const struct wishes *wishes, struct error *error)
{
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_ROUTE, error);
	struct vnf_table *wanted = wishes->routes;
	struct difference difference = { .missing = wanted };
	struct route_key key;
	struct next_hop hop;
	int withdrawn = 0;

	if (!netlink)
		return -EIO;

	int result = list_ours(netlink, AF_INET, &difference)
			     ?: list_ours(netlink, AF_INET6, &difference);

	netlink_error(netlink, error, result, "cannot list the routes to the service addresses");
	for (size_t i = 0; i < difference.stale_count; i++) {
		bool announced = difference.stale[i].type == RTN_BLACKHOLE;

		if (announced || !wishes->only_withdraw)
			result = change_route(netlink, &difference.stale[i], NULL, error) ?: result;
		withdrawn += announced;
	}
	for (int ipv6 = 0; ipv6 < 2 && !wishes->only_withdraw; ipv6++)
		result = sync_rule(netlink, ipv6 ? AF_INET6 : AF_INET, wishes->rules[ipv6], error)
				 ?: result;
	for (uint64_t cursor = 0; wanted && vnf_table_next(wanted, &cursor, &key, &hop);)
		result = change_route(netlink, &key, &hop, error) ?: result;
	free(difference.stale);
	return result ?: withdrawn;
}

/* An address of this family that the backends can surely answer. */
static const struct address *source_for(const struct service_config *service,
					const struct service_routes *routes, int family)
{
	ARRAY_FOREACH(path, routes->paths, service->backend_count) {
		if (path->ifindex && path->reach != LB_REACH_HOST &&
		    address_family(&path->source) == family && !address_is_any(&path->source) &&
		    !address_is_link_local(&path->source))
			return &path->source;
	}
	return NULL;
}

/* Of several services on one address, the first has the say. */
static int want(struct vnf_table *wanted, struct route_key key, int ifindex,
		const struct address *source)
{
	if (vnf_table_lookup(wanted, &key, NULL) >= 0)
		return 0;
	return vnf_table_put(wanted, &key, &(struct next_hop){ ifindex, source });
}

/* `source` is for the host's own packets. */
static int want_ways(struct wishes *wishes, const struct listener *listener, int tun_ifindex,
		     const struct address *source)
{
	struct route_key to_tun = { listener->address, RT_TABLE_MAIN, RTN_UNICAST };
	struct route_key judged = { listener->address, JUDGED_TABLE, RTN_LOCAL };
	struct route_key claimed = { listener->address, RT_TABLE_LOCAL, RTN_LOCAL };

	if (listener->unrouted && tun_ifindex &&
	    want(wishes->routes, to_tun, tun_ifindex, source) < 0)
		return -ENOMEM;
	if (listener->placement == LB_PLACED_CLAIMED)
		return want(wishes->routes, claimed, LB_LOOPBACK_IFINDEX, source);
	if (listener->placement != LB_PLACED_ROUTED)
		return 0;
	wishes->rules[address_family(&listener->address) == AF_INET6] = true;
	return want(wishes->routes, judged, LB_LOOPBACK_IFINDEX, NULL);
}

/* The host's addresses are announced only where the file names them. */
static int want_service(struct wishes *wishes, const struct service_config *service,
			const struct service_routes *routes, uint32_t announcing_table,
			int tun_ifindex)
{
	const struct address *sources[] = { source_for(service, routes, AF_INET),
					    source_for(service, routes, AF_INET6) };

	ARRAY_FOREACH(listener, routes->listeners, routes->listener_count) {
		struct route_key announced = { listener->address, announcing_table, RTN_BLACKHOLE };

		if (listener->wildcard || address_is_loopback(&listener->address))
			continue;
		if ((announcing_table && want(wishes->routes, announced, 0, NULL) < 0) ||
		    want_ways(wishes, listener, tun_ifindex,
			      sources[address_family(&listener->address) == AF_INET6]) < 0)
			return -ENOMEM;
	}
	return 0;
}

int vip_routes_sync(const struct registry *registry, const struct config *config,
		    const struct network *network, struct error *error)
{
	struct vnf_table_options options = { sizeof(options), 8 * (network->listener_count + 1),
					     sizeof(struct route_key), sizeof(struct next_hop),
					     .flags = VNF_TABLE_NO_HUGE_PAGES };
	CLEANUP(vnf_table_destroy) struct vnf_table *wanted = NULL;
	int result = vnf_table_create(&options, &wanted);
	struct wishes wishes = { .routes = wanted };

	for (size_t i = 0; !result && i < config->service_count; i++) {
		const struct service_config *service = &config->services[i];
		bool announces =
			config->route_table && registry_service(registry, service)->available;

		result = want_service(&wishes, service, &network->service_routes[i],
				      announces ? config->route_table : 0, network->tun_ifindex);
	}
	if (result < 0)
		return error_no_memory(error);
	result = reconcile(&wishes, error);
	return MIN(result, 0);
}

int vip_routes_withdraw(struct error *error)
{
	return reconcile(&(struct wishes){ .only_withdraw = true }, error);
}

int vip_routes_clear(struct error *error)
{
	int result = reconcile(&(struct wishes){}, error);

	return fib_device_remove(error) ?: MIN(result, 0);
}
