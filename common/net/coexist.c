// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/coexist.h"

#include "common/net/firewall.h"
#include "common/sysfs.h"

#include <stdarg.h>

#define RP_FILTER_STRICT 1

struct review {
	const char *interface;
	coexist_say_fn *say;
	void *context;
};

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

PRINTF(3, 4)
static void tell(const struct review *review, enum log_level level, const char *format, ...)
{
	char text[400];
	int length = snprintf(text, sizeof(text), "%s: ", review->interface);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + length, sizeof(text) - length, format, arguments);
	va_end(arguments);
	review->say(review->context, level, text);
}

static void review_firewall(const struct review *review)
{
	char place[FIREWALL_PLACE_SIZE];

	if (firewall_filters_forwarding(place))
		tell(review, LOG_LEVEL_WARNING,
		     "requests to lbd under an ingress limit meet the host's firewall, where %s may drop or translate them: accept traffic to the backends there, ahead of any masquerade or rule on connection state",
		     place);
	else
		tell(review, LOG_LEVEL_INFO,
		     "requests to lbd under an ingress limit meet the host's firewall, which has no rule for forwarded traffic now");
}

void coexist_review(const char *interface, uint32_t traits, coexist_say_fn *say, void *context)
{
	const struct review review = { interface, say, context };

	if (traits & COEXIST_XDP)
		tell(&review, LOG_LEVEL_WARNING,
		     "what lbd forwards at XDP escapes tcshape's limits, both ways: set hook = tc");
	if (traits & COEXIST_DSR)
		tell(&review, LOG_LEVEL_WARNING,
		     "with lbd's forward = dsr, tcshape drops requests to the limit without pacing them, and never sees the replies: set forward = nat, or limit on the router");
	if (traits & COEXIST_FULLNAT_IPV4 && !coexist_takes_own_sources(interface)) {
		tell(&review, LOG_LEVEL_WARNING,
		     "with lbd's forward = fullnat, tcshape drops IPv4 requests to the limit without pacing them: to pace them, set the sysctl net/ipv4/conf/%s/accept_local to 1, and rp_filter to 0 or 2",
		     interface);
		traits &= ~COEXIST_FULLNAT_IPV4;
	}
	if (traits & (COEXIST_NAT | COEXIST_FULLNAT_IPV4 | COEXIST_FULLNAT_IPV6))
		review_firewall(&review);
}
