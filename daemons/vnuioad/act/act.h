/* SPDX-License-Identifier: BSD-2-Clause */
/* Carries out one action on one domain, through libvirt. Any thread; may block for minutes. */
#pragma once

#include "act/pins.h"
#include "observe/domain_info.h"

struct order {
	enum action action;
	struct layout layout; /* for ACTION_MOVE; ACTION_BIND uses its seat */
	bool keep_binding;    /* after ACTION_BIND */
	bool forget;	      /* remove the record after ACTION_RELEASE */
};

struct outcome {
	char report[256];	   /* what was read back; "" if there was nothing to do */
	struct domain_info *facts; /* afterwards, also after most failures; the caller frees them */
};

/*
 * Reads the domain afresh first. Returns -ENOENT if it is gone, -EBUSY if it must now be left
 * alone, and -EOPNOTSUPP if libvirt cannot do this to it.
 */
int act(const struct site *site, virDomainPtr domain, const struct order *order,
	struct outcome *outcome, struct error *error);

/* Releases and forgets every running domain that has a record, and logs each. Returns how many. */
int act_restore_all(const struct site *site, const char *uri, struct error *error);
