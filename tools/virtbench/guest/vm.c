// SPDX-License-Identifier: BSD-2-Clause
#include "guest/vm.h"

#include "common/text.h"

#include <string.h>

static int check_uri(const char *uri, struct error *error)
{
	/* What has no scheme is an alias, and is checked once libvirt has resolved it. */
	if (!uri || !strchr(uri, ':') || strncmp(uri, "qemu:///", 8) == 0 ||
	    strncmp(uri, "qemu+unix:///", 13) == 0)
		return 0;
	return error_set(error, EINVAL,
			 "%s is not this host's QEMU driver: run virtbench on the guest's own "
			 "host, with qemu:///system or qemu:///session",
			 uri);
}

static int connect_to_libvirt(struct vm *vm, struct error *error)
{
	int result = check_uri(vm->uri ?: getenv("LIBVIRT_DEFAULT_URI"), error);

	if (result < 0)
		return result;
	vm->connection = domain_connect(vm->uri, error);
	if (!vm->connection)
		return -ECONNREFUSED;

	CLEANUP(free) char *uri = virConnectGetURI(vm->connection);

	vm->is_system = uri && strstr(uri, ":///system");
	return check_uri(uri, error);
}

static void disconnect(struct vm *vm)
{
	if (vm->handle)
		virDomainFree(TAKE(vm->handle));
	if (vm->connection)
		virConnectClose(TAKE(vm->connection));
}

/* Only libvirt's word for it makes a guest absent: the pins of an absent one are not put back. */
static int failure(const struct vm *vm, struct error *error)
{
	if (virGetLastErrorCode() == VIR_ERR_NO_DOMAIN)
		return error_set(error, ESRCH, "the guest %s has stopped", vm->name);
	return error_set(error, EIO, "lost libvirt: %s", virGetLastErrorMessage());
}

static int no_such_domain(virConnectPtr connection, const char *name, struct error *error)
{
	CLEANUP(free) char *uri = virConnectGetURI(connection);
	CLEANUP(free) virDomainPtr *all = NULL;
	struct text_suggestion suggestion = { .word = name };
	int count = virConnectListAllDomains(connection, &all, 0);

	if (count < 0)
		return domain_failure(error, "cannot list the guests");
	for (int i = 0; i < count; i++)
		text_suggest(&suggestion, virDomainGetName(all[i]));
	if (suggestion.best)
		error_format(error, "%s has no guest called \"%s\"; did you mean \"%s\"?",
			     uri ?: "libvirt", name, suggestion.best);
	else
		error_format(error, "%s has no guest called \"%s\"; see virsh list --all",
			     uri ?: "libvirt", name);
	for (int i = 0; i < count; i++)
		virDomainFree(all[i]);
	return -ENOENT;
}

static int look_up(struct vm *vm, const char *name, struct error *error)
{
	char *end;
	long id = strtol(name, &end, 10);

	vm->handle = virDomainLookupByName(vm->connection, name)
			     ?: virDomainLookupByUUIDString(vm->connection, name);
	if (!vm->handle && !*end && id > 0 && id <= INT_MAX)
		vm->handle = virDomainLookupByID(vm->connection, (int)id);
	if (!vm->handle)
		return no_such_domain(vm->connection, name, error);
	snprintf(vm->name, sizeof(vm->name), "%s", virDomainGetName(vm->handle));
	virDomainGetUUIDString(vm->handle, vm->uuid);
	vm->id = virDomainGetID(vm->handle);

	int active = virDomainIsActive(vm->handle);

	if (active < 0)
		return failure(vm, error);
	if (!active)
		return error_set(error, ESRCH,
				 "the guest %s is not running; start it with virsh start",
				 vm->name);
	return 0;
}

#define COPY(field, text) snprintf(field, sizeof(field), "%s", text)

static void read_devices(struct vm *vm, const xmlNode *devices)
{
	XML_FOREACH(nic, devices, "interface") {
		if (!*vm->bridge)
			COPY(vm->bridge, xml_attribute(xml_child(nic, "source"), "bridge"));
		text_append(vm->macs, sizeof(vm->macs), "%s%s", *vm->macs ? " " : "",
			    xml_attribute(xml_child(nic, "mac"), "address"));
	}
	XML_FOREACH(channel, devices, "channel") {
		if (xml_attribute_is(xml_child(channel, "target"), "name",
				     "org.qemu.guest_agent.0"))
			vm->has_agent = true;
	}
	XML_FOREACH(disk, devices, "disk") {
		const char *where = xml_attribute_is(disk, "type", "block") ? "dev" : "file";

		if (!xml_attribute_is(disk, "device", "disk"))
			continue;
		COPY(vm->disk_source, xml_attribute(xml_child(disk, "source"), where));
		COPY(vm->disk_target, xml_attribute(xml_child(disk, "target"), "dev"));
		break;
	}
}

static int read_definition(struct vm *vm, struct error *error)
{
	CLEANUP(xmlFreeDoc) xmlDoc *document = domain_definition(vm->handle, 0, error);

	if (!document)
		return -EIO;

	const xmlNode *root = xmlDocGetRootElement(document);
	const xmlNode *vcpu = xml_child(root, "vcpu");

	COPY(vm->accelerator,
	     xml_attribute_is(root, "type", "qemu") ? "tcg" : xml_attribute(root, "type"));
	vm->vcpu_count = (int)xml_number(vcpu, "current", strtol(xml_content(vcpu), NULL, 10));
	read_devices(vm, xml_child(root, "devices"));
	return 0;
}

struct vm *vm_open(const char *uri, const char *name, struct error *error)
{
	CLEANUP(vm_free) struct vm *vm = calloc(1, sizeof(*vm));

	if (!vm)
		return error_null(error, "out of memory");
	vm->uri = uri;
	if (connect_to_libvirt(vm, error) || look_up(vm, name, error) || read_definition(vm, error))
		return NULL;
	virConnectGetVersion(vm->connection, &vm->qemu_version);
	virConnectGetLibVersion(vm->connection, &vm->libvirt_version);
	return TAKE(vm);
}

void vm_free(struct vm *vm)
{
	if (vm)
		disconnect(vm);
	free(vm);
}

int vm_reconnect(struct vm *vm, struct error *error)
{
	/* A connection is known to be dead only after a call on it has failed. */
	if (vm->handle &&
	    (virDomainIsActive(vm->handle) >= 0 || virConnectIsAlive(vm->connection) == 1))
		return 0;
	disconnect(vm);

	int result = connect_to_libvirt(vm, error);

	if (result < 0)
		return result;
	vm->handle = virDomainLookupByUUIDString(vm->connection, vm->uuid);
	return vm->handle ? 0 : failure(vm, error);
}

int vm_check(const struct vm *vm, struct error *error)
{
	CLEANUP(virDomainFree)
	virDomainPtr now = virDomainLookupByUUIDString(vm->connection, vm->uuid);
	int state, reason;

	if (!now || virDomainGetState(now, &state, &reason, 0) < 0)
		return failure(vm, error);
	if (virDomainGetID(now) != vm->id || state == VIR_DOMAIN_SHUTOFF ||
	    state == VIR_DOMAIN_SHUTDOWN)
		return error_set(error, ESRCH, "the guest %s has stopped", vm->name);
	if (state == VIR_DOMAIN_CRASHED)
		return error_set(error, EAGAIN, "the guest %s has crashed", vm->name);
	if (state == VIR_DOMAIN_PAUSED && reason == VIR_DOMAIN_PAUSED_SAVE)
		return error_set(error, EAGAIN, "the guest %s is being saved", vm->name);
	if (state == VIR_DOMAIN_PAUSED || state == VIR_DOMAIN_PMSUSPENDED)
		return error_set(error, EAGAIN, "the guest %s is paused; wake it with virsh %s",
				 vm->name, state == VIR_DOMAIN_PAUSED ? "resume" : "dompmwakeup");
	return 0;
}

bool vm_has_left(const struct vm *vm)
{
	int state, reason;

	return vm->handle && virDomainGetState(vm->handle, &state, &reason, 0) == 0 &&
	       state == VIR_DOMAIN_SHUTOFF &&
	       (reason == VIR_DOMAIN_SHUTOFF_SAVED || reason == VIR_DOMAIN_SHUTOFF_MIGRATED);
}
