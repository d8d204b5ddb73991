// SPDX-License-Identifier: BSD-2-Clause
/* The back end that leaves the engines to the vnf_halo module. */
#include "halo/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

struct kernel {
	struct halo_backend backend;
	int fd;
};

static int kernel_ioctl(const struct halo_backend *backend, unsigned long command,
			uintptr_t argument)
{
	return ioctl(((const struct kernel *)backend)->fd, command, argument) ? -errno : 0;
}

static int kernel_attach(struct halo_backend *backend, uint32_t table,
			 const struct table_shape *shape, void *memory)
{
	struct halo_attach attach = {
		.table = table,
		.memory = (uintptr_t)memory,
		.shape = (uintptr_t)shape,
	};

	return kernel_ioctl(backend, HALO_ATTACH, (uintptr_t)&attach);
}

static void kernel_detach(struct halo_backend *backend, uint32_t table)
{
	kernel_ioctl(backend, HALO_DETACH, table);
}

static void kernel_wake(struct halo_backend *backend, uint32_t thread)
{
	kernel_ioctl(backend, HALO_WAKE, thread);
}

/* The module stops the engines when the last process that has the device lets go of it. */
static void kernel_close(struct halo_backend *backend, bool inherited __attribute__((unused)))
{
	if (backend->shared)
		munmap(backend->shared, sizeof(*backend->shared));
	close(((struct kernel *)backend)->fd);
	free(backend);
}

static const struct halo_backend_ops kernel_ops = {
	.attach = kernel_attach,
	.detach = kernel_detach,
	.wake = kernel_wake,
	.close = kernel_close,
};

static int kernel_start(struct kernel *kernel, const struct halo_start *start)
{
	struct halo_versions versions = { 0 };
	int error = kernel_ioctl(&kernel->backend, HALO_GET_VERSIONS, (uintptr_t)&versions);

	if (error || versions.abi != HALO_ABI_VERSION || versions.layout != TABLE_LAYOUT_VERSION)
		return -EPROTO;

	void *shared = mmap(NULL, sizeof(struct halo_shared), PROT_READ | PROT_WRITE, MAP_SHARED,
			    kernel->fd, 0);

	if (shared == MAP_FAILED)
		return -errno;
	kernel->backend.shared = shared;
	return kernel_ioctl(&kernel->backend, HALO_START, (uintptr_t)start);
}

int halo_kernel_open(const struct halo_start *start, struct halo_backend **backend)
{
	int fd = open("/dev/" HALO_DEVICE_NAME, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT ? -ENODEV : -errno;

	struct kernel *kernel = malloc(sizeof(*kernel));

	if (!kernel) {
		close(fd);
		return -ENOMEM;
	}
	*kernel = (struct kernel){ .backend.ops = &kernel_ops, .fd = fd };

	int error = kernel_start(kernel, start);

	if (error)
		kernel_close(&kernel->backend, false);
	else
		*backend = &kernel->backend;
	return error;
}
