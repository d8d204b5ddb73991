// SPDX-License-Identifier: BSD-2-Clause
/*
 * A guest's pinning as the kernel has it, which differs from libvirt's after taskset(1), on a host
 * with isolated CPUs, or without the cpuset controller. This acts only as root on qemu:///system.
 */
#include "guest/vm.h"

#include "common/array.h"
#include "common/log.h"
#include "common/virt/threads.h"

/* Returns QEMU's process id, or -1 if its threads are out of reach. */
static pid_t list_threads(const struct vm *vm, struct threads *threads)
{
	struct error error;
	pid_t pid = vm->is_system && geteuid() == 0 ? domain_pid(vm->name, &error) : -1;

	return pid < 0 || threads_list(pid, threads, &error) < 0 ? -1 : pid;
}

static enum pin_kind kind_of(const struct thread *thread)
{
	if (thread->role == THREAD_VCPU)
		return PIN_VCPU;
	return thread->role == THREAD_IO ? PIN_IOTHREAD : PIN_EMULATOR;
}

static bool runs_elsewhere(const struct thread *thread, const struct cpuset *pin,
			   struct cpuset *actual)
{
	return pin && thread_get_cpus(thread->tid, actual) == 0 && !cpuset_equal(actual, pin);
}

int affinity_read(const struct vm *vm, const struct pinning *listed, struct pinning *unlisted,
		  struct error *error)
{
	CLEAR(threads_clear) struct threads threads = { 0 };
	pid_t pid = list_threads(vm, &threads);

	ARRAY_FOREACH(thread, threads.items, threads.count) {
		enum pin_kind kind = kind_of(thread);
		struct cpuset actual;

		/* QEMU's helpers come and go, so its first thread stands for them. */
		if (kind == PIN_EMULATOR && thread->tid != pid)
			continue;
		if (runs_elsewhere(thread, pinning_find(listed, kind, thread->id), &actual) &&
		    pinning_set(unlisted, kind, thread->id, &actual) < 0)
			return error_no_memory(error);
	}
	return 0;
}

static int move(pid_t pid, const struct thread *thread, const struct cpuset *cpus,
		struct error *error)
{
	if (kind_of(thread) == PIN_EMULATOR)
		return threads_follow_emulator(pid, cpus, error);

	int result = thread_set_cpus(thread->tid, cpus);

	return result < 0 ? error_errno(error, result, "cannot move thread %d", thread->tid) : 0;
}

void affinity_settle(const struct vm *vm, const struct pinning *listed,
		     const struct pinning *unlisted)
{
	CLEAR(threads_clear) struct threads threads = { 0 };
	pid_t pid = list_threads(vm, &threads);

	ARRAY_FOREACH(thread, threads.items, threads.count) {
		const struct cpuset *pin = pinning_find(listed, kind_of(thread), thread->id);
		struct cpuset actual;
		struct error error;

		if (pin && unlisted)
			pin = pinning_find(unlisted, kind_of(thread), thread->id) ?: pin;
		if (runs_elsewhere(thread, pin, &actual) && move(pid, thread, pin, &error) < 0)
			log_warning("%s", error.text);
	}
}
