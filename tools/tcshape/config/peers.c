// SPDX-License-Identifier: BSD-2-Clause
#include "config/peers.h"

#include <string.h>

#include "common/array.h"
#include "common/text.h"

struct reader {
	struct peers *peers;
	json_t *by_as_id; /* the index of each peer so far */
	struct diagnostics *diagnostics;
};

json_t *peers_read_json(const char *path, struct diagnostics *diagnostics, struct error *error)
{
	struct error duplicate = {};
	json_t *root = json_read_file(path, PEERS_FILE_MAX_BYTES, &duplicate, error);

	if (*duplicate.text)
		diagnostics_warn(diagnostics, "%s", duplicate.text);
	return root;
}

/* Returns the index of the entry's peer, which it adds if it is new. */
static int add_peer(struct reader *reader, const char *label, const struct entry *entry,
		    struct error *error)
{
	struct peers *peers = reader->peers;
	const json_t *known = json_object_get(reader->by_as_id, entry->id.text);

	if (known) {
		int index = (int)json_integer_value(known);

		if (memcmp(peers->items[index].bps, entry->bps, sizeof(entry->bps)) != 0)
			diagnostics_warn(
				reader->diagnostics,
				"entry \"%s\": AS %s is listed twice with different rates; its addresses share the first entry's",
				label, entry->id.text);
		return index;
	}
	if (peers->count == PEERS_MAX)
		return error_set(error, E2BIG, "too many peers: the limit is %d", PEERS_MAX);
	if (json_object_set_new_nocheck(reader->by_as_id, entry->id.text,
					json_integer((json_int_t)peers->count)))
		return error_no_memory(error);
	peers->items[peers->count].id = entry->id;
	memcpy(peers->items[peers->count].bps, entry->bps, sizeof(entry->bps));
	return (int)peers->count++;
}

static struct selector *add_selector(struct reader *reader, int peer, struct error *error)
{
	struct peers *peers = reader->peers;

	if (peers->selector_count == PEERS_MAX_SELECTORS) {
		error_format(error, "too many addresses: the limit is %d", PEERS_MAX_SELECTORS);
		return NULL;
	}

	struct selector *selector =
		array_append(&peers->selectors, &peers->selector_count, sizeof(*selector));

	if (selector)
		*selector = (struct selector){ .peer = peer, .position = peers->selector_count };
	else
		error_format(error, "out of memory");
	return selector;
}

static int add_mark(struct reader *reader, const struct entry *entry, int peer, struct error *error)
{
	uint32_t *mask = &reader->peers->mark_mask;

	if (*mask && *mask != entry->mark_mask)
		return error_set(error, EINVAL,
				 "Mark: all marks need one mask, and an earlier one has %#x",
				 *mask);

	struct selector *selector = add_selector(reader, peer, error);

	if (!selector)
		return -EINVAL;
	*mask = entry->mark_mask;
	selector->key = match_of_mark(entry->mark);
	memcpy(selector->interface, entry->interface, IF_NAMESIZE);
	return 0;
}

static int add_entry(struct reader *reader, const char *label, json_t *object, struct error *error)
{
	struct entry entry;

	if (entry_parse(object, label, &entry, reader->diagnostics, error))
		return -EINVAL;
	if (!entry.limited)
		return 0;

	int peer = add_peer(reader, label, &entry, error);

	if (peer < 0)
		return peer;
	for (size_t i = 0; i < entry_address_count(&entry); i++) {
		struct selector *selector = add_selector(reader, peer, error);

		if (!selector ||
		    entry_address(&entry, i, &selector->key, selector->interface, error))
			return -EINVAL;
	}
	return entry.mark ? add_mark(reader, &entry, peer, error) : 0;
}

static int compare_meaning(const void *left, const void *right)
{
	const struct selector *a = left;
	const struct selector *b = right;

	return match_compare(&a->key, &b->key) ?: strcmp(a->interface, b->interface);
}

static int compare_selectors(const void *left, const void *right)
{
	const struct selector *a = left;
	const struct selector *b = right;

	return compare_meaning(a, b) ?: (int)a->position - (int)b->position;
}

static void keep_last_of_each(struct peers *peers, struct diagnostics *diagnostics)
{
	struct selector *all = peers->selectors;
	size_t kept = 0;
	char text[MATCH_TEXT_SIZE];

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
				match_format(&all[i].key, text), peers->items[all[i].peer].id.text,
				peers->items[all[i + 1].peer].id.text);
	}
	peers->selector_count = kept;
}

int peers_parse(const char *path, json_t *root, struct peers *peers,
		struct diagnostics *diagnostics, struct error *error)
{
	json_auto_t *by_as_id = json_object();
	struct reader reader = { .peers = peers, .by_as_id = by_as_id, .diagnostics = diagnostics };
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
