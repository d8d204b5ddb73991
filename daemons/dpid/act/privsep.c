// SPDX-License-Identifier: BSD-2-Clause
#include "act/privsep.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "act/interfaces.h"
#include "common/log.h"
#include "common/daemon/privilege.h"
#include "common/text.h"

#define REPAIR_INTERVAL_MS 1000

enum request {
	REQUEST_OWN_CONTROL = 'o',
	REQUEST_READ = 'r',
	REQUEST_COMMIT = 'c',
};

/* Followed by the text, or by the error. */
struct reply {
	int32_t result;
	uint32_t text_bytes;
};

struct privsep {
	pid_t pid;
	int fd;
};

struct child {
	int fd;
	struct interfaces interfaces;
	const struct options *options;
	const char *control;
	bool owns_control;
	char *text;
};

static bool transfer(int fd, void *data, size_t bytes, bool sending)
{
	while (bytes) {
		ssize_t done =
			sending ? send(fd, data, bytes, MSG_NOSIGNAL) : recv(fd, data, bytes, 0);

		if (done < 0 && errno == EINTR)
			continue;
		if (done <= 0)
			return false;
		data = (char *)data + done;
		bytes -= done;
	}
	return true;
}

static void reply(const struct child *child, int result, char *text)
{
	struct reply header = { result, text ? strlen(text) : 0 };

	if (transfer(child->fd, &header, sizeof(header), true))
		transfer(child->fd, text, header.text_bytes, true);
}

static int commit(struct child *child, struct error *error)
{
	CLEANUP(config_free) struct config *config = NULL;

	if (!child->text)
		return error_set(error, EINVAL, "no file was read");
	config = config_parse(child->options, child->text, error);
	return config ? interfaces_move_to(&child->interfaces, &config->interfaces, error)
		      : -EINVAL;
}

static void serve_request(struct child *child, char request)
{
	struct error error = { "unknown request" };
	int result = -EINVAL;

	if (request == REQUEST_OWN_CONTROL) {
		child->owns_control = true;
		result = 0;
	} else if (request == REQUEST_COMMIT) {
		result = commit(child, &error);
	} else if (request == REQUEST_READ && child->options->config) {
		free(child->text);
		child->text = text_read_file(child->options->config, CONF_FILE_MAX_BYTES, &error);
		result = child->text ? 0 : -EINVAL;
	}
	reply(child, result,
	      result < 0		? error.text
	      : request == REQUEST_READ ? child->text
					: NULL);
}

static void serve(struct child *child)
{
	struct pollfd daemon = { .fd = child->fd, .events = POLLIN };
	struct stat status;
	char request;

	for (;;) {
		if (poll(&daemon, 1, REPAIR_INTERVAL_MS) <= 0)
			interfaces_repair(&child->interfaces);
		else if (transfer(child->fd, &request, 1, false))
			serve_request(child, request);
		else
			break;
	}
	if (child->owns_control && lstat(child->control, &status) == 0 && S_ISSOCK(status.st_mode))
		unlink(child->control);
}

static __attribute__((noreturn)) void run_child(struct child *child, const struct config *config)
{
	static const int ignored[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR2 };
	const uint64_t needed = PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_DAC_READ_SEARCH);
	struct error error;
	int result;

	/* A signal to the whole group must not end it before the daemon. */
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		signal(ignored[i], SIG_IGN);
	prctl(PR_SET_NAME, "dpid-keeper");
	close(STDOUT_FILENO);
	result = privilege_keep_only(needed, &error)
			 ?: interfaces_move_to(&child->interfaces, &config->interfaces, &error);
	reply(child, result, result < 0 ? error.text : NULL);
	if (result == 0)
		serve(child);
	interfaces_move_to(&child->interfaces, &(struct interface_list){ 0 }, &error);
	_exit(0);
}

static char *await_reply(const struct privsep *keeper, struct error *error)
{
	CLEANUP(free) char *text = NULL;
	struct reply header;

	if (transfer(keeper->fd, &header, sizeof(header), false))
		text = calloc(header.text_bytes + 1ul, 1);
	if (!text || !transfer(keeper->fd, text, header.text_bytes, false))
		error_format(error, "the keeper process does not answer");
	else if (header.result < 0)
		error_format(error, "%s", text);
	else
		return TAKE(text);
	return NULL;
}

static char *ask(const struct privsep *keeper, char request, struct error *error)
{
	transfer(keeper->fd, &request, 1, true);
	return await_reply(keeper, error);
}

static int outcome(char *reply_text)
{
	int result = reply_text ? 0 : -EIO;

	free(reply_text);
	return result;
}

struct privsep *privsep_start(struct vnf_pipeline *pipeline, const struct options *options,
			      const struct config *config, struct error *error)
{
	struct privsep *keeper = malloc(sizeof(*keeper));
	int fds[2];

	if (!keeper || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0) {
		error_format_errno(error, errno, "cannot start the keeper process");
		free(keeper);
		return NULL;
	}
	*keeper = (struct privsep){ .pid = fork(), .fd = fds[0] };
	if (keeper->pid == 0) {
		struct child child = { .fd = fds[1],
				       .interfaces.pipeline = pipeline,
				       .options = options,
				       .control = config->control ?: CONFIG_DEFAULT_CONTROL };

		close(fds[0]);
		run_child(&child, config);
	}
	if (keeper->pid < 0)
		error_format_errno(error, errno, "cannot start the keeper process");
	close(fds[1]);
	if (keeper->pid > 0 && outcome(await_reply(keeper, error)) == 0)
		return keeper;
	privsep_stop(keeper);
	return NULL;
}

void privsep_stop(struct privsep *keeper)
{
	if (!keeper)
		return;
	close(keeper->fd);
	while (keeper->pid > 0 && waitpid(keeper->pid, NULL, 0) < 0 && errno == EINTR)
		;
	free(keeper);
}

bool privsep_is_alive(const struct privsep *keeper)
{
	struct pollfd child = { .fd = keeper->fd, .events = POLLIN };

	return poll(&child, 1, 0) <= 0;
}

int privsep_own_control(struct privsep *keeper, struct error *error)
{
	return outcome(ask(keeper, REQUEST_OWN_CONTROL, error));
}

char *privsep_read_config(struct privsep *keeper, struct error *error)
{
	return ask(keeper, REQUEST_READ, error);
}

int privsep_commit_config(struct privsep *keeper, struct error *error)
{
	return outcome(ask(keeper, REQUEST_COMMIT, error));
}
