// SPDX-License-Identifier: BSD-2-Clause
/*
 * A preload that kills a program just before one of its steps: the calls by which it changes the
 * kernel, a file or a domain. KILL_AT_STEP names a file that holds a 64-bit count of the steps that
 * may still be taken. A test can set it at any time, and all threads and children share it.
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((typeof(&(name)))dlsym(RTLD_NEXT, #name))

/* From libvirt's remote_protocol.x. */
enum {
	LIBVIRT_PROGRAM = 0x20008086,
	LIBVIRT_DEFINE = 11,
	LIBVIRT_PIN_VCPU = 225,
	LIBVIRT_SET_NUMA = 254,
	LIBVIRT_SET_METADATA = 264,
	LIBVIRT_PIN_EMULATOR = 279,
	LIBVIRT_DEFINE_FLAGS = 350,
	LIBVIRT_PIN_IOTHREAD = 352,
};

static int64_t *steps_left;

__attribute__((constructor)) static void map_count(void)
{
	int fd = open(getenv("KILL_AT_STEP") ?: "", O_RDWR);

	steps_left = mmap(NULL, sizeof(*steps_left), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (steps_left == MAP_FAILED)
		abort();
	close(fd);
	unsetenv("LD_PRELOAD");
}

static void step_if(bool changes)
{
	if (changes && steps_left && __atomic_fetch_sub(steps_left, 1, __ATOMIC_SEQ_CST) <= 0)
		raise(SIGKILL);
}

/* Of each four rtnetlink types, the third only asks. */
static bool changes_network(int fd, const void *data, size_t bytes)
{
	const struct nlmsghdr *header = data;
	int family = 0;

	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof(family) });
	return family == AF_NETLINK && bytes >= sizeof(*header) &&
	       header->nlmsg_type % 4 != RTM_GETLINK % 4;
}

static bool changes_domain(const void *data, size_t bytes)
{
	struct {
		uint32_t length, program, version, procedure;
	} call = {};

	memcpy(&call, data, bytes < sizeof(call) ? 0 : sizeof(call));
	switch (ntohl(call.program) == LIBVIRT_PROGRAM ? ntohl(call.procedure) : 0) {
	case LIBVIRT_DEFINE:
	case LIBVIRT_PIN_VCPU:
	case LIBVIRT_SET_NUMA:
	case LIBVIRT_SET_METADATA:
	case LIBVIRT_PIN_EMULATOR:
	case LIBVIRT_DEFINE_FLAGS:
	case LIBVIRT_PIN_IOTHREAD:
		return true;
	default:
		return false;
	}
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t write(int fd, const void *data, size_t bytes)
{
	step_if(changes_domain(data, bytes));
	return REAL(write)(fd, data, bytes);
}

ssize_t send(int fd, const void *data, size_t bytes, int flags)
{
	step_if(changes_network(fd, data, bytes));
	return REAL(send)(fd, data, bytes, flags);
}

ssize_t sendto(int fd, const void *data, size_t bytes, int flags, __CONST_SOCKADDR_ARG to,
	       socklen_t size)
{
	step_if(changes_network(fd, data, bytes));
	return REAL(sendto)(fd, data, bytes, flags, to, size);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	step_if(changes_network(fd, message->msg_iov->iov_base, message->msg_iov->iov_len));
	return REAL(sendmsg)(fd, message, flags);
}

long syscall(long number, ...)
{
	long words[6];
	va_list args;

	va_start(args, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(args, long);
	va_end(args);

	int command = number == SYS_bpf ? (int)words[0] : -1;

	step_if(command == BPF_MAP_UPDATE_ELEM || command == BPF_MAP_DELETE_ELEM ||
		command == BPF_MAP_UPDATE_BATCH || command == BPF_MAP_DELETE_BATCH ||
		command == BPF_PROG_ATTACH || command == BPF_PROG_DETACH);
	return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int ioctl(int fd, unsigned long request, ...)
{
	va_list args;

	va_start(args, request);

	void *argument = va_arg(args, void *);

	va_end(args);
	step_if(request == TUNSETIFF || request == SIOCSIFFLAGS);
	return REAL(ioctl)(fd, request, argument);
}

#define ALWAYS_A_STEP(name, parameters, ...)    \
	int name parameters                     \
	{                                       \
		step_if(true);                  \
		return REAL(name)(__VA_ARGS__); \
	}

ALWAYS_A_STEP(flock, (int fd, int operation), fd, operation)
ALWAYS_A_STEP(fsync, (int fd), fd)
ALWAYS_A_STEP(listen, (int fd, int backlog), fd, backlog)
ALWAYS_A_STEP(rename, (const char *from, const char *to), from, to)
ALWAYS_A_STEP(unlink, (const char *path), path)
ALWAYS_A_STEP(sched_setaffinity, (pid_t pid, size_t size, const cpu_set_t *cpus), pid, size, cpus)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
