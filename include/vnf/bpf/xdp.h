/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What an interface can do at XDP, as vnf_xdp_features() of <vnf/kernel.h> tells it. The kernel
 * drops a frame that needs more, and the program never hears of that. So ask first.
 */
#pragma once

#define VNF_XDP_TX 0x1u	      /* XDP_TX works */
#define VNF_XDP_REDIRECT 0x2u /* XDP_REDIRECT works from it */
#define VNF_XDP_XMIT 0x4u     /* it sends frames that are redirected to it */
#define VNF_XDP_XMIT_SG 0x8u  /* also those of several buffers */

#ifdef __bpf__
#include <vnf/bpf/parse.h>

/* Given the features of the frame's interface and of `ifindex`: will xdp_send() work? */
PARSE_INLINE bool xdp_can_send(struct xdp_md *xdp, __u32 ifindex, __u32 from, __u32 to)
{
	if (ifindex == xdp->ingress_ifindex)
		return from & VNF_XDP_TX;
	if (!(from & VNF_XDP_REDIRECT) || !(to & VNF_XDP_XMIT))
		return false;
	if (to & VNF_XDP_XMIT_SG)
		return true;

	struct parse_span first = parse_span(xdp);

	return bpf_xdp_get_buff_len(xdp) == (__u64)(first.end - first.start);
}

/* Returns the action that sends the frame out of `ifindex`. */
PARSE_INLINE int xdp_send(struct xdp_md *xdp, __u32 ifindex)
{
	return ifindex == xdp->ingress_ifindex ? XDP_TX : bpf_redirect(ifindex, 0);
}
#endif
