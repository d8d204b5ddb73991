// SPDX-License-Identifier: BSD-2-Clause
/* Seeded comparisons of the engines' answers with the table's own. */
#include "backend_cases.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define CAPACITY 240
#define READERS 2

static const struct {
	uint32_t key, value;
} sizes[] = { { 1, 0 }, { 4, 3 }, { 13, 8 }, { 16, 8 }, { 40, 24 }, { 256, 1024 } };

/* Every byte depends on `number`, so that a torn or misplaced copy shows. */
static void fill(uint8_t *bytes, size_t size, uint8_t number)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = number + i * 7;
}

START_TEST(answers_equal_the_tables)
{
	struct vnf_halo *halo = test_halo((struct vnf_halo_options){ 0 });
	struct vnf_table *table = test_table(100, sizes[_i].key, sizes[_i].value);
	struct vnf_halo_table *attached = test_attach(halo, table);
	uint8_t key[VNF_TABLE_MAX_KEY_SIZE], want[VNF_TABLE_MAX_VALUE_SIZE];
	uint8_t got[VNF_TABLE_MAX_VALUE_SIZE];
	unsigned int hits = 0, lookups = 200 * test_rounds;
	uint64_t random = _i;

	for (unsigned int i = 0; i < lookups; i++) {
		for (int write = 0; write < 4; write++) {
			fill(key, sizes[_i].key, test_random(&random));
			fill(want, sizes[_i].value, test_random(&random));
			if (write)
				vnf_table_put(table, key, want);
			else
				vnf_table_delete(table, key, NULL);
		}
		fill(key, sizes[_i].key, test_random(&random));
		memset(want, 0x5a, sizeof(want));
		memset(got, 0x5a, sizeof(got));

		int answer = vnf_table_lookup(table, key, want);

		ck_assert_int_eq(vnf_halo_lookup_b(attached, key, got), answer);
		ck_assert_mem_eq(got, want, sizeof(got));
		hits += !answer;
	}
	ck_assert(hits > 0 && hits < lookups);
	vnf_halo_destroy(halo);
	vnf_table_destroy(table);
}

/*
 * Keys below STAYING are always in the table, those from NEVER on never are, and the rest come and
 * go in a table so full that inserts move the others. Values are several words, and are rewritten.
 */
#define STAYING 120
#define NEVER 1000

struct value {
	uint64_t key, version, check;
};

struct race {
	struct vnf_halo *halo;
	struct vnf_table *table;
	struct vnf_halo_table *attached;
	atomic_uint seeds;
	atomic_uint readers;
	atomic_ulong writes;
};

static struct value value_of(uint64_t key, uint64_t version)
{
	return (struct value){ key, version, ~(key * version) };
}

static void check_answer(uint64_t key, const struct value *value)
{
	if (value ? key >= NEVER || value->key != key || value->check != ~(key * value->version)
		  : key < STAYING)
		ck_abort_msg("key %lu was %s", key, value ? "given a wrong value" : "missed");
}

static void *read_beside_writer(void *argument)
{
	struct race *race = argument;
	uint64_t random = race->seeds++, keys[VNF_HALO_LINE_SLOTS];
	struct vnf_halo_line *line;
	struct value value;

	OK(vnf_halo_line_create(race->halo, &line));
	for (unsigned int i = 0; i < 200 * test_rounds || race->writes < 10000; i++) {
		for (unsigned int slot = 0; slot < VNF_HALO_LINE_SLOTS; slot++) {
			keys[slot] = test_random(&random) % (slot % 2 ? STAYING : NEVER + 200);
			if (vnf_halo_lookup_nb(race->attached, &keys[slot], line, slot))
				ck_abort_msg("a query was refused");
		}
		check_answer(keys[1],
			     vnf_halo_lookup_b(race->attached, &keys[1], &value) ? NULL : &value);
		vnf_halo_line_wait(line);
		for (unsigned int slot = 0; slot < VNF_HALO_LINE_SLOTS; slot++)
			check_answer(keys[slot], vnf_halo_line_value(line, slot));
	}
	vnf_halo_line_destroy(line);
	race->readers--;
	return NULL;
}

static void write_until_readers_end(struct race *race)
{
	uint64_t random = 99;

	while (race->readers) {
		uint64_t key = test_random(&random) % NEVER;
		struct value value = value_of(key, race->writes++);

		if (vnf_table_put(race->table, &key, &value) != -ENOSPC)
			continue;
		do
			key = STAYING + test_random(&random) % (NEVER - STAYING);
		while (vnf_table_delete(race->table, &key, NULL));
		/* On two CPUs, a writer that never rests leaves none for a reader or the engine. */
		if (test_random(&random) % 256 == 0)
			nanosleep(&(struct timespec){ .tv_nsec = 1000 }, NULL);
	}
}

START_TEST(a_concurrent_writer_hides_and_tears_nothing)
{
	struct race race = {
		.halo = test_halo((struct vnf_halo_options){ .flags = _i ? VNF_HALO_HYBRID : 0,
							     .flow_window = 64 }),
		.table = test_table(CAPACITY, sizeof(uint64_t), sizeof(struct value)),
		.readers = READERS,
	};
	pthread_t readers[READERS];
	struct value want, got;

	for (uint64_t key = 0; key < STAYING; key++) {
		want = value_of(key, 0);
		OK(vnf_table_insert(race.table, &key, &want));
	}
	race.attached = test_attach(race.halo, race.table);
	for (int i = 0; i < READERS; i++)
		OK(pthread_create(&readers[i], NULL, read_beside_writer, &race));
	write_until_readers_end(&race);
	for (int i = 0; i < READERS; i++)
		OK(pthread_join(readers[i], NULL));

	for (uint64_t key = 0; key < NEVER; key += 3) {
		ck_assert_int_eq(vnf_halo_lookup_b(race.attached, &key, &got),
				 vnf_table_lookup(race.table, &key, &want));
		ck_assert_mem_eq(&got, &want, sizeof(got));
	}
	vnf_halo_destroy(race.halo);
	vnf_table_destroy(race.table);
}

/* Addresses come from a small space, so that rules overlap and headers match several. */
static void random_addresses(union vnf_addresses *ip, uint64_t *random)
{
	for (size_t i = 0; i < sizeof(ip->v6.src); i++) {
		ip->v6.src[i] = i < 8 ? test_random(random) % 2 : 0;
		ip->v6.dst[i] = i < 4 ? test_random(random) % 2 : 0;
	}
}

static void add_random_rule(struct vnf_classifier *classifier, uint32_t id, uint64_t *random)
{
	struct vnf_rule rule = VNF_RULE_INIT;

	rule.id = id;
	rule.priority = test_random(random) % 50;
	rule.family = id % 2 ? VNF_IPV4 : VNF_IPV6;
	rule.src_prefix_len = test_random(random) % 33;
	rule.dst_prefix_len = test_random(random) % 33;
	rule.dst_ports.first = test_random(random) % 32;
	rule.dst_ports.last = rule.dst_ports.first + test_random(random) % 3;
	rule.protocol = id % 3 ? 6 : VNF_ANY_PROTOCOL;
	random_addresses(&rule.ip, random);
	OK(vnf_classifier_add(classifier, &rule));
}

static unsigned int compare_headers(struct vnf_halo_classifier *attached,
				    const struct vnf_classifier *classifier, uint64_t *random)
{
	unsigned int matches = 0;
	uint32_t id;

	for (unsigned int i = 0; i < 50 * test_rounds; i++) {
		struct vnf_header header = { .dst_port = test_random(random) % 40,
					     .protocol = i % 5 ? 6 : 17,
					     .family = i % 2 ? VNF_IPV4 : VNF_IPV6 };

		random_addresses(&header.ip, random);
		OK(vnf_halo_classify(attached, &header, &id));
		ck_assert_uint_eq(id, vnf_classifier_lookup(classifier, &header));
		matches += id != VNF_NO_MATCH;
	}
	return matches;
}

START_TEST(a_batch_of_tuples_equals_the_classifier)
{
	struct vnf_halo *halo = test_halo(
		(struct vnf_halo_options){ .flags = _i ? VNF_HALO_HYBRID : 0, .flow_window = 32 });
	struct vnf_halo_classifier *attached;
	struct vnf_classifier *classifier;
	uint64_t random = _i;

	OK(vnf_classifier_create(NULL, &classifier));
	OK(vnf_halo_classifier_attach(halo, classifier, &attached));
	ck_assert_uint_eq(compare_headers(attached, classifier, &random), 0);
	for (uint32_t id = 0; id < 2000; id++)
		add_random_rule(classifier, id, &random);
	ck_assert_uint_gt(compare_headers(attached, classifier, &random), 0);
	for (uint32_t id = 300; id < 2000; id++)
		OK(vnf_classifier_remove(classifier, id));
	ck_assert_uint_gt(compare_headers(attached, classifier, &random), 0);
	ck_assert_uint_gt(test_info(halo).queries, 0);

	vnf_halo_classifier_detach(attached);
	vnf_classifier_destroy(classifier);
	vnf_halo_destroy(halo);
}

TCase *property_cases(void)
{
	TCase *cases = tcase_create("properties");

	tcase_add_loop_test(cases, answers_equal_the_tables, 0, sizeof(sizes) / sizeof(sizes[0]));
	tcase_add_loop_test(cases, a_concurrent_writer_hides_and_tears_nothing, 0, 2);
	tcase_add_loop_test(cases, a_batch_of_tuples_equals_the_classifier, 0, 2);
	return cases;
}
