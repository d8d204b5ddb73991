// SPDX-License-Identifier: BSD-2-Clause
#include "observe/stats.h"

#include <string.h>
#include <time.h>

#include "common/array.h"

static int add_rows(struct stats *stats, struct device *device, struct error *error)
{
	CLEANUP(free) struct shape_gate *gates = datapath_read_gates(device->datapath);

	if (!gates)
		return error_errno(error, errno, "cannot read the drops on %s", device->link->name);
	for (uint32_t id = 0; id < device->present->class_slots; id++) {
		if (!plan_class(device->present, id)->used)
			continue;

		struct stats_row *row = array_append(&stats->rows, &stats->count, sizeof(*row));

		if (!row)
			return error_no_memory(error);
		*row = (struct stats_row){ device, id, .class = plan_class(device->present, id) };
		for (int way = 0; way < SHAPE_DIRECTIONS; way++) {
			row->traffic[way] = *htb_class(&device->trees[way], id);
			row->traffic[way].drops += gates[id * SHAPE_DIRECTIONS + way].drops;
		}
	}
	return 0;
}

static int compare_rows(const void *left, const void *right)
{
	const struct stats_row *a = left, *b = right;

	if (a->device != b->device)
		return strverscmp(a->device->link->name, b->device->link->name);
	if (a->class_id == SHAPE_CLASS_UNLISTED || b->class_id == SHAPE_CLASS_UNLISTED)
		return (int)b->class_id - (int)a->class_id;
	return strverscmp(a->class->id.text, b->class->id.text);
}

/* Reads each tree again when it comes to the first of its rows. */
static int measure(struct stats *stats, enum shape_direction direction, struct error *error)
{
	ARRAY_FOREACH(row, stats->rows, stats->count) {
		struct htb *tree = &row->device->trees[direction];

		if ((row == stats->rows || row[-1].device != row->device) &&
		    htb_read_classes(tree, error))
			return -EIO;

		const struct htb_class *before = &row->traffic[direction];
		const struct htb_class *after = htb_class(tree, row->class_id);

		if (after->bytes > before->bytes)
			row->current_bps[direction] = (double)(after->bytes - before->bytes) * 8 *
						      NS_PER_S /
						      (double)(after->read_ns - before->read_ns);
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
	return measure(stats, SHAPE_INGRESS, error) ?: measure(stats, SHAPE_EGRESS, error);
}

void stats_free(struct stats *stats)
{
	free(stats->rows);
	state_free(stats->state);
}
