// SPDX-License-Identifier: BSD-2-Clause
#include "observe/peer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

bool peer_set(union peer *peer, const struct sockaddr *address, uint16_t port)
{
	memset(peer, 0, sizeof(*peer));
	peer->any.sa_family = address->sa_family;
	if (address->sa_family == AF_INET) {
		const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;

		peer->v4.sin_addr = v4->sin_addr;
		peer->v4.sin_port = port ? htons(port) : v4->sin_port;
		return true;
	}
	if (address->sa_family == AF_INET6) {
		const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

		peer->v6.sin6_addr = v6->sin6_addr;
		peer->v6.sin6_scope_id = v6->sin6_scope_id;
		peer->v6.sin6_port = port ? htons(port) : v6->sin6_port;
		return true;
	}
	return false;
}

uint16_t peer_port(const union peer *peer)
{
	return ntohs(peer->any.sa_family == AF_INET ? peer->v4.sin_port : peer->v6.sin6_port);
}

int peer_compare(const union peer *a, const union peer *b)
{
	return memcmp(&a->v6, &b->v6, sizeof(a->v6));
}

int peer_connect(const union peer *peer, int type)
{
	socklen_t size = peer->any.sa_family == AF_INET ? sizeof(peer->v4) : sizeof(peer->v6);
	int fd = socket(peer->any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (connect(fd, &peer->any, size) && errno != EINPROGRESS) {
		int error = errno;

		close(fd);
		return -error;
	}
	return fd;
}

bool peer_error_is_local(int error)
{
	switch (error) {
	case EMFILE:
	case ENFILE:
	case ENOMEM:
	case ENOBUFS:
	case EAGAIN:
	case EADDRINUSE:
	case EADDRNOTAVAIL:
		return true;
	default:
		return false;
	}
}
