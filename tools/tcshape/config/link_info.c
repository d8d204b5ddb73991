// SPDX-License-Identifier: BSD-2-Clause
#include "config/link_info.h"

#include <string.h>

#include "config/hierarchy.h"
#include "config/libreqos.h"
#include "common/array.h"
#include "common/text.h"

#define VALUE_SIZE 128
#define OVERHEAD_MIN_BYTES (-64)
#define OVERHEAD_MAX_BYTES 256

/* In the order of reading, which lets Ingress and Egress override Bandwidth. */
enum key {
	IS_USER_AS,
	BANDWIDTH,
	INGRESS,
	EGRESS,
	MARK,
	INTERFACE,
	PARENT,
	OVERHEAD,
	AS_ID,
	/* These need not be single values. */
	IP_ADDRESS,
	MINIMUM,
	MARKS,
	KEY_COUNT,
};

static const char *const key_names[KEY_COUNT] = {
	"IsUserAS", "Bandwidth", "Ingress", "Egress",	  "Mark",    "Interface",
	"Parent",   "Overhead",	 "AS_ID",   "IP-Address", "Minimum", "Marks",
};

struct entry {
	const char *label;
	json_t *value[KEY_COUNT]; /* NULL where there is none */
	const char *spelling[KEY_COUNT];
	json_t *object;
	bool limited; /* if not, the rest is unset */
	struct peer peer;
	struct selector selector; /* what all of its selectors share */
	uint32_t mark, mark_mask;
};

struct reader {
	struct peers *peers;
	json_t *by_as_id; /* the index of each peer so far */
	json_t *parents;  /* has each AS_ID that is named as a Parent */
	struct diagnostics *diagnostics;
};

int rate_parse(const char *text, uint64_t *bps, struct error *error)
{
	if (units_parse_rate(text, 1000, bps, error))
		return -EINVAL;
	/* A tiny rate must not round to 0, which means the default. */
	bool zero = !strpbrk(text, "123456789");

	if (!zero && (*bps < RATE_MIN_BPS || *bps > RATE_MAX_BPS))
		return error_set(error, EINVAL, "\"%s\" is not from %s to %s", text,
				 units_rate(RATE_MIN_BPS).text, units_rate(RATE_MAX_BPS).text);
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
	return 0;
}

static int take_members(struct entry *entry, json_t *object, struct error *error)
{
	const char *spelling;
	json_t *value;

	if (!json_is_object(object))
		return error_set(error, EINVAL,
				 "must be an object with AS_ID, Bandwidth and IP-Address");
	entry->object = object;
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

static int parse_overhead(const char *text, struct peer *peer, struct error *error)
{
	char *end;
	long bytes = strtol(text, &end, 10);

	if (*end || end == text || bytes < OVERHEAD_MIN_BYTES || bytes > OVERHEAD_MAX_BYTES)
		return error_set(error, EINVAL, "\"%s\" is not a number of bytes from %d to %d",
				 text, OVERHEAD_MIN_BYTES, OVERHEAD_MAX_BYTES);
	peer->overhead_bytes = (int32_t)bytes;
	peer->has_overhead = true;
	return 0;
}

/* One rate, or an object with Ingress and Egress. */
static int parse_minimum(json_t *value, uint64_t bps[SHAPE_DIRECTIONS], struct error *error)
{
	size_t found = 0;

	for (int way = 0; way < SHAPE_DIRECTIONS; way++) {
		const json_t *rate = json_is_object(value)
					     ? json_member(value, key_names[INGRESS + way])
					     : value;

		found += rate != NULL;
		if (rate && !json_is_null(rate) && rate_from_json(rate, &bps[way], error))
			return -EINVAL;
	}
	if (json_object_size(value) > found)
		return error_set(error, EINVAL, "must be a rate, or have only Ingress and Egress");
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
	case PARENT:
		return *text ? parse_as_id(value, text, &entry->peer.parent_id, error) : 0;
	case OVERHEAD:
		return parse_overhead(text, &entry->peer, error);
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

static void warn_of_unknown_keys(const struct entry *entry, struct diagnostics *diagnostics)
{
	const char *spelling;
	json_t *value;

	json_object_foreach(entry->object, spelling, value) {
		bool known = false;

		for (enum key key = 0; key < KEY_COUNT; key++)
			known |= entry->spelling[key] == spelling;
		if (!known)
			diagnostics_warn_of(diagnostics, spelling,
					    "entry \"%s\": ignoring the key \"%s\"", entry->label,
					    spelling);
	}
}

static int parse_entry(const struct reader *reader, struct entry *entry, struct error *error)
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

	bool is_parent = json_object_get(reader->parents, entry->peer.id.text);
	bool has_parent = *entry->peer.parent_id.text;

	if (!value[IP_ADDRESS] && !entry->mark && !is_parent && !has_parent)
		return error_set(
			error, EINVAL,
			"IP-Address: is missing, and no entry has this one for its Parent");
	if (has_addresses && entry->mark)
		return error_set(
			error, EINVAL,
			"Mark: cannot stand with IP-Address; write two entries, or use Marks");
	if (entry->mark && (has_parent || is_parent))
		return error_set(error, EINVAL, "Mark: cannot be in a tree; give its peers Marks");
	if (json_object_size(value[MARKS]) && (entry->mark || (is_parent && !has_addresses)))
		return error_set(error, EINVAL, "Marks: needs an IP-Address");
	if (parse_minimum(value[MINIMUM], entry->peer.minimum_bps, error))
		return error_prefix(error, EINVAL, "Minimum");
	warn_of_unknown_keys(entry, reader->diagnostics);
	entry->peer.has_selector = has_addresses || entry->mark;
	entry->limited = entry->peer.has_selector || is_parent;
	if (!entry->limited)
		diagnostics_warn(reader->diagnostics,
				 "entry \"%s\": skipping AS %s, which has no IP-Address",
				 entry->label, entry->peer.id.text);
	return 0;
}

static bool terms_differ(const struct peer *a, const struct peer *b)
{
	return memcmp(a->bps, b->bps, sizeof(a->bps)) != 0 ||
	       memcmp(a->minimum_bps, b->minimum_bps, sizeof(a->minimum_bps)) != 0 ||
	       strcmp(a->parent_id.text, b->parent_id.text) != 0 ||
	       a->overhead_bytes != b->overhead_bytes;
}

/* Leads the entry's selectors to its peer, which it adds if that is new. */
static int add_peer(const struct reader *reader, struct entry *entry, struct error *error)
{
	struct peers *peers = reader->peers;
	const struct peer *peer = &entry->peer;
	const json_t *known = json_object_get(reader->by_as_id, peer->id.text);
	uint32_t index = known ? (size_t)json_integer_value(known) : peers->count;

	entry->selector.peer = index;
	if (known && terms_differ(&peers->items[index], peer))
		diagnostics_warn(
			reader->diagnostics,
			"entry \"%s\": AS %s is listed twice with different rates or parents; its addresses share the first entry's",
			entry->label, peer->id.text);
	if (known) {
		peers->items[index].has_selector |= peer->has_selector;
		return 0;
	}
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

static int take_mask(struct peers *peers, uint32_t mask, struct error *error)
{
	if (peers->mark_mask && peers->mark_mask != mask)
		return error_set(error, EINVAL,
				 "all marks need one mask, and an earlier one has %#x",
				 peers->mark_mask);
	peers->mark_mask = mask;
	return 0;
}

static int add_mark(struct peers *peers, struct entry *entry, struct error *error)
{
	if (take_mask(peers, entry->mark_mask, error))
		return error_prefix(error, EINVAL, "Mark");
	entry->selector.key = match_of_mark(entry->mark);
	return add_selector(peers, entry->selector, error);
}

static int add_own_mark(struct peers *peers, uint32_t peer, const char *key, const json_t *rate,
			struct error *error)
{
	struct peer_mark own = { .peer = peer };
	char text[VALUE_SIZE];
	uint32_t mask;

	snprintf(text, sizeof(text), "%s", key);
	if (units_parse_mark(text_trim(text), 1, &own.mark, &mask, error) ||
	    take_mask(peers, mask, error) || rate_from_json(rate, &own.bps, error))
		return -EINVAL;
	if (!own.bps)
		return error_set(error, EINVAL,
				 "a rate cannot be 0; for no limit, leave the mark out");
	if (peers->mark_count == PEERS_MAX_SELECTORS)
		return error_set(error, E2BIG, "too many: the limit is %d", PEERS_MAX_SELECTORS);
	if (!array_append(&peers->marks, &peers->mark_count, sizeof(own)))
		return error_no_memory(error);
	peers->marks[peers->mark_count - 1] = own;
	return 0;
}

static int add_own_marks(struct peers *peers, const struct entry *entry, struct error *error)
{
	json_t *marks = entry->value[MARKS], *rate;
	const char *key;

	if (marks && !json_is_null(marks) && !json_is_object(marks))
		return error_set(error, EINVAL,
				 "Marks: must be an object, as in {\"0x100/0xf00\": \"3mbit\"}");
	json_object_foreach(marks, key, rate) {
		if (add_own_mark(peers, entry->selector.peer, key, rate, error))
			return error_prefix(error, EINVAL, "Marks: %.40s", key);
	}
	return 0;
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
	int status = take_members(&entry, object, error) ?: parse_entry(reader, &entry, error);
	const json_t *addresses = entry.value[IP_ADDRESS];

	if (status || !entry.limited)
		return status;
	status = add_peer(reader, &entry, error) ?: add_own_marks(reader->peers, &entry, error);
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

static int compare_marks(const void *left, const void *right)
{
	const struct peer_mark *a = left, *b = right;

	if (a->peer != b->peer)
		return a->peer < b->peer ? -1 : 1;
	return (a->mark > b->mark) - (a->mark < b->mark);
}

/* The entries of one peer may each repeat its Marks. */
static int merge_marks(struct peers *peers, struct error *error)
{
	struct peer_mark *all = peers->marks;
	size_t kept = 0;

	if (!all)
		return 0;
	qsort(all, peers->mark_count, sizeof(*all), compare_marks);
	for (size_t i = 0; i < peers->mark_count; i++) {
		if (!kept || compare_marks(&all[kept - 1], &all[i]))
			all[kept++] = all[i];
		else if (all[kept - 1].bps != all[i].bps)
			return error_set(error, EINVAL, "AS %s: Marks: %#x has two rates",
					 peers->items[all[i].peer].id.text, all[i].mark);
	}
	peers->mark_count = kept;
	return 0;
}

/* A parent may come after its children, and needs no address. */
static json_t *collect_parents(json_t *root)
{
	json_t *parents = json_object(), *object;
	char buffer[VALUE_SIZE];
	struct error ignored;
	const char *label;

	json_object_foreach(root, label, object) {
		const json_t *parent = json_member(object, key_names[PARENT]);
		const char *text = parent ? scalar_text(parent, buffer, &ignored) : NULL;

		if (text)
			json_object_set_nocheck(parents, text, json_true());
	}
	return parents;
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
	json_auto_t *parents = collect_parents(root);
	const struct reader reader = { peers, by_as_id, parents, diagnostics };
	const char *label;
	json_t *object;

	*peers = (struct peers){ 0 };
	if (!json_is_object(root))
		return error_set(
			error, EINVAL,
			"%s: must be an object of entries, as in {\"1\": {\"AS_ID\": 1, ...}}",
			path);
	peers->items = calloc(MIN(json_object_size(root), PEERS_MAX) + 1, sizeof(*peers->items));
	if (!by_as_id || !parents || !peers->items)
		return error_no_memory(error);
	json_object_foreach(root, label, object) {
		if (add_entry(&reader, label, object, error))
			return error_prefix(error, EINVAL, "%s: entry \"%.100s\"", path, label);
	}
	keep_last_of_each(peers, diagnostics);
	if (merge_marks(peers, error) || hierarchy_link(peers, by_as_id, diagnostics, error))
		return error_prefix(error, EINVAL, "%s", path);
	return 0;
}

int peers_load(const char *path, struct peers *peers, struct diagnostics *diagnostics,
	       struct error *error)
{
	json_auto_t *root = (libreqos_is_list(path) ? libreqos_read
						    : peers_read_json)(path, diagnostics, error);

	*peers = (struct peers){ 0 };
	return root ? peers_parse(path, root, peers, diagnostics, error) : -EINVAL;
}

void peers_free(struct peers *peers)
{
	free(peers->items);
	free(peers->selectors);
	free(peers->marks);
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
