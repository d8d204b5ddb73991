/* SPDX-License-Identifier: BSD-2-Clause */
/* A flow as one line of JSON or CSV. */
#pragma once

#include "observe/flow.h"

struct flow_record {
	const struct flow *flow;
	enum flow_end end; /* FLOW_ACTIVE for the event at the verdict, and for an update */
	const struct inspector *names;
	int64_t epoch_ns;      /* what makes the flow's times wall-clock times */
	const char *interface; /* or NULL */
	bool update;
	bool live;
};

/* Threads may share `out`: their lines do not mix. */
void flow_format_write_json(const struct flow_record *record, FILE *out);
void flow_format_write_csv(const struct flow_record *record, FILE *out);
void flow_format_write_csv_heading(FILE *out);
