// SPDX-License-Identifier: BSD-2-Clause
#include "guest/lease.h"

#include "guest/affinity.h"
#include "common/log.h"
#include "common/sysfs.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define LEASE_VERSION 1
#define LEASE_PREFIX "virtbench"

/* In /proc/PID/stat, counted from the state. */
#define START_TIME_FIELD 19

/* Tells a process from a later one with the same id. -1 if it has ended. */
static long long start_time(long long pid)
{
	char status[1024];
	const char *at = NULL;

	if (sysfs_read(status, sizeof(status), "/proc/%lld/stat", pid) == 0)
		at = strrchr(status, ')');
	if (!at || strncmp(at, ") Z", 3) == 0)
		return -1;
	for (int field = 0; at && field <= START_TIME_FIELD; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoll(at, NULL, 10) : -1;
}

static long long pid_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) == 0 ? (long long)status.st_ino : 0;
}

static bool holder_lives(const xmlNode *mark)
{
	if (xml_number(mark, "pid_namespace", 0) != pid_namespace())
		return xml_number(mark, "expires", 0) > time(NULL);

	long long started = start_time(xml_number(mark, "pid", 0));

	return started >= 0 && started == xml_number(mark, "started", -1);
}

static bool is_mine(const xmlNode *mark)
{
	return xml_number(mark, "pid", 0) == getpid() &&
	       xml_number(mark, "pid_namespace", 0) == pid_namespace() && holder_lives(mark);
}

/* The mark belongs to the document, and is NULL if the domain has none. */
static xmlDoc *read_mark(const struct vm *vm, const xmlNode **mark, struct error *error)
{
	xmlDoc *document = domain_definition(vm->handle, 0, error);

	if (document)
		*mark = xml_child_in(xml_child(xmlDocGetRootElement(document), "metadata"),
				     LEASE_URI);
	return document;
}

static int add_pins(xmlNode *mark, const char *name, const struct pinning *pinning,
		    struct error *error)
{
	return pinning->count ? pinning_to_xml(pinning, xml_add(mark, name), error) : 0;
}

static int write_mark(const struct lease *lease, struct error *error)
{
	CLEANUP(xmlFreeDoc) xmlDoc *document = xml_new("measuring");
	xmlNode *mark = document ? xmlDocGetRootElement(document) : NULL;

	if (xml_set(mark, "version", "%d", LEASE_VERSION) < 0 ||
	    xml_set(mark, "expires", "%lld", (long long)time(NULL) + lease->term_s) < 0 ||
	    xml_set(mark, "pid", "%d", getpid()) < 0 ||
	    xml_set(mark, "started", "%lld", start_time(getpid())) < 0 ||
	    xml_set(mark, "pid_namespace", "%lld", pid_namespace()) < 0)
		return error_no_memory(error);
	return add_pins(mark, "original", &lease->original, error) ?:
	       add_pins(mark, "unlisted", &lease->unlisted, error) ?:
	       add_pins(mark, "applied", &lease->applied, error) ?:
	       add_pins(mark, "previous", &lease->previous, error) ?:
	       domain_set_metadata(lease->vm->handle, LEASE_URI, LEASE_PREFIX, mark, error);
}

static int apply(const struct vm *vm, const struct pinning *wanted, const struct pinning *unlisted,
		 const struct pinning *current, struct error *error)
{
	int result = pinning_apply(vm->handle, wanted, current, error);

	if (result == 0)
		affinity_settle(vm, wanted, unlisted);
	return result;
}

static int put_back(const struct lease *lease, struct error *error)
{
	CLEANUP(pinning_clear) struct pinning current = { 0 }, wanted = { 0 };
	size_t foreign = 0;
	int result = pinning_read(lease->vm->handle, &current, error);

	for (size_t i = 0; result == 0 && i < current.count; i++) {
		const struct pin *pin = &current.pins[i];
		const struct cpuset *original = pinning_find(&lease->original, pin->kind, pin->id);

		if (!original)
			continue;
		if (!pinning_has(&lease->applied, pin) && !pinning_has(&lease->previous, pin) &&
		    !pinning_has(&lease->original, pin))
			foreign++;
		else if (pinning_set(&wanted, pin->kind, pin->id, original) < 0)
			result = error_no_memory(error);
	}
	if (foreign)
		log_warning("someone else has since pinned %zu of the threads of %s; that stays",
			    foreign, lease->vm->name);
	return result ?: apply(lease->vm, &wanted, &lease->unlisted, &current, error);
}

static void lease_clear(struct lease *lease)
{
	pinning_clear(&lease->original);
	pinning_clear(&lease->unlisted);
	pinning_clear(&lease->applied);
	pinning_clear(&lease->previous);
	lease->vm = NULL;
}

/* Works from the mark alone, so that an ordinary exit takes the same path as a recovery. */
static int undo(struct vm *vm, const xmlNode *mark, struct error *error)
{
	__attribute__((cleanup(lease_clear))) struct lease lease = { .vm = vm };

	if (xml_number(mark, "version", 0) != LEASE_VERSION)
		return error_set(error, ENOTSUP,
				 "a newer virtbench marked %s; restore it with that one", vm->name);

	int result = pinning_from_xml(xml_child(mark, "original"), &lease.original, error) ?:
		     pinning_from_xml(xml_child(mark, "unlisted"), &lease.unlisted, error) ?:
		     pinning_from_xml(xml_child(mark, "applied"), &lease.applied, error) ?:
		     pinning_from_xml(xml_child(mark, "previous"), &lease.previous, error);

	if (result == 0 && lease.applied.count)
		result = put_back(&lease, error);
	return result ?: domain_set_metadata(vm->handle, LEASE_URI, NULL, NULL, error);
}

int lease_recover(struct vm *vm, struct error *error)
{
	const xmlNode *mark = NULL;
	CLEANUP(xmlFreeDoc) xmlDoc *document = read_mark(vm, &mark, error);

	if (!mark)
		return document ? 0 : -EIO;
	if (holder_lives(mark))
		return error_set(error, EBUSY, "another virtbench, process %lld, is measuring %s",
				 xml_number(mark, "pid", 0), vm->name);

	int result = undo(vm, mark, error);

	if (result < 0)
		return error_prefix(error, result, "cannot undo what a killed run left");
	log_info("restored %s, which a killed run had left behind", vm->name);
	return 1;
}

int lease_take(struct lease *lease, struct vm *vm, unsigned int term_s, struct error *error)
{
	int result = lease_recover(vm, error);

	if (result < 0)
		return result;
	*lease = (struct lease){ .vm = vm, .term_s = term_s };
	return write_mark(lease, error);
}

int lease_renew(struct lease *lease, struct error *error)
{
	const xmlNode *mark = NULL;
	CLEANUP(xmlFreeDoc) xmlDoc *document = read_mark(lease->vm, &mark, error);

	if (!document)
		return -EIO;
	if (!is_mine(mark))
		return error_set(error, EBUSY, "something else replaced virtbench's mark on %s",
				 lease->vm->name);
	return write_mark(lease, error);
}

static int pins_for(const struct placement *placement, const struct pinning *original,
		    struct pinning *pinning)
{
	int result = pinning_copy(pinning, original);

	for (size_t i = 0; i < pinning->count && !cpuset_is_empty(&placement->vcpus); i++) {
		struct pin *pin = &pinning->pins[i];

		pin->cpus = pin->kind == PIN_VCPU ? placement->vcpus : placement->emulator;
	}
	return result;
}

int lease_place(struct lease *lease, const struct placement *placement, struct error *error)
{
	CLEANUP(pinning_clear) struct pinning current = { 0 };
	int result = pinning_read(lease->vm->handle, &current, error);

	if (result < 0)
		return result;
	if (lease->applied.count && !pinning_equal(&current, &lease->applied))
		return error_set(error, EBUSY, "something else changed the pinning of %s meanwhile",
				 lease->vm->name);
	pinning_clear(&lease->applied);
	if (!lease->original.count &&
	    (affinity_read(lease->vm, &current, &lease->unlisted, error) < 0 ||
	     pinning_copy(&lease->original, &current) < 0))
		return error_no_memory(error);
	if (pinning_copy(&lease->previous, &current) < 0 ||
	    pins_for(placement, &lease->original, &lease->applied) < 0)
		return error_no_memory(error);

	const struct pinning *unlisted =
		cpuset_is_empty(&placement->vcpus) ? &lease->unlisted : NULL;

	result = lease_renew(lease, error)
			 ?: apply(lease->vm, &lease->applied, unlisted, &current, error);
	pinning_clear(&lease->previous);
	return result ?: write_mark(lease, error);
}

static int release(struct vm *vm, struct error *error)
{
	const xmlNode *mark = NULL;
	int result = vm_reconnect(vm, error);

	if (result < 0)
		return result;

	CLEANUP(xmlFreeDoc) xmlDoc *document = read_mark(vm, &mark, error);

	if (!document)
		return -EIO;
	return is_mine(mark) ? undo(vm, mark, error) : 0;
}

int lease_release(struct lease *lease, struct error *error)
{
	struct vm *vm = lease->vm;
	int result = vm ? release(vm, error) : 0;
	bool placed = lease->applied.count;
	struct error state;

	lease_clear(lease);
	if (placed && vm_has_left(vm))
		return error_set(error, ESRCH,
				 "%s was saved or migrated with the pinning changed; where it next "
				 "runs, run: virtbench restore %s",
				 vm->name, vm->uuid);
	/* Otherwise, live pins and live metadata end with the guest. */
	if (result == 0 || result == -ESRCH || (vm->handle && vm_check(vm, &state) == -ESRCH))
		return 0;
	return error_set(error, result, "cannot restore %s (%s); run: virtbench restore %s",
			 vm->name, error->text, vm->uuid);
}
