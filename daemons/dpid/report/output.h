/* SPDX-License-Identifier: BSD-2-Clause */
/* Where flow records go: stdout, and an IPFIX collector. Any thread. */
#pragma once

#include "config/config.h"
#include "report/ipfix.h"
#include "common/report/line_writer.h"

struct output {
	enum output_format format;
	bool events, live;
	const struct inspector *names;
	struct ipfix *ipfix;
	struct ipfix_stats ipfix_stats;
	uint64_t ipfix_interval_ns;
	int socket;		   /* to ask for the names of interfaces */
	FILE *stream;		   /* the way to stdout */
	struct line_writer writer; /* behind a live stream; drops what stdout does not take */
};

/* Writes CSV's heading. `live` flows carry monotonic times. `names` must outlive the output. */
int output_open(struct output *output, const struct config *config, const struct inspector *names,
		bool live, struct error *error);
/* Also takes one that is zeroed, or that failed to open. */
void output_close(struct output *output);

void output_verdict(struct output *output, const struct flow *flow);
/* Writes an "update" record, if one is due and the flow has gone on. An interval of 0 is off. */
void output_update(struct output *output, struct flow *flow, uint64_t interval_ns, uint64_t now_ns);
/* Exports a long flow's progress, if that is due, and then returns true. */
bool output_progress(struct output *output, struct flow *flow, uint64_t now_ns);
void output_end(struct output *output, const struct flow *flow, enum flow_end end);

/* Fails while stdout cannot be written. */
int output_flush(struct output *output);
