// SPDX-License-Identifier: BSD-2-Clause
#include "config/link_info.h"

#include <string.h>

#include "decide/htb_params.h"
#include "common/array.h"
#include "common/text.h"

#define VALUE_SIZE 128

/* In the order of reading, which lets Ingress and Egress override Bandwidth. */
enum key {
	IS_USER_AS,
	BANDWIDTH,
	INGRESS,
	EGRESS,
	MARK,
	INTERFACE,
	AS_ID,
	IP_ADDRESS,
	KEY_COUNT,
};

static const char *const key_names[KEY_COUNT] = {
	"IsUserAS", "Bandwidth", "Ingress", "Egress", "Mark", "Interface", "AS_ID", "IP-Address",
};

struct entry {
	const char *label;
	json_t *value[KEY_COUNT]; /* NULL where there is none */
	const char *spelling[KEY_COUNT], *unknown_key;
	bool limited; /* if not, the rest is unset */
	struct peer peer;
	struct selector selector; /* what all of its selectors share */
	uint32_t mark, mark_mask;
};

struct reader {
	struct peers *peers;
	json_t *by_as_id; /* the index of each peer so far */
	struct diagnostics *diagnostics;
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

struct units_text rate_text(uint64_t bps)
{
	struct units_text text = { "unlimited" };
	const char *unit = bps >= 1000000000 ? "Gbit/s" : bps >= 1000000 ? "Mbit/s" : "kbit/s";
	double scale = bps >= 1000000000 ? 1e9 : bps >= 1000000 ? 1e6 : 1e3;

	if (bps)
		snprintf(text.text, sizeof(text.text), "%.13g %s", (double)bps / scale, unit);
	return text;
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

/* A key that is nearly one of ours is a slip. Others may be for another reader of the file. */
static int take_member(struct entry *entry, const char *spelling, json_t *value,
		       struct error *error)
{
	char copy[VALUE_SIZE];

	snprintf(copy, sizeof(copy), "%s", spelling);

	struct text_suggestion near = { .word = text_trim(copy) };

	for (enum key key = 0; key < KEY_COUNT; key++) {
		if (strcasecmp(near.word, key_names[key]) != 0)
			continue;
		if (entry->value[key])
			return error_set(error, EINVAL, "%s: is given twice", key_names[key]);
		entry->value[key] = value;
		entry->spelling[key] = spelling;
		return 0;
	}
	for (enum key key = 0; key < KEY_COUNT; key++)
		text_suggest(&near, key_names[key]);
	if (near.best && near.distance <= strlen(near.best) / 4)
		return error_set(error, EINVAL, "%s: unknown key; did you mean %s?", near.word,
				 near.best);
	entry->unknown_key = spelling;
	return 0;
}

static int take_members(struct entry *entry, json_t *object, struct error *error)
{
	const char *spelling;
	json_t *value;

	if (!json_is_object(object))
		return error_set(error, EINVAL,
				 "must be an object with AS_ID, Bandwidth and IP-Address");
	json_object_foreach(object, spelling, value) {
		if (take_member(entry, spelling, value, error))
			return -EINVAL;
	}
	return 0;
}

static int parse_as_id(const json_t *value, const char *text, struct as_id *id, struct error *error)
{
	if (json_is_boolean(value) || !*text || strlen(text) >= sizeof(id->text))
		return error_set(error, EINVAL, "must be a number, or a string of 1 to %zu bytes",
				 sizeof(id->text) - 1);
	id->naming = json_is_integer(value) ? SHAPE_NAMED_BY_NUMBER : SHAPE_NAMED_BY_STRING;
	memcpy(id->text, text, strlen(text));
	return 0;
}

static int parse_scalar(struct entry *entry, enum key key, struct error *error)
{
	const json_t *value = entry->value[key];
	uint64_t *bps = entry->peer.bps;
	char buffer[VALUE_SIZE];

	if (!value || (json_is_null(value) && key != IS_USER_AS && key != AS_ID))
		return key == AS_ID ? error_set(error, EINVAL, "is missing") : 0;

	char *text = scalar_text(value, buffer, error);

	if (!text)
		return -EINVAL;
	switch (key) {
	case IS_USER_AS:
		return units_parse_bool(text, &entry->limited, error);
	case BANDWIDTH:
		return rate_parse(text, &bps[SHAPE_INGRESS], error)
			       ?: rate_parse(text, &bps[SHAPE_EGRESS], error);
	case INGRESS:
	case EGRESS:
		return rate_parse(text, &bps[key == INGRESS ? SHAPE_INGRESS : SHAPE_EGRESS], error);
	case MARK:
		return units_parse_mark(text, 1, &entry->mark, &entry->mark_mask, error);
	case INTERFACE:
		snprintf(entry->selector.interface, IF_NAMESIZE, "%s", text);
		return *text ? link_check_name(text, error) : 0;
	default:
		return parse_as_id(value, text, &entry->peer.id, error);
	}
}

static size_t count_addresses(const json_t *value)
{
	if (json_is_array(value))
		return json_array_size(value);
	return json_is_string(value) ? json_string_length(value) > 0
				     : value && !json_is_null(value);
}

static int parse_entry(struct entry *entry, struct diagnostics *diagnostics, struct error *error)
{
	json_t *const *value = entry->value;
	bool has_addresses = count_addresses(value[IP_ADDRESS]);

	for (enum key key = 0; key < IP_ADDRESS; key++) {
		if (parse_scalar(entry, key, error))
			return error_prefix(error, EINVAL, "%s", key_names[key]);
		if (!entry->limited)
			return 0;
	}
	if (!value[BANDWIDTH] && !value[INGRESS] && !value[EGRESS])
		return error_set(error, EINVAL, "Bandwidth: is missing");
	if (!value[IP_ADDRESS] && !entry->mark)
		return error_set(error, EINVAL, "IP-Address: is missing");
	if (has_addresses && entry->mark)
		return error_set(error, EINVAL,
				 "Mark: cannot stand with IP-Address; write two entries");
	if (entry->unknown_key)
		diagnostics_warn(diagnostics, "entry \"%s\": ignoring the key \"%s\"", entry->label,
				 entry->unknown_key);
	entry->limited = has_addresses || entry->mark;
	if (!entry->limited)
		diagnostics_warn(diagnostics,
				 "entry \"%s\": skipping AS %s, which has no IP-Address",
				 entry->label, entry->peer.id.text);
	return 0;
}

/* Leads the entry's selectors to its peer, which it adds if that is new. */
static int add_peer(const struct reader *reader, struct entry *entry, struct error *error)
{
	struct peers *peers = reader->peers;
	const struct peer *peer = &entry->peer;
	const json_t *known = json_object_get(reader->by_as_id, peer->id.text);
	uint32_t index = known ? (size_t)json_integer_value(known) : peers->count;

	entry->selector.peer = index;
	if (known && memcmp(peers->items[index].bps, peer->bps, sizeof(peer->bps)) != 0)
		diagnostics_warn(
			reader->diagnostics,
			"entry \"%s\": AS %s is listed twice with different rates; its addresses share the first entry's",
			entry->label, peer->id.text);
	if (known)
		return 0;
	if (index == PEERS_MAX)
		return error_set(error, E2BIG, "too many peers: the limit is %d", PEERS_MAX);
	if (json_object_set_new_nocheck(reader->by_as_id, peer->id.text, json_integer(index)))
		return error_no_memory(error);
	peers->items[peers->count++] = *peer;
	return 0;
}

static int add_selector(struct peers *peers, struct selector selector, struct error *error)
{
	if (peers->selector_count == PEERS_MAX_SELECTORS)
		return error_set(error, E2BIG, "too many addresses: the limit is %d",
				 PEERS_MAX_SELECTORS);
	selector.position = peers->selector_count;
	if (!array_append(&peers->selectors, &peers->selector_count, sizeof(selector)))
		return error_no_memory(error);
	peers->selectors[selector.position] = selector;
	return 0;
}

static int add_mark(struct peers *peers, struct entry *entry, struct error *error)
{
	if (peers->mark_mask && peers->mark_mask != entry->mark_mask)
		return error_set(error, EINVAL,
				 "Mark: all marks need one mask, and an earlier one has %#x",
				 peers->mark_mask);
	peers->mark_mask = entry->mark_mask;
	entry->selector.key = match_of_mark(entry->mark);
	return add_selector(peers, entry->selector, error);
}

static int add_address(struct peers *peers, struct selector selector, const json_t *value,
		       struct error *error)
{
	char buffer[VALUE_SIZE], zone[IF_NAMESIZE];
	const char *text = scalar_text(value, buffer, error);

	if (!text || match_parse(text, &selector.key, zone, error))
		return error_prefix(error, EINVAL, "IP-Address");
	if (*zone && *selector.interface && strcmp(zone, selector.interface) != 0)
		return error_set(error, EINVAL, "IP-Address: \"%s\" contradicts Interface \"%s\"",
				 text, selector.interface);
	if (*zone)
		memcpy(selector.interface, zone, IF_NAMESIZE);
	return add_selector(peers, selector, error);
}

static int add_entry(const struct reader *reader, const char *label, json_t *object,
		     struct error *error)
{
	struct entry entry = { .label = label, .limited = true };
	int status = take_members(&entry, object, error)
			     ?: parse_entry(&entry, reader->diagnostics, error);
	const json_t *addresses = entry.value[IP_ADDRESS];

	if (status || !entry.limited)
		return status;
	status = add_peer(reader, &entry, error);
	for (size_t i = 0; i < count_addresses(addresses) && !status; i++)
		status = add_address(reader->peers, entry.selector,
				     json_array_get(addresses, i) ?: addresses, error);
	return status || !entry.mark ? status : add_mark(reader->peers, &entry, error);
}

static int compare_meaning(const void *left, const void *right)
{
	const struct selector *a = left, *b = right;

	return match_compare(&a->key, &b->key) ?: strcmp(a->interface, b->interface);
}

static int compare_selectors(const void *left, const void *right)
{
	const struct selector *a = left, *b = right;

	return compare_meaning(a, b) ?: (int)a->position - (int)b->position;
}

static void keep_last_of_each(struct peers *peers, struct diagnostics *diagnostics)
{
	struct selector *all = peers->selectors;
	size_t kept = 0;

	if (!all)
		return;
	qsort(all, peers->selector_count, sizeof(*all), compare_selectors);
	for (size_t i = 0; i < peers->selector_count; i++) {
		if (i + 1 == peers->selector_count || compare_meaning(&all[i], &all[i + 1]))
			all[kept++] = all[i];
		else
			diagnostics_warn(
				diagnostics,
				"%s is listed twice, for AS %s and AS %s; the last entry wins",
				match_text(&all[i].key).text, peers->items[all[i].peer].id.text,
				peers->items[all[i + 1].peer].id.text);
	}
	peers->selector_count = kept;
}

json_t *peers_read_json(const char *path, struct diagnostics *diagnostics, struct error *error)
{
	struct error duplicate = {};
	json_t *root = json_read_file(path, PEERS_FILE_MAX_BYTES, &duplicate, error);

	if (*duplicate.text)
		diagnostics_warn(diagnostics, "%s", duplicate.text);
	return root;
}

void peers_set_rate(json_t *root, const char *as_id, uint64_t bps)
{
	const char *label;
	json_t *object;

	json_object_foreach(root, label, object) {
		struct entry entry = {};
		struct error ignored;

		if (take_members(&entry, object, &ignored) ||
		    parse_scalar(&entry, AS_ID, &ignored) || strcmp(entry.peer.id.text, as_id) != 0)
			continue;
		json_object_set_new(object, entry.spelling[BANDWIDTH] ?: key_names[BANDWIDTH],
				    rate_to_json(bps));
		for (enum key key = INGRESS; key <= EGRESS; key++)
			if (entry.spelling[key])
				json_object_del(object, entry.spelling[key]);
	}
}

int peers_parse(const char *path, json_t *root, struct peers *peers,
		struct diagnostics *diagnostics, struct error *error)
{
	json_auto_t *by_as_id = json_object();
	const struct reader reader = { peers, by_as_id, diagnostics };
	const char *label;
	json_t *object;

	*peers = (struct peers){ 0 };
	if (!json_is_object(root))
		return error_set(
			error, EINVAL,
			"%s: must be an object of entries, as in {\"1\": {\"AS_ID\": 1, ...}}",
			path);
	peers->items = calloc(MIN(json_object_size(root), PEERS_MAX) + 1, sizeof(*peers->items));
	if (!by_as_id || !peers->items)
		return error_no_memory(error);
	json_object_foreach(root, label, object) {
		if (add_entry(&reader, label, object, error))
			return error_prefix(error, EINVAL, "%s: entry \"%.100s\"", path, label);
	}
	keep_last_of_each(peers, diagnostics);
	return 0;
}

int peers_load(const char *path, struct peers *peers, struct diagnostics *diagnostics,
	       struct error *error)
{
	json_auto_t *root = peers_read_json(path, diagnostics, error);

	*peers = (struct peers){ 0 };
	return root ? peers_parse(path, root, peers, diagnostics, error) : -EINVAL;
}

void peers_free(struct peers *peers)
{
	free(peers->items);
	free(peers->selectors);
	*peers = (struct peers){ 0 };
}

const struct selector *peers_find_selector(const struct peers *peers, const struct shape_key *key)
{
	return bsearch(&(struct selector){ .key = *key }, peers->selectors, peers->selector_count,
		       sizeof(*peers->selectors), compare_meaning);
}

const struct peer *peers_find(const struct peers *peers, const char *as_id)
{
	for (size_t i = 0; i < peers->count; i++)
		if (strcmp(peers->items[i].id.text, as_id) == 0)
			return &peers->items[i];
	return NULL;
}
