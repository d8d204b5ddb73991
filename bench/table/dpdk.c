// SPDX-License-Identifier: BSD-2-Clause
/* DPDK with no devices and no reserved huge pages, yet with its tables on huge pages as ours are.
 */
#include <err.h>

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_hash.h>
#include <rte_hash_crc.h>
#include <rte_malloc.h>
#include <rte_version.h>

#include "bench.h"

#define HEAP_NAME "huge"
#define HEAP_BYTES ((size_t)3 << 30)

void dpdk_start(struct bench *bench)
{
	char *arguments[] = { "versus_dpdk",
			      "--no-huge",
			      "-m",
			      "128",
			      "--no-pci",
			      "--no-shconf",
			      "--no-telemetry",
			      "--force-max-simd-bitwidth=512",
			      "--log-level=*:error" };

	if (rte_eal_init(ARRAY_SIZE(arguments), arguments) < 0 ||
	    rte_malloc_heap_create(HEAP_NAME) ||
	    rte_malloc_heap_memory_add(HEAP_NAME, bench_map_huge(HEAP_BYTES), HEAP_BYTES, NULL, 0,
				       RTE_PGSIZE_2M))
		errx(EXIT_FAILURE, "cannot start DPDK: %s", rte_strerror(rte_errno));
	bench->socket = rte_malloc_heap_get_socket(HEAP_NAME);
	printf("Peer: %s. Times are nanoseconds an operation, the median of %u interleaved rounds.\n",
	       rte_version(), bench->rounds);
}

static inline uint32_t crc_words(const uint64_t *words, size_t count, uint32_t crc)
{
#pragma GCC unroll 6
	for (size_t i = 0; i < count; i++)
#ifdef RTE_ARCH_X86_64
		crc = crc32c_sse42_u64(words[i], crc);
#else
		crc = rte_hash_crc_8byte(words[i], crc);
#endif
	return crc;
}

static uint32_t crc_16(const void *key, uint32_t size UNUSED, uint32_t seed)
{
	return crc_words(key, 2, seed);
}

/* The last 8 bytes are padding. */
static uint32_t crc_40_of_48(const void *key, uint32_t size UNUSED, uint32_t seed)
{
	return crc_words(key, 5, seed);
}

struct rte_hash *dpdk_hash_create(const struct bench *bench, uint32_t entries, uint32_t key_size)
{
	static unsigned int made;
	char name[RTE_HASH_NAMESIZE];
	struct rte_hash_parameters parameters = {
		.name = name,
		.entries = entries,
		.key_len = key_size,
		.hash_func = key_size == 16 ? crc_16 : crc_40_of_48,
		.socket_id = bench->socket,
	};

	snprintf(name, sizeof(name), "table%u", made++);

	struct rte_hash *hash = rte_hash_create(&parameters);

	if (!hash)
		errx(EXIT_FAILURE, "cannot make an rte_hash: %s", rte_strerror(rte_errno));
	return hash;
}
