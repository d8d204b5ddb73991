// SPDX-License-Identifier: BSD-2-Clause
#include "report/counters.h"

#include <inttypes.h>

#include "common/log.h"
#include "common/text.h"

#define AT(member) FIELD_FROM(struct counters, member)

/* The summary names a counter that has a `column`, in those words, unless it is 0. */
const struct field counters_fields[] = {
	{ "packets", "packets_total", "Packets seen, each once.", AT(packets.packets) },
	{ "bytes", "bytes_total", "Bytes of those, with their link headers.", AT(packets.bytes) },
	{ "flows", "flows_total", "Flows begun.", AT(flows.flows) },
	{ "active_flows", "active_flows", "Flows that have not ended.", AT(flows.active_flows) },
	{ "max_flows", "max_flows", "The limit on flows.", AT(max_flows) },
	{ "inspected_packets", "inspected_packets_total", "Packets read in user space.",
	  AT(flows.inspected_packets) },
	{ "fragment_packets", "fragment_packets_total",
	  "Fragments but the first, which count in no flow.", AT(packets.fragments),
	  .column = "later fragments" },
	{ "non_ip_packets", "non_ip_packets_total", "Packets that are not IP.", AT(packets.not_ip),
	  .column = "not IP" },
	{ "malformed_packets", "malformed_packets_total", "Packets whose headers cannot be read.",
	  AT(packets.malformed), .column = "malformed" },
	{ "dropped_packets", "dropped_packets_total", "Packets that a rule dropped.",
	  AT(packets.dropped), .column = "dropped by rules" },
	{ "held_packets", "held_packets_total", "Packets held until they were inspected.",
	  AT(packets.handed) },
	{ "unheld_packets", "unheld_packets_total",
	  "Packets that were only copied, since a worker was behind.", AT(packets.refused),
	  .column = "not held" },
	{ "overload_packets", "overload_packets_total",
	  "Packets dropped unread, since there was no room for them to wait.", AT(packets.shed),
	  .column = "dropped unread" },
	{ "lost_copies", "lost_copies_total", "Copies that found the buffer full.",
	  AT(packets.lost), .column = "copies lost" },
	{ "overflow_packets", "overflow_packets_total",
	  "Packets of new flows that met the flow limit.", AT(packets.overflow),
	  .column = "past the flow limit" },
	{ "evicted_flows", "evicted_flows_total", "Flows ended early at the flow limit.",
	  AT(flows.evicted_flows), .column = "flows ended early at the flow limit" },
	{ "lost_records", "lost_records_total", "Records that standard output did not take.",
	  AT(lost_records), .column = "records lost" },
	{ "ipfix_records", "ipfix_records_total", "IPFIX records made.", AT(ipfix_records) },
	{ "ipfix_errors", "ipfix_errors_total", "IPFIX messages that failed.", AT(ipfix_errors),
	  .column = "IPFIX messages failed" },
	{ "fault", "fault", "1 while dpid cannot do all of its work.", .presence = true },
	{ "protocols", .fields = top_fields },
	{},
};

json_t *counters_json(struct counters *counters, const struct output *output, const struct top *top,
		      size_t lines)
{
	json_t *object = json_object();

	counters->packets.overflow += counters->flows.overflow_packets;
	counters->packets.dropped -= MIN(counters->packets.shed, counters->packets.dropped);
	counters->lost_records = output->writer.lost_lines;
	counters->ipfix_records = output->ipfix_stats.records;
	counters->ipfix_errors = output->ipfix_stats.failed_messages;
	top_to_json(top, lines, output->names, fields_to_json(counters_fields, counters, object));
	return object;
}

int counters_print(const json_t *report)
{
	CLEANUP(columns_free) struct columns *table = columns_new("COUNTER|>VALUE");

	for (const struct field *field = counters_fields; field->type == FIELD_U64; field++) {
		columns_add(table, "%s", field->key);
		columns_add(table, "%" PRIu64, json_get_uint(report, field->key));
	}
	return columns_print(table, stdout);
}

static void print_protocols(const json_t *report, FILE *out)
{
	static const struct field fields[] = {
		{ "name", .column = "PROTOCOL" },    { "flows", .column = ">FLOWS" },
		{ "packets", .column = ">PACKETS" }, { "bytes", .column = ">BYTES" },
		{ "share", .column = ">SHARE" },     {},
	};
	json_t *rows = json_object_get(report, "protocols"), *row;
	double total = MAX(json_get_number(report, "bytes"), 1);
	size_t i;

	json_array_foreach(rows, i, row)
		json_object_set_new(
			row, "share",
			json_sprintf("%.1f%%", 100 * json_get_number(row, "bytes") / total));
	fields_print(fields, rows, out);
}

void counters_print_summary(const json_t *report, const struct output *output)
{
	char line[1024] = "";

	text_append(line, sizeof(line),
		    "total: %" PRIu64 " flows, %" PRIu64 " packets, %" PRIu64 " bytes; %" PRIu64
		    " packets inspected",
		    json_get_uint(report, "flows"), json_get_uint(report, "packets"),
		    json_get_uint(report, "bytes"), json_get_uint(report, "inspected_packets"));
	for (const struct field *field = counters_fields; field->key; field++) {
		uint64_t value = json_get_uint(report, field->key);

		if (field->column && value)
			text_append(line, sizeof(line), ", %" PRIu64 " %s", value, field->column);
	}
	if (output->format != OUTPUT_SUMMARY) {
		log_info("%s", line);
		return;
	}
	print_protocols(report, output->stream);
	fprintf(output->stream, "\n%s\n", line);
}
