/* SPDX-License-Identifier: BSD-2-Clause */
/* vnuioad.conf(5). Every key has a default, and the file may be absent. */
#pragma once

#include "decide/model.h"
#include "common/net/address.h"
#include "common/config/conf.h"

#define CONFIG_PATH "/etc/vnfkit/vnuioad.conf"
#define CONFIG_NO_NODE UINT32_MAX

enum avoid_pinned {
	AVOID_ALL,
	AVOID_NARROW, /* a pin to a whole node, or more, claims no core for itself */
};

enum guest_source {
	GUESTS_AUTO, /* libvirt where it is installed */
	GUESTS_LIBVIRT,
	GUESTS_PROCESSES,
};

/* A [nic NAME] section, which has only `node`, or a [guest PATTERN] section. */
struct override {
	struct override *next;
	bool manage;
	char *nic;
	uint32_t node;
	char name[];
};

struct config {
	struct thresholds limits;
	enum guest_source source;
	uint64_t interval_ns, resident_ns, reserve_ns;
	struct cpuset cpus; /* empty for all */
	enum avoid_pinned avoid_pinned;
	bool separate_emulator;
	double emulator_share;
	bool counters;
	char *local_event, *remote_event;
	char *uri, *control, *calibration;
	struct endpoint metrics; /* off if its port is 0 */
	struct override *nics, *guests;
};

/* With a NULL path it reads CONFIG_PATH if that exists. */
struct config *config_load(const char *path, struct error *error);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free)

/* Fails if the file names nodes or CPUs that the machine lacks. */
int config_check_machine(const struct config *config, const struct topology *topology,
			 struct error *error);

/* NULL if there is no such section. For a guest, the first whose pattern matches. */
const struct override *config_nic(const struct config *config, const char *name);
const struct override *config_guest(const struct config *config, const char *name);

/* Values that scenarios have too. */
conf_parser config_share; /* double: "80%" or "0.8" */
