/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Puts the suite's eBPF programs on an interface that others use too. Private to the suite.
 *
 * A filter is ours if it has our priority and one of our two handles. The handle also records
 * whether the suite made the clsact qdisc, so no state is kept anywhere else, and a new process can
 * carry on from a dead one. A filter keeps its program and maps alive without pins.
 *
 * Functions return a negative errno on failure; attach_strerror() explains it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct attach_point {
	int ifindex;
	bool egress;
	uint16_t priority; /* see bpf/suite.h */
};

/*
 * Adds our filter, or replaces its program with no packet missed. Refuses a legacy ingress qdisc
 * (-EMEDIUMTYPE), where an egress filter would land on ingress, and a priority that another
 * program's filter has (-EBUSY).
 */
int attach_tc(const struct attach_point *point, int program_fd);

/* As attach_tc(), unless that program is there already. Returns 1 if it had to attach. */
int attach_tc_ensure(const struct attach_point *point, int program_fd);

/* The id of the program in our filter, or -ENOENT. */
int attach_tc_query(const struct attach_point *point, uint32_t *program_id);

/*
 * Removes our filter, and clsact too if the suite made it and it is now empty. It is no error if
 * the filter or the interface has gone.
 */
int attach_tc_remove(const struct attach_point *point);

/*
 * Attaches in the driver, by netlink, so that the program outlives the process. It replaces only a
 * program of the same name, else -EBUSY; reading that name needs CAP_SYS_ADMIN. Returns 1 if it had
 * to attach, and -EOPNOTSUPP if the driver has no XDP.
 */
int attach_xdp_ensure(int ifindex, int program_fd);

/* Removes the XDP program if it is this one. */
int attach_xdp_remove(int ifindex, int program_fd);

/* Opens the interface's XDP program if it has this name, else -ENOENT. Needs CAP_SYS_ADMIN. */
int attach_xdp_open(int ifindex, const char *name);

/* Opens the named map of a loaded program, else -ENOENT. Needs CAP_SYS_ADMIN. */
int attach_open_map(uint32_t program_id, const char *name);

/* The cause and the cure, to follow "cannot attach to eth0: ". */
const char *attach_strerror(int error);
