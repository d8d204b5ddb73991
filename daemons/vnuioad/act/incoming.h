/* SPDX-License-Identifier: BSD-2-Clause */
/* The XML of a guest that comes by migration or from a saved image. */
#pragma once

#include "common/virt/pinning.h"

/* Takes the suite's placements out of a <domain>. Returns 1 if there was one. */
int incoming_undo(xmlNode *domain, struct error *error);
