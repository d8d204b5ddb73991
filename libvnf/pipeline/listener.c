// SPDX-License-Identifier: BSD-2-Clause
/*
 * libbpf's reader gives each record back to the kernel as its callback returns. This one holds a
 * whole batch in place, so it maps the ring itself.
 */
#include <vnf/listener.h>

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/queue.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include <vnf/bpf/upcall_record.h>
#include <vnf/kernel.h>

#include "pipeline/internal.h"

_Static_assert(+VNF_CHECKSUM_VERIFIED == +UPCALL_CHECKSUM_VERIFIED, "records are copied");

#define BATCH 32
#define MAX_DEFERRED_BYTES (4 << 20)
/* Each is retried many times, so small ones must not wait in numbers that swamp the listener. */
#define LEAST_CHARGE_BYTES 8192

struct deferred {
	STAILQ_ENTRY(deferred) link;
	uint64_t due_ns;
	size_t bytes;
	struct vnf_packet packet;
	uint8_t copy[]; /* the cookie, and then the data */
};

struct vnf_listener {
	int fd;
	int tap_fd;   /* the injector's, or -1 */
	int timer_fd; /* for the first of the deferred */
	int epoll_fd; /* of those three */
	STAILQ_HEAD(, deferred) deferred;
	size_t deferred_bytes;
	size_t page_bytes;
	size_t ring_bytes;
	unsigned long *consumer;
	unsigned long *producer; /* a page, followed by the data twice over */
};

static size_t producer_bytes(const struct vnf_listener *listener)
{
	return listener->page_bytes + 2 * listener->ring_bytes;
}

static int watch(const struct vnf_listener *listener, int operation, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(listener->epoll_fd, operation, fd, &event) ? -errno : 0;
}

static int make_epoll(struct vnf_listener *listener)
{
	listener->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	listener->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (listener->epoll_fd < 0 || listener->timer_fd < 0)
		return -errno;
	return watch(listener, EPOLL_CTL_ADD, listener->fd)
		       ?: watch(listener, EPOLL_CTL_ADD, listener->timer_fd);
}

static int map_ring(struct vnf_listener *listener, int ring_fd)
{
	listener->fd = fcntl(ring_fd, F_DUPFD_CLOEXEC, 0);
	if (listener->fd < 0)
		return -errno;
	listener->consumer =
		mmap(NULL, listener->page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring_fd, 0);
	if (listener->consumer == MAP_FAILED)
		return -errno;
	listener->producer = mmap(NULL, producer_bytes(listener), PROT_READ, MAP_SHARED, ring_fd,
				  listener->page_bytes);
	return listener->producer == MAP_FAILED ? -errno : 0;
}

int vnf_listener_new(int ring_fd, struct vnf_listener **out)
{
	struct bpf_map_info info = { 0 };
	uint32_t info_bytes = sizeof(info);
	struct vnf_listener *listener;
	int err = bpf_obj_get_info_by_fd(ring_fd, &info, &info_bytes);

	if (err)
		return err;
	if (info.type != BPF_MAP_TYPE_RINGBUF)
		return -EINVAL;
	listener = malloc(sizeof(*listener));
	if (!listener)
		return -ENOMEM;
	*listener = (struct vnf_listener){
		.tap_fd = -1,
		.timer_fd = -1,
		.epoll_fd = -1,
		.deferred = STAILQ_HEAD_INITIALIZER(listener->deferred),
		.page_bytes = sysconf(_SC_PAGESIZE),
		.ring_bytes = info.max_entries,
		.consumer = MAP_FAILED,
		.producer = MAP_FAILED,
	};
	err = map_ring(listener, ring_fd) ?: make_epoll(listener);
	if (err) {
		vnf_listener_free(listener);
		return err;
	}
	*out = listener;
	return 0;
}

void vnf_listener_free(struct vnf_listener *listener)
{
	if (!listener)
		return;
	if (listener->producer != MAP_FAILED)
		munmap(listener->producer, producer_bytes(listener));
	if (listener->consumer != MAP_FAILED)
		munmap(listener->consumer, listener->page_bytes);
	if (listener->fd >= 0)
		close(listener->fd);
	if (listener->epoll_fd >= 0)
		close(listener->epoll_fd);
	if (listener->timer_fd >= 0)
		close(listener->timer_fd);
	for (struct deferred *first; (first = STAILQ_FIRST(&listener->deferred)); free(first))
		STAILQ_REMOVE_HEAD(&listener->deferred, link);
	free(listener);
}

int vnf_listener_fd(const struct vnf_listener *listener)
{
	return listener->epoll_fd;
}

int vnf_listener_wake_by(struct vnf_listener *listener, const struct vnf_injector *injector)
{
	int tap_fd = injector_tap_fd(injector), err;

	if (listener->tap_fd < 0)
		listener->tap_fd = tap_fd;
	err = tap_fd == listener->tap_fd ? watch(listener, EPOLL_CTL_ADD, tap_fd) : -EALREADY;
	return err == -EEXIST ? 0 : err;
}

/* Reading any part of a frame takes it off the tap. */
static void answer_knock(struct vnf_listener *listener)
{
	char start[16];

	/* A tap that someone has deleted would be readable for ever. */
	if (read(listener->tap_fd, start, sizeof(start)) < 0 && errno == EBADFD)
		watch(listener, EPOLL_CTL_DEL, listener->tap_fd);
}

static bool decode(const struct upcall_record *record, size_t bytes, struct vnf_packet *packet)
{
	size_t lead;

	if (bytes < sizeof(*record) || record->version != UPCALL_VERSION)
		return false;
	lead = sizeof(*record) + ((record->cookie_bytes + 7u) & ~7u);
	*packet = (struct vnf_packet){
		.data = (const uint8_t *)record + lead,
		.cookie = record + 1,
		.time_ns = record->time_ns,
		.bytes = record->packet_bytes,
		.cookie_bytes = record->cookie_bytes,
		.ifindex = record->ifindex,
		.mark = record->mark,
		.l3_offset = record->l3_offset,
		.l4_offset = record->l4_offset,
		.ethertype = ntohs(record->protocol),
		.gso_size = record->gso_size,
		.vlan_tpid = ntohs(record->vlan_proto),
		.vlan_tci = record->vlan_tci,
		.ip_proto = record->ip_proto,
		.checksum = record->checksum,
		.checksum_level = record->checksum_level,
	};
	return lead + record->packet_bytes <= bytes;
}

/* Decodes up to `max` finished records from *position on, and moves it past them. */
static size_t gather(const struct vnf_listener *listener, unsigned long *position,
		     struct vnf_packet *packets, size_t max)
{
	const uint8_t *data = (const uint8_t *)listener->producer + listener->page_bytes;
	unsigned long end = __atomic_load_n(listener->producer, __ATOMIC_ACQUIRE);
	size_t count = 0;

	while (*position != end && count < max) {
		const uint8_t *at = data + (*position & (listener->ring_bytes - 1));
		uint32_t word = __atomic_load_n((const uint32_t *)at, __ATOMIC_ACQUIRE);
		uint32_t bytes = word & ~BPF_RINGBUF_DISCARD_BIT;

		if (word & BPF_RINGBUF_BUSY_BIT)
			break;
		__builtin_prefetch(at + 128); /* the packet's headers, for the callback */
		if (!(word & BPF_RINGBUF_DISCARD_BIT))
			count += decode((const void *)(at + BPF_RINGBUF_HDR_SZ), bytes,
					&packets[count]);
		*position += (BPF_RINGBUF_HDR_SZ + bytes + 7) & ~7u;
	}
	return count;
}

/* Setting the timer also clears its readiness. 0 stops it. */
static void set_timer(const struct vnf_listener *listener, long delay_ns)
{
	timerfd_settime(listener->timer_fd, 0, &(struct itimerspec){ .it_value.tv_nsec = delay_ns },
			NULL);
}

int vnf_listener_defer(struct vnf_listener *listener, const struct vnf_packet *packet)
{
	size_t bytes = sizeof(struct deferred) + packet->cookie_bytes + packet->bytes;
	struct deferred *last =
		listener->deferred_bytes < MAX_DEFERRED_BYTES ? malloc(bytes) : NULL;

	if (!last)
		return -ENOBUFS;
	*last = (struct deferred){ .due_ns = vnf_now_ns() + VNF_LISTENER_DEFER_NS,
				   .bytes = bytes > LEAST_CHARGE_BYTES ? bytes : LEAST_CHARGE_BYTES,
				   .packet = *packet };
	last->packet.cookie = memcpy(last->copy, packet->cookie, packet->cookie_bytes);
	last->packet.data = memcpy(last->copy + packet->cookie_bytes, packet->data, packet->bytes);
	last->packet.deferred = true;
	if (STAILQ_EMPTY(&listener->deferred))
		set_timer(listener, VNF_LISTENER_DEFER_NS);
	STAILQ_INSERT_TAIL(&listener->deferred, last, link);
	listener->deferred_bytes += last->bytes;
	return 0;
}

static size_t dispatch_deferred(struct vnf_listener *listener, size_t budget, vnf_listener_fn *fn,
				void *context)
{
	uint64_t now_ns = vnf_now_ns();
	struct deferred *first;
	size_t done = 0;

	for (; (first = STAILQ_FIRST(&listener->deferred)) && first->due_ns <= now_ns &&
	       done < budget;
	     done++) {
		STAILQ_REMOVE_HEAD(&listener->deferred, link);
		listener->deferred_bytes -= first->bytes;
		fn(context, &(const struct vnf_packet *){ &first->packet }, 1);
		free(first);
	}
	set_timer(listener, !first ? 0 : first->due_ns > now_ns ? first->due_ns - now_ns : 1);
	return done;
}

size_t vnf_listener_dispatch(struct vnf_listener *listener, size_t budget, vnf_listener_fn *fn,
			     void *context)
{
	struct vnf_packet packets[BATCH];
	const struct vnf_packet *batch[BATCH];
	unsigned long position = *listener->consumer;
	size_t done = 0;

	if (listener->tap_fd >= 0)
		answer_knock(listener);
	if (listener->deferred_bytes)
		done = dispatch_deferred(listener, budget, fn, context);
	while (done < budget) {
		unsigned long start = position;
		size_t count = gather(listener, &position, packets,
				      budget - done < BATCH ? budget - done : BATCH);

		if (position == start)
			break;
		for (size_t i = 0; i < count; i++)
			batch[i] = &packets[i];
		if (count)
			fn(context, batch, count);
		/* A full barrier: the kernel wakes us only if it sees that we have caught up. */
		__atomic_store_n(listener->consumer, position, __ATOMIC_SEQ_CST);
		done += count;
	}
	/* Nobody knocks for what is left, so have epoll look at the ring again. */
	if (done == budget && listener->tap_fd >= 0)
		watch(listener, EPOLL_CTL_MOD, listener->fd);
	return done;
}
