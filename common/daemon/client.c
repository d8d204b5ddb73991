// SPDX-License-Identifier: BSD-2-Clause
#include "common/daemon/client.h"

#include "common/config/conf.h"
#include "common/daemon/control.h"
#include "common/log.h"

#include <string.h>

static char *find_socket(const struct client *client, struct error *error)
{
	const char *config = client->config;
	CLEANUP(free) char *path = control_path(client->program, client->control, error);

	if (!config && client->default_config && access(client->default_config, R_OK) == 0)
		config = client->default_config;
	if (path && config && !client->control)
		return conf_find(config, client->program, "control", path, error);
	return TAKE(path);
}

/* Returns the connection. */
static int send_request(const struct client *client, const json_t *request, int flags,
			struct error *error)
{
	CLEANUP(free) char *path = find_socket(client, error);
	CLEANUP(free) char *line = json_dumps(request, JSON_COMPACT);

	if (!path)
		return -EINVAL;
	if (!line)
		return error_set(error, EINVAL, "the request is not valid UTF-8");

	CLEANUP(close) int fd = control_connect(path, flags);
	size_t length = strlen(line);

	if (fd == -ENOENT || fd == -ECONNREFUSED)
		return error_set(
			error, fd,
			"%s is not running: nothing answers on %s (if its file sets \"control =\", give that file with -c)",
			client->program, path);
	if (fd == -EACCES)
		return error_set(error, fd, "only root may use %s", path);
	if (fd < 0)
		return error_errno(error, fd, "cannot connect to %s", path);
	line[length] = '\n';
	if (send(fd, line, length + 1, MSG_NOSIGNAL) < 0)
		return error_errno(error, errno, "cannot write to %s", path);
	return TAKE_FD(fd);
}

json_t *client_call(const struct client *client, json_t *request, struct error *error)
{
	CLEANUP(close) int fd = send_request(client, request, 0, error);

	json_decref(request);
	if (fd < 0)
		return NULL;

	CLEANUP(fclose) FILE *stream = fdopen(TAKE_FD(fd), "r");
	json_auto_t *reply = json_loadf(stream, JSON_DISABLE_EOF_CHECK, NULL);

	if (!reply)
		return error_null(error, "no answer from %s", client->program);
	return json_incref(json_object_get(reply, "result"))
		       ?: error_null(error, "%s", json_get_text(reply, "error"));
}

json_t *client_ask(const struct client *client, json_t *request)
{
	struct error error;
	json_t *result = client_call(client, request, &error);

	if (!result)
		log_failure(&error);
	return result;
}

void client_tell(const struct client *client, json_t *request)
{
	CLEANUP(close)
	UNUSED int fd = send_request(client, request, SOCK_NONBLOCK, &(struct error){});

	json_decref(request);
}

int client_show(const struct client *client, json_t *request, int (*print)(const json_t *result))
{
	json_auto_t *result = client_ask(client, request);

	if (!result)
		return EXIT_FAILURE;
	if (!client->json && *json_get_text(result, "fault"))
		log_warning("%s", json_get_text(result, "fault"));
	return (client->json ? json_print(result, stdout) : print(result)) < 0;
}

static int print_reloaded(UNUSED const json_t *result)
{
	return puts("reloaded");
}

int client_reload(const struct client *client)
{
	return client_show(client, CLIENT_REQUEST("reload"), print_reloaded);
}
