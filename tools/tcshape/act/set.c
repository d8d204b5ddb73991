// SPDX-License-Identifier: BSD-2-Clause
#include "act/set.h"

#include "act/apply.h"
#include "common/atomic_file.h"
#include "common/text.h"
#include "decide/class_keys.h"

static void take_flags_strictly(struct config *config, struct shape_flags flags)
{
	if (config->max_bps && flags.max_bps)
		flags.max_bps = MIN(flags.max_bps, config->max_bps);
	config_take_flags(config, &flags);
}

static void inherit_flags(const struct state *state, struct config *config)
{
	for (size_t i = 0; i < state->count; i++)
		take_flags_strictly(config, state->devices[i].present.flags);
}

/* Naming another config file is no way round the administrator's. */
static int keep_system_ceiling(struct config *config, struct error *error)
{
	struct config system = { 0 };

	if (config_load(NULL, &system, error))
		return -EINVAL;
	if (system.max_bps && (!config->max_bps || config->max_bps > system.max_bps))
		config->max_bps = system.max_bps;
	return 0;
}

static int edit(const char *path, json_t *root, const char *as_id, uint64_t bps,
		struct peers *peers, struct diagnostics *diagnostics, struct error *error)
{
	const char *label;
	json_t *object;

	json_object_foreach(root, label, object)
		entry_set_rate(object, as_id, bps);
	if (peers_parse(path, root, peers, diagnostics, error))
		return -EINVAL;
	if (!peers_find(peers, as_id))
		return error_set(error, ENOENT,
				 "%s has no user AS with an address and the AS_ID %s", path, as_id);
	return 0;
}

static void return_to_file(const char *path, const struct config *config)
{
	CLEANUP(free) struct diagnostics *ignored = calloc(1, sizeof(*ignored));
	__attribute__((cleanup(peers_free))) struct peers peers = { 0 };
	struct error error = { "out of memory" };
	CLEANUP(state_free) struct state *state = state_observe(STATE_DETAIL, &error);

	if (!ignored || !state || peers_load(path, &peers, ignored, &error) ||
	    apply_peers(state, &peers, config, stdout, ignored, &error) < 0)
		log_error("the new rate stays in force: %s", error.text);
}

int set_rate(const char *path, const char *as_id, uint64_t bps, struct config *config,
	     const struct shape_flags *flags, struct diagnostics *diagnostics, struct error *error)
{
	__attribute__((cleanup(peers_free))) struct peers peers = { 0 };
	char shown[SHAPE_NAME_SIZE];
	DRAFT draft = { .sole = true };
	CLEANUP(close) int lock = state_lock(error);
	CLEANUP(state_free)
	struct state *state = lock < 0 ? NULL : state_observe(STATE_DETAIL, error);

	if (!state || keep_system_ceiling(config, error))
		return -EIO;
	inherit_flags(state, config);
	take_flags_strictly(config, *flags);
	if (config->max_bps && bps > config->max_bps)
		return error_set(error, ERANGE, "%s is above the ceiling of %s",
				 limit_text(bps).text, limit_text(config->max_bps).text);

	json_auto_t *root = peers_read_json(path, diagnostics, error);

	if (!root || edit(path, root, as_id, bps, &peers, diagnostics, error) ||
	    atomic_file_write_json(&draft, path, root, JSON_INDENT(4) | JSON_REAL_PRECISION(15),
				   error) ||
	    apply_peers(state, &peers, config, stdout, diagnostics, error) < 0)
		return -EINVAL;
	if (atomic_file_publish(&draft, error)) {
		return_to_file(path, config);
		return -EIO;
	}
	snprintf(shown, sizeof(shown), "%s", as_id);
	text_make_printable(shown);
	printf("AS %s: %s\n", shown, limit_text(config_rate(config, bps)).text);
	return 0;
}
