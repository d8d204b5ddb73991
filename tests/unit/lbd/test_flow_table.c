// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "plain_tables.h"
#include "act/flow_gc.h"
#include "act/map_sync.h"

#include <pthread.h>

#define BACKENDS "backend = 10.2.0.11\nbackend = 10.2.0.12\nbackend = 10.2.0.13\n"
#define THREADS 4

static const char *const configs[] = {
	"[service a]\nlisten = 10.9.9.9:80\n" BACKENDS,
	"[service a]\nlisten = 10.9.9.9:80\nforward = fullnat\nsource = 10.2.0.1 10.2.0.2 10.2.0.3\n" BACKENDS,
};

static struct plain plain;
static const struct tables *const tables = &plain.tables;

static int open_flow(uint32_t client)
{
	struct lb_opening opening = { plain_syn(&plain, client), .service = 1 };

	return lb_flow_open(tables, &opening, lb_now_exact());
}

static bool move_to(int number, enum lb_flow_state state)
{
	struct lb_slot slot;

	return lb_slot_at(tables, number, &slot) && lb_word_state(slot.seen) >= LB_FLOW_CLOSED &&
	       lb_slot_move(
		       tables, &slot, slot.seen,
		       lb_word(lb_word_tag(slot.seen), state, lb_now_exact() + LB_SECONDS(3000)));
}

/* Whether the client has a flow, which must then be found from both sides. */
static bool has_flow(uint32_t client)
{
	struct packet syn = plain_syn(&plain, client);
	int number = lb_flow_find(tables, &syn.tuple, lb_now_exact());
	struct lb_slot slot;

	if (number == LB_NO_SLOT || !lb_slot_at(tables, number, &slot))
		return false;

	struct packet_tuple reply = { slot.backend->address, slot.flow->source, slot.backend->port,
				      slot.flow->source_port, .protocol = IPPROTO_TCP };

	if (lb_flow_find_reply(tables, &reply, lb_now_exact(), LB_NO_SLOT) != number)
		ck_abort_msg("client %u has lost one direction", client);
	return true;
}

static void assert_empty_once_expired(void)
{
	struct flow_gc gc = { .rst = { -1, -1 } };
	uint64_t used = 0;

	while (!flow_gc_step(&gc, plain.registry, lb_now_exact() + LB_SECONDS(4000)))
		;
	ck_assert_int_eq(tables->state->established, 0);
	REGISTRY_FOR_BACKENDS(plain.registry, backend)
		ck_assert_int_eq(tables->backends[backend->id].active, 0);
	for (uint32_t i = 0; i < 2 * tables->state->bucket_count * LB_WAYS; i++)
		used += tables->index[i / LB_WAYS].words[i % LB_WAYS] != 0;
	ck_assert_uint_eq(used, 0);
}

START_TEST(it_fills_to_max_flows_under_a_flood_and_loses_none)
{
	const uint32_t count = _i ? 40000 : 100000, flood = 1000000;
	uint32_t lost = 0;

	plain_start(&plain, count, configs[_i]);
	for (uint32_t client = 0; client < count; client++) {
		int number = open_flow(client);

		/* The handshake takes as long as a few forged SYNs. */
		for (uint32_t i = 0; i < 5; i++)
			open_flow(flood + 5 * client + i);
		lost += number < 0 || !has_flow(client) || !move_to(number, LB_FLOW_ESTABLISHED);
	}
	ck_assert_uint_le(lost, count / 1000);
	for (uint32_t client = count; tables->state->established < count; client++)
		move_to(open_flow(client), LB_FLOW_ESTABLISHED);
	ck_assert_int_eq(LB_REFUSAL_REASON(open_flow(flood - 1)), LB_DROP_TABLE_FULL);
	for (uint32_t client = 0; client < count; client++)
		lost -= !has_flow(client);
	ck_assert_uint_eq(lost, 0);
	assert_empty_once_expired();
	plain_stop(&plain);
}
END_TEST

START_TEST(a_burst_of_max_flows_evicts_nothing)
{
	const uint32_t count = 400000;
	uint32_t found = 0;

	plain_start(&plain, count, configs[0]);
	for (uint32_t client = 0; client < count; client++)
		move_to(open_flow(client), LB_FLOW_ANSWERED);
	for (uint32_t client = 0; client < count; client++)
		found += has_flow(client);
	ck_assert_uint_eq(found, count);
	plain_stop(&plain);
}
END_TEST

static void *churn(void *first)
{
	for (uint32_t i = 0; i < 100000; i++) {
		int number = open_flow(*(uint32_t *)first + i);

		if (number >= 0 && i % 2)
			move_to(number, LB_FLOW_CLOSED);
	}
	return NULL;
}

START_TEST(threads_keep_the_counts_and_the_established_flows)
{
	const uint32_t kept = 300;
	pthread_t threads[THREADS];
	uint32_t firsts[THREADS];

	plain_start(&plain, 512, configs[_i]);
	for (uint32_t client = 0; client < kept; client++)
		ck_assert(move_to(open_flow(client), LB_FLOW_ESTABLISHED));
	for (int i = 0; i < THREADS; i++) {
		firsts[i] = (i + 1) * 1000000;
		ck_assert_int_eq(pthread_create(&threads[i], NULL, churn, &firsts[i]), 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (uint32_t client = 0; client < kept; client++)
		ck_assert(has_flow(client));
	assert_empty_once_expired();
	plain_stop(&plain);
}
END_TEST

START_TEST(a_removed_backend_keeps_its_record_while_it_has_a_flow)
{
	struct flow_gc gc = { .rst = { -1, -1 } };

	plain_start(&plain, 256, "[service a]\nlisten = 10.9.9.9:80\nbackend = 10.2.0.99\n");
	move_to(open_flow(0), LB_FLOW_ESTABLISHED);
	plain_reload(&plain, configs[0]);
	for (int pass = 0; pass < 3; pass++) {
		while (!flow_gc_step(&gc, plain.registry, lb_now_exact()))
			;
		ck_assert(!registry_end_pass(plain.registry));
	}
	ck_assert(has_flow(0));
	assert_empty_once_expired();
	ck_assert(registry_end_pass(plain.registry));
	ck_assert_ptr_null(plain.registry->backends[1]);
	plain_stop(&plain);
}
END_TEST

START_TEST(a_paused_udp_flow_keeps_its_port_while_others_are_free)
{
	struct lb_slot slot;

	plain_start(
		&plain, 1024,
		"[service a]\nlisten = 10.9.9.9:53\nprotocol = udp\nforward = fullnat\nbackend = 10.2.0.11\n");
	tables->state->source_port_count = 500;
	ck_assert(lb_slot_at(tables, open_flow(0), &slot));

	__u64 paused =
		lb_word(lb_word_tag(slot.seen), LB_FLOW_CLOSED, lb_now_exact() + LB_SECONDS(50));

	ck_assert(lb_slot_move(tables, &slot, slot.seen, paused));
	for (uint32_t client = 1; client < 2000; client++) {
		int number = open_flow(client);
		struct lb_slot other;

		ck_assert(lb_slot_at(tables, number, &other) &&
			  lb_flow_clear(tables, number, other.seen, 1));
	}
	ck_assert_uint_eq(*slot.word, paused);
	plain_stop(&plain);
}
END_TEST

#define RACED_FLOWS 3000

/* What a racer was given, for each flow. */
struct racer {
	pthread_barrier_t *start;
	int numbers[RACED_FLOWS];
};

static void *race(void *context)
{
	struct racer *racer = context;

	for (uint32_t client = 0; client < RACED_FLOWS; client++) {
		pthread_barrier_wait(racer->start);
		racer->numbers[client] = open_flow(client);
	}
	return NULL;
}

/* Sums the counts of all clients, none of which may be below zero. */
static int64_t counted_flows(void)
{
	int64_t sum = 0;

	for (uint32_t i = 0; i < tables->state->bucket_count * LB_WAYS; i++) {
		int64_t flows = lb_client_flows(tables->clients[i / LB_WAYS].words[i % LB_WAYS]);

		ck_assert_int_ge(flows, 0);
		sum += flows;
	}
	return sum;
}

START_TEST(threads_that_open_one_flow_get_one_slot)
{
	static struct racer racers[THREADS];
	pthread_t threads[THREADS];
	pthread_barrier_t start;

	plain_start(&plain, 2 * RACED_FLOWS, configs[_i]);
	tables->quotas[1].max_client_flows = 100;
	pthread_barrier_init(&start, NULL, THREADS);
	for (int i = 0; i < THREADS; i++) {
		racers[i].start = &start;
		ck_assert_int_eq(pthread_create(&threads[i], NULL, race, &racers[i]), 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (int i = 1; i < THREADS; i++)
		ck_assert_mem_eq(racers[i].numbers, racers[0].numbers, sizeof(racers[0].numbers));
	ck_assert_uint_eq(tables->state->scheduled_by_user, RACED_FLOWS);
	ck_assert_int_eq(counted_flows(), RACED_FLOWS);
	assert_empty_once_expired();
	ck_assert_int_eq(counted_flows(), 0);
	plain_stop(&plain);
}
END_TEST

#define OWN_FLOWS 200

/* A thread's flows share their addresses with the other threads'. Its model is `open`. */
struct owner {
	uint32_t id, errors;
	bool open[OWN_FLOWS];
};

static void *open_and_end(void *context)
{
	struct owner *owner = context;
	unsigned int seed = owner->id;

	for (int step = 0; step < 100000; step++) {
		uint32_t own = rand_r(&seed) % OWN_FLOWS, client = own * THREADS + owner->id;
		struct packet syn = plain_syn(&plain, client);
		int number = lb_flow_find(tables, &syn.tuple, lb_now_exact());
		struct lb_slot slot;

		owner->errors += has_flow(client) != owner->open[own];
		if (number == LB_NO_SLOT)
			owner->errors += !move_to(open_flow(client), LB_FLOW_ESTABLISHED);
		else if (lb_slot_at(tables, number, &slot))
			owner->errors += !(step % 2 ? lb_flow_clear : lb_flow_retire)(
				tables, number, slot.seen, lb_now_exact());
		owner->open[own] = number == LB_NO_SLOT;
	}
	return NULL;
}

START_TEST(threads_leave_the_table_as_their_models_say)
{
	static struct owner owners[THREADS];
	pthread_t threads[THREADS];
	int64_t open = 0;

	plain_start(&plain, 8192, configs[_i]);
	tables->quotas[1].max_client_flows = 100;
	for (uint32_t i = 0; i < THREADS; i++) {
		owners[i] = (struct owner){ .id = i };
		ck_assert_int_eq(pthread_create(&threads[i], NULL, open_and_end, &owners[i]), 0);
	}
	for (int i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		ck_assert_uint_eq(owners[i].errors, 0);
		for (int own = 0; own < OWN_FLOWS; own++)
			open += owners[i].open[own];
	}
	ck_assert_int_eq(tables->state->established, open);
	ck_assert_int_eq(tables->quotas[1].established, open);
	ck_assert_int_le(counted_flows(), open);
	assert_empty_once_expired();
	ck_assert_int_eq(counted_flows(), 0);
	plain_stop(&plain);
}
END_TEST

START_TEST(a_backlog_corrects_polled_weights_and_sessions_do_not)
{
	const struct lb_backend *first;

	plain_start(&plain, 1024, "[service a]\nlisten = 10.9.9.9:80\nload = snmp\n" BACKENDS);
	first = &tables->backends[1];
	/* The others finish each flow at once. */
	for (uint32_t client = 0; client < 60; client++) {
		int number = open_flow(client);

		move_to(number,
			tables->buckets[number / LB_WAYS].flows[number % LB_WAYS].backend == 1
				? LB_FLOW_ESTABLISHED
				: LB_FLOW_CLOSED);
		if (client == 29) {
			ck_assert_int_eq(first->active, 2);
			map_sync_backlogs(plain.registry, 100 * NS_PER_S);
			map_sync_backlogs(plain.registry, 200 * NS_PER_S);
		}
	}
	ck_assert_int_eq(first->active, 4);
	plain_stop(&plain);
}
END_TEST

/* Whatever makes this fail needs a new LB_LAYOUT_VERSION, and a migration from this one. */
START_TEST(the_stored_layout_is_version_2)
{
	const struct packet_tuple tuple = {
		.src.words = { 1, 2, 3, 4 }, .dst.words = { 5, 6, 7, 8 }, 9, 10, .protocol = 6
	};
	const uint32_t key[10] = { 11, 12, 13, 14, 15, 16, 17, 18, 19, 20 };
	char layout[256];

	snprintf(layout, sizeof(layout), "%d: %zu %zu %zu %zu %zu %zu %zu %zu %zu %llx %llx",
		 LB_LAYOUT_VERSION, sizeof(struct lb_state), sizeof(struct lb_service),
		 sizeof(struct lb_backend), sizeof(struct lb_bucket), sizeof(struct lb_stats),
		 sizeof(struct lb_endpoint_key), sizeof(struct lb_quota), sizeof(struct lb_annex),
		 sizeof(struct lb_cell), lb_word(1, LB_FLOW_ESTABLISHED, 1), lb_hash(key, &tuple));
	ck_assert_str_eq(layout,
			 "2: 131328 512 256 576 40 24 192 65672 832 54001 3255607b9bf67f13");
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd's flow table");
	TCase *test = tcase_create("flows");

	tcase_add_loop_test(test, it_fills_to_max_flows_under_a_flood_and_loses_none, 0, 2);
	tcase_add_test(test, a_burst_of_max_flows_evicts_nothing);
	tcase_add_loop_test(test, threads_keep_the_counts_and_the_established_flows, 0, 2);
	tcase_add_loop_test(test, threads_that_open_one_flow_get_one_slot, 0, 2);
	tcase_add_loop_test(test, threads_leave_the_table_as_their_models_say, 0, 2);
	tcase_add_test(test, a_backlog_corrects_polled_weights_and_sessions_do_not);
	tcase_add_test(test, a_paused_udp_flow_keeps_its_port_while_others_are_free);
	tcase_add_test(test, a_removed_backend_keeps_its_record_while_it_has_a_flow);
	tcase_add_test(test, the_stored_layout_is_version_2);
	suite_add_tcase(suite, test);
	return suite;
}
