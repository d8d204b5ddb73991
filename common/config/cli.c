// SPDX-License-Identifier: BSD-2-Clause
#include "common/config/cli.h"

#include "common/log.h"
#include "common/text.h"

#include <argp.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#define ENTRIES_MAX 64

/* argp's keys for options with no letter. */
enum {
	KEY_VERSION = 256,
	KEY_FIRST_OPTION,
};

struct request {
	const struct cli *cli;
	struct options *options;
	struct argp_option entries[ENTRIES_MAX]; /* in the order of cli->options */
	bool given[ENTRIES_MAX];
	bool help, version;
	int refused; /* not 0 once we have reported a value */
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
	return text_has_word(command->options ?: "", option->name);
}

/* Those of one command, or all. argp would sort entries that share a group. */
static void list_options(const struct cli *cli, const struct cli_command *command,
			 struct argp_option *entries)
{
	for (int i = 0; cli->options[i].name; i++) {
		const struct cli_option *option = &cli->options[i];

		if (!command || command_takes(command, option))
			*entries++ = (struct argp_option){
				option->name,  option->letter ?: KEY_FIRST_OPTION + i,
				option->value, 0,
				option->help,  i + 1
			};
	}
	*entries++ = (struct argp_option){ "help", 'h', .doc = "show this help", .group = -1 };
	*entries = (struct argp_option){ "version", KEY_VERSION, .doc = "show the version" };
}

static void print_entries(const char *heading, const struct argp_option *entries)
{
	printf("\n%s:\n", heading);
	argp_help(&(struct argp){ .options = entries }, stdout, ARGP_HELP_LONG, NULL);
}

static void print_commands(const struct cli *cli)
{
	struct argp_option entries[ENTRIES_MAX] = {};
	char uses[ENTRIES_MAX][64];

	for (int i = 0; cli->commands[i].name; i++) {
		const struct cli_command *command = &cli->commands[i];

		snprintf(uses[i], sizeof(uses[i]), "%s %s",
			 *command->name ? command->name : "(none)", command->arguments ?: "");
		entries[i] = (struct argp_option){ uses[i], .flags = OPTION_DOC,
						   .doc = command->help, .group = i + 1 };
	}
	print_entries("Commands (COMMAND --help shows the options of each)", entries);
}

/* Of one command, or of the program. packaging/completion/ reads both. */
static void print_help(const struct cli *cli, const struct cli_command *command)
{
	struct argp_option entries[ENTRIES_MAX] = {};
	const struct argp about = { entries, .args_doc = command ? command->arguments : "COMMAND",
				    .doc = command ? command->help : cli->summary };
	char name[64];

	snprintf(name, sizeof(name), "%s %s", cli->program, command ? command->name : "");
	list_options(cli, command, entries);
	argp_help(&about, stdout, ARGP_HELP_SHORT_USAGE | ARGP_HELP_PRE_DOC, text_trim(name));
	if (!command)
		print_commands(cli);
	print_entries("Options", entries);
}

static int store_option(struct request *request, int index, const char *value)
{
	const struct cli_option *option = &request->cli->options[index];
	void *field = (char *)request->options + option->offset;
	struct cli_list *list = field;
	const char **text = field;

	if (!option->value) {
		*(bool *)field = true;
	} else if (option->repeats) {
		if (list->count == CLI_LIST_MAX)
			return cli_misuse("--%s may be given at most %d times", option->name,
					  CLI_LIST_MAX);
		list->items[list->count++] = value;
	} else {
		if (request->given[index] && strcmp(*text, value) != 0)
			return cli_misuse("--%s takes one value, but got \"%.100s\" and \"%.100s\"",
					  option->name, *text, value);
		*text = value;
	}
	request->given[index] = true;
	return 0;
}

/* Follows getopt's own message. */
static void suggest_option(const struct request *request, const char *word)
{
	char name[64] = "";
	struct text_suggestion suggestion = { .word = name };

	if (sscanf(word, "--%63[^=]", name) == 1) {
		for (const struct argp_option *entry = request->entries; entry->name; entry++)
			text_suggest(&suggestion, entry->name);
	}
	if (suggestion.distance)
		cli_misuse("did you mean --%s?", suggestion.best);
	else
		cli_misuse("an option is wrong");
}

static error_t take_key(int key, char *value, struct argp_state *state)
{
	struct request *request = state->input;

	if (key == ARGP_KEY_INIT)
		state->err_stream = NULL; /* its advice is --usage, which we lack */
	if (key == ARGP_KEY_ERROR && !request->refused)
		suggest_option(request, state->argv[state->next - 1]);
	for (int i = 0; request->cli->options[i].name; i++) {
		if (request->entries[i].key == key)
			return request->refused = store_option(request, i, value);
	}
	request->help |= key == 'h';
	request->version |= key == KEY_VERSION;
	return key == 'h' || key == KEY_VERSION ? 0 : ARGP_ERR_UNKNOWN;
}

/* Reports a name that it does not find. */
static const struct cli_command *find_command(const struct cli *cli, const char *name)
{
	struct text_suggestion suggestion = { .word = name };

	for (const struct cli_command *command = cli->commands; command->name; command++) {
		if (strcmp(command->name, name) == 0)
			return command;
		if (*command->name)
			text_suggest(&suggestion, command->name);
	}
	if (!*name)
		cli_misuse("name a command");
	else if (suggestion.best)
		cli_misuse("unknown command \"%s\"; did you mean \"%s\"?", name, suggestion.best);
	else
		cli_misuse("unknown command \"%s\"", name);
	return NULL;
}

static int run_command(const struct request *request, const struct cli_command *command,
		       char **arguments, int count)
{
	const struct cli *cli = request->cli;
	const char *name = *command->name ? command->name : cli->program;

	for (int i = 0; cli->options[i].name; i++) {
		if (request->given[i] && !command_takes(command, &cli->options[i]))
			return cli_misuse("%s does not take --%s", name, cli->options[i].name);
	}
	if (count < command->min_arguments || count > command->max_arguments)
		return cli_misuse("%s takes %s", name, command->arguments ?: "no arguments");
	return command->run(request->options, arguments);
}

static int dispatch(const struct cli *cli, struct options *options, int argc, char **argv)
{
	struct request request = { .cli = cli, .options = options };
	const struct argp argp = { .options = request.entries, .parser = take_key };
	const struct cli_command *command = NULL;
	int at;

	list_options(cli, NULL, request.entries);
	argv[0] = (char *)cli->program; /* for getopt's messages */
	if (argp_parse(&argp, argc, argv, ARGP_NO_HELP | ARGP_NO_EXIT, &at, &request))
		return EXIT_USAGE;
	if (request.version && !request.help)
		return printf("%s (vnfkit) %s\n", cli->program, VNFKIT_VERSION) < 0;
	if (at < argc || !request.help) {
		command = find_command(cli, at < argc ? argv[at++] : "");
		if (!command)
			return EXIT_USAGE;
	}
	if (!request.help)
		return run_command(&request, command, argv + at, argc - at);
	print_help(cli, command);
	return EXIT_SUCCESS;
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

int cli_main(const struct cli *cli, struct options *options, int argc, char **argv)
{
	occupy_closed_streams();

	int status = dispatch(cli, options, argc, argv);

	if ((fflush(stdout) == 0 && !ferror(stdout)) || status != EXIT_SUCCESS)
		return status;
	log_error("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}
