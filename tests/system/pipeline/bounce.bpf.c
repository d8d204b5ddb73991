// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Hands every IP packet up, and checks what comes back. */
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include <vnf/bpf/upcall.h>

#define MARK 0x5eed
#define TOS_VERIFIED 0xfc /* the packet is to look as if a device had verified its checksum */

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
} ring SEC(".maps");

const volatile __u16 l3_offset;
__u64 returned, damaged, gone, behind, largest, tagged;

SEC("tc")
int bounce(struct __sk_buff *skb)
{
	struct upcall_layout layout = { .l3_offset = l3_offset };
	__u64 question = (__u64)skb->vlan_tci << 32 | skb->len, answer;
	__u8 ip[10];
	int err;

	if (upcall_returned(skb, &answer)) {
		if (skb->mark != MARK || ~answer >> 32 != skb->vlan_tci || upcall_is_repeat(skb))
			damaged++;
		if (skb->len > largest && skb->len == (__u32)~answer)
			largest = skb->len;
		tagged += skb->vlan_present;
		returned++;
		return TC_ACT_UNSPEC;
	}
	if (skb->protocol == __builtin_bswap16(ETH_P_ARP) ||
	    bpf_skb_load_bytes(skb, l3_offset, ip, sizeof(ip)))
		return TC_ACT_UNSPEC;
	layout.l4_offset = l3_offset + (ip[0] >> 4 == 4 ? (ip[0] & 15) * 4 : 40);
	layout.ip_proto = ip[0] >> 4 == 4 ? ip[9] : ip[6];
	if (ip[0] >> 4 == 4 && ip[1] == TOS_VERIFIED)
		bpf_csum_level(skb, BPF_CSUM_LEVEL_INC);
	skb->mark = MARK;
	err = upcall_hand(skb, &ring, &layout, &question, sizeof(question));
	gone += err == -ENOTCONN;
	behind += err == -EBUSY;
	return err < 0 ? TC_ACT_UNSPEC : err;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
