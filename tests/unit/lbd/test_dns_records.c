// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "observe/dns_records.h"

#define HEAD(answers, additional) \
	"\0\1\x81\x80\0\1\0" answers "\0\0\0" additional "\1s\4test\0\0\x21\0\1"
#define TEST "\xc0\x0e" /* points into the question */
#define SRV(ttl, length, data) "\xc0\x0c\0\x21\0\1" ttl "\0" length data
#define A(name, ttl, last) name "\0\1\0\1\0\0\0" ttl "\0\4\12\2\0" last
#define READ(bytes, reply) dns_srv_reply_read((const uint8_t *)(bytes), sizeof(bytes) - 1, reply)

/* clang-format off */
static const char usual[] = HEAD("\5", "\2")
	SRV("\0\0\0\x3c", "\12", "\0\24\0\0\0\x51\1W" TEST)
	SRV("\0\0\0\x3c", "\12", "\0\12\0\3\0\x50\1v" TEST)
	SRV("\0\0\0\x3c", "\12", "\0\12\0\3\0\x50\1V" TEST)
	SRV("\0\0\0\x3c", "\12", "\0\0\0\0\0\x50\1\n" TEST)
	SRV("\0\0\0\x3c", "\7", "\0\0\0\0\0\0\0")
	A("\1v" TEST, "\x1e", "\13")
	A("\1z" TEST, "\1", "\14");
/* clang-format on */

START_TEST(records_are_sorted_and_only_their_targets_addresses_count)
{
	CLEAR(dns_srv_reply_clear) struct dns_srv_reply reply = {};

	ck_assert_int_eq(READ(usual, &reply), 0);
	ck_assert(reply.services.count == 2 && reply.addresses.count == 1 && reply.faulty == 1);

	const struct dns_record *first = reply.services.items;

	ck_assert_str_eq(first->host, "v.test");
	ck_assert(first->priority == 10 && first->weight == 3 && first->port == 80);
	ck_assert_str_eq(first[1].host, "w.test");
	ck_assert_str_eq(address_text(&reply.addresses.items->address).text, "10.2.0.11");
	ck_assert_uint_eq(reply.ttl_s, 30);
}
END_TEST

START_TEST(a_reply_that_is_cut_short_or_loops_is_refused)
{
	CLEAR(dns_srv_reply_clear) struct dns_srv_reply reply = {};

	for (size_t size = 0; size < sizeof(usual) - 1; size++)
		ck_assert_int_eq(dns_srv_reply_read((const uint8_t *)usual, size, &reply),
				 -EBADMSG);
	ck_assert_int_eq(
		READ(HEAD("\1", "\0") SRV("\0\0\0\1", "\10", "\0\0\0\0\0\x50\xc0\x2a"), &reply),
		-EBADMSG);
}
END_TEST

START_TEST(a_negative_ttl_is_zero)
{
	CLEAR(dns_srv_reply_clear) struct dns_srv_reply reply = {};

	ck_assert_int_eq(
		READ(HEAD("\1", "\0") SRV("\x80\0\0\1", "\10", "\0\0\0\0\0\x50" TEST), &reply), 0);
	ck_assert(reply.services.count == 1 && reply.ttl_s == 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd's SRV replies");
	TCase *test = tcase_create("records");

	tcase_add_test(test, records_are_sorted_and_only_their_targets_addresses_count);
	tcase_add_test(test, a_reply_that_is_cut_short_or_loops_is_refused);
	tcase_add_test(test, a_negative_ttl_is_zero);
	suite_add_tcase(suite, test);
	return suite;
}
