/* SPDX-License-Identifier: BSD-2-Clause */
/* Text on its way into a shell. */
#pragma once

/*
 * The script, after an assignment for each pair of name and value in the NULL-terminated list.
 * Values reach a script only this way. The caller frees the result; NULL without memory.
 */
char *shell_script(const char *body, const char *const *variables);
