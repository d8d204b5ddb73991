// SPDX-License-Identifier: BSD-2-Clause
#include "act/drop_privileges.h"

#include <grp.h>
#include <pwd.h>

#include "common/daemon/privilege.h"

/* Any process of the same user may signal dpid, so the package makes one for it alone. */
#define OWN_USER "vnfkit-dpid"
#define NOBODY 65534

static int become(const char *user, struct error *error)
{
	const struct passwd *entry = user ? getpwnam(user) : getpwnam(OWN_USER) ?: getpwnam("nobody");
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

int drop_privileges_process(const char *user, struct error *error)
{
	if (geteuid() == 0 && become(user, error) < 0)
		return -EPERM;
	return privilege_keep_only(0, error);
}
