/* SPDX-License-Identifier: BSD-2-Clause */
/* Subcommands on top of argp, from one table of commands and one of options. */
#pragma once

#include "common/macro.h"

#include <stdbool.h>
#include <stddef.h>

#define EXIT_USAGE 2
#define CLI_LIST_MAX 64

/* Each program defines its own. */
struct options;

#define CLI_FIELD(member) .offset = offsetof(struct options, member)

/* Collects the values of an option that repeats. */
struct cli_list {
	const char *items[CLI_LIST_MAX];
	size_t count;
};

/*
 * Fills the field at `offset` of the program's options: a bool, a const char *, or, if it repeats,
 * a cli_list. Two different values for a const char * are misuse.
 */
struct cli_option {
	const char *name;
	char letter;	   /* or 0 */
	const char *value; /* for help and completion: "FILE", "IFACE", "a|b"...; NULL for a flag */
	const char *help;
	size_t offset;
	bool repeats;
};

struct cli_command {
	const char *name;      /* "" for what runs when no command is named */
	const char *arguments; /* for the help, such as "SERVICE BACKEND"; or NULL */
	int min_arguments, max_arguments;
	const char *options; /* the names of those that it takes, separated by spaces; or NULL */
	const char *help;
	/* `arguments` ends with NULL. Returns the exit status. */
	int (*run)(struct options *options, char **arguments);
};

/* Each table has at most 60 entries, and then an empty one. */
struct cli {
	const char *program;
	const char *summary;
	const struct cli_command *commands;
	const struct cli_option *options;
};

/*
 * Handles --help, --version and misuse, else runs the command. Returns the exit status, which is a
 * failure too if stdout could not be written.
 */
int cli_main(const struct cli *cli, struct options *options, int argc, char **argv);

/* Reports misuse that only a command can see, and returns EXIT_USAGE. */
PRINTF(1, 2) int cli_misuse(const char *format, ...);
