// SPDX-License-Identifier: BSD-2-Clause
#include "common/report/metrics.h"

#include "common/array.h"
#include "common/text.h"

#include <string.h>

struct metrics_family {
	const char *name;
	struct evbuffer *text;
};

/* Starts the family if it is new. NULL without memory. */
static struct evbuffer *find_family(struct metrics *metrics, const struct field *field)
{
	for (size_t i = 0; i < metrics->family_count; i++) {
		if (strcmp(metrics->families[i].name, field->metric) == 0)
			return metrics->families[i].text;
	}

	bool counts = strcmp(strrchr(field->metric, '_') ?: "", "_total") == 0;
	struct metrics_family *family =
		array_append(&metrics->families, &metrics->family_count, sizeof(*family));

	if (!family)
		return NULL;
	*family = (struct metrics_family){ field->metric, evbuffer_new() };
	if (family->text)
		evbuffer_add_printf(family->text,
				    "# HELP vnfkit_%s_%s %s\n# TYPE vnfkit_%s_%s %s\n",
				    metrics->program, field->metric, field->help, metrics->program,
				    field->metric, counts ? "counter" : "gauge");
	return family->text;
}

/*
 * The labels with one more, for the caller to free. A byte that a terminal would obey, or that is
 * not UTF-8, is spelled out, so names stay distinct.
 */
static char *with_label(const char *labels, const char *name, const char *value)
{
	char *text = malloc(strlen(labels) + strlen(name) + 5 * strlen(value) + sizeof(",=\"\""));

	if (!text)
		return NULL;

	char *end = text + sprintf(text, "%s%s%s=\"", labels, *labels ? "," : "", name);

	for (const char *at = value; *at; at++) {
		size_t plain = MIN(strcspn(at, "\\\""), text_span_printable(at));

		end = mempcpy(end, at, plain);
		at += plain;
		if (!*at)
			break;
		if (strchr("\\\"\n", *at))
			end += sprintf(end, "\\%c", *at == '\n' ? 'n' : *at);
		else
			end += sprintf(end, "\\\\x%02x", (unsigned char)*at);
	}
	memcpy(end, "\"", 2);
	return text;
}

static char *with_field(const char *labels, const struct field *field, const json_t *object)
{
	CLEANUP(free) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	(field->format ?: field_plain)(out, json_object_get(object, field->key), object);
	return fclose(out) == 0 ? with_label(labels, field->label, text) : NULL;
}

/* `name` is the value of the field's own label, or NULL. */
static void add_sample(const struct metrics *metrics, struct evbuffer *out,
		       const struct field *field, const char *labels, const char *name,
		       double value)
{
	CLEANUP(free) char *more = name ? with_label(labels, field->label, name) : NULL;

	labels = name ? more : labels;
	if (!labels || (field->omit_zero && value == 0))
		return;
	/* Sixteen digits keep a counter exact, but would show the rounding of a product. */
	evbuffer_add_printf(out, *labels ? "vnfkit_%s_%s{%s} %.*g\n" : "vnfkit_%s_%s%s %.*g\n",
			    metrics->program, field->metric, labels, field->scale ? 15 : 16,
			    value * (field->scale ?: 1));
}

static void add_samples(struct metrics *metrics, const struct field *field, const char *labels,
			const json_t *value)
{
	struct evbuffer *out = find_family(metrics, field);
	const json_t *member;
	const char *name;

	if (!out || !value)
		return;
	if (field->presence)
		add_sample(metrics, out, field, labels, NULL, !json_is_null(value));
	else if (json_is_string(value))
		add_sample(metrics, out, field, labels, json_string_value(value), 1);
	else if (json_is_number(value) || json_is_boolean(value))
		add_sample(metrics, out, field, labels, field->label_value,
			   json_is_true(value) ? 1 : json_number_value(value));
	json_object_foreach((json_t *)value, name, member)
		add_sample(metrics, out, field, labels, name, json_number_value(member));
}

static void add_object(struct metrics *metrics, const struct field *fields, const char *labels,
		       const json_t *object)
{
	CLEANUP(free) char *own = NULL;

	for (const struct field *field = fields; labels && (field->key || field->fields); field++) {
		const json_t *value = field->key ? json_object_get(object, field->key) : object;

		if (field->required && json_is_null(value))
			object = NULL;
		if (field->metric) {
			add_samples(metrics, field, labels, value);
		} else if (field->fields) {
			const char *label = field->key ? field->label : NULL;
			CLEANUP(free)
			char *more = label ? with_label(labels, label, field->key) : NULL;

			for (size_t i = 0; i < MAX(json_array_size(value), 1); i++)
				add_object(metrics, field->fields, label ? more : labels,
					   json_is_array(value) ? json_array_get(value, i) : value);
		} else if (field->label) {
			CLEANUP(free) UNUSED char *before = own;

			labels = own = with_field(labels, field, object);
		}
	}
}

void metrics_add(struct metrics *metrics, const struct field *fields, const json_t *object)
{
	add_object(metrics, fields, "", object);
}

void metrics_finish(struct metrics *metrics, struct evbuffer *out)
{
	for (size_t i = 0; i < metrics->family_count; i++) {
		if (!metrics->families[i].text)
			continue;
		evbuffer_add_buffer(out, metrics->families[i].text);
		evbuffer_free(metrics->families[i].text);
	}
	free(metrics->families);
}
