/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What vnuioad keeps in a running domain's metadata, so that any later process can undo it:
 *
 *   <placement version="1" nodes="1" home="1" memory="1">
 *     <original explicit="no" memory="">PINS</original>
 *     <applied>PINS</applied>
 *     <previous>PINS</previous>     only while pins are changing
 *   </placement>
 *
 * libvirt cannot delete a live pin or binding. So a record that is no longer needed stays under
 * RECORD_LEFT_URI, where only the hook reads it.
 */
#pragma once

#include "support/virt/pinning.h"

#define RECORD_URI "urn:vnfkit:vnuioad"
#define RECORD_LEFT_URI "urn:vnfkit:vnuioad:left"
#define RECORD_VERSION 1

/* A zeroed one is absent. Nodes are kernel ids. */
struct record {
	bool present;
	struct cpuset nodes; /* empty once the guest has been released */
	int home;
	struct cpuset memory; /* the binding that we last set, if any */
	struct pinning original, applied, previous;
	bool original_explicit; /* else the original only stands for "every CPU of the host" */
	struct cpuset original_memory;
};

void record_clear(struct record *record);
#define record_clear_cleanup record_clear

/* From a <domain>. Fails on a damaged record, or one of a later version. */
int record_read(const xmlNode *domain, struct record *record, struct error *error);
int record_write(virDomainPtr domain, const struct record *record, struct error *error);
int record_retire(virDomainPtr domain, const struct record *record, struct error *error);

/* Whether we set each of these pins. One that we never saw may also be as wide as `unpinned`. */
bool record_owns_pins(const struct record *record, const struct pinning *pinning,
		      const struct cpuset *unpinned);

/*
 * Edits a <domain> from another host or an earlier time to what it was before we placed it. Returns
 * 1 if it had a record, else 0, or a negative errno.
 */
int record_undo_in_xml(xmlNode *domain, struct error *error);
