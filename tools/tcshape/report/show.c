// SPDX-License-Identifier: BSD-2-Clause
#include "report/report.h"

#include <math.h>
#include <string.h>

#include "common/array.h"
#include "common/report/metrics.h"
#include "common/text.h"

#define ADDRESSES_IN_TABLE 2

static uint64_t bps_of(const json_t *kbit)
{
	return llround(json_number_value(kbit) * 1000);
}

static void format_limit(FILE *out, const json_t *kbit, UNUSED const json_t *traffic)
{
	fputs(rate_text(bps_of(kbit)).text, out);
}

static void format_rate(FILE *out, const json_t *kbit, UNUSED const json_t *traffic)
{
	fputs(json_is_null(kbit) ? "-" : units_rate(bps_of(kbit)).text, out);
}

static void format_bytes(FILE *out, const json_t *bytes, const json_t *traffic)
{
	if (json_get_number(traffic, "rate_kbit") > 0)
		field_bytes(out, bytes, traffic);
	else
		fputc('-', out);
}

#define TRAFFIC(member) FIELD_FROM(struct traffic, member)

static const struct field traffic_fields[] = {
	{ "rate_kbit", "peer_limit_bytes_per_second",
	  "A peer's limit. as_id is empty for unlisted traffic.", .scale = 125, .required = true,
	  .column = ">LIMIT", .format = format_limit },
	{ .key = "minimum_kbit" },
	{ "current_kbit", .column = ">RATE", .format = format_rate },
	{ "bytes", "peer_bytes_total", "Link-layer bytes let through.", TRAFFIC(bytes),
	  .column = ">BYTES", .format = format_bytes },
	{ "packets", "peer_packets_total", "Packets let through.", TRAFFIC(packets) },
	{ "drops", "peer_dropped_packets_total", "Packets dropped as over the limit.",
	  TRAFFIC(drops), .column = ">DROPS" },
	{ "ecn_marks", "peer_marked_packets_total", "Packets marked with ECN in place of a drop.",
	  TRAFFIC(ecn_marks) },
	{},
};

static void format_id(FILE *out, const json_t *id, const json_t *row)
{
	fputs(json_get_text(row, "branch"), out);
	field_plain(out, id, row);
	fputs(id ? "" : "-", out);
}

static void format_keys(FILE *out, const json_t *addresses, const json_t *row)
{
	const json_t *marks = json_object_get(row, "marks");
	size_t first_mark = json_array_size(addresses), count = first_mark + json_array_size(marks);

	fputs(!addresses ? "all unlisted" : count ? "" : "-", out);
	for (size_t i = 0; i < MIN(count, ADDRESSES_IN_TABLE); i++) {
		struct shape_key mark =
			match_of_mark(json_integer_value(json_array_get(marks, i - first_mark)));

		fprintf(out, "%s%s", i ? ", " : "",
			json_string_value(json_array_get(addresses, i)) ?: match_text(&mark).text);
	}
	if (count > ADDRESSES_IN_TABLE)
		fprintf(out, " and %zu more", count - ADDRESSES_IN_TABLE);
}

static const struct field row_fields[] = {
	{ "as_id", .label = "as_id" },
	{ "as_id", .column = "AS_ID", .format = format_id },
	{ "interface", .label = "interface", .column = "INTERFACE" },
	{ "ingress", .label = "direction", .fields = traffic_fields, .column = ">IN LIMIT" },
	{ "egress", .label = "direction", .fields = traffic_fields, .column = ">OUT LIMIT" },
	{ "addresses", .column = "ADDRESSES", .format = format_keys },
	{},
};

static json_t *traffic_to_json(const struct stats_row *row, int direction, bool measured)
{
	const struct traffic *traffic = &row->traffic[direction];
	uint64_t bps = row->class->terms.bps[direction];
	uint64_t minimum_bps = row->class->terms.minimum_bps[direction];
	json_t *current =
		bps && measured ? json_integer((traffic->current_bps + 500) / 1000) : NULL;

	return fields_to_json(traffic_fields, traffic,
			      json_pack("{so? so? so?}", "rate_kbit",
					bps ? rate_to_json(bps) : NULL, "minimum_kbit",
					minimum_bps ? rate_to_json(minimum_bps) : NULL,
					"current_kbit", current));
}

static json_t *id_to_json(const struct as_id *id)
{
	return id->naming == SHAPE_NAMED_BY_NUMBER ? json_integer(strtoll(id->text, NULL, 10))
						   : json_text(id->text);
}

static json_t *peer_to_json(const struct plan *plan, const struct plan_class *class)
{
	const struct shape_terms *terms = &class->terms;
	json_t *addresses = json_array(), *marks = json_array();

	for (const struct match *match = class->matches; match; match = match->next) {
		if (match_is_mark(&match->key))
			json_array_append_new(marks, json_integer(match->key.value[0]));
		else
			json_array_append_new(addresses, json_string(match_text(&match->key).text));
	}
	return json_pack(
		"{so so? si so so}", "as_id", id_to_json(&class->id), "parent",
		terms->parent && !terms->mark ? id_to_json(&plan_class(plan, terms->parent)->id)
					      : NULL,
		"overhead_bytes", terms->overhead_bytes, "addresses", addresses, "marks", marks);
}

static json_t *row_to_json(const struct stats *stats, const struct stats_row *row)
{
	json_t *item = row->class_id == SHAPE_CLASS_UNLISTED
			       ? json_object()
			       : peer_to_json(row->device->present, row->class);

	json_object_set_new(item, "interface", json_text(row->device->link->name));
	json_object_set_new(item, "ingress", traffic_to_json(row, SHAPE_INGRESS, stats->measured));
	json_object_set_new(item, "egress", traffic_to_json(row, SHAPE_EGRESS, stats->measured));
	return item;
}

#define BRANCH_WIDTH 3

/* The lines that lead to each row from its root. They are drawn from the last row up. */
static json_t *draw_branches(const struct stats *stats)
{
	json_t *branches = json_array();
	bool continues[SHAPE_DEPTH_MAX + 1] = {};

	for (size_t i = stats->count; i--;) {
		const struct stats_row *row = &stats->rows[i];
		size_t depth = plan_depth(row->device->present, row->class);
		char text[SHAPE_DEPTH_MAX * BRANCH_WIDTH + 1] = "";

		for (size_t level = 1; level < depth; level++)
			text_append(text, sizeof(text), "%s", continues[level] ? "|  " : "   ");
		if (depth)
			text_append(text, sizeof(text), "%s", continues[depth] ? "|- " : "`- ");
		for (size_t level = depth; level <= SHAPE_DEPTH_MAX; level++)
			continues[level] = level == depth;
		json_array_append_new(branches, json_string(text));
	}
	return branches;
}

/* Where a row is known by its AS_ID alone, a peer's limit on a mark needs one of its own. */
static json_t *row_with_name(const struct stats *stats, const struct stats_row *row)
{
	json_t *item = row_to_json(stats, row);
	char name[2 * SHAPE_NAME_SIZE];

	snprintf(name, sizeof(name), "%s/%#x", row->class->id.text, row->class->terms.mark);
	if (row->class->terms.mark)
		json_object_set_new(item, "as_id", json_text(name));
	return item;
}

int show_table(const struct stats *stats, FILE *out)
{
	CLEANUP(columns_free) struct columns *table = fields_columns(row_fields);
	json_auto_t *branches = draw_branches(stats);

	if (!stats->count)
		return fputs("no limits are in force\n", out) < 0 ? -EIO : 0;
	for (size_t i = 0; i < stats->count; i++) {
		json_auto_t *row = row_with_name(stats, &stats->rows[i]);

		json_object_set(row, "branch", json_array_get(branches, stats->count - 1 - i));
		fields_add_row(table, row_fields, row);
	}
	return columns_print(table, out);
}

int show_json(const struct stats *stats, FILE *out)
{
	json_auto_t *root = json_pack("{s[] s[] s[]}", "peers", "peer_marks", "unlisted");

	ARRAY_FOREACH(row, stats->rows, stats->count) {
		const char *list = row->class_id == SHAPE_CLASS_UNLISTED ? "unlisted"
				   : row->class->terms.mark		 ? "peer_marks"
									 : "peers";

		if (json_array_append_new(json_object_get(root, list), row_to_json(stats, row)))
			return -ENOMEM;
	}
	/* Fifteen digits write every rate exactly, and 1.6 as 1.6. */
	return json_dumpf(root, out, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) ||
			       fputc('\n', out) < 0
		       ? -EIO
		       : 0;
}

int show_watcher(const json_t *status)
{
	static const struct field fields[] = { { "file", .column = "FILE" },
					       { "peers", .column = ">PEERS" },
					       {} };
	json_auto_t *rows = json_pack("[O]", status);

	return fields_print(fields, rows, stdout);
}

/* A row at a time, so that many peers need little memory. */
void show_metrics(const struct stats *stats, struct metrics *metrics)
{
	metrics_add(metrics, row_fields, NULL);
	for (size_t i = 0; i < stats->count; i++) {
		json_auto_t *row = row_with_name(stats, &stats->rows[i]);

		metrics_add(metrics, row_fields, row);
	}
}
