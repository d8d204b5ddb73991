// SPDX-License-Identifier: BSD-2-Clause
/* From the keys of a check to its verdict on an answer, with no socket. */
#include "check_main.h"
#include "config/check_command.h"
#include "config/config.h"
#include "observe/check/dialogue.h"
#include "observe/check/plan.h"
#include "common/text.h"

#define COUNT(array) ((int)ARRAY_SIZE(array))
#define BYTES(text) text, sizeof(text) - 1
#define SERVICE "[service s]\nlisten = 10.9.9.9:53\nbackend = 10.2.0.11\n"
#define UDP "protocol = udp\n"

static struct error error;
static char sent[4096];
static size_t sent_length;

static struct config *parse(const char *keys)
{
	CLEANUP(free) char *text = NULL;

	ck_assert_int_gt(asprintf(&text, SERVICE "%s", keys), 0);
	return config_parse("f", text, &error);
}

static void record(UNUSED void *arg, const void *bytes, size_t length)
{
	memcpy(sent + sent_length, bytes, length);
	sent_length += length;
}

/* The answer comes in pieces of that size, and then the time is up. */
static struct check_verdict converse(const char *keys, const char *answer, size_t length,
				     size_t piece)
{
	CLEANUP(config_free) struct config *config = parse(keys);
	struct check_verdict verdict = {};

	ck_assert_msg(config, "%s", error.text);
	sent_length = 0;

	struct dialogue *dialogue = dialogue_begin(&(struct dialogue_setup){
		&config->services->health, .datagrams = config->services->udp, .dns_id = 0x4141,
		.verdict = &verdict, .send = record });

	for (size_t at = 0; at < length; at += piece)
		dialogue_take(dialogue, answer + at, MIN(piece, length - at));
	dialogue_expired(dialogue);
	dialogue_free(dialogue);
	return verdict;
}

#define REDIS                                                    \
	"check_send = AUTH a\\ \\#b\\r\\n\ncheck_expect = +OK\n" \
	"check_send = INFO\\r\\n\ncheck_expect = role:master\n"
#define BODY "check = http\ncheck_expect = all well\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED OK "transfer-encoding: Chunked\r\n\r\n"
#define QUESTION "\1a\3org\0\0\6\0\1"
#define DNS "check = dns a.org. soa\n"

static const struct {
	const char *keys, *answer;
	size_t length;
	enum check_outcome outcome;
	const char *reason;
} streams[] = {
	{ REDIS, BYTES("+OK\r\n$9\r\nrole:role:master\r\n"), CHECK_PASSED, "" },
	{ REDIS, BYTES("+OK\r\nrole:slave\r\n"), CHECK_FAILED,
	  "no \"role:master\" within 2000 ms; got \"role:slave\\r\\n\"" },
	{ REDIS, BYTES("role:master+OK\r\n"), CHECK_UNANSWERED,
	  "no \"role:master\" within 2000 ms" },
	{ REDIS, BYTES("\x1b[2J\0\xff\"\\"), CHECK_FAILED,
	  "no \"+OK\" within 2000 ms; got \"\\x1b[2J\\x00\\xff\\\"\\\\\"" },
	{ "check_expect = \\0\\xFf\\t\\\\", BYTES("a\0\xff\t\\"), CHECK_PASSED, "" },
	{ "check_expect = ab\ncheck_expect = ab", BYTES("abb"), CHECK_FAILED,
	  "no \"ab\" within 2000 ms; got \"b\"" },
	{ "check = http\ncheck_status = 200 - 204,301 401", BYTES("HTTP/1.1 401 \r"), CHECK_PASSED,
	  "" },
	{ "check = http\ncheck_status = 200 - 204,301 401", BYTES("HTTP/1.1 302 \r"), CHECK_FAILED,
	  "HTTP status 302, expected 200-204, 301, 401" },
	{ BODY, BYTES("HTTP/1.1 100 \r\nContent-Length: 0\r\n\r\n" OK "\r\nis all well"),
	  CHECK_PASSED, "" },
	{ BODY, BYTES(CHUNKED "3;a=b\r\nall\r\n0A\r\n well, yes\r\n"), CHECK_PASSED, "" },
	{ BODY, BYTES(CHUNKED "3\r\nall\r\n0\r\nX: all well\r\n"), CHECK_FAILED,
	  "no \"all well\" in the body; got \"all\"" },
	{ BODY, BYTES(OK "X: all well\r\nContent-Length: 2\r\n\r\nnoall well"), CHECK_FAILED,
	  "no \"all well\" in the body; got \"no\"" },
	{ BODY, BYTES("HTTP/1.1 204 \r\n\r\n"), CHECK_FAILED, "no \"all well\" in the body" },
	{ BODY, BYTES("HTTP/1.1 503 \r\n\r\nall well"), CHECK_FAILED,
	  "HTTP status 503, expected 200-399" },
	{ DNS,
	  BYTES("\0\x40"
		"AA\x84\0\0\1\0\1\0\0\0\0\1A\3oRg\0\0\6\0\1"),
	  CHECK_PASSED, "" },
	{ DNS, BYTES("\0\14AA\x80\5\0\0\0\0\0\0\0\0"), CHECK_FAILED,
	  "DNS over TCP answers REFUSED" },
	{ DNS, BYTES("\0\27AA\1\0\0\1\0\0\0\0\0\0" QUESTION), CHECK_FAILED,
	  "the answer over TCP is not that to the query" },
};

START_TEST(the_verdict_is_the_same_however_the_answer_is_cut)
{
	for (size_t piece = 1; piece <= streams[_i].length; piece++) {
		struct check_verdict verdict =
			converse(streams[_i].keys, streams[_i].answer, streams[_i].length, piece);

		ck_assert_str_eq(verdict.reason, streams[_i].reason);
		ck_assert_int_eq(verdict.outcome, streams[_i].outcome);
	}
}
END_TEST

START_TEST(a_step_is_sent_only_after_those_before_it)
{
	converse(REDIS, BYTES("-WRONGPASS"), 1);
	ck_assert_uint_eq(sent_length, 11);
	converse(REDIS, BYTES("+OK"), 1);
	ck_assert_mem_eq(sent, "AUTH a #b\r\nINFO\r\n", 17);
}
END_TEST

START_TEST(a_datagram_that_is_not_the_answer_is_passed_over)
{
	static const char strays[] =
		"AB\x80\0\0\1\0\0\0\0\0\0" QUESTION "AA\x80\0\0\1\0\0\0\0\0\0\1b\3org\0\0\6\0\1"
		"AA\x80\3\0\1\0\0\0\0\0\0" QUESTION;

	ck_assert_int_eq(converse(UDP DNS, strays, 46, 23).outcome, CHECK_UNANSWERED);
	ck_assert_uint_eq(sent_length, 23);
	ck_assert_mem_eq(sent, "AA\1\0\0\1\0\0\0\0\0\0" QUESTION, 23);

	struct check_verdict verdict = converse(UDP DNS, strays, 69, 23);

	ck_assert_str_eq(verdict.reason, "DNS over UDP answers NXDOMAIN");
}
END_TEST

START_TEST(an_answer_is_read_up_to_its_limit)
{
	static char answer[DIALOGUE_ANSWER_MAX_BYTES + 2];
	struct check_verdict verdict;

	memset(answer, 'x', sizeof(answer));
	answer[DIALOGUE_ANSWER_MAX_BYTES - 1] = '1';
	answer[DIALOGUE_ANSWER_MAX_BYTES] = '2';
	ck_assert_int_eq(converse("check_expect = x1", BYTES(answer), 50000).outcome, CHECK_PASSED);
	verdict = converse("check_expect = x12", BYTES(answer), 50000);
	ck_assert(strstr(verdict.reason, "in the first 64 KiB") &&
		  strstr(verdict.reason, "x...\""));
	memcpy(answer, OK, sizeof(OK) - 1);
	verdict = converse(BODY, BYTES(answer), 5000);
	ck_assert_str_eq(verdict.reason, "the HTTP headers are longer than 16384 bytes");
}
END_TEST

#define TIMES_4(text) text text text text
#define TIMES_16(text) TIMES_4(TIMES_4(text))

static const char *const refusals[][2] = {
	{ "check = http up", "f:4: check: \"up\": the path of a check must start with /" },
	{ "check = http /a b", "must be ASCII without spaces" },
	{ "check_host = caf\xc3\xa9", "f:4: check_host: the host of a check must be ASCII" },
	{ "check_status = 200, 99", "f:4: check_status: \"99\"" },
	{ "check_status = ,", "f:4: check_status: no status" },
	{ "check_status = 200" TIMES_16(" 200"), "more than the limit of 16" },
	{ "check_send = pass\\word", "f:4: check_send: the backslash at byte 5 starts no escape" },
	{ "check_send = \\012", "starts no escape" },
	{ "check_expect = \\x4", "starts no escape" },
	{ "check_expect = a\\", "starts no escape" },
	{ "check_send = x" TIMES_16(TIMES_16("xxxx")), "longer than the limit of 1024 bytes" },
	{ TIMES_16("check_send = a\ncheck_expect = b\n") "check_send = c",
	  "f:36: check_send: more than the limit of 32 steps" },
	{ "check = http\ncheck_send = a",
	  "f:1: [service s]: check_send needs check = tcp, tls or" },
	{ UDP "check_send = a", "check_send needs check = " },
	{ DNS "check_expect = a", "check_expect needs check = " },
	{ "check = dns", "f:4: check: dns needs a name" },
	{ "check = dns a..org", "is not a domain name" },
	{ "check = dns a" TIMES_16("aaaa") ".org", "is not a domain name" },
	{ "check = dns a.org AAA", "the type of record: " },
	{ "check = exec", "f:4: check: exec needs the full path" },
	{ "check = exec true", "exec needs the full path" },
	{ "check = exec /bin/$LBD_HOST", "exec needs the full path" },
	{ "check = exec /nonexistent", "cannot run /nonexistent: No such file" },
	{ "check = exec /etc", "it is not a file" },
	{ "check = exec /etc/passwd", "is not executable" },
	{ "check = exec /bin/true | cat", "no shell runs the command" },
	{ "check = exec /bin/true 'a ; b'", "a quote is not closed" },
	{ "check = exec /bin/true \xe2\x80\x9cz\xe2\x80\x9d", "a curly quote" },
	{ "check = exec /bin/true $HAPROXY_SERVER_ADDR", "unknown variable $HAPROXY_SERVER_ADDR" },
	{ "check = exec /bin/true ${LBD_PORT", "lacks its \"}\"" },
	{ "check = exec /bin/true " TIMES_16("$LBD_HOST "), "may exceed the limit of 4096 bytes" },
	{ "check_ca_file = /nonexistent", "f:4: check_ca_file: a PEM file is needed: cannot read" },
	{ "check_ca_file = /etc/passwd", "/etc/passwd holds no certificate in PEM form" },
};

START_TEST(bad_keys_are_refused_with_their_cause)
{
	ck_assert_ptr_null(parse(refusals[_i][0]));
	ck_assert_msg(strstr(error.text, refusals[_i][1]), "%s", error.text);
}
END_TEST

#define DEFAULTS "[defaults]\ncheck_send = a\ncheck_expect = b\n"

static const struct {
	const char *keys;
	size_t steps;
} heirs[] = {
	{ DEFAULTS, 2 },
	{ "check_expect = c\n" DEFAULTS, 1 },
	{ "check = http\n" DEFAULTS, 0 },
	{ "check = http\n[defaults]\ncheck_expect = b", 1 },
	{ "check = https\n[defaults]\ncheck = http\ncheck_expect = b", 1 },
	{ "check = tcp\n[defaults]\ncheck = http\ncheck_expect = b", 0 },
	{ "check = none\ncheck_send = a", 0 },
};

START_TEST(steps_are_inherited_whole_and_only_where_they_fit)
{
	CLEANUP(config_free) struct config *config = parse(heirs[_i].keys);

	ck_assert_msg(config, "%s", error.text);

	const struct check_script *script = config->services->health.script;

	ck_assert_uint_eq(script ? script->count : 0, heirs[_i].steps);
}
END_TEST

START_TEST(a_variable_stays_within_its_word)
{
	static const char expected[] = "/x\0a 'b\0-h::1:80\0a 'b |\0$LBD_PORT \"\0\0$";
	struct check_words words;

	ck_assert_int_eq(
		check_command_expand(
			"/x  $LBD_SERVICE -h${LBD_ADDRESS}:$LBD_PORT \"$LBD_SERVICE |\" '$LBD_PORT \"' '' $",
			(const char *[]){ "a 'b", "::1", "80", "h" }, &words, &error),
		0);
	ck_assert_uint_eq(words.count, 7);
	ck_assert_uint_eq(words.length, sizeof(expected));
	ck_assert_mem_eq(words.text, expected, sizeof(expected));
}
END_TEST

/* The legs under direct return. A "*" marks one to the service's address. */
static const char *const plans[][2] = {
	{ "check = http", "stream 53* " },
	{ "check = http\ncheck_port = 80", "connect 53* stream 80 " },
	{ UDP "check = http\ncheck_port = 80", "knock 80* stream 80 " },
	{ UDP, "trial 53 knock 53* " },
	{ UDP DNS, "datagram 53 trial 53 knock 53* " },
	{ "protocol = tcp, udp\n" DNS, "datagram 53 stream 53* " },
	{ "protocol = tcp, udp\ncheck_port = 54\n" DNS, "connect 53* datagram 54 stream 54 " },
	{ "check = exec /bin/true", "connect 53* program 53 " },
};

START_TEST(under_direct_return_each_check_also_tries_the_services_address)
{
	static const char *const names[] = { "stream",	"datagram", "program",
					     "connect", "knock",    "trial" };
	char keys[256], legs[256] = "";

	snprintf(keys, sizeof(keys), "forward = dsr\n%s", plans[_i][0]);

	CLEANUP(config_free) struct config *config = parse(keys);

	ck_assert_msg(config, "%s", error.text);

	struct check_plan plan = check_plan(&config->services->health, 53, true);

	for (size_t i = 0; i < plan.count; i++)
		text_append(legs, sizeof(legs), "%s %u%s ", names[plan.legs[i].kind],
			    plan.legs[i].port, plan.legs[i].direct ? "*" : "");
	ck_assert_str_eq(legs, plans[_i][1]);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("check dialogue");
	TCase *tests = tcase_create("pure");

	tcase_add_loop_test(tests, the_verdict_is_the_same_however_the_answer_is_cut, 0,
			    COUNT(streams));
	tcase_add_test(tests, a_step_is_sent_only_after_those_before_it);
	tcase_add_test(tests, a_datagram_that_is_not_the_answer_is_passed_over);
	tcase_add_test(tests, an_answer_is_read_up_to_its_limit);
	tcase_add_loop_test(tests, bad_keys_are_refused_with_their_cause, 0, COUNT(refusals));
	tcase_add_loop_test(tests, steps_are_inherited_whole_and_only_where_they_fit, 0,
			    COUNT(heirs));
	tcase_add_test(tests, a_variable_stays_within_its_word);
	tcase_add_loop_test(tests, under_direct_return_each_check_also_tries_the_services_address,
			    0, COUNT(plans));
	suite_add_tcase(suite, tests);
	return suite;
}
