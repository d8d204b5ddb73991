/* SPDX-License-Identifier: BSD-2-Clause */
/* Everything that dpid has counted: as JSON, as a summary for people, and as metrics. */
#pragma once

#include "observe/tracker.h"

struct counters {
	struct vnf_pipeline_stats packets;
	struct tracker_stats flows;
	struct ipfix_stats ipfix;
	uint64_t max_flows, lost_records;
};

extern const struct field counters_fields[];

/* The counters by name, and "protocols". */
json_t *counters_json(const struct counters *counters, const struct top *top,
		      const struct inspector *names);

/* These take that JSON. */
int counters_print(const json_t *report);
/* At the end of a run: the table by protocol, or else a line in the log. */
void counters_print_summary(const json_t *report, enum output_format format, FILE *out);
