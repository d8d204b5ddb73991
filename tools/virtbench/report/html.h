/* SPDX-License-Identifier: BSD-2-Clause */
/* A report as one HTML file, with no script and nothing to fetch. */
#pragma once

#include "report/report.h"

void html_write_results(FILE *out, const struct results *results);
void html_write_comparison(FILE *out, const struct comparison *comparison);
