/* SPDX-License-Identifier: BSD-2-Clause */
/* An IPFIX exporter over UDP, with a record for each direction of a flow. Any thread. */
#pragma once

#include "report/flow_format.h"
#include "common/net/address.h"

struct ipfix;

struct ipfix_stats {
	uint64_t records;
	uint64_t failed_messages;
};

struct ipfix *ipfix_new(const struct endpoint *collector, struct error *error);
void ipfix_free(struct ipfix *ipfix);

/* Exports what the flow has gained since flow->exported. */
void ipfix_add(struct ipfix *ipfix, const struct flow_record *record);
void ipfix_flush(struct ipfix *ipfix);
struct ipfix_stats ipfix_get_stats(struct ipfix *ipfix);
