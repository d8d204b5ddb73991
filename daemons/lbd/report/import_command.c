// SPDX-License-Identifier: BSD-2-Clause
#include "report/import_command.h"

#include "act/balancer.h"
#include "act/ipvs_import.h"
#include "observe/ipvs_table.h"
#include "common/daemon/client.h"

#include <inttypes.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define PAGE_BYTES 8192 /* escaped as JSON, it still fits a request */

json_t *control_import(void *context, const json_t *request, struct error *error)
{
	struct balancer *balancer = context;
	uint64_t results[SYNC_RESULTS] = {};
	const json_t *line;
	size_t index;

	json_array_foreach(json_object_get(request, "lines"), index, line) {
		if (ipvs_import_line(balancer->registry, balancer->sync,
				     json_string_value(line) ?: "", results, error) < 0)
			return NULL;
	}
	sync_expect_flows(balancer->datapath, SYNC_EXPECT_IPVS_NS);
	/* The peers then ask for a list, which has the imported flows. */
	if (balancer->sync && json_get_bool(request, "last"))
		sync_exchange_skip(sync_exchange(balancer->sync));

	json_t *counts = json_object();

	for (int result = 0; result < SYNC_RESULTS; result++)
		json_object_set_new(counts, sync_result_names[result],
				    json_integer(results[result]));
	return counts;
}

/* A table may have millions of lines, and a pipe does not tell its size. */
static char *read_table(const char *path, struct error *error)
{
	CLEANUP(fclose) FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
	CLEANUP(free) char *text = NULL;
	size_t room = 0;
	ssize_t bytes = file ? getdelim(&text, &room, '\0', file) : -1;

	if (bytes < 0 && (!file || !feof(file)))
		return error_null_errno(error, errno, "cannot read %s", path);
	if (bytes < 0)
		return error_null(
			error, "%s is empty, and " IPVS_TABLE_PATH " has at least a heading", path);
	if (!text[bytes - 1])
		return error_null(error, "%s has a zero byte, so it is UTF-16 or not text at all",
				  path);
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		memset(text, ' ', strlen(BYTE_ORDER_MARK));
	return TAKE(text);
}

/* Makes each line a string of its own. Nothing is imported from a file with a faulty line. */
static int split_lines(char *text, const char *name, struct error *error)
{
	struct sync_entry entry;
	size_t number = 0;

	for (const char *line; (line = strsep(&text, "\n"));) {
		number++;
		if (ipvs_table_parse(line, &entry, error) == -EINVAL)
			return error_prefix(error, EINVAL, "%s:%zu", name, number);
	}
	return 0;
}

static int send_lines(const struct options *options, const char *line, const char *end,
		      uint64_t *results)
{
	struct client client = { "lbd", CONFIG_DEFAULT_PATH, options->config,
				 .json = options->json };

	while (line < end) {
		json_t *lines = json_array();

		for (const char *first = line; line < end && line - first < PAGE_BYTES;
		     line += strlen(line) + 1)
			json_array_append_new(lines, json_text(line));

		json_auto_t *counts =
			client_ask(&client, json_pack("{s:s, s:o, s:b}", "command", "import",
						      "lines", lines, "last", line >= end));

		if (!counts)
			return -EIO;
		for (int result = 0; result < SYNC_RESULTS; result++)
			results[result] += json_get_uint(counts, sync_result_names[result]);
	}
	return 0;
}

static void print_results(const uint64_t *results, bool json)
{
	for (int result = 0; result < SYNC_RESULTS; result++) {
		if (json)
			printf("%s\"%s\": %" PRIu64, result ? ", " : "{", sync_result_names[result],
			       results[result]);
		else if (results[result] || result == SYNC_ACCEPTED)
			printf("%s%s %" PRIu64, result ? ", " : "", sync_result_names[result],
			       results[result]);
	}
	puts(json ? "}" : "");
}

int command_import(struct options *options, char **arguments)
{
	const char *path = arguments[0];
	uint64_t results[SYNC_RESULTS] = {};
	struct error error;
	CLEANUP(free) char *text = read_table(path, &error);

	if (!text)
		return log_failure(&error);

	const char *end = text + strlen(text);

	if (split_lines(text, path, &error) < 0)
		return log_failure(&error);
	if (send_lines(options, text, end, results) < 0)
		return EXIT_FAILURE;
	print_results(results, options->json);

	uint64_t lost = results[SYNC_UNKNOWN_BACKEND] + results[SYNC_TABLE_FULL] +
			results[SYNC_PORT_CONFLICT];

	if (lost)
		log_error("%" PRIu64 " entries for lbd's services were refused", lost);
	return lost ? EXIT_FAILURE : EXIT_SUCCESS;
}
