/* SPDX-License-Identifier: BSD-2-Clause */
/* vnf_table against its peers. Each section prints Markdown; any failure ends the program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "measure/measure.h"

struct bench {
	int socket; /* of DPDK's heap on huge pages */
	unsigned int rounds;
	bool quick;
	struct error error;
};

/* Exits with the bench's error if `failed`. */
void bench_check(const struct bench *bench, bool failed);

/* Memory that is aligned for transparent huge pages and asks for them. */
void *bench_map_huge(size_t bytes);

void dpdk_start(struct bench *bench);

/* With the fastest hash and comparison that DPDK has for this size: 16 or 48 bytes. */
struct rte_hash *dpdk_hash_create(const struct bench *bench, uint32_t entries, uint32_t key_size);

void bench_hash16(struct bench *bench);
void bench_hash16_large(struct bench *bench);
void bench_hash40(struct bench *bench);
void bench_floor(struct bench *bench);
