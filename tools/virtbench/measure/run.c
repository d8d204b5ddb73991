// SPDX-License-Identifier: BSD-2-Clause
#include "measure/run.h"

#include "measure/interrupt.h"
#include "guest/lease.h"
#include "config/matrix.h"
#include "report/progress.h"
#include "report/output.h"
#include "common/log.h"
#include "common/config/units.h"
#include "measure/preflight.h"

#include <time.h>

#define LEASE_MARGIN_S 60

struct study {
	const struct settings *settings;
	struct results *results;
	struct vm *vm;
	struct lease lease;
	struct testbed rig;
};

static int plan(struct study *study, struct error *error)
{
	const struct settings *settings = study->settings;
	struct results *results = study->results;
	unsigned int selected = settings->probes;

	testbed_init(&study->rig, settings, study->vm);

	int result = survey(&study->rig, &selected, results, error);

	if (result < 0)
		return result;
	if (settings->kind == STUDY_MATRIX)
		return matrix_plan(settings, study->vm, &probes[__builtin_ctz(selected)], results,
				   error);
	for (const struct probe *probe = probes; probe < probes + PROBE_COUNT; probe++) {
		if (selected & 1U << (probe - probes))
			results_add_row(results, probe->id, probe->title, probe->unit)->probe =
				probe;
	}
	return 0;
}

static double step_seconds(const struct study *study, const struct row *row)
{
	return study->settings->seconds * (row->probe->together ? 1 : 2);
}

static int step(struct study *study, struct row *row, unsigned int round, struct error *error)
{
	int result = interrupt_check(error);

	if (result == 0 && study->vm)
		result = vm_check(study->vm, error) ?: lease_renew(&study->lease, error);
	if (result == 0 && study->settings->kind == STUDY_MATRIX) {
		study->rig.host.cpu = row->layout.host_cpu;
		result = lease_place(&study->lease, &row->layout.measured, error);
	}
	return result ?: testbed_sample(&study->rig, row, round % 2, error) ?:
	       output_checkpoint(study->settings->options, study->results, error);
}

/*
 * A row's samples are spread over the whole run, so that its interval takes in slow drift too.
 * Every other round runs backwards and starts with the guest, so that drift favours no one.
 */
static int measure(struct study *study, struct error *error)
{
	struct results *results = study->results;
	size_t count = results->row_count;
	double round_s = 0;
	int result = 0;

	for (size_t i = 0; i < count; i++)
		round_s += step_seconds(study, &results->rows[i]);

	struct progress progress = progress_start(round_s * results->repeats);

	for (unsigned int round = 0; result == 0 && round < results->repeats; round++) {
		for (size_t i = 0; result == 0 && i < count; i++) {
			struct row *row = &results->rows[round % 2 ? count - 1 - i : i];

			progress_step(&progress, step_seconds(study, row), round, results->repeats,
				      row->title);
			result = step(study, row, round, error);
		}
	}
	progress_end(&progress);
	return result;
}

/* A probe sees only that the guest does not answer; libvirt may know why. */
static void diagnose(const struct study *study, int result, struct error *error)
{
	struct error state;

	if (result == -EINTR || !study->vm)
		return;
	if (vm_check(study->vm, &state) < 0)
		*error = state;
	else if (result == -EHOSTDOWN && results_have_samples(study->results))
		error_format_prefix(error, "the guest %s went silent", study->vm->name);
}

static int hold(struct study *study, const char *name, struct error *error)
{
	const struct settings *settings = study->settings;
	unsigned int step_s = 2 * (settings->seconds + settings->patience_ns / NS_PER_S);

	study->vm = vm_open(settings->options->connect, name, error);
	if (!study->vm)
		return -ENOENT;
	return lease_take(&study->lease, study->vm, step_s + LEASE_MARGIN_S, error)
		       ?: vm_check(study->vm, error);
}

static void stamp(const struct settings *settings, struct results *results)
{
	time_t now = time(NULL);
	struct tm utc;

	strftime(results->started, sizeof(results->started), "%FT%TZ", gmtime_r(&now, &utc));
	results->seconds = settings->seconds;
	results->repeats = settings->repeats;
}

int study(const struct settings *settings, const char *name, struct results *results)
{
	struct study study = { .settings = settings, .results = results };
	struct error error;

	stamp(settings, results);

	int result = name ? hold(&study, name, &error) : 0;

	result = result ?: plan(&study, &error) ?: measure(&study, &error);
	results->complete = result == 0;
	if (result < 0) {
		diagnose(&study, result, &error);
		results->failure = error;
	}
	if (study.lease.original.count)
		matrix_conclude(study.vm, &study.lease.original, results);
	if (lease_release(&study.lease, &error) < 0) {
		log_failure(&error);
		result = -EIO;
	}
	vm_free(study.vm);
	return result;
}
