// SPDX-License-Identifier: BSD-2-Clause
/* Readers beside a writer that keeps a small table full, so that entries move all the time. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

#include "helpers.h"
#include "table/internal.h"

#define READERS 2
#define BURST 16 /* over TABLE_CACHE_LEAD */
#define MAX_WORDS 128

/* Keys below `lasting` are only ever updated. The others come and go. */
struct scene {
	struct vnf_table *table;
	uint64_t lasting, keys;
	size_t words; /* of a value: each holds the key and the same serial number */
	atomic_ulong rounds, faults;
	atomic_bool done;
	uint64_t random, serial; /* the writer's */
};

struct key {
	uint64_t number, inverse;
};

static struct key key_of(uint64_t number)
{
	return (struct key){ number, ~number };
}

static bool answer_right(const struct scene *scene, uint64_t number, bool hit,
			 const uint64_t *value)
{
	if (!hit)
		return number >= scene->lasting;
	for (size_t i = 0; i < scene->words; i++)
		if (value[i] != value[0] || (uint32_t)value[i] != number)
			return false;
	return true;
}

static void read_round(struct scene *scene, uint64_t *random)
{
	uint64_t values[BURST * MAX_WORDS], hits;
	struct key keys[BURST];
	const void *pointers[BURST];

	for (int i = 0; i < BURST; i++) {
		keys[i] = key_of(random_below(random, scene->keys));
		pointers[i] = &keys[i];
		if (!answer_right(scene, keys[i].number,
				  !vnf_table_lookup(scene->table, &keys[i], values), values))
			scene->faults++;
	}
	/* A full table would not choose this lookup by itself. */
	for (int i = 0; i < BURST; i++)
		if (!answer_right(scene, keys[i].number,
				  !scene->table->readers.sparse(scene->table, &keys[i], values),
				  values))
			scene->faults++;
	vnf_table_lookup_bulk(scene->table, pointers, BURST, values, &hits);
	for (int i = 0; i < BURST; i++)
		if (!answer_right(scene, keys[i].number, hits >> i & 1, values + i * scene->words))
			scene->faults++;
	scene->rounds++;
}

static void put(struct scene *scene, uint64_t number)
{
	struct key key = key_of(number);
	uint64_t value[MAX_WORDS];

	scene->serial++;
	for (size_t i = 0; i < scene->words; i++)
		value[i] = scene->serial << 32 | number;
	vnf_table_put(scene->table, &key, value);
}

static void write_round(struct scene *scene)
{
	uint64_t passing = scene->keys - scene->lasting;
	struct key key = key_of(scene->lasting + random_below(&scene->random, passing));

	vnf_table_delete(scene->table, &key, NULL);
	put(scene, scene->lasting + random_below(&scene->random, passing));
	put(scene, scene->lasting + random_below(&scene->random, passing));
	put(scene, random_below(&scene->random, scene->lasting));
}

static void scene_init(struct scene *scene, int simd, uint64_t capacity, size_t words)
{
	struct vnf_table_options options = { sizeof(options), capacity,	 sizeof(struct key),
					     words * 8,	      .seed = 1, .simd = simd };

	*scene = (struct scene){ .lasting = capacity / 2, .keys = capacity * 2, .words = words };
	require(vnf_table_create(&options, &scene->table) == 0);
	/* Lets the table fill to its last slot, where nearly every insert moves entries. */
	scene->table->capacity = scene->table->view.shape.buckets * TABLE_WAYS - 1;
	for (uint64_t number = 0; number < capacity; number++)
		put(scene, number);
}

static void scene_finish(struct scene *scene)
{
	ck_assert_uint_eq(scene->faults, 0);
	vnf_table_destroy(scene->table);
}

static const struct {
	uint64_t capacity;
	size_t words;
	enum table_fetch fetch;
} shapes[] = {
	{ 24, 1, TABLE_FETCH_NOTHING },	      { 24, 1, TABLE_FETCH_BOTH },
	{ 24, 1, TABLE_FETCH_FIRST },	      { 24, 6, TABLE_FETCH_NOTHING },
	{ 520, MAX_WORDS, TABLE_FETCH_BOTH },
};

static void *reader(void *argument)
{
	struct scene *scene = argument;
	uint64_t random = (uintptr_t)&random;

	while (!scene->done)
		read_round(scene, &random);
	return NULL;
}

START_TEST(readers_are_right_beside_a_writer)
{
	for (size_t s = 0; s < COUNT_OF(shapes); s++) {
		struct scene scene;
		pthread_t threads[READERS];

		scene_init(&scene, _i, shapes[s].capacity, shapes[s].words);
		scene.table->fetch = shapes[s].fetch;
		for (int i = 0; i < READERS; i++)
			require(pthread_create(&threads[i], NULL, reader, &scene) == 0);
		for (size_t i = 0; i < 200000 / scene.words || scene.rounds < 10000; i++)
			write_round(&scene);
		scene.done = true;
		for (int i = 0; i < READERS; i++)
			pthread_join(threads[i], NULL);
		scene_finish(&scene);
	}
}
END_TEST

/* A timer stops one side at an arbitrary instruction and runs the other, on any number of CPUs. */
static struct scene interrupted;
static atomic_uint interruptions;

static void interrupt_with(void (*handler)(int))
{
	struct itimerval timer = { .it_value.tv_usec = 20 };

	signal(SIGALRM, handler);
	setitimer(ITIMER_REAL, &timer, NULL);
}

/* NOLINTBEGIN(bugprone-signal-handler): the table takes no lock and allocates nothing. */
static void read_in_handler(int number)
{
	static uint64_t random;

	(void)number;
	for (int i = 0; i < 4; i++)
		read_round(&interrupted, &random);
	interruptions++;
}

static void write_in_handler(int number)
{
	(void)number;
	for (int i = 0; i < 8; i++)
		write_round(&interrupted);
	interruptions++;
}
/* NOLINTEND(bugprone-signal-handler) */

static void run_interrupted(int simd, bool stop_writer)
{
	uint64_t random = 1;

	for (size_t s = 0; s < COUNT_OF(shapes); s++) {
		scene_init(&interrupted, simd, shapes[s].capacity, shapes[s].words);
		interrupted.table->fetch = shapes[s].fetch;
		interruptions = 0;
		for (unsigned int i = 0; i < 2000; i++) {
			interrupt_with(stop_writer ? read_in_handler : write_in_handler);
			while (interruptions == i) {
				if (stop_writer)
					write_round(&interrupted);
				else
					read_round(&interrupted, &random);
			}
		}
		scene_finish(&interrupted);
	}
}

/* A reader that waited for the writer would never return. */
START_TEST(readers_finish_wherever_the_writer_stops)
{
	run_interrupted(_i, true);
}
END_TEST

START_TEST(readers_are_right_wherever_they_stop)
{
	run_interrupted(_i, false);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("table threads");
	TCase *cases = tcase_create("threads");

	add_for_each_path(cases, readers_are_right_beside_a_writer);
	add_for_each_path(cases, readers_finish_wherever_the_writer_stops);
	add_for_each_path(cases, readers_are_right_wherever_they_stop);
	suite_add_tcase(suite, cases);
	return suite;
}
