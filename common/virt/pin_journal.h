/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a program has done to a running domain's pins. It is kept in the domain's live metadata, so
 * that any later process can undo it, also after a migration:
 *
 *   <NAME version="1">
 *     <original>PINS</original> <unlisted>PINS</unlisted>
 *     <applied>PINS</applied> <previous>PINS</previous>
 *   </NAME>
 *
 * Each program has its own namespace and NAME, and adds its own attributes. This is a stored
 * format.
 */
#pragma once

#include "common/virt/pinning.h"

#define PIN_JOURNAL_VERSION 1
/* vnuioad reads this one too: until it expires, and when the guest arrives from elsewhere. */
#define VIRTBENCH_URI "urn:vnfkit:virtbench"

/* A zeroed one is empty. */
struct pin_journal {
	struct pinning original; /* as libvirt listed them before the first change */
	struct pinning unlisted; /* the threads that ran elsewhere than that */
	struct pinning applied;
	struct pinning previous; /* only while the pins are on their way from it to `applied` */
};

void pin_journal_clear(struct pin_journal *journal);

/* Fills an empty one. Returns -EPROTO if the element is damaged, or of another version. */
int pin_journal_read(const xmlNode *element, struct pin_journal *journal, struct error *error);
/* Fills an empty element. Fails only for lack of memory, or if the element is NULL. */
int pin_journal_write(const struct pin_journal *journal, xmlNode *element, struct error *error);

/*
 * Notes a change. Store the journal before making it, so that the pins of either side are known as
 * ours after a crash. Then clear `previous`, and store it again.
 */
int pin_journal_begin(struct pin_journal *journal, const struct pinning *current,
		      const struct pinning *target, struct error *error);

/* Whether the pin is as the journal's last change left it, or found it. */
bool pin_journal_owns(const struct pin_journal *journal, const struct pin *pin);

/*
 * Sets in `wanted` the original of each current pin that nobody else has changed. The two may be
 * one. Returns how many pins someone else has changed.
 */
int pin_journal_revert(const struct pin_journal *journal, const struct pinning *current,
		       struct pinning *wanted, struct error *error);
