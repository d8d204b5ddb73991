// SPDX-License-Identifier: BSD-2-Clause
#include "observe/stats.h"

#include <string.h>
#include <time.h>

#include "common/array.h"

static int add_rows(struct stats *stats, struct device *device, struct error *error)
{
	CLEANUP(free) struct shape_gate *gates = device_read_gates(device, error);
	uint64_t now_ns = units_now_ns();

	if (!gates)
		return -EIO;
	for (uint32_t id = 0; id < device->present->class_slots; id++) {
		if (!plan_class(device->present, id)->used)
			continue;

		struct stats_row *row = array_append(&stats->rows, &stats->count, sizeof(*row));

		if (!row)
			return error_no_memory(error);
		*row = (struct stats_row){ device, id, plan_class(device->present, id),
					   .read_ns = now_ns };
		for (int way = 0; way < SHAPE_DIRECTIONS; way++) {
			const struct shape_gate *gate = &gates[id * SHAPE_DIRECTIONS + way];

			row->traffic[way] =
				(struct traffic){ gate->bytes, gate->packets, gate->drops,
						  .ecn_marks = gate->ecn_marks };
		}
	}
	return 0;
}

/* The classes from the row's root down to its own. Returns how many. */
static size_t path_of(const struct stats_row *row, const struct plan_class **path)
{
	const struct plan *plan = row->device->present;
	size_t depth = plan_depth(plan, row->class);

	path[depth] = row->class;
	for (size_t i = depth; i; i--)
		path[i - 1] = plan_class(plan, path[i]->terms.parent);
	return depth + 1;
}

static int compare_rows(const void *left, const void *right)
{
	const struct stats_row *a = left, *b = right;
	const struct plan_class *a_path[SHAPE_DEPTH_MAX + 1], *b_path[SHAPE_DEPTH_MAX + 1];

	if (a->device != b->device)
		return strverscmp(a->device->link->name, b->device->link->name);
	if (a->class_id == SHAPE_CLASS_UNLISTED || b->class_id == SHAPE_CLASS_UNLISTED)
		return (int)b->class_id - (int)a->class_id;

	size_t a_count = path_of(a, a_path), b_count = path_of(b, b_path);

	for (size_t i = 0; i < MIN(a_count, b_count); i++) {
		uint32_t a_mark = a_path[i]->terms.mark, b_mark = b_path[i]->terms.mark;

		if (a_mark != b_mark)
			return a_mark - 1 < b_mark - 1 ? -1 : 1;
		if (a_path[i] != b_path[i])
			return strverscmp(a_path[i]->id.text, b_path[i]->id.text);
	}
	return (int)a_count - (int)b_count;
}

/* Reads each device's gates again when it comes to the first of its rows. */
static int measure(struct stats *stats, struct error *error)
{
	CLEANUP(free) struct shape_gate *gates = NULL;
	uint64_t now_ns = 0;

	ARRAY_FOREACH(row, stats->rows, stats->count) {
		if (!gates || row[-1].device != row->device) {
			free(gates);
			gates = device_read_gates(row->device, error);
			now_ns = units_now_ns();
		}
		if (!gates)
			return -EIO;
		for (int way = 0; way < SHAPE_DIRECTIONS; way++) {
			struct traffic *traffic = &row->traffic[way];
			uint64_t bytes = gates[row->class_id * SHAPE_DIRECTIONS + way].bytes;

			if (bytes > traffic->bytes)
				traffic->current_bps = (double)(bytes - traffic->bytes) * 8 *
						       NS_PER_S / (double)(now_ns - row->read_ns);
		}
	}
	stats->measured = true;
	return 0;
}

int stats_read(struct stats *stats, const char *interface, uint64_t interval_ns,
	       struct error *error)
{
	CLEANUP(close) int lock = state_lock(error);
	struct state *state = stats->state = lock < 0 ? NULL : state_observe(STATE_DETAIL, error);

	if (!state)
		return -EIO;
	if (interface && !links_by_name(&state->links, interface))
		return error_set(error, ENODEV, "there is no interface %s", interface);
	ARRAY_FOREACH(device, state->devices, state->count) {
		if (device->datapath &&
		    (!interface || strcmp(device->link->name, interface) == 0) &&
		    add_rows(stats, device, error))
			return -EIO;
	}
	close(TAKE_FD(lock));
	if (stats->count)
		qsort(stats->rows, stats->count, sizeof(*stats->rows), compare_rows);
	if (!stats->count || !interval_ns)
		return 0;
	nanosleep(&(struct timespec){ interval_ns / NS_PER_S, interval_ns % NS_PER_S }, NULL);
	return measure(stats, error);
}

void stats_free(struct stats *stats)
{
	free(stats->rows);
	state_free(stats->state);
}
