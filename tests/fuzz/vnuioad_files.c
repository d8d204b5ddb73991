// SPDX-License-Identifier: BSD-2-Clause
/* vnuioad.conf, the calibration file, and scenarios with their first simulated seconds. */
#include "fuzz.h"

#include "config/config.h"
#include "observe/calibration.h"
#include "decide/explain.h"
#include "decide/policy.h"
#include "report/simulator.h"

#define STEPS 6

void fuzz_start(void)
{
	fuzz_write("sys/devices/system/cpu/online", "0-3", 3);
	fuzz_write("sys/devices/system/node/node0/cpumap", "3", 1);
	fuzz_write("sys/devices/system/node/node1/cpumap", "c", 1);
}

static void try_config(const struct topology *topology)
{
	struct error error = { "" };
	CLEANUP(config_free) struct config *config = config_load(FUZZ_FILE, &error);

	if (!fuzz_accepted(config, &error))
		return;
	config_check_machine(config, topology, &error);
	config_guest(config, "guest");
}

static void try_scenario(const char *root)
{
	struct error error = { "" };
	CLEANUP(scenario_free) struct scenario *scenario = scenario_load(FUZZ_FILE, root, &error);
	struct thresholds limits = policy_defaults;

	if (!fuzz_accepted(scenario, &error))
		return;
	limits.confirm_ns = limits.displace_ns = limits.cooldown_ns = 0;

	CLEANUP(simulator_free) struct simulator *simulator = simulator_new(scenario, &limits);

	for (int step = 0; step < STEPS; step++) {
		assert(simulator_step(simulator) == 0);
		for (size_t i = 0; i < simulator->seen.guest_count; i++)
			explain_fully(&simulator->seen, &simulator->decisions[i]);
	}
}

void fuzz_one(const struct input *input)
{
	struct error error = { "" };
	CLEANUP(free) struct topology *topology = topology_read(".", &error);

	fuzz_file(input);
	try_config(topology);
	fuzz_accepted(calibration_apply(FUZZ_FILE, topology, &error) >= 0, &error);
	assert(topology->nodes[0].distances[1] >= 10);
	/* Only without a root may the file describe the machine. */
	try_scenario(strcasestr(input->text, "nodes") ? NULL : ".");
}
