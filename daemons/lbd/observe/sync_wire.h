/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Version 1 of IPVS's connection synchronisation protocol, to and from structs. lbd uses the
 * protocol's two means of extension: a flow has an optional parameter, which IPVS skips, and a
 * message begins with an entry that has a mandatory one, so that IPVS skips that entry.
 */
#pragma once

#include "bpf/lb/layout.h"
#include "common/net/address.h"

#define SYNC_GROUP 0xe0000051 /* 224.0.0.81 */
#define SYNC_PORT 8848
#define SYNC_MESSAGE_MAX_BYTES 1472
#define SYNC_MESSAGE_MIN_BYTES 548

/* A flow, or with `is_affinity` the backend of a client address: IPVS's persistence template. */
struct sync_entry {
	struct endpoint client, service, backend;
	uint8_t protocol;
	bool is_affinity;
	enum lb_forward forward;
	enum lb_flow_state state; /* LB_FLOW_FREE if the sender has ended it */
	uint32_t timeout_s;	  /* 0 for the usual one of its state */
	struct endpoint source;

	/* The rest is zero if it comes from IPVS. */
	bool detailed;
	bool listed;	/* it is part of a list of all, and not news */
	bool discarded; /* it was ended because the sender takes its backend for dead */
	uint32_t owner; /* the balancer whose flow the sender has a copy of, or 0 if its own */
	uint32_t age_ms;
	uint32_t client_next, backend_next, first_seq, seq_offset;
};

enum sync_beacon_flag {
	SYNC_ASKS = 1, /* for a list of all flows */
	SYNC_LIST_BEGINS = 2,
	SYNC_LIST_ENDS = 4,
};

/* Who sent a message. */
struct sync_beacon {
	uint32_t id; /* lasts as long as its tables; 0 for IPVS */
	uint32_t sequence;
	uint32_t discards; /* changes when it has discarded a flow */
	uint32_t flags;
};

struct sync_writer {
	uint8_t bytes[SYNC_MESSAGE_MAX_BYTES];
	size_t used, room;
	unsigned int count; /* of entries, without the beacon */
};

void sync_write_begin(struct sync_writer *writer, size_t room);
/* Returns false if the message is full. */
bool sync_write_entry(struct sync_writer *writer, const struct sync_entry *entry);
/* The message is then the first `used` of `bytes`. */
void sync_write_end(struct sync_writer *writer, uint8_t sync_id, const struct sync_beacon *beacon);

struct sync_reader {
	const uint8_t *next, *end;
	unsigned int left;
	uint8_t sync_id;
	struct sync_beacon beacon;
};

/*
 * Checks the whole message, which must outlast the reader. Fails with -EPROTONOSUPPORT for another
 * version, or with -EBADMSG.
 */
int sync_read_begin(struct sync_reader *reader, const void *message, size_t bytes);
/* Returns 1, or 0 at the end, or -ENOTSUP having passed over an entry that lbd has no use for. */
int sync_read_entry(struct sync_reader *reader, struct sync_entry *entry);

/* The state for one of IPVS's TCP states, by its number or by its name in /proc; or -1. */
int sync_state_from_ipvs(unsigned int number, enum lb_forward forward);
int sync_ipvs_state_number(const char *name);
