// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "check_main.h"
#include "observe/snmp/codec.h"

/* An agent's answer to discovery, under message ID 1. Its second byte is the length of the rest. */
static const char report[] =
	"\x30\x42\x02\x01\x03"
	"\x30\x0e\x02\x01\x01\x02\x03\x00\xff\xe3\x04\x01\x00\x02\x01\x03"
	"\x04\x18\x30\x16\x04\x08\x80\x00\x00\x00\x04lbd\x02\x01\x01\x02\x01\x09\x04\x00\x04\x00\x04\x00"
	"\x30\x13\x04\x00\x04\x00\xa8\x0d\x02\x01\x01\x02\x01\x00\x02\x01\x00\x30\x82\x00\x00";

/* A receive buffer still holds the end of an earlier, longer datagram. */
START_TEST(what_follows_a_datagram_is_not_read)
{
	const struct snmp_access access = { .options.user = "lbd" };
	const size_t whole = sizeof(report) - 1;

	ck_assert(snmp_codec_init());
	for (size_t length = 2; length <= whole; length++) {
		struct snmp_engine engine = { 0 };
		uint8_t buffer[sizeof(report)];

		memcpy(buffer, report, sizeof(report));
		buffer[1] = length - 2;

		netsnmp_pdu *pdu = snmp_codec_decode(&access, &engine, 1, buffer, length);

		ck_assert_msg((pdu != NULL) == (length == whole), "%zu of %zu bytes", length,
			      whole);
		snmp_free_pdu(pdu);
	}
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("snmp_codec");
	TCase *tests = tcase_create("decode");

	tcase_set_timeout(tests, 120);
	tcase_add_test(tests, what_follows_a_datagram_is_not_read);
	suite_add_tcase(suite, tests);
	return suite;
}
