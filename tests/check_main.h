/* SPDX-License-Identifier: BSD-2-Clause */
/* The main() of every Check test runs the suite that the test defines here. */
#pragma once

#include <check.h>

Suite *test_suite(void);
