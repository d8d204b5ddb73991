// SPDX-License-Identifier: BSD-2-Clause
/* Marks what goes to port 7000, as a rule of dpid's would mark a flow. */
#include <vnf/bpf/parse.h>

#include <linux/pkt_cls.h>

SEC("tc")
int marker(struct __sk_buff *skb)
{
	struct packet packet;

	if (parse_frame(parse_span(skb), 0, &packet) == PARSE_OK &&
	    packet.tuple.dst_port == bpf_htons(7000))
		skb->mark = 0x105;
	return TC_ACT_UNSPEC;
}
