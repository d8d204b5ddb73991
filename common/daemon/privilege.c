// SPDX-License-Identifier: BSD-2-Clause
#include "common/daemon/privilege.h"

#include "common/text.h"

#include <ctype.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>

#define NOBODY 65534

DEFINE_CLEANUP(cap_t, cap_free)

int privilege_require(uint64_t needed, struct error *error)
{
	CLEANUP(cap_free) cap_t held = cap_get_proc();
	char missing[256] = "";

	if (!held)
		return error_errno(error, errno, "cannot read the process's capabilities");
	for (cap_value_t capability = 0; capability < 64; capability++) {
		cap_flag_value_t value = CAP_CLEAR;

		cap_get_flag(held, capability, CAP_EFFECTIVE, &value);
		if (!(needed & PRIVILEGE(capability)) || value == CAP_SET)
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

static int become(const char *user, const char *fallback, struct error *error)
{
	const struct passwd *entry = user ? getpwnam(user) : getpwnam(fallback) ?: getpwnam("nobody");
	uid_t uid = entry ? entry->pw_uid : NOBODY;
	gid_t gid = entry ? entry->pw_gid : NOBODY;

	if (user && !entry)
		return error_set(error, ENOENT, "there is no user \"%.64s\"", user);
	if (uid == 0)
		return 0;
	if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0)
		return error_errno(
			error, errno,
			"cannot become %s (grant CAP_SETUID and CAP_SETGID, or give \"--user root\" to drop only the capabilities)",
			entry ? entry->pw_name : "nobody");
	return 0;
}

int privilege_drop(const char *user, const char *fallback, struct error *error)
{
	if (geteuid() == 0 && become(user, fallback, error) < 0)
		return -EPERM;
	return privilege_keep_only(0, error);
}
