// SPDX-License-Identifier: BSD-2-Clause
#include "observe/affinity_journal.h"

#include "common/report/json.h"
#include "common/sysfs.h"

#include <string.h>
#include <sys/stat.h>

#define FOLDER "/run/vnfkit"
#define PREFIX "vnuioad-"
#define VERSION 1
#define FILE_MAX_BYTES (16 << 20)

struct path {
	char text[96];
};

static struct path path_of(const char *key, const char *suffix)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), FOLDER "/" PREFIX "%.40s.%s", key, suffix);
	return path;
}

void affinity_journal_clear(struct affinity_journal *journal)
{
	free(journal->applied);
	free(journal->originals);
	*journal = (struct affinity_journal){ 0 };
}

int affinity_journal_add_applied(struct affinity_journal *journal, const struct cpuset *cpus)
{
	ARRAY_FOREACH(known, journal->applied, journal->applied_count) {
		if (cpuset_equal(known, cpus))
			return 0;
	}

	struct cpuset *added =
		array_append(&journal->applied, &journal->applied_count, sizeof(*added));

	if (added)
		*added = *cpus;
	return added ? 0 : -ENOMEM;
}

int affinity_journal_add_original(struct affinity_journal *journal, pid_t tid,
				  const struct cpuset *cpus)
{
	struct original_mask *added =
		array_append(&journal->originals, &journal->original_count, sizeof(*added));

	if (added)
		*added = (struct original_mask){ tid, *cpus };
	return added ? 0 : -ENOMEM;
}

const struct cpuset *affinity_journal_original(const struct affinity_journal *journal, pid_t tid)
{
	ARRAY_FOREACH(original, journal->originals, journal->original_count) {
		if (original->tid == tid)
			return &original->cpus;
	}
	return NULL;
}

static bool parse_mask(const json_t *text, struct cpuset *set)
{
	return cpuset_parse(json_string_value(text) ?: "", set, &(struct error){}) == 0 &&
	       !cpuset_is_empty(set);
}

static bool parse(json_t *root, pid_t pid, struct affinity_journal *journal)
{
	struct cpuset cpus;
	const char *tid;
	json_t *mask;
	size_t i;

	json_array_foreach(json_object_get(root, "applied"), i, mask) {
		if (!parse_mask(mask, &cpus) || affinity_journal_add_applied(journal, &cpus) < 0)
			return false;
	}
	json_object_foreach(json_object_get(root, "original"), tid, mask) {
		if (!parse_mask(mask, &cpus) ||
		    affinity_journal_add_original(journal, sysfs_numbered(tid, "", ""), &cpus) < 0)
			return false;
	}
	journal->home = json_get_uint(root, "home");
	return parse_mask(json_object_get(root, "nodes"), &journal->nodes) &&
	       affinity_journal_original(journal, pid);
}

/* Nothing else has the original CPUs, so only the guest's owner can put them back. */
static int fail_damaged(const char *key, struct error *error)
{
	return error_set(
		error, EPROTO,
		"%s is damaged; run \"taskset -a -p -c CPUS %d\" with the guest's own CPUs, then delete the file",
		path_of(key, "json").text, (int)sysfs_numbered(key, "", "-"));
}

int affinity_journal_read(const char *key, struct affinity_journal *journal, struct error *error)
{
	struct path path = path_of(key, "json");
	json_auto_t *root = json_read_file(path.text, FILE_MAX_BYTES, NULL, error);

	if (!root && access(path.text, R_OK) < 0)
		return errno == ENOENT ? 0 : -EPROTO;
	if (!json_get_uint(root, "version"))
		return fail_damaged(key, error);
	if (json_get_uint(root, "version") != VERSION)
		return error_set(error, EPROTO, "%s has another version; this vnuioad reads %d",
				 path.text, VERSION);
	journal->present = parse(root, sysfs_numbered(key, "", "-"), journal);
	if (journal->present)
		return 0;
	affinity_journal_clear(journal);
	return fail_damaged(key, error);
}

static json_t *format(const struct affinity_journal *journal)
{
	json_auto_t *applied = json_array(), *originals = json_object();
	int failed = 0;

	ARRAY_FOREACH(cpus, journal->applied, journal->applied_count)
		failed |= json_array_append_new(applied, json_string(cpuset_text(cpus).text));
	ARRAY_FOREACH(original, journal->originals, journal->original_count) {
		char tid[16];

		snprintf(tid, sizeof(tid), "%d", original->tid);
		failed |= json_object_set_new(originals, tid,
					      json_string(cpuset_text(&original->cpus).text));
	}
	return failed ? NULL
		      : json_pack("{s:i, s:s, s:i, s:O, s:O}", "version", VERSION, "nodes",
				  cpuset_text(&journal->nodes).text, "home", journal->home,
				  "applied", applied, "original", originals);
}

/* atomic_file cannot serve: it reads the umask, and here several threads write. */
int affinity_journal_write(const char *key, const struct affinity_journal *journal,
			   struct error *error)
{
	struct path draft = path_of(key, "draft"), path = path_of(key, "json");
	json_auto_t *root = format(journal);

	if (!root)
		return error_no_memory(error);
	if ((mkdir(FOLDER, 0755) == 0 || errno == EEXIST) &&
	    json_dump_file(root, draft.text, 0) == 0 && rename(draft.text, path.text) == 0)
		return 0;
	error_format_errno(error, errno, "cannot write %s", path.text);
	unlink(draft.text);
	return -EIO;
}

void affinity_journal_remove(const char *key)
{
	unlink(path_of(key, "draft").text);
	unlink(path_of(key, "json").text);
}

void affinity_journals_list(void (*found)(void *context, const char *key), void *context)
{
	CLEANUP(closedir) DIR *folder = opendir(FOLDER);

	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		struct process_key key;
		char suffix[8];

		if (sscanf(entry->d_name, PREFIX "%36[0-9-].%7s", key.text, suffix) != 2)
			continue;
		if (!process_find(key.text))
			affinity_journal_remove(key.text);
		else if (found && strcmp(suffix, "json") == 0)
			found(context, key.text);
	}
}
