/* SPDX-License-Identifier: BSD-2-Clause */
/* The keys of lb.conf: what they fill, their parsers and their defaults. */
#pragma once

#include "bpf/lb/layout.h"
#include "config/check_keys.h"
#include "common/config/conf.h"
#include "common/net/address.h"

#include <net/if.h>

#define CONFIG_DEFAULT_CONTROL "/run/vnfkit/lbd.sock"
#define CONFIG_INTERFACES_MAX 256
#define CONFIG_RESOLVERS_MAX 8
#define CONFIG_NAME_MAX 64
#define CONFIG_FLOWS_MAX 16000000
#define CONFIG_CLIENT_FLOWS_MAX 1000000
#define CONFIG_WEIGHT_MAX 65535
#define LOAD_SECRET_SIZE 256
#define LOAD_USER_SIZE 33

/* The keywords of each enum, in its order, ending with NULL. */
extern const char *const datapath_names[];
extern const char *const hook_names[];
extern const char *const forward_names[];
extern const char *const scheduler_names[];
extern const char *const unit_names[];

enum config_datapath {
	DATAPATH_KERNEL,
	DATAPATH_HYBRID,
};

enum config_hook {
	HOOK_TC,
	HOOK_XDP,
};

enum config_firewall {
	FIREWALL_OBEY,
	FIREWALL_BYPASS,
};

enum config_exit {
	ON_EXIT_DETACH,
	ON_EXIT_KEEP,
};

enum config_check {
	CHECK_NONE,
	CHECK_ON,
};

enum config_on_down {
	ON_DOWN_AUTO, /* reset if it is silent */
	ON_DOWN_KEEP,
	ON_DOWN_RESET,
};

enum config_load {
	LOAD_NONE,
	LOAD_SNMP,
};

enum load_measure {
	LOAD_MEASURE_CPU,     /* the raw CPU counters, or else hrProcessorLoad */
	LOAD_MEASURE_LOADAVG, /* cores minus the one-minute load average */
};

enum load_auth {
	LOAD_AUTH_SHA,
	LOAD_AUTH_SHA224,
	LOAD_AUTH_SHA256,
	LOAD_AUTH_SHA384,
	LOAD_AUTH_SHA512,
	LOAD_AUTH_MD5,
};

enum load_priv {
	LOAD_PRIV_AES,
	LOAD_PRIV_AES192,
	LOAD_PRIV_AES256,
};

/*
 * A user selects v3, whose passphrases set the level. Zero or empty stands for the default, until
 * load_options_finish(). It has no padding, so that it can be compared as bytes.
 */
struct load_options {
	uint64_t interval_ns; /* default: 5 s */
	uint64_t stale_ns;    /* how long a value stays stale; default: 6 intervals */
	enum load_measure measure;
	enum load_auth auth;
	enum load_priv priv;
	uint16_t port;			  /* in host order; default: 161 */
	char community[LOAD_SECRET_SIZE]; /* default: "public" */
	char user[LOAD_USER_SIZE + 1];	  /* the last byte is filler */
	char auth_passphrase[LOAD_SECRET_SIZE];
	char priv_passphrase[LOAD_SECRET_SIZE];
};

_Static_assert(sizeof(struct load_options) == 64 + 3 * LOAD_SECRET_SIZE, "no padding");

enum backend_kind {
	BACKEND_ADDRESS,
	BACKEND_HOST, /* these two only as lines: each stands for the backends that DNS gives */
	BACKEND_SRV,
};

/* The rank of a line's `backup`, which serves after every priority of an SRV record. */
#define BACKUP_RANK_LAST 65536

struct backend_config {
	enum backend_kind kind;
	struct endpoint named; /* as in the file */
	/* The same, or where the host's NAT rules lead from there: see act/published.h. */
	struct endpoint endpoint, previous;
	bool inherits_drain;
	uint32_t weight;
	uint32_t max_flows;  /* 0 for no limit */
	uint16_t check_port; /* 0 for the service's */
	uint8_t quic_id[LB_QUIC_ID_BYTES_MAX], quic_id_bytes;
	bool backup;
	uint32_t backup_rank; /* of the backups that can serve, those of the lowest rank do */
	bool weighted;	      /* its line gives a weight */
	char *host;	      /* the name whose address it has, or NULL */
	uint64_t leaving_ns;  /* since when it stays only until others are ready, or 0 */
	int line;
};

/* An item of `listen`. The address :: stands for all of the host's, of both IP versions. */
struct listen_config {
	struct address address;
	uint16_t first_port, last_port;
};

struct access_rule {
	struct prefix prefix;
	bool allow;
	int line;
};

struct service_config {
	char *name;
	const char *path; /* of its file */
	int line;
	uint16_t id; /* in the registry, once that has reserved it */
	uint64_t own_keys,
		default_keys; /* bits, for reader.c: what it sets, and what it inherits */
	struct listen_config *listens;
	size_t listen_count;
	bool tcp, udp;
	struct endpoint listen; /* the first address and port */
	uint8_t protocol;	/* IPPROTO_TCP if it has that, else IPPROTO_UDP */
	enum lb_unit schedule_by;
	bool proxy_protocol;
	bool log;
	enum lb_forward forward;
	enum lb_scheduler scheduler;
	uint64_t idle_timeout_ns, udp_idle_timeout_ns; /* of `protocol`, and of UDP */
	uint64_t affinity_ns, slow_start_ns;
	uint32_t max_flows, max_client_flows; /* 0 for no limit */
	struct address sources[LB_SOURCES_MAX];
	size_t source_count;
	struct access_rule *rules;
	size_t rule_count;
	struct backend_config *lines; /* its `backend` keys */
	size_t line_count;
	/* At first the lines that are addresses. A running lbd replaces them: see act/pool.h. */
	struct backend_config *backends;
	size_t backend_count;
	enum config_check check;
	enum config_on_down on_down;
	struct health_options health;
	enum config_load load;
	struct load_options snmp;
};

struct config {
	char *path;
	char **included; /* the paths of the other files */
	size_t included_count;
	char interfaces[CONFIG_INTERFACES_MAX][IF_NAMESIZE];
	size_t interface_count; /* 0 to find them */
	enum config_datapath datapath;
	enum config_hook hook;
	enum config_firewall firewall;
	enum config_exit on_exit;
	uint32_t max_flows;
	char *control;
	char *log_file;		 /* of connections; NULL for standard output */
	struct endpoint metrics; /* port 0 for none */
	uint32_t route_table;	 /* 0 for none */
	uint64_t withdraw_delay_ns;
	char sync[IF_NAMESIZE]; /* empty for off */
	uint32_t sync_id;
	struct endpoint resolvers[CONFIG_RESOLVERS_MAX];
	size_t resolver_count; /* 0 for those of resolv.conf */
	uint64_t resolve_hold_ns;
	struct service_config *services;
	size_t service_count;
	size_t line_count, backend_count, rule_count, maglev_count; /* of all services */
};

extern const struct conf_key main_keys[];    /* fill a struct config */
extern const struct conf_key service_keys[]; /* fill a struct service_config */

/* "10.2.0.11:80", or the address alone if the port is the one that the client called. */
struct address_text backend_text(const struct endpoint *endpoint);

int keys_check_main(const struct config *config, struct error *error);

/* Puts "FILE:LINE: [service NAME]" before the error. Returns -EINVAL. */
int keys_blame(const struct service_config *service, struct error *error);

/* "line 3", or "line 3 of FILE" if that is not the file of `from`. */
struct place_text {
	char text[320];
};

struct place_text keys_place(const struct service_config *service,
			     const struct service_config *from);

/* Refuses an address that traffic from the network cannot have. */
int keys_check_unicast(const struct address *address, struct error *error);

/* Refuses options that are of no use, and fills in the defaults. Probes need that done. */
int load_options_finish(struct load_options *options, struct error *error);
