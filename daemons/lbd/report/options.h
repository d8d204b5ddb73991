/* SPDX-License-Identifier: BSD-2-Clause */
/* The options of lbd's command line. */
#pragma once

#include <stdbool.h>

struct options {
	const char *config; /* NULL unless it was given */
	const char *timeout, *client;
	bool json, check, all, wait;
};

/* The struct client that these options describe. */
#define LBD(options) \
	(&(struct client){ "lbd", CONFIG_DEFAULT_PATH, (options)->config, .json = (options)->json })
