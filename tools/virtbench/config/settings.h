/* SPDX-License-Identifier: BSD-2-Clause */
/* The command line as typed, and as checked. */
#pragma once

#include "analyse/results.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

struct options {
	const char *connect, *ssh, *ssh_config;
	const char *only, *seconds, *repeats, *timeout, *cpus;
	const char *remote, *host_address, *port, *host_disk, *guest_disk;
	const char *html, *output;
	bool host_only, quick, json;
};

struct settings {
	const struct options *options;
	enum run_kind kind;
	unsigned int probes; /* a bit for each that was asked for */
	unsigned int seconds;
	unsigned int repeats;
	uint64_t patience_ns;
	unsigned int port;
	char remote[256]; /* or "" */
	unsigned int remote_port;
	struct cpuset cpus; /* empty without --cpus */
};

/* A failure is misuse. */
int settings_parse(const struct options *options, enum run_kind kind, struct settings *settings,
		   struct error *error);
