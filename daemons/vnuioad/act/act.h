/* SPDX-License-Identifier: BSD-2-Clause */
/* Changes to a guest's placement. Any thread. */
#pragma once

#include "observe/domain_info.h"

#include <stdatomic.h>

/*
 * pins.c: a pin for each thread, within the guest's range, in an empty pinning. -ENOSPC if the home
 * has no CPU for it.
 */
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

/* affinity.c: sets the CPUs of the guest's threads by system call, once they are in its journal. */
int affinity_place(const struct host *host, struct domain_info *info, struct placement placement,
		   struct error *error);
/* Gives the threads that we hold their original CPUs, and removes the journal. */
int affinity_restore(const struct host *host, const struct domain_info *info, struct error *error);
/* 1 if each thread had the CPUs that affinity_place() would give it, else 0; or as pins_choose().
 */
int affinity_is_current(const struct host *host, const struct domain_info *info);

struct order {
	enum action action;
	struct placement placement; /* for ACTION_MOVE and ACTION_BIND */
	/* The rest is for ACTION_BIND. */
	bool keep_binding;	   /* have libvirt bind the memory, and not just move it */
	double memory_limit;	   /* the share of a node at which no more pages go there */
	const atomic_bool *cancel; /* ends a move of pages */
};

struct page_tally {
	double moved_bytes, stuck_bytes;
	const char *cut_short; /* "; why", or NULL */
};

/*
 * page_move.c: moves the pages that are off the placement's nodes onto them, a batch at a time. It
 * sets no policy and no limit, so it leaves nothing to undo. -EOPNOTSUPP if no page would move.
 */
int page_move(const struct host *host, const struct domain_info *info, const struct order *order,
	      struct page_tally *tally, struct error *error);

/* live_xml.c: changes to a running libvirt domain. Each keeps the record and `info` in step. */
struct actor {
	const struct host *host;
	virDomainPtr domain;
	struct domain_info *info;
	struct error *error;
};

int live_xml_bind(struct actor *actor, nodemask nodes);
/* Lifts the binding, if it is ours. */
int live_xml_widen(struct actor *actor);
/* Puts back the pins that the record has as the original. */
int live_xml_unpin(struct actor *actor);
/* Leaves only the note by which the hook finds what libvirt cannot delete. */
int live_xml_retire(struct actor *actor);

struct outcome {
	char report[256]; /* what was read back */
	struct page_tally pages;
	struct domain_info *info; /* afterwards, also after most failures; the caller frees it */
};

/*
 * Reads the guest afresh, then acts, which may take minutes. Returns -ENOENT if it is gone, -EBUSY
 * if it must now be left alone, and -EOPNOTSUPP if this cannot be done to it.
 */
int act(const struct host *host, struct subject subject, const struct order *order,
	struct outcome *outcome, struct error *error);

/*
 * restore.c: releases every guest that has a journal, and with a `uri` every domain that has a
 * record. It logs each, and does all that it can before it fails. Returns how many.
 */
int act_restore_all(const struct host *host, const char *uri, struct error *error);
