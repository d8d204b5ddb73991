// SPDX-License-Identifier: BSD-2-Clause
/* DPDK needs no devices or reserved pages here, yet gets huge pages as the classifier does. */
#include <err.h>
#include <sys/mman.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_malloc.h>

#include "bench.h"

#define HEAP "huge"
#define HEAP_BYTES ((size_t)4 << 30)

int dpdk_start(void)
{
	char line[] = "classifier_peers --no-huge -m 64 --no-pci --no-shconf --no-telemetry "
		      "--force-max-simd-bitwidth=512 --log-level=*:error";
	char *arguments[16], *rest = line;
	char *heap = aligned_alloc(RTE_PGSIZE_2M, HEAP_BYTES);
	int count = 0;

	if (!heap || madvise(heap, HEAP_BYTES, MADV_HUGEPAGE))
		err(EXIT_FAILURE, "cannot get transparent huge pages for DPDK");
	while (rest)
		arguments[count++] = strsep(&rest, " ");
	if (rte_eal_init(count, arguments) < 0 || rte_malloc_heap_create(HEAP) ||
	    rte_malloc_heap_memory_add(HEAP, heap, HEAP_BYTES, NULL, 0, RTE_PGSIZE_2M))
		errx(EXIT_FAILURE, "cannot start DPDK: %s", rte_strerror(rte_errno));
	return rte_malloc_heap_get_socket(HEAP);
}
