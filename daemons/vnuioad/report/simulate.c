// SPDX-License-Identifier: BSD-2-Clause
#include "commands.h"

#include "config/config.h"
#include "decide/explain.h"
#include "decide/simulator.h"
#include "common/report/columns.h"
#include "common/log.h"
#include "common/text.h"
#include "common/config/units.h"

static struct judgement judge(const struct simulator *simulator, size_t index)
{
	return (struct judgement){ simulator->limits, &simulator->seen,
				   &simulator->seen.guests[index], &simulator->verdicts[index] };
}

/* Prints the step's actions, or adds them to `events` if that is not NULL. */
static void report_step(const struct simulator *simulator, json_t *events)
{
	json_int_t second = simulator->elapsed_ns / NS_PER_S;

	for (size_t i = 0; i < simulator->seen.guest_count; i++) {
		const struct verdict *verdict = &simulator->verdicts[i];
		const char *name = simulator->scenario->guests[i].name;
		struct judgement judgement = judge(simulator, i);
		char line[2048];

		if (!verdict->action)
			continue;
		if (events) {
			json_array_append_new(
				events, json_pack("{s:I, s:o, s:s, s:o, s:s}", "second", second,
						  "guest", json_text(name), "action",
						  explain_action_name(verdict->action), "nodes",
						  explain_node_list(&simulator->seen,
								    verdict->target.nodes),
						  "text", explain_action(&judgement).text));
			continue;
		}
		snprintf(line, sizeof(line), "%4lld s  %s: %s", second, name,
			 explain_action(&judgement).text);
		text_make_printable(line);
		puts(line);
	}
}

static int print_table(const struct simulator *simulator)
{
	CLEANUP(columns_free)
	struct columns *table = columns_new("GUEST|>PACKETS/S|PLACED|BOUND|STATE");
	double total = simulator_total_pps(simulator);

	for (size_t i = 0; i < simulator->seen.guest_count; i++) {
		const struct guest_state *guest = &simulator->truth.guests[i];
		struct judgement judgement = judge(simulator, i);
		struct cpuset seat = explain_node_ids(&simulator->seen, guest->seat.nodes);
		struct cpuset bound = explain_node_ids(&simulator->seen, guest->bound);

		columns_add(table, "%s", simulator->scenario->guests[i].name);
		columns_add(table, "%.0f", guest->pps);
		columns_add(table, "%s", guest->seat.nodes ? cpuset_text(&seat).text : "-");
		columns_add(table, "%s", guest->bound ? cpuset_text(&bound).text : "-");
		columns_add(table, "%s", explain_briefly(&judgement).text);
	}
	printf("\nAfter %s, simulated, %.0f%% of %.0f packets/s are served by guests placed beside their NIC.\n\n",
	       units_duration(simulator->elapsed_ns).text,
	       100 * simulator_local_pps(simulator) / MAX(total, 1), total);
	return columns_print(table, stdout);
}

static int print_json(const struct simulator *simulator, json_t *events)
{
	json_t *guests = json_array();

	for (size_t i = 0; i < simulator->seen.guest_count; i++) {
		const struct guest_state *guest = &simulator->truth.guests[i];
		struct judgement judgement = judge(simulator, i);

		json_array_append_new(
			guests,
			json_pack("{s:o, s:s, s:o, s:o, s:s}", "name",
				  json_text(simulator->scenario->guests[i].name), "state",
				  explain_state_name(&judgement), "nodes",
				  explain_node_list(&simulator->seen, guest->seat.nodes),
				  "bound_nodes", explain_node_list(&simulator->seen, guest->bound),
				  "explanation", explain_fully(&judgement).text));
	}

	json_auto_t *root = json_pack("{s:O, s:o, s:f, s:f}", "actions", events, "guests", guests,
				      "pps", simulator_total_pps(simulator), "local_pps",
				      simulator_local_pps(simulator));

	return json_print(root, stdout);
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
	return (options->json ? print_json(simulator, events) : print_table(simulator)) < 0;
}
