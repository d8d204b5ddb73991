/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of this folder share. */
#pragma once

#include <sys/queue.h>

#include <vnf/data.h>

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
	int xdp_fd, after_xdp_fd, set_rule_fd;
	int flows_fd, edits_fd, features_fd, wildcards_fd, prefixes_fd, rings_fd;
	int first_ring_fd; /* ours */
	struct pipeline_globals *globals;
	bool edited;	     /* some rule has had an edit */
	struct filed *filed; /* the wildcard rules in force */
	size_t filed_count;
	struct vnf_injector *injector;
	struct vnf_listener *listeners[VNF_PIPELINE_MAX_QUEUES];
	struct vnf_hooks *hooks;
	LIST_HEAD(, attachment) attachments;
};

int batch_walk(int map_fd, size_t key_bytes, size_t value_bytes, vnf_data_fn *fn, void *context);
int injector_tap_fd(const struct vnf_injector *injector);

void pipeline_detach_all(struct vnf_pipeline *pipeline);
/* Tells the programs what an interface can do at XDP. Until then, they leave its redirects to tc.
 */
void pipeline_ask_features(const struct vnf_pipeline *pipeline, uint32_t ifindex);

/* Copies and checks what a caller gave, and fills `rule` but for its side. */
int pipeline_read_action(const struct vnf_action *given, struct vnf_action *action,
			 struct pipeline_rule *rule);

/* The public key of the packets on one side of a flow. */
struct vnf_flow_key pipeline_public_key(const struct packet_tuple *key, bool side);
struct vnf_flow pipeline_public_flow(const struct packet_tuple *key,
				     const struct pipeline_flow *flow);
