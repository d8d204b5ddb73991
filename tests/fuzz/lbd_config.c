// SPDX-License-Identifier: BSD-2-Clause
/* lb.conf, and with it the decoding of text, the INI reader, units and addresses. */
#include "fuzz.h"

#include "config/config.h"
#include "observe/http_text.h"
#include "common/config/conf.h"
#include "common/text.h"

typeof(text_read_file) __real_text_read_file, __wrap_text_read_file;

/* The file of a secret holds its own name. */
char *__wrap_text_read_file(const char *path, size_t max_bytes, struct error *error)
{
	if (strcmp(path, FUZZ_FILE) == 0)
		return __real_text_read_file(path, max_bytes, error);
	return strdup(path);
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
	CLEANUP(config_free) struct config *config = config_load(fuzz_file(input), &error);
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
		for (size_t j = 0; j < service->backend_count; j++)
			check_round_trip(&service->backends[j].endpoint);
	}
}
