// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Translates at the outside interface, so that the host's own ICMP errors are translated too. */
#include <vnf/bpf/fragment.h>
#include <vnf/bpf/icmp.h>
#include <vnf/bpf/upcall.h>

#include "snat.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, SNAT_BINDINGS);
	__type(key, struct packet_tuple);
	__type(value, struct binding);
} bindings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} ring SEC(".maps");

const volatile __u32 inside;
const volatile bool ipv6;

/* Returns the tc action, which is `otherwise` if the packet has no binding. */
__noinline int translate(struct __sk_buff *skb, const struct packet *packet, int otherwise)
{
	struct packet quoted = { 0 };

	if (!packet)
		return otherwise;

	bool error = icmp_is_error(packet) && icmp_parse_quote(skb, false, packet, &quoted);
	struct packet_tuple tuple = error ? quoted.tuple : packet->tuple;

	if (error)
		packet_reverse(&tuple);

	struct binding *binding = bpf_map_lookup_elem(&bindings, &tuple);

	if (!binding)
		return otherwise;
	binding->used_ns = bpf_ktime_get_ns();
	tuple = binding->to;
	if (error && icmp_rewrite_quote(skb, false, packet, &quoted, &tuple))
		return TC_ACT_SHOT;
	return rewrite_tuple(skb, false, packet, &tuple, 0) ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}

/* Gives a later fragment the ports of its first. Returns true if that is worth waiting for. */
__noinline int is_early(struct packet *packet, __u32 place)
{
	if (packet && packet->fragment == PACKET_FIRST_FRAGMENT)
		fragment_remember(packet, place);
	return packet && packet->fragment == PACKET_LATER_FRAGMENT &&
	       !fragment_recall(packet, place) && fragment_await(packet, place);
}

/* Returns a negative number if the listener cannot take it. */
__noinline int hand_up(struct __sk_buff *skb, const struct packet *packet)
{
	if (!packet)
		return -EINVAL;

	struct upcall_layout layout = upcall_layout_of(packet, true);

	return upcall_hand(skb, &ring, &layout, packet, sizeof(*packet));
}

SEC("tc")
int snat_ingress(struct __sk_buff *skb)
{
	__u64 cookie;
	bool returned = upcall_returned(skb, &cookie), outbound = skb->ifindex == inside;
	struct packet packet;
	int action = -1;

	if (parse_skb(skb, true, &packet) != PARSE_OK || packet.tuple.ipv6 != ipv6)
		return TC_ACT_UNSPEC;
	if ((outbound && !returned && packet_has_ports(&packet) &&
	     !bpf_map_lookup_elem(&bindings, &packet.tuple)) ||
	    is_early(&packet, 0))
		action = hand_up(skb, &packet);
	if (action >= 0)
		return action;
	return outbound ? TC_ACT_UNSPEC : translate(skb, &packet, TC_ACT_UNSPEC);
}

SEC("tc")
int snat_egress(struct __sk_buff *skb)
{
	int untranslated = skb->ingress_ifindex == inside ? TC_ACT_SHOT : TC_ACT_UNSPEC;
	struct packet packet;

	if (skb->protocol != (ipv6 ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP)))
		return TC_ACT_UNSPEC;
	if (parse_skb(skb, true, &packet) != PARSE_OK)
		return untranslated;
	is_early(&packet, 1); /* none is, after its wait at ingress */
	return translate(skb, &packet, untranslated);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
