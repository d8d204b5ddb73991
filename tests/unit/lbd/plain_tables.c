// SPDX-License-Identifier: BSD-2-Clause
#include "plain_tables.h"

#include "check_main.h"
#include "act/map_sync.h"

static void *zeroed(size_t count, size_t size)
{
	size_t bytes = roundup(count * size, 64);

	return memset(aligned_alloc(64, bytes), 0, bytes);
}

void plain_start(struct plain *plain, uint32_t max_flows, const char *config_text)
{
	uint32_t buckets = max_flows / TABLES_FLOWS_PER_BUCKET;
	struct tables *tables = &plain->tables;
	struct error error;

	*plain =
		(struct plain){ .tables = {
					.state = zeroed(1, sizeof(struct lb_state)),
					.buckets = zeroed(buckets, sizeof(struct lb_bucket)),
					.index = zeroed(2 * buckets, sizeof(struct lb_line)),
					.affinity = zeroed(buckets, sizeof(struct lb_line)),
					.stats =
						zeroed(LB_BACKEND_RECORDS, sizeof(struct lb_stats)),
					.services = zeroed(LB_SERVICE_RECORDS,
							   sizeof(struct lb_service)),
					.backends = zeroed(LB_BACKEND_RECORDS,
							   sizeof(struct lb_backend)),
					.shares = zeroed(2 * LB_BACKENDS_MAX,
							 sizeof(struct lb_share)),
					.clients = zeroed(buckets, sizeof(struct lb_line)),
					.quotas =
						zeroed(LB_SERVICE_RECORDS, sizeof(struct lb_quota)),
					.annex = zeroed(1, sizeof(struct lb_annex)),
					.addresses = zeroed(LB_ADDRESS_RECORDS,
							    sizeof(struct lb_address)),
					.access_fd = -1,
				} };
	tables->state->bucket_count = buckets;
	tables->state->stats_shards = 1;
	tables->state->first_source_port = 1024;
	tables->state->source_port_count = 30000;
	for (size_t i = 0; i < ARRAY_SIZE(tables->state->hash_key); i++)
		tables->state->hash_key[i] = lb_mix(i + 1);
	plain->registry = registry_new(tables, &error);
	plain_reload(plain, config_text);
}

void plain_reload(struct plain *plain, const char *config_text)
{
	struct error error = {};
	struct config *config = config_parse("test", config_text, &error);

	ck_assert_msg(config && registry_reserve(plain->registry, config, &error) == 0, "%s",
		      error.text);
	registry_commit(plain->registry, config, 1);
	REGISTRY_FOR_BACKENDS(plain->registry, backend)
		backend->unproven = false;
	config_free(plain->config);
	plain->config = config;
	ck_assert_int_eq(map_sync_settings(plain->registry, config), 0);
	ck_assert_int_eq(map_sync_weights(plain->registry, 1), 0);
}

void plain_stop(struct plain *plain)
{
	const struct tables *t = &plain->tables;
	void *arrays[] = {
		t->state,    t->buckets, t->index,   t->affinity, t->stats, t->services,
		t->backends, t->shares,	 t->clients, t->quotas,	  t->annex, t->addresses
	};

	registry_free(plain->registry);
	config_free(plain->config);
	for (size_t i = 0; i < ARRAY_SIZE(arrays); i++)
		free(arrays[i]);
}

struct packet plain_syn(const struct plain *plain, uint32_t client)
{
	const struct lb_endpoint_key *service = &plain->tables.services[1].key;

	return (struct packet){ .tuple = {
					.src.words = { 0, 0, htonl(0xffff),
						       htonl(0x64000000 + client / 10) },
					.dst = service->address,
					.src_port = htons(1024 + client % 10),
					.dst_port = service->port,
					.protocol = service->protocol,
				} };
}
