/* SPDX-License-Identifier: BSD-2-Clause */
/* The steps of a check, from its check_send and check_expect lines. NULL is a script with none. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stdint.h>

#define CHECK_STEPS_MAX 32
#define CHECK_STEP_MAX_BYTES 1024

struct check_step {
	bool expect;
	size_t length; /* never 0 */
	uint8_t *bytes;
};

struct check_script {
	unsigned int references;
	size_t count;
	struct check_step steps[CHECK_STEPS_MAX];
};

/* Reads the escapes of `text`, and makes the script if need be. No error quotes the text. */
int check_script_add(struct check_script **script, bool expect, const char *text,
		     struct error *error);
void check_script_retain(struct check_script *script);
void check_script_release(struct check_script *script);

/* Whether it has a step that expects, or else one that sends. */
bool check_script_has(const struct check_script *script, bool expect);
bool check_script_equal(const struct check_script *a, const struct check_script *b);

/* Any bytes as printable ASCII, in those escapes. What does not fit becomes "...". */
struct escaped_text {
	char text[100];
};

struct escaped_text check_script_escape(const void *bytes, size_t length);
