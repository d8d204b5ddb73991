// SPDX-License-Identifier: BSD-2-Clause
#include "config/reader.h"

#include "config/backends.h"
#include "config/listens.h"
#include "common/array.h"
#include "common/text.h"

#include <assert.h>
#include <glob.h>
#include <sys/stat.h>

#define DEFAULTS_LINES_MAX 1024

/* A line that takes effect later: one of [defaults], or an `include`. */
struct saved_line {
	char *text;
	int line;
	size_t key;
};

struct saved_lines {
	struct saved_line *items;
	size_t count;
};

struct reader {
	struct config *config;
	const char *path;	      /* of the file being read */
	struct saved_lines *includes; /* of that file */
	size_t bytes;		      /* of all files so far */
	struct saved_lines defaults;
	const char *defaults_path;
	int defaults_line;
	enum health_kind default_check;
	struct stat open_files[CONFIG_INCLUDE_DEPTH_MAX + 1];
	int depth;
	struct conf_key main_keys[CONF_KEYS_MAX + 1], service_keys[CONF_KEYS_MAX + 1],
		default_keys[CONF_KEYS_MAX + 1];
};

/* The keys of a service come from several tables, and are numbered through. NULL at the end. */
static const struct conf_key *service_key(size_t index)
{
	static const struct conf_key *const tables[] = { listen_keys, backend_keys, service_keys };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for (const struct conf_key *key = tables[i]; key->name; key++) {
			if (!index--)
				return key;
		}
	}
	return NULL;
}

bool reader_is_inherited(const struct service_config *service, const char *key)
{
	for (size_t i = 0; service_key(i); i++) {
		if (service->default_keys >> i & 1 && strcmp(service_key(i)->name, key) == 0)
			return true;
	}
	return false;
}

static int save_line(struct saved_lines *lines, const struct conf_value *value, struct error *error)
{
	struct saved_line *saved = array_append(&lines->items, &lines->count, sizeof(*saved));

	if (saved)
		*saved = (struct saved_line){ strdup(value->text), value->line, value->key->min };
	return saved && saved->text ? 0 : error_no_memory(error);
}

static void free_lines(struct saved_lines *lines)
{
	ARRAY_FOREACH(saved, lines->items, lines->count)
		free(saved->text);
	free(lines->items);
}

static int parse_with(const struct conf_key *key, const struct conf_value *value, void *object,
		      struct error *error)
{
	struct conf_value own = *value;

	own.key = key;
	return key->parse(&own, (char *)object + key->offset, error);
}

/* In the reader's tables, a key's `min` is the index of the key that it stands for. */
static int set_main_key(const struct conf_value *value, void *context, struct error *error)
{
	struct reader *reader = context;

	if (reader->depth)
		return error_set(error, EINVAL, "belongs in the main file, %s",
				 reader->config->path);
	return parse_with(&main_keys[value->key->min], value, reader->config, error);
}

static int set_service_key(const struct conf_value *value, void *object, struct error *error)
{
	((struct service_config *)object)->own_keys |= 1ULL << value->key->min;
	return parse_with(service_key(value->key->min), value, object, error);
}

/* The value is tried at once, since no service may come to use it. */
static int set_default_key(const struct conf_value *value, void *context, struct error *error)
{
	struct reader *reader = context;
	const struct conf_key *key = service_key(value->key->min);
	struct service_config trial = {};

	if (key == listen_keys || key == backend_keys)
		return error_set(error, EINVAL, "belongs in a [service NAME], not in [defaults]");
	if (reader->defaults.count == DEFAULTS_LINES_MAX)
		return error_set(error, E2BIG, "more than the limit of %d lines in [defaults]",
				 DEFAULTS_LINES_MAX);

	int result =
		save_line(&reader->defaults, value, error) ?: parse_with(key, value, &trial, error);

	reader->default_check = trial.health.kind ?: reader->default_check;
	free(trial.rules);
	health_options_release(&trial.health);
	return result;
}

static int set_include(const struct conf_value *value, void *context, struct error *error)
{
	struct saved_lines *includes = ((struct reader *)context)->includes;

	if (includes->count == CONFIG_FILES_MAX)
		return error_set(error, E2BIG, "more than the limit of %d", CONFIG_FILES_MAX);
	return save_line(includes, value, error);
}

static struct conf_key stand_in(const struct conf_key *key, size_t index, conf_parser *parse)
{
	assert(index < CONF_KEYS_MAX);
	return (struct conf_key){ key->name, parse, .min = index, .repeats = key->repeats };
}

static void make_tables(struct reader *reader)
{
	size_t i;

	for (i = 0; main_keys[i].name; i++)
		reader->main_keys[i] = stand_in(&main_keys[i], i, set_main_key);
	reader->main_keys[i] = (struct conf_key){ "include", set_include, .repeats = true };
	for (i = 0; service_key(i); i++) {
		reader->service_keys[i] = stand_in(service_key(i), i, set_service_key);
		reader->service_keys[i].required = service_key(i)->required;
		reader->default_keys[i] = stand_in(service_key(i), i, set_default_key);
	}
}

static int close_main(void *context, UNUSED void *object, struct error *error)
{
	return keys_check_main(((struct reader *)context)->config, error);
}

static void *open_defaults(void *context, UNUSED const char *name, int line, struct error *error)
{
	struct reader *reader = context;

	if (reader->defaults_path)
		return error_null(error,
				  "a second [defaults] section; the first is on line %d of %s",
				  reader->defaults_line, reader->defaults_path);
	reader->defaults_path = reader->path;
	reader->defaults_line = line;
	return reader;
}

static void *open_service(void *context, const char *name, int line, struct error *error)
{
	struct reader *reader = context;
	struct config *config = reader->config;

	if (!*name || strlen(name) > CONFIG_NAME_MAX)
		return error_null(error, "a service's name has 1 to %d bytes", CONFIG_NAME_MAX);
	if (config->service_count == LB_SERVICES_MAX)
		return error_null(error, "more than the limit of %d services", LB_SERVICES_MAX);

	struct service_config *service =
		array_append(&config->services, &config->service_count, sizeof(*service));

	if (service)
		service->name = strdup(name);
	if (!service || !service->name)
		return error_null(error, "out of memory");
	service->path = reader->path;
	service->line = line;
	service->protocol = IPPROTO_TCP;
	service->tcp = true;
	return service;
}

static int count_rules(struct config *config, size_t count, struct error *error)
{
	config->rule_count += count;
	if (config->rule_count > LB_PREFIXES_MAX)
		return error_set(error, E2BIG, "more than the limit of %d prefixes in all services",
				 LB_PREFIXES_MAX);
	return 0;
}

static int close_service(void *context, void *object, struct error *error)
{
	const struct service_config *service = object;
	struct config *config = ((struct reader *)context)->config;

	config->line_count += service->line_count;
	if (config->line_count > LB_BACKENDS_MAX)
		return error_set(error, E2BIG, "more than the limit of %d backends in all services",
				 LB_BACKENDS_MAX);
	return count_rules(config, service->rule_count, error);
}

static int read_text(struct reader *reader, const char *path, const char *text,
		     struct error *error);

static int check_file(struct reader *reader, const char *path, struct error *error)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return error_errno(error, errno, "cannot read %s", path);
	if (!S_ISREG(status.st_mode))
		return error_set(error, EINVAL, "%s is %s", path,
				 S_ISDIR(status.st_mode) ? "a folder; add /*.conf"
							 : "not a plain file");
	for (int i = 0; i <= reader->depth; i++) {
		if (reader->open_files[i].st_dev == status.st_dev &&
		    reader->open_files[i].st_ino == status.st_ino)
			return error_set(error, ELOOP, "%s would include itself", path);
	}
	if (reader->depth == CONFIG_INCLUDE_DEPTH_MAX)
		return error_set(error, E2BIG, "nested deeper than the limit of %d",
				 CONFIG_INCLUDE_DEPTH_MAX);
	if (reader->config->included_count == CONFIG_FILES_MAX)
		return error_set(error, E2BIG, "more than the limit of %d files", CONFIG_FILES_MAX);
	reader->bytes += status.st_size;
	if (reader->bytes > CONF_FILE_MAX_BYTES)
		return error_set(error, E2BIG,
				 "with %s, the files exceed the limit of %d MiB in all", path,
				 CONF_FILE_MAX_BYTES >> 20);
	reader->open_files[reader->depth + 1] = status;
	return 0;
}

/* NOLINTBEGIN(misc-no-recursion): CONFIG_INCLUDE_DEPTH_MAX bounds it */
static int include_file(struct reader *reader, const char *from, int line, const char *path,
			struct error *error)
{
	struct config *config = reader->config;
	CLEANUP(free)
	char *text = check_file(reader, path, error)
			     ? NULL
			     : text_read_file(path, CONF_FILE_MAX_BYTES, error);

	if (!text)
		return error_prefix(error, EINVAL, "%s:%d: include", from, line);

	char **kept = array_append(&config->included, &config->included_count, sizeof(*kept));

	if (kept)
		*kept = strdup(path);
	if (!kept || !*kept)
		return error_no_memory(error);
	reader->depth++;

	int result = read_text(reader, *kept, text, error);

	reader->depth--;
	return result;
}

/* A relative pattern starts at the including file's folder, whose name is taken literally. */
static char *whole_pattern(const char *from, const char *pattern, bool escape)
{
	const char *slash = *pattern == '/' ? NULL : strrchr(from, '/');
	char *whole = malloc(2 * strlen(from) + strlen(pattern) + 1), *out = whole;

	if (!whole)
		return NULL;
	for (; slash && from <= slash; from++) {
		if (escape && strchr("*?[\\", *from))
			*out++ = '\\';
		*out++ = *from;
	}
	memcpy(out, pattern, strlen(pattern) + 1);
	return whole;
}

/* To pass over a folder that cannot be read would drop its services in silence. */
static int is_fatal(UNUSED const char *folder, int code)
{
	return code != ENOENT && code != ENOTDIR;
}

static int include(struct reader *reader, const char *from, const struct saved_line *saved,
		   struct error *error)
{
	bool wild = strpbrk(saved->text, "*?[");
	CLEANUP(free) char *pattern = whole_pattern(from, saved->text, wild);
	glob_t found;

	if (!pattern)
		return error_no_memory(error);
	if (!wild)
		return include_file(reader, from, saved->line, pattern, error);

	int status = glob(pattern, 0, is_fatal, &found), result = 0;

	if (status && status != GLOB_NOMATCH)
		result = error_errno(error, errno, "%s:%d: include: cannot list %s", from,
				     saved->line, pattern);
	for (size_t i = 0; !status && !result && i < found.gl_pathc; i++)
		result = include_file(reader, from, saved->line, found.gl_pathv[i], error);
	globfree(&found);
	return result;
}

static int read_text(struct reader *reader, const char *path, const char *text, struct error *error)
{
	const struct conf_section sections[] = {
		{ .kind = "lbd", .keys = reader->main_keys, .close = close_main },
		{ .kind = "defaults", .keys = reader->default_keys, .open = open_defaults },
		{ "service", .named = true, .keys = reader->service_keys, .open = open_service,
		  .close = close_service },
		{},
	};
	struct saved_lines includes = {};

	reader->path = path;
	reader->includes = &includes;

	int result = conf_parse(path, text, sections, reader, error);

	reader->includes = NULL;
	for (size_t i = 0; i < includes.count && !result; i++)
		result = include(reader, path, &includes.items[i], error);
	free_lines(&includes);
	return result;
}
/* NOLINTEND(misc-no-recursion) */

static enum health_kind without_tls(enum health_kind kind)
{
	if (kind == HEALTH_HTTPS)
		return HEALTH_HTTP;
	return kind == HEALTH_TLS ? HEALTH_TCP : kind;
}

/* The steps of [defaults] are for its own check: a TCP check would await an HTTP body for ever. */
static void drop_foreign_steps(const struct reader *reader, struct health_options *health)
{
	if (reader->default_check && !health->own.script &&
	    without_tls(reader->default_check) != without_tls(health->kind))
		check_script_release(TAKE(health->script));
}

static int inherit(struct reader *reader, struct service_config *service, struct error *error)
{
	size_t own_rules = service->rule_count;

	ARRAY_FOREACH(saved, reader->defaults.items, reader->defaults.count) {
		if (service->own_keys >> saved->key & 1)
			continue;

		const struct conf_key *key = service_key(saved->key);
		CLEANUP(free) char *text = strdup(saved->text);
		struct conf_value value = { key, text, saved->line, reader->defaults_path, true };

		if (!text)
			return error_no_memory(error);
		service->default_keys |= 1ULL << saved->key;
		if (parse_with(key, &value, service, error) < 0)
			return error_prefix(error, EINVAL, "%s:%d: %s, for [service %s]",
					    value.path, value.line, key->name, service->name);
	}
	drop_foreign_steps(reader, &service->health);
	return count_rules(reader->config, service->rule_count - own_rules, error) < 0
		       ? keys_blame(service, error)
		       : 0;
}

int reader_fill(struct config *config, const char *text, struct error *error)
{
	CLEANUP(free) struct reader *reader = error_calloc(sizeof(*reader), error);

	if (!reader)
		return -ENOMEM;
	reader->config = config;
	reader->bytes = strlen(text);
	make_tables(reader);
	stat(config->path, &reader->open_files[0]); /* fails if the text is of no file */

	int result = read_text(reader, config->path, text, error);

	for (size_t i = 0; i < config->service_count && !result; i++)
		result = inherit(reader, &config->services[i], error);
	free_lines(&reader->defaults);
	return result;
}
