// SPDX-License-Identifier: BSD-2-Clause
#include "decide/steady.h"

#include <math.h>
#include <stdbool.h>

#define NOISE_SHARE 0.12
#define SAMPLES_MAX 60

static bool is_noise(const struct steady *steady, double sample)
{
	return steady->samples && fabs(sample - steady->mean) <= NOISE_SHARE * steady->mean;
}

void steady_add(struct steady *steady, double sample)
{
	if (!is_noise(steady, sample))
		*steady = (struct steady){ sample, 1 };
	else if (steady->samples < SAMPLES_MAX)
		steady->mean += (sample - steady->mean) / ++steady->samples;
}

double steady_value(const struct steady *steady, double sample)
{
	return is_noise(steady, sample) ? steady->mean : sample;
}
