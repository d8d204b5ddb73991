// SPDX-License-Identifier: BSD-2-Clause
#include "act/upcalls.h"

#include "act/fragment.h"
#include "pipeline/attach.h"
#include "pipeline/injector.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <vnf/listener.h>

#define BATCH_MAX 256
#define HOLD_NS (10 * NS_PER_MS)
#define HELD_MAX_BYTES (4 << 20)

struct held {
	STAILQ_ENTRY(held) link;
	uint64_t due_ns;
	uint32_t holds;
	struct vnf_packet packet;
	uint8_t data[];
};

struct errands {
	const struct tables *tables;
	struct vnf_listener *listener;
	struct vnf_injector *injector;
	STAILQ_HEAD(, held) held;
	size_t held_bytes;
	int stop_fd;
	bool running;
	pthread_t thread;
};

/* If this fails, the kernel finds the same cause when the packet is back, and counts it. */
static void schedule(struct errands *errands, const struct lb_question *question)
{
	const struct tables *tables = errands->tables;

	/* A retransmission may have queued up behind the first packet. */
	if (lb_flow_find(tables, &question->packet.tuple, lb_now_exact()) == LB_NO_SLOT &&
	    lb_flow_open(tables, question->value, &question->packet, false) >= 0)
		__sync_fetch_and_add(&tables->state->scheduled_by_user, 1);
}

static bool hold(struct errands *errands, const struct vnf_packet *packet, uint32_t holds)
{
	struct held *held =
		errands->held_bytes < HELD_MAX_BYTES ? malloc(sizeof(*held) + packet->bytes) : NULL;

	if (!held)
		return false;
	*held = (struct held){ .due_ns = units_now_ns() + HOLD_NS,
			       .holds = holds + 1,
			       .packet = *packet };
	held->packet.data = memcpy(held->data, packet->data, packet->bytes);
	errands->held_bytes += sizeof(*held) + packet->bytes;
	STAILQ_INSERT_TAIL(&errands->held, held, link);
	return true;
}

static void release_held(struct errands *errands, uint64_t now_ns)
{
	for (struct held *held; (held = STAILQ_FIRST(&errands->held)) && held->due_ns <= now_ns;) {
		STAILQ_REMOVE_HEAD(&errands->held, link);
		errands->held_bytes -= sizeof(*held) + held->packet.bytes;
		vnf_injector_send(errands->injector, &held->packet, held->holds);
		free(held);
	}
}

struct pieces {
	struct vnf_injector *injector;
	struct vnf_packet packet;
};

static void send_piece(void *context, const uint8_t *frame, size_t bytes)
{
	struct pieces *pieces = context;

	pieces->packet.data = frame;
	pieces->packet.bytes = bytes;
	pieces->packet.l4_offset = 0; /* its checksum is finished */
	vnf_injector_send(pieces->injector, &pieces->packet, 0);
}

static void run_errand(struct errands *errands, const struct vnf_packet *packet)
{
	const struct lb_question *question = packet->cookie;

	switch (question->errand) {
	case LB_ERRAND_SCHEDULE:
		schedule(errands, question);
		vnf_injector_send(errands->injector, packet, 0);
		break;
	case LB_ERRAND_HOLD:
		/*
		 * It may not be ours, so with no room it goes on, marked as held for long enough.
		 */
		if (!hold(errands, packet, question->value))
			vnf_injector_send(errands->injector, packet, UINT16_MAX);
		break;
	case LB_ERRAND_SPLIT:
		fragment_split(packet->data, packet->bytes, &question->packet, question->value,
			       send_piece, &(struct pieces){ errands->injector, *packet });
		break;
	}
}

static void on_packets(void *errands, const struct vnf_packet *const *packets, size_t count)
{
	for (size_t i = 0; i < count; i++)
		run_errand(errands, packets[i]);
}

static void *serve(void *context)
{
	struct errands *errands = context;
	struct pollfd sources[] = {
		{ vnf_listener_fd(errands->listener), .events = POLLIN },
		{ errands->stop_fd, .events = POLLIN },
	};

	/* On a busy CPU, waking must not preempt whatever is about to queue the next packets. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
	while (!sources[1].revents) {
		poll(sources, ARRAY_SIZE(sources),
		     errands->held_bytes ? (int)(HOLD_NS / NS_PER_MS) : -1);
		vnf_listener_dispatch(errands->listener, BATCH_MAX, on_packets, errands);
		if (errands->held_bytes)
			release_held(errands, units_now_ns());
	}
	return NULL;
}

static int start(struct errands *errands, const struct datapath *datapath)
{
	sigset_t all, before;

	errands->tables = &datapath->tables;
	STAILQ_INIT(&errands->held);
	errands->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (errands->stop_fd < 0)
		return -errno;

	int result = vnf_listener_new(datapath->ring_fd, &errands->listener);

	result = result ?: vnf_injector_new(datapath->tap_map_fd, &errands->injector);
	result = result ?: vnf_listener_wake_by(errands->listener, errands->injector);
	if (result < 0)
		return result;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	result = -pthread_create(&errands->thread, NULL, serve, errands);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errands->running = !result;
	return result;
}

struct errands *errands_start(const struct datapath *datapath, struct error *error)
{
	struct errands *errands = calloc(1, sizeof(*errands));
	int result = errands ? start(errands, datapath) : -ENOMEM;

	if (result == 0)
		return errands;
	error_format_errno(
		error, result,
		"cannot take packets from the datapath, which needs /dev/net/tun (\"modprobe tun\")");
	errands_stop(errands);
	return NULL;
}

int errands_repair(struct errands *errands, struct error *error)
{
	int repaired = injector_repair(errands->injector);
	int result = repaired < 0 ? repaired : listener_watch_tap(errands->listener);

	if (result < 0)
		return error_set(error, result, "cannot put the tap in order: %s",
				 attach_strerror(result));
	return repaired;
}

void errands_stop(struct errands *errands)
{
	if (!errands)
		return;
	if (errands->running) {
		eventfd_write(errands->stop_fd, 1);
		pthread_join(errands->thread, NULL);
		errands->tables->state->hybrid = false;
		vnf_listener_dispatch(errands->listener, SIZE_MAX, on_packets, errands);
		release_held(errands, UINT64_MAX);
	}
	vnf_listener_free(errands->listener);
	vnf_injector_free(errands->injector);
	close_cleanup(&errands->stop_fd);
	free(errands);
}
