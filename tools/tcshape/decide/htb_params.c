// SPDX-License-Identifier: BSD-2-Clause
#include "decide/htb_params.h"

#include "common/config/units.h"

#define FRAME_BYTES 1514
#define SMALL_FRAME_BYTES 64
#define DATAGRAM_BYTES (72 * 1024)
#define DATAGRAM_FRAGMENTS 128

/* HTB forgets time that it was not woken in, past the bucket: this covers a late timer. */
#define BUCKET_NS (10 * NS_PER_MS)

/* The gate counts the bucket as backlog, so packets wait BUCKET_NS less than these. */
#define TARGET_NS (35 * NS_PER_MS)
#define BURST_NS (45 * NS_PER_MS)

/* Below this rate those times hold too few packets, and sizes in bytes take over. */
#define SLOW_BPS 2000000
#define SLOW_TARGET_BYTES (5 * FRAME_BYTES)
#define SLOW_BURST_BYTES (36 * 1024)
#define SLOW_MAX_NS (2 * NS_PER_S)

static uint64_t time_ns(uint64_t bytes, uint64_t bps)
{
	return bytes * 8 * NS_PER_S / bps;
}

struct shape_limit htb_params_policer(uint64_t bps)
{
	if (!bps)
		return (struct shape_limit){ 0 };

	struct shape_limit limit = {
		.cost = howmany((8 * NS_PER_S) << SHAPE_COST_SHIFT, bps),
		.target_ns = TARGET_NS,
		.burst_ns = BURST_NS,
	};

	if (bps < SLOW_BPS) {
		limit.target_ns =
			MIN(MAX(time_ns(SLOW_TARGET_BYTES, bps), TARGET_NS), SLOW_MAX_NS / 2);
		limit.burst_ns = MIN(time_ns(SLOW_BURST_BYTES, bps), SLOW_MAX_NS);
	}
	return limit;
}

uint64_t htb_params_bucket_ns(uint64_t bps)
{
	return MAX(BUCKET_NS, time_ns(FRAME_BYTES, bps));
}

/* HTB warns about a quantum outside 1,000 to 200,000 bytes. */
uint32_t htb_params_quantum_bytes(uint64_t bps)
{
	return MIN(MAX(bps / 8000, FRAME_BYTES), 65536);
}

static uint64_t burst_bytes(uint64_t bps)
{
	return htb_params_policer(bps).burst_ns / 1000 * (bps / 8) / 1000000;
}

uint32_t htb_params_queue_bytes(uint64_t bps)
{
	return MIN(2 * burst_bytes(bps) + 4 * DATAGRAM_BYTES, INT32_MAX);
}

uint32_t htb_params_queue_packets(uint64_t bps)
{
	return burst_bytes(bps) / SMALL_FRAME_BYTES + DATAGRAM_FRAGMENTS;
}
