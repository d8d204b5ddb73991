// SPDX-License-Identifier: BSD-2-Clause
/* Its frames are small enough one by one, and too large in one chain that a global turns on. */
#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

const volatile bool nested;

static __noinline long inner(struct __sk_buff *skb)
{
	char bytes[216];

	return bpf_skb_load_bytes(skb, 0, bytes, sizeof(bytes));
}

static __noinline long outer(struct __sk_buff *skb)
{
	char bytes[232];

	return bpf_skb_load_bytes(skb, 0, bytes, sizeof(bytes)) + (nested ? inner(skb) : 0);
}

static __noinline long sibling(struct __sk_buff *skb)
{
	char bytes[320];

	return bpf_skb_load_bytes(skb, 0, bytes, sizeof(bytes));
}

SEC("tc")
int too_deep(struct __sk_buff *skb)
{
	return sibling(skb) + outer(skb) < 0;
}

SEC("tc")
int side_by_side(struct __sk_buff *skb)
{
	return sibling(skb) + inner(skb) < 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
