/* SPDX-License-Identifier: BSD-2-Clause */
/* dpid's settings: the defaults, then the file, then the command line. */
#pragma once

#include <net/if.h>

#include "config/domains.h"
#include "config/rule.h"
#include "common/config/cli.h"

#define CONFIG_DEFAULT_CONTROL "/run/vnfkit/dpid.sock"
/* Any process of the same user may signal dpid, so the package makes one for it alone. */
#define CONFIG_DEFAULT_USER "vnfkit-dpid"
#define CONFIG_MAX_INTERFACES 256
#define CONFIG_MAX_LOCALS 256

struct options {
	const char *config;
	const char *read;
	struct cli_list interfaces;
	const char *ipfix, *metrics, *control, *user;
	const char *protocols, *categories, *domains;
	const char *workers, *max_flows;
	const char *lines;
	bool json, csv, events;
	bool no_bypass, no_expiry, ignore_vlan, inner_tunnels;
	bool once;
};

enum output_format {
	OUTPUT_SUMMARY,
	OUTPUT_JSON,
	OUTPUT_CSV,
};

enum tunnel_view {
	TUNNELS_OUTER,
	TUNNELS_INNER,
};

enum hold_mode {
	HOLD_AUTO,
	HOLD_YES,
	HOLD_NO,
};

enum overload_mode {
	OVERLOAD_AUTO,
	OVERLOAD_DROP,
	OVERLOAD_PASS,
};

struct prefix_list {
	struct prefix items[CONFIG_MAX_LOCALS];
	size_t count;
};

struct interface_list {
	char names[CONFIG_MAX_INTERFACES][IF_NAMESIZE];
	size_t count;
};

struct config {
	/* A reload may change these. */
	struct interface_list interfaces;
	uint64_t tcp_timeout_ns, udp_timeout_ns, closed_timeout_ns;
	struct endpoint metrics; /* port 0 if off */
	enum overload_mode overload;
	uint64_t update_interval_ns; /* 0 if off */
	struct prefix_list local;
	char *domains;
	struct domains *domain_list; /* these two are ready once compiled */
	struct rule_list rules;

	enum output_format output;
	enum tunnel_view tunnels;
	enum hold_mode hold;
	bool events, bypass, expiry, ignore_vlan;
	uint32_t workers; /* 0 for one a core */
	uint32_t max_flows;
	uint32_t buffer_mib;
	struct endpoint ipfix; /* port 0 if off */
	uint64_t ipfix_interval_ns;
	char *control, *user, *protocols, *categories;
};

/* `text` is that of options->config, or NULL if there is no file. */
struct config *config_parse(const struct options *options, const char *text, struct error *error);
/* Reads options->config, if it is set. */
struct config *config_load(const struct options *options, struct error *error);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free)

/* Gives the clean text of each of nDPI's files that is set. Free both, even after a failure. */
int ndpi_files_read(const struct config *config, char **protocols, char **categories,
		    struct error *error);
/* `domains` is the text of config_domains_path(), or NULL. `path` serves only the errors. */
int config_compile(struct config *config, const char *path, const char *domains,
		   const struct inspector *inspector, struct error *error);
/* NULL unless the user has a list of domains. */
const char *config_domains_path(const struct config *config);
/* Reads all those files, compiles the rules, and makes `count` inspectors for the caller to free.
 */
int config_prepare(struct config *config, const char *path, struct inspector **inspectors,
		   size_t count, struct error *error);

/* Of a compiled one: whether packets wait for their verdict, and whether they must. */
bool config_holds(const struct config *config);
bool config_is_strict(const struct config *config);

/* The first key that differs and takes a restart to change, or NULL. */
const char *config_fixed_change(const struct config *old, const struct config *new);

bool interface_list_has(const struct interface_list *list, const char *name);
