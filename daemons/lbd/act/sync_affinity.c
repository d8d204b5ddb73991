// SPDX-License-Identifier: BSD-2-Clause
#include "act/sync_affinity.h"

#include <vnf/table.h>

#define PRUNED_AT_ONCE 32768

struct client {
	union packet_address address;
	uint64_t service;
};

struct choice {
	uint64_t told;	/* when it was announced, by us or to us */
	uint64_t until; /* as announced */
	uint64_t backend;
};

void sync_affinity_clear(struct sync_affinity *affinity)
{
	vnf_table_destroy(affinity->clients);
	*affinity = (struct sync_affinity){};
}

/* With no room, the choice is still announced, each time; only a later list lacks it. */
static void remember(struct sync_affinity *affinity, const struct tables *tables,
		     const struct client *client, const struct choice *choice)
{
	struct vnf_table_options options = { sizeof(options), tables_capacity(tables),
					     sizeof(*client), sizeof(*choice),
					     .flags = VNF_TABLE_NO_HUGE_PAGES };

	if (affinity->clients || vnf_table_create(&options, &affinity->clients) == 0)
		vnf_table_put(affinity->clients, client, choice);
}

static uint64_t lifetime_of(const struct tables *tables, uint32_t service)
{
	return LB_SECONDS(tables->services[service].affinity_s);
}

static uint64_t with_margin(uint64_t lifetime)
{
	return lifetime + lifetime / LB_SYNC_RENEWALS;
}

static uint64_t hash_of(const struct tables *tables, const struct client *client)
{
	return lb_client_hash(tables, client->service, &client->address);
}

/* The backend that the datapath has for the client, or 0. */
static uint32_t recall(const struct tables *tables, const struct client *client, uint64_t now)
{
	uint32_t id = lb_affinity_recall(tables, hash_of(tables, client), now);
	const struct lb_backend *record = &tables->backends[id];

	return record->state != LB_BACKEND_FREE && record->service == client->service ? id : 0;
}

static struct sync_entry describe(const struct tables *tables, const struct client *client,
				  const struct choice *choice, uint64_t now)
{
	const struct lb_service *service = &tables->services[client->service];
	const struct lb_backend *record = &tables->backends[choice->backend];

	return (struct sync_entry){
		.client = tables_endpoint(&client->address, 0),
		.source = tables_endpoint(&client->address, 0),
		.service = tables_endpoint(&service->key.address, service->key.port),
		.backend = tables_endpoint(&record->address, record->port),
		.protocol = record->protocol,
		.is_affinity = true,
		.forward = service->forward,
		.state = LB_FLOW_ESTABLISHED,
		.timeout_s = howmany(MAX(choice->until, now + 1) - now, LB_SECONDS(1)),
	};
}

enum sync_result sync_affinity_learn(struct sync_affinity *affinity,
				     const struct registry *registry,
				     const struct sync_entry *entry, uint64_t now)
{
	const struct tables *tables = registry->tables;
	const struct backend *backend = NULL;
	enum sync_result result = sync_flows_backend(registry, entry, &backend);

	if (result != SYNC_ACCEPTED)
		return result;

	struct client client = { tables_address(&entry->client.address), backend->service->id };
	uint64_t most = with_margin(lifetime_of(tables, client.service));
	uint64_t lifetime = entry->timeout_s ? MIN(LB_SECONDS(entry->timeout_s), most) : most;

	if (!most)
		return SYNC_UNSUPPORTED;

	/* A list may be older than what we have. */
	uint32_t ours = entry->listed ? recall(tables, &client, now) : 0;

	if (!ours)
		lb_affinity_store(tables, hash_of(tables, &client), backend->id, now + lifetime);
	if (affinity)
		remember(affinity, tables, &client,
			 &(struct choice){ entry->listed ? 0 : now, now + lifetime,
					   ours ?: backend->id });
	return SYNC_ACCEPTED;
}

bool sync_affinity_follow(struct sync_affinity *affinity, const struct tables *tables,
			  const struct lb_flow *flow, uint64_t now, struct sync_entry *out)
{
	struct client client = { flow->client, tables->backends[flow->backend].service };
	uint64_t lifetime = lifetime_of(tables, client.service);
	uint32_t backend = lifetime ? recall(tables, &client, now) : 0;
	struct choice choice;

	if (!backend ||
	    (affinity->clients && vnf_table_lookup(affinity->clients, &client, &choice) == 0 &&
	     choice.backend == backend && choice.told &&
	     now - choice.told < lifetime / LB_SYNC_RENEWALS))
		return false;
	choice = (struct choice){ now, now + with_margin(lifetime), backend };
	remember(affinity, tables, &client, &choice);
	*out = describe(tables, &client, &choice, now);
	return true;
}

int sync_affinity_next(struct sync_affinity *affinity, const struct tables *tables,
		       uint64_t *cursor, uint64_t now, struct sync_entry *out)
{
	struct client client;
	struct choice choice;

	if (!affinity->clients || !vnf_table_next(affinity->clients, cursor, &client, &choice))
		return 0;
	choice.backend = recall(tables, &client, now);
	if (!choice.backend) {
		vnf_table_delete(affinity->clients, &client, NULL);
		return -ENOENT;
	}
	/* An open flow has kept it. */
	if (choice.until <= now)
		choice.until = now + lifetime_of(tables, client.service);
	*out = describe(tables, &client, &choice, now);
	out->detailed = true;
	out->listed = true;
	return 1;
}

void sync_affinity_prune(struct sync_affinity *affinity, const struct tables *tables, uint64_t now)
{
	struct sync_entry entry;

	for (int i = 0; i < PRUNED_AT_ONCE; i++) {
		if (!sync_affinity_next(affinity, tables, &affinity->prune_cursor, now, &entry)) {
			affinity->prune_cursor = 0;
			return;
		}
	}
}
