/* SPDX-License-Identifier: BSD-2-Clause */
/* lbd on an interface that tcshape limits. */
#pragma once

#include "common/net/link.h"
#include "report/diagnostics.h"

/* Notes what limits cannot do beside the lbd on this interface, if there is one. */
void coexist_review_link(const struct link *link, struct diagnostics *diagnostics);
