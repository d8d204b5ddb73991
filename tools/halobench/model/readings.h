/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The paper's text leaves three questions open, each with two answers. A reading is one answer to
 * each, and the model's result is the range over all eight.
 */
#pragma once

#include "model/simulation.h"

enum {
	READING_EVERY_TUPLE = 1, /* first_match=0 */
	READING_OVERLAP = 2,	 /* query_overlap=query_lookups */
	READING_SAVING = 4,	 /* stated_saving=1 */
	READINGS = 8,
	READING_AS_SET = READINGS, /* whatever the parameters say */
};

/* One quantity under each reading. */
struct figure {
	double under[READINGS + 1];
};

struct range {
	double least, most;
};

struct params reading_params(const struct params *params, unsigned int reading);

/* A figure that no reading affects. */
struct figure figure_of(double value);
struct figure figure_divide(struct figure dividend, struct figure divisor);
/* Over the eight readings. NAN if the figure is. */
struct range figure_range(struct figure figure);

/* The cycles that the method takes for a packet. */
struct figure figure_cycles(struct simulation *simulation, enum method method);
