// SPDX-License-Identifier: BSD-2-Clause
#include "measure/target.h"
#include "check_main.h"
#include "measure/iperf.h"
#include "report/report.h"
#include "measure/probes.h"
#include "common/config/units.h"

#include <math.h>

static const struct target here = { .name = "here", .patience_ns = 120 * NS_PER_S, .cpu = ANY_CPU };

static double parse(const char *id, const char *output)
{
	unsigned int selected;
	struct error error;

	ck_assert_int_eq(probes_select(id, &selected, &error), 0);
	return probe_rate(&probes[__builtin_ctz(selected)], output);
}

START_TEST(rates_are_read_in_base_units)
{
	ck_assert_double_eq(parse("integer", "CPU speed:\n  events per second:   565.5\n"), 565.5);
	ck_assert_double_eq(parse("memory", "64.00 MiB transferred (2.50 MiB/sec)\n"), 2621440);
	ck_assert_double_eq(parse("disk-cached", "note: x\n3;fio-3.33;a;0;0;65536;250;1;2"),
			    256000);
}
END_TEST

START_TEST(nonsense_is_no_rate)
{
	static const char *const outputs[] = {
		"",
		"3;fio-3.33;a;0",
		"events per second: -1 work per second: 0",
		"events per second: nan work per second: 1e999 MiB transferred (",
	};

	for (const struct probe *probe = probes; probe < probes + PROBE_COUNT; probe++) {
		for (size_t i = 0; probe->script && i < ARRAY_SIZE(outputs); i++)
			ck_assert(!rate_is_plausible(probe_rate(probe, outputs[i])));
	}
}
END_TEST

START_TEST(iperf_reports_what_arrived_or_why_nothing_did)
{
	struct error error;
	double bps;

	ck_assert_int_eq(iperf_parse_total("{\"end\": {\"sum_sent\": {\"bits_per_second\": 9}, "
					   "\"sum_received\": {\"bits_per_second\": 7}}}",
					   &bps, &error),
			 0);
	ck_assert_double_eq(bps, 7);
	ck_assert_int_lt(iperf_parse_total("{\"error\": \"busy\"}{}", &bps, &error), 0);
	ck_assert_str_eq(error.text, "busy");
	ck_assert_int_lt(iperf_parse_total("[", &bps, &error), 0);
}
END_TEST

START_TEST(the_host_counts_only_while_the_guest_sent)
{
	const char *text =
		"[  5] local 10.0.0.1 port 4 connected to 10.0.0.1 port 5302\n"
		"[ ID] Interval           Transfer     Bitrate         Retr  Cwnd\n"
		"[  5]   0.00-2.00   sec   220 KBytes   900 Kbits/sec    0   1.25 MBytes\n"
		"[  5]   2.00-2.50   sec  6.10 KBytes   100 Kbits/sec    0   1.25 MBytes\n"
		"[  5]   2.50-2.70   sec  4.15 KBytes   170 Kbits/sec    0   1.25 MBytes\n"
		"[  5]   2.70-3.00   sec  33.0 KBytes   900 Kbits/sec    0   1.25 MBytes\n"
		"[  5]   3.00-3.10   sec  11.0 KBytes   9";
	struct error error;
	double bps;

	ck_assert_int_eq(iperf_parse_tail(text, 1, &bps, &error), 0);
	ck_assert_double_eq_tol(bps, 120e3, 1e-3);
	ck_assert_int_lt(iperf_parse_tail("[ ID] Interval\n", 1, &bps, &error), 0);
}
END_TEST

START_TEST(base64_is_decoded_or_refused)
{
	static const char *const pairs[][2] = {
		{ "", "" }, { "Zg==", "f" }, { "Zm8=", "fo" }, { "Zm9v+/8=", "foo\xfb\xff" }
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		CLEANUP(free) char *text = agent_decode(pairs[i][0]);

		ck_assert_str_eq(text, pairs[i][1]);
	}
	ck_assert_ptr_null(agent_decode("Zg=x"));
	ck_assert_ptr_null(agent_decode("Z!"));
}
END_TEST

START_TEST(a_variable_reaches_a_script_as_it_is)
{
	const char *value = "it's \"$(exit 1)\" `x` \\ \n;*";
	CLEAR(output_clear) struct output output = { 0 };
	struct error error;

	ck_assert_int_eq(target_run(&here, "printf %s \"$v\"; exit 3",
				    (const char *[]){ "v", value, NULL }, 0, &output, &error),
			 0);
	ck_assert_str_eq(output.out, value);
	ck_assert_int_eq(output.status, 3);
}
END_TEST

START_TEST(a_script_may_neither_flood_nor_hang)
{
	struct target hasty = { .patience_ns = NS_PER_MS, .cpu = ANY_CPU };
	CLEAR(output_clear) struct output output = { 0 };
	struct error error;

	ck_assert_int_eq(target_run(&here, "yes", NULL, 0, &output, &error), -EFBIG);
	ck_assert_int_eq(target_run(&hasty, "sleep 600", NULL, 0, &output, &error), -ETIMEDOUT);
	ck_assert_int_eq(target_run(&here, "sleep 600 &", NULL, 0, &output, &error), 0);
}
END_TEST

START_TEST(figures_keep_three_digits)
{
	ck_assert_str_eq(format_rate(999.7e6, "bit/s").text, "1.00 Gbit/s");
	ck_assert_str_eq(format_rate(12340, "events/s").text, "12.3k events/s");
	ck_assert_str_eq(format_rate(NAN, "B/s").text, "-");
	ck_assert_str_eq(format_share(0.975).text, "97.5%");
	ck_assert_str_eq(format_change(0.975).text, "-2.5%");
	ck_assert_str_eq(format_change(INFINITY).text, ">+9999%");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("virtbench parsers");
	TCase *tests = tcase_create("all");

	tcase_set_timeout(tests, 300);
	tcase_add_test(tests, rates_are_read_in_base_units);
	tcase_add_test(tests, nonsense_is_no_rate);
	tcase_add_test(tests, iperf_reports_what_arrived_or_why_nothing_did);
	tcase_add_test(tests, the_host_counts_only_while_the_guest_sent);
	tcase_add_test(tests, base64_is_decoded_or_refused);
	tcase_add_test(tests, a_variable_reaches_a_script_as_it_is);
	tcase_add_test(tests, a_script_may_neither_flood_nor_hang);
	tcase_add_test(tests, figures_keep_three_digits);
	suite_add_tcase(suite, tests);
	return suite;
}
