// SPDX-License-Identifier: BSD-2-Clause
/*
 * igb, and ixgbe in Linux 6.1, report zeros for each VF. But the port counts every packet, so what
 * the host's own links have not counted went through the VFs that guests have.
 */
#include "observe/uplink.h"

#include "common/sysfs.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>

/* The two counts are not taken at the same moment. */
#define NOISE_SHARE 0.01
/* The kernel fills in as many statistics as it has by then, whatever it said before. */
#define STATISTICS_MAX 4096UL

static bool ask(const char *link, void *command)
{
	CLEANUP(close) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_data = command };

	memcpy(request.ifr_name, link, IF_NAMESIZE);
	return fd >= 0 && ioctl(fd, SIOCETHTOOL, &request) == 0;
}

/* What follows "rx" and "tx" in the names of the port's own counts. */
static const char *suffix_of(const char *driver)
{
	if (strcmp(driver, "igb") == 0)
		return "_packets";
	return strcmp(driver, "ixgbe") == 0 ? "_pkts_nic" : NULL;
}

static uint64_t read_counts(const char *link, const char *suffix)
{
	CLEANUP(free)
	struct ethtool_gstrings *names =
		calloc(1, sizeof(*names) + STATISTICS_MAX * ETH_GSTRING_LEN);
	CLEANUP(free)
	struct ethtool_stats *values =
		calloc(1, sizeof(*values) + STATISTICS_MAX * sizeof(uint64_t));
	uint64_t packets = 0;

	if (!names || !values)
		return 0;
	names->cmd = ETHTOOL_GSTRINGS;
	names->string_set = ETH_SS_STATS;
	values->cmd = ETHTOOL_GSTATS;
	if (!ask(link, names) || !ask(link, values))
		return 0;
	for (size_t i = 0; i < values->n_stats; i++) {
		const char *name = (const char *)names->data + i * ETH_GSTRING_LEN;

		if (strcmp(name + strlen("rx"), suffix) == 0)
			packets += values->data[i];
	}
	return packets;
}

uint64_t vf_read_port_packets(const struct link *pf)
{
	struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };

	ARRAY_FOREACH(counted, pf->vf_packets, pf->vf_count) {
		if (*counted)
			return 0;
	}
	if (!pf->vf_count || !ask(pf->name, &driver) || !suffix_of(driver.driver) ||
	    driver.n_stats > STATISTICS_MAX / 2)
		return 0;
	return read_counts(pf->name, suffix_of(driver.driver));
}

double vf_uncounted_pps(const struct network *network, const char *root, const struct link *pf)
{
	double port_pps = network->states[pf - network->links.items].port_pps, pps = port_pps;

	for (size_t i = 0; port_pps > 0 && i < network->links.count; i++) {
		const struct link *link = &network->links.items[i];

		if (link == pf ||
		    (network->states[i].node != -ENODEV &&
		     sysfs_number(0, "%s/sys/class/net/%s/device/physfn/net/%s/ifindex", root,
				  link->name, pf->name)))
			pps -= network->states[i].pps;
	}
	return pps > NOISE_SHARE * port_pps ? pps : 0;
}
