/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files behind <vnf/hooks.h> share. Functions return a negative errno on failure. */
#pragma once

#include <bpf/bpf.h>
#include <errno.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <string.h>
#include <unistd.h>

#include <vnf/hooks.h>

/* error.c: keeps the kernel's words for vnf_strerror(), and returns `error`. 0 forgets them. */
int error_explain(int error, const char *words);

/* netlink.c. The buffer has room for any request here. */
struct nl_msg *request_new(int type, int flags, const void *header, size_t size);
/* Sends and frees `request`, after `first` if there is one. Replies go to `fn`, if there is one. */
int request_send(struct nl_msg *first, struct nl_msg *request, nl_recvmsg_msg_cb_t fn,
		 void *context);

/* program.c */
struct program {
	int fd; /* or -1 */
	uint32_t id;
	char name[BPF_OBJ_NAME_LEN];
};

int program_describe(int fd, struct program *program);
bool program_has_name(uint32_t id, const char *name);

/* One direction of an interface, as seen from a hook. */
#define TCX_PROGRAMS_MAX 64

struct tcx_chain {
	bool supported;
	uint64_t revision;
	uint32_t count;
	uint32_t ids[TCX_PROGRAMS_MAX], link_ids[TCX_PROGRAMS_MAX];
	uint32_t priorities[TCX_PROGRAMS_MAX]; /* from the records; 0 for other tools' programs */
};

enum filter_role {
	FILTER_ACTIVE, /* it runs the program */
	FILTER_RECORD, /* no packet reaches it; it gives the priority of a tcx program */
	FILTER_ROLES,
};

struct tc_state {
	const struct vnf_hook *hook;
	const struct program *program;
	struct tcx_chain tcx;
	uint32_t filter_ids[FILTER_ROLES], handles[FILTER_ROLES]; /* the hook's, or 0 */
	bool priority_taken;
	bool suite_filter_ahead, foreign_filter_ahead; /* active, at a lower priority */

	/* Indexes into the tcx chain. */
	int present;	    /* of the hook's program, or -1 */
	int due;	    /* just behind the suite's programs of lower priority */
	int foreign;	    /* of another tool's first program, or the length of the chain */
	bool has_followers; /* other tools' programs, or the suite's of higher priority */
};

/* tcx.c. A change fails with -ESTALE if the chain has changed since it was read. */
int tcx_read(struct tc_state *state);
int tcx_insert(const struct tc_state *state);
int tcx_replace(const struct tc_state *state);
int tcx_remove(const struct tc_state *state);

/* clsact.c. Read tcx first. The qdisc comes with the first filter, and goes with the last. */
int clsact_read(struct tc_state *state);
int clsact_put(const struct tc_state *state, enum filter_role role);
int clsact_remove(const struct tc_state *state, enum filter_role role);

/*
 * tc.c and xdp.c. Finding fills in the id of a named program. Attaching returns these flags, and
 * passes another tool's program only if it may `overtake`. Detaching spares a successor's program.
 */
#define DID_ATTACH 0x1
#define DID_MOVE 0x2
#define IS_BEHIND 0x4

int tc_find(const struct vnf_hook *hook, struct program *program);
int tc_attach(const struct vnf_hook *hook, const struct program *program, bool overtake);
int tc_detach(const struct vnf_hook *hook, const struct program *program);
int xdp_find(const struct vnf_hook *hook, struct program *program);
int xdp_attach(const struct vnf_hook *hook, const struct program *program);
int xdp_detach(const struct vnf_hook *hook, const struct program *program);
