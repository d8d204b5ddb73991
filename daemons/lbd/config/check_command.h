/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The command line of `check = exec`. Blanks separate its words, and quotes keep them together.
 * Outside single quotes, $LBD_NAME and ${LBD_NAME} stand for a value, which stays within its word.
 */
#pragma once

#include "common/error.h"

#define CHECK_COMMAND_MAX_BYTES 4096

enum check_variable {
	CHECK_VARIABLE_SERVICE,
	CHECK_VARIABLE_ADDRESS,
	CHECK_VARIABLE_PORT,
	CHECK_VARIABLE_HOST,
	CHECK_VARIABLE_COUNT,
};

extern const char *const check_variable_names[CHECK_VARIABLE_COUNT];

/* Strings, one after the other, each with its zero. */
struct check_words {
	size_t count, length;
	char text[CHECK_COMMAND_MAX_BYTES];
};

int check_command_expand(const char *line, const char *const values[CHECK_VARIABLE_COUNT],
			 struct check_words *words, struct error *error);

/* Refuses a line that would not expand for some backend, or that names no program. */
int check_command_validate(const char *line, struct error *error);
