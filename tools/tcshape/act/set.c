// SPDX-License-Identifier: BSD-2-Clause
#include "act/apply.h"

#include "config/libreqos.h"
#include "common/atomic_file.h"
#include "common/text.h"

static void take_flags_strictly(struct config *config, struct shape_flags flags)
{
	if (config->max_bps && flags.max_bps)
		flags.max_bps = MIN(flags.max_bps, config->max_bps);
	config_take_flags(config, &flags);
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

static void return_to_file(const char *path, const struct config *config)
{
	struct diagnostics ignored = {};
	struct error error;

	if (apply_file(path, config, &ignored, &error) < 0)
		log_error("the new rate stays in force: %s", error.text);
}

int set_rate(const char *path, const char *as_id, uint64_t bps, struct config *config,
	     const struct shape_flags *flags, struct diagnostics *diagnostics, struct error *error)
{
	CLEAR(peers_free) struct peers peers = { 0 };
	char shown[SHAPE_NAME_SIZE];
	CLEAR(atomic_file_discard) struct atomic_file draft = { .sole = true };
	CLEANUP(close) int lock = state_lock(error);
	CLEANUP(state_free)
	struct state *state = lock < 0 ? NULL : state_observe(STATE_DETAIL, error);

	if (libreqos_is_list(path))
		return error_set(error, EINVAL, "set writes no CSV: edit %s, and apply it", path);
	if (!state || keep_system_ceiling(config, error))
		return -EIO;
	for (size_t i = 0; i < state->count; i++)
		take_flags_strictly(config, state->devices[i].present->flags);
	take_flags_strictly(config, *flags);
	if (config->max_bps && bps > config->max_bps)
		return error_set(error, ERANGE, "%s is above the ceiling of %s",
				 rate_text(bps).text, rate_text(config->max_bps).text);

	json_auto_t *root = peers_read_json(path, diagnostics, error);

	peers_set_rate(root, as_id, bps);
	if (!root || peers_parse(path, root, &peers, diagnostics, error))
		return -EINVAL;
	if (!peers_find(&peers, as_id))
		return error_set(error, ENOENT,
				 "%s has no user AS with an address and the AS_ID %s", path, as_id);
	if (atomic_file_write_json(&draft, path, root, PEERS_JSON_FORMAT, error) ||
	    apply_peers(state, &peers, config, stdout, diagnostics, error) < 0)
		return -EINVAL;
	if (atomic_file_publish(&draft, error)) {
		return_to_file(path, config);
		return -EIO;
	}
	snprintf(shown, sizeof(shown), "%s", as_id);
	text_make_printable(shown);
	printf("AS %s: %s\n", shown,
	       rate_text(peers_find(&peers, as_id)->has_selector ? config_rate(config, bps) : bps)
		       .text);
	return 0;
}
