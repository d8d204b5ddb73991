/* SPDX-License-Identifier: BSD-2-Clause */
/* What matters in a domain's XML. Reading it asks nothing of the host. */
#pragma once

#include "common/virt/pin_journal.h"

#include <net/if.h>

#define DEFINITION_NAME_MAX 256
#define DEFINITION_CELLS_MAX 128
#define PORT_UPLINKS_MAX 16

/* <vnuioad:ignore xmlns:vnuioad="urn:vnfkit:vnuioad:ignore"/> opts a guest out. */
#define IGNORE_URI "urn:vnfkit:vnuioad:ignore"
/* Marks a placement that `vnuioad place` wrote. */
#define DEFINED_URI "urn:vnfkit:vnuioad:defined"

/* One of a guest's NICs. Names that do not apply are "". */
struct port {
	char link[IF_NAMESIZE];	  /* its tap or macvtap */
	char source[IF_NAMESIZE]; /* the bridge or device that it is plugged into */
	char network[DEFINITION_NAME_MAX];
	char pci[16]; /* of a device that is passed through */
	bool ovs;

	/* The rest is for uplink_resolve() to fill. */
	bool ignored;  /* the device is no NIC */
	bool isolated; /* nothing forwards its packets */
	char pf[IF_NAMESIZE];
	int vf, pci_node;
	/* If any, these stand for everything behind the bridge. "" is the default route. */
	char uplinks[PORT_UPLINKS_MAX][IF_NAMESIZE];
	int uplink_count;
};

struct definition {
	char name[DEFINITION_NAME_MAX], uuid[VIR_UUID_STRING_BUFLEN];
	unsigned int vcpus; /* those that are online */
	uint64_t memory_bytes;
	bool huge_pages;
	uint64_t page_bytes;  /* 0 for the host's default size */
	struct cpuset *cells; /* the vCPUs of each virtual NUMA cell */
	size_t cell_count;

	struct pinning pinning;
	struct cpuset unpinned; /* what a thread without a pin gets */
	struct cpuset range;	/* the CPUs that its owner allows all of its threads */
	bool has_pins;
	bool automatic;		    /* numad places it */
	struct cpuset memory_nodes; /* of <numatune>, by id */
	bool memory_hard;	    /* strict or restrictive */
	bool memory_rebindable;	    /* restrictive, with no setting for single cells */

	bool memory_fixed, vhost_user, ignored, defined;
	struct cpuset defined_nodes;
	long long measured_until; /* seconds since 1970, or 0 */

	struct port *ports;
	size_t port_count;
};

/* Fills a zeroed one from a <domain> as libvirt writes it. Clear it after a failure too. */
int definition_read(const xmlNode *domain, const struct cpuset *online,
		    struct definition *definition, struct error *error);
void definition_clear(struct definition *definition);
