// SPDX-License-Identifier: BSD-2-Clause
#include "report/show.h"

#include <inttypes.h>

#include "common/report/columns.h"
#include "common/report/metrics.h"
#include "common/text.h"

#define ADDRESSES_IN_TABLE 2

static void add_addresses(struct columns *table, const struct stats_row *row)
{
	char list[(ADDRESSES_IN_TABLE + 1) * MATCH_TEXT_SIZE] = "";
	char text[MATCH_TEXT_SIZE];

	for (size_t i = 0; i < MIN(row->key_count, ADDRESSES_IN_TABLE); i++)
		text_append(list, sizeof(list), "%s%s", i ? ", " : "",
			    match_format(&row->keys[i], text));
	if (row->key_count > ADDRESSES_IN_TABLE)
		text_append(list, sizeof(list), " and %zu more",
			    row->key_count - ADDRESSES_IN_TABLE);
	columns_add(table, "%s", row->class_id == SHAPE_CLASS_UNLISTED ? "all unlisted" : list);
}

static void add_traffic(struct columns *table, const struct traffic *traffic, bool measured)
{
	bool counted = traffic->limit_bps;

	columns_add(table, "%s", limit_text(traffic->limit_bps).text);
	columns_add(table, "%s", counted && measured ? units_rate(traffic->current_bps).text : "-");
	columns_add(table, "%s", counted ? units_bytes(traffic->bytes).text : "-");
	columns_add(table, "%" PRIu64, traffic->drops);
}

int show_table(const struct stats *stats, FILE *out)
{
	CLEANUP(columns_free)
	struct columns *table = columns_new(
		"AS_ID|INTERFACE|>IN LIMIT|>RATE|>BYTES|>DROPS|>OUT LIMIT|>RATE|>BYTES|>DROPS|ADDRESSES");

	if (!stats->count)
		return fputs("no limits are in force\n", out) < 0 ? -EIO : 0;
	for (size_t i = 0; i < stats->count; i++) {
		const struct stats_row *row = &stats->rows[i];

		columns_add(table, "%s",
			    row->class_id == SHAPE_CLASS_UNLISTED ? "-" : row->id->text);
		columns_add(table, "%s", row->device->link->name);
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
			add_traffic(table, &row->traffic[direction], stats->measured);
		add_addresses(table, row);
	}
	return columns_print(table, out);
}

static json_t *traffic_to_json(const struct traffic *traffic, bool measured)
{
	bool counted = traffic->limit_bps;

	return json_pack("{so so sI sI sI}", "rate_kbit",
			 counted ? rate_to_json(traffic->limit_bps) : json_null(), "current_kbit",
			 counted && measured ? json_integer((traffic->current_bps + 500) / 1000)
					     : json_null(),
			 "bytes", (json_int_t)traffic->bytes, "packets",
			 (json_int_t)traffic->packets, "drops", (json_int_t)traffic->drops);
}

static json_t *peer_to_json(const struct stats_row *row)
{
	json_t *addresses = json_array();
	json_t *marks = json_array();
	char text[MATCH_TEXT_SIZE];

	for (size_t i = 0; i < row->key_count; i++) {
		if (row->keys[i].kind == SHAPE_MARK)
			json_array_append_new(marks, json_integer(row->keys[i].value[0]));
		else
			json_array_append_new(addresses,
					      json_string(match_format(&row->keys[i], text)));
	}
	return json_pack("{so so so}", "as_id",
			 row->id->naming == SHAPE_NAMED_BY_NUMBER
				 ? json_integer(strtoll(row->id->text, NULL, 10))
				 : json_text(row->id->text),
			 "addresses", addresses, "marks", marks);
}

int show_json(const struct stats *stats, FILE *out)
{
	json_auto_t *root = json_pack("{s[] s[]}", "peers", "unlisted");
	int failed = !root;

	for (size_t i = 0; i < stats->count && !failed; i++) {
		const struct stats_row *row = &stats->rows[i];
		bool unlisted = row->class_id == SHAPE_CLASS_UNLISTED;
		json_t *item = unlisted ? json_object() : peer_to_json(row);

		failed |=
			json_object_set_new(item, "interface", json_text(row->device->link->name));
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++)
			failed |= json_object_set_new(
				item, direction_names[direction],
				traffic_to_json(&row->traffic[direction], stats->measured));
		failed |= json_array_append_new(
			json_object_get(root, unlisted ? "unlisted" : "peers"), item);
	}
	if (failed)
		return -ENOMEM;
	/* Fifteen digits write every rate exactly, and 1.6 as 1.6. */
	return json_dumpf(root, out, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) ||
			       fputc('\n', out) < 0
		       ? -EIO
		       : 0;
}

struct family {
	const char *name;
	const char *help;
	size_t offset;
	double divisor;
};

static const struct family families[] = {
	{ "vnfkit_tcshape_peer_limit_bytes_per_second",
	  "A peer's limit. as_id is empty for unlisted traffic.",
	  offsetof(struct traffic, limit_bps), 8 },
	{ "vnfkit_tcshape_peer_bytes_total", "Link-layer bytes let through.",
	  offsetof(struct traffic, bytes), 1 },
	{ "vnfkit_tcshape_peer_packets_total", "Packets let through.",
	  offsetof(struct traffic, packets), 1 },
	{ "vnfkit_tcshape_peer_dropped_packets_total", "Packets dropped as over the limit.",
	  offsetof(struct traffic, drops), 1 },
};

static void add_samples(const struct family *family, const struct stats_row *row,
			struct evbuffer *out)
{
	for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++) {
		const struct traffic *traffic = &row->traffic[direction];
		const uint64_t *value = (const uint64_t *)((const char *)traffic + family->offset);

		if (traffic->limit_bps)
			metrics_sample(out, family->name, (double)*value / family->divisor, "as_id",
				       row->id->text, "interface", row->device->link->name,
				       "direction", direction_names[direction], NULL);
	}
}

void show_metrics(const struct stats *stats, struct evbuffer *out)
{
	for (size_t family = 0; family < ARRAY_SIZE(families); family++) {
		metrics_family(out, families[family].name, families[family].help);
		for (size_t i = 0; i < stats->count; i++)
			add_samples(&families[family], &stats->rows[i], out);
	}
}
