// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "common/array.h"
#include "observe/listeners.h"
#include "observe/source_ports.h"

#define PORTS 40 /* the highest there are */
#define FIRST_PORT (PORT_COUNT - PORTS)
#define ADDRESSES 3

static const struct port_range linux_ephemeral = { 32768, 28232 };

static struct address address_at(unsigned int index)
{
	return address_from_raw(AF_INET, (uint8_t[]){ 10, 0, 0, index });
}

/* Appends ranges that do not overlap, and notes their ports. */
static void draw_listens(unsigned short *seed, struct service_config *service,
			 struct address address, bool *taken)
{
	for (uint32_t at = nrand48(seed) % 4; at < PORTS; at += nrand48(seed) % 5) {
		uint32_t count = 1 + nrand48(seed) % 9;
		uint32_t end = MIN(at + count, PORTS);

		service->listens[service->listen_count++] =
			(struct listen_config){ address, FIRST_PORT + at, FIRST_PORT + end - 1 };
		while (at < end)
			taken[at++] = true;
	}
}

START_TEST(a_wildcard_has_each_port_that_nothing_names)
{
	unsigned short seed[3] = { _i };
	struct listen_config listens[2][ADDRESSES * PORTS];
	struct service_config services[] = { { .listens = listens[0], .tcp = true, .udp = true },
					     { .listens = listens[1], .tcp = true } };
	bool wanted[PORTS] = {}, named[ADDRESSES][PORTS] = {};
	unsigned int times[ADDRESSES][2][PORTS] = {};
	CLEAR(wildcard_clear)
	struct wildcard wildcard = { calloc(ADDRESSES + 1, sizeof(struct address)),
				     .address_count = ADDRESSES + 1 };
	CLEANUP(free) struct listener *listeners = NULL;
	size_t count = 0;

	for (unsigned int i = 0; i <= ADDRESSES; i++)
		wildcard.addresses[i] = address_at((ADDRESSES - i) % ADDRESSES);
	draw_listens(seed, &services[0], (struct address){}, wanted);
	draw_listens(seed, &services[1], address_at(2), named[2]);
	draw_listens(seed, &services[1], address_at(0), named[0]);
	ck_assert_int_eq(wildcard_finish(&wildcard, &(struct config){ .services = services,
								      .service_count = 2 }),
			 0);
	ck_assert_int_eq(listeners_expand(&services[0], &wildcard, &listeners, &count), 0);
	ARRAY_FOREACH(it, listeners, count) {
		ck_assert_uint_le(it->first_port, it->last_port);
		for (uint32_t port = it->first_port; port <= it->last_port; port++)
			times[it->address.bytes[15]][it->protocol == IPPROTO_UDP]
			     [port - FIRST_PORT]++;
	}
	for (unsigned int i = 0; i < ADDRESSES * PORTS; i++) {
		unsigned int address = i / PORTS, port = i % PORTS;

		ck_assert_uint_eq(times[address][0][port], wanted[port] && !named[address][port]);
		ck_assert_uint_eq(times[address][1][port], wanted[port]);
	}
}
END_TEST

START_TEST(a_set_takes_just_the_ports_of_a_range)
{
	for (uint32_t first = FIRST_PORT; first < PORT_COUNT; first++) {
		for (uint32_t last = first; last < PORT_COUNT; last++) {
			struct port_set set = {};
			bool right = true;

			port_set_add(&set, first, last);
			for (uint32_t port = FIRST_PORT - 8; port < PORT_COUNT; port++)
				right &= !isset(set.bits, port) == (port < first || port > last);
			ck_assert(right);
		}
	}
}
END_TEST

static const struct {
	uint32_t first, last; /* of a service */
	struct port_range chosen;
	bool avoids;
} choices[] = {
	{ 80, 80, { 1024, 31744 }, true },	 { 16000, 16000, { 1024, 31744 }, true },
	{ 30000, 40000, { 1024, 28976 }, true }, { 1, 9999, { 10000, 22768 }, true },
	{ 2000, 26000, { 61000, 4536 }, true },	 { 1, 65535, { 1024, 31744 }, false },
};

START_TEST(full_nat_keeps_clear_of_a_services_ports)
{
	struct port_set avoided = {};
	bool shared;

	port_set_add(&avoided, choices[_i].first, choices[_i].last);

	struct port_range chosen = source_ports_choose(linux_ephemeral, &avoided, &shared);

	ck_assert_uint_eq(chosen.first, choices[_i].chosen.first);
	ck_assert_uint_eq(chosen.count, choices[_i].chosen.count);
	ck_assert_int_eq(!!isset(avoided.bits, choices[_i].last), choices[_i].avoids);
	ck_assert(!shared);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lbd's listeners");
	TCase *test = tcase_create("listeners");

	tcase_add_loop_test(test, a_wildcard_has_each_port_that_nothing_names, 0, 32);
	tcase_add_test(test, a_set_takes_just_the_ports_of_a_range);
	tcase_add_loop_test(test, full_nat_keeps_clear_of_a_services_ports, 0, ARRAY_SIZE(choices));
	suite_add_tcase(suite, test);
	return suite;
}
