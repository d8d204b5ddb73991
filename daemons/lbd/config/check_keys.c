// SPDX-License-Identifier: BSD-2-Clause
#include "config/check_keys.h"

#include "common/text.h"

/* Whether the text can stand in a request as one word. */
static bool is_word(const char *text)
{
	while (*text > ' ' && *text <= '~')
		text++;
	return !*text;
}

static int health_path_check(const char *path, struct error *error)
{
	if (*path && *path != '/')
		return error_set(error, EINVAL, "the path of a check must start with /");
	if (!is_word(path))
		return error_set(
			error, EINVAL,
			"the path of a check must be ASCII without spaces; percent-encode the rest");
	return 0;
}

int check_keys_finish(struct health_options *options, const struct check_subject *subject,
		      struct error *error)
{
	if (options->kind == HEALTH_DEFAULT)
		options->kind = subject->tcp		 ? HEALTH_TCP
				: subject->direct_return ? HEALTH_ADDRESS
							 : HEALTH_NONE;
	if (!options->path[0])
		memcpy(options->path, "/", 2);
	options->status_max = options->status_max ?: options->status_min ?: 399;
	options->status_min = options->status_min ?: 200;
	options->interval_ns = options->interval_ns ?: 2 * NS_PER_S;
	options->timeout_ns =
		options->timeout_ns ?: MIN(MAX(options->interval_ns, NS_PER_S), 5 * NS_PER_S);
	options->rise = options->rise ?: 2;
	options->fall = options->fall ?: 3;
	if (!is_word(options->host))
		return error_set(error, EINVAL, "the host of a check must be ASCII without spaces");
	if (options->status_min < 200 || options->status_max < options->status_min)
		return error_set(
			error, EINVAL,
			"the expected status must be a number or a rising range from 200 to 599");
	return health_path_check(options->path, error);
}

int check_parse_status(const struct conf_value *value, void *field, struct error *error)
{
	struct health_options *options = field;
	char *last = value->text;
	uint64_t low, high;

	if (units_parse_uint(text_trim(strsep(&last, "-")), 100, 599, &low, error) < 0)
		return -EINVAL;
	high = low;
	if (last && units_parse_uint(text_trim(last), low, 599, &high, error) < 0)
		return -EINVAL;
	options->status_min = low;
	options->status_max = high;
	return 0;
}

int check_parse_kind(const struct conf_value *value, void *field, struct error *error)
{
	static const char *const kinds[] = { "none", "tcp", "http", "https", NULL };
	struct health_options *options = field;
	char *path = value->text;
	int kind = units_parse_keyword(text_cut_word(&path), kinds, error);

	if (kind < 0)
		return kind;
	options->kind = HEALTH_NONE + kind;
	if (*path && options->kind != HEALTH_HTTP && options->kind != HEALTH_HTTPS)
		return error_set(error, EINVAL,
				 "unexpected \"%.100s\": only http and https take a path", path);
	if (snprintf(options->path, HEALTH_PATH_SIZE, "%s", path) >= HEALTH_PATH_SIZE)
		return error_set(error, EINVAL, "the path is longer than %d bytes",
				 HEALTH_PATH_SIZE - 1);
	return health_path_check(path, error) < 0 ? error_prefix(error, EINVAL, "\"%.100s\"", path)
						  : 0;
}

int check_parse_port(const struct conf_value *value, void *field, struct error *error)
{
	uint64_t port;

	if (units_parse_uint(value->text, 1, UINT16_MAX, &port, error) < 0)
		return -EINVAL;
	((struct health_options *)field)->port = port;
	return 0;
}

int check_parse_host(const struct conf_value *value, void *field, struct error *error)
{
	struct health_options *options = field;

	if (snprintf(options->host, HEALTH_HOST_SIZE, "%s", value->text) >= HEALTH_HOST_SIZE)
		return error_set(error, EINVAL, "longer than %d bytes", HEALTH_HOST_SIZE - 1);
	return 0;
}

void health_options_retain(UNUSED const struct health_options *options)
{
}

void health_options_release(UNUSED struct health_options *options)
{
}
