// SPDX-License-Identifier: BSD-2-Clause
#include "config/domains.h"

#include <ctype.h>

#include "common/config/conf.h"
#include "common/text.h"
#include "domains.txt.h"

#define APPLICATION_MAX_BYTES 48
#define DOMAIN_MAX_BYTES 253
#define LABEL_MAX_BYTES 63

struct reader {
	const struct inspector *inspector;
	struct domains *domains;
	bool built_in;
	json_t *ids; /* of the names so far, since a search of nDPI's is slow */
	uint16_t categories[NAMING_MAX_PROTOCOLS]; /* of the applications that nDPI lacks */
};

static const char *suggest(const struct inspector *inspector, inspector_name_fn *name_of,
			   const char *word)
{
	struct text_suggestion suggestion = { .word = word };
	const char *name;

	for (unsigned int id = 0; (name = name_of(inspector, id)); id++) {
		if (*name)
			text_suggest(&suggestion, name);
	}
	return suggestion.best;
}

static int find_category(const struct inspector *inspector, const char *word, struct error *error)
{
	const char *name;

	for (int id = 1; (name = inspector_category_name(inspector, id)); id++) {
		if (*name && strcasecmp(name, word) == 0)
			return id;
	}
	name = suggest(inspector, inspector_category_name, word);
	if (name)
		return error_set(error, EINVAL, "unknown category \"%.64s\"; did you mean \"%s\"?",
				 word, name);
	return error_set(error, EINVAL,
			 "unknown category \"%.64s\"; \"dpid categories\" lists them", word);
}

static int find_protocol(struct reader *reader, const char *name)
{
	const json_t *known = json_object_get(reader->ids, name);
	int id = known ? json_integer_value(known) : inspector_protocol_id(reader->inspector, name);

	if (!known && id >= 0)
		json_object_set_new_nocheck(reader->ids, name, json_integer(id));
	return id;
}

static int add_application(const struct reader *reader, const char *name, struct error *error)
{
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr("_-+", name[length])))
		length++;
	if (!length || name[length] || length > APPLICATION_MAX_BYTES)
		return error_set(
			error, EINVAL,
			"\"%.64s\": an application's name is up to %d letters, digits, _, - and +",
			name, APPLICATION_MAX_BYTES);
	return inspector_add_protocol(reader->inspector, name, error);
}

/* nDPI's releases spell some names differently, so "A|B" is the one that this release has. */
static int find_application(struct reader *reader, char *names, bool has_category,
			    struct error *error)
{
	const char *first = text_trim(strsep(&names, "|")), *similar;
	int id = find_protocol(reader, first);

	while (id < 0 && names)
		id = find_protocol(reader, text_trim(strsep(&names, "|")));
	if (has_category)
		return id < 0 ? add_application(reader, first, error) : id;
	if (id >= 0 && (inspector_dissects(reader->inspector, id) || reader->categories[id]))
		return id;
	similar = id < 0 ? suggest(reader->inspector, inspector_protocol_name, first) : NULL;
	return error_set(
		error, EINVAL,
		"unknown application \"%.64s\"%s%s%s A new one needs a category, as in %.64s/Web",
		first, similar ? "; did you mean \"" : "", similar ?: "", similar ? "\"?" : ".",
		first);
}

/* "APPLICATION" or "APPLICATION/CATEGORY" */
static int read_subject(struct reader *reader, char *text, struct domain *domain,
			struct error *error)
{
	char *names = strsep(&text, "/");
	int category = text ? find_category(reader->inspector, text_trim(text), error) : 0;
	int app = category < 0 ? category : find_application(reader, names, category, error);

	if (app < 0)
		return app;
	if (!inspector_dissects(reader->inspector, app))
		category = reader->categories[app] = category ?: reader->categories[app];
	else if (reader->built_in)
		category = 0;
	*domain = (struct domain){ app, category };
	return 0;
}

/* As in "media.*.example.org". */
static bool is_star(const char *name, size_t at)
{
	return at && at == strcspn(name, ".") + 1 && strncmp(name + at, "*.", 2) == 0;
}

/* Takes "*.example.org", ".example.org" and "example.org." too. */
static char *clean_domain(char *name, struct error *error)
{
	size_t length, label = 0;

	name += *name == '*' && name[1] == '.';
	name += *name == '.';
	length = strlen(name);
	if (length && name[length - 1] == '.')
		name[--length] = '\0';
	for (size_t i = 0; i <= length; i++) {
		unsigned char byte = name[i];

		if (!isascii(byte))
			return error_null(error, "\"%.80s\": write the name in ASCII, as xn--...",
					  name);
		if (isalnum(byte) || byte == '-' || byte == '_' || is_star(name, i))
			label++;
		else if ((byte && byte != '.') || !label || label > LABEL_MAX_BYTES ||
			 length > DOMAIN_MAX_BYTES)
			return error_null(error, "\"%.80s\" is not a domain, such as example.org",
					  name);
		else
			label = 0;
	}
	return text_lower(name);
}

static int read_line(struct reader *reader, char *line, struct error *error)
{
	char *subject = strsep(&line, "="), *name = line ? conf_next_item(&line) : NULL;
	struct domain domain;

	if (!name || !*text_trim(subject))
		return error_set(error, EINVAL,
				 "expected APPLICATION = DOMAIN..., as in Twitter = x.com t.co");
	if (read_subject(reader, subject, &domain, error) < 0)
		return -EINVAL;
	for (; name; name = conf_next_item(&line)) {
		name = clean_domain(name, error);
		if (!name)
			return -EINVAL;
		if (domains_add(reader->domains, name, domain) < 0)
			return error_no_memory(error);
	}
	return 0;
}

static int read_text(struct reader *reader, const char *path, const char *text, struct error *error)
{
	CLEANUP(free) char *copy = strdup(text);
	char *rest = copy;

	if (!copy)
		return error_no_memory(error);
	reader->built_in = text == built_in_domains;
	for (int number = 1; rest; number++) {
		char *line = strsep(&rest, "\n");

		line = text_trim(strsep(&line, "#"));
		if (*line && read_line(reader, line, error) < 0)
			return error_prefix(error, EINVAL, "%s:%d", path, number);
	}
	return 0;
}

struct domains *domains_new(const struct inspector *inspector, const char *path, const char *text,
			    struct error *error)
{
	CLEANUP(domains_free) struct domains *domains = calloc(1, sizeof(*domains));
	json_auto_t *ids = json_object();
	struct reader reader = { inspector, domains, .ids = ids };

	if (!domains || !ids || !(domains->table = json_object()))
		return error_null(error, "out of memory");
	if (path && strcmp(path, DOMAINS_NONE) == 0)
		return TAKE(domains);
	if (read_text(&reader, "the built-in list of domains", built_in_domains, error) < 0 ||
	    (path && text && read_text(&reader, path, text, error) < 0))
		return NULL;
	return TAKE(domains);
}
