/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The tables that lbd shares with its datapath. Most are arrays that lbd maps into its memory.
 *
 * They outlive the process, and the next lbd adopts them, so this is a stored format: a change to
 * any struct or enum here needs a new LB_LAYOUT_VERSION and a migration from the old one. Only a
 * field that takes spare room, and whose zero means what was done before, needs neither.
 */
#pragma once

#include "bpf/suite.h"
#include <vnf/bpf/packet.h>

#define LB_MAGIC 0x6c626421
#define LB_LAYOUT_VERSION 2

/* Id 0 means none. Records outnumber what a file may hold, since removed ones linger. */
#define LB_SERVICE_RECORDS 16384
#define LB_BACKEND_RECORDS 65536
#define LB_ADDRESS_RECORDS 16384
#define LB_ENDPOINTS_MAX (2 * (LB_SERVICE_RECORDS + LB_BACKEND_RECORDS))
#define LB_SERVICES_MAX 8192
#define LB_BACKENDS_MAX 32768
#define LB_SERVICE_BACKENDS_MAX 4096
#define LB_SOURCES_MAX 16
#define LB_ADDRESSES_MAX 8192 /* that services listen on */
#define LB_RANGES_MAX 8192    /* of ports, for each address and protocol */
#define LB_QUIC_ID_BYTES_MAX 15
#define LB_PREFIXES_MAX 262144
#define LB_SLOW_PREFIXES_MAX 262144
#define LB_STATS_SHARDS_MAX 16

#define LB_MAGLEV_SERVICES_MAX 512
#define LB_MAGLEV_SLOTS 65521 /* a prime */
#define LB_MAGLEV_CHUNK_SLOTS 512
#define LB_MAGLEV_CHUNKS 128

#define LB_LINK_RECORDS 65536 /* by ifindex, modulo this */
#define LB_WAYS 8
/* The flow table's first arrays are extent 0. A bucket's or a line's id has its extent on top. */
#define LB_EXTENTS 8
#define LB_EXTENT_SHIFT 23
#define LB_EXTENT_UNIT 64 /* buckets */
#define LB_LOCKS 16384
#define LB_BALANCERS 16
#define LB_LINE __attribute__((aligned(64)))

/* Time is that of bpf_ktime_get_ns() and vnf_now_ns(), in ticks of 16 microseconds. */
#define LB_TICK_SHIFT 14
#define LB_TICKS(ns) ((__u64)(ns) >> LB_TICK_SHIFT)
#define LB_SECONDS(s) LB_TICKS((s) * 1000000000ULL)

#define LB_LOOPBACK_IFINDEX 1

/* The priority of a packet that is on its way through the firewall: see firewall.h. */
#define LB_TAG (SUITE_JUDGE_MAJOR << 16)
#define LB_TAG_MASK 0xffff0000U
#define LB_TAG_EPOCH 1U
#define LB_TAG_MAY_FRAGMENT 2U
#define LB_TAG_UNSERVED 4U /* see routed.h */
#define LB_TAG_KNOWN 8U	   /* it has a flow */
#define LB_TAG_EARLY 16U   /* so it is to come back before the firewall sees it */
/* See slow.h. */
#define LB_TAG_SEND 32U
#define LB_TAG_TRACKED 64U  /* connection tracking is to follow its flow */
#define LB_TAG_COVERED 128U /* an IPsec policy may apply */
#define LB_TAG_DIRECT 256U  /* under dsr, where no reply could be encrypted */
/* Decrypted in transport mode, or redirected, which no tc program sees: lbd's chains tag it. */
#define LB_TAG_DECRYPTED 512U
#define LB_TAG_LOST 1024U /* a rule overwrote the priority, and the other tags are guesses */
/* The bit of its mark that has it routed to this host, if its address is not the host's. */
#define LB_LOCAL_MARK 0x20000000U

/* Flows and Maglev slots are placed by this, so it is part of the format. */
PACKET_INLINE __u64 lb_mix(__u64 value)
{
	value = (value ^ value >> 32) * 0xd6e8feb86659fd93ULL;
	value = (value ^ value >> 32) * 0xd6e8feb86659fd93ULL;
	return value ^ value >> 32;
}

enum lb_drop {
	LB_DROP_NONE,
	LB_DROP_DENIED,
	LB_DROP_NO_BACKEND,
	LB_DROP_TABLE_FULL,
	LB_DROP_NO_FLOW,
	LB_DROP_PORT_CONFLICT,
	LB_DROP_NO_SOURCE_PORT,
	LB_DROP_BACKEND_DOWN,
	LB_DROP_NO_ROUTE,
	LB_DROP_TTL_EXCEEDED,
	LB_DROP_TOO_BIG,
	LB_DROP_REWRITE_FAILED,
	LB_DROP_FIREWALL,
	LB_DROP_SERVICE_LIMIT,
	LB_DROP_CLIENT_LIMIT,
	LB_DROP_BACKEND_LIMIT,
	LB_DROP_COUNT,
};

#define LB_DROP_ROOM 13 /* later reasons are counted in struct lb_quota */
#define LB_LATER_DROP_ROOM 12

enum lb_port_use {
	LB_PORT_SERVICE = 1,
	LB_PORT_BACKEND = 2,
	LB_PORT_RANGE = 4,     /* some service has it in lb_ranges */
	LB_PORT_EPHEMERAL = 8, /* and the host may give it to a socket of its own */
	LB_PORT_AVOIDED = 16,  /* by full NAT */
};

#define LB_DIRECT_TAGS 16384

struct lb_state {
	__u32 magic, version;
	__u32 bucket_count;
	__u32 stats_shards;
	__u32 hash_key[10]; /* secret, since flows come from the network */

	__u32 max_flows;
	__u32 bank; /* which of the two copies of all schedules is in force */
	__u32 first_source_port, source_port_count;
	__u32 hybrid;

	__u8 obeys; /* the firewall */
	__u8 epoch; /* which of a service's `unanswered` counts now */
	/*
	 * A packet for the firewall goes up as multicast, which lbd's first chain undoes. While a
	 * flush has removed that chain, the kernel so drops it, and does not refuse the connection.
	 */
	__u8 disguises;
	__u8 routed; /* some service is not LB_PLACED_LOCAL */
	/* lbd renews this while the host has no firewall, which spares new flows the detour. */
	__u64 unguarded_until;
	__u32 tun_ifindex; /* where an address with no other route leads */
	__u32 fib_ifindex; /* for route lookups, where forwarding is off; or 0 */
	__u32 vrf_ifindex; /* of the VRF that lbd serves, or 0 */
	__u8 slow;	   /* the map lb_slow names something */
	__u8 by_ports;	   /* a packet's route may depend on its ports */

	/* Of each extent but the first, in LB_EXTENT_UNIT. */
	__u16 extent_sizes[LB_EXTENTS - 1] __attribute__((aligned(16)));
	__u8 extents_added;
	__u8 several_services;

	/* enum lb_port_use, by port in network order. Spares other traffic every further lookup. */
	__u8 ports[65536] LB_LINE;

	__s64 established LB_LINE;

	/* Half-open flows that made room for newer ones, and replies to them since dropped. */
	__u64 evicted LB_LINE;
	__u64 orphans;
	__u64 scheduled_by_user;
	__u64 evicting_until[2]; /* for TCP, and for UDP */
	/* While evicting: hashes of the replies expected by those who call a backend directly. */
	__u32 direct[LB_DIRECT_TAGS] LB_LINE;
};

struct lb_balancer {
	__u32 id, discards;
};

/* What struct lb_state has no room for. */
struct lb_annex {
	/* This balancer, and then its peers, by the origin of a flow. */
	struct lb_balancer balancers[LB_BALANCERS];
	__u32 locks[LB_LOCKS]; /* see lb_lock() */
	__u64 unlogged;	       /* flows that ended while lb_log was full */
};

/* With port 0, an entry says only that the address is in use: all that a fragment can ask. */
struct lb_endpoint_key {
	union packet_address address;
	__be16 port;
	__u8 protocol;
	__u8 zero[5];
};

struct lb_endpoint {
	__u16 service;
	__u16 is_backend : 1;
	__u16 on_any_port : 1; /* with port 0: a backend at whichever port the client called */
	__u16 address : 14;    /* the service's, in lb_addresses */
};

/* A range of a service's ports is a few prefixes, each of which gives a struct lb_endpoint. */
struct lb_range_key {
	__u32 bits; /* of all that follows */
	__be32 address[4];
	__u16 protocol;
	__be16 port;
};

#define LB_RANGE_KEY_BITS (128 + 16 + 16)
#define LB_RANGE_PREFIXES_MAX 30

/* One that a service listens on, or did while some flow lasts. */
struct lb_address {
	union packet_address address; /* all zero in a free record */
	__u8 placement;		      /* enum lb_placement */
};

/* The longest matching prefix gives 1 to allow, or 0. */
struct lb_access_key {
	__u32 bits;    /* of service and client together */
	__u32 service; /* lb_access_list() */
	__be32 client[4];
};

enum lb_slow_kind {
	LB_SLOW_CLIENTS,
	LB_SLOW_BACKENDS,
	LB_SLOW_PORTS, /* of services, in the first word */
};

/* The longest matching prefix gives tags that say why it takes the slow way, or 0. */
struct lb_slow_key {
	__u32 bits; /* of kind and words together */
	__u32 kind;
	__be32 words[4];
};

enum lb_access {
	LB_ACCESS_OPEN,
	LB_ACCESS_UNLESS_DENIED,
	LB_ACCESS_IF_ALLOWED,
};

enum lb_scheduler {
	LB_SCHEDULER_WRR,
	LB_SCHEDULER_LEASTCONN,
	LB_SCHEDULER_MAGLEV,
};

/* What is scheduled as one, in UDP. */
enum lb_unit {
	LB_UNIT_FLOW,
	LB_UNIT_DATAGRAM,
	LB_UNIT_QUIC, /* a connection, whatever its client's address */
};

enum lb_forward {
	LB_FORWARD_NAT,
	LB_FORWARD_FULLNAT,
	LB_FORWARD_DSR,
};

/* What makes a service's address local, as it must be for a packet to meet the input hook. */
enum lb_placement {
	LB_PLACED_LOCAL,  /* it is the host's, or the firewall is bypassed */
	LB_PLACED_ROUTED, /* a routing rule for LB_LOCAL_MARK */
	/*
	 * Also a route in the table `local`, the only one in which ufw looks an address up. The
	 * datapath then keeps ARP and the host's servers away from it.
	 */
	LB_PLACED_CLAIMED,
};

/* A backend owns the points from the limit of the share before it up to its own. */
struct lb_share {
	__u32 limit;
	__u32 backend;
};

struct lb_schedule {
	__u64 step; /* of the phase: whole points, so each comes once in `total` flows */
	__u32 first_share, share_count;
	__u32 total;
	__u32 standby_count; /* shares after those, with no points: the backups that could serve */
};

/* One for each backend and shard. Backend 0 counts the flows that the kernel scheduled. */
struct lb_stats {
	__u64 flows;
	__u64 packets[2], bytes[2]; /* from the client, and to it */
};

struct lb_service {
	struct lb_schedule schedules[2];
	__u32 affinity_s;
	__u8 scheduler; /* enum lb_scheduler */
	__u8 forward;	/* enum lb_forward */
	__u8 access;	/* enum lb_access */
	__u8 source_count;
	__u8 unused;
	__u8 admitted;		 /* the firewall has let a packet pass since lbd cleared this */
	__u8 heeds_backlog;	 /* wrr goes by polled weights, which may be late */
	__u8 proxies : 1;	 /* see proxy.h */
	__u8 logs : 1;		 /* see log.h */
	__u8 quic : 1;		 /* its unit is LB_UNIT_QUIC */
	__u8 loops : 1;		 /* it listens where one of its backends does */
	__u8 other_source_count; /* after the first ones, and of the other IP version */
	__u8 quic_id_bytes;	 /* these two: see quic.h */
	__u16 quic_lengths;

	/* The first of what it listened on when it was made. All zero in a free record. */
	struct lb_endpoint_key key LB_LINE;
	union packet_address sources[LB_SOURCES_MAX];
	/* Of backends since freed, whose drops join these. Record 0 has those of freed services. */
	struct lb_stats retired;

	__u64 phase LB_LINE; /* the place among the points, as a fraction of 2^64 */
	__u64 drops[LB_DROP_ROOM];
	/* Sent to the firewall and not back. lbd makes drops of those of the past epoch. */
	__s64 unanswered[2];
};

/* How much of the flow table a service may have, and has. A limit of 0 is none. */
struct lb_quota {
	__u32 max_flows, max_client_flows;
	__u32 ports; /* under full NAT: towards all its backends together */

	__s64 established LB_LINE;
	__u64 later_drops[LB_LATER_DROP_ROOM];
};

struct lb_maglev_key {
	__u16 service, chunk;
};

struct lb_maglev_chunk {
	__u16 backends[LB_MAGLEV_CHUNK_SLOTS];
};

enum lb_backend_state {
	LB_BACKEND_FREE,
	LB_BACKEND_OPEN,    /* takes new flows */
	LB_BACKEND_SHUT,    /* keeps its flows */
	LB_BACKEND_REMOVED, /* keeps its TCP flows */
	LB_BACKEND_DOWN,    /* keeps none */
};

enum lb_reach {
	LB_REACH_LINK,
	LB_REACH_GATEWAY,
	LB_REACH_HOST, /* the balancer's own */
};

/* A backend of one service. Its first line has all that a packet of a known flow needs. */
struct lb_backend {
	union packet_address service_address, address;
	union packet_address source; /* this host's address towards it */
	__be16 service_port, port;   /* `port` is 0 for the one that the client called */
	__u32 idle_ticks_16;	     /* the idle timeout, in 16 ticks */
	__u16 service;
	__u8 protocol;	  /* with service_address and service_port, the service's key */
	__u8 state;	  /* enum lb_backend_state */
	__u8 reach;	  /* enum lb_reach */
	__u8 subnet_bits; /* of 128: clients this near would get its replies without us */
	__u8 strikes;	  /* see evidence.h */
	__u8 unit;	  /* enum lb_unit */

	/* Only for the next lbd. */
	__u32 free_millicores LB_LINE;
	__u8 drained : 1;
	__u8 failing : 1;  /* its checks, whatever its state */
	__u8 unproven : 1; /* it has yet to pass one */
	/* For the datapath too: it is down, and keeps at most its TCP flows. */
	__u8 sheds_udp : 1;

	__s32 standing; /* how many of its open flows are no backlog: see lb_share_load() */
	__u64 shunned_until;
	__u64 retries;		   /* flows that it failed, and that went to another */
	__u32 max_flows;	   /* or 0 */
	__u32 other_idle_ticks_16; /* of the service's other protocol */

	__s32 active LB_LINE;
	__u32 port_cursor;
	__u64 drops[LB_DROP_ROOM];
};

/* A flow counts for its backend from OPENING on, and against max_flows from ESTABLISHED on. */
enum lb_flow_state {
	LB_FLOW_FREE,
	LB_FLOW_CLAIMED, /* being written or cleared by whoever set this */
	LB_FLOW_CLOSED,
	LB_FLOW_OPENING,
	LB_FLOW_ANSWERED,
	LB_FLOW_ESTABLISHED,
	LB_FLOW_CLIENT_CLOSED,
	LB_FLOW_BACKEND_CLOSED,
};

/* How far a flow's header of the PROXY protocol has come: see proxy.h. */
enum lb_proxy {
	LB_PROXY_NONE,
	LB_PROXY_DELIVERED,
	LB_PROXY_OWED,
	LB_PROXY_SENT,
};

struct lb_flow {
	union packet_address client;
	union packet_address source; /* the client as the backend sees it */
	__be16 client_port, source_port;
	__u16 backend;
	__u8 forward : 2;   /* enum lb_forward */
	__u8 wide : 1;	    /* its client did not call the service's key: see ends.h */
	__u8 udp : 1;	    /* if it is wide */
	__u8 lane : 1;	    /* see lanes.h */
	__u8 logged : 1;    /* see log.h */
	__u8 proxy : 2;	    /* enum lb_proxy */
	__u8 from_host : 1; /* the client is a socket of this host */
	__u8 counted : 1;   /* in its client's entry: see clients.h */
	__u8 moves : 2;	    /* how many backends have just failed it */
	__u8 origin : 4;    /* 0, or the balancer whose flow this is a copy of */
	union {
		__u32 index_at; /* the place of its reverse index entry, plus 1; or 0 */
		struct {	/* if it is wide */
			__u16 service_address;
			__be16 service_port;
		};
	};
	/*
	 * The sequence number that each side is expected to send next, as the client counts; 0 if
	 * unknown. Until a SYN is answered, backend_next holds its options: see segment.h. For UDP,
	 * see quic.h.
	 */
	__u32 client_next, backend_next;
	union {
		__u32 first_seq; /* of the SYN */
		__u32 datagrams; /* since the last pause */
	};
	__u64 opened : 48;
	__u64 shift : 16; /* the backend sees the client's numbers higher by this, times 65,536 */
};

/* Each word holds a flow's deadline, state and tag: see flow.h. */
struct lb_bucket {
	__u64 words[LB_WAYS];
	struct lb_flow flows[LB_WAYS];
};

/* A line of the reverse index, of the affinity table or of the table of clients. */
struct lb_line {
	__u64 words[LB_WAYS];
};

enum lb_ending {
	LB_END_UNKNOWN,
	LB_END_CLOSED,
	LB_END_CLIENT_RESET,
	LB_END_BACKEND_RESET,
	LB_END_IDLE,
	LB_END_RETRIED,
	LB_END_REPLACED,
	LB_END_EVICTED,
	LB_END_LIMIT,
	LB_END_KILLED,
	LB_END_DENIED,
	LB_END_BACKEND_DOWN,
	LB_END_BACKEND_REMOVED,
	LB_END_COUNT,
};

/* Beside each slot, once some service keeps a log. */
struct lb_tally {
	__u64 bytes[2]; /* of payload: from the client, and to it */
	__u32 ending;	/* enum lb_ending */
	__u32 reported;
};

#define LB_LOG_ENTRIES 32768

struct lb_log_entry {
	struct lb_flow flow;
	struct lb_tally tally;
	__u64 ended;
};

/* An added extent is an array of these. */
struct lb_cell {
	struct lb_bucket bucket;
	struct lb_line index[2], affinity, clients;
};

enum lb_link_flag {
	LB_LINK_BARE_IP = 1,
	LB_LINK_LOOPBACK = 2,
	LB_LINK_OWN_SOURCES = 8, /* the kernel forwards IPv4 from an address of its own */
	LB_LINK_BRIDGE = 16,
	LB_LINK_NO_FORWARDING = 32, /* by the kernel, of IPv4; shifted once, of IPv6 */
};

struct lb_link {
	__u16 mac[3];
	__u8 flags;
	__u8 xdp; /* VNF_XDP_* */
};

/* Why the datapath hands a packet to lbd. */
enum lb_upcall_reason {
	LB_UPCALL_SCHEDULE,
	LB_UPCALL_HOLD,	 /* a fragment ahead of its first; value: how often it was held */
	LB_UPCALL_SPLIT, /* value: the MTU */
};

/* All that goes into a new flow. */
struct lb_opening {
	struct packet packet; /* its first */
	__u16 service, address;
	__u16 backend; /* 0 to have one chosen */
	__u8 from_host, moves;
};

struct lb_upcall {
	struct lb_opening opening;
	__u32 reason, value;
};

_Static_assert(sizeof(struct lb_flow) == 64, "a flow is a cache line");
_Static_assert(__builtin_offsetof(struct lb_backend, free_millicores) == 64, "the hot line");
_Static_assert(__builtin_offsetof(struct lb_state, ports) == 128 &&
		       __builtin_offsetof(struct lb_service, key) == 64 &&
		       __builtin_offsetof(struct lb_backend, active) == 128 &&
		       sizeof(struct lb_service) == 512 && sizeof(struct lb_backend) == 256,
	       "as in layout 1");
_Static_assert(LB_DROP_COUNT <= LB_DROP_ROOM + LB_LATER_DROP_ROOM, "room for every reason");
_Static_assert(LB_MAGLEV_SLOTS <= LB_MAGLEV_CHUNKS * LB_MAGLEV_CHUNK_SLOTS, "room for every slot");
