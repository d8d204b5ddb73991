/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Carries on where parse.h stops: through MPLS, PPPoE and IP-in-IP. */
#pragma once

#include "bpf/pipeline/state.h"

#define INNER_LABELS_MAX 6
#define INNER_PPPOE_BYTES 8
#define INNER_PPP_IPV4 0x21
#define INNER_PPP_IPV6 0x57

/* The offset of what the labels or the PPPoE header at `offset` carry, or 0. */
PARSE_INLINE __u32 inner_skip_shim(struct parse_span span, __u32 offset)
{
	const __be16 *type = parse_at(span, offset - sizeof(*type), sizeof(*type));

	if (!type)
		return 0;
	if (*type == bpf_htons(ETH_P_PPP_SES)) {
		const __be16 *ppp = parse_at(span, offset + INNER_PPPOE_BYTES - 2, sizeof(*ppp));

		if (!ppp ||
		    (*ppp != bpf_htons(INNER_PPP_IPV4) && *ppp != bpf_htons(INNER_PPP_IPV6)))
			return 0;
		return offset + INNER_PPPOE_BYTES;
	}
	if (*type != bpf_htons(ETH_P_MPLS_UC) && *type != bpf_htons(ETH_P_MPLS_MC))
		return 0;
	for (int i = 0; i < INNER_LABELS_MAX; i++) {
		const __u8 *label = parse_at(span, offset, 4);

		if (!label)
			break;
		offset += 4;
		if (label[2] & 1)
			return offset;
	}
	return 0;
}

/* Parses afresh from an IP header of either version. Leaves `packet` alone if there is none. */
PARSE_INLINE enum parse_result inner_parse(struct parse_span span, __u32 offset,
					   struct packet *packet)
{
	const __u8 *first = parse_at(span, offset, 1);
	__u16 vlan = packet->tuple.vlan;

	if (!offset || !first || (*first >> 4 != 4 && *first >> 4 != 6))
		return PARSE_NOT_IP;

	__be16 type = *first >> 4 == 4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6);

	__builtin_memset(packet, 0, sizeof(*packet));
	packet->tuple.vlan = vlan;
	return parse_ip(span, offset, type, packet) ?: parse_transport(span, packet);
}

PARSE_INLINE bool inner_is_tag(struct parse_span span, __u32 offset)
{
	const __be16 *type = parse_at(span, offset - sizeof(*type), sizeof(*type));

	return type && (*type == bpf_htons(ETH_P_8021Q) || *type == bpf_htons(ETH_P_8021AD));
}

/* From the end of the link header if no IP header is known, and else from the end of that. */
INLINE int inner_step(void *ctx, bool xdp, struct visit *visit)
{
	struct packet *packet = &visit->packet;

	if (!xdp)
		parse_pull(ctx);

	struct parse_span span = parse_span_any(ctx, xdp);

	/* The stack strips any number of tags with id 0, so IP may hide behind one too many. */
	if (!packet->l4_offset && inner_is_tag(span, packet->l3_offset))
		return PARSE_MALFORMED;
	return inner_parse(span, packet->l4_offset ?: inner_skip_shim(span, packet->l3_offset),
			   packet);
}
SHARED(inner_step)
