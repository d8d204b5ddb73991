// SPDX-License-Identifier: BSD-2-Clause
#include "act/upcalls.h"

#include "act/fragment.h"
#include "common/log.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <vnf/hooks.h>
#include <vnf/listener.h>

#define BATCH_MAX 256

struct upcalls {
	const struct tables *tables;
	struct vnf_listener *listener;
	struct vnf_injector *injector;
	int stop_fd;
	bool running, stopped;
	pthread_t thread;
};

/* If this fails, the kernel finds the same cause when the packet is back, and counts it. */
static void schedule(struct upcalls *upcalls, const struct lb_upcall *upcall)
{
	struct lb_opening opening = upcall->opening;
	uint64_t now = lb_now_exact();

	/* A retransmission may have queued up behind the first packet. */
	if (lb_flow_find(upcalls->tables, &opening.packet.tuple, now) == LB_NO_SLOT)
		lb_flow_open(upcalls->tables, &opening, now);
}

/* The fragment may not be ours, so with no room it goes on, marked as held long enough. */
static void hold(struct upcalls *upcalls, const struct vnf_packet *packet, uint32_t holds)
{
	if (packet->deferred || upcalls->stopped)
		vnf_injector_send(upcalls->injector, packet, holds + 1);
	else if (vnf_listener_defer(upcalls->listener, packet) < 0)
		vnf_injector_send(upcalls->injector, packet, UINT16_MAX);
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

static void handle(struct upcalls *upcalls, const struct vnf_packet *packet)
{
	const struct lb_upcall *upcall = packet->cookie;

	switch (upcall->reason) {
	case LB_UPCALL_SCHEDULE:
		schedule(upcalls, upcall);
		vnf_injector_send(upcalls->injector, packet, 0);
		break;
	case LB_UPCALL_HOLD:
		hold(upcalls, packet, upcall->value);
		break;
	case LB_UPCALL_SPLIT:
		fragment_split(packet->data, packet->bytes, &upcall->opening.packet, upcall->value,
			       send_piece, &(struct pieces){ upcalls->injector, *packet });
		break;
	}
}

static void on_packets(void *upcalls, const struct vnf_packet *const *packets, size_t count)
{
	for (size_t i = 0; i < count; i++)
		handle(upcalls, packets[i]);
}

static void *serve(void *context)
{
	struct upcalls *upcalls = context;
	struct pollfd sources[] = {
		{ vnf_listener_fd(upcalls->listener), .events = POLLIN },
		{ upcalls->stop_fd, .events = POLLIN },
	};

	/* On a busy CPU, waking must not preempt whatever is about to queue the next packets. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){});
	while (!sources[1].revents) {
		poll(sources, ARRAY_SIZE(sources), -1);
		vnf_listener_dispatch(upcalls->listener, BATCH_MAX, on_packets, upcalls);
	}
	return NULL;
}

static int start(struct upcalls *upcalls, const struct datapath *datapath)
{
	sigset_t all, before;

	upcalls->tables = &datapath->tables;
	upcalls->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (upcalls->stop_fd < 0)
		return -errno;

	int result = vnf_listener_new(datapath->ring_fd, &upcalls->listener);

	result = result ?: vnf_injector_new(datapath->tap_map_fd, &upcalls->injector);
	result = result ?: vnf_listener_wake_by(upcalls->listener, upcalls->injector);
	if (result < 0)
		return result;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	result = -pthread_create(&upcalls->thread, NULL, serve, upcalls);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	upcalls->running = !result;
	return result;
}

struct upcalls *upcalls_start(const struct datapath *datapath, struct error *error)
{
	struct upcalls *upcalls = calloc(1, sizeof(*upcalls));
	int result = upcalls ? start(upcalls, datapath) : -ENOMEM;

	if (result == 0)
		return upcalls;
	error_format_errno(
		error, result,
		"cannot take packets from the datapath, which needs /dev/net/tun (\"modprobe tun\")");
	upcalls_stop(upcalls);
	return NULL;
}

void upcalls_repair(struct upcalls *upcalls, struct error *fault)
{
	int repaired = vnf_injector_repair(upcalls->injector);
	int result = repaired < 0 ? repaired
				  : vnf_listener_wake_by(upcalls->listener, upcalls->injector);

	if (result < 0)
		error_format(fault, "cannot put the tap in order: %s", vnf_strerror(result));
	else if (repaired)
		log_warning("someone removed or disabled the tap; it is back");
}

void upcalls_stop(struct upcalls *upcalls)
{
	if (!upcalls)
		return;
	if (upcalls->running) {
		eventfd_write(upcalls->stop_fd, 1);
		pthread_join(upcalls->thread, NULL);
		upcalls->tables->state->hybrid = false;
		upcalls->stopped = true;
		usleep(VNF_LISTENER_DEFER_NS / 1000); /* until all that is held falls due */
		vnf_listener_dispatch(upcalls->listener, SIZE_MAX, on_packets, upcalls);
	}
	vnf_listener_free(upcalls->listener);
	vnf_injector_free(upcalls->injector);
	close_cleanup(&upcalls->stop_fd);
	free(upcalls);
}
