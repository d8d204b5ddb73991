// SPDX-License-Identifier: BSD-2-Clause
#include "act/sync_exchange.h"

#define STEP_SLOTS 65536
#define STEP_ENTRIES 1024
#define LIST_PAUSE_NS (200 * NS_PER_MS) /* between beginnings, on a link that loses every list */

#define FOR_ORIGINS(origin) for (size_t origin = 1; (origin) < SYNC_BALANCERS_MAX; (origin)++)

static const struct tables *tables_of(const struct sync_exchange *exchange)
{
	return exchange->registry->tables;
}

static struct lb_balancer *balancers_of(const struct sync_exchange *exchange)
{
	return tables_of(exchange)->annex->balancers;
}

static uint32_t slots_of(const struct sync_exchange *exchange)
{
	return sync_flows_slots(tables_of(exchange));
}

size_t sync_exchange_count_peers(const struct sync_exchange *exchange, enum sync_peer_state state,
				 uint64_t now_ns)
{
	size_t count = 0;

	FOR_ORIGINS(origin)
	count += sync_peer_state(&exchange->peers[origin], now_ns) == state;
	return count;
}

static void flush(struct sync_exchange *exchange, uint32_t flags, uint64_t now_ns)
{
	const struct lb_balancer *self = balancers_of(exchange);

	if (sync_exchange_count_peers(exchange, SYNC_PEER_BEHIND, now_ns))
		flags |= SYNC_ASKS;
	sync_write_end(
		&exchange->writer, exchange->sync_id,
		&(struct sync_beacon){ self->id, exchange->sequence++, self->discards, flags });
	exchange->send(exchange->context, exchange->writer.bytes, exchange->writer.used);
	exchange->counts.messages_sent++;
	exchange->counts.entries_sent += exchange->writer.count;
	exchange->sent_ns = now_ns;
	exchange->urgent = false;
	sync_write_begin(&exchange->writer, exchange->message_bytes);
}

static void queue(struct sync_exchange *exchange, const struct sync_entry *entry, uint64_t now_ns)
{
	if (sync_write_entry(&exchange->writer, entry))
		return;
	flush(exchange, 0, now_ns);
	sync_write_entry(&exchange->writer, entry);
}

static void announce_slot(struct sync_exchange *exchange, uint32_t number, uint64_t now_ns)
{
	struct lb_sync_event event;

	if (sync_flows_read(tables_of(exchange), number, LB_TICKS(now_ns), &event))
		sync_exchange_report(exchange, &event, now_ns);
}

/* IPVS never asks, so the first list is sent unasked. */
void sync_exchange_start(struct sync_exchange *exchange)
{
	struct lb_balancer *self = balancers_of(exchange);

	while (!self->id)
		self->id = arc4random();
	exchange->sequence = arc4random();
	exchange->list.wanted = true;
	sync_write_begin(&exchange->writer, exchange->message_bytes);
}

static void drop_sweep(struct sync_sweep *sweep)
{
	free(sweep->mentioned);
	*sweep = (struct sync_sweep){};
}

void sync_exchange_stop(struct sync_exchange *exchange)
{
	FOR_ORIGINS(origin)
	drop_sweep(&exchange->sweeps[origin]);
	sync_affinity_clear(&exchange->affinity);
	free(exchange->handovers.epochs);
}

/* Whether the datapath has reported a later state too. A short flow so needs one entry. */
static bool is_outdated(const struct lb_sync_event *event, const struct lb_sync_event *current,
			uint8_t protocol)
{
	enum lb_flow_state state = lb_word_state(current->word);

	return state != lb_word_state(event->word) &&
	       (protocol == IPPROTO_TCP || state == LB_FLOW_ESTABLISHED ||
		(state == LB_FLOW_CLOSED && current->flow.datagrams <= 1));
}

void sync_exchange_report(struct sync_exchange *exchange, const struct lb_sync_event *event,
			  uint64_t now_ns)
{
	const struct tables *tables = tables_of(exchange);
	uint64_t now = LB_TICKS(now_ns);
	struct packet_tuple tuple = sync_flows_request(tables, &event->flow);
	int number = lb_flow_find(tables, &tuple, now);
	struct lb_sync_event current;

	if (number >= 0 && sync_flows_read(tables, number, now, &current) &&
	    current.flow.opened == event->flow.opened) {
		if (is_outdated(event, &current, tuple.protocol))
			return;
		event = &current;
	} else if (lb_word_state(event->word) != LB_FLOW_CLOSED) {
		return;
	}

	struct sync_entry entry = sync_flows_describe(tables, &event->flow, event->word, now);

	queue(exchange, &entry, now_ns);
	if (sync_affinity_follow(&exchange->affinity, tables, &event->flow, now, &entry))
		queue(exchange, &entry, now_ns);
}

bool sync_exchange_report_end(struct sync_exchange *exchange, const struct lb_flow *flow,
			      uint64_t now_ns)
{
	const struct tables *tables = tables_of(exchange);
	struct sync_entry entry = sync_flows_describe(tables, flow, 0, LB_TICKS(now_ns));

	if (!lb_sync_is_shared(flow, &tables->backends[flow->backend], 0))
		return false;
	entry.discarded = tables->backends[flow->backend].state == LB_BACKEND_DOWN;
	queue(exchange, &entry, now_ns);
	balancers_of(exchange)->discards += entry.discarded;
	return entry.discarded && sync_exchange_count_peers(exchange, SYNC_PEER_SILENT, now_ns) <
					  SYNC_BALANCERS_MAX - 1;
}

void sync_exchange_skip(struct sync_exchange *exchange)
{
	exchange->sequence++;
	exchange->urgent = true;
}

void sync_exchange_relearn(struct sync_exchange *exchange)
{
	FOR_ORIGINS(origin)
	{
		if (exchange->peers[origin].state != SYNC_PEER_SILENT)
			exchange->peers[origin].state = SYNC_PEER_BEHIND;
	}
	exchange->urgent = true;
}

static uint8_t find_origin(const struct sync_exchange *exchange, uint32_t id)
{
	FOR_ORIGINS(origin)
	{
		if (balancers_of(exchange)[origin].id == id)
			return origin;
	}
	return 0;
}

static void forget_peer(struct sync_exchange *exchange, uint8_t origin, uint64_t now_ns)
{
	struct lb_sync_event event;

	for (uint32_t place = 0, end = slots_of(exchange); place < end; place++) {
		uint32_t number = sync_flows_number(tables_of(exchange), place);

		if (sync_flows_read(tables_of(exchange), number, LB_TICKS(now_ns), &event) &&
		    event.flow.origin == origin)
			sync_flows_set_origin(tables_of(exchange), number, origin,
					      SYNC_ORIGIN_UNKNOWN);
	}
	drop_sweep(&exchange->sweeps[origin]);
	exchange->peers[origin] = (struct sync_peer){};
}

/* The origin for a balancer's copies: a free one, or that of the longest silent. 0 if none is. */
static uint8_t admit_peer(struct sync_exchange *exchange, const struct sync_beacon *beacon,
			  uint64_t now_ns)
{
	uint8_t chosen = find_origin(exchange, 0);

	if (!chosen) {
		chosen = 1;
		FOR_ORIGINS(origin)
		{
			if (exchange->peers[origin].heard_ns < exchange->peers[chosen].heard_ns)
				chosen = origin;
		}
		if (sync_peer_state(&exchange->peers[chosen], now_ns) != SYNC_PEER_SILENT)
			return 0;
		forget_peer(exchange, chosen, now_ns);
	}
	balancers_of(exchange)[chosen] = (struct lb_balancer){ beacon->id, beacon->discards };
	return chosen;
}

/* Whether we learn this balancer's flows from itself. A third's copies may be out of date. */
static bool follows(const struct sync_exchange *exchange, uint32_t id, uint64_t now_ns)
{
	return id == balancers_of(exchange)->id ||
	       sync_peer_state(&exchange->peers[find_origin(exchange, id)], now_ns) !=
		       SYNC_PEER_SILENT;
}

static enum sync_result learn(struct sync_exchange *exchange, const struct sync_entry *entry,
			      uint8_t origin, uint64_t now_ns)
{
	if (entry->is_affinity)
		return sync_affinity_learn(&exchange->affinity, exchange->registry, entry,
					   LB_TICKS(now_ns));

	struct sync_lesson lesson = { entry, origin ?: SYNC_ORIGIN_UNKNOWN, &exchange->handovers,
				      .hearsay = entry->owner &&
						 follows(exchange, entry->owner, now_ns) };
	enum sync_result result = sync_flows_learn(exchange->registry, &lesson, LB_TICKS(now_ns));
	struct sync_sweep *sweep = &exchange->sweeps[origin];

	if (sweep->mentioned && lesson.number >= 0) {
		uint32_t place = sync_flows_place(tables_of(exchange), lesson.number);

		if (place < sweep->slots)
			setbit(sweep->mentioned, place);
	}
	if (lesson.is_news)
		announce_slot(exchange, lesson.number, now_ns);
	return result;
}

static void before_entries(struct sync_exchange *exchange, uint8_t origin,
			   const struct sync_beacon *beacon, uint64_t now_ns)
{
	struct sync_peer *peer = &exchange->peers[origin];
	struct sync_sweep *sweep = &exchange->sweeps[origin];
	enum sync_peer_state before = sync_peer_state(peer, now_ns);

	sync_peer_hear(peer, beacon, now_ns);
	if (peer->state == SYNC_PEER_BEHIND)
		drop_sweep(sweep);
	if (peer->state == SYNC_PEER_LISTING && beacon->flags & SYNC_LIST_BEGINS) {
		drop_sweep(sweep);
		sweep->slots = slots_of(exchange);
		sweep->mentioned = calloc(howmany(sweep->slots, NBBY), 1);
	}
	/* A newcomer must hear of us before it can ask. A list that is under way ignores asking. */
	exchange->urgent |= before == SYNC_PEER_SILENT ||
			    (peer->state == SYNC_PEER_BEHIND &&
			     (before != SYNC_PEER_BEHIND || beacon->flags & SYNC_LIST_ENDS));
}

static void after_entries(struct sync_exchange *exchange, uint8_t origin,
			  const struct sync_beacon *beacon)
{
	struct sync_sweep *sweep = &exchange->sweeps[origin];

	if (sync_peer_heard(&exchange->peers[origin], beacon) && sweep->mentioned) {
		sweep->due = true;
		sweep->discards = beacon->discards;
	}
	if (exchange->peers[origin].state == SYNC_PEER_IN_STEP && !sweep->due)
		balancers_of(exchange)[origin].discards = beacon->discards;
}

static bool accepts(struct sync_exchange *exchange, struct sync_reader *reader, const void *message,
		    size_t bytes)
{
	int result = sync_read_begin(reader, message, bytes);

	if (result == -EPROTONOSUPPORT)
		exchange->counts.other_version++;
	else if (result < 0)
		exchange->counts.malformed++;
	else if (exchange->sync_id && reader->sync_id != exchange->sync_id)
		exchange->counts.other_id++;
	else
		return reader->beacon.id != balancers_of(exchange)->id;
	return false;
}

void sync_exchange_receive(struct sync_exchange *exchange, const void *message, size_t bytes,
			   const struct address *sender, uint64_t now_ns)
{
	struct sync_reader reader;
	struct sync_entry entry;

	if (!accepts(exchange, &reader, message, bytes))
		return;

	const struct sync_beacon *beacon = &reader.beacon;
	uint8_t origin = beacon->id ? find_origin(exchange, beacon->id)
					      ?: admit_peer(exchange, beacon, now_ns)
				    : 0;

	exchange->counts.messages_received++;
	exchange->counts.messages_from_ipvs += !beacon->id;
	exchange->list.wanted |= beacon->flags & SYNC_ASKS && !exchange->list.running;
	if (origin) {
		exchange->peers[origin].address = *sender;
		before_entries(exchange, origin, beacon, now_ns);
	}
	for (int result; (result = sync_read_entry(&reader, &entry));)
		exchange->counts.entries[result < 0 ? SYNC_UNSUPPORTED
						    : learn(exchange, &entry, origin, now_ns)]++;
	if (origin)
		after_entries(exchange, origin, beacon);
}

/* If the peer has discarded flows unheard, those that it lacks may be alive, and become ours. */
static void step_sweep(struct sync_exchange *exchange, uint8_t origin, uint64_t now_ns)
{
	const struct tables *tables = tables_of(exchange);
	struct sync_sweep *sweep = &exchange->sweeps[origin];
	struct lb_balancer *balancer = &balancers_of(exchange)[origin];
	uint32_t end = MIN(sweep->next + STEP_SLOTS, sweep->slots);
	struct lb_sync_event event;

	for (int left = STEP_ENTRIES; left && sweep->next < end; sweep->next++) {
		uint32_t number = sync_flows_number(tables, sweep->next);

		if (isset(sweep->mentioned, sweep->next) ||
		    !sync_flows_read(tables, number, LB_TICKS(now_ns), &event) ||
		    event.flow.origin != origin)
			continue;
		left--;
		if (sweep->discards == balancer->discards)
			lb_flow_clear(tables, number, event.word, LB_TICKS(now_ns));
		else if (sync_flows_set_origin(tables, number, origin, 0))
			announce_slot(exchange, number, now_ns);
	}
	if (sweep->next == sweep->slots) {
		balancer->discards = sweep->discards;
		drop_sweep(sweep);
	}
}

static bool list_slot(struct sync_exchange *exchange, uint32_t number, uint64_t now_ns)
{
	const struct tables *tables = tables_of(exchange);
	struct lb_sync_event event;

	if (!sync_flows_read(tables, number, LB_TICKS(now_ns), &event) ||
	    lb_is_retired(tables, &event.flow, event.word) ||
	    !lb_sync_is_shared(&event.flow, &tables->backends[event.flow.backend], event.word))
		return false;

	struct sync_entry entry =
		sync_flows_describe(tables, &event.flow, event.word, LB_TICKS(now_ns));
	uint8_t origin = event.flow.origin;

	entry.listed = true;
	if (origin)
		entry.owner = origin < SYNC_BALANCERS_MAX ? balancers_of(exchange)[origin].id
							  : UINT32_MAX;
	queue(exchange, &entry, now_ns);
	return true;
}

static void step_list(struct sync_exchange *exchange, uint64_t now_ns)
{
	struct sync_list *list = &exchange->list;
	struct sync_entry entry;
	int left = STEP_ENTRIES;

	for (; left && !list->affinity_done; left--) {
		int result = sync_affinity_next(&exchange->affinity, tables_of(exchange),
						&list->affinity_cursor, LB_TICKS(now_ns), &entry);

		list->affinity_done = !result;
		if (result > 0)
			queue(exchange, &entry, now_ns);
	}

	uint32_t slots = slots_of(exchange), end = MIN(list->next + STEP_SLOTS, slots);

	for (; left && list->next < end; list->next++)
		left -= list_slot(exchange, sync_flows_number(tables_of(exchange), list->next),
				  now_ns);
	if (list->affinity_done && list->next == slots) {
		flush(exchange, SYNC_LIST_ENDS, now_ns);
		list->running = false;
		exchange->counts.lists_sent++;
	}
}

void sync_exchange_step(struct sync_exchange *exchange, uint64_t now_ns)
{
	struct sync_list *list = &exchange->list;

	FOR_ORIGINS(origin)
	{
		if (exchange->sweeps[origin].due)
			step_sweep(exchange, origin, now_ns);
		/* The others' copies are now the only source of its flows. */
		if (sync_peer_is_lost(&exchange->peers[origin], now_ns))
			sync_exchange_relearn(exchange);
	}
	if (list->wanted && (!list->begun_ns || now_ns - list->begun_ns >= LIST_PAUSE_NS)) {
		*list = (struct sync_list){ .running = true, .begun_ns = now_ns };
		flush(exchange, SYNC_LIST_BEGINS, now_ns);
	}
	if (list->running)
		step_list(exchange, now_ns);
	if (exchange->writer.count || exchange->urgent ||
	    now_ns - exchange->sent_ns >= SYNC_BEACON_NS)
		flush(exchange, 0, now_ns);
}

bool sync_exchange_is_busy(const struct sync_exchange *exchange)
{
	bool busy = exchange->writer.count || exchange->urgent || exchange->list.wanted ||
		    exchange->list.running;

	FOR_ORIGINS(origin)
	busy |= exchange->sweeps[origin].due;
	return busy;
}
