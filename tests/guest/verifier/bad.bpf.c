// SPDX-License-Identifier: BSD-2-Clause
/* A program that the kernel refuses, and one that it takes too long over in one configuration. */
#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

const volatile bool first, second;

SEC("tc")
int unchecked(struct __sk_buff *skb)
{
	return *(const __u8 *)(long)skb->data;
}

/* Written out, since a new verifier sums up loops and repeated calls. */
static __noinline __u64 long_sum(void)
{
	__u64 sum = bpf_get_prandom_u32();

	asm volatile(".rept 1000\n%0 += 1\n.endr" : "+r"(sum));
	return sum;
}

SEC("tc")
int too_long(void)
{
	return first && !second && long_sum();
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
