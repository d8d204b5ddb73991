// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's side of the subcommands. */
#include "daemon.h"

#include "report/counters.h"

struct survey {
	const struct prefix_list *local;
	struct top *top;
	struct subscribers *subscribers;
};

static void add_active(void *context, struct flow *flow)
{
	const struct survey *survey = context;
	struct top_sum more = tracker_active_sum(flow);

	top_add(survey->top, flow, &more);
	if (survey->subscribers)
		subscribers_add(survey->subscribers, survey->local, flow, &more);
}

static void add_totals(struct worker *worker, struct tracker_stats *stats, struct top *top,
		       bool by_host)
{
	const struct tracker *tracker = worker_lock(worker);
	CLEANUP(top_free) struct top *copy = top_copy(tracker_get_top(tracker), by_host);

	tracker_add_stats(tracker, stats);
	worker_unlock(worker);
	if (copy)
		top_merge(top, copy);
}

/* With `active`, the tables also have hosts, rates and the flows that await a verdict. */
static json_t *take_counters(const struct dpid *dpid, bool active, size_t lines)
{
	struct counters counters = { .packets.size = sizeof(counters.packets),
				     .max_flows = dpid->config->max_flows };
	const struct prefix_list *local = &dpid->config->local;
	CLEANUP(top_free) struct top *top = top_new(active);
	CLEANUP(subscribers_free)
	struct subscribers *subscribers =
		active && local->count ? subscribers_copy(dpid->subscribers) : NULL;
	json_t *report;

	if (!top || vnf_pipeline_get_stats(dpid->datapath.pipeline, &counters.packets) < 0)
		return NULL;
	for (uint32_t i = 0; i < dpid->worker_count; i++) {
		add_totals(dpid->workers[i], &counters.flows, top, active);
		if (active)
			worker_walk(dpid->workers[i], add_active,
				    &(struct survey){ local, top, subscribers });
	}
	report = counters_json(&counters, &dpid->output, top, lines);
	if (subscribers)
		json_object_set_new(report, "subscribers",
				    subscribers_to_json(subscribers, lines, dpid->output.names));
	return report;
}

void control_collect(void *context, struct metrics *metrics)
{
	const struct dpid *dpid = context;
	CLEANUP(subscribers_free)
	struct subscribers *copy =
		dpid->config->local.count ? subscribers_copy(dpid->subscribers) : NULL;
	json_auto_t *rows = copy ? subscribers_to_json(copy, SIZE_MAX, dpid->output.names) : NULL;

	for (size_t i = 0; i < MAX(json_array_size(rows), 1); i++)
		metrics_add(metrics, subscribers_fields, json_array_get(rows, i));
}

json_t *control_status(void *context)
{
	const struct dpid *dpid = context;
	const struct interface_list *list = &dpid->config->interfaces;
	json_t *status = take_counters(dpid, false, SIZE_MAX);
	json_t *interfaces = json_array();

	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(interfaces, json_text(list->names[i]));
	json_object_set_new(status, "interfaces", interfaces);
	json_object_set_new(status, "workers", json_integer(dpid->worker_count));
	json_object_set_new(status, "rules", json_integer(dpid->config->rules.count));
	json_object_set_new(status, "hold", json_boolean(config_holds(dpid->config)));
	json_object_set_new(status, "overload",
			    json_string(config_is_strict(dpid->config) ? "drop" : "pass"));
	return status;
}

json_t *control_top(void *dpid, const json_t *request, UNUSED struct error *error)
{
	return take_counters(dpid, true, MIN(json_get_uint(request, "lines"), TOP_MAX_LINES));
}
