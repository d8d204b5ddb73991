// SPDX-License-Identifier: BSD-2-Clause
#include "measure/target.h"

#include "common/text.h"

#define SSH_FAILED 255

struct decimal decimal(unsigned int number)
{
	struct decimal decimal;

	snprintf(decimal.text, sizeof(decimal.text), "%u", number);
	return decimal;
}

char *shell_word(const char *text)
{
	CLEANUP(free) char *word = NULL;
	size_t size;
	FILE *out = open_memstream(&word, &size);

	if (out)
		text_shell_quote(out, text);
	return out && fclose(out) == 0 ? TAKE(word) : NULL;
}

static char *compose(const char *body, const char *const *variables)
{
	CLEANUP(free) char *script = NULL;
	size_t size;
	FILE *out = open_memstream(&script, &size);

	if (!out)
		return NULL;
	fputs("export LC_ALL=C PATH=\"$PATH:/usr/local/bin:/usr/bin:/usr/sbin\"\n", out);
	for (; variables && *variables; variables += 2) {
		fprintf(out, "%s=", variables[0]);
		text_shell_quote(out, variables[1]);
		fputc('\n', out);
	}
	fputs(body, out);
	return fclose(out) == 0 ? TAKE(script) : NULL;
}

int target_start(const struct target *target, const char *body, const char *const *variables,
		 struct child *child, struct error *error)
{
	CLEANUP(free) char *script = compose(body, variables);
	/* An SSH server hands its command to the user's login shell, so that is quoted once more.
	 */
	CLEANUP(free) char *word = script ? shell_word(script) : NULL;
	const char *ssh[16] = { "ssh", "-Tax", "-oBatchMode=yes", "-oClearAllForwardings=yes" };
	size_t count = 4;

	if (!word)
		return error_no_memory(error);
	if (!target->ssh)
		return child_start(child, (const char *[]){ "/bin/sh", "-c", script, NULL },
				   target->cpu, error);
	if (target->ssh_config) {
		ssh[count++] = "-F";
		ssh[count++] = target->ssh_config;
	}
	ssh[count++] = "--";
	ssh[count++] = target->ssh;
	ssh[count++] = "exec /bin/sh -c";
	ssh[count] = word;
	return child_start(child, ssh, ANY_CPU, error);
}

int target_run(const struct target *target, const char *body, const char *const *variables,
	       uint64_t busy_ns, struct output *output, struct error *error)
{
	CLEAR(child_clear) struct child child = { 0 };
	int result;

	if (target->agent) {
		CLEANUP(free) char *script = compose(body, variables);

		result = script ? agent_run(target->agent, script, busy_ns, target->patience_ns,
					    &child.output, error)
				: error_no_memory(error);
	} else {
		result = target_start(target, body, variables, &child, error)
				 ?: child_wait(&child, NULL, busy_ns + target->patience_ns, error);
	}
	if (result < 0)
		return result == -ETIMEDOUT && !target_is_local(target) ? -EHOSTDOWN : result;
	*output = (struct output){ TAKE(child.output.out), TAKE(child.output.err),
				   child.output.status };
	if (!target->ssh || output->status != SSH_FAILED)
		return 0;
	output_failure(output, error);
	return error_prefix(error, EHOSTDOWN, "ssh to %s", target->ssh);
}
