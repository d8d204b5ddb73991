/* SPDX-License-Identifier: BSD-2-Clause */
/* What the programs add to jansson. `json_auto_t` is its scope-based reference. */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A string from any bytes, with invalid UTF-8 replaced; JSON's null for NULL. */
json_t *json_text(const char *text);

/* To three decimals; JSON's null unless it is finite. */
json_t *json_rounded(double value);

/* Writes the value, indented, and a newline. Returns a negative errno on failure. */
int json_print(const json_t *value, FILE *out);

/*
 * Reads a file as text_read_file() does. A key that an object has twice is an error, unless
 * `duplicate` is given: then the last value counts, and the warning is left there.
 */
json_t *json_read_file(const char *path, size_t max_bytes, struct error *duplicate,
		       struct error *error);

/* For files that people may have typed: these ignore a key's letter case, and spaces around it. */
const char *json_key_as_typed(const json_t *object, const char *key); /* `key` if it is absent */
json_t *json_member(const json_t *object, const char *key);
/* A number, in quotes or not. NAN for anything else. */
double json_typed_number(const json_t *value);

/* An object's member: "", 0 or false if it is absent or of another type. */
const char *json_get_text(const json_t *object, const char *key);
uint64_t json_get_uint(const json_t *object, const char *key);
double json_get_number(const json_t *object, const char *key);
bool json_get_bool(const json_t *object, const char *key);
