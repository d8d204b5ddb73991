// SPDX-License-Identifier: BSD-2-Clause
#include "report/report.h"

#include <math.h>
#include <string.h>

struct number_text format_rate(double rate, const char *unit)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	struct number_text number = { "-" };
	size_t power = 0;

	if (isnan(rate))
		return number;
	for (; rate >= 999.5 && power + 1 < ARRAY_SIZE(prefixes); power++)
		rate /= 1000;

	int decimals = (rate < 99.95) + (rate < 9.995);

	/* A prefix goes with a symbol, but not with a word. */
	if (strcmp(unit, "events/s") == 0)
		snprintf(number.text, sizeof(number.text), "%.*f%s %s", decimals, rate,
			 prefixes[power], unit);
	else
		snprintf(number.text, sizeof(number.text), "%.*f %s%s", decimals, rate,
			 prefixes[power], unit);
	return number;
}

static struct number_text percent(double share, bool with_sign)
{
	struct number_text number = { "-" };

	if (share >= 100)
		snprintf(number.text, sizeof(number.text), ">%s9999%%", with_sign ? "+" : "");
	else if (!isnan(share))
		snprintf(number.text, sizeof(number.text), with_sign ? "%+.*f%%" : "%.*f%%",
			 fabs(share) < 2, 100 * share);
	return number;
}

struct number_text format_share(double ratio)
{
	return percent(ratio, false);
}

struct number_text format_change(double ratio)
{
	return percent(ratio - 1, true);
}
