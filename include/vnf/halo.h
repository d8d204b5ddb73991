/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * HALO's instructions (Yuan et al., ISCA 2019), emulated by threads: LOOKUP_B, LOOKUP_NB and
 * SNAPSHOT_READ over a vnf_table. They give the table's own answers, and are slower than it: this
 * is for writing and checking programs. `halobench model` predicts what the hardware would gain.
 *
 * Threads. Any number of threads may look up at once, beside each table's writer. A result line
 * belongs to one thread at a time. Attaching and detaching count as writes to the table. The
 * child of a fork may use and destroy its copies of the tables, and destroy the vnf_halo, but call
 * nothing else here.
 *
 * Functions that return int give 0 or a negative errno.
 */
#ifndef VNF_HALO_H
#define VNF_HALO_H

#include <stddef.h>
#include <stdint.h>

#include <vnf/classifier.h>
#include <vnf/table.h>
#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VNF_HALO_MAX_ENGINES 64
#define VNF_HALO_MAX_TABLES 1024
#define VNF_HALO_MAX_LINES 128
/* The results that one line holds. */
#define VNF_HALO_LINE_SLOTS 8

/* Look up in software while a table has few active flows. */
#define VNF_HALO_HYBRID 0x1u

enum vnf_halo_backend {
	VNF_HALO_THREADS, /* threads of this process */
	VNF_HALO_KERNEL,  /* threads of the vnf_halo module */
};

struct vnf_halo;
struct vnf_halo_table;
struct vnf_halo_line;
struct vnf_halo_classifier;

/* Zero selects the default of each field but `size`. */
struct vnf_halo_options {
	size_t size;	  /* sizeof(struct vnf_halo_options) */
	uint32_t backend; /* an enum vnf_halo_backend */
	uint32_t flags;	  /* VNF_HALO_... */
	uint32_t engines; /* one for each emulated cache slice; by default 16 */
	/* The threads that share the engines; by default one less than the caller has CPUs. */
	uint32_t threads;
	/*
	 * A CPU for each of `threads`, which must then be set. By default the module's threads are
	 * bound to the caller's last CPUs, and those of the process are not bound.
	 */
	const uint32_t *cpus;
	uint32_t hybrid_flows; /* software is used below this many active flows; by default 64 */
	uint32_t flow_window;  /* lookups between scans of a flow register; by default 1024 */
};

/* Counters run from creation, and lag by the queries in flight. */
struct vnf_halo_info {
	size_t size;		  /* set by the caller to sizeof(struct vnf_halo_info) */
	uint64_t queries;	  /* that engines answered */
	uint64_t metadata_misses; /* queries whose table was not in the engine's metadata cache */
	uint64_t busy_waits;	  /* queries that the distributor held for a busy engine */
	uint64_t query_retries;	  /* times that a query gave way to a writer */
	uint64_t writer_waits;	  /* times that a writer found a lock bit set */
	uint32_t backend;
	uint32_t engines;
	uint32_t threads;
	uint32_t scoreboard_peak; /* the most queries that one engine has had at once */
};

struct vnf_halo_table_info {
	size_t size;	       /* set by the caller to sizeof(struct vnf_halo_table_info) */
	uint32_t engine;       /* the one that the distributor sends this table's queries to */
	uint32_t active_flows; /* as estimated in the last window; the register saturates at 111 */
	uint32_t in_software;  /* 1 while hybrid mode keeps lookups from the engine */
	uint32_t reserved;
};

/* Bit i of each mask stands for slot i. A slot that was never used is in neither. */
struct vnf_halo_snapshot {
	uint32_t pending;
	uint32_t found;
};

/*
 * Starts the engines. `options` may be NULL. Fails with -EINVAL, -ENOTSUP for an option that this
 * library lacks, or -ENOMEM; with the kernel back end also with -ENODEV if the module is not
 * loaded, -EACCES without access to /dev/vnf_halo, -EPERM for a CPU that is not the caller's,
 * -EPROTO if the module was built for another libvnf, or -EUSERS if it has too many clients.
 */
VNF_API int vnf_halo_create(const struct vnf_halo_options *options, struct vnf_halo **halo);

/* Takes NULL. Detach its classifiers first. Detaches its tables and frees its lines. */
VNF_API void vnf_halo_destroy(struct vnf_halo *halo);

/* Fills the first info->size bytes of `info`. Fails with -EINVAL if that size was not set. */
VNF_API int vnf_halo_get_info(const struct vnf_halo *halo, struct vnf_halo_info *info);

/*
 * Makes a table known to the engines. Write to it with the vnf_table functions as before: they now
 * wait for lock bits, and destroying the table detaches it. Fails with -EBUSY if the table is
 * attached already, -ENOSPC beyond VNF_HALO_MAX_TABLES, -ENOMEM, or -EDQUOT if the module may not
 * pin that much (RLIMIT_MEMLOCK, or its max_pinned_mib).
 */
VNF_API int vnf_halo_attach(struct vnf_halo *halo, struct vnf_table *table,
			    struct vnf_halo_table **attached);

/* Takes NULL. Waits for the queries in flight; no other thread may still send any. */
VNF_API void vnf_halo_detach(struct vnf_halo_table *attached);

VNF_API int vnf_halo_table_get_info(const struct vnf_halo_table *attached,
				    struct vnf_halo_table_info *info);

/* LOOKUP_B. Copies the key's value to `value` unless that is NULL, or fails with -ENOENT. */
VNF_API int vnf_halo_lookup_b(struct vnf_halo_table *attached, const void *key, void *value);

/* A place for the results of LOOKUP_NB. Fails with -ENOSPC beyond VNF_HALO_MAX_LINES. */
VNF_API int vnf_halo_line_create(struct vnf_halo *halo, struct vnf_halo_line **line);

/* Takes NULL. Waits for the results that are pending. */
VNF_API void vnf_halo_line_destroy(struct vnf_halo_line *line);

/*
 * LOOKUP_NB. Sends a query whose result goes to a slot of `line`, and waits only while the engine's
 * busy bit is set. The key is copied. Fails with -EBUSY if that slot is still pending, or -EINVAL
 * for a slot out of range or a line of another vnf_halo.
 */
VNF_API int vnf_halo_lookup_nb(struct vnf_halo_table *attached, const void *key,
			       struct vnf_halo_line *line, unsigned int slot);

/* SNAPSHOT_READ of a whole line. It never waits, and writes nothing to the line. */
VNF_API struct vnf_halo_snapshot vnf_halo_snapshot_read(const struct vnf_halo_line *line);

/* Repeats SNAPSHOT_READ until nothing is pending, leaving the CPU to others if that takes long. */
VNF_API struct vnf_halo_snapshot vnf_halo_line_wait(const struct vnf_halo_line *line);

/* The value found for a slot, aligned for any type and valid until the slot's next use, or NULL. */
VNF_API const void *vnf_halo_line_value(const struct vnf_halo_line *line, unsigned int slot);

/*
 * Gives the engines a table for each tuple of a classifier, which must outlive the attachment.
 * Rules may still be added and removed: the next lookup then builds the tables again. The
 * attachment takes four lines, and belongs to one thread at a time. Fails as vnf_halo_attach() and
 * vnf_halo_line_create() do.
 */
VNF_API int vnf_halo_classifier_attach(struct vnf_halo *halo,
				       const struct vnf_classifier *classifier,
				       struct vnf_halo_classifier **attached);

/* Takes NULL. */
VNF_API void vnf_halo_classifier_detach(struct vnf_halo_classifier *attached);

/*
 * Sends a LOOKUP_NB to every tuple as one batch, then sets `id` as vnf_classifier_lookup() would.
 * Can fail only after the rules have changed, and then as vnf_halo_classifier_attach() does.
 */
VNF_API int vnf_halo_classify(struct vnf_halo_classifier *attached, const struct vnf_header *header,
			      uint32_t *id);

#ifdef __cplusplus
}
#endif

#endif
