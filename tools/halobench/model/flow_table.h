/* SPDX-License-Identifier: BSD-2-Clause */
/* Exact-match workloads: one real table of flows, and the lookups of packets in it. */
#pragma once

#include "model/reference.h"
#include "workload/rules.h"

#include <vnf/table.h>

/* A header's ports, protocol and IPv4 addresses. */
#define IPV4_KEY_BYTES 16

enum flow_layout {
	LAYOUT_RTE_HASH,
	LAYOUT_VNF_TABLE,
	LAYOUT_SINGLE_HASH, /* rte_hash's buckets and entries, but one bucket for a key */
};

struct flow_table {
	struct workload workload;
	struct reference *reference; /* one of these two is NULL */
	struct vnf_table *native;
	uint32_t key_bytes;
	uint32_t count;
	double hit_percent;		  /* 100 unless the caller changes it */
	const struct vnf_header *headers; /* a recorded trace, or NULL for random flows */
};

/* An empty table. Random flows have keys of up to IPV4_KEY_BYTES. */
struct flow_table *flow_table_new(enum flow_layout layout, uint32_t capacity, uint32_t key_bytes);
/* Adds random flows until there are `count`. Packets pick among them evenly. */
void flow_table_fill(struct flow_table *flows, uint32_t count);
/* The same, but stops with false at the first flow that finds no room. Not for a vnf_table. */
bool flow_table_try_fill(struct flow_table *flows, uint32_t count);
/* A table of `count` flows, as rte_hash in the smallest power of two that stays under 90% full. */
struct flow_table *flow_table_filled(uint32_t count, uint32_t key_bytes);
/* A table of every flow in the trace, which must outlive it and have zeros in unused fields. */
struct flow_table *flow_table_recorded(enum flow_layout layout, const struct trace *trace);
void flow_table_free(struct flow_table *flows);
DEFINE_CLEANUP(struct flow_table *, flow_table_free)

#define FLOW_TABLE CLEANUP(flow_table_free) struct flow_table
