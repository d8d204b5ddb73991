// SPDX-License-Identifier: BSD-2-Clause
/* The bytes here are written out from IPVS's description of its format. */
#include "check_main.h"
#include "observe/ipvs_table.h"

#define ADDRESSES 10, 1, 0, 2, 10, 9, 9, 9, 10, 2, 0, 11
#define PORTS 0x9c, 0x40, 0, 80, 0x1f, 0x90
#define MARK_AND_TIMEOUT 0, 0, 0, 0, 0, 0, 0x03, 0x84

/* clang-format off */
static const uint8_t from_ipvs[] = {
	0, 7, 0, 168, 4, 1, 0, 0,
	/* Established, under NAT. */
	0, 6, 0, 36, 0, 0, 0, 0, 0, 1, PORTS, MARK_AND_TIMEOUT, ADDRESSES,
	/* With the data of a persistence engine, and so with padding. */
	0, 17, 0, 41, 0, 0, 0x10, 0, 0, 0, PORTS, MARK_AND_TIMEOUT, ADDRESSES,
	2, 3, 'a', 'b', 'c', 0, 0, 0,
	/* FIN_WAIT, under direct routing, with an optional parameter that nobody knows. */
	0, 6, 0, 43, 0, 0, 1, 3, 0, 4, PORTS, MARK_AND_TIMEOUT, ADDRESSES,
	0x49, 5, 1, 2, 3, 4, 5, 0,
	/* A template. */
	0, 6, 0, 36, 0, 0, 0x10, 0, 0, 1, PORTS, MARK_AND_TIMEOUT, ADDRESSES,
};
/* clang-format on */

START_TEST(reads_what_ipvs_sends)
{
	struct sync_reader reader;
	struct sync_entry entry;

	ck_assert_int_eq(sync_read_begin(&reader, from_ipvs, sizeof(from_ipvs)), 0);
	ck_assert(reader.sync_id == 7 && !reader.beacon.id);
	ck_assert_int_eq(sync_read_entry(&reader, &entry), 1);
	ck_assert_str_eq(endpoint_text(&entry.client).text, "10.1.0.2:40000");
	ck_assert_str_eq(endpoint_text(&entry.source).text, "10.1.0.2:40000");
	ck_assert_str_eq(endpoint_text(&entry.service).text, "10.9.9.9:80");
	ck_assert_str_eq(endpoint_text(&entry.backend).text, "10.2.0.11:8080");
	ck_assert(entry.state == LB_FLOW_ESTABLISHED && entry.forward == LB_FORWARD_NAT &&
		  entry.timeout_s == 900 && !entry.detailed && !entry.is_affinity);
	ck_assert_int_eq(sync_read_entry(&reader, &entry), -ENOTSUP);
	ck_assert_int_eq(sync_read_entry(&reader, &entry), 1);
	ck_assert(entry.state == LB_FLOW_CLOSED && entry.forward == LB_FORWARD_DSR);
	ck_assert_int_eq(sync_read_entry(&reader, &entry), 1);
	ck_assert(entry.is_affinity);
	ck_assert_int_eq(sync_read_entry(&reader, &entry), 0);
}

START_TEST(a_message_that_is_cut_short_is_refused_whole)
{
	for (size_t bytes = 4; bytes < sizeof(from_ipvs); bytes++) {
		CLEANUP(free) uint8_t *message = memcpy(malloc(bytes), from_ipvs, bytes);
		struct sync_reader reader;

		ck_assert_int_eq(sync_read_begin(&reader, message, bytes), -EBADMSG);
		message[3] = bytes;
		ck_assert_int_eq(sync_read_begin(&reader, message, bytes), -EBADMSG);
	}
}

START_TEST(what_lbd_adds_is_what_ipvs_skips)
{
	const size_t header = 8, beacon = 52, fixed = 36;
	struct sync_reader reader;
	struct sync_writer writer;
	struct sync_entry entry;

	sync_read_begin(&reader, from_ipvs, sizeof(from_ipvs));
	sync_read_entry(&reader, &entry);
	entry.detailed = true;
	entry.seq_offset = 3 << 16;
	sync_write_begin(&writer, SYNC_MESSAGE_MAX_BYTES);
	ck_assert(sync_write_entry(&writer, &entry));
	sync_write_end(&writer, 7, &(struct sync_beacon){ .id = 9 });

	const uint8_t *ours = writer.bytes + header + beacon;

	ck_assert_mem_eq(writer.bytes, ((uint8_t[]){ 0, 7, 0, writer.used, 2, 1, 0, 0 }), header);
	ck_assert_int_eq(writer.bytes[header + 3], beacon);
	ck_assert_int_eq(writer.bytes[header + fixed] & 0x40, 0); /* mandatory */
	ck_assert_mem_eq(ours + 4, from_ipvs + header + 4, fixed - 4);
	ck_assert_int_eq(ours[fixed] & 0x40, 0x40); /* optional */
	ck_assert_int_eq(ours[3], fixed + 2 + ours[fixed + 1]);

	ck_assert_int_eq(sync_read_begin(&reader, writer.bytes, writer.used), 0);
	ck_assert_int_eq(sync_read_entry(&reader, &entry), 1);
	ck_assert(reader.beacon.id == 9 && entry.seq_offset == 3 << 16);
}

START_TEST(reads_the_lines_of_the_table)
{
	static const struct {
		const char *line;
		int result;
	} cases[] = {
		{ "Pro FromIP   FPrt ToIP     TPrt DestIP   DPrt State       Expires PEName PEData",
		  0 },
		{ " \r", 0 },
		{ "TCP 0A010002 9C40 0A090909 0050 0A02000B 1F90 CLOSE_WAIT 59", 1 },
		{ "UDP fd00:1::2 9C40 fd00:9::9 0035 fd00:2::11 0035 UDP 59", 1 },
		{ "IP  0A010002 0000 00000001 0000 0A02000B 0000 NONE 59", -ENOTSUP },
		{ "SCTP 0A010002 9C40 0A090909 0050 0A02000B 1F90 INIT1 59", -ENOTSUP },
		{ "UDP 0A010002 0000 0A090909 13C4 0A02000B 13C4 UDP 59 sip call", -ENOTSUP },
		{ "TCP 0A010002 9C40 0A090909 0050 0A02000B 1F90 OPEN 59", -EINVAL },
		{ "TCP 0A010002 9C40 0A090909 0050 0A02000B 1F90 CLOSE -1", -EINVAL },
		{ "TCP 10.1.0.2 9C40 0A090909 0050 0A02000B 1F90 CLOSE 1", -EINVAL },
		{ "TCP,0A010002,9C40,0A090909,0050,0A02000B,1F90,CLOSE,1", -EINVAL },
	};
	struct sync_entry entry;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(ipvs_table_parse(cases[i].line, &entry, &error) == cases[i].result,
			      "%s", cases[i].line);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd_sync_wire");
	TCase *tests = tcase_create("wire");

	tcase_add_test(tests, reads_what_ipvs_sends);
	tcase_add_test(tests, a_message_that_is_cut_short_is_refused_whole);
	tcase_add_test(tests, what_lbd_adds_is_what_ipvs_skips);
	tcase_add_test(tests, reads_the_lines_of_the_table);
	suite_add_tcase(suite, tests);
	return suite;
}
