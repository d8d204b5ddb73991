// SPDX-License-Identifier: BSD-2-Clause
#include "common/virt/domain.h"

#include "common/text.h"
#include "common/sysfs.h"

#include <limits.h>
#include <string.h>

#define PID_FILE "/run/libvirt/qemu/%s.pid"

static void stay_silent(UNUSED void *context, UNUSED virErrorPtr failure)
{
}

virConnectPtr domain_connect(const char *uri, struct error *error)
{
	virSetErrorFunc(NULL, stay_silent);

	virConnectPtr connection = virConnectOpen(uri);

	if (!connection)
		error_format(error, "cannot reach libvirt at %s (is libvirtd running?): %s",
			     uri ?: "its default address", virGetLastErrorMessage());
	return connection;
}

int domain_failure(struct error *error, const char *action)
{
	error_format(error, "%s: %s", action, virGetLastErrorMessage());
	switch (virGetLastErrorCode()) {
	case VIR_ERR_NO_DOMAIN:
		return -ENOENT;
	case VIR_ERR_NO_SUPPORT:
	case VIR_ERR_OPERATION_INVALID:
	case VIR_ERR_OPERATION_UNSUPPORTED:
		return -EOPNOTSUPP;
	default:
		return -EIO;
	}
}

xmlDoc *domain_definition(virDomainPtr domain, unsigned int flags, struct error *error)
{
	CLEANUP(free) char *text = virDomainGetXMLDesc(domain, flags);

	if (text)
		return xml_parse(text, error);
	domain_failure(error, "cannot read the domain's XML");
	return NULL;
}

int domain_set_metadata(virDomainPtr domain, const char *uri, const char *prefix, xmlNode *element,
			struct error *error)
{
	CLEANUP(free) char *text = xml_format(element);

	if (element && !text)
		return error_no_memory(error);
	if (virDomainSetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, text, text ? prefix : NULL,
				 uri, VIR_DOMAIN_AFFECT_LIVE) < 0)
		return domain_failure(error, "cannot write the domain's metadata");
	return 0;
}

/* libvirt escapes the name in this one file's name as if it were XML. */
pid_t domain_pid(const char *name, struct error *error)
{
	static const char special[] = "&<>\"'";
	static const char *const entities[] = { "&amp;", "&lt;", "&gt;", "&quot;", "&apos;" };
	char escaped[PATH_MAX] = "";

	for (const char *at = name; *at; at++) {
		const char *found = strchr(special, *at);

		text_append(escaped, sizeof(escaped), "%.*s", found ? INT_MAX : 1,
			    found ? entities[found - special] : at);
	}

	pid_t pid = sysfs_number(0, PID_FILE, escaped) ?: sysfs_number(0, PID_FILE, name);

	return pid > 0 ? pid : error_set(error, ESRCH, "cannot read " PID_FILE, name);
}
