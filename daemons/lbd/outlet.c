// SPDX-License-Identifier: BSD-2-Clause
#include "outlet.h"

#include <linux/if_tun.h>

struct tun outlet_unmade(void)
{
	return (struct tun){ OUTLET_NAME, IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL, .fd = -1 };
}

int outlet_ensure(struct tun *outlet, struct error *error)
{
	int result = tun_ensure(outlet);

	return result < 0 ? error_errno(error, result, "cannot make the tun device " OUTLET_NAME)
			  : result;
}
