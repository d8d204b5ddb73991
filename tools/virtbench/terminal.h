/* SPDX-License-Identifier: BSD-2-Clause */
/* A page as plain text. */
#pragma once

#include "page.h"

int terminal_print(const struct page *page, FILE *out);
