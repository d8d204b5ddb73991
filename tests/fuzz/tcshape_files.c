// SPDX-License-Identifier: BSD-2-Clause
/* link_info.json, tcshape.conf, and the SCIONLab limiter's config.json. */
#include "fuzz.h"

#include "decide/htb_params.h"
#include "config/config.h"

static void check_peers(const struct peers *peers)
{
	for (size_t i = 0; i < peers->count; i++) {
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++) {
			uint64_t bps = peers->items[i].bps[direction];

			assert(!bps || (bps >= HTB_PARAMS_MIN_BPS && bps <= HTB_PARAMS_MAX_BPS));
		}
	}
	for (size_t i = 0; i < peers->selector_count; i++) {
		const struct selector *selector = &peers->selectors[i];
		char zone[IF_NAMESIZE];
		struct shape_key again;
		struct error error;

		assert(selector->peer < peers->count);
		if (selector->key.kind == SHAPE_MARK)
			continue;
		assert(match_parse(match_text(&selector->key).text, &again, zone, &error) == 0);
		assert(match_compare(&selector->key, &again) == 0);
	}
}

/* What `tcshape set` writes must read back with the new rate. */
static void check_set(json_t *root, const char *as_id, struct diagnostics *diagnostics)
{
	const uint64_t bps = 1234560;
	struct peers peers;
	struct error error;

	peers_set_rate(root, as_id, bps);
	assert(peers_parse(FUZZ_FILE, root, &peers, diagnostics, &error) == 0);
	assert(peers_find(&peers, as_id)->bps[SHAPE_EGRESS] == bps);
	peers_free(&peers);
}

static void try_peers(void)
{
	struct error error = { "" };
	struct diagnostics diagnostics = { 0 };
	struct peers peers;
	json_auto_t *root = peers_read_json(FUZZ_FILE, &diagnostics, &error);

	if (!fuzz_accepted(root, &error))
		return;
	if (fuzz_accepted(peers_parse(FUZZ_FILE, root, &peers, &diagnostics, &error) == 0,
			  &error)) {
		check_peers(&peers);
		if (peers.count)
			check_set(root, peers.items[0].id.text, &diagnostics);
	}
	peers_free(&peers);
}

void fuzz_one(const struct input *input)
{
	struct error error = { "" };
	struct config config = { 0 };
	struct legacy legacy;

	fuzz_accepted(config_load(fuzz_file(input), &config, &error) == 0, &error);
	try_peers();
	fuzz_write(LEGACY_PATH, input->data, input->size);
	assert(legacy_load(&legacy, &error) == 0 || strstr(error.text, LEGACY_PATH));
}
