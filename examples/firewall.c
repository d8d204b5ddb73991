// SPDX-License-Identifier: BSD-2-Clause
/*
 * A stateful firewall: firewall INTERFACE [PORT...]
 *
 * Flows that start from this side may be answered. From outside, only ICMP and the listed TCP and
 * UDP ports get in. User space sees the first packet of a flow, and the kernel handles the rest.
 *
 *	cc firewall.c $(pkg-config --cflags --libs libvnf) -o firewall
 */
#include <err.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <vnf/pipeline.h>

#define SECOND_NS 1000000000ull

static bool open_ports[UINT16_MAX + 1];
static volatile sig_atomic_t stopping;

static void stop(int signal_number)
{
	stopping = signal_number;
}

static bool is_welcome(struct vnf_pipeline *pipeline, const struct vnf_event *event)
{
	struct vnf_flow flow = { .size = sizeof(flow) };

	if (event->hook == VNF_HOOK_EGRESS || open_ports[event->key.dst_port] ||
	    event->key.ip_proto == IPPROTO_ICMP || event->key.ip_proto == IPPROTO_ICMPV6)
		return true;
	/* A quick reply misses too, but it waits in the queue behind the copy of its request. */
	return vnf_pipeline_get(pipeline, &event->key, &flow) == 0;
}

static void on_event(void *pipeline, const struct vnf_event *event)
{
	const struct vnf_action pass = { .size = sizeof(pass) };

	/* A refused packet gets no rule, so that a scan cannot fill the table. */
	if (!event->packet || !is_welcome(pipeline, event))
		return;
	if (vnf_pipeline_set(pipeline, &event->key, &pass) < 0)
		warnx("the flow table is full");
	if (event->type == VNF_EVENT_HANDED)
		vnf_pipeline_reinject(pipeline, event);
}

static void serve(struct vnf_pipeline *pipeline, const char *interface)
{
	struct pollfd queue = { .fd = vnf_pipeline_fd(pipeline, 0), .events = POLLIN };
	time_t swept = time(NULL);

	while (!stopping) {
		poll(&queue, 1, 1000);
		vnf_pipeline_dispatch(pipeline, 0, 256, on_event, pipeline);
		if (time(NULL) != swept) {
			swept = time(NULL);
			vnf_pipeline_expire(pipeline, 600 * SECOND_NS, 10 * SECOND_NS, NULL, NULL);
			vnf_pipeline_repair(pipeline, interface);
		}
	}
}

int main(int argc, char **argv)
{
	const struct vnf_pipeline_options options = {
		.size = sizeof(options),
		.miss = VNF_MISS_LISTEN,
		.flags = VNF_PIPELINE_FAIL_CLOSED,
	};
	struct vnf_pipeline *pipeline;
	int result;

	if (argc < 2)
		errx(2, "usage: firewall INTERFACE [PORT...]");
	for (int i = 2; i < argc; i++) {
		char *end;
		unsigned long port = strtoul(argv[i], &end, 10);

		if (*end || port < 1 || port > UINT16_MAX)
			errx(2, "\"%s\" is not a port", argv[i]);
		open_ports[port] = true;
	}
	signal(SIGINT, stop);
	signal(SIGTERM, stop);

	result = vnf_pipeline_new(&options, &pipeline);
	if (result < 0)
		errx(1, "cannot load the pipeline: %s", strerror(-result));
	result = vnf_pipeline_attach(pipeline, argv[1], VNF_HOOK_INGRESS | VNF_HOOK_EGRESS);
	if (result < 0)
		errx(1, "cannot attach to %s: %s", argv[1], strerror(-result));
	warnx("ready");
	serve(pipeline, argv[1]);
	vnf_pipeline_free(pipeline);
	return 0;
}
