// SPDX-License-Identifier: BSD-2-Clause
#include "observe/calibration.h"

#include "common/atomic_file.h"
#include "common/log.h"
#include "common/config/units.h"
#include "common/virt/threads.h"

#include <libgen.h>
#include <limits.h>
#include <math.h>
#include <numa.h>
#include <numaif.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define LOADS 200000
#define ROUNDS 5
#define FILE_MAX_BYTES (1 << 20)

/* Two cache lines, since CPUs fetch them in pairs. */
struct cell {
	struct cell *next;
	char padding[128 - sizeof(struct cell *)];
};

/* Sattolo's shuffle makes one cycle through all the cells, which no prefetcher can follow. */
static void link_cells(struct cell *cells, size_t count)
{
	unsigned short random[3] = { 1, 2, 3 };

	for (size_t i = 0; i < count; i++)
		cells[i].next = &cells[i];
	for (size_t i = count - 1; i > 0; i--) {
		struct cell *other = &cells[(size_t)nrand48(random) % i], *next = other->next;

		other->next = cells[i].next;
		cells[i].next = next;
	}
}

static double chase(struct cell *volatile *cursor)
{
	double best = INFINITY;

	for (int round = 0; round < ROUNDS; round++) {
		uint64_t start_ns = units_now_ns();
		struct cell *at = *cursor;

		for (int i = 0; i < LOADS; i++)
			at = at->next;
		*cursor = at;
		best = fmin(best, (double)(units_now_ns() - start_ns) / LOADS);
	}
	return best;
}

static int measure_memory(const struct topology *topology, int to, struct cell *cells, size_t bytes,
			  struct calibration *calibration, struct error *error)
{
	struct cell *volatile cursor = cells;
	int found = -1;

	madvise(cells, bytes, MADV_HUGEPAGE);
	link_cells(cells, bytes / sizeof(*cells));
	get_mempolicy(&found, NULL, 0, (char *)cells + bytes - 1, MPOL_F_NODE | MPOL_F_ADDR);
	if (found != topology->nodes[to].id)
		return error_set(error, ENOMEM, "cannot get %s on node %d", units_bytes(bytes).text,
				 topology->nodes[to].id);
	for (int from = 0; from < topology->node_count; from++) {
		struct cpuset cpus = topology->nodes[from].cpus;

		cpuset_subtract(&cpus, &topology->isolated);
		if (!cpuset_is_empty(&cpus) && thread_set_cpus(0, &cpus) == 0)
			calibration->latency_ns[from][to] = chase(&cursor);
	}
	return 0;
}

int calibration_measure(const struct topology *topology, size_t bytes,
			struct calibration *calibration, struct error *error)
{
	if (numa_available() < 0)
		return error_set(error, ENOSYS, "this kernel has no NUMA support");
	/* A full node then gives pages from another, which is noticed, and nothing is killed. */
	numa_set_bind_policy(0);
	for (int to = 0; to < topology->node_count; to++) {
		if (!topology->nodes[to].memory_bytes)
			continue;
		log_info("measuring node %d (%d of %d)", topology->nodes[to].id, to + 1,
			 topology->node_count);

		size_t size = MIN(bytes, topology->nodes[to].memory_bytes / 8);
		struct cell *cells = numa_alloc_onnode(size, topology->nodes[to].id);

		if (!cells)
			return error_no_memory(error);

		int result = measure_memory(topology, to, cells, size, calibration, error);

		numa_free(cells, size);
		if (result < 0)
			return result;
	}
	return 0;
}

void calibration_scale(const struct calibration *calibration, struct topology *topology)
{
	for (int from = 0; from < topology->node_count; from++) {
		const double *latency_ns = calibration->latency_ns[from];

		for (int to = 0; latency_ns[from] > 0 && to < topology->node_count; to++) {
			if (latency_ns[to] > 0)
				topology->nodes[from].distances[to] = lround(fmin(
					fmax(10 * latency_ns[to] / latency_ns[from], 10), 65535));
		}
	}
}

static json_t *to_json(const struct topology *topology, const struct calibration *calibration)
{
	json_t *nodes = json_array();

	for (int from = 0; from < topology->node_count; from++) {
		json_t *row = json_array();

		for (int to = 0; to < topology->node_count; to++)
			json_array_append_new(row, json_real(calibration->latency_ns[from][to]));
		json_array_append_new(nodes, json_pack("{s:i, s:o}", "id", topology->nodes[from].id,
						       "latency_ns", row));
	}
	return json_pack("{s:i, s:o}", "version", CALIBRATION_VERSION, "nodes", nodes);
}

int calibration_save(const char *path, const struct topology *topology,
		     const struct calibration *calibration, struct error *error)
{
	json_auto_t *root = to_json(topology, calibration);
	CLEAR(atomic_file_discard) struct atomic_file draft = { 0 };
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%s", path);
	mkdir(dirname(folder), 0755);
	return atomic_file_write_json(&draft, path, root, JSON_INDENT(2) | JSON_REAL_PRECISION(5),
				      error)
		       ?: atomic_file_publish(&draft, error);
}

/* Returns 1, or 0 if the nodes are not the machine's, or -EINVAL. */
static int from_json(const json_t *root, const struct topology *topology,
		     struct calibration *calibration)
{
	const json_t *nodes = json_member(root, "nodes");

	if (json_typed_number(json_member(root, "version")) != CALIBRATION_VERSION ||
	    !json_is_array(nodes))
		return -EINVAL;
	if (json_array_size(nodes) != (size_t)topology->node_count)
		return 0;
	for (int from = 0; from < topology->node_count; from++) {
		const json_t *node = json_array_get(nodes, from),
			     *row = json_member(node, "latency_ns");

		if (json_typed_number(json_member(node, "id")) != topology->nodes[from].id)
			return 0;
		for (int to = 0; to < topology->node_count; to++) {
			calibration->latency_ns[from][to] =
				json_typed_number(json_array_get(row, to));
			if (!(calibration->latency_ns[from][to] >= 0))
				return -EINVAL;
		}
	}
	return 1;
}

int calibration_apply(const char *path, struct topology *topology, struct error *error)
{
	if (access(path, F_OK) < 0)
		return 0;

	json_auto_t *root = json_read_file(path, FILE_MAX_BYTES, NULL, error);
	struct calibration calibration = { 0 };

	if (!root)
		return error_set(error, EINVAL, "%s; delete it, or run \"vnuioad calibrate\"",
				 error->text);

	int result = from_json(root, topology, &calibration);

	if (result < 0)
		return error_set(
			error, EINVAL,
			"%s is damaged, or not of version %d; delete it, or run \"vnuioad calibrate\"",
			path, CALIBRATION_VERSION);
	if (!result) {
		log_warning("%s was measured on other nodes, and is not used", path);
		return 0;
	}
	calibration_scale(&calibration, topology);
	return 1;
}
