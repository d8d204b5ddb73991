// SPDX-License-Identifier: BSD-2-Clause
/* The three instructions, the query distributor, and hybrid mode. */
#include "halo/internal.h"
#include "table/internal.h"

#include <errno.h>
#include <string.h>
#include <time.h>

/* Long enough for a running engine to answer; beyond it, the engine may need this CPU. */
#define SPIN_TURNS 512
#define NAP_NS 20000

_Static_assert(VNF_HALO_LINE_SLOTS == HALO_LINE_SLOTS, "the public line is the shared one");

void halo_pause(unsigned int *turns)
{
	if (*turns < SPIN_TURNS) {
		++*turns;
		halo_relax();
	} else {
		nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
	}
}

uint32_t halo_estimate_flows(uint32_t bits)
{
	/* m ln(m / u) for u unset bits of m = 32, rounded. A full register reads as if u were 1. */
	static const uint8_t flows[HALO_FLOW_BITS + 1] = {
		111, 111, 89, 76, 67, 59, 54, 49, 44, 41, 37, 34, 31, 29, 26, 24, 22,
		20,  18,  17, 15, 13, 12, 11, 9,  8,  7,  5,  4,  3,  2,  1,  0,
	};

	return flows[HALO_FLOW_BITS - __builtin_popcount(bits)];
}

/* Counts a lookup, scans the flow register when a window ends, and tells where the lookup runs. */
static bool runs_in_software(struct vnf_halo_table *attached)
{
	const struct vnf_halo_options *options = &attached->halo->options;
	uint32_t lookups = halo_load(&attached->window_lookups);

	if (lookups >= options->flow_window) {
		uint32_t *bits = &attached->halo->shared->flow_registers[attached->index];
		uint32_t flows =
			halo_estimate_flows(__atomic_exchange_n(bits, 0, __ATOMIC_RELAXED));

		halo_store(&attached->active_flows, flows);
		halo_store(&attached->in_software,
			   (options->flags & VNF_HALO_HYBRID) && flows < options->hybrid_flows);
		lookups = 0;
	}
	halo_store(&attached->window_lookups, lookups + 1);
	return halo_load(&attached->in_software);
}

/* Software keeps the flow register too, or it could never hand back to the engine. */
static int software_lookup(const struct vnf_halo_table *attached, const void *key, void *value)
{
	const struct table_shape *shape = &attached->table->view.shape;

	halo_count_flow(attached->halo->shared, attached->index,
			table_hash(shape, key, shape->key_size));
	return vnf_table_lookup(attached->table, key, value);
}

/* Claims the next position in an engine's ring, once its busy bit is clear. */
static uint32_t claim_position(struct vnf_halo *halo, struct halo_port *port)
{
	unsigned int turns = 0;

	for (;;) {
		/* In this order, `sent` cannot be behind `retired`. */
		uint32_t retired = halo_load(&port->retired);
		uint32_t sent = halo_load(&port->sent);

		if (sent - retired >= HALO_SCOREBOARD_QUERIES) {
			if (!turns)
				__atomic_fetch_add(&halo->busy_waits, 1, __ATOMIC_RELAXED);
			halo_pause(&turns);
		} else if (__atomic_compare_exchange_n(&port->sent, &sent, sent + 1, true,
						       __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
			return sent;
		}
	}
}

static void send_query(const struct vnf_halo_table *attached, const void *key, uint32_t result)
{
	struct vnf_halo *halo = attached->halo;
	struct halo_port *port = &halo->shared->ports[attached->engine];
	uint32_t thread = attached->engine % halo->options.threads;
	uint32_t *asleep = &halo->shared->doorbells[thread].asleep;
	uint32_t position = claim_position(halo, port);
	struct halo_query *query = &port->ring[position % HALO_RING_QUERIES];

	halo_store(&halo->result_tables[result], attached->index);
	halo_store(&halo->shared->statuses[result], HALO_PENDING);
	query->table = attached->index;
	query->result = result;
	memcpy(query->key, key, attached->table->view.shape.key_size);
	halo_store(&query->sequence, position + 1);
	/* Pairs with the fence in halo_thread_prepare_sleep(). */
	halo_fence();
	if (halo_load(asleep) && __atomic_exchange_n(asleep, 0, __ATOMIC_ACQ_REL))
		halo->backend->ops->wake(halo->backend, thread);
}

static bool line_try_take(struct vnf_halo_line *line)
{
	return !halo_load(&line->taken) &&
	       !__atomic_exchange_n(&line->taken, true, __ATOMIC_ACQUIRE);
}

/* A line for the length of one blocking lookup. */
static struct vnf_halo_line *line_borrow(struct vnf_halo *halo)
{
	for (unsigned int turns = 0;; halo_pause(&turns))
		for (int i = VNF_HALO_MAX_LINES; i < HALO_LINES; i++)
			if (line_try_take(&halo->lines[i]))
				return &halo->lines[i];
}

int vnf_halo_line_create(struct vnf_halo *halo, struct vnf_halo_line **line)
{
	for (int i = 0; i < VNF_HALO_MAX_LINES; i++) {
		if (!line_try_take(&halo->lines[i]))
			continue;
		*line = &halo->lines[i];
		for (int slot = 0; slot < HALO_LINE_SLOTS; slot++)
			halo_store(&halo->shared->statuses[(*line)->first_result + slot],
				   HALO_UNUSED);
		return 0;
	}
	return -ENOSPC;
}

void vnf_halo_line_destroy(struct vnf_halo_line *line)
{
	if (!line)
		return;
	vnf_halo_line_wait(line);
	halo_store(&line->taken, false);
}

static enum halo_status line_status(const struct vnf_halo_line *line, unsigned int slot)
{
	return halo_load(&line->halo->shared->statuses[line->first_result + slot]);
}

struct vnf_halo_snapshot vnf_halo_snapshot_read(const struct vnf_halo_line *line)
{
	struct vnf_halo_snapshot snapshot = { 0 };

	for (unsigned int slot = 0; slot < HALO_LINE_SLOTS; slot++) {
		enum halo_status status = line_status(line, slot);

		snapshot.pending |= (uint32_t)(status == HALO_PENDING) << slot;
		snapshot.found |= (uint32_t)(status == HALO_FOUND) << slot;
	}
	return snapshot;
}

struct vnf_halo_snapshot vnf_halo_line_wait(const struct vnf_halo_line *line)
{
	struct vnf_halo_snapshot snapshot;
	unsigned int turns = 0;

	while ((snapshot = vnf_halo_snapshot_read(line)).pending)
		halo_pause(&turns);
	return snapshot;
}

const void *vnf_halo_line_value(const struct vnf_halo_line *line, unsigned int slot)
{
	if (slot >= HALO_LINE_SLOTS || line_status(line, slot) != HALO_FOUND)
		return NULL;
	return line->halo->shared->values[line->first_result + slot];
}

int vnf_halo_lookup_nb(struct vnf_halo_table *attached, const void *key, struct vnf_halo_line *line,
		       unsigned int slot)
{
	struct halo_shared *shared = attached->halo->shared;
	uint32_t result = line->first_result + slot;

	if (slot >= HALO_LINE_SLOTS || line->halo != attached->halo)
		return -EINVAL;
	if (line_status(line, slot) == HALO_PENDING)
		return -EBUSY;
	if (!runs_in_software(attached))
		send_query(attached, key, result);
	else if (software_lookup(attached, key, shared->values[result]))
		halo_store(&shared->statuses[result], HALO_ABSENT);
	else
		halo_store(&shared->statuses[result], HALO_FOUND);
	return 0;
}

int vnf_halo_lookup_b(struct vnf_halo_table *attached, const void *key, void *value)
{
	if (runs_in_software(attached))
		return software_lookup(attached, key, value);

	struct vnf_halo_line *line = line_borrow(attached->halo);

	send_query(attached, key, line->first_result);
	vnf_halo_line_wait(line);

	const void *found = vnf_halo_line_value(line, 0);

	if (found && value)
		memcpy(value, found, attached->table->view.shape.value_size);
	halo_store(&line->taken, false);
	return found ? 0 : -ENOENT;
}

void halo_drain(const struct vnf_halo_table *attached)
{
	const struct vnf_halo *halo = attached->halo;
	unsigned int turns = 0;

	for (uint32_t result = 0; result < HALO_RESULTS; result++)
		while (halo_load(&halo->shared->statuses[result]) == HALO_PENDING &&
		       halo_load(&halo->result_tables[result]) == attached->index)
			halo_pause(&turns);
}
