// SPDX-License-Identifier: BSD-2-Clause
/*
 * A write to a tap is the one way to make a packet of any size with its offloads still pending.
 * The program at the tap's ingress (inject.bpf.c) restores the rest, and redirects the packet.
 */
#include <errno.h>
#include <fcntl.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <linux/if_tun.h>

#include <vnf/bpf/upcall_record.h>
#include <vnf/tun.h>

#include "hooks/internal.h"
#include "pipeline/internal.h"
#include "pipeline/offload.h"
#include "inject.skel.h"

#define MAX_HEADER_BYTES 512

struct vnf_injector {
	struct inject_bpf *bpf;
	struct vnf_tun tap;
	int tap_map_fd;
	uint32_t next_slot;
};

/* The kernel empties the map when the tap is deleted. Returns 1 if the tap was not in it. */
static int announce_tap(const struct vnf_injector *injector)
{
	uint32_t zero = 0;
	int present = 0;

	bpf_map_lookup_elem(injector->tap_map_fd, &zero, &present);
	if (present == injector->tap.ifindex)
		return 0;
	return bpf_map_update_elem(injector->tap_map_fd, &zero, &injector->tap.ifindex, BPF_ANY)
		       ?: 1;
}

/* No packet returns through a tap without its filter, so none may be held for it. */
static void withdraw_tap(const struct vnf_injector *injector)
{
	bpf_map_delete_elem(injector->tap_map_fd, &(uint32_t){ 0 });
}

int vnf_injector_repair(struct vnf_injector *injector)
{
	struct vnf_hook hook = { .type = VNF_HOOK_INGRESS, .priority = 1 };
	struct program program;
	int raised = vnf_tun_ensure(&injector->tap);
	int attached;

	if (raised < 0)
		return raised;
	hook.ifindex = injector->tap.ifindex;
	attached = program_describe(bpf_program__fd(injector->bpf->progs.vnf_inject), &program)
			   ?: tc_attach(&hook, &program, true);
	if (attached < 0) {
		withdraw_tap(injector);
		return attached;
	}
	return announce_tap(injector) ?: raised || attached;
}

static int set_up(struct vnf_injector *injector, int tap_map_fd)
{
	/* An MTU too small for IPv6 keeps addresses and routes off the tap. */
	injector->tap = (struct vnf_tun){ "vnf%d", IFF_TAP | IFF_NO_PI | IFF_VNET_HDR, ETH_MIN_MTU,
					  .fd = -1 };
	injector->tap_map_fd = fcntl(tap_map_fd, F_DUPFD_CLOEXEC, 0);
	if (injector->tap_map_fd < 0)
		return -errno;
	injector->bpf = inject_bpf__open();
	if (!injector->bpf)
		return -errno;
	return vnf_skeleton_load(injector->bpf->skeleton) ?: vnf_injector_repair(injector);
}

int vnf_injector_new(int tap_map_fd, struct vnf_injector **out)
{
	struct vnf_injector *injector = calloc(1, sizeof(*injector));
	int result = injector ? set_up(injector, tap_map_fd) : -ENOMEM;

	if (result < 0) {
		vnf_injector_free(injector);
		return result;
	}
	*out = injector;
	return 0;
}

void vnf_injector_free(struct vnf_injector *injector)
{
	if (!injector)
		return;
	if (injector->tap.fd >= 0)
		close(injector->tap.fd);
	if (injector->tap_map_fd >= 0)
		close(injector->tap_map_fd);
	inject_bpf__destroy(injector->bpf);
	free(injector);
}

int injector_tap_fd(const struct vnf_injector *injector)
{
	return injector->tap.fd;
}

struct frame_start {
	struct virtio_net_hdr offload;
	struct ether_header link;
};

/* Writes `head`, which begins as the packet does, followed by `tail`. */
static int write_frame(struct vnf_injector *injector, const struct vnf_packet *packet,
		       uint64_t cookie, struct virtio_net_hdr offload, struct iovec head,
		       struct iovec tail)
{
	uint32_t number = __atomic_fetch_add(&injector->next_slot, 1, __ATOMIC_RELAXED);
	struct inject_slot *slot = &injector->bpf->bss->slots[number % INJECT_SLOTS];
	struct frame_start start = { .offload = offload };
	struct iovec parts[] = { { &start, sizeof(start) }, head, tail };

	*slot = (struct inject_slot){
		.cookie = cookie,
		.ifindex = packet->ifindex,
		.mark = packet->mark,
		.vlan_proto = htons(packet->vlan_tpid),
		.vlan_tci = packet->vlan_tci,
		.verified =
			packet->checksum == VNF_CHECKSUM_VERIFIED ? packet->checksum_level + 1 : 0,
	};
	if (packet->l3_offset) {
		memcpy(&start.link, head.iov_base, ETH_HLEN);
		memcpy(slot->destination, start.link.ether_dhost, ETH_ALEN);
		parts[1].iov_base = (uint8_t *)head.iov_base + ETH_HLEN;
		parts[1].iov_len -= ETH_HLEN;
	} else {
		/* The redirect takes this header off again. */
		start.link.ether_type = htons(packet->ethertype);
		start.offload.csum_start += ETH_HLEN;
		start.offload.hdr_len += ETH_HLEN;
	}
	memcpy(start.link.ether_dhost + 2, &number, sizeof(number));
	return writev(injector->tap.fd, parts, tail.iov_len ? 3 : 2) < 0 ? -errno : 0;
}

/* A tap takes UDP segments in one piece only since Linux 6.2. */
static int write_udp_segments(struct vnf_injector *injector, const struct vnf_packet *packet,
			      uint64_t cookie, struct virtio_net_hdr offload)
{
	uint8_t headers[MAX_HEADER_BYTES];
	struct iovec head = { headers, packet->l4_offset + sizeof(struct udphdr) };
	unsigned int number = 0;
	int err = 0;

	if (head.iov_len > sizeof(headers))
		return -EMSGSIZE;
	for (size_t at = head.iov_len; at < packet->bytes && !err; at += packet->gso_size) {
		struct iovec tail = { (void *)(packet->data + at), packet->bytes - at };

		if (tail.iov_len > packet->gso_size)
			tail.iov_len = packet->gso_size;
		memcpy(headers, packet->data, head.iov_len);
		offload_segment_udp(packet, headers, number++, tail.iov_len);
		err = write_frame(injector, packet, cookie, offload, head, tail);
	}
	return err;
}

int vnf_injector_send(struct vnf_injector *injector, const struct vnf_packet *packet,
		      uint64_t cookie)
{
	struct iovec whole = { (void *)packet->data, packet->bytes };
	struct virtio_net_hdr offload;

	if (packet->bytes < ETH_HLEN || packet->l3_offset > packet->bytes)
		return -EINVAL;
	offload = offload_describe(packet);
	if (packet->ip_proto == IPPROTO_UDP && packet->gso_size && offload.flags)
		return write_udp_segments(injector, packet, cookie, offload);
	return write_frame(injector, packet, cookie, offload, whole, (struct iovec){ 0 });
}

int vnf_injector_send_edited(struct vnf_injector *injector, const struct vnf_packet *packet,
			     uint8_t *data, size_t bytes, uint64_t cookie)
{
	struct vnf_packet edited = *packet;

	if (bytes > UPCALL_MAX_PACKET || data == packet->data)
		return -EINVAL;
	edited.data = data;
	edited.bytes = bytes;
	return offload_mend(packet, data, bytes) ?: vnf_injector_send(injector, &edited, cookie);
}
