// SPDX-License-Identifier: BSD-2-Clause
#include "outlet.h"

#include "base/tun.h"

#include <linux/if_tun.h>

int outlet_open(struct error *error)
{
	int ifindex;
	int fd = tun_open(OUTLET_NAME, IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL, 0, &ifindex);

	return fd < 0 ? error_errno(error, -fd, "cannot make the tun device " OUTLET_NAME) : fd;
}
