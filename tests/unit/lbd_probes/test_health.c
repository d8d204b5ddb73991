// SPDX-License-Identifier: BSD-2-Clause
/* Health probes against a server on loopback, in the same event loop. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "check_main.h"
#include "observe/health.h"
#include "loop.h"

#define MAX_SOCKETS 32
#define PATIENT_NS (100 * NS_PER_S)

static struct health *health;
static struct endpoint address;
static struct evconnlistener *listener;
static const char *answer; /* to any request; NULL for none */
static char request[1024];
static int connections;
static int changes;

static void on_request(struct bufferevent *stream, void *arg)
{
	(void)arg;
	request[bufferevent_read(stream, request, sizeof(request) - 1)] = '\0';
	if (!answer)
		return;
	ck_assert_int_ge(write(bufferevent_getfd(stream), answer, strlen(answer)), 0);
	shutdown(bufferevent_getfd(stream), SHUT_WR);
}

static void on_closed(struct bufferevent *stream, short what, void *arg)
{
	(void)what;
	(void)arg;
	bufferevent_free(stream);
	connections--;
}

static void on_accept(struct evconnlistener *from, int fd, struct sockaddr *peer, int size,
		      void *arg)
{
	struct bufferevent *stream = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE);

	(void)from;
	(void)peer;
	(void)size;
	bufferevent_setcb(stream, on_request, NULL, on_closed, arg);
	bufferevent_enable(stream, EV_READ);
	connections++;
}

static void setup(void)
{
	loop_setup();
	loop_limit_descriptors(2 * MAX_SOCKETS);
	health = health_new(base, NULL);
	loop_limit_descriptors(1024);
	address = loop_address(1, 0);
	listener = evconnlistener_new(base, on_accept, NULL, LEV_OPT_CLOSE_ON_FREE, 1024,
				      loop_bind(&address, SOCK_STREAM));
	answer = "HTTP/1.1 200 OK\r\n\r\n";
	changes = 0;
}

static void teardown(void)
{
	RUN_UNTIL(!connections);
	evconnlistener_free(listener);
	health_free(health);
	loop_teardown();
}

static void count_change(void *arg, bool up)
{
	(void)arg;
	changes++;
	ck_assert_int_eq(up, changes % 2 == 0);
}

static struct health_options quick(enum health_kind kind)
{
	struct health_options options = { .kind = kind,
					  .interval_ns = 5 * NS_PER_MS,
					  .timeout_ns = PATIENT_NS };
	struct error error;

	ck_assert_int_eq(
		check_keys_finish(&options, &(struct check_subject){ .tcp = true }, &error), 0);
	return options;
}

START_TEST(falls_and_rises_with_the_status)
{
	struct health_options options = quick(HEALTH_HTTP);

	snprintf(options.host, sizeof(options.host), "www.example.org");
	snprintf(options.path, sizeof(options.path), "/up?deep=1");
	answer = "HTTP/1.1 503 Later\r\n\r\n";

	struct health_probe *probe =
		health_probe_new(health, &address, &options, true, count_change, NULL);
	const struct health_status *status = health_probe_status(probe);

	ck_assert(status->up);
	RUN_UNTIL(changes == 1);
	ck_assert_uint_eq(status->failed, 3);
	ck_assert_str_eq(status->error, "HTTP status 503, expected 200-399");
	ck_assert(strstr(request, "GET /up?deep=1 HTTP/1.1\r\nHost: www.example.org\r\n"));

	options.statuses[0] = (struct status_range){ 503, 503 };
	health_probe_configure(probe, &address, &options);
	ck_assert(!status->up);
	RUN_UNTIL(changes == 2);
	ck_assert_uint_eq(status->passed, 2);
	ck_assert_uint_eq(status->transitions, 2);
	ck_assert_str_eq(status->error, "");
	health_probe_free(probe);
}
END_TEST

static const struct {
	enum health_kind kind;
	const char *answer;
	const char *error;
} faults[] = {
	{ HEALTH_HTTP, "", "closed with no HTTP answer" },
	{ HEALTH_HTTP, "220 mail\r\n", "the answer is not HTTP" },
	{ HEALTH_HTTP, NULL, "no HTTP answer within 200 ms" },
	{ HEALTH_HTTPS, NULL, "no TLS handshake within 200 ms" },
	{ HEALTH_HTTPS, "HTTP/1.1 400 Bad\r\n\r\n", "TLS: " },
};

START_TEST(says_why_a_check_failed)
{
	struct health_options options = quick(faults[_i].kind);

	answer = faults[_i].answer;
	options.timeout_ns = answer ? PATIENT_NS : 200 * NS_PER_MS;

	struct health_probe *probe = health_probe_new(health, &address, &options, true, NULL, NULL);
	const struct health_status *status = health_probe_status(probe);

	RUN_UNTIL(status->failed);
	ck_assert_msg(strstr(status->error, faults[_i].error), "%s", status->error);
	health_probe_free(probe);
}
END_TEST

static void free_probe(void *arg, bool up)
{
	struct health_probe **probe = arg;

	ck_assert(!up);
	ck_assert_str_eq(health_probe_status(*probe)->error, "connect: Connection refused");
	health_probe_free(*probe);
	*probe = NULL;
}

START_TEST(checks_its_own_port_and_may_be_freed_by_its_callback)
{
	struct health_options options = quick(HEALTH_TCP);
	struct endpoint closed = loop_address(1, 0);
	int fd = loop_bind(&closed, SOCK_STREAM);
	struct health_probe *probe;

	options.port = closed.port;
	probe = health_probe_new(health, &address, &options, true, free_probe, &probe);
	RUN_UNTIL(!probe);
	close(fd);
}
END_TEST

START_TEST(a_probe_seeded_as_down_needs_its_rise)
{
	struct health_options options = quick(HEALTH_TCP);
	struct health_probe *probe =
		health_probe_new(health, &address, &options, false, NULL, NULL);

	RUN_UNTIL(health_probe_status(probe)->up);
	ck_assert_uint_eq(health_probe_status(probe)->passed, 2);
	health_probe_free(probe);
}
END_TEST

START_TEST(running_out_of_descriptors_marks_nothing_down)
{
	struct health_options options = quick(HEALTH_TCP);
	struct health_probe *probe = health_probe_new(health, &address, &options, true, NULL, NULL);
	const struct health_status *status = health_probe_status(probe);

	loop_limit_descriptors(0);
	RUN_UNTIL(status->skipped + status->failed >= 10);
	loop_limit_descriptors(1024);
	ck_assert(status->up);
	ck_assert_uint_eq(status->failed, 0);
	ck_assert_str_eq(status->error, "not checked: Too many open files");
	RUN_UNTIL(status->passed);
	health_probe_free(probe);
}
END_TEST

START_TEST(thousands_of_probes_share_few_descriptors)
{
	enum {
		PROBES = 5000
	};
	static struct health_probe *probes[PROBES];
	struct health_options options = quick(HEALTH_HTTP);

	loop_limit_descriptors(8 * MAX_SOCKETS);
	for (int i = 0; i < PROBES; i++)
		probes[i] = health_probe_new(health, &address, &options, true, count_change, NULL);
	for (int i = 0; i < PROBES; i++)
		RUN_UNTIL(health_probe_status(probes[i])->passed);
	for (int i = 0; i < PROBES; i++) {
		const struct health_status *status = health_probe_status(probes[i]);

		ck_assert_uint_eq(status->failed + status->skipped, 0);
		health_probe_free(probes[i]);
	}
}
END_TEST

static void note_start(void *arg)
{
	*(uint64_t *)arg = units_now_ns();
}

/* A busy machine can only delay a start, so this holds on any. */
START_TEST(first_runs_are_spread_over_the_interval)
{
	enum {
		JOBS = 100,
		INTERVAL_MS = 400
	};
	struct probe_scheduler scheduler;
	struct probe_job jobs[JOBS];
	uint64_t started_ns[JOBS] = { 0 };
	uint64_t middle_ns = units_now_ns() + INTERVAL_MS * NS_PER_MS / 2;
	int early = 0;

	probe_scheduler_init(&scheduler, base, 1);
	for (int i = 0; i < JOBS; i++) {
		probe_job_init(&jobs[i], &scheduler, note_start, &started_ns[i]);
		probe_job_set_interval(&jobs[i], INTERVAL_MS * NS_PER_MS);
	}
	for (int i = 0; i < JOBS; i++) {
		RUN_UNTIL(started_ns[i]);
		early += started_ns[i] < middle_ns;
		probe_job_stop(&jobs[i]);
	}
	ck_assert_int_le(early, JOBS * 6 / 10);
	probe_scheduler_stop(&scheduler);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("health");
	TCase *tests = tcase_create("loopback");

	tcase_add_checked_fixture(tests, setup, teardown);
	tcase_add_test(tests, falls_and_rises_with_the_status);
	tcase_add_loop_test(tests, says_why_a_check_failed, 0, sizeof(faults) / sizeof(faults[0]));
	tcase_add_test(tests, checks_its_own_port_and_may_be_freed_by_its_callback);
	tcase_add_test(tests, a_probe_seeded_as_down_needs_its_rise);
	tcase_add_test(tests, running_out_of_descriptors_marks_nothing_down);
	tcase_add_test(tests, thousands_of_probes_share_few_descriptors);
	tcase_add_test(tests, first_runs_are_spread_over_the_interval);
	suite_add_tcase(suite, tests);
	return suite;
}
