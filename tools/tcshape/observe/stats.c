// SPDX-License-Identifier: BSD-2-Clause
#include "observe/stats.h"

#include <string.h>
#include <time.h>

const char *const direction_names[SHAPE_DIRECTIONS] = { "ingress", "egress" };

static int add_rows(struct stats *stats, size_t at)
{
	const struct device *device = &stats->state->devices[at];
	CLEANUP(free) struct shape_gate *gates = datapath_read_gates(device->datapath);

	stats->class_keys[at] = class_keys_new(&device->present);
	if (!gates || !stats->class_keys[at])
		return error_negative(errno);
	for (uint32_t id = 0; id < device->present.class_slots; id++) {
		const struct plan_class *class = &device->present.classes[id];

		if (!class->used)
			continue;

		struct stats_row *row = &stats->rows[stats->count++];

		*row = (struct stats_row){ .device = device, .class_id = id, .id = &class->id };
		row->key_count = class_keys_of(stats->class_keys[at], id, &row->keys);
		for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++) {
			const struct htb_class *htb = htb_class(&device->trees[direction], id);

			row->traffic[direction] = (struct traffic){
				.limit_bps = htb->bps,
				.bytes = htb->bytes,
				.packets = htb->packets,
				.drops =
					htb->drops + gates[id * SHAPE_DIRECTIONS + direction].drops,
			};
		}
	}
	return 0;
}

static int compare_rows(const void *left, const void *right)
{
	const struct stats_row *a = left;
	const struct stats_row *b = right;

	if (a->device != b->device)
		return strverscmp(a->device->link->name, b->device->link->name);
	if (a->class_id == SHAPE_CLASS_UNLISTED || b->class_id == SHAPE_CLASS_UNLISTED)
		return (int)b->class_id - (int)a->class_id;
	return strverscmp(a->id->text, b->id->text);
}

static int collect(struct stats *stats, const char *interface, struct error *error)
{
	const struct state *state = stats->state;
	size_t slots = 1;

	if (interface && !links_by_name(&state->links, interface))
		return error_set(error, ENODEV, "there is no interface %s", interface);
	for (size_t i = 0; i < state->count; i++)
		slots += state->devices[i].present.class_slots;
	stats->rows = calloc(slots, sizeof(*stats->rows));
	stats->class_keys = calloc(state->count + 1, sizeof(*stats->class_keys));
	if (!stats->rows || !stats->class_keys)
		return error_no_memory(error);
	for (size_t i = 0; i < state->count; i++) {
		const struct device *device = &state->devices[i];

		if (!device->datapath || (interface && strcmp(device->link->name, interface) != 0))
			continue;

		int status = add_rows(stats, i);

		if (status)
			return error_errno(error, status, "cannot read the drops on %s",
					   device->link->name);
	}
	qsort(stats->rows, stats->count, sizeof(*stats->rows), compare_rows);
	return 0;
}

/* Reads one tree again, and sets the rates of the `count` rows that it serves. */
static int measure_tree(struct netlink *netlink, struct stats_row *rows, size_t count,
			int direction)
{
	const struct htb *before = &rows->device->trees[direction];
	struct htb after = { .link = before->link, .root = before->root };
	int status = htb_read_classes(netlink, &after);
	double seconds = (double)(after.read_ns - before->read_ns) / NS_PER_S;

	for (size_t i = 0; i < count && !status; i++) {
		struct traffic *traffic = &rows[i].traffic[direction];
		uint64_t bytes = htb_class(&after, rows[i].class_id)->bytes;

		if (bytes > traffic->bytes)
			traffic->current_bps = (double)(bytes - traffic->bytes) * 8 / seconds;
	}
	htb_free(&after);
	return status;
}

static int measure(struct stats *stats, uint64_t interval_ns, struct error *error)
{
	const struct timespec pause = { interval_ns / NS_PER_S, interval_ns % NS_PER_S };
	struct netlink *netlink = stats->state->netlink;
	int status = 0;

	nanosleep(&pause, NULL);
	for (size_t first = 0, end = 0; first < stats->count; first = end) {
		while (end < stats->count && stats->rows[end].device == stats->rows[first].device)
			end++;
		for (int direction = 0; direction < SHAPE_DIRECTIONS && !status; direction++)
			status = measure_tree(netlink, &stats->rows[first], end - first, direction);
	}
	stats->measured = true;
	return netlink_error(netlink, error, status, "cannot read the classes");
}

struct stats *stats_read(const char *interface, uint64_t interval_ns, struct error *error)
{
	CLEANUP(stats_free) struct stats *stats = calloc(1, sizeof(*stats));
	CLEANUP(close) int lock = state_lock(error);

	if (lock < 0)
		return NULL;
	if (!stats) {
		error_format(error, "out of memory");
		return NULL;
	}
	stats->state = state_observe(STATE_DETAIL, error);
	if (!stats->state || collect(stats, interface, error))
		return NULL;
	close(TAKE_FD(lock));
	return interval_ns && stats->count && measure(stats, interval_ns, error) ? NULL
										 : TAKE(stats);
}

void stats_free(struct stats *stats)
{
	if (!stats)
		return;
	for (size_t i = 0; stats->class_keys && i < stats->state->count; i++)
		class_keys_free(stats->class_keys[i]);
	free(stats->class_keys);
	free(stats->rows);
	state_free(stats->state);
	free(stats);
}
