// SPDX-License-Identifier: BSD-2-Clause
#include "decide/steady.h"

#include <math.h>
#include <stdbool.h>

#define NOISE_SHARE 0.12
#define TREND_SHARE 0.04
#define SAMPLES_MAX 60

static bool is_noise(const struct steady *steady, double sample)
{
	return steady->samples && fabs(sample - steady->mean) <= NOISE_SHARE * steady->mean;
}

void steady_add(struct steady *steady, double sample)
{
	steady->trend += (sample - steady->trend) / SAMPLES_MAX;
	if (!is_noise(steady, sample) ||
	    fabs(steady->trend - steady->mean) > TREND_SHARE * steady->mean)
		*steady = (struct steady){ sample, sample, 1 };
	else if (steady->samples < SAMPLES_MAX)
		steady->trend = steady->mean += (sample - steady->mean) / ++steady->samples;
}

double steady_value(const struct steady *steady, double sample)
{
	return is_noise(steady, sample) ? steady->mean : sample;
}
