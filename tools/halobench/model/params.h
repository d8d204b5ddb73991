/* SPDX-License-Identifier: BSD-2-Clause */
/* Every number that the model depends on, with where it comes from. */
#pragma once

#include "common/error.h"

#include <math.h>
#include <stdbool.h>

#define PARAMS_MAX_CORES 64
#define PARAMS_MAX_SLOTS 64
#define PARAMS_MAX_BATCH 64

/*
 * X(name, default, least, most, WHOLE or REAL, source, meaning). NAN follows from the others. A
 * "reading" answers a question that the paper leaves open; readings.h tries each answer.
 */
/* clang-format off */
#define PARAMS(X) \
X(cores, 16, 1, PARAMS_MAX_CORES, WHOLE, "paper", "cores") \
X(clock_ghz, 2.1, 0.1, 10, REAL, "paper", "core clock, for energy") \
X(rob_entries, 192, 1, 4096, WHOLE, "paper", "reorder buffer") \
X(mshrs, 20, 1, PARAMS_MAX_SLOTS, WHOLE, "paper", "misses in flight for a core") \
X(l1_kib, 32, 1, 1024, WHOLE, "paper", "L1 data cache") \
X(l1_ways, 8, 1, 64, WHOLE, "paper", "its associativity") \
X(l2_kib, 1024, 1, 16384, WHOLE, "paper", "L2 cache") \
X(l2_ways, 16, 1, 64, WHOLE, "paper", "its associativity") \
X(llc_kib, 32768, 1, 262144, WHOLE, "paper", "last-level cache") \
X(llc_ways, 16, 1, 64, WHOLE, "paper", "its associativity") \
X(slices, 16, 1, 256, WHOLE, "paper", "LLC slices, each with an engine") \
X(slice_seed, 0, 0, 1e6, WHOLE, "assumed", "picks the hash from address to slice and engine") \
X(l1_cycles, 4, 1, 1e4, REAL, "published", "a core's latency to L1") \
X(l2_cycles, 14, 1, 1e4, REAL, "published", "to L2") \
X(llc_cycles, 55, 1, 1e4, REAL, "published", "to the LLC") \
X(dram_cycles, 189, 1, 1e5, REAL, "published", "to DRAM: 90 ns") \
X(dram_turn_cycles, 7, 1, 1e3, REAL, "paper", "a DDR4-2400 channel's time for a line") \
X(dram_channels, 6, 1, 64, WHOLE, "assumed", "memory channels, as on Skylake-SP") \
X(slice_turn_cycles, 2, 1, 1e3, REAL, "assumed", "a slice's time for a line, at 32 bytes a cycle") \
X(issue_width, 4, 1, 16, WHOLE, "assumed", "slots that a core's two threads share") \
X(ipc, 2, 0.1, 16, REAL, "assumed", "instructions a cycle while loads hit L1") \
X(software_instructions, 210, 1, 1e5, REAL, "paper", "an rte_hash lookup") \
X(software_load_percent, 36.2, 1, 100, REAL, "paper", "how many of them are loads") \
X(lock_percent, 13.1, 0, 90, REAL, "paper", "locking's share of a lookup in the LLC") \
X(lock_cycles, NAN, 0, 1e5, REAL, "derived", "that share, in cycles") \
X(halo_llc_ratio, 4.1, 0.1, 100, REAL, "paper", "how much faster an engine reaches the LLC") \
X(halo_dram_ratio, 1.6, 0.1, 100, REAL, "paper", "and DRAM") \
X(halo_llc_cycles, NAN, 0, 1e5, REAL, "derived", "an engine's latency to its slice") \
X(halo_dram_cycles, NAN, 0, 1e6, REAL, "derived", "and to DRAM") \
X(dispatch_cycles, NAN, 0, 1e5, REAL, "derived", "core to engine and back: the rest of llc_cycles") \
X(scoreboard_queries, 10, 1, PARAMS_MAX_SLOTS, WHOLE, "paper", "queries in flight for an engine") \
X(metadata_tables, 10, 1, 1024, WHOLE, "paper", "tables in its metadata cache") \
X(query_lookups, 8, 1, PARAMS_MAX_BATCH, WHOLE, "paper", "lookups in a non-blocking query") \
X(query_overlap, 1, 1, PARAMS_MAX_BATCH, WHOLE, "reading", "how many of those run at once") \
X(hash_cycles, 3, 0, 1e4, REAL, "assumed", "the hash unit, as one CRC32 instruction") \
X(compare_cycles, 1, 0, 1e4, REAL, "assumed", "comparing a bucket's signatures, or a key") \
X(saving_percent, 48.1, 0, 100, REAL, "paper", "computing time that an engine saves") \
X(stated_saving, 0, 0, 1, WHOLE, "reading", "1 if it saves only that, whatever hash_cycles is") \
X(issue_instructions, 2, 1, 1e4, REAL, "assumed", "loading the table's address, and the lookup") \
X(snapshot_instructions, 4, 0, 1e4, REAL, "assumed", "snapshot, compare, mask and branch") \
X(tcam_cycles, 4, 0, 1e4, REAL, "assumed", "a TCAM search: the paper's \"few cycles\"") \
X(sram_tcam_cycles, 8, 0, 1e4, REAL, "assumed", "an SRAM-TCAM search: two such steps") \
X(first_match, 1, 0, 1, WHOLE, "reading", "1 if a search in order stops at the best rule") \
X(rule_instructions, 10, 0, 1e4, REAL, "assumed", "checking a rule's port ranges") \
X(bulk_burst, 32, 1, PARAMS_MAX_BATCH, WHOLE, "assumed", "keys in a vnf_table bulk lookup") \
X(bulk_lead, 12, 0, PARAMS_MAX_BATCH, WHOLE, "assumed", "keys that it hashes ahead, as libvnf does") \
X(bulk_instructions, 91, 1, 1e4, REAL, "measured", "its instructions for each key") \
X(nat_instructions, 40, 0, 1e5, REAL, "assumed", "NAT: 20 to parse, 20 to rewrite") \
X(asset_instructions, 30, 0, 1e5, REAL, "assumed", "asset detection: 20 to parse, 10 to record") \
X(filter_instructions, 20, 0, 1e5, REAL, "assumed", "filter: 20 to parse") \
X(filter_hit_percent, 50, 0, 100, REAL, "assumed", "packets that match a filter rule") \
X(corunner_load_percent, 30, 1, 100, REAL, "assumed", "a co-runner's instructions that load") \
X(corunner_hot_kib, 16, 1, 65536, WHOLE, "assumed", "its stack and hot state") \
X(corunner_cold_percent, 5, 0, 100, REAL, "assumed", "its loads that go to its other data") \
X(corunner_overlap, 2, 1, 64, REAL, "assumed", "its misses in flight") \
X(acl_kib, 16, 1, 65536, WHOLE, "assumed", "ACL's other data: a trie of six rules") \
X(snort_kib, 4096, 1, 65536, WHOLE, "assumed", "Snort's: pattern automata") \
X(mtcp_kib, 1600, 1, 65536, WHOLE, "assumed", "mTCP's: 100 connections of 16 KiB") \
X(halo_tiles, 0.012, 0, 1e3, REAL, "paper", "an engine's area") \
X(halo_mw, 97.2, 0, 1e6, REAL, "paper", "its static power") \
X(halo_nj, 1.76, 0.001, 1e3, REAL, "paper", "its energy for a query") \
X(tcam_1kb_tiles, 0.001, 0, 1e3, REAL, "paper", "a TCAM's area, by its size") \
X(tcam_10kb_tiles, 0.066, 0, 1e3, REAL, "paper", "") \
X(tcam_100kb_tiles, 1.044, 0, 1e3, REAL, "paper", "") \
X(tcam_1mb_tiles, 9.343, 0, 1e3, REAL, "paper", "") \
X(tcam_1kb_mw, 71.1, 0, 1e6, REAL, "paper", "its static power") \
X(tcam_10kb_mw, 235.3, 0, 1e6, REAL, "paper", "") \
X(tcam_100kb_mw, 3850.5, 0, 1e6, REAL, "paper", "") \
X(tcam_1mb_mw, 26733.1, 0, 1e6, REAL, "paper", "") \
X(tcam_1kb_nj, 0.04, 0, 1e3, REAL, "paper", "its energy for a query") \
X(tcam_10kb_nj, 0.37, 0, 1e3, REAL, "paper", "") \
X(tcam_100kb_nj, 13.84, 0, 1e3, REAL, "paper", "") \
X(tcam_1mb_nj, 84.82, 0, 1e3, REAL, "paper", "") \
X(sram_power_percent, 55, 0, 1e3, REAL, "paper", "an SRAM-TCAM's power, of a TCAM's") \
X(sram_area_percent, 43, 0, 1e3, REAL, "paper", "and its area") \
X(max_entries_log2, 24, 3, 25, WHOLE, "paper", "the largest table of the size sweeps") \
X(register_windows, 4000, 1, 1e6, WHOLE, "assumed", "sets of flows for each flow register") \
X(warmup_packets, 10000, 0, 1e6, WHOLE, "paper", "packets before each measurement") \
X(measured_packets, 20000, 100, 1e6, WHOLE, "assumed", "packets in each measurement")
/* clang-format on */

struct params {
#define PARAM_FIELD(name, ...) double name;
	PARAMS(PARAM_FIELD)
#undef PARAM_FIELD
};

struct param {
	const char *name;
	const char *source;
	const char *meaning;
	size_t offset;
	double initial, least, most;
	bool whole;
};

/* Ends with an entry that has no name. */
extern const struct param param_table[];

struct params params_defaults(void);
/* Takes "NAME=VALUE". */
int params_set(struct params *params, const char *assignment, struct error *error);
/* Refuses values that are each in range, but describe no machine together. */
int params_check(const struct params *p, struct error *error);
/* Gives each derived parameter that was not set its value. The model runs on the result. */
struct params params_derive(const struct params *given);
double params_get(const struct params *params, const struct param *param);
