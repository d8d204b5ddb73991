// SPDX-License-Identifier: BSD-2-Clause
#include "run.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "check_main.h"
#include <vnf/hooks.h>

#define TEST_SKB_CHECKSUM_COMPLETE (1U << 2)

static int run(int program, struct frame *frame, struct bpf_test_run_opts *test)
{
	test->sz = sizeof(*test);
	test->data_in = test->data_out = frame->data;
	test->data_size_in = frame->bytes;
	test->data_size_out = sizeof(frame->data);

	int err = bpf_prog_test_run_opts(program, test);

	if (!err)
		frame->bytes = test->data_size_out;
	return err;
}

/* Unlike Check's assertions, this costs no system call when it holds. */
static void require(int err, const char *what)
{
	if (err < 0)
		ck_abort_msg("cannot %s: %s", what, strerror(-err));
}

static int run_skb(int program, struct frame *frame, struct __sk_buff *skb, uint32_t flags,
		   int *action)
{
	struct __sk_buff after;
	struct bpf_test_run_opts test = { .ctx_in = skb,
					  .ctx_size_in = sizeof(*skb),
					  .ctx_out = &after,
					  .ctx_size_out = sizeof(after),
					  .flags = flags };
	int err = run(program, frame, &test);

	if (!err) {
		skb->mark = after.mark;
		skb->priority = after.priority;
	}
	*action = (int)test.retval;
	return err;
}

bool run_tc_takes(const struct frame *frame)
{
	uint16_t type = frame_get(frame->data + 12, 2);

	return frame->bytes >= ETH_HLEN + (type == ETH_P_IP ? 20U : type == ETH_P_IPV6 ? 40 : 0);
}

int run_tc(int program, struct frame *frame, struct __sk_buff *skb)
{
	int action;

	require(run_skb(program, frame, skb, 0, &action), "run at tc");
	return action;
}

int run_tc_summed(int program, struct frame *frame, struct __sk_buff *skb, bool *sum_holds)
{
	int action, err = run_skb(program, frame, skb, TEST_SKB_CHECKSUM_COMPLETE, &action);

	*sum_holds = err != -EBADMSG;
	if (err == -EINVAL)
		return run_tc(program, frame, skb);
	require(*sum_holds ? err : 0, "run at tc");
	return action;
}

int run_xdp(int program, struct frame *frame, int ifindex)
{
	struct xdp_md xdp = { .data_end = frame->bytes, .ingress_ifindex = ifindex };
	struct bpf_test_run_opts test = { .ctx_in = &xdp, .ctx_size_in = sizeof(xdp) };

	require(run(program, frame, &test), "run at XDP");
	return (int)test.retval;
}

void run_empty_map(int program, const char *name)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);
	uint8_t key[512];

	require(bpf_obj_get_info_by_fd(program, &info, &size), "describe a program");

	int map = vnf_program_open_map(info.id, name);

	require(map, "find a map by its name");
	while (bpf_map_get_next_key(map, NULL, key) == 0)
		require(bpf_map_delete_elem(map, key), "delete from a map");
	close(map);
}
