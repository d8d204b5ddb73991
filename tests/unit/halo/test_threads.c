// SPDX-License-Identifier: BSD-2-Clause
/* The back end in the process, and what needs no back end. */
#include "backend_cases.h"
#include "check_main.h"

#include "halo/engine.h"
#include "halo/internal.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

START_TEST(flow_estimate_is_linear_counting)
{
	for (int set = 0; set < 32; set++)
		ck_assert_int_eq(halo_estimate_flows((1u << set) - 1),
				 lround(32 * log(32.0 / (32 - set))));
	ck_assert_uint_eq(halo_estimate_flows(UINT32_MAX), 111);
}

START_TEST(bad_options_are_refused)
{
	static const uint32_t absent_cpu[] = { 100000 };
	static const struct {
		struct vnf_halo_options options;
		int error;
	} cases[] = {
		{ { .backend = 2 }, -ENOTSUP },
		{ { .flags = 2 }, -ENOTSUP },
		{ { .engines = VNF_HALO_MAX_ENGINES + 1 }, -EINVAL },
		{ { .engines = 2, .threads = 3 }, -EINVAL },
		{ { .cpus = absent_cpu }, -EINVAL },
		{ { .cpus = absent_cpu, .threads = 1 }, -EINVAL },
		{ { .hybrid_flows = 112 }, -EINVAL },
	};
	struct vnf_halo *halo = NULL;

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct vnf_halo_options options = cases[i].options;

		ck_assert_int_eq(vnf_halo_create(&options, &halo), -EINVAL);
		options.size = sizeof(options);
		ck_assert_int_eq(vnf_halo_create(&options, &halo), cases[i].error);
	}
	ck_assert_ptr_null(halo);
	OK(vnf_halo_create(NULL, &halo));
	vnf_halo_destroy(halo);
}

START_TEST(a_missing_module_is_named)
{
	struct vnf_halo_options options = { sizeof(options), .backend = VNF_HALO_KERNEL };
	bool loaded = access("/dev/" HALO_DEVICE_NAME, F_OK) == 0;
	struct vnf_halo *halo = NULL;

	ck_assert_int_eq(vnf_halo_create(&options, &halo) != -ENODEV, loaded);
	vnf_halo_destroy(halo);
}

static struct halo_shared shared;
static void *table_page;
static volatile uint32_t holds_at_first_read;

static uint32_t holds(void)
{
	uint32_t sum = 0;

	for (int i = 0; i < HALO_LOCKS; i++)
		sum += halo_load(&shared.locks[i]);
	return sum;
}

static void on_first_read(int number __attribute__((unused)))
{
	holds_at_first_read = holds();
	mprotect(table_page, 1, PROT_READ);
}

/* The engine runs on this thread, and its first read of the table faults. */
START_TEST(an_engine_locks_both_buckets_while_it_reads)
{
	static struct halo_machine machine;
	struct table_shape shape = { { 1, 2 }, 3, .buckets = 4, .key_size = 8 };
	struct table_view view;

	machine.shared = &shared;
	machine.engine_count = machine.thread_count = 1;
	table_page = mmap(NULL, table_memory_bytes(&shape), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);
	ck_assert_ptr_ne(table_page, MAP_FAILED);
	table_view_init(&view, &shape, table_page);
	halo_set_table(&machine, 0, &view);
	OK(sigaction(SIGSEGV,
		     &(struct sigaction){ .sa_handler = on_first_read, .sa_flags = SA_RESETHAND },
		     NULL));
	shared.ports[0].ring[0].sequence = 1;
	ck_assert(halo_thread_run(&machine, 0));
	ck_assert_uint_eq(shared.statuses[0], HALO_ABSENT);
	ck_assert_uint_eq(holds_at_first_read, 2);
	ck_assert_uint_eq(holds(), 0);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("halo on threads");
	TCase *cases = tcase_create("library");

	test_backend = VNF_HALO_THREADS;
	test_rounds = 10;
	tcase_add_test(cases, flow_estimate_is_linear_counting);
	tcase_add_test(cases, bad_options_are_refused);
	tcase_add_test(cases, an_engine_locks_both_buckets_while_it_reads);
	tcase_add_test(cases, a_missing_module_is_named);
	suite_add_tcase(suite, cases);
	suite_add_tcase(suite, instruction_cases());
	suite_add_tcase(suite, property_cases());
	return suite;
}
