// SPDX-License-Identifier: BSD-2-Clause
#include "analyse/recommend.h"
#include "check_main.h"

static struct topology machine;
static struct layout layouts[LAYOUTS_MAX];

/* Numbered as Linux does on x86: the first thread of every core, then the second. */
static struct layout_request shape(int nodes, int cores_per_node, int threads, int vcpus)
{
	int cores = nodes * cores_per_node;

	machine = (struct topology){ .node_count = nodes };
	for (int cpu = 0; cpu < cores * threads; cpu++) {
		cpuset_add(&machine.online, cpu);
		cpuset_add(&machine.nodes[cpu % cores / cores_per_node].cpus, cpu);
		machine.core_of[cpu] = cpu % cores;
	}
	return (struct layout_request){ &machine, machine.online, machine.online, 0, vcpus, false };
}

START_TEST(a_large_machine_gets_one_pair_of_each_kind)
{
	static const char *const titles[] = {
		"host 31, guest 31 (same core)",
		"host 15, guest 31 (SMT sibling)",
		"host 8, guest 31 (same node)",
		"host 0, guest 31 (other node)",
		"unpinned",
		"host 8, vCPUs and emulator 9,29-31 (mixed)",
		"host 8, vCPUs 29-31, emulator 9 (apart)",
	};
	struct layout_request request = shape(2, 8, 2, 3);

	request.current_cpu = 10;
	ck_assert_uint_eq(layouts_plan(&request, layouts), ARRAY_SIZE(titles));
	for (size_t i = 0; i < ARRAY_SIZE(titles); i++)
		ck_assert_str_eq(layout_name(&layouts[i]).title, titles[i]);
	ck_assert_str_eq(cpuset_text(&layouts[2].recommended.vcpus).text, "29-31");
}
END_TEST

START_TEST(a_small_machine_gets_every_pair)
{
	struct layout_request request = shape(1, 2, 2, 1);

	request.is_pinned = true;
	ck_assert_uint_eq(layouts_plan(&request, layouts), LAYOUTS_MAX);
	ck_assert_str_eq(layout_name(&layouts[2]).title, "host 0, guest 2 (SMT sibling)");
}
END_TEST

static void check_layout(const struct layout_request *request, const struct layout *layout)
{
	const struct placement *recommended = &layout->recommended;
	struct cpuset shared = recommended->vcpus;

	if (layout->kind == LAYOUT_UNPINNED)
		return;
	ck_assert(cpuset_has(&request->usable, layout->host_cpu));
	ck_assert(cpuset_covers(&request->usable, &recommended->vcpus));
	ck_assert(cpuset_covers(&request->usable, &recommended->emulator));
	ck_assert(cpuset_covers(&recommended->vcpus, &layout->measured.vcpus));
	ck_assert(!cpuset_is_empty(&layout->measured.vcpus));
	if (layout->kind != LAYOUT_SAME_CORE && layout->kind != LAYOUT_MIXED)
		ck_assert(!cpuset_has(&recommended->vcpus, layout->host_cpu));
	cpuset_and(&shared, &recommended->emulator);
	ck_assert(cpuset_is_empty(&shared) == (layout->kind == LAYOUT_APART));
}

START_TEST(layouts_keep_to_the_usable_cpus_of_any_machine)
{
	unsigned short seed[3] = { 7, 8, _i };
	struct layout_request request = shape(1 + _i % 4, 1 + _i / 4 % 6, 1 + _i % 3, 1 + _i % 7);

	CPUSET_FOREACH(cpu, &machine.online) {
		if (erand48(seed) < 0.4 && cpuset_count(&request.usable) > 2)
			cpuset_remove(&request.usable, cpu);
	}
	if (cpuset_count(&request.usable) < 2)
		request = shape(1, 1, 2, 1);
	request.current_cpu = _i % 5 - 1;
	for (size_t i = layouts_plan(&request, layouts); i > 0; i--)
		check_layout(&request, &layouts[i - 1]);
}
END_TEST

/* The rows are 0-0, 0-1, 1-0, 1-1, unpinned, mixed and apart. All run at about 100 and 100. */
static struct results even_matrix(void)
{
	struct layout_request request = shape(1, 2, 1, 2);
	struct results results = results_new(RUN_MATRIX);
	size_t count = layouts_plan(&request, layouts);

	for (size_t i = 0; i < count; i++) {
		struct row *row = results_add_row(&results, layout_name(&layouts[i]).id, "", "");

		row->layout = layouts[i];
		for (size_t round = 0; round < 6; round++) {
			series_add(&row->host, 100 + (i + round) % 3);
			series_add(&row->guest, 100);
		}
	}
	return results;
}

static void scale(struct series *series, double factor)
{
	for (size_t i = 0; i < series->count; i++)
		series->values[i] *= factor;
}

START_TEST(noise_is_not_sold_as_a_gain)
{
	CLEAR(results_clear) struct results results = even_matrix();

	ck_assert_int_eq(verdict_of(recommend(&results).apart_gain), VERDICT_NOISE);
	scale(&results.rows[2].guest, 1.01);
	ck_assert_int_eq(verdict_of(recommend(&results).gain), VERDICT_NOISE);
	results.rows[3].host.count = 1;
	ck_assert_ptr_null(recommend(&results).best);
}
END_TEST

START_TEST(the_best_layout_starves_neither_side)
{
	CLEAR(results_clear) struct results results = even_matrix();
	CLEAR(pinning_clear) struct pinning threads = { 0 };

	scale(&results.rows[0].host, 5);
	scale(&results.rows[0].guest, 0.1);
	scale(&results.rows[6].guest, 1.5);

	struct recommendation recommendation = recommend(&results);

	ck_assert_str_eq(recommendation.best->id, "emulator-apart");
	ck_assert_int_eq(verdict_of(recommendation.gain), VERDICT_BETTER);
	ck_assert_int_eq(verdict_of(recommendation.apart_gain), VERDICT_BETTER);
	ck_assert_uint_eq(recommendation.rivals, 0);

	pinning_set(&threads, PIN_VCPU, 0, &machine.online);
	pinning_set(&threads, PIN_VCPU, 1, &machine.online);
	pinning_set(&threads, PIN_EMULATOR, 0, &machine.online);
	pinning_set(&threads, PIN_IOTHREAD, 4, &machine.online);
	recommend_write_commands(&results, &(struct pin_target){ NULL, "web", false, &threads, 2 });

	CLEANUP(free) char *commands = json_dumps(results.commands, 0);

	ck_assert_str_eq(
		commands,
		"[\"# Run the host's own network work as: taskset -c 0 COMMAND\", "
		"\"# Beware: 2 vCPUs share 1 CPU, which slows work other than this.\", "
		"\"virsh vcpupin web 0 1 --live\", \"virsh vcpupin web 1 1 --live\", "
		"\"virsh emulatorpin web 0 --live\", \"virsh iothreadpin web 4 0 --live\"]");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("virtbench matrix");
	TCase *tests = tcase_create("all");

	tcase_set_timeout(tests, 300);
	tcase_add_test(tests, a_large_machine_gets_one_pair_of_each_kind);
	tcase_add_test(tests, a_small_machine_gets_every_pair);
	tcase_add_loop_test(tests, layouts_keep_to_the_usable_cpus_of_any_machine, 0, 168);
	tcase_add_test(tests, noise_is_not_sold_as_a_gain);
	tcase_add_test(tests, the_best_layout_starves_neither_side);
	suite_add_tcase(suite, tests);
	return suite;
}
