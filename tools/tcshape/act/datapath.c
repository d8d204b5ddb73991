// SPDX-License-Identifier: BSD-2-Clause
#include "act/datapath.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/random.h>
#include <vnf/hooks.h>

#include "act/format1.h"
#include "decide/limits.h"
#include "common/array.h"
#include "tcshape.skel.h"

#define MIN_CAPACITY 256
#define FLOWS_PER_CLASS 32
#define FLOWS_MAX (1U << 19)

static const char *const map_names[MAP_COUNT] = { "settings", "classes", "gates",  "exact",
						  "prefixes", "slots",	 "carried" };

/* FNV-1a of the object file. */
static uint32_t revision(void)
{
	size_t size;
	const unsigned char *bytes = tcshape_bpf__elf_bytes(&size);
	uint32_t hash = 2166136261U;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ bytes[i]) * 16777619U;
	return hash;
}

static struct datapath *datapath_new(void)
{
	struct datapath *datapath = calloc(1, sizeof(*datapath));

	if (datapath)
		memset(datapath->maps, -1, sizeof(datapath->maps));
	return datapath;
}

void datapath_free(struct datapath *datapath)
{
	if (!datapath)
		return;
	for (int map = 0; map < MAP_COUNT; map++)
		close_cleanup(&datapath->maps[map]);
	tcshape_bpf__destroy(datapath->skeleton);
	free(datapath->classes);
	plan_free(&datapath->held);
	free(datapath);
}

/* Returns the map's descriptor. */
static int open_map(uint32_t program_id, enum datapath_map map, struct bpf_map_info *info)
{
	int fd = vnf_program_open_map(program_id, map_names[map]);

	*info = (struct bpf_map_info){ 0 };
	if (fd >= 0)
		bpf_obj_get_info_by_fd(fd, info, &(uint32_t){ sizeof(*info) });
	return fd == -ENOENT ? -EPROTO : fd;
}

static uint32_t settings_id(uint32_t program_id)
{
	struct bpf_map_info info;
	CLEANUP(close) int fd = open_map(program_id, MAP_SETTINGS, &info);

	return fd < 0 ? 0 : info.id;
}

/* Reads a whole map into arrays as long as its capacity. Returns the number of entries. */
static int read_map(const struct datapath *datapath, enum datapath_map map, void *keys,
		    void *values)
{
	uint32_t count = datapath->capacity[map];
	struct shape_key position;

	if (bpf_map_lookup_batch(datapath->maps[map], NULL, &position, keys, values, &count,
				 NULL) &&
	    errno != ENOENT)
		return -errno;
	return (int)count;
}

static void *read_array(const struct datapath *datapath, enum datapath_map map, size_t value_size)
{
	CLEANUP(free) uint32_t *keys = calloc(datapath->capacity[map], sizeof(*keys));
	CLEANUP(free) void *values = calloc(datapath->capacity[map], value_size);

	return keys && values && read_map(datapath, map, keys, values) >= 0 ? TAKE(values) : NULL;
}

static struct shape_gate *read_gates_with_carried(const struct datapath *datapath)
{
	CLEANUP(free)
	struct shape_carried *carried = read_array(datapath, MAP_CARRIED, sizeof(*carried));
	struct shape_gate *gates = carried ? read_array(datapath, MAP_GATES, sizeof(*gates)) : NULL;

	for (uint32_t i = 0; gates && i < datapath->capacity[MAP_GATES]; i++) {
		gates[i].bytes += carried[i].bytes;
		gates[i].packets += carried[i].packets;
		gates[i].drops += carried[i].drops;
		gates[i].ecn_marks += carried[i].ecn_marks;
	}
	return gates;
}

struct shape_gate *datapath_read_gates(const struct datapath *datapath)
{
	if (datapath->settings.version != 1)
		return read_gates_with_carried(datapath);

	CLEANUP(free) struct format1_gate *old = read_array(datapath, MAP_GATES, sizeof(*old));
	struct shape_gate *gates =
		old ? calloc(datapath->capacity[MAP_GATES], sizeof(*gates)) : NULL;

	for (uint32_t i = 0; gates && i < datapath->capacity[MAP_GATES]; i++)
		gates[i] = (struct shape_gate){ .clock_ns = old[i].drained_ns,
						.cost = old[i].cost,
						.limit_cost = old[i].cost,
						.drops = old[i].drops };
	return gates;
}

/* Those of the first format come without their rates. */
static struct shape_class *read_classes(const struct datapath *datapath)
{
	if (datapath->settings.version != 1)
		return read_array(datapath, MAP_CLASSES, sizeof(struct shape_class));

	uint32_t count = datapath->capacity[MAP_CLASSES];
	CLEANUP(free) struct format1_class *old = read_array(datapath, MAP_CLASSES, sizeof(*old));
	struct shape_class *classes = old ? calloc(count, sizeof(*classes)) : NULL;

	for (uint32_t id = 0; classes && id < count; id++) {
		classes[id].limit[SHAPE_EGRESS].cost = old[id].limit[SHAPE_EGRESS][0];
		classes[id].naming = old[id].naming;
		memcpy(classes[id].name, old[id].name, SHAPE_NAME_SIZE);
	}
	return classes;
}

static int open_maps(struct datapath *datapath, uint32_t program_id)
{
	struct shape_settings *settings = &datapath->settings;
	struct bpf_map_info info;

	for (int map = 0; map < (settings->version == 1 ? MAP_SLOTS : MAP_COUNT); map++) {
		datapath->maps[map] = open_map(program_id, map, &info);
		datapath->capacity[map] = info.max_entries;
		if (datapath->maps[map] < 0)
			return datapath->maps[map];
		if (map != MAP_SETTINGS)
			continue;
		/* A later format is told apart by its version, which must first be read safely. */
		if (info.value_size != sizeof(*settings))
			return -EPROTO;
		if (bpf_map_lookup_elem(datapath->maps[map], &(uint32_t){ 0 }, settings))
			return -errno;
	}
	if (!datapath->skeleton && settings->version != SHAPE_VERSION && settings->version != 1)
		return -EPROTO;
	datapath->classes = read_classes(datapath);
	return datapath->classes ? 0 : error_negative(errno);
}

static int read_matches(struct datapath *datapath, enum datapath_map map)
{
	CLEANUP(free) struct shape_key *keys = calloc(datapath->capacity[map], sizeof(*keys));
	CLEANUP(free) uint32_t *ids = calloc(datapath->capacity[map], sizeof(*ids));
	struct plan *held = &datapath->held;
	int count = keys && ids ? read_map(datapath, map, keys, ids) : -ENOMEM;

	for (int i = 0; i < count; i++)
		held->matches[held->match_count++] = (struct match){ keys[i], ids[i], NULL };
	return MIN(count, 0);
}

static int read_plan(struct datapath *datapath)
{
	const uint32_t *capacity = datapath->capacity;
	struct plan *held = &datapath->held;

	*held = (struct plan){
		.classes = calloc(capacity[MAP_CLASSES], sizeof(*held->classes)),
		.class_slots = SHAPE_CLASS_FIRST_PEER,
		.matches =
			calloc(capacity[MAP_EXACT] + capacity[MAP_PREFIXES], sizeof(struct match)),
		.mark_mask = datapath->settings.mark_mask,
		.flags = datapath->settings.flags,
	};
	if (!held->classes || !held->matches)
		return -ENOMEM;
	for (uint32_t id = 0; id < capacity[MAP_CLASSES]; id++) {
		const struct shape_class *stored = &datapath->classes[id];

		if (stored->naming == SHAPE_UNNAMED && !stored->limit[SHAPE_EGRESS].cost)
			continue;
		held->classes[id] = (struct plan_class){ .used = true,
							 .id.naming = stored->naming,
							 .terms = stored->terms };
		memcpy(held->classes[id].id.text, stored->name, sizeof(stored->name) - 1);
		held->class_slots = id + 1;
	}

	int status = read_matches(datapath, MAP_EXACT) ?: read_matches(datapath, MAP_PREFIXES);

	plan_index(held);
	return status;
}

int datapath_adopt(const struct filters *filters, struct datapath **datapath, struct error *error)
{
	const uint32_t *ids = filters->program_ids, id = ids[FILTER_INGRESS] ?: ids[FILTER_EGRESS];

	if (!id)
		return 0;

	CLEANUP(datapath_free) struct datapath *found = datapath_new();
	int status = found ? open_maps(found, id) ?: read_plan(found) : -ENOMEM;

	if (status == -EPROTO)
		return error_set(
			error, EPROTO,
			"its limits are in the format of a newer tcshape: use that one, or run `tcshape reset`");
	if (status)
		return error_errno(error, status, "cannot read the eBPF maps");
	found->whole = filters->count == FILTER_COUNT && !filters->misplaced &&
		       settings_id(ids[FILTER_EGRESS]) == settings_id(ids[FILTER_INGRESS]);
	*datapath = TAKE(found);
	return 0;
}

static uint32_t roomy(size_t needed)
{
	uint32_t capacity = MIN_CAPACITY;

	while (capacity < needed + needed / 4)
		capacity *= 2;
	return capacity;
}

static int load(struct datapath *datapath, const struct link *link, const struct link *helpers,
		const struct plan *plan, const struct datapath *old)
{
	struct tcshape_bpf *skeleton = datapath->skeleton = tcshape_bpf__open();
	uint32_t classes = roomy(plan->class_slots), keys = roomy(plan->match_count);
	uint32_t flows = MIN(classes * FLOWS_PER_CLASS, FLOWS_MAX);
	struct bpf_prog_info ingress = { 0 };
	uint64_t seed;

	if (!skeleton)
		return -ENOMEM;
	if (getrandom(&seed, sizeof(seed), 0) < 0)
		return -errno;
	skeleton->rodata->has_ethernet = link_has_ethernet(link);
	skeleton->rodata->own_ifindex = link->ifindex;
	skeleton->rodata->wait_ifindex = helpers[HELPER_WAIT].ifindex;
	skeleton->rodata->return_ifindex = helpers[HELPER_RETURN].ifindex;
	skeleton->rodata->flow_mask = flows - 1;
	skeleton->rodata->flow_seed = seed;
	if (old && old->maps[MAP_SLOTS] >= 0 &&
	    bpf_map__reuse_fd(skeleton->maps.slots, old->maps[MAP_SLOTS]))
		return -errno;
	bpf_map__set_max_entries(skeleton->maps.flows, flows);
	bpf_map__set_max_entries(skeleton->maps.classes, classes);
	bpf_map__set_max_entries(skeleton->maps.gates, classes * SHAPE_DIRECTIONS);
	bpf_map__set_max_entries(skeleton->maps.carried, classes * SHAPE_DIRECTIONS);
	bpf_map__set_max_entries(skeleton->maps.exact, keys);
	bpf_map__set_max_entries(skeleton->maps.prefixes, keys);

	int status = vnf_skeleton_load(skeleton->skeleton), *programs = datapath->programs;

	if (status)
		return status;
	programs[FILTER_EGRESS] = bpf_program__fd(skeleton->progs.tcshape_egress);
	programs[FILTER_INGRESS] = bpf_program__fd(skeleton->progs.tcshape_ingress);
	programs[FILTER_WAIT] = bpf_program__fd(skeleton->progs.tcshape_wait);
	programs[FILTER_RETURN] = bpf_program__fd(skeleton->progs.tcshape_return);
	programs[FILTER_RETURN_SPLIT] = programs[FILTER_RETURN];
	for (enum filter filter = FILTER_INGRESS; filter <= FILTER_EGRESS; filter++)
		if (bpf_prog_bind_map(programs[filter], bpf_map__fd(skeleton->maps.carried), NULL))
			return -errno;
	return bpf_obj_get_info_by_fd(programs[FILTER_INGRESS], &ingress,
				      &(uint32_t){ sizeof(ingress) })
		       ?: open_maps(datapath, ingress.id);
}

struct datapath *datapath_load(const struct link *link, const struct link helpers[HELPER_COUNT],
			       const struct plan *plan, const struct datapath *old,
			       struct error *error)
{
	CLEANUP(datapath_free) struct datapath *datapath = datapath_new();
	int status = datapath ? load(datapath, link, helpers, plan, old) : -ENOMEM;

	if (status)
		return error_null(error, "cannot load the eBPF programs, which need Linux 6.1: %s",
				  vnf_strerror(status));
	return TAKE(datapath);
}

static size_t count_new_keys(const struct datapath *datapath, const struct plan *plan)
{
	size_t count = 0;

	for (size_t i = 0; i < plan->match_count; i++)
		count += !plan_find(&datapath->held, &plan->matches[i].key);
	return count;
}

bool datapath_serves(const struct datapath *datapath, const struct plan *plan,
		     const struct link helpers[HELPER_COUNT])
{
	/* New keys go in before old ones go out. Early Linux 6.1 updates no key of a full trie. */
	return datapath && datapath->whole && datapath->settings.revision == revision() &&
	       datapath->settings.ifb_index == (uint32_t)helpers[HELPER_IFB].ifindex &&
	       !datapath->settings.mark_mask == !plan->mark_mask && /* which decides its place */
	       plan->class_slots <= datapath->capacity[MAP_CLASSES] &&
	       datapath->held.match_count + count_new_keys(datapath, plan) <
		       datapath->capacity[MAP_EXACT];
}

static bool holds_settings(const struct datapath *datapath, const struct plan *plan)
{
	return datapath->settings.version && datapath->settings.mark_mask == plan->mark_mask &&
	       memcmp(&datapath->settings.flags, &plan->flags, sizeof(plan->flags)) == 0;
}

bool datapath_holds(const struct datapath *datapath, const struct plan *plan)
{
	uint32_t count = datapath->capacity[MAP_CLASSES];
	CLEANUP(free) struct shape_class *classes = limits_encode(plan, count);

	if (!classes || memcmp(classes, datapath->classes, count * sizeof(*classes)) != 0)
		return false;
	for (size_t i = 0; i < plan->match_count; i++)
		if (plan_find(&datapath->held, &plan->matches[i].key) != plan->matches[i].class_id)
			return false;
	return holds_settings(datapath, plan) && datapath->held.match_count == plan->match_count;
}

static int clear_gates(const struct datapath *datapath, uint32_t id)
{
	static const struct shape_carried none;
	static const struct shape_gate idle;

	for (uint32_t direction = 0; direction < SHAPE_DIRECTIONS; direction++) {
		uint32_t index = id * SHAPE_DIRECTIONS + direction;

		if (bpf_map_update_elem(datapath->maps[MAP_GATES], &index, &idle, 0) ||
		    bpf_map_update_elem(datapath->maps[MAP_CARRIED], &index, &none, 0))
			return -errno;
	}
	return 0;
}

/* Writes the classes that the plan uses, or else clears those that it does not. */
static int write_classes(const struct datapath *datapath, const struct plan *plan,
			 const struct shape_class *classes, bool used)
{
	for (uint32_t id = 0; id < datapath->capacity[MAP_CLASSES]; id++) {
		if (plan_class(plan, id)->used != used ||
		    memcmp(&classes[id], &datapath->classes[id], sizeof(*classes)) == 0)
			continue;
		if (bpf_map_update_elem(datapath->maps[MAP_CLASSES], &id, &classes[id], 0) ||
		    (!used && clear_gates(datapath, id)))
			return -errno;
	}
	return 0;
}

static int map_of_key(const struct datapath *datapath, const struct shape_key *key)
{
	return datapath->maps[match_is_prefix(key) ? MAP_PREFIXES : MAP_EXACT];
}

static int write_matches(const struct datapath *datapath, const struct plan *plan)
{
	ARRAY_FOREACH(match, plan->matches, plan->match_count) {
		if (plan_find(&datapath->held, &match->key) != match->class_id &&
		    bpf_map_update_elem(map_of_key(datapath, &match->key), &match->key,
					&match->class_id, 0))
			return -errno;
	}
	for (size_t i = 0; i < datapath->held.match_count; i++) {
		const struct shape_key *key = &datapath->held.matches[i].key;

		if (!plan_find(plan, key) && bpf_map_delete_elem(map_of_key(datapath, key), key))
			return -errno;
	}
	return 0;
}

int datapath_write(struct datapath *datapath, const struct plan *plan,
		   const struct link helpers[HELPER_COUNT])
{
	const struct shape_settings settings = { SHAPE_VERSION, revision(),
						 helpers[HELPER_IFB].ifindex, plan->mark_mask,
						 plan->flags };
	CLEANUP(free)
	struct shape_class *classes = limits_encode(plan, datapath->capacity[MAP_CLASSES]);
	int status = classes ? write_classes(datapath, plan, classes, true) : -ENOMEM;

	status = status ?: write_matches(datapath, plan);
	status = status ?: write_classes(datapath, plan, classes, false);
	if (status || holds_settings(datapath, plan))
		return status;
	return bpf_map_update_elem(datapath->maps[MAP_SETTINGS], &(uint32_t){ 0 }, &settings, 0);
}

int datapath_inherit_backlog(const struct datapath *heir, const struct shape_gate *gates,
			     const struct plan *present, const struct plan *plan)
{
	for (uint32_t i = 0; i < present->class_slots * SHAPE_DIRECTIONS; i++) {
		struct shape_gate gate = gates[i];

		gate.bytes = gate.packets = gate.drops = gate.ecn_marks = 0;
		/* The flows' clocks are not carried over. This has them start from the class's. */
		gate.busy_ns = 0;
		if (gate.clock_ns && plan_class(plan, i / SHAPE_DIRECTIONS)->used &&
		    bpf_map_update_elem(heir->maps[MAP_GATES], &i, &gate, 0))
			return -errno;
	}
	return 0;
}

/* A counter never falls, although a later reading of the first format lacks the IFB's. */
int datapath_inherit_counters(const struct datapath *heir, const struct shape_gate *gates,
			      const struct plan *present, const struct plan *plan)
{
	CLEANUP(free) struct shape_carried *had = read_array(heir, MAP_CARRIED, sizeof(*had));

	if (!had)
		return error_negative(errno);
	for (uint32_t i = 0; i < present->class_slots * SHAPE_DIRECTIONS; i++) {
		if (!plan_class(plan, i / SHAPE_DIRECTIONS)->used)
			continue;

		const struct shape_carried carried = { MAX(had[i].bytes, gates[i].bytes),
						       MAX(had[i].packets, gates[i].packets),
						       MAX(had[i].drops, gates[i].drops),
						       MAX(had[i].ecn_marks, gates[i].ecn_marks) };

		if (memcmp(&carried, &had[i], sizeof(carried)) != 0 &&
		    bpf_map_update_elem(heir->maps[MAP_CARRIED], &i, &carried, 0))
			return -errno;
	}
	return 0;
}
