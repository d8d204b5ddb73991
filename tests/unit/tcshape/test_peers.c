// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"

#include <string.h>

#include "config/link_info.h"

static struct diagnostics diagnostics;
static struct error error;
static struct peers peers;

static void tear_down(void)
{
	peers_free(&peers);
	diagnostics = (struct diagnostics){ 0 };
}

/* Parses a file of one entry, written with ' for ". */
static int parse_entry(const char *members)
{
	char text[512];

	snprintf(text, sizeof(text), "{'e': {%s}}", members);
	for (char *quote; (quote = strchr(text, '\''));)
		*quote = '"';

	json_auto_t *root = json_loads(text, 0, NULL);

	ck_assert_ptr_nonnull(root);
	return peers_parse("f.json", root, &peers, &diagnostics, &error);
}

#define ID "'AS_ID': 1, "
#define ADDRESS ", 'IP-Address': '10.0.0.1'"
#define RATE ID "'Bandwidth': 5, "

static const struct {
	const char *members, *message;
} faults[] = {
	{ "'Bandwidth': 5" ADDRESS, "AS_ID: is missing" },
	{ "'AS_ID': null, 'Bandwidth': 5" ADDRESS, "AS_ID: cannot be null" },
	{ "'AS_ID': ' ', 'Bandwidth': 5" ADDRESS, "AS_ID: must be a number, or a string" },
	{ "'AS_ID': 1" ADDRESS, "Bandwidth: is missing" },
	{ ID "'Bandwith': 5" ADDRESS, "Bandwith: unknown key; did you mean Bandwidth?" },
	{ ID "'Bandwidth': -5" ADDRESS, "Bandwidth: \"-5\" is not a rate" },
	{ ID "'Bandwidth': true" ADDRESS, "Bandwidth: \"true\" is not a rate" },
	{ ID "'Bandwidth': [5]" ADDRESS, "Bandwidth: must be a single value" },
	{ ID "'Bandwidth': '5mbps'" ADDRESS, "Bandwidth: \"5mbps\" is not a rate" },
	{ ID "'Bandwidth': '0.0001'" ADDRESS, "Bandwidth: \"0.0001\" is not from 1 kbit/s" },
	{ ID "'Egress': '2tbit'" ADDRESS, "Egress: \"2tbit\" is not from 1 kbit/s" },
	{ RATE "'bandwidth': 6" ADDRESS, "Bandwidth: is given twice" },
	{ RATE "'IsUserAS': 'maybe'" ADDRESS, "IsUserAS: \"maybe\" is not yes or no" },
	{ ID "'Bandwidth': 5", "IP-Address: is missing" },
	{ RATE "'IP-Address': 'example.org'", "is not an address" },
	{ RATE "'IP-Address': '010.0.0.1'", "is not an address" },
	{ RATE "'IP-Address': '0.0.0.0'", "for every address, add /0" },
	{ RATE "'IP-Address': '10.0.0.0/33'", "from 0 to 32" },
	{ RATE "'IP-Address': '10.0.0.0/'", "from 0 to 32" },
	{ RATE "'IP-Address': 'fe80::1%'", "no valid interface name" },
	{ RATE "'IP-Address': ['10.0.0.1', null]", "IP-Address: cannot be null" },
	{ RATE "'IP-Address': 'fe80::1%a', 'Interface': 'b'", "contradicts Interface" },
	{ RATE "'Interface': 'a-name-that-is-too-long'" ADDRESS, "Interface: " },
	{ RATE "'Mark': 0", "Mark: \"0\" is not a whole number" },
	{ RATE "'Mark': '0x100/0xff'", "Mark: 0x100 has bits outside its mask" },
	{ RATE "'Mark': 1" ADDRESS, "Mark: cannot stand with IP-Address" },
	{ RATE "'Mark': '1/1'}, 'e2': {" RATE "'Mark': 2", "all marks need one mask" },
};

START_TEST(a_fault_names_the_entry_the_key_and_the_cause)
{
	ck_assert_int_lt(parse_entry(faults[_i].members), 0);
	ck_assert_ptr_eq(strstr(error.text, "f.json: entry \"e"), error.text);
	ck_assert_msg(strstr(error.text, faults[_i].message), "got: %s", error.text);
}
END_TEST

static const struct {
	const char *members, *key, *interface;
	uint64_t ingress_bps, egress_bps;
} spellings[] = {
	{ ID "'Bandwidth': 500" ADDRESS, "10.0.0.1", "", 500000, 500000 },
	{ ID "'Bandwidth': 1.6" ADDRESS, "10.0.0.1", "", 1600, 1600 },
	{ ID "' bandwidth ': ' 20 Mbit/s ', 'ip-address': ' 10.0.0.1 '", "10.0.0.1", "", 20000000,
	  20000000 },
	{ ID "'Ingress': '1kbit', 'Bandwidth': '2', 'Egress': null" ADDRESS, "10.0.0.1", "", 1000,
	  2000 },
	{ RATE "'IsUserAS': 'True', 'IP-Address': '10.1.2.3/15'", "10.0.0.0/15", "", 5000, 5000 },
	{ RATE "'IP-Address': '::ffff:10.0.0.1'", "10.0.0.1", "", 5000, 5000 },
	{ RATE "'IP-Address': 'FE80::1%eth0/64'", "fe80::/64", "eth0", 5000, 5000 },
	{ RATE "'IP-Address': ['fe80::1/128%eth0']", "fe80::1", "eth0", 5000, 5000 },
	{ RATE "'Mark': '0x10/0xf0', 'Interface': 'wg0'", "mark 0x10", "wg0", 5000, 5000 },
};

START_TEST(spellings_are_read)
{
	ck_assert_msg(parse_entry(spellings[_i].members) == 0, "%s", error.text);
	ck_assert_uint_eq(peers.selector_count, 1);

	const struct address_text key = match_text(&peers.selectors[0].key);

	ck_assert_str_eq(key.text, spellings[_i].key);
	ck_assert_str_eq(peers.selectors[0].interface, spellings[_i].interface);
	ck_assert_uint_eq(peers.items[0].bps[SHAPE_INGRESS], spellings[_i].ingress_bps);
	ck_assert_uint_eq(peers.items[0].bps[SHAPE_EGRESS], spellings[_i].egress_bps);
	ck_assert_uint_eq(diagnostics.kinds[0].count, 0);
}
END_TEST

START_TEST(an_entry_that_is_no_user_as_is_not_judged)
{
	ck_assert_int_eq(parse_entry("'IsUserAS': false, 'Bandwidth': 'n/a', 'IP-Address': 'host'"),
			 0);
	ck_assert_uint_eq(peers.count, 0);
}
END_TEST

START_TEST(a_foreign_key_is_ignored_with_a_warning)
{
	ck_assert_int_eq(parse_entry(RATE "'remarks': 'x'" ADDRESS), 0);
	ck_assert_str_eq(diagnostics.kinds[0].shown[0],
			 "entry \"e\": ignoring the key \"remarks\"");
}
END_TEST

START_TEST(notes_are_grouped_by_their_words_and_level)
{
	static const char format[] = "AS %d", copy[] = "AS %d";

	diagnostics_warn(&diagnostics, format, 1);
	diagnostics_warn(&diagnostics, copy, 2);
	diagnostics_remark(&diagnostics, format, 3);
	ck_assert_uint_eq(diagnostics.kinds[0].count, 2);
	ck_assert_int_eq(diagnostics.kinds[0].level, LOG_LEVEL_WARNING);
	ck_assert_str_eq(diagnostics.kinds[1].shown[0], "AS 3");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("tcshape peers");
	TCase *cases = tcase_create("entries");

	tcase_add_checked_fixture(cases, NULL, tear_down);
	tcase_add_loop_test(cases, a_fault_names_the_entry_the_key_and_the_cause, 0,
			    ARRAY_SIZE(faults));
	tcase_add_loop_test(cases, spellings_are_read, 0, ARRAY_SIZE(spellings));
	tcase_add_test(cases, an_entry_that_is_no_user_as_is_not_judged);
	tcase_add_test(cases, a_foreign_key_is_ignored_with_a_warning);
	tcase_add_test(cases, notes_are_grouped_by_their_words_and_level);
	suite_add_tcase(suite, cases);
	return suite;
}
