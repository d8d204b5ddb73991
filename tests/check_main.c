// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"

#include <stdlib.h>

int main(void)
{
	/* Check's own four seconds would be a timing assertion on a busy machine. */
	setenv("CK_DEFAULT_TIMEOUT", "300", 0);

	SRunner *runner = srunner_create(test_suite());

	srunner_run_all(runner, CK_ENV);

	int failed = srunner_ntests_failed(runner);

	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
