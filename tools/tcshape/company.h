/* SPDX-License-Identifier: BSD-2-Clause */
/* lbd on an interface that tcshape limits. */
#pragma once

#include "links.h"
#include "notes.h"

/* Notes what limits cannot do beside the lbd on this interface, if there is one. */
void company_review(const struct link *link, struct notes *notes);
