// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's side of the subcommands. */
#include "daemon.h"

#include "report/counters.h"

/* With `active`, the tables also have hosts, rates and the flows that await a verdict. */
static json_t *take_counters(const struct dpid *dpid, bool active, size_t lines)
{
	struct counters counters = { .packets.size = sizeof(counters.packets),
				     .max_flows = dpid->config->max_flows };
	CLEANUP(top_free) struct top *top = top_new(active);

	if (!top || vnf_pipeline_get_stats(dpid->pipeline, &counters.packets) < 0)
		return NULL;
	for (uint32_t i = 0; i < dpid->worker_count; i++) {
		tracker_report(worker_lock(dpid->workers[i]), &counters.flows, top, active);
		worker_unlock(dpid->workers[i]);
	}
	return counters_json(&counters, &dpid->output, top, lines);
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
	json_object_set_new(status, "hold", json_boolean(dpid->holding));
	return status;
}

json_t *control_top(void *dpid, const json_t *request, UNUSED struct error *error)
{
	return take_counters(dpid, true, MIN(json_get_uint(request, "lines"), TOP_MAX_LINES));
}
