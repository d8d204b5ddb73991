// SPDX-License-Identifier: BSD-2-Clause
#include "act/worker.h"

#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>

#include <vnf/bpf/upcall_record.h>

#include "act/label.h"
#include "common/config/units.h"

#define BUDGET 256
#define WALK_BUDGET 128
#define FIRST_INHERITED 4096 /* so that a few flows are all there when dpid is ready */
#define ROUND_NS NS_PER_S
/* Flows refreshed in a round, and how many more for each new one, so that expiry keeps up. */
#define ROUND_FLOWS 50000
#define ROUND_FLOWS_PER_NEW 2
/* Waking costs more than inspecting a packet, so copies gather for this long after each batch. */
#define GATHER_US 2000

struct worker {
	pthread_mutex_t lock;
	/* A mutex is not fair: whoever is busy would take it again at once, for ever. */
	pthread_mutex_t turnstile;
	pthread_t thread;
	int stop_fd;
	_Atomic bool running;
	_Atomic bool detaching;

	struct vnf_pipeline *pipeline;
	uint32_t queue;
	struct tracker_kernel kernel;
	struct tracker *tracker;
	struct output *output;
	struct decoder tunnel_decoder;
	bool holding;

	uint64_t round_ns, round_flows;
	size_t left_to_age;
	struct inheritance inheritance;
	_Atomic bool inheriting;
	uint8_t *copy; /* room for a packet */
};

/* This fails only for a flow that has ended. */
static void enforce(void *context, const struct flow *flow, const struct vnf_action *action)
{
	const struct worker *worker = context;
	struct vnf_action own = *action;

	own.flow_id = flow->kernel_id;
	vnf_pipeline_set(worker->pipeline, &flow->key, &own);
}

static bool read_flow(void *context, const struct flow *flow, struct vnf_flow *state)
{
	const struct worker *worker = context;

	return vnf_pipeline_get(worker->pipeline, &flow->key, state) == 0 &&
	       state->id == flow->kernel_id;
}

static bool remove_flow(void *context, const struct flow *flow, struct vnf_flow *state)
{
	const struct worker *worker = context;

	/* The whole table goes with the process. */
	if (worker->detaching && !worker->running)
		return read_flow(context, flow, state);
	return vnf_pipeline_remove(worker->pipeline, &flow->key, state) == 0 &&
	       state->id == flow->kernel_id;
}

static void save(void *context, const struct flow *flow)
{
	const struct worker *worker = context;
	uint8_t label[VNF_PIPELINE_MAX_LABEL_BYTES];

	vnf_pipeline_set_label(worker->pipeline, &flow->key, flow->kernel_id, label,
			       label_write(flow, worker->output->names, label));
}

static void restore(void *context, struct flow *flow)
{
	const struct worker *worker = context;
	uint8_t label[VNF_PIPELINE_MAX_LABEL_BYTES];
	int bytes = vnf_pipeline_get_label(worker->pipeline, &flow->key, flow->kernel_id, label,
					   sizeof(label));

	if (bytes > 0)
		label_read(flow, worker->output->names, label, bytes);
}

/* `key` travels as the flow's first packet did. Gives NULL for a flow that a newer has replaced. */
static struct flow *flow_for(struct worker *worker, const struct vnf_flow_key *key, uint64_t id)
{
	struct flow *flow = tracker_find(worker->tracker, key);

	if (flow && flow->kernel_id >= id)
		return flow->kernel_id == id ? flow : NULL;
	if (flow)
		tracker_end(worker->tracker, flow, FLOW_CLOSED, NULL);
	return tracker_begin(worker->tracker, key, id, id);
}

static uint32_t wire_bytes(const struct vnf_packet *packet)
{
	return packet->bytes + (packet->vlan_tpid ? 4 : 0);
}

static void send_on(struct worker *worker, const struct vnf_event *event,
		    const struct arrival *arrival)
{
	const struct vnf_packet *packet = event->packet;

	if (arrival->refusal) {
		/* Without the filters, nothing in the kernel would drop it. */
		if (!worker->detaching)
			vnf_pipeline_refuse(worker->pipeline, event, arrival->refusal);
	} else if (arrival->edited) {
		memcpy(worker->copy, packet->data, packet->l3_offset);
		vnf_pipeline_reinject_edited(worker->pipeline, event, worker->copy, packet->bytes);
	} else {
		vnf_pipeline_reinject(worker->pipeline, event);
	}
}

static void on_copy(struct worker *worker, const struct vnf_event *event)
{
	const struct vnf_packet *packet = event->packet;
	struct vnf_flow_key key = flow_key_turned(&event->key, event->reply);
	struct flow *flow = flow_for(worker, &key, event->flow_id);
	bool held = event->type == VNF_EVENT_HANDED;
	struct arrival arrival = {
		.ip = packet->data + packet->l3_offset,
		.bytes = packet->bytes - packet->l3_offset,
		.time_ns = packet->time_ns,
		.frame_bytes = wire_bytes(packet),
		.segment_bytes = packet->gso_size,
		.reply = event->reply,
		.dropped = event->dropped,
		.copy = held ? worker->copy + packet->l3_offset : NULL,
	};

	if (flow) {
		flow->ifindex = flow->ifindex ?: packet->ifindex;
		tracker_take(worker->tracker, flow, &arrival);
		if (flow->enforced & VNF_ACTION_DROP)
			arrival.refusal = flow->enforced & VNF_ACTION_REJECT ?: VNF_ACTION_DROP;
	} else if (config_is_strict(tracker_get_config(worker->tracker))) {
		arrival.refusal = VNF_ACTION_DROP;
	}
	if (held)
		send_on(worker, event, &arrival);
}

static void on_tunnel(struct worker *worker, const struct vnf_event *event)
{
	const struct vnf_packet *packet = event->packet;
	struct decoded inner;
	struct flow *flow;

	if (decode_frame(&worker->tunnel_decoder, packet->data + packet->l3_offset,
			 packet->bytes - packet->l3_offset, event->key.vlan, &inner) != DECODE_FLOW)
		return;
	/* Keeps it apart from a flow of the kernel's with the same addresses. */
	inner.key.reserved = 1;
	flow = tracker_packet(worker->tracker, &inner, wire_bytes(packet), packet->time_ns);
	if (flow && !flow->ifindex)
		flow->ifindex = packet->ifindex;
}

static void on_ended(struct worker *worker, const struct vnf_flow *state)
{
	struct flow *flow = flow_for(worker, &state->key, state->id);

	if (flow)
		tracker_end(worker->tracker, flow, FLOW_CLOSED, state);
}

static void on_event(void *context, const struct vnf_event *event)
{
	struct worker *worker = context;

	if (event->type == VNF_EVENT_ENDED)
		on_ended(worker, event->flow);
	else if (event->type == VNF_EVENT_TUNNEL)
		on_tunnel(worker, event);
	else
		on_copy(worker, event);
}

static void age(struct worker *worker, uint64_t now_ns)
{
	const struct tracker_stats *stats = tracker_get_stats(worker->tracker);
	size_t budget;

	if (now_ns - worker->round_ns >= ROUND_NS) {
		worker->left_to_age = MIN(
			stats->active_flows,
			ROUND_FLOWS + ROUND_FLOWS_PER_NEW * (stats->flows - worker->round_flows));
		worker->round_ns = now_ns;
		worker->round_flows = stats->flows;
	}
	budget = MIN(worker->left_to_age, BUDGET);
	worker->left_to_age -= budget;
	tracker_age(worker->tracker, now_ns, budget);
}

static void adopt(struct worker *worker, const struct inherited *flow)
{
	struct vnf_flow state = { .size = sizeof(state) };

	/* The worker may have ended it since the caller looked. */
	if (!tracker_find(worker->tracker, &flow->key) &&
	    vnf_pipeline_get(worker->pipeline, &flow->key, &state) == 0 && state.id == flow->id &&
	    !tracker_begin(worker->tracker, &flow->key, flow->id, flow->id))
		vnf_pipeline_remove(worker->pipeline, &flow->key, NULL);
}

static void adopt_inherited(struct worker *worker, size_t budget)
{
	struct inheritance *left = &worker->inheritance;

	for (; left->count && budget; budget--)
		adopt(worker, &left->flows[--left->count]);
	worker->inheriting = left->count;
	if (!left->count)
		free(TAKE(left->flows));
}

static void rest(struct worker *worker, bool had_events)
{
	struct pollfd fds[] = {
		{ .fd = vnf_pipeline_fd(worker->pipeline, worker->queue), .events = POLLIN },
		{ .fd = worker->stop_fd, .events = POLLIN },
	};
	int64_t left_ns = worker->round_ns + ROUND_NS - units_now_ns();

	output_flush(worker->output);
	if (had_events && !worker->holding)
		usleep(GATHER_US);
	else
		poll(fds, ARRAY_SIZE(fds), MAX(left_ns, 0) / NS_PER_MS + 1);
}

static void *run(void *context)
{
	struct worker *worker = context;

	while (worker->running) {
		size_t events;

		worker_lock(worker);
		worker->holding = config_holds(tracker_get_config(worker->tracker));
		events = vnf_pipeline_dispatch(worker->pipeline, worker->queue, BUDGET, on_event,
					       worker);
		age(worker, units_now_ns());
		adopt_inherited(worker, WALK_BUDGET);
		worker_unlock(worker);
		if (events < BUDGET && !worker->left_to_age && !worker->inheriting)
			rest(worker, events);
	}
	return NULL;
}

struct tracker *worker_lock(struct worker *worker)
{
	pthread_mutex_lock(&worker->turnstile);
	pthread_mutex_lock(&worker->lock);
	pthread_mutex_unlock(&worker->turnstile);
	return worker->tracker;
}

void worker_unlock(struct worker *worker)
{
	pthread_mutex_unlock(&worker->lock);
}

void worker_walk(struct worker *worker, tracker_flow_fn *fn, void *context)
{
	tracker_start_walk(worker_lock(worker));
	while (tracker_step_walk(worker->tracker, WALK_BUDGET, fn, context)) {
		worker_unlock(worker);
		worker_lock(worker);
	}
	worker_unlock(worker);
}

void worker_rejudge(struct worker *worker)
{
	worker_walk(worker, tracker_rejudge, worker->tracker);
}

struct worker *worker_start(struct vnf_pipeline *pipeline, uint32_t queue,
			    const struct tracker_setup *setup, struct error *error)
{
	struct worker *worker = error_calloc(sizeof(*worker), error);
	struct tracker_setup with_kernel = *setup;

	if (!worker)
		return NULL;
	*worker = (struct worker){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.turnstile = PTHREAD_MUTEX_INITIALIZER,
		.copy = malloc(UPCALL_MAX_PACKET),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
		.running = true,
		.pipeline = pipeline,
		.queue = queue,
		.kernel = { enforce, read_flow, remove_flow, save, restore, worker },
		.output = setup->output,
		.tunnel_decoder = { DLT_RAW, setup->config->ignore_vlan, true },
	};
	with_kernel.kernel = &worker->kernel;
	if (worker->copy && worker->stop_fd >= 0 &&
	    (worker->tracker = tracker_new(&with_kernel, error)) &&
	    (errno = pthread_create(&worker->thread, NULL, run, worker)) == 0) {
		pthread_setname_np(worker->thread, "dpid-worker");
		return worker;
	}
	error_format_errno(error, errno, "cannot start a worker");
	worker->running = false;
	worker_free(worker);
	return NULL;
}

static void join(struct worker *worker)
{
	if (!worker->running)
		return;
	worker->running = false;
	eventfd_write(worker->stop_fd, 1);
	pthread_join(worker->thread, NULL);
}

void worker_expect_detach(struct worker *worker)
{
	worker->detaching = true;
}

void worker_leave(struct worker *worker)
{
	join(worker);
	tracker_leave(worker->tracker);
}

void worker_drain(struct worker *worker)
{
	/* More than a ring holds, yet an end even if the filters could not be removed. */
	const size_t budget = 1 << 23;

	join(worker);
	vnf_pipeline_dispatch(worker->pipeline, worker->queue, budget, on_event, worker);
}

void worker_stop(struct worker *worker)
{
	tracker_end_all(worker->tracker);
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;
	join(worker);
	tracker_free(worker->tracker);
	close_cleanup(&worker->stop_fd);
	free(worker->copy);
	free(worker->inheritance.flows);
	free(worker);
}

void worker_adopt(struct worker *worker, const struct vnf_flow *flow)
{
	worker_lock(worker);
	adopt(worker, &(struct inherited){ flow->key, flow->id });
	worker_unlock(worker);
}

void worker_inherit(struct worker *worker, struct inheritance *inheritance)
{
	worker_lock(worker);
	worker->inheritance = *inheritance;
	*inheritance = (struct inheritance){ 0 };
	adopt_inherited(worker, FIRST_INHERITED);
	worker_unlock(worker);
}

bool worker_is_inheriting(const struct worker *worker)
{
	return worker->inheriting;
}
