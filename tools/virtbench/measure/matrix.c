// SPDX-License-Identifier: BSD-2-Clause
/* Fits a matrix to this host and this guest. */
#include "measure/run.h"

#include "analyse/recommend.h"
#include "common/virt/threads.h"

#include <ctype.h>
#include <string.h>

_Static_assert(LAYOUTS_MAX <= ROWS_MAX, "every layout needs a row");

/* The CPUs that other guests have given to a single vCPU. */
static struct cpuset dedicated_to_others(const struct vm *vm)
{
	CLEANUP(free) virDomainPtr *all = NULL;
	int count = virConnectListAllDomains(vm->connection, &all, VIR_CONNECT_LIST_DOMAINS_ACTIVE);
	struct cpuset taken = { 0 };

	for (int i = 0; i < count; i++) {
		CLEANUP(virDomainFree) virDomainPtr other = all[i];
		CLEAR(pinning_clear) struct pinning pinning = { 0 };
		struct error error;

		if (virDomainGetID(other) == vm->id || pinning_read(other, &pinning, &error) < 0)
			continue;
		ARRAY_FOREACH(pin, pinning.pins, pinning.count) {
			if (pin->kind == PIN_VCPU && cpuset_count(&pin->cpus) == 1)
				cpuset_or(&taken, &pin->cpus);
		}
	}
	return taken;
}

static int take_given_cpus(const struct cpuset *given, struct layout_request *request,
			   struct error *error)
{
	const struct cpuset *online = &request->topology->online;

	if (!cpuset_covers(online, given))
		return error_set(error, EINVAL, "--cpus: this host's CPUs are %.200s",
				 cpuset_text(online).text);
	request->usable = request->unpinned = *given;

	int result = thread_set_cpus(0, given);

	return result < 0 ? error_errno(error, result, "--cpus: cannot run there") : 0;
}

static int take_free_cpus(const struct vm *vm, struct layout_request *request, struct error *error)
{
	struct cpuset taken = dedicated_to_others(vm);

	request->unpinned = request->topology->online;
	cpuset_subtract(&request->unpinned, &request->topology->isolated);
	thread_get_cpus(0, &request->usable);
	cpuset_and(&request->usable, &request->unpinned);
	cpuset_subtract(&request->usable, &taken);
	if (cpuset_count(&request->usable) >= 2)
		return 0;
	return error_set(error, ENOSPC,
			 "a matrix needs two CPUs that virtbench may run on, and that are neither "
			 "isolated nor given to another guest; name some with --cpus");
}

static bool confines(const struct pinning *pinning, const struct cpuset *anywhere)
{
	ARRAY_FOREACH(pin, pinning->pins, pinning->count) {
		if (!cpuset_covers(&pin->cpus, anywhere))
			return true;
	}
	return false;
}

static int describe_guest(const struct vm *vm, struct layout_request *request, struct error *error)
{
	CLEAR(pinning_clear) struct pinning listed = { 0 }, unlisted = { 0 };
	virVcpuInfo first = { .cpu = -1 };
	int result = pinning_read(vm->handle, &listed, error)
			     ?: affinity_read(vm, &listed, &unlisted, error);

	request->vcpu_count = vm->vcpu_count;
	request->is_pinned =
		confines(&listed, &request->unpinned) || confines(&unlisted, &request->unpinned);
	virDomainGetVcpus(vm->handle, &first, 1, NULL, 0);
	request->current_cpu = first.cpu;
	return result;
}

int matrix_plan(const struct settings *settings, const struct vm *vm, const struct probe *probe,
		struct results *results, struct error *error)
{
	CLEANUP(free) struct topology *topology = topology_read("", error);
	struct layout_request request = { .topology = topology };
	struct layout layouts[LAYOUTS_MAX];

	if (!topology)
		return -EIO;

	int result = settings->options->cpus ? take_given_cpus(&settings->cpus, &request, error)
					     : take_free_cpus(vm, &request, error);

	result = result ?: describe_guest(vm, &request, error);
	for (size_t i = 0, count = result ? 0 : layouts_plan(&request, layouts); i < count; i++) {
		struct layout_name name = layout_name(&layouts[i]);
		struct row *row = results_add_row(results, name.id, name.title, probe->unit);

		row->probe = probe;
		row->layout = layouts[i];
	}
	return result;
}

/* virsh would take a number for an id, and a leading dash for an option. */
static bool is_plain_word(const char *name)
{
	return isalpha((unsigned char)*name) && !name[strspn(name, NAME_CHARACTERS)];
}

void matrix_conclude(const struct vm *vm, const struct pinning *threads, struct results *results)
{
	CLEANUP(free) char *uri = vm->uri ? shell_word(vm->uri) : NULL;
	struct pin_target target = {
		.uri = uri,
		.name = is_plain_word(vm->name) ? vm->name : vm->uuid,
		.persistent = virDomainIsPersistent(vm->handle) == 1,
		.threads = threads,
		.vcpu_count = vm->vcpu_count,
	};

	if (uri || !vm->uri)
		recommend_write_commands(results, &target);
}
