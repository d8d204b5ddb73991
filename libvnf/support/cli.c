// SPDX-License-Identifier: BSD-2-Clause
#include "support/cli.h"

#include "support/log.h"
#include "support/text.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#define OPTIONS_MAX 62
#define HELP_COLUMN 26

/* What getopt returns for options with no letter. */
enum {
	CODE_VERSION = 256,
	CODE_FIRST_OPTION,
};

struct request {
	uint64_t given; /* a bit for each option */
	bool help, version;
};

int cli_misuse(const char *format, ...)
{
	char text[512];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	log_error("%s (see %s --help)", text, program_invocation_short_name);
	return EXIT_USAGE;
}

static bool command_takes(const struct cli_command *command, const struct cli_option *option)
{
	size_t length = strlen(option->name);

	for (const char *at = command->options; at && *at; at += strspn(at, " ")) {
		size_t word = strcspn(at, " ");

		if (word == length && strncmp(at, option->name, length) == 0)
			return true;
		at += word;
	}
	return false;
}

static void print_command(const struct cli *cli, const struct cli_command *command)
{
	printf("  %s%s%s", cli->program, *command->name ? " " : "", command->name);
	if (command->arguments)
		printf(" %s", command->arguments);
	for (const struct cli_option *option = cli->options; option->name; option++) {
		if (!command_takes(command, option))
			continue;
		if (option->letter)
			printf(" [-%c", option->letter);
		else
			printf(" [--%s", option->name);
		printf("%s%s]", option->value ? " " : "", option->value ?: "");
	}
	printf("\n      %s\n", command->help);
}

static void print_option(const struct cli_option *option)
{
	int used = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	used += printf("--%s %s", option->name, option->value ?: "");
	printf("%*s %s\n", MAX(HELP_COLUMN - used, 0), "", option->help);
}

/* `only` narrows the help to one command. */
static void print_help(const struct cli *cli, const struct cli_command *only)
{
	printf("%s: %s\n\nUsage:\n", cli->program, cli->summary);
	for (const struct cli_command *command = cli->commands; command->name; command++) {
		if (!only || command == only)
			print_command(cli, command);
	}
	printf("\nOptions:\n");
	for (const struct cli_option *option = cli->options; option->name; option++) {
		if (!only || command_takes(only, option))
			print_option(option);
	}
	print_option(
		&(struct cli_option){ .name = "help", .letter = 'h', .help = "show this help" });
	print_option(&(struct cli_option){ .name = "version", .help = "show the version" });
}

static int option_code(const struct cli *cli, int index)
{
	return cli->options[index].letter ?: CODE_FIRST_OPTION + index;
}

static int store_option(const struct cli_option *option, void *options)
{
	void *field = (char *)options + option->offset;
	struct cli_list *list = field;

	if (!option->value)
		*(bool *)field = true;
	else if (!option->repeats)
		*(const char **)field = optarg;
	else if (list->count < CLI_LIST_MAX)
		list->items[list->count++] = optarg;
	else
		return cli_misuse("--%s may be given at most %d times", option->name, CLI_LIST_MAX);
	return 0;
}

static int take_option(const struct cli *cli, int code, const char *word, void *options,
		       struct request *request)
{
	request->help |= code == 'h';
	request->version |= code == CODE_VERSION;
	if (code == ':')
		return cli_misuse("%s needs a value", word);
	if (code == '?' && strncmp(word, "--", 2) != 0)
		return cli_misuse("unknown option -%c", optopt);
	if (code == '?')
		return cli_misuse("unknown option %s", word);
	for (int i = 0; cli->options[i].name; i++) {
		if (option_code(cli, i) == code) {
			request->given |= 1ULL << i;
			return store_option(&cli->options[i], options);
		}
	}
	return 0;
}

static int parse_options(const struct cli *cli, int argc, char **argv, void *options,
			 struct request *request)
{
	struct option longs[OPTIONS_MAX + 3] = { { .name = "help", .val = 'h' },
						 { .name = "version", .val = CODE_VERSION } };
	char letters[2 * OPTIONS_MAX + 3] = ":h";
	int status = 0;

	for (int i = 0; i < OPTIONS_MAX && cli->options[i].name; i++) {
		const struct cli_option *option = &cli->options[i];

		longs[i + 2] =
			(struct option){ option->name, !!option->value, NULL, option_code(cli, i) };
		if (option->letter)
			text_append(letters, sizeof(letters), "%c%s", option->letter,
				    option->value ? ":" : "");
	}
	optind = 0;
	for (int code; !status && (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;)
		status = take_option(cli, code, argv[optind - 1], options, request);
	return status;
}

static const struct cli_command *find_command(const struct cli *cli, const char *name)
{
	for (const struct cli_command *command = cli->commands; command->name; command++) {
		if (strcmp(command->name, name) == 0)
			return command;
	}
	return NULL;
}

static int unknown_command(const struct cli *cli, const char *name)
{
	struct text_suggestion suggestion = { .word = name };

	if (!name)
		return cli_misuse("name a command");
	for (const struct cli_command *command = cli->commands; command->name; command++) {
		if (*command->name)
			text_suggest(&suggestion, command->name);
	}
	if (suggestion.best)
		return cli_misuse("unknown command \"%s\"; did you mean \"%s\"?", name,
				  suggestion.best);
	return cli_misuse("unknown command \"%s\"", name);
}

static int check_use(const struct cli *cli, const struct cli_command *command, uint64_t given,
		     int argument_count)
{
	const char *name = *command->name ? command->name : cli->program;

	for (int i = 0; cli->options[i].name; i++) {
		if (given & 1ULL << i && !command_takes(command, &cli->options[i]))
			return cli_misuse("%s does not take --%s", name, cli->options[i].name);
	}
	if (argument_count < command->min_arguments || argument_count > command->max_arguments)
		return cli_misuse("%s takes %s", name, command->arguments ?: "no arguments");
	return 0;
}

static int dispatch(const struct cli *cli, void *options, int argc, char **argv)
{
	struct request request = {};
	int status = parse_options(cli, argc, argv, options, &request);

	if (status)
		return status;

	char **arguments = argv + optind;
	const struct cli_command *command = *arguments ? find_command(cli, *arguments) : NULL;

	if (request.help || request.version) {
		if (request.help)
			print_help(cli, command);
		else
			printf("%s (vnfkit) %s\n", cli->program, VNFKIT_VERSION);
		return EXIT_SUCCESS;
	}
	if (command) {
		arguments++;
	} else {
		command = find_command(cli, "");
		if (!command || (*arguments && !command->max_arguments))
			return unknown_command(cli, *arguments);
	}
	status = check_use(cli, command, request.given, argv + argc - arguments);
	return status ?: command->run(options, arguments);
}

int cli_main(const struct cli *cli, void *options, int argc, char **argv)
{
	int status = dispatch(cli, options, argc, argv);

	if ((fflush(stdout) == 0 && !ferror(stdout)) || status != EXIT_SUCCESS)
		return status;
	log_error("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}
