// SPDX-License-Identifier: BSD-2-Clause
#include "common/config/cli.h"

#include "common/log.h"
#include "common/text.h"

#include <fcntl.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#define OPTIONS_MAX 62
#define HELP_COLUMN 30
#define HELP_WIDTH 80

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

/* A line of help, which goes on at `indent` when it is full. */
struct line {
	int column, indent;
};

/* Adds a space and text that is not to be broken. */
static void put_phrase(struct line *line, const char *text, int length)
{
	if (line->column > line->indent && line->column + 1 + length > HELP_WIDTH)
		line->column = printf("\n%*s", line->indent - 1, "") - 1;
	line->column += printf(" %.*s", length, text);
}

/* Adds the words, and ends the line. */
static void put_words(struct line line, const char *text)
{
	for (; *text; text += strspn(text, " ")) {
		size_t length = strcspn(text, " ");

		put_phrase(&line, text, (int)length);
		text += length;
	}
	putchar('\n');
}

static void print_command(const struct cli *cli, const struct cli_command *command)
{
	int used = printf("  %s%s%s", cli->program, *command->name ? " " : "", command->name);
	struct line line = { used, MAX(used + 1, 8) };

	if (command->arguments)
		put_phrase(&line, command->arguments, (int)strlen(command->arguments));
	for (const struct cli_option *option = cli->options; option->name; option++) {
		char text[HELP_WIDTH] = "";

		if (!command_takes(command, option))
			continue;
		if (option->letter)
			text_append(text, sizeof(text), "[-%c", option->letter);
		else
			text_append(text, sizeof(text), "[--%s", option->name);
		text_append(text, sizeof(text), "%s%s]%s", option->value ? " " : "",
			    option->value ?: "", option->repeats ? "..." : "");
		put_phrase(&line, text, (int)strlen(text));
	}
	putchar('\n');
	put_words((struct line){ printf("     "), 6 }, command->help);
}

static void print_option(const struct cli_option *option)
{
	int used = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	used += printf("--%s%s%s", option->name, option->value ? " " : "", option->value ?: "");
	if (used > HELP_COLUMN - 2)
		used = printf("\n") - 1;
	used += printf("%*s", HELP_COLUMN - 1 - used, "");
	put_words((struct line){ used, HELP_COLUMN }, option->help);
}

/* `only` narrows the help to one command. packaging/completion/ reads this layout. */
static void print_help(const struct cli *cli, const struct cli_command *only)
{
	put_words((struct line){ printf("%s:", cli->program), 2 }, cli->summary);
	printf("\nUsage:\n");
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

static bool has_letter(const struct cli *cli, int letter)
{
	for (const struct cli_option *option = cli->options; option->name; option++) {
		if (option->letter == letter)
			return true;
	}
	return letter == 'h';
}

static int store_option(const struct cli_option *option, void *options, bool again)
{
	void *field = (char *)options + option->offset;
	struct cli_list *list = field;
	const char **text = field;

	if (!option->value) {
		*(bool *)field = true;
	} else if (option->repeats) {
		if (list->count == CLI_LIST_MAX)
			return cli_misuse("--%s may be given at most %d times", option->name,
					  CLI_LIST_MAX);
		list->items[list->count++] = optarg;
	} else {
		if (again && strcmp(*text, optarg) != 0)
			return cli_misuse("--%s takes one value, but got \"%.100s\" and \"%.100s\"",
					  option->name, *text, optarg);
		*text = optarg;
	}
	return 0;
}

static int unknown_option(const struct cli *cli, const char *word)
{
	char name[64];
	struct text_suggestion suggestion = { .word = name };

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word, "="), word);
	text_suggest(&suggestion, "help");
	text_suggest(&suggestion, "version");
	for (const struct cli_option *option = cli->options; option->name; option++)
		text_suggest(&suggestion, option->name);
	if (!suggestion.best)
		return cli_misuse("unknown option --%s", name);
	if (strcmp(suggestion.best, name) == 0)
		return cli_misuse("--%s takes no value", name);
	return cli_misuse("unknown option --%s; did you mean --%s?", name, suggestion.best);
}

static int take_option(const struct cli *cli, int code, const char *word, void *options,
		       struct request *request)
{
	request->help |= code == 'h';
	request->version |= code == CODE_VERSION;
	if (code == ':')
		return cli_misuse("%s needs a value", word);
	/* Within a group of letters, `word` is still the one before it. */
	if (code == '?' && optopt && optopt < CODE_VERSION && !has_letter(cli, optopt))
		return cli_misuse("unknown option -%c", optopt);
	if (code == '?')
		return unknown_option(cli, word + strspn(word, "-"));
	for (int i = 0; cli->options[i].name; i++) {
		if (option_code(cli, i) == code) {
			bool again = request->given & 1ULL << i;

			request->given |= 1ULL << i;
			return store_option(&cli->options[i], options, again);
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

/*
 * Otherwise a socket or a file would get the number of a closed stream, and our output with it.
 * Each is opened the wrong way round, so that using it still fails.
 */
static void occupy_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
	}
}

int cli_main(const struct cli *cli, void *options, int argc, char **argv)
{
	occupy_closed_streams();

	int status = dispatch(cli, options, argc, argv);

	if ((fflush(stdout) == 0 && !ferror(stdout)) || status != EXIT_SUCCESS)
		return status;
	log_error("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}
