// SPDX-License-Identifier: BSD-2-Clause
#include "act/wheel.h"

#include <linux/pkt_sched.h>

#include "bpf/tcshape/timing.h"
#include "common/config/units.h"

#define ROOT_HANDLE (WHEEL_MAJOR << 16)
#define NS_PER_TICK 64
/* What a step of a plug counts as. Newer kernels take no packet to be larger than 1 MiB. */
#define STEP_BYTES_SHIFT 12
/* Any other packet counts as a byte. So many may leave a slot at once. */
#define BUCKET_BYTES 32
#define HUB_BYTES_PER_S (1ULL << 50)
#define TABLE_MESSAGE_BYTES (72 * 1024)
/* HTB then empties a slot before it turns to the next. */
#define QUANTUM_BYTES (1 << 30)

DEFINE_CLEANUP(struct nl_msg *, nlmsg_free)

struct class_terms {
	uint32_t parent, priority;
	uint64_t rate, ceiling; /* bytes a second */
	uint32_t bucket_ticks;
};

/*
 * A slot has next to no rate of its own. Among classes that borrow, HTB goes round in the order of
 * their ids, so after a late timer the slots are still served from the oldest on.
 */
static struct class_terms terms_of(uint32_t minor)
{
	bool coarse = minor >= WHEEL_FIRST_SLOT + WHEEL_FINE_SLOTS;
	int byte_shift =
		(coarse ? WHEEL_COARSE_STEP_SHIFT : WHEEL_FINE_STEP_SHIFT) - STEP_BYTES_SHIFT;

	if (minor == WHEEL_HUB)
		return (struct class_terms){ ROOT_HANDLE, 0, HUB_BYTES_PER_S, HUB_BYTES_PER_S,
					     NS_PER_S / NS_PER_TICK };
	return (struct class_terms){ ROOT_HANDLE | WHEEL_HUB, coarse, 1, NS_PER_S >> byte_shift,
				     (BUCKET_BYTES << byte_shift) / NS_PER_TICK };
}

static int count_sound_class(struct nlmsghdr *reply, void *count)
{
	const struct tcmsg *header = nlmsg_data(reply);
	struct nlattr *options = nlmsg_find_attr(reply, sizeof(*header), TCA_OPTIONS);
	uint32_t minor = TC_H_MIN(header->tcm_handle);
	struct tc_htb_opt htb = { 0 };

	netlink_copy_nested(options, TCA_HTB_PARMS, &htb, sizeof(htb));
	*(int *)count += minor < WHEEL_FIRST_SLOT + WHEEL_SLOTS &&
			 htb.ceil.rate == MIN(terms_of(minor).ceiling, UINT32_MAX);
	return 0;
}

int wheel_check(struct netlink *netlink, int ifindex, uint32_t root_handle, bool *sound,
		struct error *error)
{
	const struct tcmsg header = { .tcm_ifindex = ifindex, .tcm_parent = ROOT_HANDLE };
	int count = 0, status = 0;

	if (root_handle == ROOT_HANDLE) {
		netlink_request(netlink, RTM_GETTCLASS, NLM_F_DUMP, &header, sizeof(header));
		status = netlink_ask(netlink, count_sound_class, &count);
	}
	*sound = count == WHEEL_SLOTS + 1;
	return netlink_error(netlink, error, status, "cannot read the classes");
}

static int put_size_table(struct nl_msg *request)
{
	const struct tc_sizespec spec = { .cell_log = WHEEL_CELL_SHIFT,
					  .size_log = STEP_BYTES_SHIFT,
					  .linklayer = TC_LINKLAYER_ETHERNET,
					  .tsize = WHEEL_CELLS };
	struct nlattr *table = nla_nest_start(request, TCA_STAB);

	nla_put(request, TCA_STAB_BASE, sizeof(spec), &spec);

	struct nlattr *data = nla_reserve(request, TCA_STAB_DATA, WHEEL_CELLS * sizeof(uint16_t));

	if (!data)
		return -ENOMEM;
	for (uint32_t cell = 0; cell < WHEEL_CELLS; cell++)
		((uint16_t *)nla_data(data))[cell] =
			cell - WHEEL_PLUG_CELL < WHEEL_STEPS ? cell - WHEEL_PLUG_CELL : 0;
	nla_nest_end(request, table);
	return 0;
}

static int add_root(struct netlink *netlink, int ifindex)
{
	const struct tc_htb_glob init = { .version = TC_HTB_PROTOVER, .rate2quantum = 10 };
	struct tcmsg header = { .tcm_ifindex = ifindex,
				.tcm_handle = ROOT_HANDLE,
				.tcm_parent = TC_H_ROOT };
	CLEANUP(nlmsg_free) struct nl_msg *request = nlmsg_alloc_size(TABLE_MESSAGE_BYTES);

	if (!request)
		return -ENOMEM;
	nlmsg_put(request, 0, 0, RTM_NEWQDISC, 0, NLM_F_REQUEST | NLM_F_CREATE | NLM_F_REPLACE);
	nlmsg_append(request, &header, sizeof(header), NLMSG_ALIGNTO);
	nla_put_string(request, TCA_KIND, "htb");

	struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);

	nla_put(request, TCA_HTB_INIT, sizeof(init), &init);
	nla_nest_end(request, options);
	return put_size_table(request)
		       ?: netlink_send(netlink, nlmsg_hdr(request), nlmsg_hdr(request)->nlmsg_len);
}

/*
 * rtnl_class_add() would compute and send two rate tables for each class, which the kernel has no
 * use for once the link layer is stated.
 */
static int put_class(struct netlink *netlink, int ifindex, uint32_t minor)
{
	const struct class_terms terms = terms_of(minor);
	const struct tcmsg header = { .tcm_ifindex = ifindex,
				      .tcm_handle = ROOT_HANDLE | minor,
				      .tcm_parent = terms.parent };
	const struct tc_htb_opt htb = {
		.rate = { .rate = MIN(terms.rate, UINT32_MAX), .linklayer = TC_LINKLAYER_ETHERNET },
		.ceil = { .rate = MIN(terms.ceiling, UINT32_MAX),
			  .linklayer = TC_LINKLAYER_ETHERNET },
		.buffer = terms.bucket_ticks,
		.cbuffer = terms.bucket_ticks,
		.quantum = QUANTUM_BYTES,
		.prio = terms.priority,
	};
	struct nl_msg *request =
		netlink_request(netlink, RTM_NEWTCLASS, NLM_F_CREATE, &header, sizeof(header));

	nla_put_string(request, TCA_KIND, "htb");

	struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);

	nla_put(request, TCA_HTB_PARMS, sizeof(htb), &htb);
	nla_put_u64(request, TCA_HTB_RATE64, terms.rate);
	nla_put_u64(request, TCA_HTB_CEIL64, terms.ceiling);
	nla_nest_end(request, options);
	return netlink_queue(netlink);
}

int wheel_build(struct netlink *netlink, int ifindex, uint32_t root_handle, struct error *error)
{
	int status = root_handle == ROOT_HANDLE ? 0 : add_root(netlink, ifindex);

	if (status == -ENOENT)
		return error_set(error, status, "this kernel has no HTB: try `modprobe sch_htb`");
	for (uint32_t minor = WHEEL_HUB; minor < WHEEL_FIRST_SLOT + WHEEL_SLOTS && !status; minor++)
		status = put_class(netlink, ifindex, minor);
	return netlink_error(netlink, error, status ?: netlink_flush(netlink), "cannot set up HTB");
}
