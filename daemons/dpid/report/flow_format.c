// SPDX-License-Identifier: BSD-2-Clause
#include "report/flow_format.h"

#include <string.h>

#include "common/text.h"

/* CSV's columns are in this order: add only at the end. */
#define FIELDS(F)                                                                          \
	F(event, json_string(event_name(record)))                                          \
	F(src_ip, address_json(flow->key.src))                                             \
	F(src_port, json_integer(flow->key.src_port))                                      \
	F(dst_ip, address_json(flow->key.dst))                                             \
	F(dst_port, json_integer(flow->key.dst_port))                                      \
	F(ip_proto, json_integer(flow->key.ip_proto))                                      \
	F(vlan, json_integer(flow->key.vlan))                                              \
	F(protocol, json_text(inspector_full_name(record->names, verdict->protocol).text)) \
	F(category, json_text(inspector_category_name(record->names, verdict->category)))  \
	F(confidence, json_string(inspect_confidence_name(verdict->confidence)))           \
	F(host, json_text(verdict->host))                                                  \
	F(first_seen, time_json(flow->first_ns + record->epoch_ns))                        \
	F(last_seen, time_json(flow->last_ns + record->epoch_ns))                          \
	F(packets, json_integer(flow_packets(flow)))                                       \
	F(bytes, json_integer(flow_bytes(flow)))                                           \
	F(inspected_packets, json_integer(flow->inspected))                                \
	F(src_packets, json_integer(flow->counts.packets[0]))                              \
	F(src_bytes, json_integer(flow->counts.bytes[0]))                                  \
	F(dst_packets, json_integer(flow->counts.packets[1]))                              \
	F(dst_bytes, json_integer(flow->counts.bytes[1]))                                  \
	F(tls_version, tls_version_json(verdict->tls_version))                             \
	F(ja3, digest_json(verdict->has_ja3, verdict->ja3))                                \
	F(ja3s, digest_json(verdict->has_ja3s, verdict->ja3s))                             \
	F(risks, risks_json(verdict->risks))                                               \
	F(rule, json_text(flow->rule ? flow->rule->name : NULL))                           \
	F(action, json_text(flow->rule ? flow->rule->action : NULL))                       \
	F(interface, json_text(record->interface))                                         \
	F(end_reason, json_text(end_names[record->end]))                                   \
	F(ja4, verdict->ja4.head[0] ? json_text(ja4_text(&verdict->ja4).text) : NULL)      \
	F(quic_version, quic_version_json(verdict->quic_version))                          \
	F(leaked_packets, record->live ? json_integer(flow_leaked(flow)) : NULL)

static const char *const end_names[] = {
	[FLOW_IDLE] = "idle",
	[FLOW_CLOSED] = "closed",
	[FLOW_STOPPED] = "stopped",
	[FLOW_EVICTED] = "evicted",
};

static const char *event_name(const struct flow_record *record)
{
	if (record->end != FLOW_ACTIVE)
		return "end";
	return record->update ? "update" : "verdict";
}

static json_t *quic_version_json(uint32_t version)
{
	return version ? json_text(quic_version_text(version).text) : json_null();
}

static json_t *address_json(const uint8_t *raw)
{
	struct address address = address_from_raw(AF_INET6, raw);

	return json_string_nocheck(address_text(&address).text);
}

static json_t *time_json(uint64_t ns)
{
	uint64_t us = ns / 1000;

	return json_real((double)us / 1e6);
}

static json_t *tls_version_json(uint16_t version)
{
	return version ? json_text(inspect_tls_version_name(version).text) : json_null();
}

static json_t *digest_json(bool present, const uint8_t *digest)
{
	char hex[2 * INSPECT_JA3_BYTES];

	if (!present)
		return json_null();
	for (size_t i = 0; i < sizeof(hex); i++)
		hex[i] = "0123456789abcdef"[digest[i / 2] >> (i % 2 ? 0 : 4) & 15];
	return json_stringn_nocheck(hex, sizeof(hex));
}

static json_t *risks_json(uint64_t risks)
{
	json_t *array = json_array();

	for (; risks; risks &= risks - 1)
		json_array_append_new(array, json_text(inspect_risk_name(__builtin_ctzll(risks))));
	return array;
}

static json_t *record_json(const struct flow_record *record)
{
	const struct flow *flow = record->flow;
	const struct verdict *verdict = &flow->verdict;
	json_t *object = json_object();

#define SET(name, value) json_object_set_new_nocheck(object, #name, (value) ?: json_null());
	FIELDS(SET)
	return object;
}

void flow_format_write_json(const struct flow_record *record, FILE *out)
{
	json_auto_t *object = record_json(record);
	CLEANUP(free)
	char *line = json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(16));

	if (line)
		fprintf(out, "%s\n", line);
}

/* A spreadsheet would run a cell that starts like a formula, so that gets an apostrophe. */
static void write_text(char *text, FILE *out)
{
	bool quoted = strpbrk(text, ",\";");

	text_make_printable(text);
	if (quoted)
		fputc_unlocked('"', out);
	if (text[strspn(text, " ")] && strchr("=+-@", text[strspn(text, " ")]))
		fputc_unlocked('\'', out);
	for (; *text; text++) {
		if (*text == '"')
			fputc_unlocked('"', out);
		fputc_unlocked(*text, out);
	}
	if (quoted)
		fputc_unlocked('"', out);
}

static void write_cell(const json_t *value, FILE *out)
{
	char text[4096];

	if (json_is_integer(value)) {
		fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	} else if (json_is_real(value)) {
		fprintf(out, "%.6f", json_real_value(value));
	} else {
		snprintf(text, sizeof(text), "%s", json_string_value(value) ?: "");
		for (size_t i = 0; i < json_array_size(value); i++)
			text_append(text, sizeof(text), "%s%s", i ? "|" : "",
				    json_string_value(json_array_get(value, i)));
		write_text(text, out);
	}
}

void flow_format_write_csv(const struct flow_record *record, FILE *out)
{
	json_auto_t *object = record_json(record);

	flockfile(out);
	for (void *at = json_object_iter(object); at;) {
		write_cell(json_object_iter_value(at), out);
		at = json_object_iter_next(object, at);
		fputc_unlocked(at ? ',' : '\n', out);
	}
	funlockfile(out);
}

void flow_format_write_csv_heading(FILE *out)
{
#define HEADING(name, value) "," #name
	fprintf(out, "%s\n", &FIELDS(HEADING)[1]);
}
