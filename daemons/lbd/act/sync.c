// SPDX-License-Identifier: BSD-2-Clause
#include "act/sync.h"

#include "act/sync_link.h"
#include "common/log.h"

#include "lb.skel.h"

/* The first event goes at once. Those that follow wait this long, and share messages. */
#define BATCH_US 5000
#define TICK_US 100000
#define BATCH_EVENTS 16384
#define BATCH_MESSAGES 256
#define JOIN_ALONE_NS (500 * NS_PER_MS) /* with no answer by then, there is no other lbd */
#define JOIN_MAX_NS (60 * NS_PER_S)
#define WARNINGS_NS (60 * NS_PER_S)

struct sync {
	struct sync_status status;
	struct sync_exchange exchange;
	struct sync_link link;
	struct registry *registry;
	struct datapath *datapath;
	struct ring_buffer *ring;
	struct event *on_ring, *on_link, *on_batch, *on_tick;
	uint64_t started_ns; /* when the event loop first let us speak, or 0 */
	uint64_t checked_ns, now_ns;
	uint64_t overflows_seen;
	uint64_t carried_ns; /* when the datapath last reported a flow */
	uint64_t ipvs_heard_ns;
	unsigned int batched;

	/* As last logged. */
	bool peer_heard[SYNC_BALANCERS_MAX], said_alone;
	struct error said_error;
	uint64_t said_refused[SYNC_RESULTS], said_versions, warned_ns;

	uint8_t message[UINT16_MAX];
};

static void send_message(void *context, const void *message, size_t bytes)
{
	struct sync *sync = context;
	ssize_t sent = sync_link_send(&sync->link, message, bytes);

	sync->status.send_failures += sent < 0;
	if (sent >= 0)
		*sync->status.error.text = 0;
	else if (sync->link.fd >= 0)
		error_format_errno(&sync->status.error, (int)sent, "cannot send on %s",
				   sync->status.interface);
}

static int take_event(void *context, void *event, UNUSED size_t bytes)
{
	struct sync *sync = context;

	sync_exchange_report(&sync->exchange, event, sync->now_ns);
	sync->carried_ns = sync->now_ns;
	return ++sync->batched < BATCH_EVENTS ? 0 : -EAGAIN;
}

/* Returns whether there may be more to do. */
static bool pump(struct sync *sync)
{
	uint64_t overflows = LB_READ(sync->datapath->skeleton->bss->lb_sync_overflows);

	sync->now_ns = vnf_now_ns();
	sync->started_ns = sync->started_ns ?: sync->now_ns;
	sync->batched = 0;
	ring_buffer__consume(sync->ring);
	if (overflows != sync->overflows_seen)
		sync_exchange_skip(&sync->exchange);
	sync->status.overflows += overflows - sync->overflows_seen;
	sync->overflows_seen = overflows;
	sync_exchange_step(&sync->exchange, sync->now_ns);
	return sync->batched || sync_exchange_is_busy(&sync->exchange);
}

static void begin_batch(struct sync *sync)
{
	if (evtimer_pending(sync->on_batch, NULL))
		return;
	event_del(sync->on_ring);
	evtimer_add(sync->on_batch, &(struct timeval){ .tv_usec = BATCH_US });
}

static void on_events(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct sync *sync = context;

	if (pump(sync))
		begin_batch(sync);
	else
		event_add(sync->on_ring, NULL);
}

void sync_expect_flows(const struct datapath *datapath, uint64_t duration_ns)
{
	__u64 *until = &datapath->skeleton->bss->lb_sync_learning_until;

	*until = MAX(*until, LB_TICKS(vnf_now_ns() + duration_ns));
}

/* A balancer that has just started draws no traffic until it has the others' flows. */
static void follow_learning(struct sync *sync, uint64_t now_ns)
{
	const struct sync_exchange *exchange = &sync->exchange;
	uint64_t age_ns = sync->started_ns ? now_ns - sync->started_ns : 0;
	bool behind = sync_exchange_count_peers(exchange, SYNC_PEER_BEHIND, now_ns) ||
		      sync_exchange_count_peers(exchange, SYNC_PEER_LISTING, now_ns);

	if (behind || sync->status.joining)
		sync_expect_flows(sync->datapath, SYNC_EXPECT_NS);
	if (sync->status.joining && age_ns >= (behind ? JOIN_MAX_NS : JOIN_ALONE_NS)) {
		sync->status.joining = false;
		sync->registry->joining = false;
		sync->registry->weights_stale = true;
	}
}

static void on_messages(UNUSED evutil_socket_t fd, UNUSED short what, void *context)
{
	struct sync *sync = context;
	uint64_t now_ns = vnf_now_ns(), from_ipvs = sync->exchange.counts.messages_from_ipvs;
	struct address sender;

	for (int i = 0; i < BATCH_MESSAGES; i++) {
		ssize_t bytes = sync_link_receive(&sync->link, sync->message, sizeof(sync->message),
						  &sender);

		if (bytes < 0)
			break;
		sync_exchange_receive(&sync->exchange, sync->message, bytes, &sender, now_ns);
	}
	if (sync->exchange.counts.messages_from_ipvs != from_ipvs) {
		sync->ipvs_heard_ns = now_ns;
		sync_expect_flows(sync->datapath, SYNC_EXPECT_IPVS_NS);
	}
	follow_learning(sync, now_ns);
	if (sync_exchange_is_busy(&sync->exchange))
		begin_batch(sync);
}

static int watch(struct sync *sync, struct event *event, int fd, event_callback_fn handler)
{
	return event_assign(event, event_get_base(event), fd, EV_READ | EV_PERSIST, handler, sync)
		       ?: event_add(event, NULL);
}

static void close_link(struct sync *sync)
{
	event_del(sync->on_link);
	sync_link_close(&sync->link);
}

static int open_link(struct sync *sync, const char *interface, struct error *error)
{
	struct sync_link link;

	if (sync_link_open(&link, interface, error) < 0)
		return -EIO;
	close_link(sync);
	sync->link = link;
	sync->exchange.message_bytes = link.message_bytes;
	return watch(sync, sync->on_link, link.fd, on_messages) < 0 ? error_no_memory(error) : 0;
}

/* Not a fault of the daemon: the peer's death takes a direct cable down, and we must serve then. */
static void check_link(struct sync *sync)
{
	const struct error *error = &sync->status.error;

	if (sync->link.fd < 0 || if_nametoindex(sync->status.interface) != sync->link.ifindex) {
		close_link(sync);
		open_link(sync, sync->status.interface, &sync->status.error);
	}
	if (*error->text && strcmp(error->text, sync->said_error.text) != 0)
		log_warning("sync: %s", error->text);
	sync->said_error = *error;
}

static void log_peers(struct sync *sync, uint64_t now_ns)
{
	for (size_t origin = 1; origin < SYNC_BALANCERS_MAX; origin++) {
		const struct sync_peer *peer = &sync->exchange.peers[origin];
		enum sync_peer_state state = sync_peer_state(peer, now_ns);

		if (state == SYNC_PEER_IN_STEP && !sync->peer_heard[origin])
			log_info("sync: in step with %s", address_text(&peer->address).text);
		else if (state == SYNC_PEER_SILENT && sync->peer_heard[origin])
			log_warning("sync: %s has fallen silent",
				    address_text(&peer->address).text);
		else
			continue;
		sync->peer_heard[origin] = state == SYNC_PEER_IN_STEP;
	}
	if (sync->said_alone || sync->exchange.counts.messages_received || !sync->started_ns ||
	    now_ns < sync->started_ns + SYNC_SILENCE_NS)
		return;
	sync->said_alone = true;
	log_warning(
		"sync: no other balancer is heard on %s; if one runs, let UDP port %d in there, and compare sync_id",
		sync->status.interface, SYNC_PORT);
}

static void log_refusals(struct sync *sync, uint64_t now_ns)
{
	static const char *const causes[SYNC_RESULTS] = {
		[SYNC_UNKNOWN_SERVICE] = "this file lacks their service",
		[SYNC_UNKNOWN_BACKEND] = "their service lacks their backend here",
		[SYNC_TABLE_FULL] = "the table is full: raise max_flows",
		[SYNC_PORT_CONFLICT] =
			"other flows have their source port: give each active balancer its own source",
	};
	const struct sync_counts *counts = &sync->exchange.counts;

	if (sync->warned_ns && now_ns - sync->warned_ns < WARNINGS_NS)
		return;
	for (int result = 0; result < SYNC_RESULTS; result++) {
		unsigned long long more = counts->entries[result] - sync->said_refused[result];

		if (!more || !causes[result])
			continue;
		log_warning("sync: %llu announcements of flows refused, because %s", more,
			    causes[result]);
		sync->said_refused[result] += more;
		sync->warned_ns = now_ns;
	}
	if (counts->other_version != sync->said_versions) {
		log_warning(
			"sync: messages of another version are ignored: set net.ipv4.vs.sync_version=1 on the director");
		sync->said_versions = counts->other_version;
		sync->warned_ns = now_ns;
	}
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct sync *sync = context;
	uint64_t now_ns = vnf_now_ns();

	if (!evtimer_pending(sync->on_batch, NULL))
		on_events(fd, what, sync);
	follow_learning(sync, vnf_now_ns());
	if (now_ns - sync->checked_ns < NS_PER_S)
		return;
	sync->checked_ns = now_ns;
	check_link(sync);
	log_peers(sync, now_ns);
	log_refusals(sync, now_ns);
	sync_affinity_prune(&sync->exchange.affinity, sync->registry->tables, LB_TICKS(now_ns));
}

static void sync_free(struct sync *sync)
{
	struct event *events[] = { sync->on_ring, sync->on_link, sync->on_batch, sync->on_tick };

	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		if (events[i])
			event_free(events[i]);
	}
	ring_buffer__free(sync->ring);
	sync_link_close(&sync->link);
	sync_exchange_stop(&sync->exchange);
	free(sync);
}

DEFINE_CLEANUP(struct sync *, sync_free)

static struct sync *sync_new(struct datapath *datapath, struct registry *registry,
			     struct event_base *base)
{
	CLEANUP(sync_free) struct sync *sync = calloc(1, sizeof(*sync));

	if (!sync)
		return NULL;
	sync->link.fd = -1;
	sync->datapath = datapath;
	sync->registry = registry;
	sync->exchange = (struct sync_exchange){ registry, send_message, .context = sync };
	sync->on_ring = evtimer_new(base, on_events, sync);
	sync->on_link = evtimer_new(base, on_messages, sync);
	sync->on_batch = evtimer_new(base, on_events, sync);
	sync->on_tick = event_new(base, -1, EV_PERSIST, on_tick, sync);
	if (!sync->on_ring || !sync->on_link || !sync->on_batch || !sync->on_tick ||
	    event_add(sync->on_tick, &(struct timeval){ .tv_usec = TICK_US }) < 0)
		return NULL;
	return TAKE(sync);
}

static int start(struct sync *sync, struct error *error)
{
	struct lb_bpf *skeleton = sync->datapath->skeleton;
	bool is_new = !sync->registry->tables->state->max_flows;

	sync->ring =
		ring_buffer__new(bpf_map__fd(skeleton->maps.lb_sync_ring), take_event, sync, NULL);
	if (!sync->ring ||
	    watch(sync, sync->on_ring, ring_buffer__epoll_fd(sync->ring), on_events) < 0)
		return error_errno(error, errno, "cannot read the datapath's flow events");
	sync->overflows_seen = skeleton->bss->lb_sync_overflows;
	skeleton->bss->lb_sync_on = true;
	sync->status.joining = is_new;
	sync->registry->joining = is_new;
	sync_exchange_start(&sync->exchange);
	follow_learning(sync, vnf_now_ns());
	return 0;
}

int sync_configure(struct sync **place, const struct config *config, struct datapath *datapath,
		   struct registry *registry, struct event_base *base, struct error *error)
{
	if (!*config->sync) {
		sync_stop(TAKE(*place));
		return 0;
	}

	CLEANUP(sync_free) struct sync *made = *place ? NULL : sync_new(datapath, registry, base);
	struct sync *sync = *place ?: made;

	if (!sync)
		return error_no_memory(error);
	if (strcmp(config->sync, sync->status.interface) != 0 &&
	    open_link(sync, config->sync, error) < 0)
		return error_prefix(error, EINVAL, "%s: sync", config->path);
	if (made && start(sync, error) < 0)
		return -EIO;
	snprintf(sync->status.interface, IF_NAMESIZE, "%s", config->sync);
	sync->exchange.sync_id = config->sync_id;
	sync_exchange_relearn(&sync->exchange); /* a new file may accept more */
	begin_batch(sync);
	*place = *place ?: TAKE(made);
	return 0;
}

void sync_stop(struct sync *sync)
{
	if (!sync)
		return;
	pump(sync);
	sync->datapath->skeleton->bss->lb_sync_on = false;
	sync->registry->joining = false;
	sync_free(sync);
}

bool sync_flow_ended(void *context, const struct lb_flow *flow)
{
	struct sync *sync = *(struct sync **)context;

	if (!sync)
		return false;
	begin_batch(sync);
	return sync_exchange_report_end(&sync->exchange, flow, vnf_now_ns());
}

/*
 * A silent peer may only have lost the sync link, so its copies become our charge once traffic
 * has come here. A standby, which sees none, must reset nothing.
 */
uint32_t sync_origins_in_charge(void *context)
{
	const struct sync *sync = context ? *(struct sync **)context : NULL;
	uint64_t now_ns = vnf_now_ns();
	uint32_t origins = 1;

	if (!sync)
		return UINT32_MAX;
	for (size_t origin = 1; origin <= SYNC_ORIGIN_UNKNOWN; origin++) {
		uint64_t heard_ns = origin < SYNC_BALANCERS_MAX
					    ? sync->exchange.peers[origin].heard_ns
					    : sync->ipvs_heard_ns;

		heard_ns = MAX(heard_ns, sync->started_ns ?: now_ns);
		if (now_ns - heard_ns >= SYNC_SILENCE_NS && sync->carried_ns > heard_ns)
			origins |= 1U << origin;
	}
	return origins;
}

void sync_linger(struct sync *sync, uint64_t duration_ns)
{
	for (uint64_t end_ns = vnf_now_ns() + duration_ns; vnf_now_ns() < end_ns;) {
		if (sync)
			pump(sync);
		usleep(BATCH_US);
	}
}

const struct sync_status *sync_status(const struct sync *sync)
{
	return sync ? &sync->status : NULL;
}

struct sync_exchange *sync_exchange(struct sync *sync)
{
	return sync ? &sync->exchange : NULL;
}
