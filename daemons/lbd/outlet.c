// SPDX-License-Identifier: BSD-2-Clause
#include "outlet.h"

#include <fcntl.h>
#include <net/if.h>
#include <linux/if_tun.h>
#include <sys/ioctl.h>

int outlet_open(struct error *error)
{
	struct ifreq make = { .ifr_name = OUTLET_NAME,
			      .ifr_flags = IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL };
	struct ifreq raise = { .ifr_name = OUTLET_NAME, .ifr_flags = IFF_UP | IFF_NOARP };
	CLEANUP(close) int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	CLEANUP(close) int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

	if (control < 0 || fd < 0 || ioctl(fd, TUNSETIFF, &make) < 0 ||
	    ioctl(control, SIOCSIFFLAGS, &raise) < 0)
		return error_errno(error, errno, "cannot make the tun device " OUTLET_NAME);
	return TAKE_FD(fd);
}
