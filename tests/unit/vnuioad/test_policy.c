// SPDX-License-Identifier: BSD-2-Clause
/* The policy, on small scenarios as a user would write them. */
#include "check_main.h"
#include "decide/explain.h"
#include "decide/placement.h"
#include "decide/policy.h"
#include "report/simulator.h"
#include "common/config/units.h"
#include "common/text.h"

#include <string.h>
#include <sys/mman.h>

/* Four nodes in a ring, with eth0 on node 1 and eth1 on node 3. Keys may follow for node 1. */
#define NODE(id, distances) "[node " #id "]\ncpus=8\nmemory=100GiB\ndistances=" distances "\n"
#define RING                                                                                     \
	"[scenario]\nnodes=0-3\n[nic eth0]\nnode=1\n[nic eth1]\nnode=3\n" NODE(0, "10 16 22 16") \
		NODE(2, "22 16 10 16") NODE(3, "16 22 16 10") NODE(1, "16 10 16 22")
#define GUEST(name, gib, pps) \
	"[guest " #name "]\nmemory=" #gib "GiB\nruns_on=3\ntraffic=" #pps " on eth0\n"

static struct thresholds limits;
static struct scenario *scenario;
static struct simulator *simulator;
static int actions[ACTION_COUNT];

static void set_up(void)
{
	limits = policy_defaults;
}

static void tear_down(void)
{
	simulator_free(TAKE(simulator));
	scenario_free(TAKE(scenario));
}

static void pass(int seconds)
{
	memset(actions, 0, sizeof(actions));
	while (seconds--) {
		ck_assert_int_eq(simulator_step(simulator), 0);
		for (size_t i = 0; i < scenario->guest_count; i++)
			actions[simulator->decisions[i].action]++;
	}
}

static void play(const char *text, int seconds)
{
	CLEANUP(close) int fd = memfd_create("scenario", 0);
	struct error error;
	char path[32];

	dprintf(fd, "%s", text);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	scenario = scenario_load(path, NULL, &error);
	ck_assert_msg(scenario, "%s", error.text);
	simulator = simulator_new(scenario, &limits);
	pass(seconds);
}

#define assert_placement(guest, mask) \
	ck_assert_uint_eq(simulator->truth.guests[guest].placement.nodes, mask)
#define assert_bound(guest, mask) ck_assert_uint_eq(simulator->truth.guests[guest].bound, mask)
#define memory_share(guest, mask) \
	placement_memory_share(&simulator->truth, &simulator->truth.guests[guest], mask)
#define assert_memory(guest, mask) ck_assert_double_gt(memory_share(guest, mask), 0.999)

static void assert_explained(size_t guest, const char *words)
{
	struct explanation text = explain_fully(&simulator->seen, &simulator->decisions[guest]);

	ck_assert_msg(strstr(text.text, words), "%s", text.text);
}

START_TEST(only_guests_over_500_packets_move)
{
	play(RING GUEST(a, 1, 501) GUEST(b, 1, 500) GUEST(c, 4, 9000) "pinned=yes\n", 30);
	assert_placement(0, NODE_BIT(1));
	assert_memory(0, NODE_BIT(1));
	assert_placement(1, 0);
	assert_placement(2, 0);
}
END_TEST

START_TEST(a_burst_moves_nothing)
{
	play(RING GUEST(a, 1, 0) "traffic=2000 on eth0 from 10s\ntraffic=0 on eth0 from 11s\n", 60);
	ck_assert_int_eq(actions[ACTION_MOVE], 0);
	ck_assert_uint_eq(simulator->decisions[0].history.flaps, 1);
}
END_TEST

START_TEST(an_adopted_guest_is_not_flapped)
{
	play(RING GUEST(a, 4, 90000), 30);
	assert_placement(0, NODE_BIT(1));
	simulator->decisions[0].history = (struct history){ 0 };
	pass(2);
	ck_assert_uint_eq(simulator->decisions[0].history.flaps, 0);
}
END_TEST

START_TEST(a_released_guest_is_not_flapped)
{
	play(RING GUEST(a, 4, 90000) "traffic=0 on eth0 from 30s\n", 700);
	ck_assert_int_eq(actions[ACTION_RELEASE], 1);
	ck_assert_uint_eq(simulator->decisions[0].history.flaps, 0);
}
END_TEST

START_TEST(the_busiest_wins_and_the_rest_go_next_door_and_stay)
{
	limits.share_floor = 1;
	play(RING "other_memory=50GiB\n" GUEST(a, 20, 50000) GUEST(b, 20, 51000)
		     GUEST(c, 20, 49000),
	     200);
	assert_placement(1, NODE_BIT(1));
	assert_placement(0, NODE_BIT(0));
	assert_placement(2, NODE_BIT(0));
	assert_explained(0, "90% of its memory in use");
	ck_assert_int_eq(actions[ACTION_MOVE], 3);
	scenario->noise = 0.3;
	pass(3600);
	ck_assert_int_eq(actions[ACTION_MOVE], 0);
}
END_TEST

START_TEST(a_loser_that_can_gain_nothing_is_not_pinned)
{
	play(RING "other_cpu=6\n" GUEST(a, 4, 5000) "cpu=0.5\nrange=8 on 1\nrange=8 on 3\n", 30);
	assert_placement(0, 0);
	assert_explained(0, "82% of its cores in use");
	ck_assert_int_eq(actions[ACTION_BIND], 0);
}
END_TEST

START_TEST(nothing_moves_into_a_surge)
{
	play(RING "other_cpu=7 from 3s\n" GUEST(a, 4, 5000) "cpu=1\n", 30);
	ck_assert_int_eq(actions[ACTION_MOVE], 1);
	assert_placement(0, NODE_BIT(0));
}
END_TEST

START_TEST(a_busier_guest_displaces_another)
{
	play(RING "other_memory=50GiB\n" GUEST(a, 20, 50000)
		     GUEST(b, 20, 0) "traffic=500000 on eth0 from 100s\n",
	     125);
	assert_placement(0, NODE_BIT(1));
	pass(100);
	assert_placement(1, NODE_BIT(1));
	assert_memory(1, NODE_BIT(1));
	assert_placement(0, NODE_BIT(0));
}
END_TEST

START_TEST(guests_trade_places)
{
	play(RING GUEST(
		     a, 4,
		     5000) "vcpus=8\ncpu=5\n"
			   "[guest b]\nmemory=4GiB\nvcpus=8\ncpu=5\nruns_on=1\ntraffic=5000 on eth1\n",
	     30);
	assert_placement(0, NODE_BIT(1));
	assert_placement(1, NODE_BIT(3));
}
END_TEST

START_TEST(guests_count_at_their_maximum_and_moves_under_way_count)
{
	play(RING GUEST(a, 50, 60000) "resident=30GiB on 3\n" GUEST(
		     b, 50, 0) "resident=1GiB on 0\n"
			       "traffic=50000 on eth0 from 35s\n",
	     47);
	ck_assert(simulator->truth.guests[0].moving_memory);
	assert_placement(0, NODE_BIT(1));
	assert_placement(1, 0);
}
END_TEST

START_TEST(pages_that_would_not_repay_the_move_follow_only_past_twice_local)
{
	play(RING GUEST(a, 9, 2000) "resident=3GiB on 1\nresident=6GiB on 3\n" GUEST(
		     b, 9, 2000) "resident=2.9GiB on 1\nresident=6GiB on 3\n",
	     60);
	assert_placement(0, NODE_BIT(1));
	ck_assert_double_lt(memory_share(0, NODE_BIT(1)), 0.34);
	assert_memory(1, NODE_BIT(1));
}
END_TEST

START_TEST(accesses_come_from_the_best_source_that_has_enough)
{
	struct snapshot host = { &limits, .node_count = 2 };
	struct guest_state guest = { .placement.nodes = 1,
				     .resident_bytes = { 1, 9 },
				     .counters = { 900, 100 },
				     .faults = { 100, 900 } };
	struct accesses accesses;

	ck_assert_int_eq(policy_accesses(&host, &guest, &accesses), ACCESS_COUNTERS);
	guest.counters.local--;
	ck_assert_int_eq(policy_accesses(&host, &guest, &accesses), ACCESS_FAULTS);
	guest.faults.local--;
	ck_assert_int_eq(policy_accesses(&host, &guest, &accesses), ACCESS_RESIDENT);
	ck_assert_double_eq(accesses.remote, 9);

	/* Local faults are believed only once most of the memory is no longer elsewhere. */
	guest.faults = (struct accesses){ 900, 100 };
	ck_assert_int_eq(policy_accesses(&host, &guest, &accesses), ACCESS_RESIDENT);
	guest.resident_bytes[0] = 9;
	ck_assert_int_eq(policy_accesses(&host, &guest, &accesses), ACCESS_FAULTS);
}
END_TEST

START_TEST(a_short_node_widens_bindings_at_once)
{
	limits.memory = MEMORY_BIND;
	play(RING "other_memory=87GiB from 30s\n" GUEST(a, 4, 90000), 30);
	assert_bound(0, NODE_BIT(1));
	pass(1);
	ck_assert_int_eq(actions[ACTION_WIDEN], 1);
	pass(600);
	ck_assert_int_eq(actions[ACTION_BIND] + actions[ACTION_MOVE], 0);
}
END_TEST

START_TEST(huge_pages_must_be_there)
{
	play(RING
	     "huge_pages=6GiB\n" GUEST(a, 4, 90000) "huge_pages=yes\nresident=4GiB on 3\n" GUEST(
		     b, 4, 80000) "huge_pages=yes\nresident=4GiB on 3\n",
	     60);
	assert_memory(0, NODE_BIT(1));
	assert_placement(1, 0);
	assert_explained(1, "134% of its huge pages");
}
END_TEST

START_TEST(vfio_memory_is_never_tried)
{
	play(RING GUEST(a, 4, 90000) "vfio=yes\n" GUEST(
		     b, 4, 90000) "vfio=yes\nresident=1.5GiB on 1\nresident=2.5GiB on 3\n",
	     300);
	assert_placement(0, 0);
	assert_placement(1, NODE_BIT(1));
	assert_explained(0, "cannot move");
	ck_assert_int_eq(actions[ACTION_BIND], 0);
}
END_TEST

START_TEST(several_nics)
{
	play(RING GUEST(a, 4, 90000) "traffic=200000 on eth1\ntraffic=900000 on eth0 from 100s\n",
	     100);
	assert_placement(0, NODE_BIT(3));
	assert_explained(0, "its NIC is there");
	pass(60);
	assert_placement(0, NODE_BIT(1));
}
END_TEST

START_TEST(wide_guests)
{
	play(RING GUEST(a, 4, 90000) "vcpus=12\n" GUEST(b, 4, 90000) "vcpus=12\ncells=2\n" GUEST(
		     c, 4, 90000) "vcpus=30\n" GUEST(d, 90, 90000) "resident=1GiB on 3\n",
	     60);
	assert_memory(0, NODE_BIT(0) | NODE_BIT(1));
	assert_placement(1, NODE_BIT(0) | NODE_BIT(1));
	assert_memory(1, NODE_BIT(3));
	assert_explained(2, "whole host");
	assert_placement(3, NODE_BIT(0) | NODE_BIT(1));
}
END_TEST

START_TEST(an_overloaded_node_sheds_its_least_busy_guest)
{
	play(RING GUEST(a, 4, 5000) "vcpus=4\ncpu=1\ncpu=4 from 20s\n" GUEST(
		     b, 4, 9000) "vcpus=4\ncpu=1\ncpu=4 from 20s\n",
	     200);
	assert_placement(0, 0);
	assert_placement(1, NODE_BIT(1));
}
END_TEST

START_TEST(an_overloaded_guest_with_nowhere_to_go_is_let_go)
{
	play(RING GUEST(a, 4, 90000) "vcpus=8\ncpu=1\ncpu=8 from 20s\n", 600);
	assert_placement(0, 0);
	assert_bound(0, 0);
	ck_assert_int_eq(actions[ACTION_RELEASE], 1);
}
END_TEST

START_TEST(deciding_changes_nothing)
{
	struct decision again[2];

	play(RING GUEST(a, 4, 90000) GUEST(b, 4, 90000), 5);
	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(policy_decide(&simulator->seen, 5 * NS_PER_S, again), 0);
		ck_assert_int_eq(again[1].action, ACTION_MOVE);
		ck_assert_uint_eq(again[1].history.wanted_ns,
				  simulator->decisions[1].history.wanted_ns);
	}
}
END_TEST

#define TWO(keys)                                                                                 \
	"[scenario]\nnodes=0-1\n[nic eth0]\nnode=1\n[node 0]\ncpus=32\ncores=16\nmemory=256GiB\n" \
	"[node 1]\ncpus=32\ncores=16\nmemory=256GiB\n" keys
#define ON_0(name, pps) "[guest " #name "]\nmemory=4GiB\nruns_on=0\ntraffic=" #pps " on eth0\n"

START_TEST(memory_is_never_bound_by_default)
{
	play(RING GUEST(a, 4, 5000), 0);
	for (int second = 0; second < 30; second++) {
		pass(1);
		assert_bound(0, 0);
	}
	assert_memory(0, NODE_BIT(1));
}
END_TEST

START_TEST(a_move_must_pay)
{
	play(RING GUEST(small, 1, 650) GUEST(large, 16, 650) GUEST(busier, 16, 5000), 60);
	assert_memory(0, NODE_BIT(1));
	assert_placement(1, 0);
	assert_explained(1, "pays from 4444 packets");
	assert_memory(2, NODE_BIT(1));
}
END_TEST

START_TEST(an_eviction_must_pay)
{
	play(RING
	     "other_memory=39GiB\n[guest large]\nmemory=40GiB\nruns_on=1\ntraffic=600 on eth0\n" GUEST(
		     small, 2, 3000) "traffic=30000 on eth0 from 300s\n",
	     300);
	assert_memory(0, NODE_BIT(1));
	ck_assert_double_eq(memory_share(1, NODE_BIT(1)), 0);
	pass(300);
	assert_memory(1, NODE_BIT(1));
}
END_TEST

START_TEST(drifted_pages_are_fetched_again)
{
	play(RING GUEST(a, 10, 5000), 100);

	double *resident = simulator->truth.guests[0].resident_bytes;

	resident[1] -= 0x1p29;
	resident[2] += 0x1p29;
	pass(100);
	ck_assert_int_eq(actions[ACTION_BIND], 0);
	resident[1] -= 0x1p30;
	resident[2] += 0x1p30;
	pass(10);
	assert_memory(0, NODE_BIT(1));
}
END_TEST

START_TEST(threads_are_not_held_far_from_memory_that_cannot_follow)
{
	play(RING "other_memory=78GiB from 12s\n" GUEST(a, 10, 5000), 13);
	assert_placement(0, NODE_BIT(1));
	pass(100);
	assert_placement(0, 0);
}
END_TEST

START_TEST(nor_from_memory_that_could_not_be_moved)
{
	play(RING GUEST(a, 10, 5000), 13);
	assert_placement(0, NODE_BIT(1));
	simulator->seen.guests[0].memory_refused = true;
	pass(300);
	assert_placement(0, 0);
	ck_assert_int_eq(actions[ACTION_MOVE], 0);
}
END_TEST

START_TEST(siblings_are_not_cores)
{
	play(TWO("") ON_0(a, 9000) "vcpus=12\ncpu=10\n" ON_0(b, 5000) "vcpus=12\ncpu=10\n" ON_0(
		     c, 90000) "vcpus=32\ncpu=1\n",
	     60);
	assert_placement(0, NODE_BIT(1));
	assert_placement(1, 0);
	assert_explained(1, "125% of its cores");
	assert_placement(2, 0);
}
END_TEST

START_TEST(idle_vcpus_get_room_to_burst)
{
	play(TWO("") ON_0(a, 9000) "vcpus=16\n" ON_0(b, 8000) "vcpus=16\n" ON_0(
		     c, 7000) "vcpus=16\n" ON_0(d, 6000) "vcpus=16\n",
	     60);
	ck_assert_int_eq(actions[ACTION_MOVE], 3);
	assert_placement(3, 0);
}
END_TEST

#define BURSTS \
	"vcpus=12\ncpu=1\ncpu=12 from 100s\ncpu=1 from 130s\ncpu=12 from 400s\ncpu=1 from 430s\n"

START_TEST(a_burst_is_given_way_at_once_and_moves_no_pages)
{
	play(TWO("") ON_0(a, 5000) BURSTS ON_0(b, 9000) BURSTS, 100);
	assert_placement(0, NODE_BIT(1));
	pass(4);
	assert_placement(0, 0);
	assert_placement(1, NODE_BIT(1));
	ck_assert_double_lt(simulator->demands[0].wait + simulator->demands[1].wait, 1e-6);
	pass(900);
	ck_assert_int_eq(actions[ACTION_MOVE] + actions[ACTION_BIND] + actions[ACTION_RELEASE], 0);
	pass(100);
	assert_placement(0, NODE_BIT(1));
	ck_assert_int_eq(actions[ACTION_BIND], 0);
}
END_TEST

static void add_turns(char *text, size_t size, const char *nic, int turn_s, int first)
{
	for (int turn = 0; turn * turn_s < 4 * 3600; turn++)
		text_append(text, size, "traffic=%d on %s from %ds\n",
			    turn % 2 == first ? 20000 : 1000, nic, turn * turn_s);
}

static const int turns_s[] = { 120, 300, 900 };

/* Trading at every turn takes 16 moves or more in these 4 hours. */
static void assert_turns_settle(const char *text)
{
	play(text, 2 * 3600);
	ck_assert_int_ge(actions[ACTION_BIND], 2);
	ck_assert_int_le(actions[ACTION_BIND], 13);
	pass(2 * 3600 - 1);
	ck_assert_int_eq(actions[ACTION_BIND], 0);
}

START_TEST(guests_whose_traffic_takes_turns_stop_trading_memory)
{
	char text[16384] = TWO("other_memory=180GiB\n");

	for (int guest = 0; guest < 2; guest++) {
		text_append(text, sizeof(text), "[guest g%d]\nmemory=16GiB\nruns_on=0\n", guest);
		add_turns(text, sizeof(text), "eth0", turns_s[_i], guest);
	}
	assert_turns_settle(text);
	ck_assert_double_gt(memory_share(0, NODE_BIT(1)) + memory_share(1, NODE_BIT(1)), 0.999);
}
END_TEST

START_TEST(nor_does_memory_follow_traffic_from_nic_to_nic_for_ever)
{
	char text[16384] = RING "[guest a]\nmemory=16GiB\nruns_on=0\n";

	add_turns(text, sizeof(text), "eth0", turns_s[_i], 0);
	add_turns(text, sizeof(text), "eth1", turns_s[_i], 1);
	assert_turns_settle(text);
}
END_TEST

#define BLIP "traffic=30000 on eth0 from 60s\ntraffic=10 on eth0 from 70s\n"

START_TEST(traffic_must_last_as_long_as_the_move_would)
{
	play(RING GUEST(a, 48, 0) BLIP "traffic=30000 on eth0 from 200s\n", 245);
	ck_assert_int_eq(actions[ACTION_MOVE] + actions[ACTION_BIND], 0);
	pass(70);
	assert_memory(0, NODE_BIT(1));
}
END_TEST

START_TEST(and_as_long_as_fetching_stray_pages_would)
{
	play(RING "[guest a]\nmemory=60GiB\nruns_on=1\nplaced=yes\nresident=30GiB on 1\n"
		  "resident=30GiB on 3\n" BLIP "traffic=30000 on eth0 from 200s\n",
	     225);
	ck_assert_int_eq(actions[ACTION_BIND], 0);
	pass(50);
	assert_memory(0, NODE_BIT(1));
}
END_TEST

#define DATABASE "[guest db]\nvcpus=14\nmemory=32GiB\nruns_on=1\ncpu=14\n"

START_TEST(pushing_a_guest_off_its_memory_must_pay)
{
	play(TWO("") DATABASE ON_0(r, 2000) "vcpus=12\ncpu=12\ntraffic=500000 on eth0 from 300s\n",
	     300);
	ck_assert_int_eq(actions[ACTION_MOVE], 0);
	assert_explained(1, "pushing other guests away");
	pass(30);
	assert_placement(1, NODE_BIT(1));
}
END_TEST

START_TEST(small_guests_do_not_push_it_off_together)
{
	play(TWO("") DATABASE ON_0(a, 2000) "cpu=1\n" ON_0(b, 4000) "cpu=1\n" ON_0(c,
										   3000) "cpu=1\n",
	     300);
	assert_placement(1, 0);
	assert_placement(2, NODE_BIT(1));
	assert_placement(3, NODE_BIT(1));
	ck_assert_double_eq(simulator->truth.guests[0].cores[0], 0);
}
END_TEST

/* Decides again on the last snapshot, in which the first guest now waits. */
static const struct decision *decide_with_wait(double waiting_cores)
{
	struct guest_state *guest = &simulator->seen.guests[0];

	guest->waiting_cores = guest->latest_waiting = waiting_cores;
	ck_assert_int_eq(
		policy_decide(&simulator->seen, simulator->elapsed_ns, simulator->decisions), 0);
	return simulator->decisions;
}

START_TEST(a_guest_that_waits_is_let_go_for_longer_each_time)
{
	play(TWO("") ON_0(a, 5000) "vcpus=4\ncpu=3\n", 30);
	ck_assert_int_eq(decide_with_wait(0.12)->action, ACTION_NONE);
	for (int pause_s = 120; pause_s <= 480; pause_s *= 2) {
		ck_assert_int_eq(decide_with_wait(0.5)->action, ACTION_RELEASE);
		pass(pause_s - 1);
		assert_placement(0, 0);
		pass(10);
		assert_placement(0, NODE_BIT(1));
	}
	simulator->seen.nodes[0].latest_cores = 32;
	ck_assert_int_eq(decide_with_wait(0.5)->action, ACTION_NONE);
}
END_TEST

START_TEST(a_mask_is_a_range_to_place_within)
{
	play(RING GUEST(a, 4, 9000) "range=7 on 1\nrange=8 on 3\n" GUEST(b, 4, 9000) "range=8 on 0\nrange=8 on 3\n" GUEST(
		     c, 4,
		     5000) "vcpus=4\ncpu=3\nrange=5 on 1\nrange=8 on 3\n" GUEST(d, 4,
										4000) "vcpus=4\ncpu=1.5\nrange=5 on 1\nrange=8 on 3\n",
	     60);
	assert_placement(0, NODE_BIT(1));
	assert_placement(1, NODE_BIT(0));
	assert_placement(2, NODE_BIT(1));
	assert_placement(3, 0);
}
END_TEST

START_TEST(no_guest_is_pinned_to_leftovers)
{
	play("[scenario]\nnodes=0-1\n[nic eth0]\nnode=1\n[node 0]\ncpus=8\nmemory=64GiB\n"
	     "[node 1]\ncpus=2\npinned_cores=6\nmemory=64GiB\n" ON_0(a, 9000) "vcpus=2\n" ON_0(
		     b, 9000),
	     60);
	assert_placement(0, 0);
	assert_explained(0, "too few cores left");
	assert_placement(1, NODE_BIT(1));
}
END_TEST

/* The firmware gives every other node the same distance. */
#define FLAT(id) "[node " #id "]\ncpus=8\nmemory=64GiB\n"
static const struct {
	const char *keys;
	nodemask nodes;
} neighbours[] = { { "", 0 },
		   { "socket=1,3\n", NODE_BIT(3) },
		   { "socket=1-3\ncache=1,3\n", NODE_BIT(3) },
		   { "distances=32 10 32 12\n", NODE_BIT(3) } };

START_TEST(the_next_best_node_shares_the_socket_or_the_cache)
{
	char text[512];

	snprintf(text, sizeof(text),
		 "[scenario]\nnodes=0-3\n[nic eth0]\nnode=1\n" FLAT(0) FLAT(2) FLAT(3)
			 FLAT(1) "other_memory=50GiB\n%s" ON_0(a, 90000),
		 neighbours[_i].keys);
	play(text, 60);
	assert_placement(0, neighbours[_i].nodes);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("policy");
	TCase *tests = tcase_create("policy");

	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_set_timeout(tests, 120);
	tcase_add_test(tests, only_guests_over_500_packets_move);
	tcase_add_test(tests, a_burst_moves_nothing);
	tcase_add_test(tests, an_adopted_guest_is_not_flapped);
	tcase_add_test(tests, a_released_guest_is_not_flapped);
	tcase_add_test(tests, the_busiest_wins_and_the_rest_go_next_door_and_stay);
	tcase_add_test(tests, a_loser_that_can_gain_nothing_is_not_pinned);
	tcase_add_test(tests, a_busier_guest_displaces_another);
	tcase_add_test(tests, nothing_moves_into_a_surge);
	tcase_add_test(tests, guests_trade_places);
	tcase_add_test(tests, guests_count_at_their_maximum_and_moves_under_way_count);
	tcase_add_test(tests, pages_that_would_not_repay_the_move_follow_only_past_twice_local);
	tcase_add_test(tests, accesses_come_from_the_best_source_that_has_enough);
	tcase_add_test(tests, a_short_node_widens_bindings_at_once);
	tcase_add_test(tests, huge_pages_must_be_there);
	tcase_add_test(tests, vfio_memory_is_never_tried);
	tcase_add_test(tests, several_nics);
	tcase_add_test(tests, wide_guests);
	tcase_add_test(tests, an_overloaded_node_sheds_its_least_busy_guest);
	tcase_add_test(tests, an_overloaded_guest_with_nowhere_to_go_is_let_go);
	tcase_add_test(tests, deciding_changes_nothing);
	tcase_add_test(tests, memory_is_never_bound_by_default);
	tcase_add_test(tests, a_move_must_pay);
	tcase_add_test(tests, an_eviction_must_pay);
	tcase_add_test(tests, drifted_pages_are_fetched_again);
	tcase_add_test(tests, threads_are_not_held_far_from_memory_that_cannot_follow);
	tcase_add_test(tests, nor_from_memory_that_could_not_be_moved);
	tcase_add_test(tests, siblings_are_not_cores);
	tcase_add_test(tests, idle_vcpus_get_room_to_burst);
	tcase_add_test(tests, a_burst_is_given_way_at_once_and_moves_no_pages);
	tcase_add_test(tests, a_guest_that_waits_is_let_go_for_longer_each_time);
	tcase_add_loop_test(tests, guests_whose_traffic_takes_turns_stop_trading_memory, 0,
			    ARRAY_SIZE(turns_s));
	tcase_add_loop_test(tests, nor_does_memory_follow_traffic_from_nic_to_nic_for_ever, 0,
			    ARRAY_SIZE(turns_s));
	tcase_add_test(tests, traffic_must_last_as_long_as_the_move_would);
	tcase_add_test(tests, and_as_long_as_fetching_stray_pages_would);
	tcase_add_test(tests, pushing_a_guest_off_its_memory_must_pay);
	tcase_add_test(tests, small_guests_do_not_push_it_off_together);
	tcase_add_test(tests, a_mask_is_a_range_to_place_within);
	tcase_add_test(tests, no_guest_is_pinned_to_leftovers);
	tcase_add_loop_test(tests, the_next_best_node_shares_the_socket_or_the_cache, 0,
			    ARRAY_SIZE(neighbours));
	suite_add_tcase(suite, tests);
	return suite;
}
