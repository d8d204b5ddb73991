// SPDX-License-Identifier: BSD-2-Clause
/* Runs scripts through the QEMU guest agent. Nothing that it answers is trusted. */
#include "measure/target.h"

#include "measure/interrupt.h"
#include "common/report/json.h"
#include "common/config/units.h"

#include <libvirt/libvirt-qemu.h>
#include <libvirt/virterror.h>
#include <string.h>

#define POLL_NS (40 * NS_PER_MS)
/* VIR_ERR_AGENT_COMMAND_TIMEOUT, of libvirt 11.2. The daemon may be newer than our headers. */
#define AGENT_COMMAND_TIMEOUT 112

char *agent_decode(const char *base64)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	size_t count = strspn(base64, digits), length = 0;
	unsigned int bits = 0, held = 0;

	if (base64[count + strspn(base64 + count, "=")])
		return NULL;

	char *text = malloc(count + 1);

	if (!text)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		bits = bits << 6 | (strchr(digits, base64[i]) - digits);
		held += 6;
		if (held >= 8) {
			held -= 8;
			text[length++] = (char)(bits >> held);
		}
	}
	text[length] = '\0';
	return text;
}

/* Consumes `arguments`. */
static int ask(virDomainPtr domain, const char *command, json_t *arguments, uint64_t patience_ns,
	       json_t **answer, struct error *error)
{
	json_auto_t *request = json_pack("{s:s, s:o}", "execute", command, "arguments", arguments);
	CLEANUP(free) char *text = json_dumps(request, JSON_COMPACT);

	if (!text)
		return error_set(error, EINVAL, "the guest agent takes only UTF-8 text");

	CLEANUP(free)
	char *reply = virDomainQemuAgentCommand(domain, text, howmany(patience_ns, NS_PER_S), 0);

	if (!reply) {
		int code = virGetLastErrorCode();
		/* The last comes after 30 s behind someone else's unanswered command. */
		bool silent = code == VIR_ERR_AGENT_UNRESPONSIVE || code == AGENT_COMMAND_TIMEOUT ||
			      code == VIR_ERR_OPERATION_TIMEOUT;

		return error_set(error, silent ? ETIMEDOUT : EIO, "%s", virGetLastErrorMessage());
	}

	json_auto_t *parsed = json_loads(reply, 0, NULL);

	*answer = json_incref(json_object_get(parsed, "return"));
	if (!json_is_object(*answer))
		return error_set(error, EPROTO, "the guest agent's answer makes no sense");
	return 0;
}

static int take_output(const json_t *status, struct output *output, struct error *error)
{
	const json_t *code = json_object_get(status, "exitcode");

	output->out = agent_decode(json_get_text(status, "out-data"));
	output->err = agent_decode(json_get_text(status, "err-data"));
	output->status = code ? (int)json_integer_value(code)
			      : 128 + (int)(json_get_uint(status, "signal") & 0x7f);
	if (!output->out || !output->err)
		return error_set(error, EPROTO, "the guest agent's answer makes no sense");
	return 0;
}

int agent_run(virDomainPtr domain, const char *script, uint64_t busy_ns, uint64_t patience_ns,
	      struct output *output, struct error *error)
{
	json_auto_t *started = NULL;
	int result = ask(domain, "guest-exec",
			 json_pack("{s:s, s:[s, s], s:b}", "path", "/bin/sh", "arg", "-c", script,
				   "capture-output", true),
			 patience_ns, &started, error);
	uint64_t end_ns = units_now_ns() + busy_ns + patience_ns;

	for (uint64_t pause_ns = busy_ns; result == 0; pause_ns = POLL_NS) {
		json_auto_t *status = NULL;

		result = interrupt_sleep(pause_ns, error)
				 ?: ask(domain, "guest-exec-status",
					json_pack("{s:I}", "pid",
						  (json_int_t)json_get_uint(started, "pid")),
					patience_ns, &status, error);
		if (result < 0)
			break;
		if (json_is_true(json_object_get(status, "exited")))
			return take_output(status, output, error);
		if (units_now_ns() > end_ns)
			return error_set(error, ETIMEDOUT, "no answer in %s",
					 units_duration(busy_ns + patience_ns).text);
	}
	return result;
}
