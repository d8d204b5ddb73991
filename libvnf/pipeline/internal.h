/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of this folder share. */
#pragma once

#include <sys/queue.h>

#include "pipeline/flow_table.h"
#include "pipeline/map_access.h"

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
	int edits_fd, features_fd, wildcards_fd, prefixes_fd, rings_fd;
	struct flow_table table;
	uint64_t stale_ns; /* packets that were handed up before this are not sent on */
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

/* What an ended process left in the kernel. A descriptor is negative if it is missing. */
struct predecessor {
	struct pipeline_globals globals;
	struct flow_table_fds table;
	int edits_fd, rings_fd;
};

/* Takes NULL for a pipeline that starts afresh. */
int pipeline_make(const struct vnf_pipeline_options *options, const struct predecessor *earlier,
		  struct vnf_pipeline **pipeline);
bool pipeline_allows_xdp(const struct vnf_pipeline_options *options);
/* Whether a live pipeline of this priority is on the interface. */
bool pipeline_is_claimed(uint32_t priority, const char *interface);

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
struct vnf_flow pipeline_public_flow(const struct vnf_pipeline *pipeline,
				     const struct packet_tuple *key,
				     const struct pipeline_flow *flow);
/* Returns the side that `key` travels on. */
bool pipeline_sort_key(const struct vnf_flow_key *key, struct packet_tuple *sorted);
