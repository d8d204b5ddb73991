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

static void print_result(const char *placer, const struct trial_result *result)
{
	printf(", \"%s\": {\"harm\": %.5f, \"overfills\": %d, \"late_moves\": %d, \"settled_s\": %d, "
	       "\"fullest_cpu\": %.3f, \"moved_bytes\": %.0f, \"local\": %.0f, \"mean_local\": %.0f}",
	       placer, result->harm, result->overfills, result->late_moves, result->settled_s,
	       result->fullest_cpu, result->moved_bytes, result->local_pps, result->mean_local_pps);
}

static void run_trials(unsigned int first, unsigned int seeds, double noise)
{
	static const char *const placers[] = { "no daemon", "static binding", "greedy", "vnuioad" };

	printf("\"trials\": [");
	for (unsigned int seed = first; seed < first + seeds; seed++) {
		struct trial trial = trial_run(seed, noise, true);

		printf("%s{\"seed\": %u, \"best\": %.0f, \"mean_best\": %.0f",
		       seed > first ? ",\n" : "", seed, trial.best_pps, trial.mean_best_pps);
		for (int kind = 0; kind < PLACER_COUNT; kind++)
			print_result(placers[kind], &trial.results[kind]);
		printf("}");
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
