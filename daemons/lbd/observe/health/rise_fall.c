// SPDX-License-Identifier: BSD-2-Clause
#include "observe/health/rise_fall.h"

struct rise_fall rise_fall_next(struct rise_fall state, bool passed, uint32_t rise, uint32_t fall)
{
	if (passed == state.up || state.streak + 1 >= (passed ? rise : fall))
		return (struct rise_fall){ .up = passed };
	return (struct rise_fall){ .up = state.up, .streak = state.streak + 1 };
}
