// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>

#include <bpf/bpf.h>

#include <vnf/data.h>

#include "check_main.h"

#define CAPACITY 3000

static struct vnf_data *make(uint32_t flags)
{
	struct vnf_data_options options = {
		.size = sizeof(options),
		.name = "test",
		.key_size = sizeof(uint32_t),
		.value_size = sizeof(uint16_t),
		.capacity = CAPACITY,
		.flags = flags,
	};
	struct vnf_data *data;

	ck_assert_int_eq(vnf_data_new(&options, &data), 0);
	for (uint32_t key = 0; key < CAPACITY; key++)
		ck_assert_int_eq(vnf_data_put(data, &key, &(uint16_t){ key * 2 }), 0);
	return data;
}

static void check_and_delete(void *data, const void *key, const void *value)
{
	ck_assert_uint_eq(*(const uint16_t *)value, *(const uint32_t *)key * 2ul);
	ck_assert_int_eq(vnf_data_delete(data, key), 0);
}

START_TEST(holds_its_capacity_and_shares_its_map)
{
	struct vnf_data *data = make(0);
	uint32_t key = CAPACITY;
	uint16_t value = 0;

	ck_assert_int_eq(vnf_data_put(data, &key, &value), -ENOSPC);
	ck_assert_int_eq(vnf_data_get(data, &key, &value), -ENOENT);
	key = 21;
	ck_assert_int_eq(bpf_map_lookup_elem(vnf_data_fd(data), &key, &value), 0);
	ck_assert_uint_eq(value, 42);
	ck_assert_int_eq(vnf_data_walk(data, check_and_delete, data), 0);
	ck_assert_int_eq(bpf_map_get_next_key(vnf_data_fd(data), NULL, &key), -ENOENT);
	vnf_data_free(data);
}
END_TEST

START_TEST(evicts_on_request)
{
	struct vnf_data *data = make(VNF_DATA_EVICT);
	uint32_t key = CAPACITY;
	uint16_t value = 0;

	ck_assert_int_eq(vnf_data_put(data, &key, &(uint16_t){ 7 }), 0);
	ck_assert_int_eq(vnf_data_get(data, &key, &value), 0);
	ck_assert_uint_eq(value, 7);
	vnf_data_free(data);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("data");
	TCase *tests = tcase_create("table");

	tcase_set_timeout(tests, 120);
	tcase_add_test(tests, holds_its_capacity_and_shares_its_map);
	tcase_add_test(tests, evicts_on_request);
	suite_add_tcase(suite, tests);
	return suite;
}
