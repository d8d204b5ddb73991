// SPDX-License-Identifier: BSD-2-Clause
#include "common/daemon/privilege.h"

#include "common/text.h"

#include <ctype.h>
#include <sys/prctl.h>

DEFINE_CLEANUP(cap_t, cap_free)

static bool has(cap_t held, cap_value_t capability)
{
	cap_flag_value_t value;

	return cap_get_flag(held, capability, CAP_EFFECTIVE, &value) == 0 && value == CAP_SET;
}

int privilege_require(uint64_t needed, struct error *error)
{
	CLEANUP(cap_free) cap_t held = cap_get_proc();
	char missing[256] = "";

	if (!held)
		return error_errno(error, errno, "cannot read the process's capabilities");
	for (cap_value_t capability = 0; capability < 64; capability++) {
		if (!(needed & PRIVILEGE(capability)) || has(held, capability))
			continue;

		char *name = cap_to_name(capability);

		text_append(missing, sizeof(missing), "%s%s", *missing ? ", " : "", name ?: "?");
		cap_free(name);
	}
	for (char *at = missing; *at; at++)
		*at = toupper((unsigned char)*at);
	if (*missing)
		return error_set(error, EPERM, "not privileged: run as root (sudo), or grant %s",
				 missing);
	return 0;
}

int privilege_keep_only(uint64_t kept, struct error *error)
{
	CLEANUP(cap_free) cap_t held = cap_get_proc();

	if (!held)
		return error_errno(error, errno, "cannot read the process's capabilities");
	for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
		if (kept & PRIVILEGE(capability))
			continue;
		cap_set_flag(held, CAP_EFFECTIVE, 1, &capability, CAP_CLEAR);
		cap_set_flag(held, CAP_PERMITTED, 1, &capability, CAP_CLEAR);
	}
	cap_clear_flag(held, CAP_INHERITABLE);
	/* Without no_new_privs, root would get everything back by running any program. */
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || cap_set_proc(held) < 0)
		return error_errno(error, errno, "cannot drop privileges");
	return 0;
}
