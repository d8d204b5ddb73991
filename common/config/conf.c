// SPDX-License-Identifier: BSD-2-Clause
#include "common/config/conf.h"

#include "common/net/address.h"
#include "common/log.h"
#include "common/text.h"
#include "common/config/units.h"

#include <string.h>
#include <sys/stat.h>

struct parser {
	const struct conf_section *sections;
	const char *path;
	void *context;
	struct error *error;
	int line; /* that an error is about */
	uint64_t sections_seen;

	const struct conf_section *section;
	char heading[128];
	int heading_line;
	void *object;
	int key_lines[CONF_KEYS_MAX];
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

static int close_section(struct parser *parser)
{
	if (!parser->section || check_section(parser) == 0)
		return 0;
	parser->line = parser->heading_line;
	return error_prefix(parser->error, EINVAL, "[%s]", parser->heading);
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
	return error_null(parser->error, "unknown section [%.100s]; known: %s", kind, known);
}

static bool is_blank_or_comment(const char *text)
{
	return strchr(";#", text[text_span_blank(text)]);
}

static int refuse_curly_quotes(struct error *error)
{
	return error_set(error, EINVAL,
			 "it starts with a curly quote; write straight ones, \" or '");
}

/* A name may merely start with a quote, as a guest's can. */
static int unquote_name(char **name, struct error *error)
{
	char *rest = *name;

	if ((*rest == '"' || *rest == '\'') && strchr(rest + 1, *rest) != rest + strlen(rest) - 1)
		return 0;
	return text_take_quoted(&rest, name) < 0 ? refuse_curly_quotes(error) : 0;
}

/* Takes off the comment and the quotes. */
static int unquote_value(char **text, struct error *error)
{
	char *rest = *text;
	int quoted = text_take_quoted(&rest, text);

	if (quoted == -EILSEQ)
		return refuse_curly_quotes(error);
	if (quoted < 0 || (quoted && !is_blank_or_comment(rest)))
		return error_set(error, EINVAL, "a pair of quotes must go around the whole value");
	if (quoted)
		return 0;
	/* Within a word, ';' and '#' start no comment. */
	while (*rest && !(is_blank_or_comment(rest) && (rest == *text || text_span_blank(rest))))
		rest++;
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

	char *name = text_trim(line + 1);

	snprintf(parser->heading, sizeof(parser->heading), "%s", name);

	const struct conf_section *section = find_section(parser, text_cut_word(&name));

	if (!section)
		return -EINVAL;
	if (section->named != !!*name)
		return error_set(parser->error, EINVAL, "[%s] must read [%s%s]", parser->heading,
				 section->kind, section->named ? " NAME" : "");

	uint64_t bit = 1ULL << (section - parser->sections);

	if (!section->named && parser->sections_seen & bit)
		return error_set(parser->error, EINVAL, "a second [%s] section", section->kind);
	if (unquote_name(&name, parser->error) < 0)
		return error_prefix(parser->error, EINVAL, "the name");
	parser->sections_seen |= bit;
	parser->section = section;
	parser->heading_line = parser->line;
	memset(parser->key_lines, 0, sizeof(parser->key_lines));
	parser->object = parser->context;
	if (section->open)
		parser->object = section->open(parser->context, name, parser->line, parser->error);
	return parser->object ? 0 : -EINVAL;
}

static int find_key(struct parser *parser, const char *name)
{
	struct text_suggestion suggestion = { .word = name };
	const struct conf_key *keys = parser->section->keys;
	char known[896] = "";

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
	if (unquote_value(&value.text, parser->error) < 0)
		return error_prefix(parser->error, EINVAL, "%s", key->name);
	if (!*value.text)
		return error_set(parser->error, EINVAL, "%s: no value", key->name);
	parser->key_lines[index] = parser->line;
	if (key->parse(&value, (char *)parser->object + key->offset, parser->error) < 0)
		return error_prefix(parser->error, EINVAL, "%s", key->name);
	return 0;
}

/* No error quotes the line, which may hold a secret. */
static int parse_line(struct parser *parser, const char *start, size_t length)
{
	char copy[CONF_LINE_MAX_BYTES + 1] = "";

	if (length > CONF_LINE_MAX_BYTES)
		return error_set(parser->error, EINVAL, "the line is longer than %d bytes",
				 CONF_LINE_MAX_BYTES);

	char *line = text_trim(memcpy(copy, start, length)), *value = line;

	if (is_blank_or_comment(line))
		return 0;
	if (*line == '[')
		return close_section(parser) ?: open_section(parser, line);
	strsep(&value, "=:");

	const char *name = text_cut_word(&line);

	if (!value)
		return error_set(parser->error, EINVAL, "expected \"key = value\" or a [heading]");
	if (*line)
		return error_set(parser->error, EINVAL,
				 "expected \"key = value\", with no space in the key");
	return set_key(parser, name, text_trim(value));
}

static int parse_lines(struct parser *parser, const char *text, bool pass_over_faults)
{
	for (parser->line = 1; *text; parser->line++) {
		text += strspn(text, " \t");

		size_t length = strcspn(text, "\n");

		if (parse_line(parser, text, length) < 0 && !pass_over_faults)
			return -EINVAL;
		text += length + !!text[length];
	}
	return close_section(parser);
}

int conf_parse(const char *path, const char *text, const struct conf_section *sections,
	       void *context, struct error *error)
{
	struct parser parser = { sections, path, context, .error = error };

	if (parse_lines(&parser, text, false) < 0)
		return error_prefix(error, EINVAL, "%s:%d", path, parser.line);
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
	CLEANUP(free) char *text = text_read_file_leniently(path, CONF_FILE_MAX_BYTES, error);
	const struct conf_key keys[] = { { key, conf_string, .repeats = true }, {} };
	const struct conf_section sections[] = { { section, .keys = keys }, {} };
	char *value = NULL;

	if (!text)
		return NULL;
	parse_lines(&(struct parser){ sections, path, &value, .error = &(struct error){ "" } },
		    text, true);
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
	if (!*list)
		return NULL;
	for (char *comma = *list; (comma = strchr(comma, ','));)
		*comma = ' ';

	char *item = text_cut_word(list);

	return *item ? item : NULL;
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
