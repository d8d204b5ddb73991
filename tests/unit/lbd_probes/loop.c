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

struct endpoint loop_address(unsigned int number, uint16_t port)
{
	return (struct endpoint){
		address_from_raw(AF_INET, &(uint32_t){ htonl(0x7f010000 + number) }), port
	};
}

int loop_bind(struct endpoint *address, int type)
{
	struct sockaddr_storage any;
	struct sockaddr_in bound = { 0 };
	socklen_t size = endpoint_to_sockaddr(address, &any);
	int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	ck_assert_int_ge(fd, 0);
	ck_assert_int_eq(bind(fd, (struct sockaddr *)&any, size), 0);
	ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&bound, &size), 0);
	address->port = ntohs(bound.sin_port);
	return fd;
}

void loop_limit_descriptors(unsigned int count)
{
	struct rlimit limit;

	ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = count;
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
}
