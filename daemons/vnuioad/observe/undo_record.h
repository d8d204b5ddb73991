/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * vnuioad's journal of pins, with the nodes and the memory binding that go with them:
 *
 *   <placement nodes="1" home="1" memory="1"> <original explicit="no" memory="">
 *
 * libvirt cannot delete a live pin or binding. So a record that is no longer needed stays under
 * UNDO_RECORD_LEFT_URI, where only the hook reads it.
 */
#pragma once

#include "common/virt/pin_journal.h"

#define UNDO_RECORD_URI "urn:vnfkit:vnuioad"
#define UNDO_RECORD_LEFT_URI "urn:vnfkit:vnuioad:left"

/* A zeroed one is absent. Nodes are kernel ids. */
struct undo_record {
	bool present;
	struct cpuset nodes; /* empty once the guest has been released */
	int home;
	struct cpuset memory; /* the binding that we last set, if any */
	struct pin_journal journal;
	bool original_explicit; /* else the original only stands for "every CPU of the host" */
	struct cpuset original_memory;
};

void undo_record_clear(struct undo_record *record);

/* The element may be NULL. Fails on a damaged record, or one of a later version. */
int undo_record_read(const xmlNode *element, struct undo_record *record, struct error *error);
/* The document of the element, or NULL. */
xmlDoc *undo_record_xml(const struct undo_record *record, struct error *error);

/* Whether we set each of these pins. One that we never saw may also be as wide as `unpinned`. */
bool undo_record_owns_pins(const struct undo_record *record, const struct pinning *pinning,
			   const struct cpuset *unpinned);
