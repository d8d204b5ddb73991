// SPDX-License-Identifier: BSD-2-Clause
#include "measure/run.h"

#include "measure/interrupt.h"
#include "guest/lease.h"
#include "report/output.h"
#include "common/log.h"
#include "common/config/units.h"

#include <time.h>

#define LEASE_MARGIN_S 60

struct run {
	const struct settings *settings;
	struct results *results;
	struct vm *vm;
	struct lease lease;
	struct testbed testbed;
};

static int plan(struct run *run, struct error *error)
{
	const struct settings *settings = run->settings;
	struct results *results = run->results;
	unsigned int selected = settings->probes;

	testbed_init(&run->testbed, settings, run->vm);

	int result = preflight(&run->testbed, &selected, results, error);

	if (result < 0)
		return result;
	if (settings->kind == RUN_MATRIX)
		return matrix_plan(settings, run->vm, &probes[__builtin_ctz(selected)], results,
				   error);
	for (const struct probe *probe = probes; probe < probes + PROBE_COUNT; probe++) {
		if (selected & 1U << (probe - probes))
			results_add_row(results, probe->id, probe->title, probe->unit)->probe =
				probe;
	}
	return 0;
}

static double step_seconds(const struct run *run, const struct row *row)
{
	return run->settings->seconds * (row->probe->together ? 1 : 2);
}

static int step(struct run *run, struct row *row, unsigned int round, struct error *error)
{
	int result = interrupt_check(error);

	if (result == 0 && run->vm)
		result = vm_check(run->vm, error) ?: lease_renew(&run->lease, error);
	if (result == 0 && run->settings->kind == RUN_MATRIX) {
		run->testbed.host.cpu = row->layout.host_cpu;
		result = lease_place(&run->lease, &row->layout.measured, error);
	}
	return result ?: testbed_sample(&run->testbed, row, round % 2, error) ?:
	       output_checkpoint(run->settings->options, run->results, error);
}

/*
 * A row's samples are spread over the whole run, so that its interval takes in slow drift too.
 * Every other round runs backwards and starts with the guest, so that drift favours no one.
 */
static int measure(struct run *run, struct error *error)
{
	struct results *results = run->results;
	size_t count = results->row_count;
	double round_s = 0;
	int result = 0;

	for (size_t i = 0; i < count; i++)
		round_s += step_seconds(run, &results->rows[i]);

	struct progress progress = { round_s * results->repeats, 0, units_now_ns() };

	for (unsigned int round = 0; result == 0 && round < results->repeats; round++) {
		for (size_t i = 0; result == 0 && i < count; i++) {
			struct row *row = &results->rows[round % 2 ? count - 1 - i : i];

			progress_step(&progress, step_seconds(run, row), round, results->repeats,
				      row->title);
			result = step(run, row, round, error);
		}
	}
	progress_end();
	return result;
}

/* A probe sees only that the guest does not answer; libvirt may know why. */
static void diagnose(const struct run *run, int result, struct error *error)
{
	struct error state;

	if (result == -EINTR || !run->vm)
		return;
	if (vm_check(run->vm, &state) < 0)
		*error = state;
	else if (result == -EHOSTDOWN && results_have_samples(run->results))
		error_format_prefix(error, "the guest %s went silent", run->vm->name);
}

static int take_guest(struct run *run, const char *name, struct error *error)
{
	const struct settings *settings = run->settings;
	unsigned int step_s = 2 * (settings->seconds + settings->patience_ns / NS_PER_S);

	run->vm = vm_open(settings->options->connect, name, error);
	if (!run->vm)
		return -ENOENT;
	return lease_take(&run->lease, run->vm, step_s + LEASE_MARGIN_S, error)
		       ?: vm_check(run->vm, error);
}

int run_measure(const struct settings *settings, const char *name, struct results *results)
{
	struct run run = { .settings = settings, .results = results };
	struct error error;
	struct tm utc;

	gmtime_r(&(time_t){ time(NULL) }, &utc);
	strftime(results->started, sizeof(results->started), "%FT%TZ", &utc);
	results->seconds = settings->seconds;
	results->repeats = settings->repeats;

	int result = name ? take_guest(&run, name, &error) : 0;

	result = result ?: plan(&run, &error) ?: measure(&run, &error);
	results->complete = result == 0;
	if (result < 0) {
		diagnose(&run, result, &error);
		results->failure = error;
	}
	if (run.lease.journal.original.count)
		matrix_conclude(run.vm, &run.lease.journal.original, results);
	if (lease_release(&run.lease, &error) < 0) {
		log_failure(&error);
		result = -EIO;
	}
	vm_free(run.vm);
	return result;
}
