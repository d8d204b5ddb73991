// SPDX-License-Identifier: BSD-2-Clause
/* The back end in the process, and what needs no back end. */
#include "backend_cases.h"
#include "check_main.h"

#include "halo/internal.h"

#include <errno.h>
#include <math.h>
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

Suite *test_suite(void)
{
	Suite *suite = suite_create("halo on threads");
	TCase *cases = tcase_create("library");

	test_backend = VNF_HALO_THREADS;
	test_rounds = 10;
	tcase_add_test(cases, flow_estimate_is_linear_counting);
	tcase_add_test(cases, bad_options_are_refused);
	tcase_add_test(cases, a_missing_module_is_named);
	suite_add_tcase(suite, cases);
	suite_add_tcase(suite, instruction_cases());
	suite_add_tcase(suite, property_cases());
	return suite;
}
