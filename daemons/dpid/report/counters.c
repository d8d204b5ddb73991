// SPDX-License-Identifier: BSD-2-Clause
#include "report/counters.h"

#include <inttypes.h>

#include "common/log.h"
#include "common/text.h"

#define AT(member) FIELD_FROM(struct counters, member)

const struct field counters_fields[] = {
	{ "packets", "packets_total", "Packets seen, each once.", AT(packets.packets) },
	{ "bytes", "bytes_total", "Bytes of those, with their link headers.", AT(packets.bytes) },
	{ "flows", "flows_total", "Flows begun.", AT(flows.flows) },
	{ "active_flows", "active_flows", "Flows that have not ended.", AT(flows.active_flows) },
	{ "max_flows", "max_flows", "The limit on flows.", AT(max_flows) },
	{ "inspected_packets", "inspected_packets_total", "Packets read in user space.",
	  AT(flows.inspected_packets) },
	{ "fragment_packets", "fragment_packets_total",
	  "Fragments but the first, which count in no flow.", AT(packets.fragments) },
	{ "non_ip_packets", "non_ip_packets_total", "Packets that are not IP.",
	  AT(packets.not_ip) },
	{ "malformed_packets", "malformed_packets_total", "Packets whose headers cannot be read.",
	  AT(packets.malformed) },
	{ "dropped_packets", "dropped_packets_total", "Packets that a rule dropped.",
	  AT(packets.dropped) },
	{ "held_packets", "held_packets_total", "Packets held until they were inspected.",
	  AT(packets.handed) },
	{ "unheld_packets", "unheld_packets_total",
	  "Packets that were only copied, since a worker was behind.", AT(packets.refused) },
	{ "lost_copies", "lost_copies_total", "Copies that found the buffer full.",
	  AT(packets.lost) },
	{ "overflow_packets", "overflow_packets_total",
	  "Packets that passed unread at the flow limit.", AT(packets.overflow) },
	{ "evicted_flows", "evicted_flows_total", "Flows of a file ended early at the flow limit.",
	  AT(flows.evicted_flows) },
	{ "lost_records", "lost_records_total", "Records that standard output did not take.",
	  AT(lost_records) },
	{ "ipfix_records", "ipfix_records_total", "IPFIX records made.", AT(ipfix.records) },
	{ "ipfix_errors", "ipfix_errors_total", "IPFIX messages that failed.",
	  AT(ipfix.failed_messages) },
	{ "fault", "fault", "1 while dpid cannot do all of its work.", .presence = true },
	{ "protocols", .fields = top_fields },
	{},
};

/* The words for the counters that the summary names unless they are 0. */
static const char *const remarks[][2] = {
	{ "fragment_packets", "later fragments" },
	{ "non_ip_packets", "not IP" },
	{ "malformed_packets", "malformed" },
	{ "dropped_packets", "dropped by rules" },
	{ "unheld_packets", "not held" },
	{ "lost_copies", "copies lost" },
	{ "overflow_packets", "past the flow limit" },
	{ "evicted_flows", "flows ended early at the flow limit" },
	{ "lost_records", "records lost" },
	{ "ipfix_errors", "IPFIX messages failed" },
};

json_t *counters_json(const struct counters *counters, const struct top *top,
		      const struct inspector *names)
{
	struct counters all = *counters;
	json_t *object = json_object();

	all.packets.overflow += all.flows.overflow_packets;
	fields_to_json(counters_fields, &all, object);
	json_object_set_new(object, "protocols", top_json(top, TOP_PROTOCOLS, SIZE_MAX, names));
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
	CLEANUP(columns_free)
	struct columns *table = columns_new("PROTOCOL|>FLOWS|>PACKETS|>BYTES|>SHARE");
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(report, "protocols"), i, row) {
		columns_add(table, "%s", json_get_text(row, "name"));
		columns_add(table, "%" PRIu64, json_get_uint(row, "flows"));
		columns_add(table, "%" PRIu64, json_get_uint(row, "packets"));
		columns_add(table, "%" PRIu64, json_get_uint(row, "bytes"));
		columns_add(table, "%.1f%%",
			    100.0 * json_get_uint(row, "bytes") /
				    MAX(json_get_uint(report, "bytes"), 1));
	}
	columns_print(table, out);
}

void counters_print_summary(const json_t *report, enum output_format format, FILE *out)
{
	char line[1024] = "";

	text_append(line, sizeof(line),
		    "total: %" PRIu64 " flows, %" PRIu64 " packets, %" PRIu64 " bytes; %" PRIu64
		    " packets inspected",
		    json_get_uint(report, "flows"), json_get_uint(report, "packets"),
		    json_get_uint(report, "bytes"), json_get_uint(report, "inspected_packets"));
	for (size_t i = 0; i < ARRAY_SIZE(remarks); i++) {
		uint64_t value = json_get_uint(report, remarks[i][0]);

		if (value)
			text_append(line, sizeof(line), ", %" PRIu64 " %s", value, remarks[i][1]);
	}
	if (format != OUTPUT_SUMMARY) {
		log_info("%s", line);
		return;
	}
	print_protocols(report, out);
	fprintf(out, "\n%s\n", line);
}
