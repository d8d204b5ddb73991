/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The services and backends that the datapath knows, and their ids in its tables. A service is
 * known by what it listens on and a backend by its service and endpoint, so both last through
 * reloads and restarts. One that has left the config lingers until no flow refers to it.
 */
#pragma once

#include "config/config.h"
#include "act/tables.h"

/* The golden section of 2^64. As a first phase, it is on no edge between two points. */
#define PHASE_JUMP 0x9e3779b97f4a7c15

struct backend {
	struct service *service;
	struct endpoint endpoint;
	uint16_t id;
	const struct backend_config *config; /* NULL once removed */

	bool down, reported_down; /* it fails its checks */
	bool silent;		  /* and does not even answer them */
	bool unproven;		  /* it has had no check yet */
	bool drained;
	bool suspicion_logged;
	/* Its counts at its last reply or strike, and since when enough flows have had none. */
	struct silence {
		uint64_t flows, replies, since_ns;
	} silence;
	int32_t fewest_open;	  /* flows, since the registry's standing_ns */
	char *obstacle;		  /* what keeps this host from sending to it, or NULL */
	uint16_t mac[3];	  /* as last seen, if it may be another balancer: see relays.h */
	uint64_t ramp_start_ns;	  /* of its slow start, or 0 */
	double weight;		  /* in force */
	uint64_t referenced_pass; /* flow_gc's last pass that found a flow of it */
	uint64_t port_shortages;  /* as last logged */
	/* While no reply of its has ever passed: its requests, and when they last grew. */
	uint64_t unanswered, unanswered_ns;
	bool silence_logged;
	struct health_probe *health;
	struct load_probe *load;
};

struct service {
	struct registry *registry;
	struct lb_endpoint_key key;
	uint16_t id;
	char name[CONFIG_NAME_MAX + 1];
	const struct service_config *config; /* NULL once removed */

	size_t backend_count; /* removed ones included */
	bool available;	      /* some backend takes new flows, and there is no obstacle */
	const char *obstacle; /* why its clients get nothing although a backend is up, or NULL */
	bool answers;	      /* some backend has replied to a datagram */
	bool has_maglev;
	uint64_t weights_digest; /* of what the datapath has */

	/* As of the last look for warnings. */
	uint64_t firewall_drops, refusals[LB_DROP_COUNT];
	uint64_t admitted_ns; /* when the firewall had last let a flow pass, or 0 */
	bool shut_logged;
};

/* The enum lb_port_use of each port, in network order: see endpoints.h. */
struct registry_ports {
	uint8_t wanted[65536];
	uint8_t seen[65536]; /* during this pass of flow_gc */
	bool linger;	     /* the datapath has more than is wanted */
};

struct registry {
	const struct tables *tables;
	struct service *services[LB_SERVICE_RECORDS]; /* by id */
	struct backend *backends[LB_BACKEND_RECORDS];
	uint32_t service_end, backend_end; /* above every id in use */
	void *service_tree, *backend_tree;
	uint64_t evicted; /* these two as of the last look for warnings */
	bool crowded;
	uint64_t standing_ns;		/* see map_sync_backlogs() */
	struct lb_endpoint_key *relays; /* see relays.h */
	size_t relay_count;
	struct registry_ports ports;
	uint64_t listeners_digest; /* of those that the datapath has */
	bool weights_stale;	   /* set by whatever may have changed a weight */
	bool routes_stale;	   /* a service has become available, or ceased to be */
	bool joining;		   /* sync is still learning the other balancers' flows */
	uint64_t pass;		   /* of flow_gc */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the second argument is a name to declare */
#define REGISTRY_FOR_SERVICES(registry, service)                     \
	for (uint32_t id_ = 1; id_ < (registry)->service_end; id_++) \
		for (struct service *service = (registry)->services[id_]; service; (service) = NULL)
#define REGISTRY_FOR_BACKENDS(registry, backend)                     \
	for (uint32_t id_ = 1; id_ < (registry)->backend_end; id_++) \
		for (struct backend *backend = (registry)->backends[id_]; backend; (backend) = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Begins with whatever the tables hold, as removed. */
struct registry *registry_new(const struct tables *tables, struct error *error);
void registry_free(struct registry *registry);
DEFINE_CLEANUP(struct registry *, registry_free)

/* Makes records for all that the config has. New ones begin as removed, so nothing changes yet. */
int registry_reserve(struct registry *registry, struct config *config, struct error *error);
/* Puts a reserved config in force. New backends of a service that was in force start slowly. */
void registry_commit(struct registry *registry, const struct config *config, uint64_t now_ns);

/*
 * Frees what was removed and had no flow during the pass just ended. Returns whether there was any.
 */
bool registry_end_pass(struct registry *registry);

bool registry_has_removed(const struct registry *registry);

/* Whether new flows avoid it for having failed others: see bpf/lb/evidence.h. */
bool registry_is_shunned(const struct backend *backend);

/* As the file names it. */
struct address_text registry_backend_name(const struct backend *backend);

struct service *registry_service(const struct registry *registry,
				 const struct service_config *config);
struct service *registry_service_by_key(const struct registry *registry,
					const struct endpoint *endpoint, uint8_t protocol);
struct backend *registry_backend(const struct service *service, const struct endpoint *endpoint);
