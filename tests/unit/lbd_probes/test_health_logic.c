// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "check_main.h"
#include "observe/health.h"
#include "observe/http_text.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static const struct {
	uint32_t rise, fall;
	const char *results; /* + passed, - failed */
	const char *states;  /* after each: U up, d down */
} runs[] = {
	{ 2, 3, "---++", "UUddU" },	    { 2, 3, "--+--+--+", "UUUUUUUUU" },
	{ 3, 1, "-++-+++-", "ddddddUd" },   { 1, 1, "-+-+", "dUdU" },
	{ 2, 2, "-----++-+", "UdddddUUU" },
};

START_TEST(only_unbroken_runs_change_the_state)
{
	struct health_status state = { .up = true };
	char states[16] = "";

	for (int i = 0; runs[_i].results[i]; i++) {
		health_status_count(&state, runs[_i].results[i] == '+', runs[_i].rise,
				    runs[_i].fall);
		states[i] = state.up ? 'U' : 'd';
	}
	ck_assert_str_eq(states, runs[_i].states);
}
END_TEST

START_TEST(a_count_lowered_under_the_streak_applies_at_once)
{
	struct health_status state = { .up = true, .streak = 5 };

	health_status_count(&state, false, 2, 3);
	ck_assert(!state.up);
}
END_TEST

static const struct {
	const char *text;
	int status;
} answers[] = {
	{ "HTTP/1.1 200 OK\r\n", 200 },
	{ "HTTP/1.0 503\r\n", 503 },
	{ "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 204 \r\n", 204 },
	{ "HTTP/1.1 100\n\nHTTP/1.1 404 No\n", 404 },
	{ "HTTP/1.1 100 Continue\r\n\r\n", HTTP_STATUS_INCOMPLETE },
	{ "HTTP/1.1 2000 OK\r\n", HTTP_STATUS_INVALID },
	{ "HTTP/1.1 000 OK\r\n", HTTP_STATUS_INVALID },
	{ "SSH-2.0", HTTP_STATUS_INVALID },
};

START_TEST(reads_the_final_status_however_the_answer_is_cut)
{
	size_t length = strlen(answers[_i].text);

	ck_assert_int_eq(http_text_status(answers[_i].text, length), answers[_i].status);
	while (length--) {
		int status = http_text_status(answers[_i].text, length);

		ck_assert(status == answers[_i].status || status == HTTP_STATUS_INCOMPLETE);
	}
}
END_TEST

START_TEST(the_host_header_is_the_address_by_default)
{
	struct health_options options = { .kind = HEALTH_HTTPS, .path = "/up" };
	struct endpoint peer;
	struct error error;
	char request[HTTP_REQUEST_SIZE];

	ck_assert_int_eq(endpoint_parse("[fd00::1]:80", false, &peer, &error), 0);
	http_text_request(request, &options, &peer);
	ck_assert(strstr(request, "GET /up HTTP/1.1\r\nHost: [fd00::1]:80\r\n"));
	options.kind = HEALTH_HTTP;
	http_text_request(request, &options, &peer);
	ck_assert(strstr(request, "\r\nHost: [fd00::1]\r\n"));
}
END_TEST

START_TEST(only_a_name_is_a_server_name)
{
	char name[HEALTH_HOST_SIZE];

	ck_assert(http_text_server_name(name, "www.example.org:8443"));
	ck_assert_str_eq(name, "www.example.org");
	ck_assert(!http_text_server_name(name, "10.0.0.1:8443"));
	ck_assert(!http_text_server_name(name, "[fd00::1]"));
	ck_assert(!http_text_server_name(name, ""));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("health logic");
	TCase *tests = tcase_create("pure");

	tcase_add_loop_test(tests, only_unbroken_runs_change_the_state, 0, COUNT(runs));
	tcase_add_test(tests, a_count_lowered_under_the_streak_applies_at_once);
	tcase_add_loop_test(tests, reads_the_final_status_however_the_answer_is_cut, 0,
			    COUNT(answers));
	tcase_add_test(tests, the_host_header_is_the_address_by_default);
	tcase_add_test(tests, only_a_name_is_a_server_name);
	suite_add_tcase(suite, tests);
	return suite;
}
