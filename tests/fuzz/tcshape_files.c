// SPDX-License-Identifier: BSD-2-Clause
/* link_info.json, LibreQoS's two files, tcshape.conf, and the SCIONLab limiter's config.json. */
#include "fuzz.h"

#include "decide/limits.h"
#include "config/config.h"

/* Any file that is accepted gives a plan, with no loop in its tree. */
static void check_plan(const struct peers *peers)
{
	CLEANUP(free) uint32_t *all = calloc(peers->selector_count + 1, sizeof(*all));
	const struct assignment assignment = { BY_NAME, all, .count = peers->selector_count };
	static struct diagnostics diagnostics;
	struct plan plan;

	for (uint32_t i = 0; i < peers->selector_count; i++)
		all[i] = i;
	assert(plan_make(&plan_empty, &assignment, peers, &(struct config){}, &plan,
			 &diagnostics) == 0);

	CLEANUP(free) struct shape_class *classes = limits_encode(&plan, plan.class_slots);

	for (uint32_t id = 0; id < plan.class_slots; id++) {
		const struct shape_limit *limit = &classes[id].limit[SHAPE_EGRESS];

		assert(plan_depth(&plan, &plan.classes[id]) <=
		       SHAPE_DEPTH_MAX - !plan.classes[id].terms.mark);
		assert(!limit->minimum_cost || limit->minimum_cost >= limit->cost);
	}
	plan_free(&plan);
}

static void check_peers(const struct peers *peers)
{
	check_plan(peers);
	for (size_t i = 0; i < peers->count; i++) {
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++) {
			uint64_t bps = peers->items[i].bps[direction];

			assert(!bps || (bps >= RATE_MIN_BPS && bps <= RATE_MAX_BPS));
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

/* The input is the list, or else the network beside a fixed list. */
static void try_libreqos(const struct input *input, bool as_network)
{
	static const char list[] = "Circuit ID,Parent Node,IPv4,Download Max Mbps,Upload Max Mbps\n"
				   "1,Mast,10.0.0.1,10,2\n";
	static const char network[] =
		"{\"Mast\": {\"downloadBandwidthMbps\": 50, \"uploadBandwidthMbps\": 20}}";
	static struct diagnostics diagnostics;
	struct error error = { "" };
	struct peers peers;

	fuzz_write(as_network ? "network.json" : "list.csv", input->data, input->size);
	fuzz_write(as_network ? "list.csv" : "network.json", as_network ? list : network,
		   strlen(as_network ? list : network));
	if (peers_load("list.csv", &peers, &diagnostics, &error) == 0)
		check_peers(&peers);
	else
		assert(strstr(error.text, "list.csv") || strstr(error.text, "network.json"));
	peers_free(&peers);
}

void fuzz_one(const struct input *input)
{
	struct error error = { "" };
	struct config config = { 0 };
	struct legacy legacy;

	fuzz_accepted(config_load(fuzz_file(input), &config, &error) == 0, &error);
	try_peers();
	try_libreqos(input, false);
	try_libreqos(input, true);
	fuzz_write(LEGACY_PATH, input->data, input->size);
	assert(legacy_load(&legacy, &error) == 0 || strstr(error.text, LEGACY_PATH));
}
