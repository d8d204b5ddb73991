// SPDX-License-Identifier: BSD-2-Clause
#include "report/exporter.h"

#include "report/status.h"

enum level {
	OF_BALANCER,
	OF_SERVICE,
	OF_BACKEND,
};

/*
 * A family takes the report's member at `key`, within `group` if there is one. An object gives a
 * sample for each member, and a string gives a 1; `label` then holds the member's name or the
 * string. A row without help goes on with the family before it.
 */
static const struct family {
	enum level level;
	const char *name;
	const char *key;
	const char *help;
	const char *label, *group, *direction;
} families[] = {
	{ OF_BALANCER, "datapath_info", "datapath", "Who schedules new flows.",
	  .label = "datapath" },
	{ OF_BALANCER, "hook_info", "hook", "Where the datapath runs.", .label = "hook" },
	{ OF_BALANCER, "fault", "fault",
	  .help = "1 while lbd cannot keep the host as it should be." },
	{ OF_BALANCER, "max_flows", "max_flows", .help = "The limit on established flows." },
	{ OF_BALANCER, "established_flows", "established",
	  .help = "Flows that count against the limit." },
	{ OF_BALANCER, "evicted_flows_total", "evicted",
	  .help = "Half-open flows that made room." },
	{ OF_BALANCER, "orphaned_replies_total", "orphaned_replies",
	  .help = "Dropped replies to evicted flows." },
	{ OF_BALANCER, "scheduled_flows_total", "scheduled", "Flows that each side scheduled.",
	  .label = "by" },
	{ OF_SERVICE, "service_available", "available", .help = "1 if a backend takes new flows." },
	{ OF_SERVICE, "service_dropped_packets_total", "drops",
	  "Packets not forwarded, its backends' included.", .label = "reason" },
	{ OF_BACKEND, "backend_state", "state", "1 for the state that it is in.",
	  .label = "state" },
	{ OF_BACKEND, "backend_backup", "backup", .help = "1 for a backup." },
	{ OF_BACKEND, "backend_weight", "weight", .help = "The configured weight." },
	{ OF_BACKEND, "backend_effective_weight", "effective_weight",
	  .help = "The weight in force." },
	{ OF_BACKEND, "backend_active_flows", "flows", .help = "Open flows." },
	{ OF_BACKEND, "backend_flows_total", "flows_total", .help = "Flows scheduled to it." },
	{ OF_BACKEND, "backend_packets_total", "packets_in",
	  "Packets from clients (ingress) and to them (egress).", .direction = "ingress" },
	{ OF_BACKEND, "backend_packets_total", "packets_out", .direction = "egress" },
	{ OF_BACKEND, "backend_bytes_total", "bytes_in",
	  "IP bytes from clients (ingress) and to them (egress).", .direction = "ingress" },
	{ OF_BACKEND, "backend_bytes_total", "bytes_out", .direction = "egress" },
	{ OF_BACKEND, "backend_dropped_packets_total", "drops",
	  "Packets not forwarded; absent while 0.", .label = "reason" },
	{ OF_BACKEND, "backend_up", "up", "1 if it passes its checks.", .group = "health" },
	{ OF_BACKEND, "backend_checks_passed_total", "passed", "Checks passed.",
	  .group = "health" },
	{ OF_BACKEND, "backend_checks_failed_total", "failed", "Checks failed.",
	  .group = "health" },
	{ OF_BACKEND, "backend_checks_skipped_total", "skipped",
	  "Checks that lbd lacked the means for.", .group = "health" },
	{ OF_BACKEND, "backend_transitions_total", "transitions", "Changes between up and down.",
	  .group = "health" },
	{ OF_BACKEND, "backend_check_duration_seconds", "duration_seconds", "Of the last check.",
	  .group = "health" },
	{ OF_BACKEND, "backend_load_state", "state", "1 for the state of its load figure.",
	  .label = "state", .group = "load" },
	{ OF_BACKEND, "backend_load_source", "source", "1 for what that figure comes from.",
	  .label = "source", .group = "load" },
	{ OF_BACKEND, "backend_cores", "cores", "Cores, by its SNMP agent.", .group = "load" },
	{ OF_BACKEND, "backend_free_cores", "free_cores", "Free cores, smoothed.",
	  .group = "load" },
	{ OF_BACKEND, "backend_polls_total", "polls", "SNMP polls.", .group = "load" },
	{ OF_BACKEND, "backend_poll_failures_total", "failures", "SNMP polls that failed.",
	  .group = "load" },
};

struct series {
	struct evbuffer *out;
	const struct family *family;
	char name[64];
	const char *service, *backend;
};

static void write_sample(const struct series *series, double value, const char *label_value)
{
	const char *label = label_value ? series->family->label : NULL;

	if (series->family->direction) {
		label = "direction";
		label_value = series->family->direction;
	}
	if (series->backend)
		metrics_sample(series->out, series->name, value, "service", series->service,
			       "backend", series->backend, label, label_value, NULL);
	else if (series->service)
		metrics_sample(series->out, series->name, value, "service", series->service, label,
			       label_value, NULL);
	else
		metrics_sample(series->out, series->name, value, label, label_value, NULL);
}

static void write_samples(const struct series *series, const json_t *object)
{
	const struct family *family = series->family;
	json_t *value = json_object_get(
		family->group ? json_object_get(object, family->group) : object, family->key);
	const char *name;
	json_t *member;

	if (json_is_object(value)) {
		json_object_foreach(value, name, member) {
			if (json_number_value(member) > 0 || !series->backend)
				write_sample(series, json_number_value(member), name);
		}
	} else if (json_is_string(value)) {
		write_sample(series, 1, json_string_value(value));
	} else if (value) {
		write_sample(series, json_is_true(value) ? 1 : json_number_value(value), NULL);
	}
}

static void write_service(struct series *series, const json_t *service)
{
	const json_t *backend;
	size_t index;

	/* A removed service may share its name with one in force, so it goes by its address. */
	series->service = json_get_text(
		service, json_is_true(json_object_get(service, "removed")) ? "listen" : "name");
	if (series->family->level == OF_SERVICE) {
		write_samples(series, service);
		return;
	}
	json_array_foreach(json_object_get(service, "backends"), index, backend) {
		series->backend = json_get_text(backend, "address");
		write_samples(series, backend);
	}
}

void exporter_write(void *balancer, struct evbuffer *out)
{
	json_auto_t *report = status_report(balancer);

	metrics_build_info(out, "lbd");
	for (size_t i = 0; report && i < ARRAY_SIZE(families); i++) {
		struct series series = { out, .family = &families[i] };
		const json_t *service;
		size_t index;

		snprintf(series.name, sizeof(series.name), "vnfkit_lbd_%s", families[i].name);
		if (families[i].help)
			metrics_family(out, series.name, families[i].help);
		if (families[i].level == OF_BALANCER) {
			write_samples(&series, report);
			continue;
		}
		json_array_foreach(json_object_get(report, "services"), index, service)
			write_service(&series, service);
	}
}
