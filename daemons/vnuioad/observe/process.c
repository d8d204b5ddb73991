// SPDX-License-Identifier: BSD-2-Clause
#include "observe/process.h"

#include "common/sysfs.h"
#include "common/text.h"

#include <limits.h>
#include <string.h>

#define STAT_START_TIME 22
/* Blocks of up to this size are video memory and firmware. */
#define DEVICE_MEMORY_BYTES (16 << 20)

struct process_key process_key(pid_t pid)
{
	struct process_key key = { "" };
	long long started = thread_stat(pid, STAT_START_TIME);

	if (started >= 0)
		snprintf(key.text, sizeof(key.text), "%d-%lld", pid, started);
	return key;
}

pid_t process_find(const char *key)
{
	long pid = sysfs_numbered(key, "", "-");

	return pid > 0 && strcmp(process_key(pid).text, key) == 0 ? pid : 0;
}

/* By its file, since its name is whatever it was called by: Proxmox VE's is "kvm". */
static bool is_qemu(pid_t pid)
{
	char link[32], file[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	if (readlink(link, file, sizeof(file) - 1) < 0)
		return false;
	return strncmp(basename(file), "qemu-system-", strlen("qemu-system-")) == 0 ||
	       strncmp(basename(file), "qemu-kvm", strlen("qemu-kvm")) == 0;
}

int processes_list(void (*found)(void *context, const char *key), void *context,
		   struct error *error)
{
	CLEANUP(closedir) DIR *folder = opendir("/proc");

	if (!folder)
		return error_errno(error, errno, "cannot list the processes");
	for (struct dirent *entry; (entry = readdir(folder));) {
		pid_t pid = sysfs_numbered(entry->d_name, "", "");

		if (pid <= 0 || !is_qemu(pid))
			continue;

		struct process_key key = process_key(pid);

		if (*key.text)
			found(context, key.text);
	}
	return 0;
}

/* Cuts the next item off one of QEMU's lists, in which ",," stands for a comma. NULL at the end. */
static char *cut_item(char **list)
{
	char *item = *list, *from = item, *to = item;

	if (!*item)
		return NULL;
	while (*from && (*from != ',' || *++from == ','))
		*to++ = *from++;
	*list = from;
	*to = '\0';
	return item;
}

/* The value of an item KEY=VALUE, or of a first item that leaves its key out. Else NULL. */
static const char *value_of(const char *item, const char *key, bool first)
{
	size_t length = strlen(key);

	if (strncmp(item, key, length) == 0 && item[length] == '=')
		return item + length + 1;
	return first && !strchr(item, '=') ? item : NULL;
}

static const char *find_value(char *list, const char *key)
{
	const char *value = NULL;
	bool first = true;

	for (char *item; !value && (item = cut_item(&list)); first = false)
		value = value_of(item, key, first);
	return value ?: "";
}

/* "node,nodeid=0,cpus=0-1,cpus=4" */
static int add_cell(char *list, struct definition *definition)
{
	if (strncmp(list, "node", 4) != 0 || definition->cell_count == DEFINITION_CELLS_MAX)
		return 0;

	struct cpuset *cell =
		array_append(&definition->cells, &definition->cell_count, sizeof(*cell));

	for (char *item; cell && (item = cut_item(&list));) {
		struct cpuset vcpus;

		if (cpuset_parse(value_of(item, "cpus", false) ?: "", &vcpus, &(struct error){}) ==
		    0)
			cpuset_or(cell, &vcpus);
	}
	return cell ? 0 : -ENOMEM;
}

static int take_option(const char *option, char *value, struct definition *definition)
{
	if (strcmp(option, "numa") == 0)
		return add_cell(value, definition);
	if (strcmp(option, "name") == 0) {
		snprintf(definition->name, sizeof(definition->name), "%s",
			 find_value(value, "guest"));
	} else if (strcmp(option, "smp") == 0) {
		long count = strtol(find_value(value, "cpus"), NULL, 10);

		definition->vcpus = count > 0 && count <= CPUSET_MAX ? count : 0;
	} else if (strcmp(option, "netdev") == 0) {
		definition->vhost_user |= !!strstr(value, "vhost-user");
	} else if (strcmp(option, "device") == 0) {
		definition->vhost_user |= !!strstr(value, "vhost-user-blk");
	}
	return 0;
}

int process_parse_arguments(FILE *arguments, struct definition *definition)
{
	CLEANUP(free) char *word = NULL;
	char option[16] = "";
	size_t size = 0;

	while (getdelim(&word, &size, '\0', arguments) > 0) {
		size_t dashes = strspn(word, "-");

		if (!dashes && take_option(option, word, definition) < 0)
			return -ENOMEM;
		snprintf(option, sizeof(option), "%s", dashes ? word + dashes : "");
	}
	text_make_printable(definition->name);
	return 0;
}

/* QEMU keeps guest memory from its children, which shows as the flag "dc". "io" is a device's. */
void process_parse_memory(FILE *smaps, struct definition *definition)
{
	CLEANUP(free) char *line = NULL;
	uint64_t bytes = 0, page_bytes = 0, largest = 0, all = 0;
	size_t size = 0;

	while (getline(&line, &size, smaps) > 0) {
		if (strncmp(line, "Size:", 5) == 0)
			bytes = sysfs_kib_after(line, "Size:");
		if (strncmp(line, "KernelPageSize:", 15) == 0)
			page_bytes = sysfs_kib_after(line, "KernelPageSize:");
		if (strncmp(line, "VmFlags:", 8) != 0 || !strstr(line, " dc") ||
		    strstr(line, " io"))
			continue;
		all += bytes > DEVICE_MEMORY_BYTES ? bytes : 0;
		if (bytes <= largest)
			continue;
		largest = bytes;
		definition->huge_pages = strstr(line, " ht");
		definition->page_bytes = definition->huge_pages ? page_bytes : 0;
	}
	definition->memory_bytes = MAX(all, largest);
}

/* Its threads say best how many vCPUs it has now; KVM keeps the descriptor of an unplugged one. */
static int add_threads(const struct threads *threads, struct definition *definition)
{
	int result = pinning_set(&definition->pinning, PIN_EMULATOR, 0, &definition->unpinned);
	unsigned int vcpus = 0;

	ARRAY_FOREACH(thread, threads->items, threads->count) {
		if (thread->role != THREAD_VCPU)
			continue;
		result |= pinning_set(&definition->pinning, PIN_VCPU, thread->id,
				      &definition->unpinned);
		vcpus++;
	}
	definition->vcpus = vcpus ?: MAX(definition->vcpus, 1);
	return vcpus ? result
		     : result | pinning_set(&definition->pinning, PIN_VCPU, 0,
					    &definition->unpinned);
}

int process_define(pid_t pid, const struct threads *threads, const struct cpuset *online,
		   struct definition *definition, struct error *error)
{
	CLEANUP(fclose) FILE *arguments = sysfs_open("/proc/%d/cmdline", pid);
	CLEANUP(fclose) FILE *smaps = arguments ? sysfs_open("/proc/%d/smaps", pid) : NULL;

	if (!smaps)
		return error_errno(error, errno, "cannot read the memory of process %d", pid);
	process_parse_memory(smaps, definition);
	if (!definition->memory_bytes)
		return error_set(error, ENOENT, "process %d has no guest", pid);
	if (process_parse_arguments(arguments, definition) < 0)
		return error_no_memory(error);
	if (!*definition->name)
		snprintf(definition->name, sizeof(definition->name), "qemu-%d", pid);
	memcpy(definition->uuid, process_key(pid).text, sizeof(definition->uuid));
	definition->range = definition->unpinned = *online;

	int result = process_read_devices(pid, definition, error);

	return result == 0 && add_threads(threads, definition) < 0 ? error_no_memory(error)
								   : result;
}
