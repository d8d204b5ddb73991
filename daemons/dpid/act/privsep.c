// SPDX-License-Identifier: BSD-2-Clause
/* A request is one byte. A reply is '+' and a text, or '-' and an error, and then a zero byte. */
#include "act/privsep.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "act/interfaces.h"
#include "common/daemon/privilege.h"
#include "common/text.h"

struct child {
	struct interfaces interfaces;
	const struct options *options;
	bool owns_control;
	char *text, *domains;
};

static int serve(struct child *child, enum privsep_request request, struct error *error)
{
	CLEANUP(config_free) struct config *config = NULL;

	if (request == PRIVSEP_OWN_CONTROL) {
		child->owns_control = true;
		return 0;
	}
	if (request == PRIVSEP_DETACH)
		return interfaces_move_to(&child->interfaces, &(struct interface_list){ 0 }, error);
	if (request == PRIVSEP_REPAIR)
		return interfaces_repair(&child->interfaces, error);
	if (request == PRIVSEP_READ && child->options->config) {
		free(child->text);
		child->text = text_read_file(child->options->config, CONF_FILE_MAX_BYTES, error);
		return child->text ? 0 : -EINVAL;
	}
	if ((request != PRIVSEP_MOVE && request != PRIVSEP_READ_DOMAINS) || !child->text)
		return error_set(error, EINVAL, "dpid was started without a file");
	config = config_parse(child->options, child->text, error);
	if (!config)
		return -EINVAL;
	if (request == PRIVSEP_MOVE)
		return interfaces_move_to(&child->interfaces, &config->interfaces, error);
	if (!config_domains_path(config))
		return error_set(error, EINVAL, "the file names no list of domains");
	free(child->domains);
	child->domains = text_read_file(config->domains, DOMAINS_MAX_BYTES, error);
	return child->domains ? 0 : -EINVAL;
}

static void reply(int fd, int result, const char *text, const struct error *error)
{
	dprintf(fd, "%c%s%c", result < 0 ? '-' : '+', result < 0 ? error->text : text, '\0');
}

static void run_child(struct child *child, int fd, const struct config *config)
{
	static const int ignored[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR2, SIGPIPE };
	const uint64_t needed = PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_DAC_READ_SEARCH);
	const char *control = config->control ?: CONFIG_DEFAULT_CONTROL;
	struct error error;
	struct stat status;
	uint8_t request;

	/* A signal to the whole group must not end it before the daemon. */
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		signal(ignored[i], SIG_IGN);
	prctl(PR_SET_NAME, "dpid-keeper");
	close(STDOUT_FILENO);

	int start = privilege_keep_only(needed, &error)
			    ?: interfaces_move_to(&child->interfaces, &config->interfaces, &error);

	reply(fd, start, "", &error);
	while (start == 0 && TEMP_FAILURE_RETRY(read(fd, &request, 1)) == 1) {
		int result = serve(child, request, &error);

		reply(fd, result,
		      request == PRIVSEP_READ		? child->text
		      : request == PRIVSEP_READ_DOMAINS ? child->domains
							: "",
		      &error);
	}
	if (child->owns_control && lstat(control, &status) == 0 && S_ISSOCK(status.st_mode))
		unlink(control);
}

static int await_reply(struct privsep *keeper, char **text, struct error *error)
{
	CLEANUP(free) char *line = NULL;
	int sign = getc(keeper->stream);
	ssize_t length = getdelim(&line, &(size_t){ 0 }, '\0', keeper->stream);

	if (length <= 0 || line[length - 1])
		return error_set(
			error, EPIPE,
			"dpid-keeper has died, leaving the filters: start dpid again to replace them");
	if (sign != '+')
		return error_set(error, EIO, "%s", line);
	if (text)
		*text = TAKE(line);
	return 0;
}

int privsep_call(struct privsep *keeper, enum privsep_request request, char **text,
		 struct error *error)
{
	send(fileno(keeper->stream), &(uint8_t){ request }, 1, MSG_NOSIGNAL);
	return await_reply(keeper, text, error);
}

int privsep_start(struct privsep *keeper, struct vnf_pipeline *pipeline,
		  const struct options *options, const struct config *config, struct error *error)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
		return error_errno(error, errno, "cannot start the keeper process");
	keeper->stream = fdopen(fds[0], "r");
	keeper->pid = keeper->stream ? fork() : -1;
	if (keeper->pid == 0) {
		close(fds[0]);
		run_child(&(struct child){ .interfaces.pipeline = pipeline, .options = options },
			  fds[1], config);
		_exit(0);
	}
	close(fds[1]);
	if (keeper->pid < 0)
		return error_errno(error, errno, "cannot start the keeper process");
	return await_reply(keeper, NULL, error);
}

void privsep_stop(struct privsep *keeper)
{
	if (!keeper->stream)
		return;
	fclose(TAKE(keeper->stream));
	if (keeper->pid > 0)
		TEMP_FAILURE_RETRY(waitpid(keeper->pid, NULL, 0));
}
