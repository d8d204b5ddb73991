// SPDX-License-Identifier: BSD-2-Clause
#include "commands.h"

#include "decide/explain.h"
#include "report/simulator.h"
#include "report/status.h"
#include "common/log.h"
#include "common/text.h"
#include "common/config/units.h"

static const struct field guest_fields[] = {
	{ "name", .column = "GUEST" },
	{ "pps", .column = ">PACKETS/S" },
	{ "nodes", .column = "PLACED", .format = status_format_nodes },
	{ "bound_nodes", .column = "BOUND", .format = status_format_nodes },
	{ "summary", .column = "STATE" },
	{},
};

/* Prints the step's actions, or adds them to `events` if that is not NULL. */
static void report_step(const struct simulator *simulator, json_t *events)
{
	const struct snapshot *seen = &simulator->seen;
	json_int_t second = simulator->elapsed_ns / NS_PER_S;
	char line[2048];

	ARRAY_FOREACH(decision, simulator->decisions, seen->guest_count) {
		const char *name = simulator->scenario->guests[decision->guest - seen->guests].name;

		if (decision->action && events) {
			json_array_append_new(
				events, json_pack("{s:I, s:o, s:s, s:o, s:s}", "second", second,
						  "guest", json_text(name), "action",
						  explain_action_name(decision->action), "nodes",
						  explain_node_list(seen, decision->target.nodes),
						  "text", explain_action(seen, decision).text));
		} else if (decision->action) {
			snprintf(line, sizeof(line), "%4lld s  %s: %s", second, name,
				 explain_action(seen, decision).text);
			text_make_printable(line);
			puts(line);
		}
	}
}

static json_t *guest_json(const struct simulator *simulator, size_t index)
{
	const struct snapshot *seen = &simulator->seen;
	const struct guest_state *guest = &simulator->truth.guests[index];
	const struct decision *decision = &simulator->decisions[index];

	return json_pack("{s:o, s:s, s:o, s:o, s:s, s:s, s:f}", "name",
			 json_text(simulator->scenario->guests[index].name), "state",
			 explain_state_name(decision), "nodes",
			 explain_node_list(seen, guest->placement.nodes), "bound_nodes",
			 explain_node_list(seen, guest->bound), "explanation",
			 explain_fully(seen, decision).text, "summary",
			 explain_briefly(seen, decision).text, "pps", guest->pps);
}

static int report_end(const struct simulator *simulator, json_t *events)
{
	json_auto_t *guests = json_array();
	double pps = 0, local_pps = simulator_local_pps(simulator);

	for (size_t i = 0; i < simulator->truth.guest_count; i++) {
		json_array_append_new(guests, guest_json(simulator, i));
		pps += simulator->truth.guests[i].pps;
	}
	if (events) {
		json_auto_t *root = json_pack("{s:O, s:O, s:f, s:f}", "actions", events, "guests",
					      guests, "pps", pps, "local_pps", local_pps);

		return json_print(root, stdout);
	}
	printf("\nAfter %s, simulated, %.0f%% of %.0f packets/s are served by guests placed beside their NIC.\n\n",
	       units_duration(simulator->elapsed_ns).text, 100 * local_pps / MAX(pps, 1), pps);
	return fields_print(guest_fields, guests, stdout);
}

int command_simulate(struct options *options, char **arguments)
{
	struct error error;
	CLEANUP(config_free) struct config *config = config_load(options->config, &error);
	CLEANUP(scenario_free)
	struct scenario *scenario =
		config ? scenario_load(arguments[0], options->root, &error) : NULL;

	if (!scenario)
		return log_failure(&error);

	CLEANUP(simulator_free)
	struct simulator *simulator = simulator_new(scenario, &config->limits);
	json_auto_t *events = options->json ? json_array() : NULL;

	do {
		if (!simulator || simulator_step(simulator) < 0) {
			log_error("out of memory");
			return EXIT_FAILURE;
		}
		report_step(simulator, events);
	} while (simulator->elapsed_ns < scenario->duration_ns);
	return report_end(simulator, events) < 0;
}
