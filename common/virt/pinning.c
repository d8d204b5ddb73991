// SPDX-License-Identifier: BSD-2-Clause
#include "common/virt/pinning.h"

#include <limits.h>
#include <string.h>

static const struct {
	const char *element, *id;
} forms[] = {
	[PIN_VCPU] = { "vcpupin", "vcpu" },
	[PIN_EMULATOR] = { "emulatorpin", NULL },
	[PIN_IOTHREAD] = { "iothreadpin", "iothread" },
};

void pinning_clear(struct pinning *pinning)
{
	free(pinning->pins);
	*pinning = (struct pinning){ 0 };
}

static struct pin *find(const struct pinning *pinning, enum pin_kind kind, unsigned int id)
{
	ARRAY_FOREACH(pin, pinning->pins, pinning->count) {
		if (pin->kind == kind && pin->id == id)
			return pin;
	}
	return NULL;
}

const struct cpuset *pinning_find(const struct pinning *pinning, enum pin_kind kind,
				  unsigned int id)
{
	const struct pin *pin = find(pinning, kind, id);

	return pin ? &pin->cpus : NULL;
}

int pinning_set(struct pinning *pinning, enum pin_kind kind, unsigned int id,
		const struct cpuset *cpus)
{
	struct pin value = { kind, id, *cpus }, *pin = find(pinning, kind, id);

	pin = pin ?: array_append(&pinning->pins, &pinning->count, sizeof(*pin));
	if (pin)
		*pin = value;
	return pin ? 0 : -ENOMEM;
}

int pinning_copy(struct pinning *to, const struct pinning *from)
{
	ARRAY_FOREACH(pin, from->pins, from->count) {
		if (pinning_set(to, pin->kind, pin->id, &pin->cpus) < 0)
			return -ENOMEM;
	}
	return 0;
}

bool pinning_has(const struct pinning *pinning, const struct pin *pin)
{
	const struct cpuset *cpus = pinning_find(pinning, pin->kind, pin->id);

	return cpus && cpuset_equal(cpus, &pin->cpus);
}

bool pinning_equal(const struct pinning *a, const struct pinning *b)
{
	for (size_t i = 0; i < a->count; i++) {
		if (!pinning_has(b, &a->pins[i]))
			return false;
	}
	return a->count == b->count;
}

static int add_iothreads(const xmlNode *domain, const struct cpuset *cpus, struct pinning *pinning)
{
	long count = strtol(xml_content(xml_child(domain, "iothreads")), NULL, 10);
	int result = 0;

	XML_FOREACH(thread, xml_child(domain, "iothreadids"), "iothread") {
		result |= pinning_set(pinning, PIN_IOTHREAD, xml_number(thread, "id", 0), cpus);
		count--;
	}
	/* libvirt gives the others the least ids that are free. */
	for (unsigned int id = 1; count > 0 && id <= CPUSET_MAX; id++) {
		if (find(pinning, PIN_IOTHREAD, id))
			continue;
		result |= pinning_set(pinning, PIN_IOTHREAD, id, cpus);
		count--;
	}
	return result;
}

int pinning_from_definition(const xmlNode *domain, struct cpuset *unpinned, struct pinning *pinning,
			    struct error *error)
{
	const xmlNode *vcpu = xml_child(domain, "vcpu");
	long count = strtol(xml_content(vcpu), NULL, 10);
	struct cpuset cpus;
	int result = 0;

	if (count < 1 || count > CPUSET_MAX)
		return error_set(error, EINVAL, "a domain must have 1 to %d vCPUs", CPUSET_MAX);
	if (cpuset_parse(xml_attribute(vcpu, "cpuset"), &cpus, error) < 0)
		return -EINVAL;
	if (!cpuset_is_empty(&cpus))
		*unpinned = cpus;
	for (long id = 0; id < count; id++)
		result |= pinning_set(pinning, PIN_VCPU, id, unpinned);
	if (result < 0 || pinning_set(pinning, PIN_EMULATOR, 0, unpinned) < 0 ||
	    add_iothreads(domain, unpinned, pinning) < 0)
		return error_no_memory(error);
	return pinning_from_xml(xml_child(domain, "cputune"), pinning, error);
}

static int read_unpinned(virDomainPtr domain, const xmlNode *root, struct cpuset *cpus)
{
	CLEANUP(free) unsigned char *map = NULL;

	/* What numad chose is not in the XML. */
	if (xml_attribute_is(xml_child(root, "vcpu"), "placement", "auto"))
		return virDomainGetEmulatorPinInfo(domain, cpus->bytes, sizeof(cpus->bytes),
						   VIR_DOMAIN_AFFECT_LIVE);

	int count = virNodeGetCPUMap(virDomainGetConnect(domain), &map, NULL, 0);

	if (count > 0)
		memcpy(cpus->bytes, map, VIR_CPU_MAPLEN(MIN(count, CPUSET_MAX)));
	return count;
}

int pinning_read(virDomainPtr domain, struct pinning *pinning, struct error *error)
{
	CLEANUP(xmlFreeDoc) xmlDoc *document = domain_definition(domain, 0, error);
	struct cpuset unpinned = { 0 };

	if (!document)
		return -EIO;
	if (read_unpinned(domain, xmlDocGetRootElement(document), &unpinned) < 0)
		return domain_failure(error, "cannot read the host's CPUs");
	return pinning_from_definition(xmlDocGetRootElement(document), &unpinned, pinning, error);
}

static int apply_pin(virDomainPtr domain, struct pin pin)
{
	int length = sizeof(pin.cpus.bytes);

	while (length > 1 && !pin.cpus.bytes[length - 1])
		length--;
	if (pin.kind == PIN_VCPU)
		return virDomainPinVcpuFlags(domain, pin.id, pin.cpus.bytes, length,
					     VIR_DOMAIN_AFFECT_LIVE);
	if (pin.kind == PIN_IOTHREAD)
		return virDomainPinIOThread(domain, pin.id, pin.cpus.bytes, length,
					    VIR_DOMAIN_AFFECT_LIVE);
	return virDomainPinEmulator(domain, pin.cpus.bytes, length, VIR_DOMAIN_AFFECT_LIVE);
}

int pinning_apply(virDomainPtr domain, const struct pinning *pinning, const struct pinning *current,
		  struct error *error)
{
	ARRAY_FOREACH(pin, pinning->pins, pinning->count) {
		char action[128];

		if ((current && pinning_has(current, pin)) || apply_pin(domain, *pin) == 0)
			continue;
		snprintf(action, sizeof(action), "cannot set %s %u to CPUs %.64s",
			 forms[pin->kind].element, pin->id, cpuset_text(&pin->cpus).text);
		return domain_failure(error, action);
	}
	return 0;
}

int pinning_to_xml(const struct pinning *pinning, xmlNode *parent, struct error *error)
{
	ARRAY_FOREACH(pin, pinning->pins, pinning->count) {
		xmlNode *node = xml_add(parent, forms[pin->kind].element);
		const char *id = forms[pin->kind].id;

		if ((id && xml_set(node, id, "%u", pin->id) < 0) ||
		    xml_set(node, "cpuset", "%s", cpuset_text(&pin->cpus).text) < 0)
			return error_no_memory(error);
	}
	return 0;
}

int pinning_from_xml(const xmlNode *parent, struct pinning *pinning, struct error *error)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(forms); kind++) {
		XML_FOREACH(node, parent, forms[kind].element) {
			long long id = forms[kind].id ? xml_number(node, forms[kind].id, -1) : 0;
			struct cpuset cpus;

			if (cpuset_parse(xml_attribute(node, "cpuset"), &cpus, error) < 0)
				return error_prefix(error, EINVAL, "<%s>", forms[kind].element);
			if (id < 0 || id > UINT_MAX || cpuset_is_empty(&cpus))
				return error_set(error, EINVAL, "<%s> lacks its thread or its CPUs",
						 forms[kind].element);
			if (pinning_set(pinning, kind, id, &cpus) < 0)
				return error_no_memory(error);
		}
	}
	return 0;
}

void pinning_remove_from_xml(xmlNode *parent)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(forms); kind++) {
		for (xmlNode *node; (node = xml_child(parent, forms[kind].element));)
			xml_remove(node);
	}
}
