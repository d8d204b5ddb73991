// SPDX-License-Identifier: BSD-2-Clause
#include "report/format.h"

#include "common/macro.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

struct format format_rate(double rate, const char *unit)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	struct format figure = { "-" };
	size_t power = 0;

	if (isnan(rate))
		return figure;
	for (; rate >= 999.5 && power + 1 < ARRAY_SIZE(prefixes); power++)
		rate /= 1000;

	int decimals = (rate < 99.95) + (rate < 9.995);

	/* A prefix goes with a symbol, but not with a word. */
	if (strcmp(unit, "events/s") == 0)
		snprintf(figure.text, sizeof(figure.text), "%.*f%s %s", decimals, rate,
			 prefixes[power], unit);
	else
		snprintf(figure.text, sizeof(figure.text), "%.*f %s%s", decimals, rate,
			 prefixes[power], unit);
	return figure;
}

static struct format percent(double share, bool with_sign)
{
	struct format figure = { "-" };

	if (share >= 100)
		snprintf(figure.text, sizeof(figure.text), ">%s9999%%", with_sign ? "+" : "");
	else if (!isnan(share))
		snprintf(figure.text, sizeof(figure.text), with_sign ? "%+.*f%%" : "%.*f%%",
			 fabs(share) < 2, 100 * share);
	return figure;
}

struct format format_share(double ratio)
{
	return percent(ratio, false);
}

struct format format_change(double ratio)
{
	return percent(ratio - 1, true);
}
