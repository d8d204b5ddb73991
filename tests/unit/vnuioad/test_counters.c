// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "observe/counters.h"

#include <sys/mman.h>

#ifdef __x86_64__
/* Event select and unit mask of each row, which a change in libpfm4 or the table must not move. */
static const uint64_t codes[][2] = {
	{ 0x01d3, 0x02d3 }, { 0x01d3, 0x02d3 }, { 0x01d3, 0x02d3 }, { 0x01d3, 0x02d3 },
	{ 0x01d3, 0x04d3 }, { 0x01d3, 0x04d3 }, { 0x01d3, 0x0cd3 }, { 0x0843, 0x4043 },
	{ 0x0843, 0x4043 }, { 0x0843, 0x4043 }, { 0x0006, 0x0006 },
};

START_TEST(every_event_encodes)
{
	size_t row = 0;

	setenv("LIBPFM_ENCODE_INACTIVE", "1", 1);
	for (; counter_events[row].local; row++) {
		struct error error;
		struct counter_kind kind;

		ck_assert_msg(counter_kind_encode(counter_events[row], &kind, &error) == 0, "%s",
			      error.text);
		ck_assert_uint_lt(row, ARRAY_SIZE(codes));
		for (int remote = 0; remote < 2; remote++) {
			const struct perf_event_attr *event = remote ? &kind.remote : &kind.local;

			ck_assert_msg((event->config & 0xffff) == codes[row][remote], "%s: %llx",
				      kind.name, (unsigned long long)event->config);
			ck_assert(!event->exclude_guest && !event->exclude_host &&
				  !event->precise_ip);
			ck_assert(!event->exclude_user && !event->exclude_kernel &&
				  !event->disabled);
		}
		ck_assert(kind.local.config != kind.remote.config);
	}
	ck_assert_uint_eq(row, ARRAY_SIZE(codes));
}
END_TEST

START_TEST(newer_cpus_are_known_by_their_model)
{
	static const struct {
		const char *vendor;
		int family, model;
		uint64_t local, remote;
	} cpus[] = {
		{ "GenuineIntel", 6, 207, 0x01d3, 0x02d3 },
		{ "GenuineIntel", 6, 173, 0x01d3, 0x02d3 },
		{ "AuthenticAMD", 26, 2, 0x0843, 0x4043 },
		{ "AuthenticAMD", 26, 17, 0x0843, 0x4043 },
		{ "GenuineIntel", 6, 175, 0, 0 },
		{ "AuthenticAMD", 26, 80, 0, 0 },
		{ "AuthenticAMD", 6, 207, 0, 0 },
	};

	ARRAY_FOREACH(cpu, cpus, ARRAY_SIZE(cpus)) {
		struct counter_kind kind;
		struct error error;
		char text[256];

		snprintf(
			text, sizeof(text),
			"processor\t: 0\nvendor_id\t: %s\ncpu family\t: %d\nmodel\t\t: %d\nmodel name\t: 9\n",
			cpu->vendor, cpu->family, cpu->model);

		struct event_pair pair = counter_events_by_model(text);

		ck_assert_int_eq(!pair.local, !cpu->local);
		if (!pair.local)
			continue;
		ck_assert_msg(counter_kind_encode(pair, &kind, &error) == 0, "%s", error.text);
		ck_assert(kind.local.type == PERF_TYPE_RAW && kind.remote.type == PERF_TYPE_RAW);
		ck_assert(kind.local.config == cpu->local && kind.remote.config == cpu->remote);
		ck_assert(!kind.local.exclude_guest && !kind.local.exclude_kernel &&
			  !kind.local.exclude_user);
	}
}
END_TEST
#endif

START_TEST(software_events_are_counted_on_vcpu_threads)
{
	struct error error;
	struct counter_kind kind;
	struct event_pair faults = { "perf::PAGE-FAULTS", "perf::MAJOR-FAULTS" };
	struct thread items[] = { { gettid(), THREAD_VCPU, 0 }, { -5, THREAD_EMULATOR, 0 } };

	ck_assert_msg(counter_kind_find(faults, &kind, &error) == 0, "%s", error.text);

	CLEANUP(counters_close)
	struct counters *counters = counters_open(kind, &(struct threads){ items, 2 });
	size_t page = getpagesize();
	char *memory =
		mmap(NULL, 200 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; i < 200; i++)
		memory[i * page] = 1;

	struct accesses first = counters_read(counters);

	ck_assert(first.local >= 200 && first.remote < 100);
	ck_assert(counters_read(counters).local < 100);
	ck_assert_int_lt(
		counter_kind_find((struct event_pair){ "no::such", "event" }, &kind, &error), 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("counters");
	TCase *tests = tcase_create("counters");

	tcase_set_timeout(tests, 120);
#ifdef __x86_64__
	tcase_add_test(tests, every_event_encodes);
	tcase_add_test(tests, newer_cpus_are_known_by_their_model);
#endif
	tcase_add_test(tests, software_events_are_counted_on_vcpu_threads);
	suite_add_tcase(suite, tests);
	return suite;
}
