// SPDX-License-Identifier: BSD-2-Clause
#include "analyse/recommend.h"

static struct estimate gain(const struct row *row, const struct row *over, double confidence)
{
	struct series a = row_scores(row), b = row_scores(over);

	return stats_paired_ratio(&a, &b, confidence);
}

static const struct row *find_best(const struct results *results)
{
	const struct row *best = NULL;
	double top = 0;

	ARRAY_FOREACH(row, results->rows, results->row_count) {
		double score = row_score(row).value;

		if (MIN(row->host.count, row->guest.count) < 2)
			return NULL;
		if (score > top) {
			best = row;
			top = score;
		}
	}
	return best;
}

struct recommendation recommend(const struct results *results)
{
	const struct row *unpinned = results_find(results, layout_kinds[LAYOUT_UNPINNED].id);
	const struct row *mixed = results_find(results, layout_kinds[LAYOUT_MIXED].id);
	struct recommendation recommendation = { .best = unpinned ? find_best(results) : NULL };

	if (!recommendation.best)
		return recommendation;
	/* The best of many equal layouts would look like a gain by the standard for one. */
	recommendation.gain =
		gain(recommendation.best, unpinned, stats_joint_confidence(results->row_count - 1));
	ARRAY_FOREACH(row, results->rows, results->row_count)
		recommendation.rivals += row != recommendation.best &&
					 verdict_of(gain(recommendation.best, row,
							 STATS_CONFIDENCE)) != VERDICT_BETTER;
	recommendation.apart = mixed ? results_find(results, layout_kinds[LAYOUT_APART].id) : NULL;
	if (recommendation.apart)
		recommendation.apart_gain = gain(recommendation.apart, mixed, STATS_CONFIDENCE);
	return recommendation;
}

static void add_command(json_t *lines, const struct pin_target *target, const struct pin *pin,
			const struct placement *placement)
{
	static const char *const verbs[] = {
		[PIN_VCPU] = "vcpupin",
		[PIN_EMULATOR] = "emulatorpin",
		[PIN_IOTHREAD] = "iothreadpin",
	};
	char id[16] = "";

	if (pin->kind != PIN_EMULATOR)
		snprintf(id, sizeof(id), " %u", pin->id);
	lines_add(
		lines, "virsh%s%s %s %s%s %s --live%s", target->uri ? " -c " : "",
		target->uri ?: "", verbs[pin->kind], target->name, id,
		cpuset_text(pin->kind == PIN_VCPU ? &placement->vcpus : &placement->emulator).text,
		target->persistent ? " --config" : "");
}

void recommend_write_commands(struct results *results, const struct pin_target *target)
{
	const struct row *best = recommend(results).best;
	json_t *lines = results->commands;

	json_array_clear(lines);
	if (!best)
		return;

	const struct layout *layout = &best->layout;
	int cpu_count = cpuset_count(&layout->recommended.vcpus);

	if (layout->kind == LAYOUT_AS_FOUND) {
		lines_add(lines, "# Keep the pinning that %s has.", target->name);
		return;
	}
	if (layout->host_cpu != ANY_CPU)
		lines_add(lines, "# Run the host's own network work as: taskset -c %d COMMAND",
			  layout->host_cpu);
	if (!cpuset_equal(&layout->recommended.vcpus, &layout->measured.vcpus))
		lines_add(lines, "# Measured on CPU %d alone; widened here for the other vCPUs.",
			  layout->guest_cpu);
	if (cpu_count < target->vcpu_count)
		lines_add(lines,
			  "# Beware: %d vCPUs share %d CPU%s, which slows work other than this.",
			  target->vcpu_count, cpu_count, cpu_count == 1 ? "" : "s");
	ARRAY_FOREACH(pin, target->threads->pins, target->threads->count)
		add_command(lines, target, pin, &layout->recommended);
}
