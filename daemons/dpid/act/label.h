/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the kernel keeps of a flow for the next process. This is a stored format: a later release
 * must read it. Protocols go by name, since their ids change with nDPI and the list of domains.
 */
#pragma once

#include "observe/flow.h"

/* Returns the size. */
size_t label_write(const struct flow *flow, const struct inspector *names,
		   uint8_t label[static VNF_PIPELINE_MAX_LABEL_BYTES]);
/* Fills a new flow. Changes nothing if the label is not whole. */
bool label_read(struct flow *flow, const struct inspector *names, const uint8_t *label,
		size_t bytes);
