/* SPDX-License-Identifier: BSD-2-Clause */
/* What the policy sees and what it answers. Nodes are indexes in the snapshot, not kernel ids. */
#pragma once

#include "decide/steady.h"
#include "common/array.h"
#include "common/virt/topology.h"

#define NODES_MAX TOPOLOGY_NODES_MAX
/* Pool 0 is ordinary memory; each other one holds the huge pages of one size. */
#define POOLS_MAX 9

typedef uint64_t nodemask;

#define NODE_BIT(node) ((nodemask)1 << (node))
#define NODES_FOREACH(node, mask)                                          \
	for (nodemask node##_rest = (mask), (node);                        \
	     node##_rest && ((node) = __builtin_ctzll(node##_rest), true); \
	     node##_rest &= node##_rest - 1)

/* Where a guest runs: one node, or for a wide guest the nearest few. No nodes: anywhere. */
struct placement {
	nodemask nodes;
	int home; /* the node that the others were chosen around */
};

enum memory_mode {
	MEMORY_BIND, /* move the pages, and keep them there with a hard limit */
	MEMORY_MOVE, /* move them, and again when they drift; no limit at any time */
	MEMORY_OFF,
};

struct thresholds {
	double busy_pps;
	double cpu_limit, memory_limit;	   /* no move takes a node past these shares */
	double cpu_overload, memory_short; /* past these, a node sheds guests, or their binding */
	double wait_limit;  /* of a guest's runnable time; past it, guests give way */
	double burst_share; /* of a guest's vCPUs, for which cores are kept */
	double remote_ratio, min_accesses, memory_drift;
	double share_floor, margin;
	uint64_t confirm_ns, displace_ns, cooldown_ns, release_ns;
	uint64_t payback_ns; /* a move must save its cost in this time; 0 for no such rule */
	enum memory_mode memory;
};

struct node_state {
	int id;
	unsigned int cpus;	   /* those that guests may share */
	unsigned int cores;	   /* of those CPUs, with SMT siblings counted once */
	unsigned int pinned_cores; /* others, which guests have pinned */
	nodemask socket, cache;	   /* the nodes that share its socket, and its L3 cache */
	double busy_cores;	   /* the busy time of `cpus`, in which each sibling counts */
	double latest_cores;	   /* the last sample of that, not smoothed */
	double capacity_bytes[POOLS_MAX], used_bytes[POOLS_MAX];
	unsigned int distances[NODES_MAX];
};

/* Why a guest is left alone. */
enum skip_reason {
	SKIP_NONE,
	SKIP_STARTING,
	SKIP_PINNED,
	SKIP_DEFINED, /* by `vnuioad place` */
	SKIP_OPTED_OUT,
	SKIP_VHOST_USER,
	SKIP_MIGRATING,
	SKIP_MEASURED,
	SKIP_UNREADABLE,
	SKIP_COUNT,
};

enum access_source {
	ACCESS_RESIDENT,
	ACCESS_FAULTS,
	ACCESS_COUNTERS,
};

struct accesses {
	double local, remote;
};

/* What the policy remembers of a guest from one decision to the next. Times are 0 for never. */
struct history {
	struct placement wanted;
	bool pending;	    /* it was not there yet */
	unsigned int flaps; /* targets that were withdrawn before it went there */
	uint64_t wanted_ns, moved_ns, memory_ns, busy_ns, shed_ns, flapped_ns;
	struct steady pps, cores; /* the cores with the threads that wait */
	double peak_cores;	  /* its highest recent demand */
	uint64_t peak_ns;
	bool gave_way;	       /* lately, to a burst that may come again */
	unsigned int stalls;   /* recent times that it waited for CPU on a node that had room */
	bool went_to_nic;      /* by its last move */
	unsigned int retreats; /* recent times that it took its memory away from a NIC's node */
	uint64_t retreat_ns;   /* when that was last asked of it */
	uint64_t drifted_ns;   /* since when fetching its stray pages would have paid */
};

struct guest_state {
	enum skip_reason skip;
	unsigned int vcpus, cells, pool;
	double memory_bytes; /* the configured maximum */
	bool memory_fixed;   /* pinned for a device's DMA */
	bool memory_refused; /* it cannot be moved */
	bool ranged;	     /* its owner's mask spans nodes, and it is placed within that */

	struct placement placement;
	nodemask bound;	   /* the hard limit on its memory, if it has one */
	bool bound_by_us;  /* else someone else's */
	nodemask reserved; /* room kept for it while it starts */
	bool acting;	   /* an action is under way */
	bool moving_memory;
	bool backing_off; /* an action has failed lately */

	double pps, total_cores;
	double waiting_cores;		     /* its threads that are runnable but have no CPU */
	double latest_cores, latest_waiting; /* the last samples of those two, not smoothed */
	struct accesses counters, faults;
	struct history history;

	/* Last, as they are large and mostly unused. */
	double nic_pps[NODES_MAX]; /* by the node of the NIC that carries it */
	double cores[NODES_MAX];
	double resident_bytes[NODES_MAX]; /* in its pool */
	uint16_t range_cores[NODES_MAX];  /* if `ranged`: the usable cores in its mask */
};

struct snapshot {
	const struct thresholds *limits;
	struct node_state nodes[NODES_MAX];
	int node_count;
	struct guest_state *guests;
	size_t guest_count;
};

enum action {
	ACTION_NONE,
	ACTION_MOVE,  /* threads, to the target; an old binding is lifted */
	ACTION_BIND,  /* memory, to the guest's placement; it stays bound only under MEMORY_BIND */
	ACTION_WIDEN, /* lift the binding */
	ACTION_RELEASE, /* back to the original placement */
	ACTION_COUNT,
};

/* Why the target is what it is. */
enum reason {
	REASON_SKIPPED,
	REASON_QUIET,
	REASON_NIC_UNKNOWN,
	REASON_AT_NIC,
	REASON_NEXT_BEST,
	REASON_DISPLACED,
	REASON_OVERLOADED,
	REASON_NO_ROOM,
	REASON_TOO_WIDE,
	REASON_LITTLE_GAIN,
	REASON_CROWDS,	 /* it would push unpinned guests off their memory */
	REASON_STRANDED, /* its memory cannot follow its threads */
	REASON_COUNT,
};

/* Why a guest is not at its target yet. */
enum delay {
	DELAY_NONE,
	DELAY_CONFIRMING,
	DELAY_COOLING,
	DELAY_ROOM,
	DELAY_ACTING,
};

/* What keeps a guest from a node. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_CPU,
	OBSTACLE_MEMORY,
	OBSTACLE_SIZE,
	OBSTACLE_LEFTOVERS,
	OBSTACLE_FIXED_MEMORY,
};

enum memory_reason {
	MEMORY_UNPLACED,
	MEMORY_IS_LOCAL,
	MEMORY_IS_REMOTE,
	MEMORY_HAS_DRIFTED,
	MEMORY_IN_THE_WAY,
	MEMORY_IS_BOUND,
	MEMORY_IS_SHORT,
	MEMORY_NO_ROOM,
	MEMORY_IS_FIXED,
	MEMORY_IN_CELLS,
	MEMORY_DISABLED,
	MEMORY_REFUSED,
};

struct decision {
	const struct guest_state *guest;
	enum action action;
	struct placement target;
	enum reason reason;
	enum delay delay;
	int nic_node;		/* the one that carries most of its traffic, or -1 */
	enum obstacle obstacle; /* at that node */
	double obstacle_share;	/* how full the guest would make it */
	nodemask crowded;	/* where it would push out more than its traffic pays for */
	enum memory_reason memory;
	struct history history; /* for the next snapshot */
};
