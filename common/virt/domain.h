/* SPDX-License-Identifier: BSD-2-Clause */
/* libvirt's connections and domains, with failures as struct error. Any thread. */
#pragma once

#include "common/virt/xml.h"

#include <libvirt/libvirt.h>
#include <libvirt/virterror.h>

DEFINE_CLEANUP(virConnectPtr, virConnectClose)
DEFINE_CLEANUP(virDomainPtr, virDomainFree)

/* Also stops libvirt from printing its errors. */
virConnectPtr domain_connect(const char *uri, struct error *error);

/*
 * "ACTION: what libvirt last said on this thread". Returns -ENOENT if the domain is gone,
 * -EOPNOTSUPP if the request cannot work in its present state or set-up, and else -EIO.
 */
int domain_failure(struct error *error, const char *action);

/* `flags` are virDomainGetXMLDesc's. */
xmlDoc *domain_definition(virDomainPtr domain, unsigned int flags, struct error *error);

/* Replaces the live metadata of that namespace by `element`, or removes it if that is NULL. */
int domain_set_metadata(virDomainPtr domain, const char *uri, const char *prefix, xmlNode *element,
			struct error *error);

/* The QEMU process of a running domain of the local system daemon, or a negative errno. */
pid_t domain_pid(const char *name, struct error *error);
