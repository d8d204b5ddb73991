// SPDX-License-Identifier: BSD-2-Clause
#include "base/tun.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/if_tun.h>

/* Returns the ifindex. */
static int raise_device(struct ifreq *request, int mtu)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq size = *request, flags = *request;
	int result;

	if (fd < 0)
		return -errno;
	size.ifr_mtu = mtu;
	flags.ifr_flags = IFF_UP | IFF_NOARP;
	if ((mtu && ioctl(fd, SIOCSIFMTU, &size)) || ioctl(fd, SIOCSIFFLAGS, &flags) ||
	    ioctl(fd, SIOCGIFINDEX, request))
		result = -errno;
	else
		result = request->ifr_ifindex;
	close(fd);
	return result;
}

int tun_open(const char *name, int flags, int mtu, int *ifindex)
{
	struct ifreq request = { .ifr_flags = (short)flags };
	int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0)
		return -errno;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	*ifindex = ioctl(fd, TUNSETIFF, &request) ? -errno : raise_device(&request, mtu);
	if (*ifindex >= 0)
		return fd;
	close(fd);
	return *ifindex;
}
