/* SPDX-License-Identifier: BSD-2-Clause */
/* lb.conf, read and checked. Nothing here looks at the host. A config never changes once read. */
#pragma once

#include "bpf/lb/layout.h"
#include "observe/health/health.h"
#include "observe/load/load.h"
#include "common/net/address.h"

#include <net/if.h>

#define CONFIG_DEFAULT_PATH "/etc/vnfkit/lb.conf"
#define CONFIG_DEFAULT_CONTROL "/run/vnfkit/lbd.sock"
#define CONFIG_INTERFACES_MAX 256
#define CONFIG_NAME_MAX 64
#define CONFIG_FLOWS_MAX 16000000
#define CONFIG_WEIGHT_MAX 65535

/* The keywords of each enum, in its order, ending with NULL. */
extern const char *const datapath_names[];
extern const char *const hook_names[];
extern const char *const forward_names[];
extern const char *const scheduler_names[];

enum config_datapath {
	DATAPATH_KERNEL,
	DATAPATH_HYBRID,
};

enum config_hook {
	HOOK_TC,
	HOOK_XDP,
};

enum config_exit {
	ON_EXIT_DETACH,
	ON_EXIT_KEEP,
};

enum config_check {
	CHECK_BY_PROTOCOL, /* only while the file is being read */
	CHECK_NONE,
	CHECK_ON,
};

enum config_load {
	LOAD_NONE,
	LOAD_SNMP,
};

struct backend_config {
	struct endpoint endpoint;
	uint32_t weight;
	bool backup;
	int line;
};

struct access_rule {
	struct prefix prefix;
	bool allow;
	int line;
};

struct service_config {
	char *name;
	int line;
	struct endpoint listen;
	uint8_t protocol; /* IPPROTO_TCP or IPPROTO_UDP */
	enum lb_forward forward;
	enum lb_scheduler scheduler;
	uint64_t idle_timeout_ns, affinity_ns, slow_start_ns;
	struct address sources[LB_SOURCES_MAX];
	size_t source_count;
	struct access_rule *rules;
	size_t rule_count;
	struct backend_config *backends;
	size_t backend_count;
	enum config_check check;
	struct health_options health;
	enum config_load load;
	struct load_options snmp;
};

struct config {
	char *path;
	char interfaces[CONFIG_INTERFACES_MAX][IF_NAMESIZE];
	size_t interface_count; /* 0 to find them */
	enum config_datapath datapath;
	enum config_hook hook;
	enum config_exit on_exit;
	uint32_t max_flows;
	char *control;
	struct endpoint metrics; /* port 0 for none */
	uint32_t route_table;	 /* 0 for none */
	uint64_t withdraw_delay_ns;
	struct service_config *services;
	size_t service_count;
	size_t backend_count, rule_count, maglev_count; /* of all services */
};

struct config *config_load(const char *path, struct error *error);
struct config *config_parse(const char *path, const char *text, struct error *error);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free)

const char *protocol_name(uint8_t protocol);
