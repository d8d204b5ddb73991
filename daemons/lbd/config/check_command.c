// SPDX-License-Identifier: BSD-2-Clause
#include "config/check_command.h"

#include "common/text.h"

#include <sys/stat.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define LONGEST_VALUE 255

const char *const check_variable_names[] = { "LBD_SERVICE", "LBD_ADDRESS", "LBD_PORT", "LBD_HOST" };

struct expansion {
	const char *at;
	const char *const *values;
	struct check_words *words;
	struct error *error;
};

static int put(struct expansion *expansion, const char *bytes, size_t length)
{
	struct check_words *words = expansion->words;

	if (length > sizeof(words->text) - words->length)
		return error_set(
			expansion->error, E2BIG,
			"with its variables, the command may exceed the limit of %zu bytes",
			sizeof(words->text));
	memcpy(words->text + words->length, bytes, length);
	words->length += length;
	return 0;
}

static int put_variable(struct expansion *expansion)
{
	bool braced = expansion->at[1] == '{';
	const char *name = expansion->at + 1 + braced;
	size_t length = strspn(name, NAME_CHARACTERS);

	if (braced && name[length] != '}')
		return error_set(expansion->error, EINVAL, "\"${%.*s\" lacks its \"}\"",
				 (int)length, name);
	for (int i = 0; i < CHECK_VARIABLE_COUNT; i++) {
		if (strlen(check_variable_names[i]) != length ||
		    strncmp(check_variable_names[i], name, length) != 0)
			continue;
		expansion->at = name + length + braced;
		return put(expansion, expansion->values[i], strlen(expansion->values[i]));
	}
	return error_set(
		expansion->error, EINVAL,
		"unknown variable $%.*s; known: $LBD_SERVICE, $LBD_ADDRESS, $LBD_PORT, $LBD_HOST. In single quotes, $ is plain text",
		(int)length, name);
}

static bool starts_variable(const char *text)
{
	return text[0] == '$' && (text[1] == '{' || strspn(text + 1, NAME_CHARACTERS));
}

static int refuse_lookalikes(struct expansion *expansion)
{
	const char *at = expansion->at;

	if (strchr("|&<>`", *at))
		return error_set(
			expansion->error, EINVAL,
			"no shell runs the command, so \"%c\" would be plain text: put it in quotes, or write a script",
			*at);
	if (strncmp(at, "\xe2\x80", 2) == 0 && at[2] && strchr("\x98\x99\x9c\x9d", at[2]))
		return error_set(expansion->error, EINVAL,
				 "it has a curly quote; write straight ones, \" or '");
	return 0;
}

static int put_word(struct expansion *expansion)
{
	char quote = '\0';

	while (*expansion->at && (quote || !text_span_blank(expansion->at))) {
		char next = *expansion->at;
		int result = 0;

		if (!quote && refuse_lookalikes(expansion) < 0)
			return -EINVAL;
		if (quote ? next == quote : next == '"' || next == '\'') {
			quote ^= next;
			expansion->at++;
		} else if (quote != '\'' && starts_variable(expansion->at)) {
			result = put_variable(expansion);
		} else {
			result = put(expansion, expansion->at++, 1);
		}
		if (result < 0)
			return result;
	}
	if (quote)
		return error_set(
			expansion->error, EINVAL,
			"a quote is not closed; \";\" or \"#\" after a blank starts a comment, unless the whole value is in quotes");
	expansion->words->count++;
	return put(expansion, "", 1);
}

int check_command_expand(const char *line, const char *const values[CHECK_VARIABLE_COUNT],
			 struct check_words *words, struct error *error)
{
	struct expansion expansion = { line, values, words, error };

	words->count = words->length = 0;
	while (*(expansion.at += text_span_blank(expansion.at))) {
		if (put_word(&expansion) < 0)
			return -EINVAL;
	}
	return 0;
}

int check_command_validate(const char *line, struct error *error)
{
	char longest[LONGEST_VALUE + 1] = "";
	struct check_words words;
	struct stat status;

	memset(longest, '$', LONGEST_VALUE);
	if (check_command_expand(line, (const char *[]){ longest, longest, longest, longest },
				 &words, error) < 0)
		return -EINVAL;
	if (!words.count || *words.text != '/' || strstr(words.text, longest))
		return error_set(
			error, EINVAL,
			"exec needs the full path of a program, as in \"exec /usr/local/bin/probe\"");
	if (stat(words.text, &status) < 0)
		return error_errno(error, errno, "cannot run %s", words.text);
	if (!S_ISREG(status.st_mode))
		return error_set(error, EINVAL, "cannot run %s: it is not a file", words.text);
	if (!(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
		return error_set(error, EINVAL, "%s is not executable: run chmod a+rx on it",
				 words.text);
	return 0;
}
