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
 * UNDO_RECORD_LEFT_URI, where only the hook reads it.
 */
#pragma once

#include "common/virt/pinning.h"

#define UNDO_RECORD_URI "urn:vnfkit:vnuioad"
#define UNDO_RECORD_LEFT_URI "urn:vnfkit:vnuioad:left"
#define UNDO_RECORD_VERSION 1

/* A zeroed one is absent. Nodes are kernel ids. */
struct undo_record {
	bool present;
	struct cpuset nodes; /* empty once the guest has been released */
	int home;
	struct cpuset memory; /* the binding that we last set, if any */
	struct pinning original, applied, previous;
	bool original_explicit; /* else the original only stands for "every CPU of the host" */
	struct cpuset original_memory;
};

void undo_record_clear(struct undo_record *record);
#define undo_record_clear_cleanup undo_record_clear

/* From a <domain>. Fails on a damaged record, or one of a later version. */
int undo_record_read(const xmlNode *domain, struct undo_record *record, struct error *error);
int undo_record_write(virDomainPtr domain, const struct undo_record *record, struct error *error);
int undo_record_retire(virDomainPtr domain, const struct undo_record *record, struct error *error);

/* Whether we set each of these pins. One that we never saw may also be as wide as `unpinned`. */
bool undo_record_owns_pins(const struct undo_record *record, const struct pinning *pinning,
			   const struct cpuset *unpinned);

/*
 * Edits a <domain> from another host or an earlier time to what it was before we placed it. Returns
 * 1 if it had a record, else 0, or a negative errno.
 */
int undo_record_undo_in_xml(xmlNode *domain, struct error *error);
