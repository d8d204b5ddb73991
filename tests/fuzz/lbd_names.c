// SPDX-License-Identifier: BSD-2-Clause
/* A reply to an SRV query, and the answers and edits that an earlier lbd saved. Nothing is sent. */
#include "fuzz.h"

#include "act/pool_plan.h"
#include "common/array.h"

DEFINE_CLEANUP(struct resolver *, resolver_free)

static const char file[] = "[service web]\nlisten = 10.9.9.9:80\nforward = fullnat\n"
			   "backend = 10.2.0.11\nbackend = web.test\nbackend = srv:_w._tcp.test\n"
			   "[service direct]\nlisten = 10.9.9.8:80\nforward = dsr\n"
			   "backend = srv:_w._tcp.test\n";

static void try_reply(const struct input *input)
{
	CLEAR(dns_srv_reply_clear) struct dns_srv_reply reply = {};
	CLEAR(dns_records_clear) struct dns_records again = {};

	if (dns_srv_reply_read(input->data, input->size, &reply) < 0)
		return;
	ARRAY_FOREACH(record, reply.services.items, reply.services.count)
		assert(record->port && backend_is_host_name(record->host));

	json_auto_t *saved = dns_records_to_json(&reply.services, DNS_SRV);

	assert(dns_records_from_json(saved, DNS_SRV, &again) == 0);
	assert(dns_records_equal(&again, &reply.services));
}

/* Whatever was saved, each backend is one that the file could have had. */
static void check_backends(const struct service_config *service)
{
	struct error error;

	for (size_t i = 0; i < service->backend_count; i++) {
		struct backend_config backend = service->backends[i];

		assert(backend.kind == BACKEND_ADDRESS && backend.weight <= CONFIG_WEIGHT_MAX);
		assert(!backend.host || backend_is_host_name(backend.host));
		assert(keys_check_unicast(&backend.named.address, &error) == 0);
		assert(backend_fit(service, &backend,
				   &(struct backend_list){ service->backends, i }, &error) == 0);
	}
}

static void try_state(const json_t *state)
{
	struct error error;
	CLEANUP(config_free) struct config *config = config_parse("f", file, &error);
	CLEANUP(resolver_free) struct resolver *resolver = resolver_new(&error);
	struct pool_sources sources = { resolver, .edits = json_object_get(state, "edits") };
	CLEAR(pool_plan_clear) struct pool_plan plan = {};

	assert(config && resolver);
	assert(resolver_restore(resolver, json_object_get(state, "answers")) == 0);
	assert(pool_plan_make(&plan, config, &sources, &error) == 0);
	pool_plan_swap(&plan, config);
	resolver_sweep(resolver);
	ARRAY_FOREACH(service, config->services, config->service_count)
		check_backends(service);
}

void fuzz_one(const struct input *input)
{
	json_auto_t *state = json_loads(input->text, 0, NULL);

	if (state)
		try_state(state);
	else
		try_reply(input);
}
