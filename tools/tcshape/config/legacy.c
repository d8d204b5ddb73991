// SPDX-License-Identifier: BSD-2-Clause
#include "config/config.h"

#include <sys/stat.h>

#include "common/atomic_file.h"

#define PATH_KEY "PathToLinkInfo"
#define RATE_KEY "DefaultBandwidth"
#define ORIGINAL_DEFAULT_KBIT 1000
#define FILE_MAX_BYTES (1 << 20)

static json_t *read_config(struct error *error)
{
	if (access(LEGACY_PATH, F_OK) != 0 && errno == ENOENT)
		return json_pack("{si}", RATE_KEY, ORIGINAL_DEFAULT_KBIT);

	json_auto_t *root = json_read_file(LEGACY_PATH, FILE_MAX_BYTES, &(struct error){}, error);

	return !root || json_is_object(root) ? TAKE(root)
					     : error_null(error, LEGACY_PATH ": must be an object");
}

int legacy_load(struct legacy *legacy, struct error *error)
{
	json_auto_t *root = read_config(error);

	if (!root)
		return -EINVAL;

	const json_t *rate = json_member(root, RATE_KEY);

	legacy->default_bps = ORIGINAL_DEFAULT_KBIT * 1000;
	if (rate && rate_from_json(rate, &legacy->default_bps, error))
		return error_prefix(error, EINVAL, LEGACY_PATH ": " RATE_KEY);
	snprintf(legacy->path, sizeof(legacy->path), "%s", json_get_text(root, PATH_KEY));
	if (!legacy->path[0])
		return error_set(error, ENOENT,
				 "no " PATH_KEY " is stored in ./" LEGACY_PATH
				 ": give it with -p PATH");
	return 0;
}

int legacy_store(const char *path, const uint64_t *default_bps, struct error *error)
{
	CLEAR(atomic_file_discard) struct atomic_file draft = { 0 };
	json_auto_t *root = read_config(error);

	if (!root)
		return -EINVAL;
	if (path && access(path, R_OK) != 0)
		return error_errno(error, errno, "cannot read %s", path);
	if (path && json_object_set_new(root, json_key_as_typed(root, PATH_KEY), json_string(path)))
		return error_set(error, EINVAL, "cannot store a path that is not UTF-8");
	if (default_bps && json_object_set_new(root, json_key_as_typed(root, RATE_KEY),
					       rate_to_json(*default_bps)))
		return error_no_memory(error);
	if (mkdir(LEGACY_FOLDER, 0755) && errno != EEXIST)
		return error_errno(error, errno, "cannot make " LEGACY_FOLDER);
	return atomic_file_write_json(&draft, LEGACY_PATH, root, PEERS_JSON_FORMAT, error)
		       ?: atomic_file_publish(&draft, error);
}
