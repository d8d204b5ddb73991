/* SPDX-License-Identifier: BSD-2-Clause */
/* What the administrator sets beside the file of peers: by flags, and in the config files. */
#pragma once

#include <limits.h>

#include "config/link_info.h"

#define CONFIG_PATH "/etc/vnfkit/tcshape.conf"
#define LEGACY_FOLDER "config_files"
#define LEGACY_PATH LEGACY_FOLDER "/config.json"

/* What becomes of a default rate on an unnamed interface that only the default route led to. */
enum uplink_rule {
	UPLINK_REFUSE,
	UPLINK_WITHHOLD, /* unless it is in force there already */
	UPLINK_ALLOW,
};

enum exit_rule {
	EXIT_RESET,
	EXIT_KEEP,
};

struct config {
	uint64_t default_bps; /* 0 for none, as for max_bps */
	uint64_t max_bps;
	char device[IF_NAMESIZE];
	struct shape_flags flags; /* those of the above that flags or -c gave */
	struct endpoint metrics;  /* port 0 for none */
	char control[108];	  /* empty for the default */
	enum exit_rule on_exit;

	enum uplink_rule uplink;
	bool device_may_wait;
	bool force, dry_run;
};

/* Reads a config file; with NULL, CONFIG_PATH if it exists. Sets no field after `on_exit`. */
int config_load(const char *path, struct config *config, struct error *error);

/* Lets flags override the file. */
void config_take_flags(struct config *config, const struct shape_flags *flags);

/* The limit of a peer that asks for `bps`; 0 for none. */
uint64_t config_rate(const struct config *config, uint64_t bps);

/* Warns about each peer that does not get a rate that the file states. */
void config_review(const struct config *config, const struct peers *peers,
		   struct diagnostics *diagnostics);

/* What the SCIONLab limiter's -p and -b were given, which it keeps in LEGACY_PATH. */
struct legacy {
	char path[PATH_MAX];
	uint64_t default_bps; /* 0 for none */
};

/* Fails if no path has been stored. */
int legacy_load(struct legacy *legacy, struct error *error);
/* Stores whichever is not NULL, and keeps the rest of the file. */
int legacy_store(const char *path, const uint64_t *default_bps, struct error *error);
