/* SPDX-License-Identifier: BSD-2-Clause */
/* An IPFIX exporter over UDP, with a record for each direction of a flow. Any thread. */
#pragma once

#include "report/flow_format.h"

struct ipfix;

struct ipfix_stats {
	_Atomic uint64_t records, failed_messages;
};

/* It counts in `stats`, which must outlive it. */
struct ipfix *ipfix_new(const struct endpoint *collector, struct ipfix_stats *stats,
			struct error *error);
void ipfix_free(struct ipfix *ipfix);

/* Exports what the flow has gained since flow->exported. */
void ipfix_add(struct ipfix *ipfix, struct flow_record record);
void ipfix_flush(struct ipfix *ipfix);
