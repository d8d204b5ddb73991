// SPDX-License-Identifier: BSD-2-Clause
#include "measure/target.h"

#include "guest/agent.h"
#include "measure/shell.h"
#include "common/text.h"
#include "common/config/units.h"

#define SSH_FAILED 255

/* The server hands its command to the user's login shell, so the script is quoted once more. */
static char *ssh_command(const char *script)
{
	char *command = NULL;
	size_t size;
	FILE *out = open_memstream(&command, &size);

	if (!out)
		return NULL;
	fputs("exec /bin/sh -c ", out);
	text_shell_quote(out, script);
	if (fclose(out) == 0)
		return command;
	free(command);
	return NULL;
}

static struct child *start_ssh(const struct target *target, const char *script, struct error *error)
{
	CLEANUP(free) char *command = ssh_command(script);
	const char *argv[16] = { "ssh", "-Tax", "-oBatchMode=yes", "-oClearAllForwardings=yes" };
	size_t count = 4;

	if (!command) {
		error_format(error, "out of memory");
		return NULL;
	}
	if (target->ssh_config) {
		argv[count++] = "-F";
		argv[count++] = target->ssh_config;
	}
	argv[count++] = "--";
	argv[count++] = target->ssh;
	argv[count] = command;
	return child_start(argv, ANY_CPU, error);
}

struct child *target_start(const struct target *target, const char *body,
			   const char *const *variables, struct error *error)
{
	CLEANUP(free) char *script = shell_script(body, variables);

	if (!script) {
		error_format(error, "out of memory");
		return NULL;
	}
	if (target->ssh)
		return start_ssh(target, script, error);
	return child_start((const char *[]){ "/bin/sh", "-c", script, NULL }, target->cpu, error);
}

static int run(const struct target *target, const char *body, const char *const *variables,
	       uint64_t busy_ns, struct output *output, struct error *error)
{
	if (target->agent) {
		CLEANUP(free) char *script = shell_script(body, variables);

		if (!script)
			return error_no_memory(error);
		return agent_run(target->agent, script, busy_ns, target->patience_ns, output,
				 error);
	}

	CLEANUP(child_free) struct child *child = target_start(target, body, variables, error);
	int result =
		child ? child_finish(child, busy_ns + target->patience_ns, output, error) : -ECHILD;

	if (result == 0 && target->ssh && output->status == SSH_FAILED) {
		output_failure(output, error);
		return error_prefix(error, EHOSTDOWN, "ssh to %s", target->ssh);
	}
	return result;
}

int target_run(const struct target *target, const char *body, const char *const *variables,
	       uint64_t busy_ns, struct output *output, struct error *error)
{
	int result = run(target, body, variables, busy_ns, output, error);

	return result == -ETIMEDOUT && !target_is_local(target) ? -EHOSTDOWN : result;
}
