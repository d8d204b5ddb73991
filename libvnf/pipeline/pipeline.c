// SPDX-License-Identifier: BSD-2-Clause
/* A pipeline's life, its queues and its totals. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <vnf/kernel.h>

#include "base/options.h"
#include "bpf/suite.h"
#include "pipeline/internal.h"
#include "pipeline.skel.h"

#define ALL_FLAGS 0x3ffu
/* Each takes a bucket of 16 bytes, whether or not any rule edits. */
#define MAX_EDITS (1u << 18)
#define LABEL_PARTS_PER_FLOW 2
#define SUSPECT_EVENTS 32 /* as many as a listener takes at once */

static int complete_options(struct vnf_pipeline_options *options)
{
	options->max_flows = options->max_flows ?: 65536;
	options->queues = options->queues ?: 1;
	options->ring_bytes = options->ring_bytes ?: 4 << 20;
	options->tcp_copies = options->tcp_copies ?: 32;
	options->udp_copies = options->udp_copies ?: 32;
	options->priority = options->priority ?: SUITE_PRIORITY_PIPELINE;
	if (options->miss > VNF_MISS_LISTEN || options->flags & ~ALL_FLAGS || options->reserved)
		return -ENOTSUP;
	if (options->max_flows > VNF_PIPELINE_MAX_FLOWS ||
	    options->max_wildcards > VNF_PIPELINE_MAX_WILDCARDS ||
	    options->queues > VNF_PIPELINE_MAX_QUEUES || options->priority > UINT16_MAX)
		return -EINVAL;
	return 0;
}

/* XDP can neither tag a packet nor hold one for the listener to judge. */
bool pipeline_allows_xdp(const struct vnf_pipeline_options *options)
{
	return options->miss != VNF_MISS_LISTEN && !(options->flags & VNF_PIPELINE_COUNT_ONCE);
}

static int make_ring(uint32_t bytes)
{
	return bpf_map_create(BPF_MAP_TYPE_RINGBUF, "vnf_ring", 0, 0, bytes, NULL);
}

static bool fits(int map_fd, const struct bpf_map *map)
{
	return pipeline_map_entries(map_fd) == bpf_map__max_entries(map);
}

static bool can_share(const struct pipeline_bpf *bpf, const struct flow_table_fds *fds)
{
	return fits(fds->far, bpf->maps.vnf_flows) && fits(fds->label_parts, bpf->maps.vnf_labels);
}

static int share(struct pipeline_bpf *bpf, const struct predecessor *earlier)
{
	const struct flow_table_fds *fds = &earlier->table;

	return bpf_map__reuse_fd(bpf->maps.vnf_near, fds->near)
		       ?: bpf_map__reuse_fd(bpf->maps.vnf_flows, fds->far)
		       ?: bpf_map__reuse_fd(bpf->maps.vnf_near_labels, fds->near_labels)
		       ?: bpf_map__reuse_fd(bpf->maps.vnf_labels, fds->label_parts)
		       ?: bpf_map__reuse_fd(bpf->maps.vnf_edits, earlier->edits_fd);
}

static void copy_entry(void *map, const void *key, const void *value)
{
	bpf_map_update_elem(bpf_map__fd(map), key, value, BPF_ANY);
}

static int copy_tables(struct vnf_pipeline *pipeline, const struct predecessor *earlier)
{
	struct flow_table from = { 0 };
	int err =
		flow_table_map(&from, &earlier->table) ?: flow_table_copy(&pipeline->table, &from);

	flow_table_unmap(&from);
	return err
		       ?: batch_walk(earlier->edits_fd, sizeof(struct packet_tuple),
				     sizeof(struct pipeline_edit), copy_entry,
				     pipeline->bpf->maps.vnf_edits);
}

static int map_table(struct vnf_pipeline *pipeline)
{
	const struct pipeline_bpf *bpf = pipeline->bpf;

	return flow_table_map(&pipeline->table,
			      &(struct flow_table_fds){ bpf_map__fd(bpf->maps.vnf_near),
							bpf_map__fd(bpf->maps.vnf_flows),
							bpf_map__fd(bpf->maps.vnf_near_labels),
							bpf_map__fd(bpf->maps.vnf_labels) });
}

/* Tables of the same size are shared, so that no packet is missed. Any others are copied. */
static int load_tables(struct vnf_pipeline *pipeline, const struct predecessor *earlier)
{
	struct pipeline_bpf *bpf = pipeline->bpf;
	bool shares = earlier && can_share(bpf, &earlier->table);
	int err = shares ? share(bpf, earlier) : 0;

	err = err ?: vnf_skeleton_load(bpf->skeleton) ?: map_table(pipeline);
	return err || !earlier || shares ? err : copy_tables(pipeline, earlier);
}

/* A process that never gets as far as to dispatch must not renew the patience. */
static void start_globals(struct pipeline_globals *globals,
			  const struct pipeline_settings *settings,
			  const struct predecessor *earlier)
{
	uint64_t served_ns = earlier ? earlier->globals.queues[0].served_ns : vnf_now_ns();

	globals->layout = PIPELINE_LAYOUT;
	globals->tag_seed = settings->tag_seed;
	globals->queue_count = settings->queues;
	globals->marked_bits = earlier ? earlier->globals.marked_bits : 0;
	for (uint32_t queue = 0; queue < settings->queues; queue++)
		globals->queues[queue].served_ns = served_ns;
}

static int bind_to_programs(const struct pipeline_bpf *bpf, const struct bpf_map *map)
{
	struct bpf_program *program;
	int err = 0;

	bpf_object__for_each_program(program, bpf->obj)
	{
		if (!err && bpf_program__autoload(program))
			err = bpf_prog_bind_map(bpf_program__fd(program), bpf_map__fd(map), NULL);
	}
	return err;
}

static void size_maps(const struct pipeline_bpf *bpf, const struct vnf_pipeline_options *options)
{
	bool labels = options->flags & VNF_PIPELINE_LABELS;

	bpf_map__set_max_entries(bpf->maps.vnf_flows, options->max_flows);
	bpf_map__set_max_entries(bpf->maps.vnf_edits,
				 options->max_flows < MAX_EDITS ? options->max_flows : MAX_EDITS);
	bpf_map__set_max_entries(bpf->maps.vnf_near_labels, labels ? NEAR_SLOTS : 1);
	bpf_map__set_max_entries(bpf->maps.vnf_labels,
				 labels ? LABEL_PARTS_PER_FLOW * options->max_flows : 1);
	bpf_map__set_max_entries(bpf->maps.vnf_wildcards, 2 * options->max_wildcards + 1);
	bpf_map__set_max_entries(bpf->maps.vnf_prefixes, 2 * options->max_wildcards + 1);
}

static int load(struct vnf_pipeline *pipeline, const struct predecessor *earlier)
{
	const struct vnf_pipeline_options *options = &pipeline->options;
	struct pipeline_settings settings = {
		.miss = options->miss,
		.flags = options->flags,
		.queues = options->queues,
		.tcp_copies = options->tcp_copies,
		.udp_copies = options->udp_copies,
		.max_flows = options->max_flows,
		.max_wildcards = options->max_wildcards,
		.preemptible = vnf_programs_preemptible(),
	};
	struct pipeline_bpf *bpf;
	int model_fd, err;

	if (earlier)
		settings.tag_seed = earlier->globals.tag_seed;
	else if (getrandom(&settings.tag_seed, sizeof(settings.tag_seed), 0) < 0)
		return -errno;
	bpf = pipeline->bpf = pipeline_bpf__open();
	if (!bpf)
		return -errno;
	bpf->rodata->settings = settings;
	start_globals(&bpf->bss->globals, &settings, earlier);
	model_fd = make_ring(sysconf(_SC_PAGESIZE));
	if (model_fd < 0)
		return model_fd;
	size_maps(bpf, options);
	/* Verifying them would take a quarter of the time to start. */
	bpf_program__set_autoload(bpf->progs.vnf_xdp, pipeline_allows_xdp(options));
	bpf_program__set_autoload(bpf->progs.vnf_after_xdp, pipeline_allows_xdp(options));
	bpf_map__set_inner_map_fd(bpf->maps.vnf_rings, model_fd);
	err = load_tables(pipeline, earlier) ?: bind_to_programs(bpf, bpf->maps.vnf_near_labels) ?: bind_to_programs(bpf, bpf->maps.vnf_labels) ?: vnf_hooks_new(&pipeline->hooks);
	close(model_fd);
	return err;
}

static void note_descriptors(struct vnf_pipeline *pipeline)
{
	const struct pipeline_bpf *bpf = pipeline->bpf;

	pipeline->ethernet.ingress = bpf_program__fd(bpf->progs.vnf_ingress);
	pipeline->ethernet.egress = bpf_program__fd(bpf->progs.vnf_egress);
	pipeline->bare_ip.ingress = bpf_program__fd(bpf->progs.vnf_ingress_ip);
	pipeline->bare_ip.egress = bpf_program__fd(bpf->progs.vnf_egress_ip);
	pipeline->xdp_fd = bpf_program__fd(bpf->progs.vnf_xdp);
	pipeline->after_xdp_fd = bpf_program__fd(bpf->progs.vnf_after_xdp);
	pipeline->set_rule_fd = bpf_program__fd(bpf->progs.vnf_set_rule);
	pipeline->edits_fd = bpf_map__fd(bpf->maps.vnf_edits);
	pipeline->features_fd = bpf_map__fd(bpf->maps.vnf_features);
	pipeline->wildcards_fd = bpf_map__fd(bpf->maps.vnf_wildcards);
	pipeline->prefixes_fd = bpf_map__fd(bpf->maps.vnf_prefixes);
	pipeline->rings_fd = bpf_map__fd(bpf->maps.vnf_rings);
	pipeline->globals = &bpf->bss->globals;
}

static int inherit_ring(const struct vnf_pipeline_options *options, uint32_t queue,
			const struct predecessor *earlier)
{
	uint32_t id;
	int fd;

	if (!earlier || earlier->globals.queue_count != options->queues ||
	    bpf_map_lookup_elem(earlier->rings_fd, &queue, &id))
		return -ENOENT;
	fd = bpf_map_get_fd_by_id(id);
	if (fd < 0 || pipeline_map_entries(fd) == options->ring_bytes)
		return fd;
	close(fd);
	return -ENOENT;
}

static void ignore(void *context, const struct vnf_packet *const *packets, size_t count)
{
	(void)context, (void)packets, (void)count;
}

static int add_queue(struct vnf_pipeline *pipeline, uint32_t queue,
		     const struct predecessor *earlier)
{
	int ring_fd = inherit_ring(&pipeline->options, queue, earlier);
	int err;

	if (ring_fd < 0)
		ring_fd = make_ring(pipeline->options.ring_bytes);
	if (ring_fd < 0)
		return ring_fd;
	err = bpf_map_update_elem(pipeline->rings_fd, &queue, &ring_fd, BPF_ANY)
		      ?: vnf_listener_new(ring_fd, &pipeline->listeners[queue]);
	/* The packet that killed the last process would kill this one too. */
	if (!err && earlier && earlier->globals.queues[queue].dispatching)
		vnf_listener_dispatch(pipeline->listeners[queue], SUSPECT_EVENTS, ignore, NULL);
	if (queue)
		close(ring_fd);
	else
		pipeline->first_ring_fd = ring_fd;
	return err;
}

static int set_up(struct vnf_pipeline *pipeline, const struct vnf_pipeline_options *options,
		  const struct predecessor *earlier)
{
	int err = sized_read(&pipeline->options, sizeof(pipeline->options), options,
			     SIZE_THROUGH(struct vnf_pipeline_options, reserved));

	pipeline->first_ring_fd = -1;
	err = err ?: complete_options(&pipeline->options) ?: load(pipeline, earlier);
	if (!err)
		note_descriptors(pipeline);
	for (uint32_t queue = 0; queue < pipeline->options.queues && !err; queue++)
		err = add_queue(pipeline, queue, earlier);
	if (err || pipeline->options.miss != VNF_MISS_LISTEN)
		return err;
	return vnf_injector_new(bpf_map__fd(pipeline->bpf->maps.upcall_tap), &pipeline->injector);
}

int pipeline_make(const struct vnf_pipeline_options *options, const struct predecessor *earlier,
		  struct vnf_pipeline **out)
{
	struct vnf_pipeline *pipeline = calloc(1, sizeof(*pipeline));
	int err = pipeline ? set_up(pipeline, options, earlier) : -ENOMEM;

	if (err)
		vnf_pipeline_free(pipeline);
	else
		*out = pipeline;
	return err;
}

int vnf_pipeline_new(const struct vnf_pipeline_options *options, struct vnf_pipeline **out)
{
	return pipeline_make(options, NULL, out);
}

int vnf_pipeline_set_hold(struct vnf_pipeline *pipeline, uint32_t hold)
{
	if (hold > VNF_HOLD_ALWAYS || pipeline->options.miss != VNF_MISS_LISTEN)
		return -EINVAL;
	__atomic_store_n(&pipeline->globals->hold, hold, __ATOMIC_SEQ_CST);
	return 0;
}

void vnf_pipeline_free(struct vnf_pipeline *pipeline)
{
	if (!pipeline)
		return;
	pipeline_detach_all(pipeline);
	for (size_t queue = 0; queue < VNF_PIPELINE_MAX_QUEUES; queue++)
		vnf_listener_free(pipeline->listeners[queue]);
	vnf_injector_free(pipeline->injector);
	if (pipeline->first_ring_fd >= 0)
		close(pipeline->first_ring_fd);
	flow_table_unmap(&pipeline->table);
	pipeline_bpf__destroy(pipeline->bpf);
	free(pipeline->filed);
	free(pipeline);
}

int vnf_pipeline_fd(const struct vnf_pipeline *pipeline, uint32_t queue)
{
	if (queue >= pipeline->options.queues)
		return -EINVAL;
	return vnf_listener_fd(pipeline->listeners[queue]);
}

struct delivery {
	const struct vnf_pipeline *pipeline;
	struct vnf_injector *injector;
	struct vnf_listener *listener;
	vnf_event_fn *fn;
	void *context;
	size_t events;
};

/* Its first fragment has often just gone back, so its first try comes at once. */
static void retry_fragment(const struct delivery *delivery, const struct vnf_packet *packet)
{
	const struct pipeline_note *note = packet->cookie;

	if (!note->waited || packet->deferred)
		vnf_injector_send(delivery->injector, packet, PIPELINE_WAITED);
	else if (vnf_listener_defer(delivery->listener, packet)) /* it cannot wait any longer */
		vnf_injector_send(delivery->injector, packet, PIPELINE_UNCOUNTED);
}

static void deliver(void *context, const struct vnf_packet *const *packets, size_t count)
{
	struct delivery *delivery = context;

	for (size_t i = 0; i < count; i++) {
		const struct pipeline_note *note = packets[i]->cookie;
		struct vnf_flow flow;
		struct vnf_event event = {
			.key = pipeline_public_key(&note->key, note->side),
			.flow_id = note->flow_id,
			.type = note->event,
			.hook = note->hook,
			.reply = note->reply,
			.dropped = note->dropped && note->event == VNF_EVENT_CLONED,
		};

		if ((note->event == VNF_EVENT_HANDED || note->event == PIPELINE_EARLY) &&
		    packets[i]->time_ns < delivery->pipeline->stale_ns)
			continue;
		if (note->event == PIPELINE_EARLY) {
			retry_fragment(delivery, packets[i]);
			continue;
		}
		if (note->event == VNF_EVENT_ENDED) {
			flow = pipeline_public_flow(delivery->pipeline, &note->key,
						    (const void *)packets[i]->data);
			event.flow = &flow;
			event.flow_id = flow.id;
		} else {
			event.packet = packets[i];
		}
		delivery->fn(delivery->context, &event);
		delivery->events++;
	}
}

size_t vnf_pipeline_dispatch(struct vnf_pipeline *pipeline, uint32_t queue, size_t budget,
			     vnf_event_fn *fn, void *context)
{
	if (queue >= pipeline->options.queues)
		return 0;

	struct delivery delivery = {
		pipeline, pipeline->injector, pipeline->listeners[queue], fn, context, 0
	};
	struct pipeline_queue *state = &pipeline->globals->queues[queue];

	__atomic_store_n(&state->served_ns, vnf_now_ns(), __ATOMIC_RELAXED);
	state->dispatching = true;
	vnf_listener_dispatch(delivery.listener, budget, deliver, &delivery);
	state->dispatching = false;
	return delivery.events;
}

static enum pipeline_return cookie_of(const struct vnf_event *event)
{
	return event->flow_id ? PIPELINE_COUNTED : PIPELINE_UNCOUNTED;
}

int vnf_pipeline_reinject(struct vnf_pipeline *pipeline, const struct vnf_event *event)
{
	if (event->type != VNF_EVENT_HANDED || !pipeline->injector)
		return -EINVAL;
	return vnf_injector_send(pipeline->injector, event->packet, cookie_of(event));
}

int vnf_pipeline_reinject_edited(struct vnf_pipeline *pipeline, const struct vnf_event *event,
				 uint8_t *data, size_t bytes)
{
	if (event->type != VNF_EVENT_HANDED || !pipeline->injector)
		return -EINVAL;
	return vnf_injector_send_edited(pipeline->injector, event->packet, data, bytes,
					cookie_of(event));
}

int vnf_pipeline_refuse(struct vnf_pipeline *pipeline, const struct vnf_event *event,
			uint32_t action)
{
	if (event->type != VNF_EVENT_HANDED || !pipeline->injector ||
	    (action != VNF_ACTION_DROP && action != VNF_ACTION_REJECT))
		return -EINVAL;
	return vnf_injector_send(
		pipeline->injector, event->packet,
		cookie_of(event) | (action == VNF_ACTION_DROP ? PIPELINE_DROP : PIPELINE_REJECT));
}

int vnf_pipeline_get_stats(const struct vnf_pipeline *pipeline, struct vnf_pipeline_stats *out)
{
	/* All fields are 64 bits wide, and all but `size` are counters. */
	uint64_t sum[sizeof(*out) / sizeof(uint64_t)] = { 0 };
	size_t fields = sizeof(sum) / sizeof(*sum);
	int cpus = libbpf_num_possible_cpus();
	uint64_t *each = cpus > 0 ? calloc(cpus, sizeof(sum)) : NULL;
	int err = each ? bpf_map_lookup_elem(bpf_map__fd(pipeline->bpf->maps.vnf_stats),
					     &(uint32_t){ 0 }, each)
		       : -ENOMEM;

	for (size_t i = 0; !err && i < cpus * fields; i++)
		sum[i % fields] += each[i];
	free(each);
	return err
		       ?: sized_write(out, sum, sizeof(sum),
				      SIZE_THROUGH(struct vnf_pipeline_stats, dropped));
}
