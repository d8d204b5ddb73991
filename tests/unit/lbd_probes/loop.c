// SPDX-License-Identifier: BSD-2-Clause
#include "loop.h"

#include <signal.h>
#include <sys/resource.h>

struct event_base *base;

void loop_setup(void)
{
	signal(SIGPIPE, SIG_IGN);
	base = event_base_new();
	ck_assert_ptr_nonnull(base);
}

void loop_teardown(void)
{
	event_base_free(base);
}

union peer loop_address(unsigned int number, uint16_t port)
{
	return (union peer){ .v4 = { .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(0x7f010000 + number) } };
}

int loop_bind(union peer *address, int type)
{
	socklen_t size = sizeof(address->v4);
	int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	ck_assert_int_ge(fd, 0);
	ck_assert_int_eq(bind(fd, &address->any, size), 0);
	ck_assert_int_eq(getsockname(fd, &address->any, &size), 0);
	return fd;
}

void loop_limit_descriptors(unsigned int count)
{
	struct rlimit limit;

	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = count;
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
}
