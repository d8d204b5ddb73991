/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A hybrid network function. An eBPF program parses each packet and looks its flow up in a match
 * table. A hit is counted and acted on in the kernel; a miss goes to user space, which may answer
 * with a rule. docs/pipeline.md is the guide.
 *
 * Threads. Each queue serves one thread at a time, and so do attach, detach and repair together.
 * Any threads may call the rest at once, unless it says otherwise. Only those three, and making
 * or resuming a pipeline, need privileges.
 *
 * Functions that return int give 0 or a negative errno. A struct that begins with `size` may grow:
 * set that to its sizeof. Zero selects the default of each other field.
 */
#ifndef VNF_PIPELINE_H
#define VNF_PIPELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <vnf/classifier.h>
#include <vnf/hooks.h>
#include <vnf/listener.h>
#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VNF_PIPELINE_MAX_QUEUES 64
#define VNF_PIPELINE_MAX_FLOWS (UINT32_C(1) << 26)
#define VNF_PIPELINE_MAX_WILDCARDS (UINT32_C(1) << 20)

struct vnf_pipeline;

/* A key and its reverse name the same flow. */
struct vnf_flow_key {
	uint8_t src[16], dst[16];    /* IPv4 as ::ffff:a.b.c.d */
	uint16_t src_port, dst_port; /* host byte order; 0 but for TCP and UDP */
	uint16_t vlan;		     /* the innermost id, or 0 */
	uint8_t ip_proto;
	uint8_t reserved; /* set to 0 */
} __attribute__((aligned(8)));

/* What becomes of a packet that no rule matches. */
enum vnf_miss {
	VNF_MISS_PASS,	 /* it goes on to the stack */
	VNF_MISS_CLONE,	 /* it goes on, and the listener gets a copy */
	VNF_MISS_LISTEN, /* the listener gets it at tc ingress, and a copy at other hooks */
};

/*
 * The kernel adds a rule for each new flow itself, so that all its packets are counted. They go up
 * as misses do until user space sets the rule, or the limit on copies is reached.
 */
#define VNF_PIPELINE_TRACK 0x01u
/* A packet that passes several hooks counts at the first, also through NAT. Uses skb->tc_index. */
#define VNF_PIPELINE_COUNT_ONCE 0x02u
/* Drop, rather than pass, malformed packets and misses that the listener cannot take. */
#define VNF_PIPELINE_FAIL_CLOSED 0x04u
/* Clone every IP packet, hit or miss. */
#define VNF_PIPELINE_CLONE_ALL 0x08u
#define VNF_PIPELINE_IGNORE_VLAN 0x10u
/* Key IP-in-IP by the inner packet. */
#define VNF_PIPELINE_INNER_IP 0x20u
/* Give GRE, VXLAN, Geneve and GTP-U packets no flow, but clone each as VNF_EVENT_TUNNEL. */
#define VNF_PIPELINE_CLONE_TUNNELS 0x40u
/* A SYN on a closed TCP flow continues it, rather than ends it. */
#define VNF_PIPELINE_KEEP_CLOSED 0x80u
/* Later fragments count in the flow of their datagram too. */
#define VNF_PIPELINE_COUNT_FRAGMENTS 0x100u
/* Make room for vnf_pipeline_set_label(). */
#define VNF_PIPELINE_LABELS 0x200u

struct vnf_pipeline_options {
	size_t size;
	uint32_t miss;	     /* an enum vnf_miss */
	uint32_t flags;	     /* VNF_PIPELINE_... */
	uint32_t max_flows;  /* 65536 */
	uint32_t queues;     /* 1; all packets of a flow go to the same one */
	uint32_t ring_bytes; /* of each queue, a power of two; 4 MiB */
	uint16_t tcp_copies; /* of a tracked TCP flow; 32 */
	uint16_t udp_copies; /* of any other tracked flow; 32 */
	uint32_t priority;   /* of the tc hooks, up to 65535; 100, before the suite's */
	uint32_t reserved;
	uint64_t max_wildcards; /* 0, and then packets pay nothing for them */
};

/* Needs CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN; for VNF_MISS_LISTEN, also /dev/net/tun. */
VNF_API int vnf_pipeline_new(const struct vnf_pipeline_options *options,
			     struct vnf_pipeline **pipeline);
/*
 * The same, with the flows, rules and labels that an ended process left on any of these interfaces.
 * Its waiting events come too, if the queues are as many and as large. Set the wildcard rules and
 * the holding again, and then attach. The first repair takes that process's hooks off all other
 * interfaces. Also needs CAP_SYS_ADMIN. Fails with -ENOENT if nothing was left, -EBUSY if the
 * process lives, or -EPROTO if its tables have another layout.
 */
VNF_API int vnf_pipeline_resume(const struct vnf_pipeline_options *options,
				const char *const *interfaces, size_t count,
				struct vnf_pipeline **pipeline);
/* Detaches from every interface. Takes NULL. */
VNF_API void vnf_pipeline_free(struct vnf_pipeline *pipeline);

/* Which packets VNF_MISS_LISTEN hands up. The others are cloned. */
enum vnf_hold {
	VNF_HOLD_IF_READY, /* all, while the listener keeps up; the default */
	VNF_HOLD_NEVER,
	VNF_HOLD_FRAGMENTS, /* only those that come before the first of their datagram */
	/*
	 * All, and with no limit on a tracked flow's copies. A packet that finds no room in its
	 * ring or in the table is dropped, also at egress. A queue that nobody has dispatched for
	 * VNF_PIPELINE_PATIENCE_NS falls back to VNF_HOLD_IF_READY.
	 */
	VNF_HOLD_ALWAYS,
};

#define VNF_PIPELINE_PATIENCE_NS 30000000000

/* Takes an enum vnf_hold, at any time. Fails with -EINVAL unless the miss is VNF_MISS_LISTEN. */
VNF_API int vnf_pipeline_set_hold(struct vnf_pipeline *pipeline, uint32_t hold);

/*
 * `hooks` is a set of VNF_HOOK_... XDP excludes ingress, and can neither mark a packet nor hand it
 * up. Replaces what a dead pipeline of the same priority left there. Fails with -EBUSY if a live
 * one, or another program, has the place; -ENODEV; -EEXIST if already attached to this interface;
 * -EPROTONOSUPPORT for an unknown link type; or -EMEDIUMTYPE beside a legacy ingress qdisc.
 */
VNF_API int vnf_pipeline_attach(struct vnf_pipeline *pipeline, const char *interface,
				uint32_t hooks);
/* If this fails, each vnf_pipeline_repair() tries again, and so does vnf_pipeline_free(). */
VNF_API int vnf_pipeline_detach(struct vnf_pipeline *pipeline, const char *interface);
/*
 * Attaches again if a hook was removed or overtaken, or the interface made anew, and then
 * returns 1. With NULL for the interface, does the same for the tap of VNF_MISS_LISTEN, if that was
 * deleted or set down.
 */
VNF_API int vnf_pipeline_repair(struct vnf_pipeline *pipeline, const char *interface);

/*
 * These act on both directions of a flow. With no flag at all, a rule passes. A rule also covers
 * its flow's fragments, and the ICMP errors about it.
 */
#define VNF_ACTION_DROP 0x01u
#define VNF_ACTION_MARK 0x02u
#define VNF_ACTION_DSCP 0x04u
#define VNF_ACTION_KEEP_COPYING 0x08u /* a tracked flow goes on up to its limit */
#define VNF_ACTION_CLONE 0x80u	      /* the listener gets a copy, as the packet came */
/* Drop, and answer the sender with a TCP reset or an ICMP error. XDP only drops. */
#define VNF_ACTION_REJECT 0x100u
/* These two qualify VNF_ACTION_KEEP_COPYING. */
#define VNF_ACTION_NO_HOLD 0x200u  /* packets are only cloned, and go on if that fails */
#define VNF_ACTION_NO_LIMIT 0x400u /* copies go on past the limit */
/* A datagram of the flow's first sender goes up as a miss does, if it has QUIC's long header. */
#define VNF_ACTION_WATCH_QUIC 0x800u
/* These act on the packets that travel as the rule's key does. */
#define VNF_ACTION_REWRITE 0x10u
#define VNF_ACTION_SET_MACS 0x20u
#define VNF_ACTION_REDIRECT 0x40u

struct vnf_action {
	size_t size;
	uint64_t flow_id;	     /* if not 0, change only this flow, and never add one */
	struct vnf_flow_key rewrite; /* the new addresses, of the same family, and ports */
	uint32_t flags;		     /* VNF_ACTION_... */
	uint32_t mark, mark_mask;    /* bits outside the mask stay; a mask of 0 means all */
	uint32_t redirect_ifindex;   /* sent out there */
	uint8_t src_mac[6], dst_mac[6];
	uint8_t dscp;
	uint8_t reserved[3];
};

#define VNF_FLOW_CLOSED 0x1u /* by a FIN each way, or a RST */
/* Under VNF_PIPELINE_COUNT_ONCE: another flow as it looks after NAT. It counts nothing. */
#define VNF_FLOW_TRANSLATED 0x2u

struct vnf_flow {
	size_t size;
	struct vnf_flow_key key;    /* as its first packet travelled, or its rule was first given */
	uint64_t id;		    /* tells it from earlier flows with this key */
	uint64_t first_ns, last_ns; /* as vnf_now_ns(); the last to within a timer tick */
	uint64_t packets[2], bytes[2]; /* as `key` travels, and the reverse */
	uint32_t ifindex;	       /* of a tracked flow's first packet */
	uint32_t queue;
	uint32_t flags; /* VNF_FLOW_... */
	uint32_t reserved;
	/* As on the wire, where an offloaded packet is several; the bytes from the IP header on. */
	uint64_t wire_packets[2], ip_bytes[2];
	uint64_t withheld; /* of `packets`: dropped, or handed up and not back */
	uint32_t in_ifindex[2], out_ifindex[2]; /* the first that each direction took, or 0 */
};

/*
 * Adds a rule, or changes its action and keeps its counters. Fails with -ENOSPC at max_flows,
 * -ENOENT if action->flow_id names no flow, or -EINVAL.
 */
VNF_API int vnf_pipeline_set(struct vnf_pipeline *pipeline, const struct vnf_flow_key *key,
			     const struct vnf_action *action);
VNF_API int vnf_pipeline_get(const struct vnf_pipeline *pipeline, const struct vnf_flow_key *key,
			     struct vnf_flow *flow);
/* Fills `flow`, unless it is NULL, with the final counts. */
VNF_API int vnf_pipeline_remove(struct vnf_pipeline *pipeline, const struct vnf_flow_key *key,
				struct vnf_flow *flow);

#define VNF_PIPELINE_MAX_LABEL_BYTES 1024

/*
 * A label is your own bytes about a flow. The kernel keeps it for vnf_pipeline_resume(), until the
 * flow is removed. There is room for 290 bytes a flow, on average. Setting fails with -ENOSPC or
 * -EMSGSIZE. Getting returns the size, or fails with -ENOENT or -EMSGSIZE.
 */
VNF_API int vnf_pipeline_set_label(struct vnf_pipeline *pipeline, const struct vnf_flow_key *key,
				   uint64_t flow_id, const void *label, size_t bytes);
VNF_API int vnf_pipeline_get_label(const struct vnf_pipeline *pipeline,
				   const struct vnf_flow_key *key, uint64_t flow_id, void *label,
				   size_t bytes);

/* In a wildcard rule: the packet is still a miss, and the other actions apply if it goes on. */
#define VNF_ACTION_SEND_UP VNF_ACTION_KEEP_COPYING

struct vnf_wildcard {
	const struct vnf_rule *match; /* of packets as they travel; `id` is unused, `priority` 0 */
	const struct vnf_action *action; /* any but REWRITE, SET_MACS and REDIRECT */
};

/*
 * Replaces all wildcard rules in one step. A packet with no flow gets the action of the first that
 * matches, and is a miss if none does. Fails with -ENOSPC above max_wildcards, or -EINVAL, and then
 * the old rules stay. It takes some milliseconds, and serves one thread at a time.
 */
VNF_API int vnf_pipeline_set_wildcards(struct vnf_pipeline *pipeline,
				       const struct vnf_wildcard *wildcards, size_t count);

typedef void vnf_flow_fn(void *context, const struct vnf_flow *flow);

/* Visits every flow. `fn` may set and remove rules. */
VNF_API int vnf_pipeline_walk(struct vnf_pipeline *pipeline, vnf_flow_fn *fn, void *context);
/* Removes flows that were quiet for idle_ns, or closed_ns if closed. `fn`, or NULL, sees each. */
VNF_API int vnf_pipeline_expire(struct vnf_pipeline *pipeline, uint64_t idle_ns, uint64_t closed_ns,
				vnf_flow_fn *fn, void *context);

enum vnf_event_type {
	VNF_EVENT_CLONED, /* the packet itself went on */
	VNF_EVENT_HANDED, /* the packet goes no further, unless it is re-injected */
	VNF_EVENT_TUNNEL, /* a copy that belongs to no flow; `key` is the outer one */
	VNF_EVENT_ENDED,  /* a new SYN removed a closed flow */
};

/* Made by the library, which may add fields at the end. Valid during the callback. */
struct vnf_event {
	struct vnf_flow_key key;	 /* as the packet travels; of its flow, for an ICMP error */
	uint64_t flow_id;		 /* 0 on a miss that is not tracked */
	const struct vnf_packet *packet; /* NULL for VNF_EVENT_ENDED */
	const struct vnf_flow *flow;	 /* only for VNF_EVENT_ENDED */
	uint32_t type;			 /* an enum vnf_event_type */
	uint32_t hook;			 /* VNF_HOOK_... */
	bool reply;			 /* it travels against the flow's first packet */
	bool dropped;			 /* a copy, whose packet the flow's rule dropped */
};

typedef void vnf_event_fn(void *context, const struct vnf_event *event);

/* Readable while events wait in the queue. */
VNF_API int vnf_pipeline_fd(const struct vnf_pipeline *pipeline, uint32_t queue);
/* Gives `fn` up to `budget` events, and returns how many. Never blocks. */
VNF_API size_t vnf_pipeline_dispatch(struct vnf_pipeline *pipeline, uint32_t queue, size_t budget,
				     vnf_event_fn *fn, void *context);
/* Sends a handed packet on from where it was taken. Its flow's rule acts on it, if there is one. */
VNF_API int vnf_pipeline_reinject(struct vnf_pipeline *pipeline, const struct vnf_event *event);
/* The same for a changed copy, whose checksums it mends: see vnf_injector_send_edited(). */
VNF_API int vnf_pipeline_reinject_edited(struct vnf_pipeline *pipeline,
					 const struct vnf_event *event, uint8_t *data,
					 size_t bytes);
/* Drops one handed packet, whatever its flow's rule. Takes VNF_ACTION_DROP or _REJECT. */
VNF_API int vnf_pipeline_refuse(struct vnf_pipeline *pipeline, const struct vnf_event *event,
				uint32_t action);

/* Packets, unless named bytes. */
struct vnf_pipeline_stats {
	size_t size;
	uint64_t packets, bytes;
	uint64_t not_ip;    /* these two have no flow, and pass */
	uint64_t malformed; /* (unless VNF_PIPELINE_FAIL_CLOSED) */
	uint64_t fragments; /* other than the first; they count in no flow */
	uint64_t cloned;
	uint64_t handed;
	uint64_t lost;	   /* copies and events that found their ring full */
	uint64_t refused;  /* not handed up, because the listener was behind or gone */
	uint64_t overflow; /* of new flows that could not be tracked; they pass, or fail closed */
	uint64_t dropped;  /* also those that were too big for their new way, and answered */
	uint64_t shed;	   /* of those, for want of room under VNF_HOLD_ALWAYS */
};

VNF_API int vnf_pipeline_get_stats(const struct vnf_pipeline *pipeline,
				   struct vnf_pipeline_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
