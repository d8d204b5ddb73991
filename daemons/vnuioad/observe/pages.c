// SPDX-License-Identifier: BSD-2-Clause
#include "observe/domain_info.h"

#include "decide/node_usage.h"
#include "common/sysfs.h"

#include <string.h>

/* A node with no more of a guest's memory than this has as good as none. */
#define EMPTY_SHARE 0.01

static double number_after(const char *line, const char *key)
{
	const char *at = strstr(line, key);

	return at ? strtod(at + strlen(key), NULL) : 0;
}

/* Spaces and '=' in a file's name are escaped, so no name can pass for a field. */
static bool is_guest_memory(const char *line, bool huge)
{
	static const char *const shared[] = { " file=/memfd:", " file=/dev/shm/", " file=/dev/zero",
					      "/qemu/ram/" };

	if (huge || strstr(line, " huge "))
		return huge && strstr(line, " huge ");
	for (size_t i = 0; i < ARRAY_SIZE(shared); i++) {
		if (strstr(line, shared[i]))
			return true;
	}
	return !strstr(line, " file=");
}

size_t pages_add_mapping(const char *line, const struct topology *topology, bool huge,
			 double *bytes)
{
	double page_bytes = 1024 * number_after(line, " kernelpagesize_kB=");

	if (!is_guest_memory(line, huge) || !(page_bytes > 0 && page_bytes <= SYSFS_KIB_MAX))
		return 0;
	for (const char *at = line; (at = strstr(at, " N")); at++) {
		int node = topology_index_of_id(topology, sysfs_numbered(at, " N", "="));

		if (node >= 0)
			bytes[node] += page_bytes * number_after(at, "=");
	}
	return page_bytes;
}

/* The second field is "default", "local", or a policy and its nodes, such as "bind:0-1". */
static bool has_policy(const char *line)
{
	const char *policy = line + strcspn(line, " ");

	return strncmp(policy, " default", 8) != 0 && strncmp(policy, " local", 6) != 0;
}

/* The nodes of a policy such as "bind:0" or "bind=static:0-1", unless they are all that there are.
 */
static nodemask hard_limit(const char *line, const struct topology *topology, nodemask all)
{
	nodemask nodes = 0;
	struct cpuset ids;
	char list[256];

	if (sscanf(line, "%*s bind%*[^0-9 ]%255[0-9,-]", list) != 1 ||
	    cpuset_parse(list, &ids, &(struct error){}) < 0)
		return 0;
	for (int node = 0; node < topology->node_count; node++)
		nodes |= cpuset_has(&ids, topology->nodes[node].id) ? NODE_BIT(node) : 0;
	return all & ~nodes ? nodes : 0;
}

struct page_policy pages_read_resident(FILE *numa_maps, const struct topology *topology,
				       nodemask with_memory, bool huge, double *bytes)
{
	CLEANUP(free) char *line = NULL;
	struct page_policy policy = { 0 };
	size_t size = 0;

	while (getline(&line, &size, numa_maps) > 0) {
		pages_add_mapping(line, topology, huge, bytes);
		if (is_guest_memory(line, huge) && has_policy(line)) {
			policy.present = true;
			policy.bound |= hard_limit(line, topology, with_memory);
		}
	}
	return policy;
}

void pages_read_faults(FILE *sched, const struct topology *topology, double *faults)
{
	char line[256];

	while (fgets(line, sizeof(line), sched)) {
		int node = topology_index_of_id(topology,
						sysfs_numbered(line, "numa_faults node=", " "));

		if (node >= 0)
			faults[node] += number_after(line, " task_private=") +
					number_after(line, " task_shared=");
	}
}

void pages_forget_stale_faults(const double *resident_bytes, double *faults)
{
	double all = nodes_sum(resident_bytes, ~(nodemask)0);

	for (int node = 0; node < NODES_MAX; node++) {
		if (resident_bytes[node] <= EMPTY_SHARE * all)
			faults[node] = 0;
	}
}
