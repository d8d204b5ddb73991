/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * INI files, read against tables of sections and keys. Sections and keys ignore letter case,
 * indentation means nothing, ';' and '#' start a comment, and a value may stand in quotes, which
 * keep those two as they are.
 * Errors read "FILE:LINE: KEY: cause".
 *
 * inih would misread files that people write. It cuts a quoted passphrase at " ;", takes an
 * indented key for more of the value above, and shortens a long heading in silence. It reports no
 * heading, so an empty section is not seen, and two of one name become one.
 */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONF_FILE_MAX_BYTES (64 << 20)
#define CONF_LINE_MAX_BYTES 4096
#define CONF_KEYS_MAX 64 /* of a section */

struct conf_key;

struct conf_value {
	const struct conf_key *key;
	char *text; /* not empty; the parser may cut it up */
	int line;
	const char *path; /* of the file */
	bool inherited;	  /* from a section of defaults, by a program that has those */
};

/* `field` is the section's object plus the key's offset. */
typedef int conf_parser(const struct conf_value *value, void *field, struct error *error);

struct conf_key {
	const char *name;
	conf_parser *parse;
	size_t offset;
	uint64_t min, max;	     /* for numbers and durations */
	const char *const *keywords; /* for conf_keyword; ends with NULL */
	bool required;
	bool repeats;
};

conf_parser conf_string;   /* char *, which the object's owner frees */
conf_parser conf_bool;	   /* bool */
conf_parser conf_u32;	   /* uint32_t */
conf_parser conf_real;	   /* double */
conf_parser conf_duration; /* uint64_t, in nanoseconds */
conf_parser conf_keyword;  /* an enum: the index in `keywords` */
conf_parser conf_endpoint; /* struct endpoint */

/* Cuts the next item from a list separated by commas or spaces. NULL at its end. */
char *conf_next_item(char **list);

/* For a file that holds a secret. Several calls in a row for one file warn once. */
void conf_warn_if_exposed(const char *path);

struct conf_section {
	const char *kind;
	bool named;		     /* [kind NAME], any number of them; else [kind], once */
	const struct conf_key *keys; /* at most CONF_KEYS_MAX, then an empty one */
	/* Makes the object that the keys fill. If this is NULL, they fill the context. */
	void *(*open)(void *context, const char *name, int line, struct error *error);
	/* Optional: checks the finished object. Its error is given the heading's line. */
	int (*close)(void *context, void *object, struct error *error);
};

/* `sections` ends with an empty one. After a failure the context may be partly filled. */
int conf_load(const char *path, const struct conf_section *sections, void *context,
	      struct error *error);
/* The same for the text of a file. `path` serves only the errors. */
int conf_parse(const char *path, const char *text, const struct conf_section *sections,
	       void *context, struct error *error);

/*
 * One value, or `fallback`, for the caller to free. Faults elsewhere in the file are passed over,
 * so a subcommand can find a daemon's control socket while the file is being mended.
 */
char *conf_find(const char *path, const char *section, const char *key, const char *fallback,
		struct error *error);
