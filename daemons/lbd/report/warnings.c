// SPDX-License-Identifier: BSD-2-Clause
#include "report/warnings.h"

#include "common/log.h"
#include "common/text.h"

#define CROWDED_PERCENT 80
#define RELIEVED_PERCENT 70
#define SHUT_NS (30 * NS_PER_S)

static void warn_of_ports(struct backend *backend, const struct lb_backend *record)
{
	uint64_t shortages = LB_READ(record->drops[LB_DROP_NO_SOURCE_PORT]);

	if (shortages > backend->port_shortages)
		log_warning(
			"[service %s]: out of source ports for backend %s, and %llu flows refused: give the service more addresses with \"source =\"",
			backend->service->name, registry_backend_name(backend).text,
			(unsigned long long)(shortages - backend->port_shortages));
	backend->port_shortages = shortages;
}

/* Of the service's first listen. */
static struct listen_text ufw_ports(const struct service_config *config)
{
	const struct listen_config *listen = config->listens;
	struct listen_text out = {};

	text_append(out.text, sizeof(out.text), "%u", listen->first_port);
	if (listen->last_port != listen->first_port)
		text_append(out.text, sizeof(out.text), ":%u", listen->last_port);
	/* ufw takes a range only with a protocol. */
	if (config->tcp != config->udp || listen->last_port != listen->first_port)
		text_append(out.text, sizeof(out.text), "/%s", protocol_name(config->protocol));
	return out;
}

static bool is_routed(const struct service *service)
{
	const struct tables *tables = service->registry->tables;
	struct lb_endpoint first =
		tables_listener(tables, &service->config->listen, service->config->protocol);

	return tables->addresses[first.address].placement == LB_PLACED_ROUTED;
}

/* Only packets tell what a rule set does. One that bans some clients still lets others pass. */
static void warn_of_firewall(struct service *service, struct lb_service *record, uint64_t now_ns)
{
	uint64_t drops = LB_READ(record->drops[LB_DROP_FIREWALL]);
	bool dropped = drops > service->firewall_drops;

	service->firewall_drops = drops;
	if (__atomic_exchange_n(&record->admitted, false, __ATOMIC_RELAXED)) {
		service->admitted_ns = now_ns;
		service->shut_logged = false;
	}
	if (!dropped || service->shut_logged ||
	    (service->admitted_ns && now_ns - service->admitted_ns < SHUT_NS))
		return;
	service->shut_logged = true;
	log_warning(
		"[service %s]: the host's firewall lets no client reach %s: open it for input, as with \"ufw allow %s\", or set firewall = bypass%s",
		service->name, listen_text(service->config->listens).text,
		ufw_ports(service->config).text,
		is_routed(service) ? "; if a rule demands a local address, put this one on lo"
				   : "");
}

static void warn_of_failures(struct backend *backend, const struct lb_backend *record)
{
	bool suspect = lb_suspicion(record) > 0;

	if (suspect && !backend->suspicion_logged && !backend->down)
		log_warning(
			"[service %s]: backend %s refuses clients or does not answer them, so new flows avoid it",
			backend->service->name, registry_backend_name(backend).text);
	backend->suspicion_logged = suspect;
}

static void warn_of_refusals(struct service *service)
{
	static const struct {
		enum lb_drop reason;
		const char *cause;
	} refusals[] = {
		{ LB_DROP_TABLE_FULL,
		  "the flow table is full, or the service or a client has its share of it: raise max_flows in [lbd]" },
		{ LB_DROP_SERVICE_LIMIT, "the service is at its max_flows" },
		{ LB_DROP_CLIENT_LIMIT, "a client is at max_client_flows" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++) {
		enum lb_drop reason = refusals[i].reason;
		uint64_t count =
			LB_READ(*tables_drops(service->registry->tables, service->id, reason));

		if (count > service->refusals[reason])
			log_warning("[service %s]: %llu new flows refused: %s", service->name,
				    (unsigned long long)(count - service->refusals[reason]),
				    refusals[i].cause);
		service->refusals[reason] = count;
	}
}

static void warn_of_pressure(struct registry *registry)
{
	const struct lb_state *state = registry->tables->state;
	int64_t established = LB_READ(state->established);
	uint64_t evicted = LB_READ(state->evicted);
	bool crowded = 100 * established >
		       (int64_t)state->max_flows *
			       (registry->crowded ? RELIEVED_PERCENT : CROWDED_PERCENT);

	if (crowded && !registry->crowded)
		log_warning("%lld of %u flows are in use: raise max_flows in [lbd], and reload",
			    (long long)established, state->max_flows);
	if (evicted > registry->evicted)
		log_warning("%llu half-open flows have made room for newer ones",
			    (unsigned long long)(evicted - registry->evicted));
	registry->crowded = crowded;
	registry->evicted = evicted;
}

void warnings_from_counters(struct registry *registry)
{
	warn_of_pressure(registry);
	REGISTRY_FOR_SERVICES(registry, service) {
		if (!service->config)
			continue;
		warn_of_firewall(service, &registry->tables->services[service->id], units_now_ns());
		warn_of_refusals(service);
	}
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (!backend->config)
			continue;
		warn_of_ports(backend, &registry->tables->backends[backend->id]);
		warn_of_failures(backend, &registry->tables->backends[backend->id]);
	}
}
