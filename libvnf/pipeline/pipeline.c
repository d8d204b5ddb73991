// SPDX-License-Identifier: BSD-2-Clause
/* A pipeline's life, its queues and its totals. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/options.h"
#include "bpf/suite.h"
#include "pipeline/internal.h"
#include "pipeline.skel.h"

/* Each takes a bucket of 16 bytes, whether or not any rule edits. */
#define MAX_EDITS (1u << 18)

static int complete_options(struct vnf_pipeline_options *options)
{
	options->max_flows = options->max_flows ?: 65536;
	options->queues = options->queues ?: 1;
	options->ring_bytes = options->ring_bytes ?: 4 << 20;
	options->tcp_copies = options->tcp_copies ?: 32;
	options->udp_copies = options->udp_copies ?: 32;
	options->priority = options->priority ?: SUITE_PRIORITY_PIPELINE;
	if (options->miss > VNF_MISS_LISTEN || options->flags & ~PIPELINE_ALL_FLAGS ||
	    options->reserved)
		return -ENOTSUP;
	if (options->max_flows > VNF_PIPELINE_MAX_FLOWS ||
	    options->queues > VNF_PIPELINE_MAX_QUEUES || options->priority > UINT16_MAX)
		return -EINVAL;
	return 0;
}

static int make_ring(uint32_t bytes)
{
	return bpf_map_create(BPF_MAP_TYPE_RINGBUF, "vnf_ring", 0, 0, bytes, NULL);
}

static int load(struct vnf_pipeline *pipeline)
{
	const struct vnf_pipeline_options *options = &pipeline->options;
	struct pipeline_settings settings = {
		.miss = options->miss,
		.flags = options->flags,
		.queues = options->queues,
		.tcp_copies = options->tcp_copies,
		.udp_copies = options->udp_copies,
	};
	struct pipeline_bpf *bpf;
	int model_fd, err;

	if (getrandom(&settings.tag_seed, sizeof(settings.tag_seed), 0) < 0)
		return -errno;
	bpf = pipeline->bpf = pipeline_bpf__open();
	if (!bpf)
		return -errno;
	bpf->rodata->settings = settings;
	model_fd = make_ring(sysconf(_SC_PAGESIZE));
	if (model_fd < 0)
		return model_fd;
	bpf_map__set_max_entries(bpf->maps.vnf_flows, options->max_flows);
	bpf_map__set_max_entries(bpf->maps.vnf_edits,
				 options->max_flows < MAX_EDITS ? options->max_flows : MAX_EDITS);
	bpf_map__set_inner_map_fd(bpf->maps.vnf_rings, model_fd);
	err = vnf_skeleton_load(bpf->skeleton) ?: vnf_hooks_new(&pipeline->hooks);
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
	pipeline->set_rule_fd = bpf_program__fd(bpf->progs.vnf_set_rule);
	pipeline->flows_fd = bpf_map__fd(bpf->maps.vnf_flows);
	pipeline->edits_fd = bpf_map__fd(bpf->maps.vnf_edits);
	pipeline->stats_fd = bpf_map__fd(bpf->maps.vnf_stats);
}

static int add_queue(struct vnf_pipeline *pipeline, uint32_t queue)
{
	int rings_fd = bpf_map__fd(pipeline->bpf->maps.vnf_rings);
	int ring_fd = make_ring(pipeline->options.ring_bytes);
	int err;

	if (ring_fd < 0)
		return ring_fd;
	err = bpf_map_update_elem(rings_fd, &queue, &ring_fd, BPF_ANY)
		      ?: vnf_listener_new(ring_fd, &pipeline->listeners[queue]);
	close(ring_fd);
	return err;
}

static int set_up(struct vnf_pipeline *pipeline, const struct vnf_pipeline_options *options)
{
	int err = sized_read(&pipeline->options, sizeof(pipeline->options), options,
			     SIZE_THROUGH(struct vnf_pipeline_options, reserved));

	err = err ?: complete_options(&pipeline->options) ?: load(pipeline);
	for (uint32_t queue = 0; queue < pipeline->options.queues && !err; queue++)
		err = add_queue(pipeline, queue);
	if (err)
		return err;
	note_descriptors(pipeline);
	if (pipeline->options.miss != VNF_MISS_LISTEN)
		return 0;
	return vnf_injector_new(bpf_map__fd(pipeline->bpf->maps.upcall_tap), &pipeline->injector);
}

int vnf_pipeline_new(const struct vnf_pipeline_options *options, struct vnf_pipeline **out)
{
	struct vnf_pipeline *pipeline = calloc(1, sizeof(*pipeline));
	int err = pipeline ? set_up(pipeline, options) : -ENOMEM;

	if (err)
		vnf_pipeline_free(pipeline);
	else
		*out = pipeline;
	return err;
}

void vnf_pipeline_free(struct vnf_pipeline *pipeline)
{
	if (!pipeline)
		return;
	pipeline_detach_all(pipeline);
	for (size_t queue = 0; queue < VNF_PIPELINE_MAX_QUEUES; queue++)
		vnf_listener_free(pipeline->listeners[queue]);
	vnf_injector_free(pipeline->injector);
	pipeline_bpf__destroy(pipeline->bpf);
	free(pipeline);
}

int vnf_pipeline_fd(const struct vnf_pipeline *pipeline, uint32_t queue)
{
	if (queue >= pipeline->options.queues)
		return -EINVAL;
	return vnf_listener_fd(pipeline->listeners[queue]);
}

struct delivery {
	vnf_event_fn *fn;
	void *context;
};

static void deliver(void *context, const struct vnf_packet *const *packets, size_t count)
{
	const struct delivery *delivery = context;

	for (size_t i = 0; i < count; i++) {
		const struct pipeline_note *note = packets[i]->cookie;
		struct vnf_flow flow;
		struct vnf_event event = {
			.key = pipeline_public_key(&note->key, note->side),
			.flow_id = note->flow_id,
			.type = note->event,
			.hook = note->hook,
			.reply = note->reply,
		};

		if (note->event == PIPELINE_ENDED) {
			flow = pipeline_public_flow(&note->key, (const void *)packets[i]->data);
			event.flow = &flow;
			event.flow_id = flow.id;
		} else {
			event.packet = packets[i];
		}
		delivery->fn(delivery->context, &event);
	}
}

size_t vnf_pipeline_dispatch(struct vnf_pipeline *pipeline, uint32_t queue, size_t budget,
			     vnf_event_fn *fn, void *context)
{
	if (queue >= pipeline->options.queues)
		return 0;
	return vnf_listener_dispatch(pipeline->listeners[queue], budget, deliver,
				     &(struct delivery){ fn, context });
}

int vnf_pipeline_reinject(struct vnf_pipeline *pipeline, const struct vnf_event *event)
{
	if (event->type != VNF_EVENT_HANDED || !pipeline->injector)
		return -EINVAL;
	/* The cookie says whether a flow has counted the packet already. */
	return vnf_injector_send(pipeline->injector, event->packet, event->flow_id != 0);
}

int vnf_pipeline_reinject_edited(struct vnf_pipeline *pipeline, const struct vnf_event *event,
				 uint8_t *data, size_t bytes)
{
	if (event->type != VNF_EVENT_HANDED || !pipeline->injector)
		return -EINVAL;
	return vnf_injector_send_edited(pipeline->injector, event->packet, data, bytes,
					event->flow_id != 0);
}

int vnf_pipeline_get_stats(const struct vnf_pipeline *pipeline, struct vnf_pipeline_stats *out)
{
	struct vnf_pipeline_stats sum = { .size = sizeof(sum) };
	int cpus = libbpf_num_possible_cpus();
	struct pipeline_stats *each = cpus > 0 ? calloc(cpus, sizeof(*each)) : NULL;
	uint32_t zero = 0;
	int err = each ? bpf_map_lookup_elem(pipeline->stats_fd, &zero, each) : -ENOMEM;

	for (int cpu = 0; cpu < cpus && !err; cpu++) {
		sum.packets += each[cpu].packets;
		sum.bytes += each[cpu].bytes;
		sum.not_ip += each[cpu].not_ip;
		sum.malformed += each[cpu].malformed;
		sum.fragments += each[cpu].fragments;
		sum.cloned += each[cpu].cloned;
		sum.handed += each[cpu].handed;
		sum.lost += each[cpu].lost;
		sum.refused += each[cpu].refused;
		sum.overflow += each[cpu].overflow;
		sum.dropped += each[cpu].dropped;
	}
	free(each);
	return err
		       ?: sized_write(out, &sum, sizeof(sum),
				      SIZE_THROUGH(struct vnf_pipeline_stats, dropped));
}
