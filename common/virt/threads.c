// SPDX-License-Identifier: BSD-2-Clause
#include "common/virt/threads.h"

#include "common/sysfs.h"

#include <string.h>
#include <sys/utsname.h>

#define STAT_GUEST_TIME 43

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a cpuset serves as an affinity mask");

void threads_clear(struct threads *threads)
{
	free(threads->items);
	*threads = (struct threads){ 0 };
}

static int append(struct threads *threads, struct thread thread, struct error *error)
{
	struct thread *item = array_append(&threads->items, &threads->count, sizeof(*item));

	if (item)
		*item = thread;
	return item ? 0 : error_no_memory(error);
}

static struct thread classify(pid_t tid, const char *name)
{
	long vcpu = sysfs_numbered(name, "CPU ", "/"), io = sysfs_numbered(name, "IO iothread", "");

	if (vcpu >= 0)
		return (struct thread){ tid, THREAD_VCPU, vcpu };
	if (io >= 0)
		return (struct thread){ tid, THREAD_IO, io };
	if (sysfs_numbered(name, "vhost-", "") >= 0)
		return (struct thread){ tid, THREAD_VHOST, 0 };
	return (struct thread){ tid, THREAD_EMULATOR, 0 };
}

int threads_list(pid_t pid, struct threads *threads, struct error *error)
{
	CLEANUP(closedir) DIR *folder = sysfs_open_folder("/proc/%d/task", pid);

	if (!folder)
		return error_errno(error, errno, "cannot list the threads of process %d", pid);
	for (struct dirent *entry; (entry = readdir(folder));) {
		pid_t tid = sysfs_numbered(entry->d_name, "", "");
		char name[32];

		if (tid > 0 &&
		    sysfs_read(name, sizeof(name), "/proc/%d/task/%d/comm", pid, tid) == 0 &&
		    strncmp(name, "iou-", 4) != 0 &&
		    append(threads, classify(tid, name), error) < 0)
			return -ENOMEM;
	}
	return 0;
}

long long thread_stat(pid_t tid, int field)
{
	char text[1024];

	sysfs_read(text, sizeof(text), "/proc/%d/task/%d/stat", tid, tid);

	const char *at = strrchr(text, ')');

	for (int passed = 2; at && passed < field; passed++)
		at = strchr(at + 1, ' ');
	return at ? strtoll(at, NULL, 10) : -1;
}

bool threads_find_vcpus(struct threads *threads)
{
	unsigned int found = 0;

	ARRAY_FOREACH(thread, threads->items, threads->count) {
		if (thread->role == THREAD_VCPU)
			return true;
	}
	ARRAY_FOREACH(thread, threads->items, threads->count) {
		if (thread->role == THREAD_EMULATOR &&
		    thread_stat(thread->tid, STAT_GUEST_TIME) > 0)
			*thread = (struct thread){ thread->tid, THREAD_VCPU, found++ };
	}
	return false;
}

static bool vhost_uses_kernel_threads(void)
{
	struct utsname system;

	return access("/sys/module/vhost", F_OK) == 0 && uname(&system) == 0 &&
	       strverscmp(system.release, "6.4") < 0;
}

/* Any process can call itself vhost-PID, but only a kernel thread has kthreadd for a parent. */
static bool is_vhost_of(pid_t candidate, pid_t pid)
{
	char status[128], name[32];
	int length = snprintf(name, sizeof(name), "(vhost-%d) ", pid);

	if (sysfs_read(status, sizeof(status), "/proc/%d/stat", candidate) < 0)
		return false;

	const char *at = strchr(status, '(');

	return at && strncmp(at, name, length) == 0 && strrchr(status, ')') == at + length - 2 &&
	       strncmp(at + length + 1, " 2 ", 3) == 0;
}

int threads_list_kernel(pid_t pid, struct threads *threads, struct error *error)
{
	if (!vhost_uses_kernel_threads())
		return 0;

	CLEANUP(closedir) DIR *folder = opendir("/proc");

	if (!folder)
		return error_errno(error, errno, "cannot list the processes");
	for (struct dirent *entry; (entry = readdir(folder));) {
		struct thread thread = { sysfs_numbered(entry->d_name, "", ""), THREAD_KERNEL_VHOST,
					 0 };

		if (thread.tid > 0 && is_vhost_of(thread.tid, pid) &&
		    append(threads, thread, error) < 0)
			return -ENOMEM;
	}
	return 0;
}

int thread_get_cpus(pid_t tid, struct cpuset *cpus)
{
	*cpus = (struct cpuset){ 0 };
	return sched_getaffinity(tid, sizeof(*cpus), (cpu_set_t *)cpus) < 0 ? error_negative(errno)
									    : 0;
}

int thread_set_cpus(pid_t tid, const struct cpuset *cpus)
{
	return sched_setaffinity(tid, sizeof(*cpus), (cpu_set_t *)cpus) < 0 ? error_negative(errno)
									    : 0;
}

int threads_follow_emulator(pid_t pid, const struct cpuset *cpus, struct error *error)
{
	CLEAR(threads_clear) struct threads threads = { 0 };
	int result =
		threads_list(pid, &threads, error) ?: threads_list_kernel(pid, &threads, error);

	if (result < 0)
		return result;
	ARRAY_FOREACH(thread, threads.items, threads.count) {
		if (thread->role == THREAD_VCPU || thread->role == THREAD_IO)
			continue;
		result = thread_set_cpus(thread->tid, cpus);
		if (result < 0 && result != -ESRCH)
			return error_errno(error, result, "cannot move thread %d", thread->tid);
	}
	return 0;
}
