// SPDX-License-Identifier: BSD-2-Clause
#include "report/control.h"

#include "daemon.h"

#define MAX_TOP_LINES 10000

json_t *control_status(void *context)
{
	const struct dpid *dpid = context;
	const struct interface_list *list = &dpid->config->interfaces;
	CLEANUP(top_free) struct top *top = top_new(false);
	json_t *status = dpid_counters(dpid, top, false);
	json_t *interfaces = json_array();

	for (size_t i = 0; i < list->count; i++)
		json_array_append_new(interfaces, json_text(list->names[i]));
	json_object_set_new(status, "interfaces", interfaces);
	json_object_set_new(status, "workers", json_integer(dpid->worker_count));
	json_object_set_new(status, "rules", json_integer(rules_count(dpid->config->rules)));
	json_object_set_new(status, "hold", json_boolean(dpid->holding));
	return status;
}

static json_t *run_top(void *context, const json_t *request, UNUSED struct error *error)
{
	static const char *const keys[] = { "protocols", "hosts", "names" };
	const struct dpid *dpid = context;
	size_t lines = MIN(json_get_uint(request, "lines"), MAX_TOP_LINES);
	CLEANUP(top_free) struct top *top = top_new(true);
	json_t *report = dpid_counters(dpid, top, true);

	for (int kind = 0; report && kind < TOP_KINDS; kind++)
		json_object_set_new(report, keys[kind],
				    top_json(top, kind, lines, dpid->inspectors[0]));
	return report;
}

const struct daemon_command control_commands[] = { { "top", run_top }, {} };
