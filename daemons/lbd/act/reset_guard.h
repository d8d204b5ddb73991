/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chains of lbd's table that keep connections alive while a hook is missing. Their packets then
 * reach the host's stack, which would reset them, or leave untranslated, and the client would.
 */
#pragma once

#include "act/nft_tag.h"
#include "observe/network.h"

/* The table must have its set `services`. */
void reset_guard_add(struct nft_batch *batch, const struct version *version,
		     const struct config *config, const struct network *network);
