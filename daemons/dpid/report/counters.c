// SPDX-License-Identifier: BSD-2-Clause
#include "report/counters.h"

#include <inttypes.h>
#include <string.h>

#include "common/report/columns.h"
#include "common/log.h"
#include "common/report/metrics.h"
#include "common/text.h"
#include "common/config/units.h"

#define AT(field) offsetof(struct counters, field)

static const struct counter {
	const char *name;
	size_t offset;
	const char *help;
	const char *remark; /* in the summary, unless it is 0 */
	bool gauge;
} counters[] = {
	{ "packets", AT(packets.packets), .help = "Packets seen, each once." },
	{ "bytes", AT(packets.bytes), .help = "Bytes of those, with their link headers." },
	{ "flows", AT(flows.flows), .help = "Flows begun." },
	{ "active_flows", AT(flows.active_flows), "Flows that have not ended.", .gauge = true },
	{ "max_flows", AT(max_flows), "The limit on flows.", .gauge = true },
	{ "inspected_packets", AT(flows.inspected_packets), .help = "Packets read in user space." },
	{ "fragment_packets", AT(packets.fragments),
	  "Fragments but the first, which count in no flow.", .remark = "later fragments" },
	{ "non_ip_packets", AT(packets.not_ip), "Packets that are not IP.", .remark = "not IP" },
	{ "malformed_packets", AT(packets.malformed), "Packets whose headers cannot be read.",
	  .remark = "malformed" },
	{ "dropped_packets", AT(packets.dropped), "Packets that a rule dropped.",
	  .remark = "dropped by rules" },
	{ "held_packets", AT(packets.handed), .help = "Packets held until they were inspected." },
	{ "unheld_packets", AT(packets.refused),
	  "Packets that were only copied, since a worker was behind.", .remark = "not held" },
	{ "lost_copies", AT(packets.lost), "Copies that found the buffer full.",
	  .remark = "copies lost" },
	{ "overflow_packets", AT(packets.overflow), "Packets that passed unread at the flow limit.",
	  .remark = "past the flow limit" },
	{ "evicted_flows", AT(flows.evicted_flows),
	  "Flows of a file ended early at the flow limit.",
	  .remark = "flows ended early at the flow limit" },
	{ "lost_records", AT(lost_records), "Records that standard output did not take.",
	  .remark = "records lost" },
	{ "ipfix_records", AT(ipfix.records), .help = "IPFIX records made." },
	{ "ipfix_errors", AT(ipfix.failed_messages), "IPFIX messages that failed.",
	  .remark = "IPFIX messages failed" },
};

json_t *counters_json(const struct counters *totals, const struct top *tally,
		      const struct inspector *names)
{
	struct counters all = *totals;
	json_t *object = json_object();

	all.packets.overflow += all.flows.overflow_packets;
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		const uint64_t *value = (const void *)((const char *)&all + counters[i].offset);

		json_object_set_new(object, counters[i].name, json_integer(*value));
	}
	json_object_set_new(object, "protocols", top_json(tally, TOP_PROTOCOLS, SIZE_MAX, names));
	return object;
}

void counters_print_counters(const json_t *totals)
{
	CLEANUP(columns_free) struct columns *table = columns_new("COUNTER|>VALUE");

	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		columns_add(table, "%s", counters[i].name);
		columns_add(table, "%" PRIu64, json_get_uint(totals, counters[i].name));
	}
	columns_print(table, stdout);
}

static void print_protocols(const json_t *totals, FILE *out)
{
	CLEANUP(columns_free)
	struct columns *table = columns_new("PROTOCOL|>FLOWS|>PACKETS|>BYTES|>SHARE");
	const json_t *row;
	size_t i;

	json_array_foreach(json_object_get(totals, "protocols"), i, row) {
		columns_add(table, "%s", json_get_text(row, "name"));
		columns_add(table, "%" PRIu64, json_get_uint(row, "flows"));
		columns_add(table, "%" PRIu64, json_get_uint(row, "packets"));
		columns_add(table, "%" PRIu64, json_get_uint(row, "bytes"));
		columns_add(table, "%.1f%%",
			    100.0 * json_get_uint(row, "bytes") /
				    MAX(json_get_uint(totals, "bytes"), 1));
	}
	columns_print(table, out);
}

void counters_print_summary(const json_t *totals, enum output_format format, FILE *out)
{
	char line[1024] = "";

	text_append(line, sizeof(line),
		    "total: %" PRIu64 " flows, %" PRIu64 " packets, %" PRIu64 " bytes; %" PRIu64
		    " packets inspected",
		    json_get_uint(totals, "flows"), json_get_uint(totals, "packets"),
		    json_get_uint(totals, "bytes"), json_get_uint(totals, "inspected_packets"));
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		uint64_t value = json_get_uint(totals, counters[i].name);

		if (value && counters[i].remark)
			text_append(line, sizeof(line), ", %" PRIu64 " %s", value,
				    counters[i].remark);
	}
	if (format != OUTPUT_SUMMARY) {
		log_info("%s", line);
		return;
	}
	print_protocols(totals, out);
	fprintf(out, "\n%s\n", line);
}

static void write_by_protocol(const json_t *totals, const char *key, struct evbuffer *out)
{
	char name[64], help[64];
	const json_t *row;
	size_t i;

	snprintf(name, sizeof(name), "vnfkit_dpid_protocol_%s_total", key);
	snprintf(help, sizeof(help), "The %s that have their verdict, by protocol.", key);
	metrics_family(out, name, help);
	json_array_foreach(json_object_get(totals, "protocols"), i, row)
		metrics_sample(out, name, json_get_uint(row, key), "protocol",
			       json_get_text(row, "name"), NULL);
}

void counters_write_metrics(const json_t *totals, struct evbuffer *out)
{
	metrics_build_info(out, "dpid");
	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		char name[64];

		snprintf(name, sizeof(name), "vnfkit_dpid_%s%s", counters[i].name,
			 counters[i].gauge ? "" : "_total");
		metrics_family(out, name, counters[i].help);
		metrics_sample(out, name, json_get_uint(totals, counters[i].name), NULL);
	}
	write_by_protocol(totals, "flows", out);
	write_by_protocol(totals, "packets", out);
	write_by_protocol(totals, "bytes", out);
}
