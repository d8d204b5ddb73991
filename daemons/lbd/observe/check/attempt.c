// SPDX-License-Identifier: BSD-2-Clause
#include "observe/check/attempt.h"

#include "observe/probe_scheduler.h"

#include <netinet/tcp.h>

/* Leaves room for a tunnel's header. */
#define DIRECT_SEGMENT_BYTES 1180

void check_attempt_finish(struct check_attempt *attempt)
{
	event_active(&attempt->deadline, EV_TIMEOUT, 0);
}

/* The datapath knows a direct check by its port, which bind() keeps from all other sockets. */
static int take_path(const struct check_attempt *attempt, int fd)
{
	struct sockaddr_storage local = { .ss_family = address_family(&attempt->peer.address) };
	socklen_t size = sizeof(local);

	if (attempt->direct_tag) {
		setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &(int){ DIRECT_SEGMENT_BYTES },
			   sizeof(int));
		if (setsockopt(fd, SOL_SOCKET, SO_PRIORITY, &attempt->direct_tag, sizeof(uint32_t)))
			return error_negative(errno);
	} else if (!address_is_any(&attempt->source)) {
		setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){ 1 }, sizeof(int));
		size = endpoint_to_sockaddr(&(struct endpoint){ .address = attempt->source },
					    &local);
	} else {
		return 0;
	}
	return bind(fd, (struct sockaddr *)&local, size) < 0 ? error_negative(errno) : 0;
}

int check_attempt_connect(const struct check_attempt *attempt, int type)
{
	CLEANUP(close) int fd = probe_socket(&attempt->peer, type);
	int result =
		fd < 0 ? fd : take_path(attempt, fd) ?: probe_connect_socket(fd, &attempt->peer);

	return result ?: TAKE_FD(fd);
}

unsigned long long check_attempt_timeout_ms(const struct check_attempt *attempt)
{
	return attempt->options->timeout_ns / NS_PER_MS;
}
