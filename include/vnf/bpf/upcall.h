/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Hands packets to a listener in user space, and recognises those that it sends back. The other
 * side is <vnf/listener.h>. Nothing here needs pins, tail calls or timers.
 *
 * The program defines a BPF_MAP_TYPE_RINGBUF for vnf_listener_new(). This header defines the maps
 * upcall_tap, for vnf_injector_new(), and upcall_progress, which user space need not touch.
 *
 *	if (upcall_returned(skb, &answer))
 *		return act_on(answer);
 *	layout = upcall_layout_of(&packet, false);
 *	action = upcall_hand(skb, &ring, &layout, &question, sizeof(question));
 *	return action >= 0 ? action : decide_here();
 */
#pragma once

#include <stdbool.h>
#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_helpers.h>

#include <vnf/bpf/packet.h>
#include <vnf/bpf/upcall_record.h>

#define UPCALL_MAX_QUEUES 64

/* A listener is behind once it has left a record untouched for this long, */
#ifndef UPCALL_MAX_STALL_NS
#define UPCALL_MAX_STALL_NS (20 * 1000000ull)
#endif
/* or has this much left to read: about a thousand SYNs. */
#ifndef UPCALL_MAX_BACKLOG_BYTES
#define UPCALL_MAX_BACKLOG_BYTES (256 * 1024)
#endif

/* Where the caller found the headers. The injector needs them to restore offloads. */
struct upcall_layout {
	__u16 l3_offset; /* 0 on a device without a link header */
	__u16 l4_offset; /* 0 if unknown */
	__u8 ip_proto;
	bool patient; /* nothing else can deal with the packet: it waits for a stalled listener */
};

static __always_inline struct upcall_layout upcall_layout_of(const struct packet *packet,
							     bool patient)
{
	return (struct upcall_layout){ packet->l3_offset,
				       packet->fragment == PACKET_LATER_FRAGMENT
					       ? 0
					       : packet->l4_offset,
				       packet->tuple.protocol, patient };
}

struct upcall_progress {
	__u64 position;
	__u64 since_ns;
	bool reminded;
} __attribute__((aligned(64)));

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, UPCALL_MAX_QUEUES);
	__type(key, __u32);
	__type(value, struct upcall_progress);
} upcall_progress SEC(".maps");

/*
 * Holds the injector's tap. The tap goes with its process, however that ends, and the kernel then
 * empties this map: a sign of life that needs no heartbeat. The kernel lets programs of only one
 * type refer to it, so an XDP program in the same object must not.
 */
struct {
	__uint(type, BPF_MAP_TYPE_DEVMAP);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} upcall_tap SEC(".maps");

static __always_inline __u32 upcall_tap_ifindex(void)
{
	__u32 zero = 0;
	const __u32 *ifindex = bpf_map_lookup_elem(&upcall_tap, &zero);

	return ifindex ? *ifindex : 0;
}

/* `room` is a constant, and no less than the packet. */
static __always_inline int upcall_write_in(void *ctx, bool xdp, void *ring,
					   const struct upcall_record *header, const void *cookie,
					   const __u32 cookie_bytes, __u64 wakeup, const __u64 room)
{
	const __u64 lead = sizeof(*header) + ((cookie_bytes + 7) & ~7u);
	__u8 *record = bpf_ringbuf_reserve(ring, lead + room, 0);
	long err = -EMSGSIZE;
	__u64 last;

	if (!record)
		return -ENOBUFS;

	__builtin_memcpy(__builtin_assume_aligned(record, 8), header, sizeof(*header));
	__builtin_memcpy(__builtin_assume_aligned(record + sizeof(*header), 8),
			 __builtin_assume_aligned(cookie, 8), cookie_bytes);
	/* Linux 6.1 learns from a range that a size is not zero, but not from a comparison. */
	last = header->packet_bytes - 1ULL;
	barrier_var(last);
	if (last < room && xdp)
		err = bpf_xdp_load_bytes(ctx, 0, record + lead, last + 1);
	else if (last < room)
		err = bpf_skb_load_bytes(ctx, 0, record + lead, last + 1);
	if (err)
		bpf_ringbuf_discard(record, wakeup);
	else
		bpf_ringbuf_submit(record, wakeup);
	/* Keeps the compiler from sharing this code between sizes. */
	asm volatile("" : : "i"(room));
	return err ? -EMSGSIZE : 0;
}

/*
 * A reservation must be constant to the verifier. Each size has code of its own: a verifier that
 * merges paths would otherwise start the whole program anew for each.
 */
static __always_inline int upcall_write(void *ctx, bool xdp, void *ring,
					const struct upcall_record *header, const void *cookie,
					const __u32 cookie_bytes, __u64 wakeup)
{
	/* Else the compiler keeps the header's fields apart, and spills them once more. */
	asm volatile("" : : "r"(header) : "memory");
/* A power of two, and a little for the headers. */
#define UPCALL_TRY(bits)                                                             \
	if (header->packet_bytes <= (1 << (bits)) + 128)                             \
	return upcall_write_in(ctx, xdp, ring, header, cookie, cookie_bytes, wakeup, \
			       (1 << (bits)) + 128)
	UPCALL_TRY(6);
	UPCALL_TRY(7);
	UPCALL_TRY(8);
	UPCALL_TRY(9);
	UPCALL_TRY(10);
	UPCALL_TRY(11);
	UPCALL_TRY(12);
	UPCALL_TRY(13);
	UPCALL_TRY(14);
	UPCALL_TRY(15);
	UPCALL_TRY(16);
	UPCALL_TRY(17);
	UPCALL_TRY(18);
	UPCALL_TRY(19);
	_Static_assert(UPCALL_MAX_PACKET == 1 << 19, "a size for every packet");
#undef UPCALL_TRY
	return -EMSGSIZE;
}

static __always_inline struct upcall_record upcall_describe(const struct upcall_layout *layout,
							    __u32 cookie_bytes, __u64 now_ns)
{
	return (struct upcall_record){
		.version = UPCALL_VERSION,
		.ip_proto = layout->ip_proto,
		.cookie_bytes = cookie_bytes,
		.time_ns = now_ns,
		.l3_offset = layout->l3_offset,
		.l4_offset = layout->l4_offset,
	};
}

/*
 * No field says so. But the helper leaves a pending checksum alone, and changes any other, so try
 * it on the packet's first two bytes. It may copy the headers, which is not worth it for a clone.
 */
static __always_inline enum upcall_checksum upcall_probe_checksum(struct __sk_buff *skb)
{
	__u16 before, after;

	if (bpf_skb_load_bytes(skb, 0, &before, sizeof(before)) ||
	    bpf_l4_csum_replace(skb, 0, 0, 1, 0) ||
	    bpf_skb_load_bytes(skb, 0, &after, sizeof(after)))
		return UPCALL_CHECKSUM_UNKNOWN;
	if (after == before)
		return UPCALL_CHECKSUM_PENDING;
	bpf_skb_store_bytes(skb, 0, &before, sizeof(before), 0);
	return UPCALL_CHECKSUM_UNCHECKED;
}

static __always_inline void upcall_describe_skb(struct upcall_record *header, struct __sk_buff *skb,
						bool handed)
{
	long level = bpf_csum_level(skb, BPF_CSUM_LEVEL_QUERY);

	if (level >= 0) {
		header->checksum = UPCALL_CHECKSUM_VERIFIED;
		header->checksum_level = level;
	} else if (handed) {
		header->checksum = upcall_probe_checksum(skb);
	}
	header->packet_bytes = skb->len;
	header->ifindex = skb->ifindex;
	header->mark = skb->mark;
	header->gso_size = skb->gso_size;
	header->protocol = skb->protocol;
	if (skb->vlan_present) {
		header->vlan_proto = skb->vlan_proto;
		header->vlan_tci = skb->vlan_tci;
	}
}

/* Whether the reader of `ring`, which is number `queue` of this program's, is prompt. */
static __always_inline int upcall_ready(void *ring, __u32 queue, __u64 now_ns, bool patient)
{
	struct upcall_progress *progress = bpf_map_lookup_elem(&upcall_progress, &queue);
	__u64 backlog, position;

	if (!progress)
		return -ENOTCONN;
	backlog = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);
	position = bpf_ringbuf_query(ring, BPF_RB_CONS_POS);
	if (!backlog || position != progress->position) {
		progress->position = position;
		progress->since_ns = now_ns;
		progress->reminded = false;
	}

	bool stalled = (__s64)(now_ns - progress->since_ns) > (__s64)UPCALL_MAX_STALL_NS;

	/* In case a knock was lost. The listener skips a record as short as this. */
	if (stalled && !progress->reminded)
		progress->reminded =
			!bpf_ringbuf_output(ring, &position, sizeof(position), BPF_RB_FORCE_WAKEUP);
	return backlog > UPCALL_MAX_BACKLOG_BYTES || (stalled && !patient) ? -EBUSY : 0;
}

/* The tc action that ends a packet without a drop. tcx takes TC_ACT_STOLEN for "go on". */
static __always_inline __attribute__((unused)) int upcall_consume(void)
{
	return bpf_redirect(0, 0);
}

/*
 * Hands the packet up from tc ingress, with an aligned cookie of constant size, and returns the tc
 * action for the program to end with. The packet is still the caller's, untouched, after -ENOTCONN
 * (no listener), -EBUSY (the listener is behind), -ENOBUFS (the ring is full) and -EMSGSIZE.
 * Pointers into the packet do not outlast the call.
 *
 * A ring wakes its reader through an interrupt, which takes microseconds in a virtual machine. So
 * the spent packet knocks at the tap instead: the listener needs vnf_listener_wake_by().
 */
static __always_inline __attribute__((unused)) int upcall_hand(struct __sk_buff *skb, void *ring,
							       const struct upcall_layout *layout,
							       const void *cookie,
							       const __u32 cookie_bytes)
{
	__u64 now_ns = bpf_ktime_get_ns();
	struct upcall_record header = upcall_describe(layout, cookie_bytes, now_ns);
	__u64 position = bpf_ringbuf_query(ring, BPF_RB_PROD_POS);
	bool knock = layout->l3_offset; /* a tap takes only Ethernet frames */
	int err = upcall_tap_ifindex() ? upcall_ready(ring, 0, now_ns, layout->patient) : -ENOTCONN;

	if (err)
		return err;
	upcall_describe_skb(&header, skb, true);
	err = upcall_write(skb, false, ring, &header, cookie, cookie_bytes,
			   knock ? BPF_RB_NO_WAKEUP : 0);
	if (err)
		return err;
	/* A listener that has yet to reach this record will find it without a knock. */
	if (knock && (__s64)(bpf_ringbuf_query(ring, BPF_RB_CONS_POS) - position) >= 0)
		return bpf_redirect(upcall_tap_ifindex(), 0);
	return upcall_consume();
}

/*
 * Whether some listener re-injected the packet and its program has yet to see it. A filter that
 * finds this true runs before that program, and so has met the packet already.
 */
static __always_inline bool upcall_is_repeat(const struct __sk_buff *skb)
{
	return skb->cb[UPCALL_CB_MAGIC] == UPCALL_MAGIC &&
	       skb->cb[UPCALL_CB_IFINDEX] == skb->ifindex;
}

/* True, once, for a packet that this program's own listener re-injected; gives its cookie. */
static __always_inline bool upcall_returned(struct __sk_buff *skb, __u64 *cookie)
{
	if (!upcall_is_repeat(skb) || skb->cb[UPCALL_CB_TAP] != upcall_tap_ifindex())
		return false;
	*cookie = (__u64)skb->cb[UPCALL_CB_COOKIE_HIGH] << 32 | skb->cb[UPCALL_CB_COOKIE_LOW];
	skb->cb[UPCALL_CB_MAGIC] = 0;
	return true;
}
