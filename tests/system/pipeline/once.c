// SPDX-License-Identifier: BSD-2-Clause
/*
 * once INTERFACE PORT [OUT [egress]]: at XDP or egress, drops each flow to PORT once it has seen
 * it, or broadcasts it on OUT, and prints its source.
 */
#include <err.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <vnf/pipeline.h>

static struct vnf_action action = { .size = sizeof(action),
				    .flags = VNF_ACTION_DROP,
				    .dst_mac = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff },
				    .src_mac = { 2 } };
static unsigned int hook = VNF_HOOK_XDP;
static unsigned long port;
static volatile sig_atomic_t stopping;

static void stop(int signal_number)
{
	stopping = signal_number;
}

static void on_event(void *pipeline, const struct vnf_event *event)
{
	if (event->hook == hook && event->key.dst_port == port &&
	    vnf_pipeline_set(pipeline, &event->key, &action) == 0)
		warnx("ruled %u", event->key.src_port);
}

int main(int argc, char **argv)
{
	const struct vnf_pipeline_options options = { .size = sizeof(options),
						      .miss = VNF_MISS_CLONE };
	struct vnf_pipeline *pipeline;
	int result;

	if (argc < 3 || argc > 5)
		errx(2, "usage: once INTERFACE PORT [OUT [egress]]");
	if (argc == 5)
		hook = VNF_HOOK_EGRESS;
	if (argc >= 4) {
		action.flags = VNF_ACTION_SET_MACS | VNF_ACTION_REDIRECT;
		action.redirect_ifindex = if_nametoindex(argv[3]);
	}
	port = strtoul(argv[2], NULL, 10);
	signal(SIGTERM, stop);
	result = vnf_pipeline_new(&options, &pipeline)
			 ?: vnf_pipeline_attach(pipeline, argv[1], hook);
	if (result < 0)
		errx(1, "error %d", -result);
	warnx("ready");
	while (!stopping) {
		poll(&(struct pollfd){ vnf_pipeline_fd(pipeline, 0), POLLIN, 0 }, 1, 100);
		vnf_pipeline_dispatch(pipeline, 0, 256, on_event, pipeline);
	}
	vnf_pipeline_free(pipeline);
	return 0;
}
