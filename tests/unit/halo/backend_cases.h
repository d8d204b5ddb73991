/* SPDX-License-Identifier: BSD-2-Clause */
/* What every back end must do. The unit test runs it on threads, and the guest on the module. */
#pragma once

#include <check.h>
#include <time.h>
#include <vnf/halo.h>

#define OK(call) ck_assert_int_eq(call, 0)

/* Waits for a condition, for far longer than a busy machine needs. */
#define EVENTUALLY(condition)                                           \
	for (time_t give_up = time(NULL) + 120; !(condition);           \
	     nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL)) \
	ck_assert_msg(time(NULL) < give_up, "never came true: %s", #condition)

/* Set before the suite runs. `rounds` scales the property tests. */
extern enum vnf_halo_backend test_backend;
extern unsigned int test_rounds;

struct vnf_halo *test_halo(struct vnf_halo_options options);
struct vnf_table *test_table(uint64_t capacity, uint32_t key_size, uint32_t value_size);
struct vnf_halo_table *test_attach(struct vnf_halo *halo, struct vnf_table *table);
struct vnf_halo_info test_info(const struct vnf_halo *halo);
uint64_t test_random(uint64_t *state);

TCase *instruction_cases(void);
TCase *property_cases(void);
