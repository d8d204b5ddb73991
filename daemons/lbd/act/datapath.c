// SPDX-License-Identifier: BSD-2-Clause
#include "act/datapath.h"

#include "act/extents.h"
#include "act/flow_walk.h"
#include "common/net/coexist.h"

#include "lb.skel.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <vnf/hooks.h>

#define BUCKETS_MIN 64

#define MAPPED(field) .mapped = true, .offset = offsetof(struct tables, field)

/* The maps that pass from one lbd to the next. The others hold only what is soon found again. */
static const struct kept_map {
	const char *name;
	size_t offset; /* of the pointer or the descriptor in struct tables */
	bool mapped;
	uint32_t since; /* the layout that brought it, unless that was the first */
} kept_maps[] = {
	{ "lb_state", MAPPED(state) },
	{ "lb_buckets", MAPPED(buckets) },
	{ "lb_index", MAPPED(index) },
	{ "lb_affinity", MAPPED(affinity) },
	{ "lb_stats", MAPPED(stats) },
	{ "lb_services", MAPPED(services) },
	{ "lb_backends", MAPPED(backends) },
	{ "lb_shares", MAPPED(shares) },
	{ "lb_links", MAPPED(links) },
	{ "lb_endpoints", .offset = offsetof(struct tables, endpoints_fd) },
	{ "lb_access", .offset = offsetof(struct tables, access_fd) },
	{ "lb_maglev", .offset = offsetof(struct tables, maglev_fd) },
	{ "lb_clients", MAPPED(clients), .since = 2 },
	{ "lb_quotas", MAPPED(quotas), .since = 2 },
	{ "lb_annex", MAPPED(annex), .since = 2 },
	{ "lb_extents", .offset = offsetof(struct tables, extents_fd), .since = 2 },
	{ "lb_addresses", MAPPED(addresses), .since = 2 },
	{ "lb_ranges", .offset = offsetof(struct tables, ranges_fd), .since = 2 },
	{ "lb_tallies", .offset = offsetof(struct tables, tallies_fd), .since = 2 },
	{ "lb_log", .offset = offsetof(struct tables, log_fd), .since = 2 },
};

/* The start of struct lb_state, whose first two fields every layout has. */
struct shape {
	uint32_t magic, version;
	uint32_t bucket_count, stats_shards;
};

static struct bpf_map *map_of(const struct datapath *datapath, const struct kept_map *kept)
{
	return bpf_object__find_map_by_name(datapath->skeleton->obj, kept->name);
}

static size_t map_bytes(const struct bpf_map *map)
{
	return (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

static struct shape new_shape(uint32_t max_flows)
{
	struct shape shape = { LB_MAGIC, LB_LAYOUT_VERSION, .stats_shards = 1 };

	shape.bucket_count = MAX(howmany(max_flows, TABLES_FLOWS_PER_BUCKET), BUCKETS_MIN);
	while (shape.stats_shards < LB_STATS_SHARDS_MAX &&
	       (int)shape.stats_shards < libbpf_num_possible_cpus())
		shape.stats_shards *= 2;
	return shape;
}

static int cannot_adopt(int code, struct error *error)
{
	if (code == -EPERM)
		return error_set(
			error, code,
			"an earlier lbd left its datapath, and taking that over needs CAP_SYS_ADMIN: run as root");
	return error_errno(
		error, code,
		"cannot take over the datapath that an earlier lbd left (\"lbd detach\" removes it)");
}

static int read_shape(uint32_t program_id, struct shape *shape, struct error *error)
{
	CLEANUP(close) int fd = vnf_program_open_map(program_id, "lb_state");

	if (fd < 0)
		return cannot_adopt(fd, error);

	struct shape *mapped = mmap(NULL, sizeof(*mapped), PROT_READ, MAP_SHARED, fd, 0);

	if (mapped == MAP_FAILED)
		return cannot_adopt(-errno, error);
	*shape = *mapped;
	munmap(mapped, sizeof(*mapped));
	if (shape->magic != LB_MAGIC || shape->version > LB_LAYOUT_VERSION)
		return error_set(
			error, EPROTO,
			"the running datapath has layout version %u, and this lbd knows %d: start the lbd that left it, or end its connections with \"lbd detach\"",
			shape->version, LB_LAYOUT_VERSION);
	return 0;
}

static int adopt_maps(struct datapath *datapath, uint32_t program_id, uint32_t version,
		      struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(kept_maps) && kept_maps[i].since <= version; i++) {
		CLEANUP(close) int fd = vnf_program_open_map(program_id, kept_maps[i].name);
		int result = fd < 0 ? fd : bpf_map__reuse_fd(map_of(datapath, &kept_maps[i]), fd);

		if (result < 0)
			return cannot_adopt(result, error);
	}
	return 0;
}

static void apply_shape(struct lb_bpf *skeleton, const struct shape *shape)
{
	bpf_map__set_max_entries(skeleton->maps.lb_buckets, shape->bucket_count);
	bpf_map__set_max_entries(skeleton->maps.lb_index, 2 * shape->bucket_count);
	bpf_map__set_max_entries(skeleton->maps.lb_affinity, shape->bucket_count);
	bpf_map__set_max_entries(skeleton->maps.lb_clients, shape->bucket_count);
	bpf_map__set_max_entries(skeleton->maps.lb_stats, shape->stats_shards * LB_BACKEND_RECORDS);
	skeleton->rodata->stats_shard_mask = shape->stats_shards - 1;
	skeleton->rodata->preemptible = vnf_programs_preemptible();
	skeleton->rodata->stats_shared = skeleton->rodata->preemptible ||
					 libbpf_num_possible_cpus() > (int)shape->stats_shards;
}

static int open_tables(struct datapath *datapath, struct error *error)
{
	for (size_t i = 0; i < ARRAY_SIZE(kept_maps); i++) {
		const struct bpf_map *map = map_of(datapath, &kept_maps[i]);
		void *field = (char *)&datapath->tables + kept_maps[i].offset;

		if (!kept_maps[i].mapped) {
			*(int *)field = bpf_map__fd(map);
			continue;
		}

		void *memory = mmap(NULL, map_bytes(map), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_POPULATE, bpf_map__fd(map), 0);

		if (memory == MAP_FAILED)
			return error_errno(error, errno, "cannot map the table %s",
					   kept_maps[i].name);
		*(void **)field = memory;
	}
	return 0;
}

static int init_state(struct lb_state *state, const struct shape *shape, struct error *error)
{
	memcpy(state, shape, sizeof(*shape));
	if (getrandom(state->hash_key, sizeof(state->hash_key), 0) != sizeof(state->hash_key))
		return error_errno(error, errno, "cannot get a random key");
	return 0;
}

static int explain_load_failure(int code, uint32_t max_flows, struct error *error)
{
	if (code == -ENOMEM)
		return error_set(error, code, "no memory for %u flows: lower max_flows", max_flows);
	return error_set(error, code,
			 "cannot load the eBPF datapath, which needs Linux 6.1 or later: %s",
			 vnf_strerror(code));
}

/* No program reads this map. Being bound to one keeps it alive, and lets tcshape find it. */
static int bind_coexist_map(struct datapath *datapath, struct error *error)
{
	datapath->coexist_fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, COEXIST_MAP_NAME,
					      sizeof(uint32_t), sizeof(uint32_t), 1, NULL);

	int result = datapath->coexist_fd < 0
			     ? datapath->coexist_fd
			     : bpf_prog_bind_map(datapath->ingress_fd, datapath->coexist_fd, NULL);

	return result < 0 ? error_errno(error, result, "cannot make the map " COEXIST_MAP_NAME) : 0;
}

static int load(struct datapath *datapath, uint32_t max_flows, bool with_xdp, uint32_t earlier,
		struct error *error)
{
	struct lb_bpf *skeleton = lb_bpf__open();
	struct shape shape = new_shape(max_flows);

	datapath->coexist_fd = -1;
	datapath->adopted = earlier;
	if (!skeleton)
		return error_errno(error, errno, "cannot open the eBPF datapath");
	datapath->skeleton = skeleton;
	if (earlier && read_shape(earlier, &shape, error) < 0)
		return -EINVAL;
	apply_shape(skeleton, &shape);
	bpf_program__set_autoload(skeleton->progs.lbd_xdp, with_xdp);
	if (earlier && adopt_maps(datapath, earlier, shape.version, error) < 0)
		return -EINVAL;

	int result = vnf_skeleton_load(skeleton->skeleton);

	if (result < 0)
		return explain_load_failure(result, max_flows, error);
	datapath->ingress_fd = bpf_program__fd(skeleton->progs.lbd_ingress);
	datapath->egress_fd = bpf_program__fd(skeleton->progs.lbd_egress);
	datapath->xdp_fd = with_xdp ? bpf_program__fd(skeleton->progs.lbd_xdp) : -1;
	datapath->ring_fd = bpf_map__fd(skeleton->maps.lb_ring);
	datapath->tap_map_fd = bpf_map__fd(skeleton->maps.upcall_tap);
	result = bind_coexist_map(datapath, error) ?: open_tables(datapath, error);
	if (result < 0)
		return result;
	if (!earlier)
		return init_state(datapath->tables.state, &shape, error);
	result = extents_adopt(&datapath->tables);
	return result < 0 ? cannot_adopt(result, error) : 0;
}

struct datapath *datapath_load(uint32_t max_flows, bool with_xdp, uint32_t earlier,
			       struct error *error)
{
	CLEANUP(datapath_free) struct datapath *datapath = calloc(1, sizeof(*datapath));
	int result = datapath ? load(datapath, max_flows, with_xdp, earlier, error)
			      : error_no_memory(error);

	return result < 0 ? NULL : TAKE(datapath);
}

static bool count_established(void *context, UNUSED uint32_t number, const struct lb_flow *flow,
			      uint64_t word)
{
	const struct tables *tables = context;

	if (lb_word_state(word) >= LB_FLOW_ESTABLISHED)
		__sync_fetch_and_add(
			&tables->quotas[tables->backends[flow->backend].service].established, 1);
	return false;
}

/* Layout 2 has the arrays of layout 1 and some more, in which each service's flows are counted. */
void datapath_migrate(struct datapath *datapath)
{
	struct tables *tables = &datapath->tables;
	uint32_t cursor = 0;

	if (tables->state->version == LB_LAYOUT_VERSION)
		return;
	for (uint32_t service = 0; service < LB_SERVICE_RECORDS; service++)
		tables->quotas[service].established = 0;
	while ((cursor = flow_walk(tables, cursor, 0, count_established, tables)))
		;
	tables->state->version = LB_LAYOUT_VERSION;
}

void datapath_free(struct datapath *datapath)
{
	if (!datapath)
		return;
	extents_unmap(&datapath->tables);
	for (size_t i = 0; i < ARRAY_SIZE(kept_maps); i++) {
		void **field = (void **)((char *)&datapath->tables + kept_maps[i].offset);

		if (kept_maps[i].mapped && *field)
			munmap(*field, map_bytes(map_of(datapath, &kept_maps[i])));
	}
	close_cleanup(&datapath->coexist_fd);
	lb_bpf__destroy(datapath->skeleton);
	free(datapath);
}
