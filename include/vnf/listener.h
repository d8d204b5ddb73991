/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The user side of an eBPF program that hands packets up (<vnf/bpf/upcall.h>). A listener reads
 * them from a ring buffer in place; an injector sends them back, with one system call each.
 *
 * <vnf/pipeline.h> wraps both. Use them directly with an eBPF program of your own.
 *
 * A listener serves one thread at a time. Any threads may share an injector. Functions that can
 * fail return a negative errno.
 */
#ifndef VNF_LISTENER_H
#define VNF_LISTENER_H

#include <stddef.h>
#include <stdint.h>

#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

struct vnf_listener;
struct vnf_injector;

/* What the kernel knew of a packet's TCP or UDP checksum. */
enum vnf_checksum {
	VNF_CHECKSUM_UNKNOWN,	/* in a copy: it is pending or unchecked */
	VNF_CHECKSUM_UNCHECKED, /* the field is as the sender wrote it, right or wrong */
	VNF_CHECKSUM_PENDING,	/* the field holds the sum of the pseudo-header, for a device to
				   finish */
	VNF_CHECKSUM_VERIFIED,	/* by the device; if that merged packets, the field may be stale */
};

/* Made by the library, which may add fields at the end. */
struct vnf_packet {
	const uint8_t *data; /* from the link header on, if the device has one */
	const void *cookie;  /* from the eBPF program; aligned to 8 bytes */
	uint64_t time_ns;    /* as vnf_now_ns() */
	uint32_t bytes;
	uint32_t cookie_bytes;
	uint32_t ifindex;
	uint32_t mark;
	uint16_t l3_offset;
	uint16_t l4_offset; /* 0 if unknown */
	uint16_t ethertype; /* of the frame */
	uint16_t gso_size;  /* of each segment, if this stands for several */
	uint16_t vlan_tpid; /* of a tag that the device took out of the frame, or 0 */
	uint16_t vlan_tci;
	uint8_t ip_proto;
	uint8_t checksum;	/* an enum vnf_checksum */
	uint8_t checksum_level; /* how many checksums inside a tunnel were verified too */
	uint8_t deferred;	/* 1 if it comes from vnf_listener_defer() */
};

/* The packets are in order of arrival, read-only, and valid until this returns. */
typedef void vnf_listener_fn(void *context, const struct vnf_packet *const *packets, size_t count);

/* Reads a BPF_MAP_TYPE_RINGBUF, from where its last reader stopped. The caller keeps `ring_fd`. */
VNF_API int vnf_listener_new(int ring_fd, struct vnf_listener **listener);
VNF_API void vnf_listener_free(struct vnf_listener *listener);

/* Readable, to poll or level-triggered epoll, while packets wait. */
VNF_API int vnf_listener_fd(const struct vnf_listener *listener);

/* Gives `fn` up to `budget` waiting packets in batches, and returns how many. Never blocks. */
VNF_API size_t vnf_listener_dispatch(struct vnf_listener *listener, size_t budget,
				     vnf_listener_fn *fn, void *context);

#define VNF_LISTENER_DEFER_NS 10000000

/*
 * For `fn` to call: it gets a copy of the packet again after VNF_LISTENER_DEFER_NS. Fails with
 * -ENOBUFS while 512 packets or 4 MiB are waiting. Those that wait when the listener is freed are
 * lost.
 */
VNF_API int vnf_listener_defer(struct vnf_listener *listener, const struct vnf_packet *packet);

/*
 * Makes a tap device, vnfN, in the caller's network namespace and enters it in the program's
 * upcall_tap map. The program hands packets up from then until the injector or its process is
 * gone. Needs /dev/net/tun, CAP_NET_ADMIN and CAP_BPF, but only for this call.
 */
VNF_API int vnf_injector_new(int tap_map_fd, struct vnf_injector **injector);
VNF_API void vnf_injector_free(struct vnf_injector *injector);

/*
 * Puts the tap in order if someone has deleted it, set it down or removed its filter, and then
 * returns 1. Needs CAP_NET_ADMIN. Other threads may go on, and a child can do it for its parent.
 */
VNF_API int vnf_injector_repair(struct vnf_injector *injector);

/*
 * Has the listener wake when upcall_hand() knocks at the injector's tap. Call it at the start, and
 * again after each repair, when the listener's thread may go on. Free the listener first.
 */
VNF_API int vnf_listener_wake_by(struct vnf_listener *listener,
				 const struct vnf_injector *injector);

/*
 * Puts a packet back at the tc ingress of its interface, with its mark, its VLAN tag, the state of
 * its checksum and its segmentation. The program gets `cookie` from upcall_returned().
 */
VNF_API int vnf_injector_send(struct vnf_injector *injector, const struct vnf_packet *packet,
			      uint64_t cookie);

/*
 * The same, with `data` in place of packet->data. It is your changed copy, with the headers at the
 * same offsets and with right length fields. This mends its IPv4, TCP, UDP and ICMP checksums in
 * place, so leave those alone. A packet that came corrupt stays so.
 */
VNF_API int vnf_injector_send_edited(struct vnf_injector *injector, const struct vnf_packet *packet,
				     uint8_t *data, size_t bytes, uint64_t cookie);

#ifdef __cplusplus
}
#endif

#endif
