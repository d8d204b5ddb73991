/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A rate as plans see it: the mean since it last changed, which stands still after a minute's
 * samples. Noise then cannot take a plan across a limit and back.
 */
#pragma once

/* Starts zeroed. */
struct steady {
	double mean;
	double trend; /* a slow average, which shows a change too small to tell from noise at once
		       */
	unsigned int samples;
};

void steady_add(struct steady *steady, double sample);
/* The mean, unless `sample` is too far from it to be noise. */
double steady_value(const struct steady *steady, double sample);
