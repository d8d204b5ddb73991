// SPDX-License-Identifier: BSD-2-Clause
#include <vnf/tun.h>

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/if_tun.h>

/* Fills in the request's name. */
static int find_or_make(struct vnf_tun *tun, int socket_fd, struct ifreq *request)
{
	if (tun->fd < 0)
		tun->fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK);
	if (tun->fd < 0)
		return -errno;
	if (ioctl(tun->fd, TUNGETIFF, request)) {
		*request = (struct ifreq){ .ifr_flags = (short)tun->flags };
		snprintf(request->ifr_name, sizeof(request->ifr_name), "%s", tun->name);
		tun->ifindex = 0;
		if (ioctl(tun->fd, TUNSETIFF, request))
			return -errno;
	}
	if (ioctl(socket_fd, SIOCGIFINDEX, request))
		return -errno;
	tun->ifindex = tun->ifindex ?: request->ifr_ifindex;
	/* If ours was moved to another namespace, its name here is someone else's. */
	return request->ifr_ifindex == tun->ifindex ? 0 : -ENODEV;
}

static int raise_device(int socket_fd, struct ifreq *request, int mtu)
{
	if (ioctl(socket_fd, SIOCGIFFLAGS, request))
		return -errno;
	if (request->ifr_flags & IFF_UP)
		return 0;
	request->ifr_mtu = mtu;
	if (mtu && ioctl(socket_fd, SIOCSIFMTU, request))
		return -errno;
	request->ifr_flags = IFF_UP | IFF_NOARP;
	return ioctl(socket_fd, SIOCSIFFLAGS, request) ? -errno : 1;
}

int vnf_tun_ensure(struct vnf_tun *tun)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };
	int result;

	if (fd < 0)
		return -errno;
	result = find_or_make(tun, fd, &request) ?: raise_device(fd, &request, tun->mtu);
	close(fd);
	return result;
}
