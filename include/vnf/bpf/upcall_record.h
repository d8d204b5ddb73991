/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What upcall.h and the injector's program share with user space. */
#pragma once

#include <linux/types.h>

#define UPCALL_VERSION 1
#define UPCALL_MAX_PACKET (512 * 1024ul) /* as much as BIG TCP builds */

/* As enum vnf_checksum of <vnf/listener.h>. */
enum upcall_checksum {
	UPCALL_CHECKSUM_UNKNOWN,
	UPCALL_CHECKSUM_UNCHECKED,
	UPCALL_CHECKSUM_PENDING,
	UPCALL_CHECKSUM_VERIFIED,
};

/* A record of the ring: this header, the cookie padded to 8 bytes, then the packet. */
struct upcall_record {
	__u8 version;
	__u8 ip_proto;
	__u16 cookie_bytes;
	__u32 packet_bytes;
	__u64 time_ns; /* bpf_ktime_get_ns() */
	__u32 ifindex;
	__u32 mark;
	__u16 l3_offset;
	__u16 l4_offset;
	__u16 gso_size;
	__be16 protocol;
	__be16 vlan_proto; /* of a tag that the device took out of the frame, or 0 */
	__u16 vlan_tci;
	__u8 checksum, checksum_level;
	__u16 reserved;
};

/* skb->cb of a re-injected packet. */
enum {
	UPCALL_CB_MAGIC,
	UPCALL_CB_IFINDEX,
	UPCALL_CB_TAP,
	UPCALL_CB_COOKIE_LOW,
	UPCALL_CB_COOKIE_HIGH,
};

#define UPCALL_MAGIC 0xb7e1f1c5u

/*
 * What a write to the tap cannot carry. The frame's destination address holds the number of its
 * slot instead. Writes are synchronous unless the tap has RPS, and then netdev_max_backlog, by
 * default 1000, bounds the frames under way.
 */
#define INJECT_SLOTS 4096

struct inject_slot {
	__u64 cookie;
	__u32 ifindex;
	__u32 mark;
	__be16 vlan_proto;
	__u16 vlan_tci;
	__u8 destination[6];
	__u8 verified; /* how many of its checksums the device had verified */
};
