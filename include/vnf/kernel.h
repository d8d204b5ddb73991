/* SPDX-License-Identifier: BSD-2-Clause */
/* What the owner of an eBPF program must know of the running kernel. Any thread may ask. */
#ifndef VNF_KERNEL_H
#define VNF_KERNEL_H

#include <stdbool.h>
#include <stdint.h>

#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The clock of bpf_ktime_get_ns(), and of every time in this library. It is CLOCK_MONOTONIC without
 * the shift that a time namespace adds.
 */
VNF_API uint64_t vnf_now_ns(void);

/*
 * Whether one network program may interrupt another on a CPU, as under PREEMPT_RT. A per-CPU map
 * then needs atomic operations, as a shared one does.
 */
VNF_API bool vnf_programs_preemptible(void);

#define VNF_XDP_TX 0x1u	      /* XDP_TX works */
#define VNF_XDP_REDIRECT 0x2u /* XDP_REDIRECT works from it */
#define VNF_XDP_XMIT 0x4u     /* it sends frames that are redirected to it */
#define VNF_XDP_XMIT_SG 0x8u  /* also those of several buffers */

/*
 * What an interface can do at XDP now; attaching a program may add to it. The kernel drops a frame
 * that needs more, and does not tell the program. Returns 0 if the answer cannot be had.
 */
VNF_API uint32_t vnf_xdp_features(int ifindex);

#ifdef __cplusplus
}
#endif

#endif
