// SPDX-License-Identifier: BSD-2-Clause
/*
 * A write to a tap is the one way to make a packet of any size with its offloads still pending.
 * The program at the tap's ingress (inject.bpf.c) restores the rest, and redirects the packet.
 */
#include "pipeline/injector.h"

#include <errno.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <linux/if_tun.h>

#include "base/tun.h"
#include "bpf/upcall_record.h"
#include "pipeline/skeleton.h"
#include "inject.skel.h"
#include "pipeline/offload.h"

#define MAX_HEADER_BYTES 512

struct vnf_injector {
	struct inject_bpf *bpf;
	int tap_fd;
	uint32_t next_slot;
};

static int set_up(struct vnf_injector *injector, int tap_map_fd)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter);
	uint32_t zero = 0;
	int err;

	injector->bpf = inject_bpf__open_and_load();
	if (!injector->bpf)
		return -errno;
	/* An MTU too small for IPv6 keeps addresses and routes off the tap. */
	injector->tap_fd =
		tun_open("vnf%d", IFF_TAP | IFF_NO_PI | IFF_VNET_HDR, ETH_MIN_MTU, &hook.ifindex);
	if (injector->tap_fd < 0)
		return injector->tap_fd;
	err = bpf_tc_hook_create(&hook);
	if (err && err != -EEXIST)
		return err;
	filter.prog_fd = bpf_program__fd(injector->bpf->progs.vnf_inject);
	err = bpf_tc_attach(&hook, &filter);
	return err ? err : bpf_map_update_elem(tap_map_fd, &zero, &hook.ifindex, BPF_ANY);
}

int vnf_injector_new(int tap_map_fd, struct vnf_injector **out)
{
	struct vnf_injector *injector = calloc(1, sizeof(*injector));
	int err;

	if (!injector)
		return -ENOMEM;
	injector->tap_fd = -1;
	err = set_up(injector, tap_map_fd);
	if (err) {
		vnf_injector_free(injector);
		return err;
	}
	*out = injector;
	return 0;
}

void vnf_injector_free(struct vnf_injector *injector)
{
	if (!injector)
		return;
	if (injector->tap_fd >= 0)
		close(injector->tap_fd);
	inject_bpf__destroy(injector->bpf);
	free(injector);
}

int injector_tap_fd(const struct vnf_injector *injector)
{
	return injector->tap_fd;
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
	return writev(injector->tap_fd, parts, tail.iov_len ? 3 : 2) < 0 ? -errno : 0;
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
