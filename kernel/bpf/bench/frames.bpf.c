// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The two ends of lbd's packet benchmark. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define FRAME_BYTES 60 /* 64 on a wire, with the checksum */
#define MAX_FRAMES 65536

const volatile __u32 out_ifindex;
const volatile __u32 frame_count = 1;
const volatile __u16 sink_port;

struct {
	__u8 bytes[FRAME_BYTES];
} __attribute__((aligned(64))) frames[MAX_FRAMES];

static __u32 sent;

/* The next veth gets these frames as a NIC's driver would: in batches, and without an skb. */
SEC("xdp")
int send_frame(struct xdp_md *ctx)
{
	void *data = (void *)(long)ctx->data;
	__u32 next = sent++ % frame_count;

	if (data + FRAME_BYTES > (void *)(long)ctx->data_end || next >= MAX_FRAMES)
		return XDP_ABORTED;
	__builtin_memcpy(__builtin_assume_aligned(data, 4), &frames[next], FRAME_BYTES);
	return bpf_redirect(out_ifindex, 0);
}

/* Drops what has reached the right port, and the driver counts it. */
SEC("xdp")
int sink_frame(struct xdp_md *ctx)
{
	struct ethhdr *ethernet = (void *)(long)ctx->data;
	struct iphdr *ip = (void *)(ethernet + 1);
	struct udphdr *udp = (void *)(ip + 1);

	if ((void *)(udp + 1) > (void *)(long)ctx->data_end)
		return XDP_PASS;
	if (ethernet->h_proto != bpf_htons(ETH_P_IP) || ip->protocol != IPPROTO_UDP)
		return XDP_PASS;
	return udp->dest == bpf_htons(sink_port) ? XDP_DROP : XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
