// SPDX-License-Identifier: BSD-2-Clause
/* lb.conf, and with it the decoding of text, the INI reader, units and addresses. */
#include "fuzz.h"

#include "config/backends.h"
#include "config/config.h"
#include "observe/http_text.h"
#include "common/config/conf.h"
#include "common/text.h"

#include <glob.h>

#define INCLUDED_FILE FUZZ_FILE ".conf"

typeof(text_read_file) __real_text_read_file, __wrap_text_read_file;
typeof(glob) __real_glob, __wrap_glob;

/* The file of a secret holds its own name. Nothing outside the scratch folder can be included. */
char *__wrap_text_read_file(const char *path, size_t max_bytes, struct error *error)
{
	if (strcmp(path, FUZZ_FILE) == 0 || strcmp(path, INCLUDED_FILE) == 0)
		return __real_text_read_file(path, max_bytes, error);
	return max_bytes == CONF_FILE_MAX_BYTES ? error_null(error, "cannot read it")
						: strdup(path);
}

int __wrap_glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)
{
	return __real_glob(strchr(pattern, '/') ? "none" : pattern, flags, on_error, found);
}

/* What follows a form feed is a second file. */
static const char *write_files(const struct input *input)
{
	const uint8_t *cut = memchr(input->data, '\f', input->size);
	size_t size = cut ? (size_t)(cut - input->data) : input->size, skipped = size + !!cut;

	fuzz_write(FUZZ_FILE, input->data, size);
	fuzz_write(INCLUDED_FILE, input->data + skipped, input->size - skipped);
	return FUZZ_FILE;
}

/* Changes by command are kept as such text. */
static void check_line(const struct backend_config *line)
{
	CLEAR(backend_clear) struct backend_config again = {};
	struct line_text text = backend_line(line);
	struct error error;

	assert(backend_parse(text.text, &again, &error) == 0 && again.kind == line->kind);
	assert(strcmp(backend_line(&again).text, backend_line(line).text) == 0);
}

static void check_round_trip(const struct endpoint *endpoint)
{
	struct endpoint again;
	struct error error;

	assert(endpoint_parse(endpoint_text(endpoint).text, false, &again, &error) == 0);
	assert(endpoint_equal(endpoint, &again));
}

/* No path or host may add a line to the request of a health check. */
static void check_request(const struct health_options *options)
{
	char request[HTTP_REQUEST_SIZE];
	size_t length = http_text_request(request, options, &(struct endpoint){ .port = 80 });
	int line_ends = 0;

	assert(length < sizeof(request));
	for (size_t i = 0; i < length; i++)
		line_ends += (unsigned char)request[i] < ' ';
	assert(line_ends == 2 * 6);
}

void fuzz_one(const struct input *input)
{
	struct error error = { "" };
	CLEANUP(config_free) struct config *config = config_load(write_files(input), &error);
	CLEANUP(free)
	char *control = conf_find(FUZZ_FILE, "lbd", "control", CONFIG_DEFAULT_CONTROL, &error);

	if (!fuzz_accepted(config, &error))
		return;
	/* Subcommands must find the socket that the daemon made. */
	assert(control && strcmp(control, config->control) == 0);
	for (size_t i = 0; i < config->service_count; i++) {
		const struct service_config *service = &config->services[i];

		check_round_trip(&service->listen);
		check_request(&service->health);
		for (size_t j = 0; j < service->line_count; j++)
			check_line(&service->lines[j]);
	}
}
