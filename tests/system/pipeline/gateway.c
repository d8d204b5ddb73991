// SPDX-License-Identifier: BSD-2-Clause
/*
 * gateway SERVICE SERVER INTERFACE...: the guide's NAT of two rules, for addresses in IPv6 form.
 * Flows to EDITED_PORT get no rule: each of their packets comes up, and has its payload put in
 * upper case. With AT_EGRESS in its environment, it attaches there too.
 */
#include <arpa/inet.h>
#include <ctype.h>
#include <err.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include <vnf/pipeline.h>

#define EDITED_PORT 7001

static uint8_t service[16], server[16];

static void edit(struct vnf_pipeline *pipeline, const struct vnf_event *event)
{
	static uint8_t copy[1 << 19];
	const struct vnf_packet *packet = event->packet;
	const uint8_t *l4 = packet->data + packet->l4_offset;
	size_t payload =
		packet->l4_offset + (packet->ip_proto == IPPROTO_TCP ? l4[12] / 16 * 4 : 8);

	for (size_t i = 0; i < packet->bytes; i++)
		copy[i] = i < payload ? packet->data[i] : toupper(packet->data[i]);
	warnx("checksum state %u", packet->checksum);
	if (vnf_pipeline_reinject_edited(pipeline, event, copy, packet->bytes))
		errx(1, "cannot send an edited packet");
}

static void translate(struct vnf_pipeline *pipeline, const struct vnf_flow_key *key)
{
	struct vnf_action action = { sizeof(action), .flags = VNF_ACTION_REWRITE };
	struct vnf_flow_key back = { .src_port = key->dst_port,
				     .dst_port = key->src_port,
				     .ip_proto = key->ip_proto };

	memcpy(back.src, server, sizeof(server));
	memcpy(back.dst, key->src, sizeof(back.dst));
	action.rewrite = back;
	memcpy(action.rewrite.src, service, sizeof(service));
	vnf_pipeline_set(pipeline, &back, &action);
	action.rewrite = *key;
	memcpy(action.rewrite.dst, server, sizeof(server));
	vnf_pipeline_set(pipeline, key, &action);
}

static void on_event(void *pipeline, const struct vnf_event *event)
{
	if (event->type != VNF_EVENT_HANDED)
		return;
	if (memcmp(event->key.dst, service, sizeof(service)) == 0)
		translate(pipeline, &event->key);
	if (event->key.dst_port == EDITED_PORT)
		edit(pipeline, event);
	else
		vnf_pipeline_reinject(pipeline, event);
}

int main(int argc, char **argv)
{
	const struct vnf_pipeline_options options = { sizeof(options), VNF_MISS_LISTEN,
						      .flags = VNF_PIPELINE_FAIL_CLOSED };
	struct vnf_pipeline *pipeline;

	if (argc < 4 || inet_pton(AF_INET6, argv[1], service) != 1 ||
	    inet_pton(AF_INET6, argv[2], server) != 1)
		errx(2, "usage: gateway SERVICE SERVER INTERFACE...");

	uint32_t hooks = VNF_HOOK_INGRESS | (getenv("AT_EGRESS") ? VNF_HOOK_EGRESS : 0);
	int result = vnf_pipeline_new(&options, &pipeline);

	for (int i = 3; i < argc && !result; i++)
		result = vnf_pipeline_attach(pipeline, argv[i], hooks);
	if (result)
		errx(1, "%s", vnf_strerror(result));
	warnx("ready");
	for (;;) {
		poll(&(struct pollfd){ vnf_pipeline_fd(pipeline, 0), POLLIN, 0 }, 1, -1);
		vnf_pipeline_dispatch(pipeline, 0, 256, on_event, pipeline);
	}
}
