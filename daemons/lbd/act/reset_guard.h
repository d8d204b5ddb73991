/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chains of lbd's table that keep connections alive while a hook is missing. Their packets then
 * reach the host's stack, which would reset them, or leave untranslated, and the client would.
 */
#pragma once

#include "act/nft_batch.h"
#include "observe/network.h"

/* Adds them to the table of the batch's family. */
void reset_guard_add(struct nft_batch *batch, const struct config *config,
		     const struct network *network);
