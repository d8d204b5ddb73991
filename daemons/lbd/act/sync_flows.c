// SPDX-License-Identifier: BSD-2-Clause
#include "act/sync_flows.h"

#define TICKS_TO_NS(ticks) ((uint64_t)(ticks) << LB_TICK_SHIFT)
#define AGE_ERROR LB_TICKS(20 * NS_PER_MS) /* from the time that a message takes */
#define HANDOVER_EPOCH LB_SECONDS(16)

const char *const sync_result_names[SYNC_RESULTS] = {
	[SYNC_ACCEPTED] = "accepted",
	[SYNC_UNSUPPORTED] = "unsupported",
	[SYNC_UNKNOWN_SERVICE] = "unknown_service",
	[SYNC_UNKNOWN_BACKEND] = "unknown_backend",
	[SYNC_TABLE_FULL] = "table_full",
	[SYNC_PORT_CONFLICT] = "port_conflict",
};

static uint64_t timeout_of(const struct tables *tables, const struct lb_flow *flow,
			   enum lb_flow_state state)
{
	return lb_timeout(state, flow, &tables->backends[flow->backend]);
}

struct sync_entry sync_flows_describe(const struct tables *tables, const struct lb_flow *flow,
				      uint64_t word, uint64_t now)
{
	enum lb_flow_state state = lb_word_state(word);
	uint64_t left = MAX(lb_word_deadline(word), now + 1) - now;

	/* The flow may have packets for this long before it is reported again. */
	if (!flow->origin)
		left += timeout_of(tables, flow, state) / LB_SYNC_RENEWALS;
	return (struct sync_entry){
		.client = tables_endpoint(&flow->client, flow->client_port),
		.service = tables_flow_service(tables, flow),
		.backend = tables_flow_backend(tables, flow),
		.source = tables_endpoint(&flow->source, flow->source_port),
		.protocol = tables_flow_protocol(tables, flow),
		.forward = flow->forward,
		.state = state,
		.timeout_s = word ? howmany(TICKS_TO_NS(left), NS_PER_S) : 0,
		.detailed = true,
		.age_ms = MIN(TICKS_TO_NS(now - MIN(flow->opened, now)) / NS_PER_MS, UINT32_MAX),
		.client_next = flow->client_next,
		.backend_next = flow->backend_next,
		.first_seq = flow->first_seq,
		.seq_offset = lb_shift_bytes(flow->shift),
	};
}

static struct lb_flow flow_of(const struct sync_lesson *lesson, const struct backend *backend,
			      uint64_t now)
{
	const struct sync_entry *entry = lesson->entry;
	const struct tables *tables = backend->service->registry->tables;
	const struct lb_service *service = &tables->services[backend->service->id];
	struct packet_tuple called = { .dst = tables_address(&entry->service.address),
				       .dst_port = htons(entry->service.port),
				       .protocol = entry->protocol };
	struct lb_flow flow = {
		.client = tables_address(&entry->client.address),
		.client_port = htons(entry->client.port),
		.source = tables_address(&entry->source.address),
		.source_port = htons(entry->source.port),
		.backend = backend->id,
		.forward = entry->forward,
		.origin = lesson->origin,
		.client_next = entry->client_next,
		.backend_next = entry->backend_next,
		.first_seq = entry->first_seq,
		.shift = entry->seq_offset / lb_shift_bytes(1),
		.opened = now - MIN(LB_TICKS(entry->age_ms * NS_PER_MS), now),
	};

	lb_set_service(&flow, &tables->backends[backend->id], &called, 0);
	if (flow.wide)
		flow.service_address =
			tables_listener(tables, &entry->service, entry->protocol).address;
	if (service->proxies && entry->protocol == IPPROTO_TCP && entry->detailed) {
		flow.proxy = LB_PROXY_DELIVERED;
		if (flow.client_next + lb_proxy_bytes(&flow) == flow.first_seq + 1)
			flow.proxy = LB_PROXY_OWED;
	}
	return flow;
}

struct packet_tuple sync_flows_request(const struct tables *tables, const struct lb_flow *flow)
{
	const struct lb_backend *record = &tables->backends[flow->backend];

	return (struct packet_tuple){ flow->client, *lb_service_address(tables, flow, record),
				      flow->client_port, lb_service_port(flow, record),
				      .protocol = lb_protocol(flow, record) };
}

static struct packet_tuple reply_tuple(const struct sync_entry *entry)
{
	return (struct packet_tuple){ tables_address(&entry->backend.address),
				      tables_address(&entry->source.address),
				      htons(entry->backend.port), htons(entry->source.port),
				      .protocol = entry->protocol };
}

uint32_t sync_flows_slots(const struct tables *tables)
{
	return tables_bucket_count(tables) * LB_WAYS;
}

uint32_t sync_flows_number(const struct tables *tables, uint32_t place)
{
	return tables_bucket_id(tables, place / LB_WAYS) * LB_WAYS + place % LB_WAYS;
}

uint32_t sync_flows_place(const struct tables *tables, uint32_t number)
{
	uint32_t id = number / LB_WAYS, place = id & LB_EXTENT_MASK;

	for (uint32_t extent = 0; extent < id >> LB_EXTENT_SHIFT; extent++)
		place += lb_extent_size(tables->state, extent);
	return place * LB_WAYS + number % LB_WAYS;
}

bool sync_flows_read(const struct tables *tables, uint32_t number, uint64_t now,
		     struct lb_sync_event *out)
{
	struct lb_bucket *bucket = lb_bucket_at(tables, number / LB_WAYS);

	do {
		out->word = bucket ? LB_READ(bucket->words[number % LB_WAYS]) : 0;
		if (!bucket || !lb_word_is_live(out->word, now))
			return false;
		out->flow = *lb_record_after(bucket, number % LB_WAYS, out->word);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (LB_READ(bucket->words[number % LB_WAYS]) != out->word);
	return true;
}

/* The origin shares the second byte after `backend` with other bit fields. */
bool sync_flows_set_origin(const struct tables *tables, uint32_t number, uint8_t from, uint8_t to)
{
	const size_t at = offsetof(struct lb_flow, backend) + 3;
	struct lb_slot slot;

	if (!lb_slot_at(tables, number, &slot))
		return false;

	struct lb_flow before = *slot.flow, after = before;

	after.origin = to;
	return before.origin == from && LB_SWAP(((uint8_t *)slot.flow)[at],
						((uint8_t *)&before)[at], ((uint8_t *)&after)[at]);
}

enum sync_result sync_flows_backend(const struct registry *registry, const struct sync_entry *entry,
				    const struct backend **backend)
{
	const struct service *service =
		registry_service_by_key(registry, &entry->service, entry->protocol);

	/* A removed service keeps its key, which another may listen on. */
	if (!service || !service->config)
		service = registry->services[tables_listener(registry->tables, &entry->service,
							     entry->protocol)
						     .service %
					     LB_SERVICE_RECORDS]
				  ?: service;
	if (!service)
		return SYNC_UNKNOWN_SERVICE;
	*backend = registry_backend(service, &entry->backend);
	if (!*backend && entry->backend.port == entry->service.port)
		*backend = registry_backend(
			service, &(struct endpoint){ .address = entry->backend.address });
	return *backend ? SYNC_ACCEPTED : SYNC_UNKNOWN_BACKEND;
}

/* One entry, as this balancer's table would have it. */
struct learning {
	const struct tables *tables;
	struct sync_lesson *lesson;
	const struct sync_entry *entry;
	struct lb_flow flow;
	uint64_t now, hash;
};

/* Its sender has just seen a packet of the flow. */
static bool is_news(const struct sync_entry *entry)
{
	return !entry->listed && !entry->owner;
}

/* IPVS renews an entry only with every 50th packet, so its timeout says too little. */
static uint64_t deadline_of(const struct learning *it)
{
	uint64_t usual = timeout_of(it->tables, &it->flow, it->entry->state);
	uint64_t given = LB_SECONDS(it->entry->timeout_s);

	if (!it->entry->detailed || !given)
		return it->now + usual;
	return it->now + MIN(given, 2 * usual);
}

/* A copy that has the reply's tuple is of a flow whose end we missed. */
static bool claim_replies(const struct learning *it, uint32_t number, struct lb_flow *flow)
{
	struct packet_tuple reply = reply_tuple(it->entry);
	struct lb_sync_event rival;

	if (flow->forward == LB_FORWARD_DSR ||
	    lb_flow_claim_source(it->tables, number, flow, 0, it->now))
		return true;

	int taken = lb_flow_find_reply(it->tables, &reply, it->now, LB_NO_SLOT);

	return taken >= 0 && sync_flows_read(it->tables, taken, it->now, &rival) &&
	       rival.flow.origin && rival.flow.opened <= it->flow.opened + AGE_ERROR &&
	       lb_flow_clear(it->tables, taken, rival.word, it->now) &&
	       lb_flow_claim_source(it->tables, number, flow, 0, it->now);
}

static enum sync_result create(const struct learning *it)
{
	const struct tables *tables = it->tables;
	int number = lb_flow_claim(tables, it->hash, it->now);
	struct lb_slot slot;

	if (number < 0 || !lb_slot_at(tables, number, &slot))
		return SYNC_TABLE_FULL;
	*slot.flow = it->flow;
	/* It counts against the limits, but its own balancer has admitted it. */
	lb_quota_enrol(tables, slot.flow);
	slot.flow->logged = tables->services[tables->backends[it->flow.backend].service].logs &&
			    lb_tally_begin(tables, number);
	if (!claim_replies(it, number, slot.flow)) {
		lb_flow_clear(tables, number, lb_claimed(it->now), it->now);
		return it->entry->state == LB_FLOW_CLOSED ? SYNC_ACCEPTED : SYNC_PORT_CONFLICT;
	}
	lb_flow_publish(tables, number,
			lb_word(lb_flow_tag(it->hash), it->entry->state, deadline_of(it)), it->now);
	it->lesson->number = number;
	return SYNC_ACCEPTED;
}

static bool is_half_open(enum lb_flow_state state)
{
	return state == LB_FLOW_OPENING || state == LB_FLOW_ANSWERED;
}

/* Or is it another connection, with the same ports? Of IPVS's, only the state can tell. */
static bool is_same(const struct learning *it, const struct lb_sync_event *ours)
{
	const struct lb_flow *a = &it->flow, *b = &ours->flow;

	if (a->backend != b->backend || a->source_port != b->source_port || a->shift != b->shift ||
	    memcmp(&a->source, &b->source, sizeof(a->source)) != 0)
		return false;
	if (it->entry->protocol != IPPROTO_TCP)
		return true;
	if (!it->entry->detailed)
		return lb_word_state(ours->word) != LB_FLOW_CLOSED || it->entry->listed ||
		       it->entry->state == LB_FLOW_CLOSED;
	return a->first_seq == b->first_seq;
}

/* Which of two flows with the same ports is to stay. */
static bool replaces(const struct learning *it, const struct lb_sync_event *ours)
{
	enum lb_flow_state state = lb_word_state(ours->word);
	bool tcp = it->entry->protocol == IPPROTO_TCP;

	/* Maglev's guess for a packet from the middle of a flow is half-open, and may be wrong. */
	if (tcp && is_half_open(it->entry->state) && state >= LB_FLOW_ESTABLISHED)
		return false;
	if (tcp && is_half_open(state) && ours->flow.forward == LB_FORWARD_DSR &&
	    it->entry->state >= LB_FLOW_ESTABLISHED)
		return true;
	if (!it->entry->detailed && it->entry->listed)
		return ours->flow.origin;
	return (is_news(it->entry) && ours->flow.origin) || it->flow.opened > ours->flow.opened;
}

/* Each balancer may see only one direction, and so only one of the two FINs. */
static enum lb_flow_state furthest(enum lb_flow_state a, enum lb_flow_state b)
{
	if (a == LB_FLOW_CLOSED || b == LB_FLOW_CLOSED ||
	    (a != b && MIN(a, b) > LB_FLOW_ESTABLISHED))
		return LB_FLOW_CLOSED;
	return MAX(a, b);
}

static uint64_t merged_word(const struct learning *it, uint64_t word)
{
	enum lb_flow_state ours = lb_word_state(word), theirs = it->entry->state;
	/* A UDP flow opens and closes with each exchange, until it is established. */
	enum lb_flow_state state = it->entry->protocol == IPPROTO_TCP ? furthest(ours, theirs)
				   : ours == LB_FLOW_ESTABLISHED      ? ours
								      : theirs;
	uint64_t deadline = state == ours ? lb_word_deadline(word) : 0;

	if (state == theirs && !(it->entry->owner && state == ours))
		deadline = MAX(deadline, deadline_of(it));
	return lb_word(lb_word_tag(word), state,
		       deadline ?: it->now + timeout_of(it->tables, &it->flow, state));
}

/*
 * Behind ECMP, requests may pass one balancer and replies another. Such a flow comes back as soon
 * as it is handed over, and is then left to be both's, or each packet would be announced.
 */
static bool may_hand_over(const struct learning *it, uint32_t number)
{
	struct sync_handovers *handovers = it->lesson->handovers;
	uint32_t slots = sync_flows_slots(it->tables);
	uint64_t epoch = it->now / HANDOVER_EPOCH;

	if (handovers->slots != slots) {
		free(handovers->epochs);
		handovers->epochs = calloc(slots, 1);
		handovers->slots = handovers->epochs ? slots : 0;
	}
	if (!handovers->slots)
		return false;

	uint8_t *last = &handovers->epochs[sync_flows_place(it->tables, number)];

	if (*last == epoch % UINT8_MAX + 1 || *last == (epoch - 1) % UINT8_MAX + 1)
		return false;
	*last = epoch % UINT8_MAX + 1;
	return true;
}

/* The flow belongs to whichever balancer saw its latest packet. */
static bool update(const struct learning *it, uint32_t number, const struct lb_sync_event *ours)
{
	const struct sync_entry *entry = it->entry;
	uint64_t word = merged_word(it, ours->word);
	struct lb_slot slot;

	if (!lb_slot_at(it->tables, number, &slot) ||
	    !lb_slot_move(it->tables, &slot, ours->word, word))
		return false;
	if (it->flow.proxy == LB_PROXY_DELIVERED && slot.flow->proxy > LB_PROXY_DELIVERED)
		slot.flow->proxy = LB_PROXY_DELIVERED;
	it->lesson->is_news = lb_word_state(word) != entry->state &&
			      lb_word_state(word) != lb_word_state(ours->word);
	/* Two that handed it to each other at once have left it with no owner. */
	if (entry->owner == it->tables->annex->balancers[0].id && entry->owner)
		it->lesson->is_news |=
			sync_flows_set_origin(it->tables, number, it->lesson->origin, 0);
	if (entry->owner || (!ours->flow.origin && (entry->listed || !may_hand_over(it, number))))
		return true;
	if (entry->detailed) {
		slot.flow->client_next = entry->client_next;
		slot.flow->backend_next = entry->backend_next;
	}
	sync_flows_set_origin(it->tables, number, ours->flow.origin, it->lesson->origin);
	return true;
}

/* Makes a copy our own, with the sender's latest numbers: a reset is believed only with those. */
static bool take_back(const struct learning *it, uint32_t number, struct lb_slot *slot)
{
	if (!lb_slot_at(it->tables, number, slot) ||
	    !sync_flows_set_origin(it->tables, number, it->lesson->origin, 0))
		return false;
	slot->flow->client_next = it->entry->client_next;
	slot->flow->backend_next = it->entry->backend_next;
	return true;
}

/*
 * A balancer that is cut off takes every backend for dead. So it leaves the resets to us, and we
 * believe only our own checks.
 */
static bool end(const struct learning *it, uint32_t number, const struct lb_sync_event *ours)
{
	struct lb_slot slot;

	if (!ours->flow.origin)
		return true;
	if (!it->entry->discarded)
		return lb_flow_clear(it->tables, number, ours->word, it->now);
	if (!take_back(it, number, &slot))
		return true;
	it->lesson->is_news = slot.backend->state != LB_BACKEND_DOWN;
	/* Else flow_gc finds it expired, and so resets its ends. */
	if (!it->lesson->is_news)
		lb_slot_move(
			it->tables, &slot, ours->word,
			lb_word(lb_word_tag(ours->word), lb_word_state(ours->word), it->now - 1));
	return true;
}

static enum sync_result learn(const struct learning *it, const struct packet_tuple *tuple)
{
	struct sync_lesson *lesson = it->lesson;
	bool ended = it->entry->state == LB_FLOW_FREE;
	struct lb_sync_event ours;

	/* Each further turn follows a packet that changed the flow, or our removing it. */
	for (int turn = 0; turn <= LB_RACE_TRIES; turn++) {
		int number = lb_flow_find(it->tables, tuple, it->now);

		lesson->number = number;
		if (number < 0)
			return ended || lesson->hearsay ? SYNC_ACCEPTED : create(it);
		if (!sync_flows_read(it->tables, number, it->now, &ours))
			continue;
		if (is_same(it, &ours)) {
			if (ended ? end(it, number, &ours) : update(it, number, &ours))
				break;
		} else if (ended || lesson->hearsay || !replaces(it, &ours)) {
			break;
		} else {
			lb_flow_clear(it->tables, number, ours.word, it->now);
		}
	}
	return SYNC_ACCEPTED;
}

enum sync_result sync_flows_learn(const struct registry *registry, struct sync_lesson *lesson,
				  uint64_t now)
{
	const struct sync_entry *entry = lesson->entry;
	const struct tables *tables = registry->tables;
	const struct backend *backend = NULL;
	enum sync_result result = sync_flows_backend(registry, entry, &backend);

	lesson->number = LB_NO_SLOT;
	if (result != SYNC_ACCEPTED)
		return result;
	if (tables->backends[backend->id].reach == LB_REACH_HOST)
		return SYNC_UNSUPPORTED;

	struct learning it = { tables, lesson, entry, flow_of(lesson, backend, now), .now = now };
	struct packet_tuple tuple = sync_flows_request(tables, &it.flow);

	it.hash = lb_hash(tables->state->hash_key, &tuple);
	lb_lock(tables, it.hash);
	result = learn(&it, &tuple);
	lb_unlock(tables, it.hash);
	return result;
}
