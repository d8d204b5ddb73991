/* SPDX-License-Identifier: BSD-2-Clause */
/* What the owner of an eBPF program must know of the running kernel. Any thread may ask. */
#ifndef VNF_KERNEL_H
#define VNF_KERNEL_H

#include <stdbool.h>
#include <stdint.h>

#include <vnf/bpf/xdp.h>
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

/*
 * The VNF_XDP_* flags that an interface has now; attaching a program may add to them. Returns 0 if
 * the answer cannot be had.
 */
VNF_API uint32_t vnf_xdp_features(int ifindex);

#ifdef __cplusplus
}
#endif

#endif
