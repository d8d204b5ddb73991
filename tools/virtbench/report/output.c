// SPDX-License-Identifier: BSD-2-Clause
#include "report/output.h"

#include "common/atomic_file.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

static bool is_replaceable(const char *path)
{
	struct stat status;

	return lstat(path, &status) < 0 || S_ISREG(status.st_mode);
}

/* A report appears whole or not at all. A link, a pipe or a device is written in place. */
static int open_report(struct atomic_file *draft, const char *path, struct error *error)
{
	return is_replaceable(path) ? atomic_file_open(draft, path, error)
				    : atomic_file_open_in_place(draft, path, error);
}

static int check_path(const char *path, struct error *error)
{
	struct stat status;
	char folder[PATH_MAX];

	if (!path)
		return 0;
	if (!*path)
		return error_set(error, EINVAL, "the name of the report's file is empty");
	snprintf(folder, sizeof(folder), "%s", path);
	if (path[strlen(path) - 1] == '/' || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
		return error_errno(error, EISDIR, "cannot write %s", path);
	if (access(is_replaceable(path) ? dirname(folder) : path, W_OK) < 0)
		return error_errno(error, errno, "cannot write %s", path);
	return 0;
}

int output_check(const struct options *options, struct error *error)
{
	return check_path(options->output, error) ?: check_path(options->html, error);
}

static int write_json(const char *path, const json_t *document, struct error *error)
{
	CLEAR(atomic_file_discard) struct atomic_file draft = { 0 };
	int result = document ? open_report(&draft, path, error) : error_no_memory(error);

	if (result < 0)
		return result;
	json_print(document, draft.file);
	return atomic_file_publish(&draft, error);
}

int output_checkpoint(const struct options *options, const struct results *results,
		      struct error *error)
{
	struct stat status;

	if (!options->output || (stat(options->output, &status) == 0 && !S_ISREG(status.st_mode)))
		return 0;

	json_auto_t *document = results_to_json(results);

	return write_json(options->output, document, error);
}

int output_report(const struct options *options, const struct report *report, struct error *error)
{
	json_auto_t *document = report->results ? results_to_json(report->results)
						: comparison_to_json(report->comparison);
	CLEAR(atomic_file_discard) struct atomic_file draft = { 0 };
	int saved = options->output ? write_json(options->output, document, error) : 0;
	int drawn = options->html ? open_report(&draft, options->html, error) : 0;

	if (options->html && drawn == 0) {
		html_write(report, draft.file);
		drawn = atomic_file_publish(&draft, error);
	}

	int printed = options->json ? json_print(document, stdout) : terminal_print(report, stdout);

	fflush(stdout);
	return printed < 0 ? error_errno(error, printed, "cannot print the report") : drawn ?: saved;
}
