/* SPDX-License-Identifier: BSD-2-Clause */
/* Where flow records go: stdout, and an IPFIX collector. Any thread. */
#pragma once

#include "config/config.h"
#include "report/ipfix.h"
#include "common/report/line_writer.h"

struct output;

/* `live` flows carry monotonic times and an interface. `names` must outlive the output. */
struct output *output_new(const struct config *config, const struct inspector *names, bool live,
			  struct error *error);
void output_free(struct output *output);

/* Writes CSV's heading. */
void output_begin(const struct output *output);
void output_verdict(struct output *output, const struct flow *flow);
/* Exports a long flow's progress, if that is due. */
void output_progress(struct output *output, struct flow *flow, uint64_t now_ns);
void output_end(struct output *output, const struct flow *flow, enum flow_end end);

/* Fails while stdout cannot be written. */
int output_flush(struct output *output);
/* The way to stdout. Live, it leads through the writer, which drops what stdout does not take. */
FILE *output_stream(const struct output *output);
struct line_writer *output_writer(struct output *output);
struct ipfix_stats output_ipfix_stats(struct output *output);
