/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a program on a frame, leaves the outcome in the frame, and returns the action. */
#pragma once

#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include "frame.h"

/* Newer kernels run no tc program on less than an IP header. */
bool run_tc_takes(const struct frame *frame);
/* `skb` goes in, and its mark and priority come out. */
int run_tc(int program, struct frame *frame, struct __sk_buff *skb);
/*
 * The same, as if a device had summed the packet. Also says whether that sum is still right, which
 * kernels before 6.11 cannot check.
 */
int run_tc_summed(int program, struct frame *frame, struct __sk_buff *skb, bool *sum_holds);
/* `ifindex` is 0, or an interface that has an XDP program. */
int run_xdp(int program, struct frame *frame, int ifindex);

/* Empties the program's hash map of this name. */
void run_empty_map(int program, const char *name);
