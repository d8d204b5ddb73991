// SPDX-License-Identifier: BSD-2-Clause
/* A preload that misspells "clsact" in requests to the kernel, which then knows no such qdisc. */
#include <dlfcn.h>
#include <string.h>
#include <sys/socket.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is reserved */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	ssize_t (*real)(int, const struct msghdr *, int) = dlsym(RTLD_NEXT, "sendmsg");

	for (size_t i = 0; i < message->msg_iovlen; i++) {
		const struct iovec *part = &message->msg_iov[i];
		char *kind = memmem(part->iov_base, part->iov_len, "clsact", sizeof("clsact"));

		if (kind)
			*kind = 'x';
	}
	return real(fd, message, flags);
}
