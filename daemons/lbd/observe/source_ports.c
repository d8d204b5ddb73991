// SPDX-License-Identifier: BSD-2-Clause
#include "observe/source_ports.h"

#include "common/sysfs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define FIRST_UNPRIVILEGED_PORT 1024
#define SOURCE_PORTS_MIN 1024
#define USABLE_SHARE_MIN 4

void port_set_add(struct port_set *set, uint32_t first, uint32_t last)
{
	for (; first <= last && first % CHAR_BIT; first++)
		setbit(set->bits, first);

	uint32_t bytes = (last + 1 - first) / CHAR_BIT;

	memset(set->bits + first / CHAR_BIT, UINT8_MAX, bytes);
	for (first += bytes * CHAR_BIT; first <= last; first++)
		setbit(set->bits, first);
}

struct port_range source_ports_of_host(void)
{
	char text[64], *rest;
	bool known = !sysfs_read(text, sizeof(text), "/proc/sys/net/ipv4/ip_local_port_range");
	uint32_t first = strtoul(known ? text : "32768 60999", &rest, 10);

	return (struct port_range){ first, strtoul(rest, NULL, 10) + 1 - first };
}

/* Cuts the avoided ports off its ends. Returns how many are usable, or 0 for too few. */
static uint32_t trim(struct port_range *range, const struct port_set *avoided)
{
	uint32_t usable = 0, end = range->first + range->count;

	for (uint32_t port = range->first; port < end; port++) {
		if (isset(avoided->bits, port))
			continue;
		if (!usable++)
			range->first = port;
		range->count = port + 1 - range->first;
	}
	return usable >= MAX(SOURCE_PORTS_MIN, range->count / USABLE_SHARE_MIN) ? usable : 0;
}

struct port_range source_ports_choose(struct port_range ephemeral, struct port_set *avoided,
				      bool *shared)
{
	uint32_t end = ephemeral.first + ephemeral.count;
	struct port_range below = { .first = FIRST_UNPRIVILEGED_PORT };
	struct port_range above = { end, PORT_COUNT - end };

	below.count = MAX(ephemeral.first, below.first) - below.first;
	*shared = MAX(below.count, above.count) < SOURCE_PORTS_MIN;
	if (*shared)
		below.count = PORT_COUNT - below.first;

	struct port_range longer = below.count >= above.count ? below : above;
	uint32_t usable_below = trim(&below, avoided), usable_above = trim(&above, avoided);

	if (usable_below || usable_above)
		return usable_below >= usable_above ? below : above;
	*avoided = (struct port_set){};
	return longer;
}
