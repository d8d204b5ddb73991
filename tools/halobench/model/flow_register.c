// SPDX-License-Identifier: BSD-2-Clause
#include "model/flow_register.h"

#include "workload/random.h"

#include <math.h>
#include <stdbool.h>

double flow_register_estimate(uint32_t bits, uint32_t flows, uint32_t window)
{
	bool set[FLOW_REGISTER_MAX_BITS] = { 0 };
	uint64_t random = random_mix(window);
	uint32_t unset = bits;

	for (uint32_t flow = 0; flow < flows; flow++) {
		bool *bit = &set[random_next(&random) % bits];

		unset -= !*bit;
		*bit = true;
	}
	return bits * log(bits / fmax(1, unset));
}
