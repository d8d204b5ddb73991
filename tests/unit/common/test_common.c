// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "common/net/address.h"
#include "common/report/columns.h"
#include "common/config/conf.h"
#include "common/report/metrics.h"
#include "common/text.h"
#include "common/config/units.h"

#include <string.h>
#include <sys/mman.h>

#define BYTES(literal) literal, sizeof(literal) - 1

static struct error error;

static char *read_back(const char *data, size_t size)
{
	CLEANUP(close) int fd = memfd_create("text", MFD_CLOEXEC);
	char path[32];

	ck_assert_int_eq(write(fd, data, size), size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return text_read_file(path, 100, &error);
}

START_TEST(text_is_utf8_and_stays_as_written)
{
	CLEANUP(free) char *text = read_back(BYTES("\ufeffx\u00a0\u200by\f\r\nz\r"));

	ck_assert_pstr_eq(text, "x\u00a0\u200by\f\nz\n");
	ck_assert_ptr_null(read_back(BYTES("xy\0z")));
	ck_assert_ptr_null(read_back(BYTES("x\ny\xed\xa0\x80")));
	ck_assert_ptr_nonnull(strstr(error.text, ":2: not UTF-8 text"));
	ck_assert_ptr_null(text_read_file("/dev/zero", 1000, &error));
	ck_assert_str_eq(error.text, "/dev/zero: larger than the limit of 1000 bytes");
}
END_TEST

START_TEST(foreign_text_stays_text)
{
	char text[] = "é\u2028\x1b\n\xc2\x9b\xc0\x80\xe2\x80";
	json_auto_t *string = json_text("x\xffy");
	json_auto_t *report = json_pack("{s:s}", "name", "\"}\\\n");
	const struct field fields[] = { { "name", "m", "Help.", .label = "name" }, {} };
	struct metrics metrics = { .program = "p" };
	struct evbuffer *out = evbuffer_new();

	text_make_printable(text);
	ck_assert_str_eq(text, "é???????????");
	ck_assert_str_eq(json_string_value(string), "x?y");
	metrics_add(&metrics, fields, report);
	metrics_finish(&metrics, out);
	evbuffer_add(out, "", 1);
	ck_assert_str_eq((char *)evbuffer_pullup(out, -1),
			 "# HELP vnfkit_p_m Help.\n# TYPE vnfkit_p_m gauge\n"
			 "vnfkit_p_m{name=\"\\\"}\\\\\\n\"} 1\n");
	evbuffer_free(out);
}
END_TEST

START_TEST(numbers_are_read_whole_or_refused)
{
	static const char *const thousands[] = { "1000", "1,000", "1_000", "0x3e8", "01000" };
	static const char *const bad[] = { "",	  "-1",	   "1.5",
					   "1,5", "0,100", "1e3",
					   "0x",  "1 0",   "18446744073709551616" };
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(thousands); i++)
		ck_assert(units_parse_uint(thousands[i], 0, 1000, &value, &error) == 0 &&
			  value == 1000);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(units_parse_uint(bad[i], 0, UINT64_MAX, &value, &error) < 0, "%s",
			      bad[i]);
}
END_TEST

START_TEST(times_and_rates_take_units)
{
	static const char *const bad[] = {
		"5", "s", "1e3s", "1,5s", "nans", "5 parsecs", "1.2.3s"
	};
	uint64_t value;

	ck_assert(units_parse_duration("1.5 MIN", 0, UINT64_MAX, &value, &error) == 0 &&
		  value == 90 * NS_PER_S);
	ck_assert(units_parse_duration("0", 0, 1, &value, &error) == 0 && value == 0);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(units_parse_duration(bad[i], 0, UINT64_MAX, &value, &error) < 0, "%s",
			      bad[i]);
	ck_assert(units_parse_rate("20Mbit/s", 0, &value, &error) == 0 && value == 20000000);
	ck_assert(units_parse_rate("500", 1000, &value, &error) == 0 && value == 500000);
	ck_assert_int_lt(units_parse_rate("20mbps", 1000, &value, &error), 0);
	ck_assert_str_eq(units_bytes(1536).text, "1.5 KiB");
	ck_assert_str_eq(units_duration(2500 * NS_PER_MS).text, "2.5s");
}
END_TEST

START_TEST(addresses)
{
	static const char *const bad[] = { "10.0.0.1", "10.0.0.1:0", "10.0.0:80", "010.0.0.1:80",
					   "::1:80",   "[::1]80",    "[::1",	  "host:80" };
	struct endpoint endpoint;
	struct prefix prefix;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_msg(endpoint_parse(bad[i], false, &endpoint, &error) < 0, "%s", bad[i]);
	ck_assert_int_eq(endpoint_parse("10.1.2.3:80", false, &endpoint, &error), 0);
	ck_assert_int_eq(prefix_parse("10.1.255.0/15", &prefix, &error), 0);
	ck_assert_str_eq(prefix_text(&prefix).text, "10.0.0.0/15");
	ck_assert_int_eq(prefix_parse("::/0", &prefix, &error), 0);
	ck_assert_str_eq(prefix_text(&prefix).text, "::/0");
}
END_TEST

START_TEST(ini_faults_name_their_line)
{
	static const struct conf_key keys[] = { { "count", conf_u32, .max = 9 }, {} };
	static const struct conf_section sections[] = { { "main", .keys = keys }, {} };
	static const char *const cases[][2] = {
		{ "count = 1", "f:1: a key before the first heading" },
		{ "[main]\n\ncount", "f:3: expected \"key = value\"" },
		{ "[main]\n[MAIN]", "f:2: a second [main]" },
		{ "[main x]", "f:1: [main x] must read [main]" },
		{ "[main] count = 1", "f:1: a heading stands alone" },
		{ "[other]", "f:1: unknown section [other]; known: [main]" },
		{ "[main]\ncount =", "f:2: count: no value" },
	};
	uint32_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_int_lt(conf_parse("f", cases[i][0], sections, &count, &error), 0);
		ck_assert_msg(strstr(error.text, cases[i][1]), "got: %s", error.text);
	}
	ck_assert_int_eq(
		conf_parse("f", "# x\n [Main] ; y\n   COUNT=\"7\" # z", sections, &count, &error),
		0);
	ck_assert_uint_eq(count, 7);
}
END_TEST

START_TEST(an_ini_value_is_read_whole_or_refused)
{
	static const struct conf_key keys[] = { { .name = "word", .parse = conf_string }, {} };
	static const struct conf_section sections[] = { { "main", .keys = keys }, {} };
	static const char *const cases[][2] = {
		{ "a b ; c", "a b" },
		{ "a#b;c # café", "a#b;c" },
		{ "\"a #b ;c\" # d", "a #b ;c" },
		{ "'say \"a\"'", "say \"a\"" },
		{ "“a”", "f:2: word: it starts with a curly quote; write straight ones, \" or '" },
		{ "'“a”'", "“a”" },
		{ "\u00a0a\u00a0\u200bà\u00a0; c", "a\u00a0\u200bà" },
		{ "'\u00a0a'", "\u00a0a" },
		{ "; c", "f:2: word: no value" },
		{ "it's", "it's" },
		{ "\"a #b", "f:2: word: a pair of quotes must go around the whole value" },
		{ "\"a\", \"b\"", "f:2: word: a pair of quotes must go around the whole value" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(free) char *word = NULL;
		char text[64];

		snprintf(text, sizeof(text), "[main]\nword = %s", cases[i][0]);
		if (conf_parse("f", text, sections, &word, &error) == 0)
			ck_assert_str_eq(word, cases[i][1]);
		else
			ck_assert_str_eq(error.text, cases[i][1]);
	}
}
END_TEST

START_TEST(columns_align)
{
	CLEANUP(columns_free) struct columns *table = columns_new("NAME|>N|NOTE");
	char text[64] = {};
	FILE *out = fmemopen(text, sizeof(text), "w");

	columns_add(table, "é\t");
	columns_add(table, "100");
	columns_add(table, "%s", "");
	columns_add(table, "東京");
	columns_add(table, "1");
	ck_assert_int_eq(columns_print(table, out), 0);
	fclose(out);
	ck_assert_str_eq(text, "NAME    N  NOTE\né?    100\n東京    1\n");
}
END_TEST

struct peer {
	char name[8];
	uint64_t bytes;
};

START_TEST(one_table_gives_json_columns_and_metrics)
{
	static const struct field fields[] = {
		{ "name", FIELD_FROM(struct peer, name), .label = "peer", .column = "PEER" },
		{ "bytes", "bytes_total", "Sent.", FIELD_FROM(struct peer, bytes),
		  .column = ">BYTES", .format = field_bytes },
		{},
	};
	json_auto_t *rows = json_pack(
		"[o]", fields_to_json(fields, &(struct peer){ "a", 2048 }, json_object()));
	CLEANUP(free) char *json = json_dumps(rows, JSON_COMPACT);
	struct metrics metrics = { .program = "p" };
	struct evbuffer *page = evbuffer_new();
	char text[64] = {};
	FILE *out = fmemopen(text, sizeof(text), "w");

	ck_assert_str_eq(json, "[{\"name\":\"a\",\"bytes\":2048}]");
	ck_assert_int_eq(fields_print(fields, rows, out), 0);
	fclose(out);
	ck_assert_str_eq(text, "PEER  BYTES\na     2 KiB\n");
	metrics_add(&metrics, fields, json_array_get(rows, 0));
	metrics_finish(&metrics, page);
	evbuffer_add(page, "", 1);
	ck_assert_str_eq((char *)evbuffer_pullup(page, -1),
			 "# HELP vnfkit_p_bytes_total Sent.\n# TYPE vnfkit_p_bytes_total counter\n"
			 "vnfkit_p_bytes_total{peer=\"a\"} 2048\n");
	evbuffer_free(page);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("common");
	TCase *test = tcase_create("common");

	tcase_add_test(test, text_is_utf8_and_stays_as_written);
	tcase_add_test(test, foreign_text_stays_text);
	tcase_add_test(test, numbers_are_read_whole_or_refused);
	tcase_add_test(test, times_and_rates_take_units);
	tcase_add_test(test, addresses);
	tcase_add_test(test, ini_faults_name_their_line);
	tcase_add_test(test, an_ini_value_is_read_whole_or_refused);
	tcase_add_test(test, columns_align);
	tcase_add_test(test, one_table_gives_json_columns_and_metrics);
	suite_add_tcase(suite, test);
	return suite;
}
