// SPDX-License-Identifier: BSD-2-Clause
#include "common/config/conf.h"

#include "common/net/address.h"
#include "common/log.h"
#include "common/text.h"
#include "common/config/units.h"

#include <ini.h>
#include <string.h>
#include <sys/stat.h>

#define KEYS_MAX 64

struct parser {
	const struct conf_section *sections;
	const char *path;
	bool lenient; /* passes over faults */
	void *context;
	struct error *error;
	const char *rest;
	int line;
	int failed_line;
	uint64_t sections_seen;

	const struct conf_section *section;
	char heading[128];
	int heading_line;
	void *object;
	int key_lines[KEYS_MAX];
};

static int check_section(struct parser *parser)
{
	const struct conf_section *section = parser->section;

	for (int i = 0; section->keys[i].name; i++) {
		if (section->keys[i].required && !parser->key_lines[i])
			return error_set(parser->error, EINVAL, "\"%s\" is required",
					 section->keys[i].name);
	}
	return section->close ? section->close(parser->context, parser->object, parser->error) : 0;
}

static bool close_section(struct parser *parser)
{
	if (!parser->section || check_section(parser) == 0)
		return true;
	error_format_prefix(parser->error, "[%s]", parser->heading);
	parser->failed_line = parser->heading_line;
	return false;
}

static const struct conf_section *find_section(struct parser *parser, const char *kind)
{
	char known[256] = "";

	for (const struct conf_section *section = parser->sections; section->kind; section++) {
		if (strcasecmp(section->kind, kind) == 0)
			return section;
		text_append(known, sizeof(known), "%s[%s%s]", *known ? ", " : "", section->kind,
			    section->named ? " NAME" : "");
	}
	error_format(parser->error, "unknown section [%.100s]; known: %s", kind, known);
	return NULL;
}

static bool is_blank_or_comment(const char *text)
{
	return strchr(";#", text[strspn(text, " \t")]);
}

static int check_encoding(const char *text, struct error *error)
{
	return text_is_utf8(text) ? 0
				  : error_set(error, EINVAL, "not UTF-8: save the file as UTF-8");
}

/* A name may merely start with a quote, as a guest's can. */
static const char *unquote_name(const char *name, char *copy, size_t size)
{
	char *inside;

	snprintf(copy, size, "%s", name);
	return text_take_quoted(&copy, &inside) > 0 && !*copy ? inside : name;
}

/* Takes off the comment and the quotes. inih would find a comment between quotes too. */
static int unquote_value(char **text, struct error *error)
{
	char *rest = *text;
	int quoted = text_take_quoted(&rest, text);

	if (quoted < 0 || (quoted && !is_blank_or_comment(rest)))
		return error_set(error, EINVAL, "a pair of quotes must go around the whole value");
	if (quoted)
		return 0;
	while (!is_blank_or_comment(rest)) {
		rest += strspn(rest, " \t");
		rest += strcspn(rest, " \t");
	}
	*rest = '\0';
	return 0;
}

static int open_section(struct parser *parser, char *line)
{
	char *end = strchr(line, ']');

	parser->section = NULL;
	if (!end || !is_blank_or_comment(end + 1))
		return error_set(parser->error, EINVAL, "a heading stands alone, as in [%s]",
				 parser->sections->kind);
	*end = '\0';

	char *name = text_trim(line + 1), copy[CONF_LINE_MAX_BYTES + 1];

	if (check_encoding(name, parser->error) < 0)
		return -EINVAL;
	snprintf(parser->heading, sizeof(parser->heading), "%s", name);

	const struct conf_section *section = find_section(parser, strsep(&name, " \t"));

	if (!section)
		return -EINVAL;
	if (section->named != !!name)
		return error_set(parser->error, EINVAL, "[%s] must read [%s%s]", parser->heading,
				 section->kind, section->named ? " NAME" : "");

	uint64_t bit = 1ULL << (section - parser->sections);

	if (!section->named && parser->sections_seen & bit)
		return error_set(parser->error, EINVAL, "a second [%s] section", section->kind);
	parser->sections_seen |= bit;
	parser->section = section;
	parser->heading_line = parser->line;
	memset(parser->key_lines, 0, sizeof(parser->key_lines));
	parser->object = parser->context;
	if (section->open)
		parser->object = section->open(
			parser->context,
			name ? unquote_name(text_trim(name), copy, sizeof(copy)) : NULL,
			parser->line, parser->error);
	return parser->object ? 0 : -EINVAL;
}

/*
 * Feeds inih a line at a time. Headings are taken here, since inih neither reports an empty or
 * repeated section nor keeps a long name.
 */
static char *read_line(char *buffer, int size, void *stream)
{
	struct parser *parser = stream;

	if ((parser->failed_line && !parser->lenient) || !*parser->rest)
		return NULL;

	const char *start = parser->rest + strspn(parser->rest, " \t");
	size_t length = strcspn(start, "\n");

	parser->rest = start + length + (start[length] == '\n');
	parser->line++;
	if (length > CONF_LINE_MAX_BYTES || length >= (size_t)size) {
		error_format(parser->error, "the line is longer than %d bytes",
			     CONF_LINE_MAX_BYTES);
		parser->failed_line = parser->line;
		length = 0;
	}
	memcpy(buffer, start, length);
	buffer[length] = '\0';
	if (*buffer == '[') {
		if (close_section(parser) && open_section(parser, buffer) < 0)
			parser->failed_line = parser->line;
		*buffer = '\0';
	}
	return buffer;
}

static int find_key(struct parser *parser, const char *name)
{
	struct text_suggestion suggestion = { .word = name };
	const struct conf_key *keys = parser->section->keys;
	char known[768] = "";

	/* With "=" forgotten, the rest of the line is taken for the key, and it may be a secret. */
	if (strpbrk(name, " \t"))
		return error_set(parser->error, EINVAL,
				 "expected \"key = value\", with no space in the key");
	for (int i = 0; keys[i].name; i++) {
		if (strcasecmp(keys[i].name, name) == 0)
			return i;
	}
	for (int i = 0; keys[i].name; i++) {
		text_suggest(&suggestion, keys[i].name);
		text_append(known, sizeof(known), "%s%s", i ? ", " : "", keys[i].name);
	}
	if (suggestion.best)
		return error_set(parser->error, EINVAL,
				 "unknown key \"%.64s\" in [%s]; did you mean \"%s\"?", name,
				 parser->heading, suggestion.best);
	return error_set(parser->error, EINVAL, "unknown key \"%.64s\" in [%s]; known: %s", name,
			 parser->heading, known);
}

static int set_key(struct parser *parser, const char *name, char *text)
{
	if (!parser->section)
		return error_set(parser->error, EINVAL,
				 "a key before the first heading, such as [%s]",
				 parser->sections->kind);

	int index = find_key(parser, name);

	if (index < 0)
		return index;

	const struct conf_key *key = &parser->section->keys[index];
	struct conf_value value = {
		.key = key, .text = text, .line = parser->line, .path = parser->path
	};

	if (parser->key_lines[index] && !key->repeats)
		return error_set(parser->error, EINVAL, "%s: already set on line %d", key->name,
				 parser->key_lines[index]);
	if (unquote_value(&value.text, parser->error) < 0 ||
	    check_encoding(value.text, parser->error) < 0)
		return error_prefix(parser->error, EINVAL, "%s", key->name);
	if (!*value.text)
		return error_set(parser->error, EINVAL, "%s: no value", key->name);
	parser->key_lines[index] = parser->line;
	if (key->parse(&value, (char *)parser->object + key->offset, parser->error) < 0)
		return error_prefix(parser->error, EINVAL, "%s", key->name);
	return 0;
}

static int take_pair(void *user, UNUSED const char *section, const char *name, const char *value)
{
	struct parser *parser = user;
	char text[CONF_LINE_MAX_BYTES + 1];

	snprintf(text, sizeof(text), "%s", value);
	if (set_key(parser, name, text) < 0)
		parser->failed_line = parser->line;
	return 1;
}

/* Returns the first line that is neither a heading nor a pair, or 0. */
static int run_parser(struct parser *parser)
{
	ini_max_line = CONF_LINE_MAX_BYTES + 3;
	ini_allow_multiline = false;
	ini_allow_inline_comments = false;
	ini_allow_bom = false;
	ini_stop_on_first_error = !parser->lenient;
	return ini_parse_stream(read_line, parser, take_pair, parser);
}

int conf_parse(const char *path, const char *text, const struct conf_section *sections,
	       void *context, struct error *error)
{
	struct parser parser = {
		.sections = sections,
		.path = path,
		.context = context,
		.error = error,
		.rest = text,
	};
	int syntax_line = run_parser(&parser);

	/* The line is not quoted: it may hold a secret. */
	if (syntax_line)
		return error_set(error, EINVAL, "%s:%d: expected \"key = value\" or a [heading]",
				 path, syntax_line);
	if (parser.failed_line || !close_section(&parser))
		return error_prefix(error, EINVAL, "%s:%d", path, parser.failed_line);
	return 0;
}

int conf_load(const char *path, const struct conf_section *sections, void *context,
	      struct error *error)
{
	CLEANUP(free) char *text = text_read_file(path, CONF_FILE_MAX_BYTES, error);

	return text ? conf_parse(path, text, sections, context, error) : -EINVAL;
}

char *conf_find(const char *path, const char *section, const char *key, const char *fallback,
		struct error *error)
{
	CLEANUP(free) char *text = text_read_file(path, CONF_FILE_MAX_BYTES, error);
	const struct conf_key keys[] = { { key, conf_string, .repeats = true }, {} };
	const struct conf_section sections[] = { { section, .keys = keys }, {} };
	char *value = NULL;

	if (!text)
		return NULL;
	run_parser(&(struct parser){ sections, path, .lenient = true, .context = &value,
				     .error = &(struct error){ "" }, .rest = text });
	value = value ?: strdup(fallback);
	if (!value)
		error_format(error, "out of memory");
	return value;
}

void conf_warn_if_exposed(const char *path)
{
	static struct stat warned;
	struct stat status;

	if (stat(path, &status) < 0 || !(status.st_mode & S_IROTH) ||
	    (status.st_dev == warned.st_dev && status.st_ino == warned.st_ino))
		return;
	warned = status;
	log_warning("%s holds a secret, and every user may read it: run chmod o-r on it", path);
}

char *conf_next_item(char **list)
{
	static const char separators[] = ", \t";

	if (!*list)
		return NULL;
	*list += strspn(*list, separators);
	return **list ? strsep(list, separators) : NULL;
}

int conf_string(const struct conf_value *value, void *field, struct error *error)
{
	char **string = field;

	free(*string);
	*string = strdup(value->text);
	return *string ? 0 : error_no_memory(error);
}

int conf_bool(const struct conf_value *value, void *field, struct error *error)
{
	return units_parse_bool(value->text, field, error);
}

int conf_u32(const struct conf_value *value, void *field, struct error *error)
{
	uint64_t number;

	if (units_parse_uint(value->text, value->key->min, value->key->max, &number, error) < 0)
		return -EINVAL;
	*(uint32_t *)field = number;
	return 0;
}

int conf_real(const struct conf_value *value, void *field, struct error *error)
{
	return units_parse_real(value->text, value->key->min, value->key->max, field, error);
}

int conf_duration(const struct conf_value *value, void *field, struct error *error)
{
	return units_parse_duration(value->text, value->key->min, value->key->max, field, error);
}

int conf_keyword(const struct conf_value *value, void *field, struct error *error)
{
	int index = units_parse_keyword(value->text, value->key->keywords, error);

	if (index < 0)
		return index;
	*(unsigned int *)field = index;
	return 0;
}

int conf_endpoint(const struct conf_value *value, void *field, struct error *error)
{
	return endpoint_parse(value->text, false, field, error);
}
