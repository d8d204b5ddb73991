// SPDX-License-Identifier: BSD-2-Clause
#include "config/edits.h"

#include "common/array.h"
#include "common/text.h"

static struct line_text service_key(const struct service_config *service)
{
	struct line_text key = {};

	text_append(key.text, sizeof(key.text), "%s", service->name);
	text_lower(key.text);
	return key;
}

/* A removed line may have the same address. */
static struct line_text weight_key(const struct backend_config *resolved)
{
	struct line_text key = backend_name(resolved);

	text_append(key.text, sizeof(key.text), " from DNS");
	return key;
}

static int set(json_t *object, const char *key, json_t *value)
{
	return json_object_set_new_nocheck(object, key, value) ? -ENOMEM : 0;
}

json_t *edits_of(const json_t *edits, const struct service_config *service)
{
	return json_object_get(edits, service_key(service).text);
}

int edits_replace(json_t *edits, const struct service_config *service, json_t *own)
{
	if (json_object_size(own))
		return set(edits, service_key(service).text, own);
	json_object_del(edits, service_key(service).text);
	json_decref(own);
	return 0;
}

int edits_set_line(json_t *own, const struct service_config *service,
		   const struct backend_config *line, bool present)
{
	struct line_text name = backend_name(line), file = {};
	struct line_text wanted = present ? backend_line(line) : file;

	ARRAY_FOREACH(written, service->lines, service->line_count) {
		if (strcmp(backend_name(written).text, name.text) == 0)
			file = backend_line(written);
	}
	if (strcmp(file.text, wanted.text) != 0)
		return set(own, name.text,
			   json_pack("{s:s, s:s, s:s}", "backend", name.text, "file", file.text,
				     "line", wanted.text));
	json_object_del(own, name.text);
	return 0;
}

int edits_set_weight(json_t *own, const struct backend_config *resolved, uint32_t weight)
{
	return set(own, weight_key(resolved).text,
		   json_pack("{s:s, s:i}", "backend", backend_name(resolved).text, "weight",
			     (int)weight));
}

/* A line that no longer fits the service gives -EINVAL. */
static int add_edited(const struct service_config *service, const json_t *edit,
		      struct backend_list *lines)
{
	CLEANUP(free) char *text = strdup(json_get_text(edit, "line"));
	CLEAR(backend_clear) struct backend_config line = {};
	struct error ignored;

	if (!text)
		return -ENOMEM;
	if (!*text)
		return 0;
	if (backend_parse(text, &line, &ignored) < 0 ||
	    backend_fit(service, &line, lines, &ignored) < 0)
		return -EINVAL;
	return backend_list_add(lines, &line) ? 0 : -ENOMEM;
}

static int apply_to_written(const json_t *own, const struct service_config *service,
			    const struct backend_config *written, struct backend_list *lines,
			    json_t *kept)
{
	json_t *edit = own ? json_object_get(own, backend_name(written).text) : NULL;
	int result = edit && strcmp(json_get_text(edit, "file"), backend_line(written).text) == 0
			     ? add_edited(service, edit, lines)
			     : -EINVAL;

	if (result == -EINVAL)
		return backend_list_add(lines, written) ? 0 : -ENOMEM;
	return result ?: set(kept, backend_name(written).text, json_incref(edit));
}

int edits_apply_lines(const json_t *own, const struct service_config *service,
		      struct backend_list *lines, json_t *kept)
{
	const char *key;
	json_t *edit;

	ARRAY_FOREACH(written, service->lines, service->line_count) {
		if (apply_to_written(own, service, written, lines, kept) < 0)
			return -ENOMEM;
	}
	json_object_foreach((json_t *)own, key, edit) {
		if (*json_get_text(edit, "file") || !*json_get_text(edit, "line"))
			continue;

		int result = add_edited(service, edit, lines) ?: set(kept, key, json_incref(edit));

		if (result == -ENOMEM)
			return result;
	}
	return 0;
}

int edits_apply_weight(const json_t *own, struct backend_config *resolved, json_t *kept)
{
	json_t *edit = own ? json_object_get(own, weight_key(resolved).text) : NULL;

	if (!edit)
		return 0;
	resolved->weight = MIN(json_get_uint(edit, "weight"), CONFIG_WEIGHT_MAX);
	return set(kept, weight_key(resolved).text, json_incref(edit));
}
