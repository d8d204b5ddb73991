// SPDX-License-Identifier: BSD-2-Clause
/* vnuioad_policy decide, or vnuioad_policy trials FIRST_SEED SEEDS NOISE: prints one JSON object.
 */
#include "decide/policy.h"
#include "common/config/units.h"
#include "trial.h"

#include <string.h>
#include <time.h>

#define GUESTS 500
#define DECISIONS 240

static double cpu_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void time_decisions(int nodes)
{
	CLEANUP(scenario_free)
	struct scenario *scenario = trial_scenario(nodes, nodes, GUESTS, 0.1);
	CLEANUP(simulator_free)
	struct simulator *simulator = simulator_new(scenario, &policy_defaults);
	static struct decision decisions[GUESTS];

	printf("\"%d\": {\"guests\": %zu, \"ms\": [", nodes, scenario->guest_count);
	for (int i = 0; i < DECISIONS; i++) {
		if (!simulator || simulator_step(simulator) < 0)
			abort();

		double start = cpu_ms();

		policy_decide(&simulator->seen, simulator->elapsed_ns, decisions);
		printf("%s%.3f", i ? ", " : "", cpu_ms() - start);
	}
	printf("]}");
}

static void run_trials(unsigned int first, unsigned int seeds, double noise)
{
	printf("\"trials\": [");
	for (unsigned int seed = first; seed < first + seeds; seed++) {
		struct trial trial = trial_run(seed, noise);

		printf("%s{\"overfills\": %d, \"late_moves\": %d, \"settled_s\": %d, \"local\": %.0f, \"best\": %.0f}",
		       seed > first ? ",\n" : "", trial.overfills, trial.late_moves,
		       trial.settled_s, trial.local_pps, trial.best_pps);
	}
	printf("]");
}

int main(int argc, char **argv)
{
	printf("{");
	if (argc == 5 && strcmp(argv[1], "trials") == 0) {
		run_trials(strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10),
			   strtod(argv[4], NULL));
	} else {
		for (int nodes = 2; nodes <= 8; nodes *= 2) {
			printf("%s", nodes > 2 ? ",\n" : "");
			time_decisions(nodes);
		}
	}
	puts("}");
	return 0;
}
