// SPDX-License-Identifier: BSD-2-Clause
#include <netinet/tcp.h>

#include "check_main.h"
#include "common/text.h"
#include "observe/dns.h"

#define QUERY "\x12\x34\1\0\0\1\0\0\0\0\0\0"
#define TAIL "\0\x1c\0\1"
#define CASE(bytes, name) { bytes, sizeof(bytes) - 1, name }

static const struct {
	const char *bytes;
	size_t size;
	const char *name; /* NULL if it is refused */
} messages[] = {
	CASE(QUERY "\3WwW\7example\3org\0" TAIL, "www.example.org"),
	CASE(QUERY "\0" TAIL, "."),
	CASE(QUERY "\3x.y\2\0\xff\0" TAIL, "x?y.??"),
	CASE(QUERY "\1x\xc0\x14" TAIL "\4test\0", "x.test"),
	CASE(QUERY "\xc0\x0c" TAIL, NULL),
	CASE(QUERY "\xc0\xff" TAIL, NULL),
	CASE(QUERY "\x41x\0" TAIL, NULL),
	CASE(QUERY "\4test\0\0\1\0", NULL),
	CASE("\x12\x34\1\0\0\0\0\0\0\0\0\0\4test\0" TAIL, NULL),
	CASE("", NULL),
};

START_TEST(a_question_gives_its_name)
{
	struct dns_message message;
	bool parsed = dns_parse((const uint8_t *)messages[_i].bytes, messages[_i].size, &message);

	ck_assert_pstr_eq(parsed ? message.name : NULL, messages[_i].name);
	ck_assert(!parsed || (message.id == 0x1234 && message.type == 28 && !message.response));
}
END_TEST

START_TEST(a_name_has_at_most_253_bytes)
{
	uint8_t bytes[300] = QUERY;
	struct dns_message message;

	memset(bytes + DNS_HEADER_BYTES, 'x', 254);
	for (int label = 0; label < 4; label++)
		bytes[DNS_HEADER_BYTES + 64 * label] = label < 3 ? 63 : 61;
	ck_assert(dns_parse(bytes, sizeof(bytes), &message));
	ck_assert_uint_eq(strlen(message.name), 253);
	bytes[DNS_HEADER_BYTES + 64 * 3]++;
	ck_assert(!dns_parse(bytes, sizeof(bytes), &message));
}
END_TEST

#define FIRST_SEQ 0xffffffe0
#define SEEN_BYTES 200

/* The second is empty, and the third goes on after its question. */
static const char stream_bytes[] = "\0\x15" QUERY "\3one\0" TAIL "\0\0"
				   "\0\x1a" QUERY "\3two\0" TAIL "extra"
				   "\0\x15" QUERY "\3six\0" TAIL;
static const char stream_names[] = "one@2+21 two@27+26 six@55+21 ";

static void note(void *seen, const struct dns_message *message)
{
	text_append(seen, SEEN_BYTES, "%s@%u+%u ", message->name, message->seq - FIRST_SEQ,
		    message->bytes);
}

static int feed(struct dns_stream *stream, size_t from, size_t to, char *seen)
{
	struct segment segment = { (const uint8_t *)stream_bytes + from,
				   MIN(to, sizeof(stream_bytes) - 1) - from,
				   .seq = FIRST_SEQ + from };

	return dns_stream_feed(stream, &segment, note, seen);
}

START_TEST(segments_of_any_size_give_each_message_once)
{
	for (size_t size = 1; size < sizeof(stream_bytes); size++) {
		struct dns_stream stream = {};
		char seen[SEEN_BYTES] = "";

		/* Each but the first repeats some of what came before. */
		for (size_t at = 0; at < sizeof(stream_bytes) - 1; at += size)
			ck_assert_int_eq(feed(&stream, at / 2, at + size, seen), 0);
		ck_assert_int_eq(feed(&stream, 0, 30, seen), 0);
		ck_assert_str_eq(seen, stream_names);
	}
}
END_TEST

START_TEST(a_segment_beyond_a_gap_is_left_unread)
{
	struct segment syn = { .seq = FIRST_SEQ - 1, .tcp_flags = TH_SYN };
	struct dns_stream stream = {};
	char seen[SEEN_BYTES] = "";

	ck_assert_int_eq(dns_stream_feed(&stream, &syn, note, seen), 0);
	ck_assert_int_eq(feed(&stream, 25, 99, seen), -EAGAIN);
	ck_assert_str_eq(seen, "");
	ck_assert_int_eq(feed(&stream, 0, 25, seen), 0);
	ck_assert_int_eq(feed(&stream, 25, 99, seen), 0);
	ck_assert_str_eq(seen, stream_names);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("dpid dns");
	TCase *tests = tcase_create("dns");

	tcase_set_timeout(tests, 120);
	tcase_add_loop_test(tests, a_question_gives_its_name, 0, ARRAY_SIZE(messages));
	tcase_add_test(tests, a_name_has_at_most_253_bytes);
	tcase_add_test(tests, segments_of_any_size_give_each_message_once);
	tcase_add_test(tests, a_segment_beyond_a_gap_is_left_unread);
	suite_add_tcase(suite, tests);
	return suite;
}
