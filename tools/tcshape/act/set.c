// SPDX-License-Identifier: BSD-2-Clause
#include "act/set.h"

#include "act/apply.h"
#include "common/atomic_file.h"
#include "common/text.h"
#include "decide/class_keys.h"

static void take_flags_strictly(struct policy *policy, struct shape_flags flags)
{
	if (policy->max_bps && flags.max_bps)
		flags.max_bps = MIN(flags.max_bps, policy->max_bps);
	policy_take_flags(policy, &flags);
}

static void inherit_flags(const struct state *host, struct policy *policy)
{
	for (size_t i = 0; i < host->count; i++)
		take_flags_strictly(policy, host->devices[i].present.flags);
}

/* Naming another config file is no way round the administrator's. */
static int keep_system_ceiling(struct policy *policy, struct error *error)
{
	struct policy system = { 0 };

	if (policy_load(NULL, &system, error))
		return -EINVAL;
	if (system.max_bps && (!policy->max_bps || policy->max_bps > system.max_bps))
		policy->max_bps = system.max_bps;
	return 0;
}

static int edit(const char *path, json_t *root, const char *as_id, uint64_t bps,
		struct peers *peers, struct diagnostics *notes, struct error *error)
{
	const char *label;
	json_t *object;

	json_object_foreach(root, label, object)
		entry_set_rate(object, as_id, bps);
	if (peers_parse(path, root, peers, notes, error))
		return -EINVAL;
	if (!peers_find(peers, as_id))
		return error_set(error, ENOENT,
				 "%s has no user AS with an address and the AS_ID %s", path, as_id);
	return 0;
}

static void return_to_file(const char *path, const struct policy *policy)
{
	CLEANUP(free) struct diagnostics *ignored = calloc(1, sizeof(*ignored));
	__attribute__((cleanup(peers_free))) struct peers peers = { 0 };
	struct error error = { "out of memory" };
	CLEANUP(state_free) struct state *host = state_observe(STATE_DETAIL, &error);

	if (!ignored || !host || peers_load(path, &peers, ignored, &error) ||
	    apply_peers(host, &peers, policy, stdout, ignored, &error) < 0)
		log_error("the new rate stays in force: %s", error.text);
}

int set_rate(const char *path, const char *as_id, uint64_t bps, struct policy *policy,
	     const struct shape_flags *flags, struct diagnostics *notes, struct error *error)
{
	__attribute__((cleanup(peers_free))) struct peers peers = { 0 };
	char shown[SHAPE_NAME_SIZE];
	DRAFT draft = { .sole = true };
	CLEANUP(close) int lock = state_lock(error);
	CLEANUP(state_free)
	struct state *host = lock < 0 ? NULL : state_observe(STATE_DETAIL, error);

	if (!host || keep_system_ceiling(policy, error))
		return -EIO;
	inherit_flags(host, policy);
	take_flags_strictly(policy, *flags);
	if (policy->max_bps && bps > policy->max_bps)
		return error_set(error, ERANGE, "%s is above the ceiling of %s",
				 limit_text(bps).text, limit_text(policy->max_bps).text);

	json_auto_t *root = peers_read_json(path, notes, error);

	if (!root || edit(path, root, as_id, bps, &peers, notes, error) ||
	    atomic_file_write_json(&draft, path, root, JSON_INDENT(4) | JSON_REAL_PRECISION(15),
				   error) ||
	    apply_peers(host, &peers, policy, stdout, notes, error) < 0)
		return -EINVAL;
	if (atomic_file_publish(&draft, error)) {
		return_to_file(path, policy);
		return -EIO;
	}
	snprintf(shown, sizeof(shown), "%s", as_id);
	text_make_printable(shown);
	printf("AS %s: %s\n", shown, limit_text(policy_rate(policy, bps)).text);
	return 0;
}
