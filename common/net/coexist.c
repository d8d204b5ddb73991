// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/coexist.h"

#include "common/net/firewall.h"
#include "common/sysfs.h"

#define RP_FILTER_STRICT 1

static long long setting_in_force(const char *interface, const char *key)
{
	long long own = sysfs_number(0, "/proc/sys/net/ipv4/conf/%s/%s", interface, key);
	long long all = sysfs_number(0, "/proc/sys/net/ipv4/conf/all/%s", key);

	return MAX(own, all);
}

bool coexist_takes_own_sources(const char *interface)
{
	return setting_in_force(interface, "accept_local") &&
	       setting_in_force(interface, "rp_filter") != RP_FILTER_STRICT;
}

void coexist_review(const char *interface, uint32_t traits, coexist_say_fn *say, void *context)
{
	char text[400], place[FIREWALL_PLACE_SIZE];

	if (traits & COEXIST_XDP)
		say(context, LOG_LEVEL_WARNING, interface,
		    "what lbd forwards at XDP escapes tcshape's limits, both ways: set hook = tc");
	if (traits & COEXIST_DSR)
		say(context, LOG_LEVEL_WARNING, interface,
		    "with lbd's forward = dsr, tcshape drops requests to the limit without pacing them, and never sees the replies: set forward = nat, or limit on the router");
	if (traits & COEXIST_FULLNAT_IPV4 && !coexist_takes_own_sources(interface)) {
		snprintf(
			text, sizeof(text),
			"with lbd's forward = fullnat, tcshape drops IPv4 requests to the limit without pacing them: to pace them, set the sysctl net/ipv4/conf/%s/accept_local to 1, and rp_filter to 0 or 2",
			interface);
		say(context, LOG_LEVEL_WARNING, interface, text);
		traits &= ~COEXIST_FULLNAT_IPV4;
	}
	if (!(traits & (COEXIST_NAT | COEXIST_FULLNAT_IPV4 | COEXIST_FULLNAT_IPV6)))
		return;
	if (firewall_filters_forwarding(place)) {
		snprintf(
			text, sizeof(text),
			"requests to lbd under an ingress limit meet the host's firewall, where %s may drop or translate them: accept traffic to the backends there, ahead of any masquerade or rule on connection state",
			place);
		say(context, LOG_LEVEL_WARNING, interface, text);
	} else {
		say(context, LOG_LEVEL_INFO, interface,
		    "requests to lbd under an ingress limit meet the host's firewall, which has no rule for forwarded traffic now");
	}
}
