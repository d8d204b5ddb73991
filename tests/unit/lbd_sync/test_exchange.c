// SPDX-License-Identifier: BSD-2-Clause
/* Balancers with tables in ordinary memory, on a link that the test can cut. */
#include "../lbd/plain_tables.h"

#include "check_main.h"
#include "act/sync_exchange.h"

#define NODES 3
#define MAX_FLOWS 16384
#define QUEUED_MAX 2048
#define STEP_NS (5 * NS_PER_MS)
#define STEPS_TO_SETTLE 800

static const char config[] = "[service web]\nlisten = 10.9.9.9:80\ncheck = none\naffinity = 1h\n"
			     "backend = 10.2.0.11\nbackend = 10.2.0.12\nbackend = 10.2.0.13\n";

static struct node {
	struct plain plain;
	struct sync_exchange exchange;
	bool running, cut;
} nodes[NODES];

static struct {
	const struct node *sender;
	size_t bytes;
	uint8_t data[SYNC_MESSAGE_MAX_BYTES];
} queue[QUEUED_MAX];

static size_t queued;
static unsigned int loss_percent, damage_percent, seed = 1;
static uint64_t now_ns;

static void enqueue(void *node, const void *message, size_t bytes)
{
	if (queued == QUEUED_MAX)
		ck_abort_msg("the messages are not paced");
	queue[queued].sender = node;
	queue[queued].bytes = bytes;
	memcpy(queue[queued++].data, message, bytes);
}

static void start(struct node *node)
{
	plain_start(&node->plain, MAX_FLOWS, config);
	node->exchange = (struct sync_exchange){ node->plain.registry, enqueue, node,
						 .message_bytes = SYNC_MESSAGE_MAX_BYTES };
	sync_exchange_start(&node->exchange);
	node->running = true;
}

static void stop(struct node *node)
{
	if (!node->running)
		return;
	sync_exchange_stop(&node->exchange);
	plain_stop(&node->plain);
	node->running = false;
}

static bool happens(unsigned int percent)
{
	return (unsigned int)rand_r(&seed) % 100 < percent;
}

static void deliver(void)
{
	for (size_t i = 0; i < queued; i++) {
		while (happens(damage_percent))
			queue[i].data[rand_r(&seed) % queue[i].bytes] = rand_r(&seed);
		for (struct node *node = nodes; node < nodes + NODES; node++) {
			if (node->running && node != queue[i].sender && !node->cut &&
			    !queue[i].sender->cut && !happens(loss_percent))
				sync_exchange_receive(&node->exchange, queue[i].data,
						      queue[i].bytes, &(struct address){}, now_ns);
		}
	}
	queued = 0;
}

static void settle(void)
{
	for (int step = 0; step < STEPS_TO_SETTLE; step++) {
		now_ns += STEP_NS;
		for (struct node *node = nodes; node < nodes + NODES; node++) {
			if (node->running)
				sync_exchange_step(&node->exchange, now_ns);
		}
		deliver();
	}
}

static int find(struct node *node, uint32_t client, struct lb_sync_event *out)
{
	struct packet syn = plain_syn(&node->plain, client);
	int number = lb_flow_find(&node->plain.tables, &syn.tuple, LB_TICKS(now_ns));

	*out = (struct lb_sync_event){};
	sync_flows_read(&node->plain.tables, number, LB_TICKS(now_ns), out);
	return number;
}

/* As a packet does. */
static void advance(struct node *node, uint32_t client, enum lb_flow_state state)
{
	const struct tables *tables = &node->plain.tables;
	struct lb_sync_event event;
	int number = find(node, client, &event);
	struct lb_slot slot;

	ck_assert(lb_slot_at(tables, number, &slot));
	sync_flows_set_origin(tables, number, event.flow.origin, 0);
	lb_slot_move(tables, &slot, slot.seen,
		     lb_word(lb_word_tag(slot.seen), state, LB_TICKS(now_ns) + LB_SECONDS(3000)));
	find(node, client, &event);
	sync_exchange_report(&node->exchange, &event, now_ns);
}

static void open_flows(struct node *node, uint32_t first, uint32_t count)
{
	for (uint32_t client = first; client < first + count; client++) {
		struct lb_opening opening = { plain_syn(&node->plain, client), .service = 1 };
		struct lb_slot slot;
		int number = lb_flow_open(&node->plain.tables, &opening, LB_TICKS(now_ns));

		ck_assert(lb_slot_at(&node->plain.tables, number, &slot));
		/* The table's clock is the real one, and ours runs ahead. */
		lb_slot_move(&node->plain.tables, &slot, slot.seen,
			     lb_word(lb_word_tag(slot.seen), LB_FLOW_OPENING,
				     LB_TICKS(now_ns) + LB_SECONDS(40)));
		advance(node, client, LB_FLOW_ESTABLISHED);
	}
}

static void end_flows(struct node *node, uint32_t first, uint32_t count)
{
	for (uint32_t client = first; client < first + count; client++) {
		struct lb_sync_event event;
		int number = find(node, client, &event);

		ck_assert(lb_flow_clear(&node->plain.tables, number, event.word, LB_TICKS(now_ns)));
		sync_exchange_report_end(&node->exchange, &event.flow, now_ns);
	}
}

static void assert_all_hold(uint32_t first, uint32_t count)
{
	for (struct node *node = nodes; node < nodes + NODES; node++) {
		struct lb_sync_event ours, theirs;

		if (!node->running)
			continue;
		ck_assert_int_eq(node->plain.tables.state->established, count);
		for (uint32_t client = first; client < first + count; client++) {
			if (find(node, client, &ours) < 0 || find(nodes, client, &theirs) < 0 ||
			    ours.flow.backend != theirs.flow.backend)
				ck_abort_msg("node %td lacks flow %u", node - nodes, client);
		}
	}
}

static void set_backends(struct node *node, enum lb_backend_state state)
{
	for (int id = 1; id <= 3; id++)
		node->plain.tables.backends[id].state = state;
}

static void set_up(void)
{
	now_ns = vnf_now_ns();
	loss_percent = damage_percent = 0;
	start(&nodes[0]);
	start(&nodes[1]);
	settle();
}

static void tear_down(void)
{
	for (struct node *node = nodes; node < nodes + NODES; node++)
		stop(node);
}

START_TEST(a_link_that_loses_messages_still_ends_in_step)
{
	start(&nodes[2]);
	loss_percent = 20;
	open_flows(&nodes[0], 0, 2000);
	open_flows(&nodes[1], 2000, 2000);
	settle();
	end_flows(&nodes[0], 0, 1000);
	settle();
	loss_percent = 0;
	settle();
	assert_all_hold(1000, 3000);
	ck_assert_int_eq(sync_exchange_count_peers(&nodes[2].exchange, SYNC_PEER_IN_STEP, now_ns),
			 2);
}

START_TEST(copies_of_flows_that_ended_unheard_neither_stay_nor_come_back)
{
	open_flows(&nodes[0], 0, 100);
	settle();
	nodes[1].cut = true;
	end_flows(&nodes[0], 0, 60);
	settle();
	nodes[1].cut = false;
	settle();
	assert_all_hold(60, 40);
}

/* With _i, the sync link is cut too. */
START_TEST(flows_that_a_cut_off_master_discards_live_on)
{
	struct lb_sync_event event;
	struct lb_slot slot;

	open_flows(&nodes[0], 0, 100);
	settle();
	ck_assert(lb_slot_at(&nodes[0].plain.tables, find(&nodes[0], 0, &event), &slot));
	slot.flow->backend_next = 12345; /* by data, which is not announced */
	nodes[0].cut = _i;
	set_backends(&nodes[0], LB_BACKEND_DOWN);
	end_flows(&nodes[0], 0, 100);
	settle();
	nodes[0].cut = false;
	settle();
	assert_all_hold(0, 100);
	find(&nodes[1], 0, &event);
	ck_assert(_i || event.flow.backend_next == 12345);
}

START_TEST(flows_of_a_backend_that_both_take_for_dead_end)
{
	open_flows(&nodes[0], 0, 100);
	settle();
	set_backends(&nodes[0], LB_BACKEND_DOWN);
	set_backends(&nodes[1], LB_BACKEND_DOWN);
	end_flows(&nodes[0], 0, 100);
	settle();
	for (uint32_t client = 0; client < 100; client++) {
		struct lb_sync_event event;

		ck_assert(find(&nodes[0], client, &event) < 0 &&
			  find(&nodes[1], client, &event) < 0);
	}
}

/* More often than there is room to remember peers. */
START_TEST(idle_flows_outlive_every_balancer_that_held_them)
{
	open_flows(&nodes[0], 0, 100);
	settle();
	for (size_t turn = 0; turn < 2 * SYNC_BALANCERS_MAX + 4; turn++) {
		struct node *node = &nodes[turn > SYNC_BALANCERS_MAX + 2];

		stop(node);
		start(node);
		settle();
		assert_all_hold(0, 100);
	}
}

START_TEST(a_joiner_learns_the_affinity_of_clients_with_no_flow)
{
	open_flows(&nodes[0], 0, 5000);
	end_flows(&nodes[0], 0, 5000);
	settle();

	uint32_t chosen[5];

	for (uint32_t address = 0; address < ARRAY_SIZE(chosen); address++) {
		struct packet syn = plain_syn(&nodes[0].plain, 1000 * address);

		chosen[address] = lb_pick(&nodes[0].plain.tables, 1, &syn.tuple, LB_TICKS(now_ns));
	}
	stop(&nodes[0]);
	start(&nodes[2]);
	settle();
	for (uint32_t address = ARRAY_SIZE(chosen); address-- > 0;) {
		struct packet syn = plain_syn(&nodes[2].plain, 1000 * address);

		ck_assert_int_eq(lb_pick(&nodes[2].plain.tables, 1, &syn.tuple, LB_TICKS(now_ns)),
				 chosen[address]);
	}
}

START_TEST(two_fins_seen_by_two_balancers_close_the_flow)
{
	open_flows(&nodes[0], 0, 1);
	settle();
	advance(&nodes[0], 0, LB_FLOW_BACKEND_CLOSED);
	advance(&nodes[1], 0, LB_FLOW_CLIENT_CLOSED);
	settle();
	assert_all_hold(0, 0);
}

START_TEST(a_flow_that_two_handed_to_each_other_reaches_a_third)
{
	open_flows(&nodes[0], 0, 1);
	settle();
	advance(&nodes[0], 0, LB_FLOW_ESTABLISHED);
	advance(&nodes[1], 0, LB_FLOW_ESTABLISHED);
	settle();
	start(&nodes[2]);
	settle();
	assert_all_hold(0, 1);
}

START_TEST(damaged_messages_leave_the_counts_right)
{
	const struct tables *tables = &nodes[1].plain.tables;
	struct lb_sync_event event;
	int64_t established = 0;

	damage_percent = 80;
	open_flows(&nodes[0], 0, 3000);
	settle();
	for (uint32_t place = 0; place < sync_flows_slots(tables); place++) {
		if (!sync_flows_read(tables, sync_flows_number(tables, place), 0, &event))
			continue;
		if (!nodes[1].plain.registry->backends[event.flow.backend])
			ck_abort_msg("a flow leads to no backend");
		established += lb_word_state(event.word) >= LB_FLOW_ESTABLISHED;
	}
	ck_assert_int_eq(tables->state->established, established);
	ck_assert(established && nodes[1].exchange.counts.malformed &&
		  nodes[1].exchange.counts.entries[SYNC_UNKNOWN_BACKEND]);
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd_sync_exchange");
	TCase *tests = tcase_create("exchange");

	tcase_set_timeout(tests, 300);
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_link_that_loses_messages_still_ends_in_step);
	tcase_add_test(tests, copies_of_flows_that_ended_unheard_neither_stay_nor_come_back);
	tcase_add_loop_test(tests, flows_that_a_cut_off_master_discards_live_on, 0, 2);
	tcase_add_test(tests, flows_of_a_backend_that_both_take_for_dead_end);
	tcase_add_test(tests, idle_flows_outlive_every_balancer_that_held_them);
	tcase_add_test(tests, a_joiner_learns_the_affinity_of_clients_with_no_flow);
	tcase_add_test(tests, two_fins_seen_by_two_balancers_close_the_flow);
	tcase_add_test(tests, a_flow_that_two_handed_to_each_other_reaches_a_third);
	tcase_add_test(tests, damaged_messages_leave_the_counts_right);
	suite_add_tcase(suite, tests);
	return suite;
}
