/* SPDX-License-Identifier: BSD-2-Clause */
/* Everything that dpid has counted: as JSON, as a summary for people, and as metrics. */
#pragma once

#include "observe/tracker.h"

struct counters {
	struct vnf_pipeline_stats packets;
	struct tracker_stats flows;
	uint64_t max_flows, lost_records, ipfix_records, ipfix_errors;
};

extern const struct field counters_fields[];

/* Completes the counters from the output. Gives them by name, with up to `lines` of each table. */
json_t *counters_json(struct counters *counters, const struct output *output, const struct top *top,
		      size_t lines);

/* These take that JSON. */
int counters_print(const json_t *report);
/* At the end of a run: the table by protocol, or else a line in the log. */
void counters_print_summary(const json_t *report, const struct output *output);
