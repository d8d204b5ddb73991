// SPDX-License-Identifier: BSD-2-Clause
/* The status report's fields: where each comes from, its metric and its column. */
#include "report/control.h"

#include "report/status_title.h"
#include "report/sync_status.h"

#include <inttypes.h>

static void format_drops(FILE *out, const json_t *drops, UNUSED const json_t *object)
{
	const json_t *count;
	const char *reason;
	uint64_t sum = 0;

	json_object_foreach((json_t *)drops, reason, count)
		sum += json_integer_value(count);
	fprintf(out, "%" PRIu64, sum);
}

static void format_why(FILE *out, const json_t *drops, const json_t *object)
{
	const char *check_error = json_get_text(json_object_get(object, "health"), "error");
	const json_t *load = json_object_get(object, "load"), *count;
	const char *reason;
	int parts = 0;

	json_object_foreach((json_t *)drops, reason, count) {
		if (json_integer_value(count))
			fprintf(out, "%s%s %lld", parts++ ? ", " : "", reason,
				json_integer_value(count));
	}
	if (*json_get_text(object, "fault"))
		fprintf(out, "%s%s", parts++ ? "; " : "", json_get_text(object, "fault"));
	if (*check_error)
		fprintf(out, "%scheck: %s", parts++ ? "; " : "", check_error);
	if (json_is_object(load))
		fprintf(out, "%sload %s", parts ? "; " : "", json_get_text(load, "state"));
	if (*json_get_text(load, "reason"))
		fprintf(out, ": %s", json_get_text(load, "reason"));
}

#define COUNT(member) FIELD_FROM(struct status_counts, member)

const struct field status_count_fields[] = {
	{ "flows", "backend_active_flows", "Open flows.", COUNT(active), .column = ">FLOWS" },
	{ "flows_total", "backend_flows_total", "Flows scheduled to it.", COUNT(stats.flows),
	  .column = ">TOTAL" },
	{ "packets", .column = ">PACKETS" },
	{ "bytes", .column = ">BYTES", .format = field_bytes },
	{ "packets_in", "backend_packets_total",
	  "Packets from clients (ingress) and to them (egress).", "direction", "ingress",
	  COUNT(stats.packets[0]) },
	{ "bytes_in", "backend_bytes_total",
	  "IP bytes from clients (ingress) and to them (egress).", "direction", "ingress",
	  COUNT(stats.bytes[0]) },
	{ "packets_out", "backend_packets_total", NULL, "direction", "egress",
	  COUNT(stats.packets[1]) },
	{ "bytes_out", "backend_bytes_total", NULL, "direction", "egress", COUNT(stats.bytes[1]) },
	{ "drops", "backend_dropped_packets_total", "Packets not forwarded; absent while 0.",
	  "reason", .omit_zero = true, .column = ">DROPS", .format = format_drops },
	{ "drops", .column = "WHY", .format = format_why },
	{},
};

#define HEALTH(member) FIELD_FROM(struct health_status, member)

const struct field status_health_fields[] = {
	{ "up", "backend_up", "1 if it passes its checks.", HEALTH(up) },
	{ "passed", "backend_checks_passed_total", "Checks passed.", HEALTH(passed) },
	{ "failed", "backend_checks_failed_total", "Checks failed.", HEALTH(failed) },
	{ "skipped", "backend_checks_skipped_total", "Checks that lbd lacked the means for.",
	  HEALTH(skipped) },
	{ "transitions", "backend_transitions_total", "Changes between up and down.",
	  HEALTH(transitions) },
	{ "duration_seconds", "backend_check_duration_seconds", .help = "Of the last check." },
	{ "error", HEALTH(error) },
	{},
};

#define LOAD(member) FIELD_FROM(struct load_status, member)

const struct field status_load_fields[] = {
	{ "state", "backend_load_state", "1 for the state of its load figure.", .label = "state" },
	{ "source", "backend_load_source", "1 for what that figure comes from.",
	  .label = "source" },
	{ "cores", "backend_cores", "Cores, by its SNMP agent.", LOAD(cores) },
	{ "free_cores", "backend_free_cores", "Free cores, smoothed.", LOAD(free_cores) },
	{ "polls", "backend_polls_total", "SNMP polls.", LOAD(polls) },
	{ "failures", "backend_poll_failures_total", "SNMP polls that failed.", LOAD(failures) },
	{ "reason", LOAD(reason) },
	{},
};

static void format_address(FILE *out, const json_t *address, const json_t *backend)
{
	fprintf(out, "  %s", json_string_value(address));
	if (*json_get_text(backend, "host"))
		fprintf(out, " (%s)", json_get_text(backend, "host"));
}

static void format_state(FILE *out, const json_t *state, const json_t *backend)
{
	fprintf(out, "%s%s", json_string_value(state),
		json_get_bool(backend, "backup") ? " (backup)" : "");
}

static void format_weight(FILE *out, const json_t *weight, const json_t *backend)
{
	field_plain(out, weight, backend);
	if (json_get_number(backend, "effective_weight") != json_number_value(weight))
		fprintf(out, " -> %.4g", json_get_number(backend, "effective_weight"));
}

const struct field status_backend_fields[] = {
	{ "address", .label = "backend" },
	{ "address", .column = "SERVICE / BACKEND", .format = format_address },
	{ "state", "backend_state", "1 for the state that it is in.", "state", .column = "STATE",
	  .format = format_state },
	{ "backup", "backend_backup", .help = "1 for a backup." },
	{ "weight", "backend_weight", "The configured weight.", .column = ">WEIGHT",
	  .format = format_weight },
	{ "effective_weight", "backend_effective_weight", .help = "The weight in force." },
	{ "max_flows", "backend_max_flows", .help = "Its limit on open flows, if it has one." },
	{ "retries", "backend_retries_total",
	  .help = "Flows that it failed, and that went to another." },
	{ .fields = status_count_fields, .column = ">FLOWS" },
	{ "health", .fields = status_health_fields },
	{ "load", .fields = status_load_fields },
	{},
};

char *status_service_title(const json_t *service)
{
	const json_t *listens = json_object_get(service, "listens");
	bool both = json_array_size(json_object_get(service, "protocols")) > 1;
	char more[32] = "", *title;

	if (json_array_size(listens) > 1)
		snprintf(more, sizeof(more), " +%zu", json_array_size(listens) - 1);
	/* The daemon may still be of the last release, which gives no `listens`. */
	if (asprintf(&title, "%s %s %s%s %s", json_get_text(service, "name"),
		     both ? "tcp,udp" : json_get_text(service, "protocol"),
		     json_string_value(json_array_get(listens, 0))
			     ?: json_get_text(service, "listen"),
		     more, json_get_text(service, "forward")) < 0)
		return NULL;
	return title;
}

/* A removed service may share its name with one in force, so it goes by its address. */
static void format_service(FILE *out, UNUSED const json_t *name, const json_t *service)
{
	fputs(json_get_text(service, json_get_bool(service, "removed") ? "listen" : "name"), out);
}

static const struct field service_fields[] = {
	{ "name", .label = "service", .format = format_service },
	{ "available", "service_available", .help = "1 if a backend takes new flows." },
	{ "drops", "service_dropped_packets_total",
	  "Packets not forwarded, its backends' included.", .label = "reason" },
	{ "backends", .fields = status_backend_fields },
	{},
};

#define STATE(member) FIELD_FROM(struct lb_state, member)

const struct field status_fields[] = {
	{ "datapath", "datapath_info", "Who schedules new flows.", .label = "datapath" },
	{ "hook", "hook_info", "Where the datapath runs.", .label = "hook" },
	{ "fault", "fault", "1 while lbd cannot keep the host as it should be.", .presence = true },
	{ "max_flows", "max_flows", "The limit on established flows.", STATE(max_flows) },
	{ "established", "established_flows", .help = "Flows that count against the limit." },
	{ "evicted", "evicted_flows_total", "Half-open flows that made room.", STATE(evicted) },
	{ "orphaned_replies", "orphaned_replies_total", "Dropped replies to evicted flows.",
	  STATE(orphans) },
	{ "scheduled", "scheduled_flows_total", "Flows that each side scheduled.", .label = "by" },
	{ "sync", .fields = sync_status_fields },
	{ "services", .fields = service_fields },
	{},
};
