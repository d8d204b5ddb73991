/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What docs/lbd.md says becomes of a packet from the network, in plain C with lists. It shares
 * only the names of states and drops with the datapath. It has no clock, and its backends are all
 * up and on other hosts.
 */
#pragma once

#include "bpf/lb/layout.h"
#include "dissect.h"

#define MODEL_FLOWS_MAX 512

struct model_service {
	struct vnf_flow_key listen; /* its destination and protocol */
	enum lb_forward forward;
	bool by_hash;		 /* maglev, with one backend */
	bool tunnel;		 /* the backends are behind a gateway */
	uint8_t backends[2][16]; /* those that take new flows */
	size_t backend_count;
	uint16_t backend_port;
	uint8_t denied[16], own[16]; /* a client; the balancer's address among the backends */
};

struct model_flow {
	const struct model_service *service;
	struct vnf_flow_key request, onward; /* `onward` names the backend also under dsr */
	enum lb_flow_state state;
	uint32_t first_seq, client_next, backend_next;
};

struct model_way {
	const struct model_service *service; /* NULL if the packet is not ours */
	struct vnf_flow_key key;	     /* as it is to leave */
	uint8_t towards[16];
	bool reply;
};

struct model {
	const struct model_service *services;
	size_t service_count;
	/* The scheduler is free to choose a backend and a source port. The model checks its choice.
	 */
	struct vnf_flow_key (*choice)(const struct vnf_flow_key *request);

	struct model_flow flows[MODEL_FLOWS_MAX];
	struct model_datagram {
		struct view first;
		struct model_way way;
	} datagrams[MODEL_FLOWS_MAX];
	size_t flow_count, datagram_count;

	uint64_t scheduled, packets[2], bytes[2], drops[LB_DROP_COUNT];
};

enum model_fate {
	MODEL_PASSED,
	MODEL_DROPPED,
	MODEL_ANSWERED,
	MODEL_FORWARDED, /* the model leaves its MAC addresses alone */
};

struct model_outcome {
	enum model_fate fate;
	struct frame frame;
	struct model_way way;
};

/* Whether the frame says that a backend has turned a new flow away, which is beyond the model. */
bool model_is_failure(struct model *model, const struct frame *frame);
/* `actual` is what the datapath made, and supplies the fields whose value is free. */
struct model_outcome model_run(struct model *model, const struct frame *frame,
			       const struct frame *actual);
struct model_flow *model_find(struct model *model, const struct vnf_flow_key *request);
