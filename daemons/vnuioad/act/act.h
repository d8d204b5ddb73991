/* SPDX-License-Identifier: BSD-2-Clause */
/* Changes to a domain's placement. Any thread. */
#pragma once

#include "observe/domain_info.h"

/* pins.c: a pin for each thread, in an empty pinning. -ENOSPC if the home has no usable CPU. */
int pins_choose(const struct host *host, struct placement placement,
		const struct definition *definition, struct pinning *pinning, struct error *error);

/* The node of each virtual NUMA cell: the home takes as many as it can, then the next nearest. */
void pins_choose_cells(const struct host *host, struct placement placement,
		       const struct definition *definition, int *nodes);

/*
 * define.c: gives a <domain> pins, a memory policy and a mark that they are ours. Memory is never
 * bound, so that a full node can neither stop the start nor get the guest killed.
 */
int define_placement(const struct host *host, struct placement placement,
		     const struct definition *definition, xmlNode *domain, struct error *error);

/*
 * Removes what define_placement() added. Returns 1 if there was any, else 0; or -EBUSY if it has
 * been edited since.
 */
int define_undo(xmlNode *domain, struct error *error);

/*
 * incoming.c: edits a <domain> from another host or an earlier time to what it was before we or
 * virtbench placed it. Returns 1 if it had a record, else 0, or a negative errno.
 */
int incoming_undo(xmlNode *domain, struct error *error);

struct order {
	enum action action;
	struct placement placement; /* for ACTION_MOVE and ACTION_BIND */
	bool keep_binding;	    /* after ACTION_BIND */
	bool forget;		    /* remove the record after ACTION_RELEASE */
};

struct outcome {
	char report[256];	  /* what was read back; "" if there was nothing to do */
	struct domain_info *info; /* afterwards, also after most failures; the caller frees it */
};

/*
 * Reads the domain afresh, then acts through libvirt, which may take minutes. Returns -ENOENT if it
 * is gone, -EBUSY if it must now be left alone, and -EOPNOTSUPP if libvirt cannot do this to it.
 */
int act(const struct host *host, virDomainPtr domain, const struct order *order,
	struct outcome *outcome, struct error *error);

/* Releases and forgets every running domain that has a record, and logs each. Returns how many. */
int act_restore_all(const struct host *host, const char *uri, struct error *error);
