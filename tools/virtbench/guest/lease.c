// SPDX-License-Identifier: BSD-2-Clause
#include "guest/lease.h"

#include "common/log.h"
#include "common/sysfs.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>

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

static bool holder_lives(const xmlNode *element)
{
	if (xml_number(element, "pid_namespace", 0) != pid_namespace())
		return xml_number(element, "expires", 0) > time(NULL);

	long long started = start_time(xml_number(element, "pid", 0));

	return started >= 0 && started == xml_number(element, "started", -1);
}

static bool is_mine(const xmlNode *element)
{
	return xml_number(element, "pid", 0) == getpid() &&
	       xml_number(element, "pid_namespace", 0) == pid_namespace() && holder_lives(element);
}

/* The element belongs to the document, and is NULL if the domain has none. */
static xmlDoc *fetch(const struct vm *vm, const xmlNode **element, struct error *error)
{
	xmlDoc *document = domain_definition(vm->handle, 0, error);

	*element = xml_metadata(xmlDocGetRootElement(document), VIRTBENCH_URI);
	return document;
}

static int store(const struct lease *lease, struct error *error)
{
	CLEANUP(xmlFreeDoc) xmlDoc *document = xml_parse("<measuring/>", error);
	xmlNode *element = xmlDocGetRootElement(document);

	if (pin_journal_write(&lease->journal, element, error) < 0 ||
	    xml_set(element, "expires", "%lld", (long long)time(NULL) + lease->term_s) < 0 ||
	    xml_set(element, "pid", "%d", getpid()) < 0 ||
	    xml_set(element, "started", "%lld", start_time(getpid())) < 0 ||
	    xml_set(element, "pid_namespace", "%lld", pid_namespace()) < 0)
		return error_no_memory(error);
	return domain_set_metadata(lease->vm->handle, VIRTBENCH_URI, "virtbench", element, error);
}

static int apply(const struct vm *vm, const struct pinning *wanted, const struct pinning *unlisted,
		 const struct pinning *current, struct error *error)
{
	int result = pinning_apply(vm->handle, wanted, current, error);

	if (result == 0)
		affinity_settle(vm, wanted, unlisted);
	return result;
}

static int put_back(const struct vm *vm, const struct pin_journal *journal, struct error *error)
{
	CLEAR(pinning_clear) struct pinning current = { 0 }, wanted = { 0 };
	int foreign = pinning_read(vm->handle, &current, error)
			      ?: pin_journal_revert(journal, &current, &wanted, error);

	if (foreign > 0)
		log_warning("someone else has since pinned %d of the threads of %s; that stays",
			    foreign, vm->name);
	return foreign < 0 ? foreign : apply(vm, &wanted, &journal->unlisted, &current, error);
}

/* Works from the element alone, so that an ordinary exit takes the same path as a recovery. */
static int undo(struct vm *vm, const xmlNode *element, struct error *error)
{
	CLEAR(pin_journal_clear) struct pin_journal journal = { 0 };
	int result = pin_journal_read(element, &journal, error);

	if (result == 0 && journal.applied.count)
		result = put_back(vm, &journal, error);
	return result ?: domain_set_metadata(vm->handle, VIRTBENCH_URI, NULL, NULL, error);
}

int lease_recover(struct vm *vm, struct error *error)
{
	const xmlNode *element;
	CLEANUP(xmlFreeDoc) xmlDoc *document = fetch(vm, &element, error);

	if (!element)
		return document ? 0 : -EIO;
	if (holder_lives(element))
		return error_set(error, EBUSY, "another virtbench, process %lld, is measuring %s",
				 xml_number(element, "pid", 0), vm->name);

	int result = undo(vm, element, error);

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
	return store(lease, error);
}

int lease_renew(struct lease *lease, struct error *error)
{
	const xmlNode *element;
	CLEANUP(xmlFreeDoc) xmlDoc *document = fetch(lease->vm, &element, error);

	if (!document)
		return -EIO;
	if (!is_mine(element))
		return error_set(error, EBUSY, "something else replaced virtbench's mark on %s",
				 lease->vm->name);
	return store(lease, error);
}

int lease_place(struct lease *lease, const struct placement *placement, struct error *error)
{
	CLEAR(pinning_clear) struct pinning current = { 0 }, target = { 0 };
	struct pin_journal *journal = &lease->journal;
	bool as_found = cpuset_is_empty(&placement->vcpus), first = !journal->original.count;
	int result = pinning_read(lease->vm->handle, &current, error);

	if (result < 0)
		return result;
	if (!first && !pinning_equal(&current, &journal->applied))
		return error_set(error, EBUSY, "something else changed the pinning of %s meanwhile",
				 lease->vm->name);
	if ((first && affinity_read(lease->vm, &current, &journal->unlisted, error) < 0) ||
	    pinning_copy(&target, first ? &current : &journal->original) < 0)
		return error_no_memory(error);
	for (size_t i = 0; !as_found && i < target.count; i++)
		target.pins[i].cpus =
			target.pins[i].kind == PIN_VCPU ? placement->vcpus : placement->emulator;
	result = pin_journal_begin(journal, &current, &target, error) ?: lease_renew(lease, error)
		?: apply(lease->vm, &target, as_found ? &journal->unlisted : NULL, &current, error);
	pinning_clear(&journal->previous);
	return result ?: store(lease, error);
}

static int release(struct vm *vm, struct error *error)
{
	const xmlNode *element;
	CLEANUP(xmlFreeDoc) xmlDoc *document = fetch(vm, &element, error);

	if (!document)
		return -EIO;
	return is_mine(element) ? undo(vm, element, error) : 0;
}

int lease_release(struct lease *lease, struct error *error)
{
	struct vm *vm = lease->vm;
	int result = vm ? vm_reconnect(vm, error) ?: release(vm, error) : 0;
	bool placed = lease->journal.applied.count;
	struct error state;

	pin_journal_clear(&lease->journal);
	lease->vm = NULL;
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
