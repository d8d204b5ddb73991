// SPDX-License-Identifier: BSD-2-Clause
#include "act/vip_tun.h"

#include <linux/if_tun.h>

struct vnf_tun vip_tun_unmade(void)
{
	return (struct vnf_tun){ VIP_TUN_NAME, IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL, .fd = -1 };
}

int vip_tun_ensure(struct vnf_tun *vip_tun, struct error *error)
{
	int result = vnf_tun_ensure(vip_tun);

	return result < 0 ? error_errno(error, result, "cannot make the tun device " VIP_TUN_NAME)
			  : result;
}
