// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"
#include "report/counters.h"

#define MAX_TOP_LINES 10000

static json_t *gather(const struct daemon *daemon, struct top *tally, bool active)
{
	struct counters totals = {
		.packets.size = sizeof(totals.packets),
		.ipfix = output_ipfix_stats(daemon->output),
		.max_flows = daemon->config->max_flows,
		.lost_records = line_writer_lost_lines(output_sink(daemon->output)),
	};

	if (!tally || vnf_pipeline_get_stats(daemon->pipeline, &totals.packets) < 0)
		return NULL;
	for (uint32_t i = 0; i < daemon->worker_count; i++)
		worker_report(daemon->workers[i], &totals.flows, tally, active);
	return counters_json(&totals, tally, daemon->inspectors[0]);
}

json_t *daemon_totals(const struct daemon *daemon)
{
	CLEANUP(top_free) struct top *tally = top_new(false);

	return gather(daemon, tally, false);
}

void daemon_write_metrics(void *context, struct evbuffer *out)
{
	json_auto_t *totals = daemon_totals(context);

	if (totals)
		counters_write_metrics(totals, out);
}

static json_t *run_status(void *context, UNUSED const json_t *request, UNUSED struct error *error)
{
	const struct daemon *daemon = context;
	const struct interface_list *list = &daemon->config->interfaces;
	json_t *status = daemon_totals(daemon);
	json_t *interfaces = json_array();

	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(interfaces, json_text(list->names[i]));
	json_object_set_new(status, "interfaces", interfaces);
	json_object_set_new(status, "workers", json_integer(daemon->worker_count));
	json_object_set_new(status, "rules", json_integer(rules_count(daemon->config->rules)));
	json_object_set_new(status, "hold", json_boolean(daemon->holding));
	return status;
}

static json_t *run_top(void *context, const json_t *request, UNUSED struct error *error)
{
	static const char *const keys[] = { "protocols", "hosts", "names" };
	const struct daemon *daemon = context;
	size_t lines = MIN(json_get_uint(request, "lines"), MAX_TOP_LINES);
	CLEANUP(top_free) struct top *tally = top_new(true);
	json_t *top = gather(daemon, tally, true);

	for (int kind = 0; top && kind < TOP_KINDS; kind++)
		json_object_set_new(top, keys[kind],
				    top_json(tally, kind, lines, daemon->inspectors[0]));
	return top;
}

static json_t *run_reload(void *context, UNUSED const json_t *request, struct error *error)
{
	const struct daemon *daemon = context;

	return loop_reload(daemon->loop, error) < 0 ? NULL : json_object();
}

const struct control_command daemon_commands[] = {
	{ "status", run_status },
	{ "top", run_top },
	{ "reload", run_reload },
	{},
};
