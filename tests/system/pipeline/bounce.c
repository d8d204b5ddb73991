// SPDX-License-Identifier: BSD-2-Clause
/* bounce IFACE L3_OFFSET: re-injects all that bounce.bpf.c hands up, until it is killed. */
#include <err.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include <vnf/listener.h>

#include "bounce.skel.h"

static void send_back(void *injector, const struct vnf_packet *const *packets, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const uint64_t *question = packets[i]->cookie;
		int result = vnf_injector_send(injector, packets[i], ~*question);

		if (result)
			errx(1, "cannot re-inject: error %d", result);
	}
}

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter);
	struct bounce_bpf *bpf = bounce_bpf__open();
	struct vnf_listener *listener;
	struct vnf_injector *injector;
	struct epoll_event event = { .events = EPOLLIN };
	int epoll_fd = epoll_create1(EPOLL_CLOEXEC);

	if (argc != 3 || !bpf)
		errx(2, "usage: bounce IFACE L3_OFFSET");
	bpf->rodata->l3_offset = strtoul(argv[2], NULL, 10);
	if (bounce_bpf__load(bpf) || vnf_listener_new(bpf_map__fd(bpf->maps.ring), &listener) ||
	    vnf_injector_new(bpf_map__fd(bpf->maps.upcall_tap), &injector) ||
	    vnf_listener_wake_by(listener, injector))
		err(1, "cannot set up");
	hook.ifindex = if_nametoindex(argv[1]);
	filter.prog_fd = bpf_program__fd(bpf->progs.bounce);
	if (bpf_tc_hook_create(&hook) || bpf_tc_attach(&hook, &filter))
		err(1, "cannot attach");
	fprintf(stderr, "ready, program %u\n", filter.prog_id);

	epoll_ctl(epoll_fd, EPOLL_CTL_ADD, vnf_listener_fd(listener), &event);
	for (;;) {
		epoll_wait(epoll_fd, &event, 1, -1);
		/* A small budget, so that packets are often left for the next round. */
		vnf_listener_dispatch(listener, 2, send_back, injector);
	}
}
