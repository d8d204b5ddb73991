/* SPDX-License-Identifier: BSD-2-Clause */
/* Edits a <domain> so that it starts in its seat. */
#pragma once

#include "act/pins.h"
#include "observe/domain_info.h"

/*
 * Adds pins, a memory policy and a mark that they are ours. Memory is only preferred or
 * interleaved, never bound, so that a full node can neither stop the start nor get the guest
 * killed.
 */
int define_placement(const struct site *site, const struct layout *layout,
		     const struct definition *definition, xmlNode *domain, struct error *error);

/*
 * Removes what define_placement() added. Returns 1 if there was any, else 0; or -EBUSY if it has
 * been edited since.
 */
int define_undo(xmlNode *domain, struct error *error);
