// SPDX-License-Identifier: BSD-2-Clause
/* A check by a program: what it is told of the backend, and what its end means. */
#include "observe/check/attempt.h"
#include "observe/http_text.h"
#include "observe/check/spawner.h"

#include <sys/wait.h>

#define SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static void add_variable(struct check_words *words, const char *name, const char *value)
{
	words->length += 1 + snprintf(words->text + words->length,
				      sizeof(words->text) - words->length, "%s=%s", name, value);
	words->count++;
}

static int describe(const struct check_attempt *attempt, struct run_request *request)
{
	const struct health_options *options = attempt->options;
	struct address_text address = address_text(&attempt->peer.address);
	char port[sizeof("65535")], name[HEALTH_HOST_SIZE];
	const char *values[] = {
		[CHECK_VARIABLE_SERVICE] = options->service,
		[CHECK_VARIABLE_ADDRESS] = address.text,
		[CHECK_VARIABLE_PORT] = port,
		[CHECK_VARIABLE_HOST] =
			http_text_server_name(name, options->host) ? name : address.text,
	};

	snprintf(port, sizeof(port), "%u", attempt->peer.port);
	request->timeout_ns = options->timeout_ns;
	add_variable(&request->environment, "PATH", SEARCH_PATH);
	for (int i = 0; i < CHECK_VARIABLE_COUNT; i++)
		add_variable(&request->environment, check_variable_names[i], values[i]);
	return check_command_expand(options->argument, values, &request->arguments,
				    &(struct error){});
}

static void expire(struct check_attempt *attempt)
{
	check_decide(&attempt->verdict, CHECK_UNANSWERED, "the program did not end within %llu ms",
		     check_attempt_timeout_ms(attempt));
}

static void judge_exit(struct check_verdict *verdict, const struct run_result *result)
{
	size_t length = MIN(result->printed, sizeof(result->output));
	bool exited = WIFEXITED(result->code);

	while (length && (result->output[length - 1] == '\n' || result->output[length - 1] == '\r'))
		length--;
	if (exited && WEXITSTATUS(result->code) == 0)
		check_pass(verdict);
	else
		check_decide(verdict, CHECK_FAILED, "%s %d%s%s",
			     exited ? "exit status" : "ended by signal",
			     exited ? WEXITSTATUS(result->code) : WTERMSIG(result->code),
			     length ? ": " : "", check_script_escape(result->output, length).text);
}

static void on_result(evutil_socket_t channel, UNUSED short what, void *arg)
{
	struct check_attempt *attempt = arg;
	struct run_result result;

	/* Only a failed fork() closes the channel without a result. */
	if (recv(channel, &result, sizeof(result), 0) != sizeof(result))
		result = (struct run_result){ RUN_NOT_STARTED, .code = EAGAIN };
	if (result.end == RUN_EXITED)
		judge_exit(&attempt->verdict, &result);
	else if (result.end == RUN_TOO_LOUD)
		check_decide(&attempt->verdict, CHECK_FAILED,
			     "the program printed more than %d bytes", RUN_OUTPUT_MAX_BYTES);
	else if (result.end == RUN_NOT_STARTED)
		check_decide_errno(&attempt->verdict, "exec", result.code);
	check_attempt_finish(attempt);
}

static int start(struct check_attempt *attempt)
{
	struct run_request request = {};
	CLEANUP(close)
	int channel = describe(attempt, &request) ?: spawner_run(attempt->spawner, &request);

	if (channel == -EPIPE)
		check_decide(&attempt->verdict, CHECK_SKIPPED,
			     "not checked: no program can be started until lbd is restarted");
	if (channel < 0)
		return channel;
	attempt->state =
		event_new(event_get_base(&attempt->deadline), channel, EV_READ, on_result, attempt);
	if (!attempt->state)
		return -ENOMEM;
	(void)TAKE_FD(channel);
	return event_add(attempt->state, NULL) < 0 ? -ENOMEM : 0;
}

static void stop(void *state)
{
	int channel = event_get_fd(state);

	event_free(state);
	close(channel);
}

const struct check_method check_by_program = { start, expire, stop, "exec" };
