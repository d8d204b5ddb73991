// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Runs at the ingress of the injector's tap, and moves each frame to where it was handed up. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf_helpers.h>

#include <vnf/bpf/upcall_record.h>

#define VERIFIED_MAX 4 /* as many as the kernel counts */

struct inject_slot slots[INJECT_SLOTS];

SEC("tc")
int vnf_inject(struct __sk_buff *skb)
{
	const struct inject_slot *slot;
	__u32 number;

	if (bpf_skb_load_bytes(skb, 2, &number, sizeof(number)))
		return TC_ACT_SHOT;
	slot = &slots[number % INJECT_SLOTS];
	if (bpf_skb_store_bytes(skb, 0, slot->destination, sizeof(slot->destination), 0))
		return TC_ACT_SHOT;
	if (slot->vlan_proto && bpf_skb_vlan_push(skb, slot->vlan_proto, slot->vlan_tci))
		return TC_ACT_SHOT;
	for (int i = 0; i < slot->verified && i < VERIFIED_MAX; i++)
		bpf_csum_level(skb, BPF_CSUM_LEVEL_INC);

	skb->mark = slot->mark;
	skb->cb[UPCALL_CB_MAGIC] = UPCALL_MAGIC;
	skb->cb[UPCALL_CB_IFINDEX] = slot->ifindex;
	skb->cb[UPCALL_CB_TAP] = skb->ifindex;
	skb->cb[UPCALL_CB_COOKIE_LOW] = slot->cookie;
	skb->cb[UPCALL_CB_COOKIE_HIGH] = slot->cookie >> 32;
	return bpf_redirect(slot->ifindex, BPF_F_INGRESS);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
