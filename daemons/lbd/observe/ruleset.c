// SPDX-License-Identifier: BSD-2-Clause
#include "observe/ruleset.h"

#include "common/array.h"
#include "common/sysfs.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/udp.h>

#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>
#include <linux/netfilter/nf_tables_compat.h>

#define UFW_CHAIN "ufw-not-local"
#define NAMES_SIZE 256

static bool holds(struct nlattr *attribute, uint32_t value)
{
	return attribute && ntohl(nla_get_u32(attribute)) == value;
}

static struct nlattr *inside(struct nlattr *nest, int type)
{
	return nest ? nla_find(nla_data(nest), nla_len(nest), type) : NULL;
}

static int read_chain(struct nlmsghdr *reply, void *context)
{
	const struct nfgenmsg *header = nlmsg_data(reply);
	struct nlattr *chain[NFTA_CHAIN_MAX + 1];
	struct ruleset *ruleset = context;
	uint8_t family = header->nfgen_family;

	if (nlmsg_parse(reply, sizeof(*header), chain, NFTA_CHAIN_MAX, NULL) < 0 ||
	    !chain[NFTA_CHAIN_TABLE] || !chain[NFTA_CHAIN_NAME])
		return -EBADMSG;
	/* iptables leaves empty chains behind. */
	if (nla_strcmp(chain[NFTA_CHAIN_TABLE], FIREWALL_LBD_TABLE) == 0 ||
	    (holds(chain[NFTA_CHAIN_USE], 0) && !holds(chain[NFTA_CHAIN_POLICY], NF_DROP)))
		return 0;
	ruleset->ufw |= nla_strcmp(chain[NFTA_CHAIN_NAME], UFW_CHAIN) == 0;

	struct nlattr *hook = inside(chain[NFTA_CHAIN_HOOK], NFTA_HOOK_HOOKNUM);

	if (family == NFPROTO_NETDEV)
		ruleset->at_ingress |= holds(hook, NF_NETDEV_INGRESS);
	if (family == NFPROTO_INET || family == NFPROTO_IPV4 || family == NFPROTO_IPV6) {
		ruleset->at_ingress |= holds(hook, NF_INET_INGRESS);
		ruleset->filters |=
			holds(hook, NF_INET_PRE_ROUTING) || holds(hook, NF_INET_LOCAL_IN);
	}
	ruleset->filters |= ruleset->at_ingress;
	ruleset->marks |=
		chain[NFTA_CHAIN_TYPE] && nla_strcmp(chain[NFTA_CHAIN_TYPE], "route") == 0;
	return 0;
}

struct ruleset ruleset_of_nftables(struct netlink *netfilter)
{
	const struct nfgenmsg every_family = { .version = NFNETLINK_V0 };
	struct ruleset ruleset = {};

	netlink_request(netfilter, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETCHAIN, NLM_F_DUMP,
			&every_family, sizeof(every_family));
	if (netlink_ask(netfilter, read_chain, &ruleset) < 0)
		ruleset.filters = ruleset.at_ingress = true;
	return ruleset;
}

/* A table is there only once someone has used it. Returns whether there may be any. */
static bool legacy_names(bool ipv6, char names[static NAMES_SIZE])
{
	*names = 0;

	int result = sysfs_read(names, NAMES_SIZE, "/proc/self/net/%s_tables_names",
				ipv6 ? "ip6" : "ip");

	return *names || (result < 0 && result != -ENOENT);
}

/* The entries of a table, or NULL. Asking for one makes it. IPv6 is asked in the same way. */
static struct ipt_get_entries *legacy_read(bool ipv6, const char *table)
{
	char names[NAMES_SIZE];

	if (!legacy_names(ipv6, names) || !strstr(names, table))
		return NULL;

	CLEANUP(close) int fd = socket(ipv6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int level = ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
	struct ipt_getinfo info = {};
	socklen_t size = sizeof(info);

	snprintf(info.name, sizeof(info.name), "%s", table);
	if (fd < 0 || getsockopt(fd, level, IPT_SO_GET_INFO, &info, &size))
		return NULL;
	size = sizeof(struct ipt_get_entries) + info.size;

	CLEANUP(free) struct ipt_get_entries *entries = calloc(1, size);

	if (!entries)
		return NULL;
	memcpy(entries->name, info.name, sizeof(info.name));
	entries->size = info.size;
	return getsockopt(fd, level, IPT_SO_GET_ENTRIES, entries, &size) ? NULL : TAKE(entries);
}

static bool legacy_mentions(bool ipv6, const char *table, const char *name)
{
	CLEANUP(free) struct ipt_get_entries *entries = legacy_read(ipv6, table);

	return entries && memmem(entries->entrytable, entries->size, name, strlen(name) + 1);
}

struct ruleset ruleset_of_legacy(void)
{
	struct ruleset ruleset = {};
	char names[NAMES_SIZE];

	for (int ipv6 = 0; ipv6 < 2; ipv6++) {
		if (!legacy_names(ipv6, names))
			continue;
		ruleset.filters = true;
		ruleset.ufw |= !ipv6 && legacy_mentions(false, "filter", UFW_CHAIN);
		ruleset.marks |= legacy_mentions(ipv6, "mangle", "MARK");
	}
	return ruleset;
}

static bool names_port(const struct ruleset_ports *ports, uint16_t port)
{
	for (size_t i = 0; i < ports->count; i++) {
		if (ports->items[i] == port)
			return true;
	}
	return false;
}

static uint16_t port_within(const struct ruleset_ports *ports, const struct listener *listener)
{
	ARRAY_FOREACH(port, &ports->items[0], ports->count) {
		if (listener_has_port(listener, *port))
			return *port;
	}
	return 0;
}

uint16_t ruleset_proxied_port(const struct ruleset_uses *uses, const struct listener *listener)
{
	return port_within(&uses->synproxy, listener)
		       ?: uses->synproxy.all ? port_within(&uses->notrack, listener)
					     : 0;
}

static bool ports_equal(const struct ruleset_ports *a, const struct ruleset_ports *b)
{
	return a->all == b->all && memcmp(a->items, b->items, sizeof(a->items)) == 0;
}

bool ruleset_uses_equal(const struct ruleset_uses *a, const struct ruleset_uses *b)
{
	return a->conntrack == b->conntrack && a->classifies == b->classifies &&
	       a->classifies_at_ingress == b->classifies_at_ingress &&
	       a->reads_type == b->reads_type && a->classifies_in_input == b->classifies_in_input &&
	       redirects_equal(&a->redirects, &b->redirects) &&
	       ports_equal(&a->connlimit, &b->connlimit) &&
	       ports_equal(&a->synproxy, &b->synproxy) && ports_equal(&a->notrack, &b->notrack);
}

static void add_port(struct ruleset_ports *ports, uint16_t port)
{
	if (!port || ports->count == RULESET_PORTS_MAX)
		ports->all = true;
	else if (!names_port(ports, port))
		ports->items[ports->count++] = port;
}

/* Notes an expression, match or target of a rule that is for `port`, or for any if that is 0. */
static void note_use(struct ruleset_uses *uses, const char *name, uint16_t port)
{
	static const char *const readers[] = { "ct", "conntrack", "state", "connmark",
					       "connlimit" };

	ARRAY_FOREACH(reader, &readers[0], ARRAY_SIZE(readers))
		uses->conntrack |= strcasecmp(name, *reader) == 0;
	uses->reads_type |= strcmp(name, "pkttype") == 0;
	if (strcmp(name, "connlimit") == 0)
		add_port(&uses->connlimit, port);
	if (strcasecmp(name, "synproxy") == 0)
		add_port(&uses->synproxy, port);
	if (strcasecmp(name, "notrack") == 0 || strcmp(name, "CT") == 0)
		add_port(&uses->notrack, port);
}

/* The one destination port that iptables' match `tcp` or `udp` names, or 0. */
static uint16_t port_of_match(const char *name, const void *info)
{
	const struct xt_tcp *tcp = info;
	const struct xt_udp *udp = info;

	if (strcmp(name, "tcp") == 0 && !(tcp->invflags & XT_TCP_INV_DSTPT))
		return tcp->dpts[0] == tcp->dpts[1] ? tcp->dpts[0] : 0;
	if (strcmp(name, "udp") == 0 && !(udp->invflags & XT_UDP_INV_DSTPT))
		return udp->dpts[0] == udp->dpts[1] ? udp->dpts[0] : 0;
	return 0;
}

/* An entry's matches are followed by its target, and both begin alike. */
static void read_legacy_rules(struct ruleset_uses *uses, bool ipv6, const char *table)
{
	CLEANUP(free) struct ipt_get_entries *entries = legacy_read(ipv6, table);

	for (size_t at = 0, bytes; entries && at < entries->size; at += bytes) {
		const char *entry = (const char *)entries->entrytable + at;
		size_t offset = ipv6 ? sizeof(struct ip6t_entry) : sizeof(struct ipt_entry);
		uint16_t port = 0;

		bytes = ipv6 ? ((const struct ip6t_entry *)entry)->next_offset
			     : ((const struct ipt_entry *)entry)->next_offset;
		while (offset < bytes) {
			const struct xt_entry_match *match = (const void *)(entry + offset);

			port = port ?: port_of_match(match->u.user.name, match->data);
			note_use(uses, match->u.user.name, port);
			redirects_add_target(&uses->redirects, ipv6, match->u.user.name,
					     match->u.user.revision, match->data, port);
			offset += match->u.match_size;
		}
	}
}

static const char *text_inside(struct nlattr *nest, int type)
{
	struct nlattr *text = inside(nest, type);

	return text ? nla_get_string(text) : "";
}

/* What an expression does: itself, or by what it wraps. */
static const char *use_of(const char *name, struct nlattr *data)
{
	if (strcmp(name, "match") == 0 || strcmp(name, "target") == 0)
		return text_inside(data, NFTA_MATCH_NAME);
	if (strcmp(name, "meta") == 0 && holds(inside(data, NFTA_META_KEY), NFT_META_PKTTYPE))
		return "pkttype";
	if (strcmp(name, "dynset") == 0)
		return text_inside(inside(data, NFTA_DYNSET_EXPR), NFTA_EXPR_NAME);
	if (strcmp(name, "objref") == 0 &&
	    holds(inside(data, NFTA_OBJREF_IMM_TYPE), NFT_OBJECT_SYNPROXY))
		return "synproxy";
	return name;
}

static bool loads_port(const char *name, struct nlattr *data)
{
	return strcmp(name, "payload") == 0 &&
	       holds(inside(data, NFTA_PAYLOAD_BASE), NFT_PAYLOAD_TRANSPORT_HEADER) &&
	       holds(inside(data, NFTA_PAYLOAD_OFFSET), offsetof(struct udphdr, dest)) &&
	       holds(inside(data, NFTA_PAYLOAD_LEN), sizeof(uint16_t));
}

struct reading {
	struct ruleset_uses uses;
	struct netlink *asker; /* the first is busy with the list of rules */
};

/* A chain that is on no hook may be reached from any. */
static int read_classifying_chain(struct nlmsghdr *reply, void *context)
{
	uint8_t family = ((const struct nfgenmsg *)nlmsg_data(reply))->nfgen_family;
	struct nlattr *hook =
		inside(nlmsg_find_attr(reply, sizeof(struct nfgenmsg), NFTA_CHAIN_HOOK),
		       NFTA_HOOK_HOOKNUM);
	struct ruleset_uses *uses = context;

	if (family == NFPROTO_NETDEV) {
		uses->classifies_at_ingress |= holds(hook, NF_NETDEV_INGRESS);
	} else if (family != NFPROTO_BRIDGE && family != NFPROTO_ARP) {
		uses->classifies_at_ingress |= holds(hook, NF_INET_INGRESS);
		uses->classifies_in_input |= !hook || holds(hook, NF_INET_LOCAL_IN);
		uses->classifies |= uses->classifies_in_input || holds(hook, NF_INET_PRE_ROUTING);
	}
	return 0;
}

static void note_classifying(struct reading *reading, const struct nfgenmsg *of_rule,
			     struct nlattr **rule)
{
	const struct nfgenmsg header = { .nfgen_family = of_rule->nfgen_family };
	struct error ignored;

	reading->asker = reading->asker ?: netlink_open(NETLINK_NETFILTER, &ignored);
	if (!reading->asker || !rule[NFTA_RULE_CHAIN])
		return;

	struct nl_msg *request =
		netlink_request(reading->asker, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETCHAIN, 0,
				&header, sizeof(header));

	nla_put_string(request, NFTA_CHAIN_TABLE, nla_get_string(rule[NFTA_RULE_TABLE]));
	nla_put_string(request, NFTA_CHAIN_NAME, nla_get_string(rule[NFTA_RULE_CHAIN]));
	netlink_ask(reading->asker, read_classifying_chain, &reading->uses);
}

static bool sets_priority(const char *name, struct nlattr *data)
{
	return strcmp(name, "meta") == 0 && inside(data, NFTA_META_SREG) &&
	       holds(inside(data, NFTA_META_KEY), NFT_META_PRIORITY);
}

/* `loaded` collects the constants of a rule, of which the last are those of its NAT statement. */
static void note_redirect(struct redirects *redirects, bool ipv6, const char *name,
			  struct nlattr *data, uint16_t port, struct endpoint *loaded)
{
	struct nlattr *value = inside(inside(data, NFTA_IMMEDIATE_DATA), NFTA_DATA_VALUE);
	struct nlattr *info = inside(data, NFTA_TARGET_INFO);
	int bytes = strcmp(name, "immediate") == 0 && value ? nla_len(value) : 0;
	bool dnat = strcmp(name, "nat") == 0 && holds(inside(data, NFTA_NAT_TYPE), NFT_NAT_DNAT);

	if (bytes == sizeof(uint16_t))
		loaded->port = ntohs(nla_get_u16(value));
	if (bytes == sizeof(struct in_addr) || bytes == sizeof(struct in6_addr))
		loaded->address = address_from_raw(
			bytes == sizeof(struct in_addr) ? AF_INET : AF_INET6, nla_data(value));
	if (strcmp(name, "target") == 0 && info)
		redirects_add_target(redirects, ipv6, use_of(name, data),
				     !holds(inside(data, NFTA_TARGET_REV), 0), nla_data(info),
				     port);
	if (!dnat && strcmp(name, "redir") != 0)
		return;

	bool readdresses = dnat && inside(data, NFTA_NAT_REG_ADDR_MIN);
	struct endpoint target = { .port = port };

	if (readdresses)
		target.address = loaded->address;
	if (inside(data, dnat ? NFTA_NAT_REG_PROTO_MIN : NFTA_REDIR_REG_PROTO_MIN))
		target.port = loaded->port;
	if (!readdresses || !address_is_any(&target.address))
		redirects_add(redirects, &target);
}

static int read_rule(struct nlmsghdr *reply, void *context)
{
	const struct nfgenmsg *header = nlmsg_data(reply);
	struct reading *reading = context;
	struct endpoint loaded = {};
	struct nlattr *rule[NFTA_RULE_MAX + 1], *expression;
	bool port_loaded = false;
	uint16_t port = 0;
	int left;

	if (nlmsg_parse(reply, sizeof(struct nfgenmsg), rule, NFTA_RULE_MAX, NULL) < 0 ||
	    !rule[NFTA_RULE_TABLE] || !rule[NFTA_RULE_EXPRESSIONS] ||
	    nla_strcmp(rule[NFTA_RULE_TABLE], FIREWALL_LBD_TABLE) == 0)
		return 0;
	nla_for_each_nested(expression, rule[NFTA_RULE_EXPRESSIONS], left)
	{
		const char *name = text_inside(expression, NFTA_EXPR_NAME);
		struct nlattr *data = inside(expression, NFTA_EXPR_DATA);
		struct nlattr *value = inside(inside(data, NFTA_CMP_DATA), NFTA_DATA_VALUE);
		struct nlattr *info = inside(data, NFTA_MATCH_INFO);

		if (port_loaded && strcmp(name, "cmp") == 0 && value &&
		    holds(inside(data, NFTA_CMP_OP), NFT_CMP_EQ))
			port = ntohs(nla_get_u16(value));
		if (strcmp(name, "match") == 0 && info)
			port = port ?: port_of_match(use_of(name, data), nla_data(info));
		port_loaded = loads_port(name, data);
		note_use(&reading->uses, use_of(name, data), port);
		if (sets_priority(name, data))
			note_classifying(reading, header, rule);
		note_redirect(&reading->uses.redirects, header->nfgen_family == NFPROTO_IPV6, name,
			      data, port, &loaded);
	}
	return 0;
}

struct ruleset_uses ruleset_uses(struct netlink *netfilter)
{
	static const char *const tables[] = { "raw", "mangle", "nat", "filter" };
	const struct nfgenmsg every_family = { .version = NFNETLINK_V0 };
	struct reading reading = {};

	netlink_request(netfilter, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETRULE, NLM_F_DUMP,
			&every_family, sizeof(every_family));
	if (netlink_ask(netfilter, read_rule, &reading) < 0)
		reading.uses.conntrack = true;
	netlink_close(reading.asker);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(tables); i++)
		read_legacy_rules(&reading.uses, i % 2, tables[i / 2]);
	return reading.uses;
}
