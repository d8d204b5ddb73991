/* SPDX-License-Identifier: BSD-2-Clause */
/* A page as plain text. */
#pragma once

#include "report/report.h"

int terminal_print(const struct report *page, FILE *out);
