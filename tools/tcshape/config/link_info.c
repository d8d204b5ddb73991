// SPDX-License-Identifier: BSD-2-Clause
#include "config/link_info.h"

#include <string.h>

#include "decide/htb_params.h"
#include "common/text.h"
#include "common/config/units.h"

#define VALUE_SIZE 128

enum field {
	AS_ID,
	IS_USER_AS,
	BANDWIDTH,
	INGRESS,
	EGRESS,
	IP_ADDRESS,
	MARK,
	INTERFACE,
	FIELD_COUNT,
};

static const char *const field_names[FIELD_COUNT] = {
	"AS_ID", "IsUserAS", "Bandwidth", "Ingress", "Egress", "IP-Address", "Mark", "Interface",
};

/* An entry's members: NULL where there is none. */
struct fields {
	json_t *value[FIELD_COUNT];
	const char *key[FIELD_COUNT]; /* as it is spelled */
	const char *unknown;
};

int rate_parse(const char *text, uint64_t *bps, struct error *error)
{
	if (units_parse_rate(text, 1000, bps, error))
		return -EINVAL;
	/* A tiny rate must not round to 0, which means the default. */
	bool zero = !strpbrk(text, "123456789");

	if (!zero && (*bps < HTB_PARAMS_MIN_BPS || *bps > HTB_PARAMS_MAX_BPS))
		return error_set(error, EINVAL, "\"%s\" is not from %s to %s", text,
				 units_rate(HTB_PARAMS_MIN_BPS).text,
				 units_rate(HTB_PARAMS_MAX_BPS).text);
	*bps -= *bps % 8; /* the kernel counts bytes a second */
	return 0;
}

json_t *rate_to_json(uint64_t bps)
{
	return bps % 1000 ? json_real((double)bps / 1000) : json_integer((json_int_t)(bps / 1000));
}

static bool is_set(const json_t *value)
{
	return value && !json_is_null(value);
}

/* The text of a string, number or boolean, without the spaces around it. NULL for anything else. */
static char *scalar_text(const json_t *value, char text[VALUE_SIZE], struct error *error)
{
	if (json_is_string(value) && json_string_length(value) < VALUE_SIZE) {
		snprintf(text, VALUE_SIZE, "%s", json_string_value(value));
	} else if (json_is_integer(value)) {
		snprintf(text, VALUE_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	} else if (json_is_real(value)) {
		snprintf(text, VALUE_SIZE, "%.17g", json_real_value(value));
	} else if (json_is_boolean(value)) {
		snprintf(text, VALUE_SIZE, "%s", json_is_true(value) ? "true" : "false");
	} else {
		error_format(error, "%s",
			     json_is_string(value) ? "is too long"
			     : json_is_null(value) ? "cannot be null"
						   : "must be a single value");
		return NULL;
	}
	return text_trim(text);
}

int rate_from_json(const json_t *value, uint64_t *bps, struct error *error)
{
	char buffer[VALUE_SIZE];
	const char *text = scalar_text(value, buffer, error);

	return text ? rate_parse(text, bps, error) : -EINVAL;
}

static int find_field(const char *name)
{
	for (int field = 0; field < FIELD_COUNT; field++)
		if (strcasecmp(name, field_names[field]) == 0)
			return field;
	return -1;
}

/* A key that is nearly one of ours is a slip. Others may be for another reader of the file. */
static int check_unknown_key(const char *name, struct error *error)
{
	struct text_suggestion suggestion = { .word = name };

	for (int field = 0; field < FIELD_COUNT; field++)
		text_suggest(&suggestion, field_names[field]);
	if (suggestion.best && suggestion.distance <= strlen(suggestion.best) / 4)
		return error_set(error, EINVAL, "%s: unknown key; did you mean %s?", name,
				 suggestion.best);
	return 0;
}

static int collect_fields(json_t *object, struct fields *fields, struct error *error)
{
	const char *key;
	json_t *value;

	*fields = (struct fields){ 0 };
	if (!json_is_object(object))
		return error_set(error, EINVAL,
				 "must be an object with AS_ID, Bandwidth and IP-Address");
	json_object_foreach(object, key, value) {
		char copy[VALUE_SIZE];

		snprintf(copy, sizeof(copy), "%s", key);

		const char *name = text_trim(copy);
		int field = find_field(name);

		if (field < 0) {
			if (check_unknown_key(name, error))
				return -EINVAL;
			fields->unknown = key;
		} else if (fields->value[field]) {
			return error_set(error, EINVAL, "%s: is given twice", field_names[field]);
		} else {
			fields->value[field] = value;
			fields->key[field] = key;
		}
	}
	return 0;
}

static int parse_as_id(const json_t *value, struct as_id *id, struct error *error)
{
	char buffer[VALUE_SIZE];

	if (!value)
		return error_set(error, EINVAL, "is missing");

	const char *text = scalar_text(value, buffer, error);

	if (!text)
		return -EINVAL;
	if (json_is_boolean(value) || !*text || strlen(text) >= sizeof(id->text))
		return error_set(error, EINVAL, "must be a number, or a string of 1 to %zu bytes",
				 sizeof(id->text) - 1);
	*id = (struct as_id){
		.naming = json_is_integer(value) ? SHAPE_NAMED_BY_NUMBER : SHAPE_NAMED_BY_STRING,
	};
	memcpy(id->text, text, strlen(text));
	return 0;
}

static int parse_field(enum field field, char *text, struct entry *entry, struct error *error)
{
	switch (field) {
	case IS_USER_AS:
		return units_parse_bool(text, &entry->limited, error);
	case BANDWIDTH:
		if (rate_parse(text, &entry->bps[SHAPE_INGRESS], error))
			return -EINVAL;
		entry->bps[SHAPE_EGRESS] = entry->bps[SHAPE_INGRESS];
		return 0;
	case INGRESS:
		return rate_parse(text, &entry->bps[SHAPE_INGRESS], error);
	case EGRESS:
		return rate_parse(text, &entry->bps[SHAPE_EGRESS], error);
	case MARK:
		return units_parse_mark(text, 1, &entry->mark, &entry->mark_mask, error);
	case INTERFACE:
		if (*text && link_check_name(text, error))
			return -EINVAL;
		memcpy(entry->interface, text, strlen(text));
		return 0;
	default:
		return 0;
	}
}

/* Reads the fields that hold one value, in an order that lets Ingress override Bandwidth. */
static int parse_scalars(const struct fields *fields, struct entry *entry, struct error *error)
{
	static const enum field order[] = {
		IS_USER_AS, BANDWIDTH, INGRESS, EGRESS, MARK, INTERFACE
	};

	for (size_t i = 0; i < ARRAY_SIZE(order) && entry->limited; i++) {
		const json_t *value = fields->value[order[i]];
		char buffer[VALUE_SIZE];

		if (order[i] == IS_USER_AS ? !value : !is_set(value))
			continue;

		char *text = scalar_text(value, buffer, error);

		if (!text || parse_field(order[i], text, entry, error))
			return error_prefix(error, EINVAL, "%s", field_names[order[i]]);
	}
	return 0;
}

static bool has_addresses(const json_t *value)
{
	if (json_is_array(value))
		return json_array_size(value);
	return json_is_string(value) ? json_string_length(value) : is_set(value);
}

int entry_parse(json_t *object, const char *label, struct entry *entry,
		struct diagnostics *diagnostics, struct error *error)
{
	struct fields fields;
	json_t *const *value = fields.value;

	*entry = (struct entry){ .limited = true };
	if (collect_fields(object, &fields, error) || parse_scalars(&fields, entry, error))
		return -EINVAL;
	if (!entry->limited)
		return 0;
	if (parse_as_id(value[AS_ID], &entry->id, error))
		return error_prefix(error, EINVAL, "AS_ID");
	if (!value[BANDWIDTH] && !value[INGRESS] && !value[EGRESS])
		return error_set(error, EINVAL, "Bandwidth: is missing");
	if (!value[IP_ADDRESS] && !entry->mark)
		return error_set(error, EINVAL, "IP-Address: is missing");
	if (has_addresses(value[IP_ADDRESS]))
		entry->addresses = value[IP_ADDRESS];
	if (entry->addresses && entry->mark)
		return error_set(error, EINVAL,
				 "Mark: cannot stand with IP-Address; write two entries");
	if (fields.unknown)
		diagnostics_warn(diagnostics, "entry \"%s\": ignoring the key \"%s\"", label,
				 fields.unknown);
	if (!entry->addresses && !entry->mark) {
		diagnostics_warn(diagnostics,
				 "entry \"%s\": skipping AS %s, which has no IP-Address", label,
				 entry->id.text);
		entry->limited = false;
	}
	return 0;
}

size_t entry_address_count(const struct entry *entry)
{
	return json_is_array(entry->addresses) ? json_array_size(entry->addresses)
					       : entry->addresses != NULL;
}

int entry_address(const struct entry *entry, size_t index, struct shape_key *key,
		  char interface[IF_NAMESIZE], struct error *error)
{
	const json_t *value = entry->addresses;
	char buffer[VALUE_SIZE];

	if (json_is_array(value))
		value = json_array_get(value, index);

	const char *text = scalar_text(value, buffer, error);

	if (!text || match_parse(text, key, interface, error))
		return error_prefix(error, EINVAL, "IP-Address");
	if (!interface[0])
		memcpy(interface, entry->interface, IF_NAMESIZE);
	else if (entry->interface[0] && strcmp(interface, entry->interface) != 0)
		return error_set(error, EINVAL, "IP-Address: \"%s\" contradicts Interface \"%s\"",
				 text, entry->interface);
	return 0;
}

void entry_set_rate(json_t *object, const char *as_id, uint64_t bps)
{
	struct fields fields;
	struct error ignored;
	struct as_id id;

	if (collect_fields(object, &fields, &ignored) ||
	    parse_as_id(fields.value[AS_ID], &id, &ignored) || strcmp(id.text, as_id) != 0)
		return;
	json_object_set_new(object, fields.key[BANDWIDTH] ?: field_names[BANDWIDTH],
			    rate_to_json(bps));
	for (enum field field = INGRESS; field <= EGRESS; field++)
		if (fields.key[field])
			json_object_del(object, fields.key[field]);
}
