/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files behind <vnf/pipeline.h> share. */
#pragma once

#include <sys/queue.h>

#include <vnf/pipeline.h>

#include "bpf/pipeline/maps.h"

struct pipeline_bpf;
struct attachment;

struct pipeline_programs {
	int ingress, egress;
};

/* The descriptors are the skeleton's. */
struct vnf_pipeline {
	struct pipeline_bpf *bpf;
	struct vnf_pipeline_options options;
	struct pipeline_programs ethernet, bare_ip;
	int xdp_fd, set_rule_fd;
	int flows_fd, edits_fd, stats_fd;
	bool edited; /* some rule has used the map of edits */
	struct vnf_injector *injector;
	struct vnf_listener *listeners[VNF_PIPELINE_MAX_QUEUES];
	struct vnf_hooks *hooks;
	LIST_HEAD(, attachment) attachments;
};

void pipeline_detach_all(struct vnf_pipeline *pipeline);

/* The public key of the packets on one side of a flow. */
struct vnf_flow_key pipeline_public_key(const struct packet_tuple *key, bool side);
struct vnf_flow pipeline_public_flow(const struct packet_tuple *key,
				     const struct pipeline_flow *flow);
