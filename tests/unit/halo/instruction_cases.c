// SPDX-License-Identifier: BSD-2-Clause
/* The instructions, and each of the paper's parts behind them. */
#include "backend_cases.h"

#include "halo/internal.h"
#include "table/internal.h"

#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum vnf_halo_backend test_backend;
unsigned int test_rounds = 1;

struct vnf_halo *test_halo(struct vnf_halo_options options)
{
	struct vnf_halo *halo;

	options.size = sizeof(options);
	options.backend = test_backend;
	OK(vnf_halo_create(&options, &halo));
	return halo;
}

struct vnf_table *test_table(uint64_t capacity, uint32_t key_size, uint32_t value_size)
{
	struct vnf_table_options options = { sizeof(options), capacity, key_size, value_size,
					     .seed = 1 };
	struct vnf_table *table;

	OK(vnf_table_create(&options, &table));
	return table;
}

struct vnf_halo_table *test_attach(struct vnf_halo *halo, struct vnf_table *table)
{
	struct vnf_halo_table *attached;

	OK(vnf_halo_attach(halo, table, &attached));
	return attached;
}

struct vnf_halo_info test_info(const struct vnf_halo *halo)
{
	struct vnf_halo_info info = { .size = sizeof(info) };

	OK(vnf_halo_get_info(halo, &info));
	return info;
}

uint64_t test_random(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return *state >> 24;
}

#define KEYS 1000

static struct vnf_halo *halo;
static struct vnf_table *table;
static struct vnf_halo_table *attached;
static struct vnf_halo_line *lines[2];

/* Key k, below KEYS, has the value 3k. */
static void start(struct vnf_halo_options options)
{
	halo = test_halo(options);
	table = test_table(KEYS, sizeof(uint64_t), sizeof(uint64_t));
	for (uint64_t key = 0; key < KEYS; key++)
		OK(vnf_table_insert(table, &key, &(uint64_t){ key * 3 }));
	attached = test_attach(halo, table);
	OK(vnf_halo_line_create(halo, &lines[0]));
	OK(vnf_halo_line_create(halo, &lines[1]));
}

static void stop(void)
{
	vnf_halo_destroy(halo);
	vnf_table_destroy(table);
}

static struct vnf_halo_table_info table_info(const struct vnf_halo_table *of)
{
	struct vnf_halo_table_info info = { .size = sizeof(info) };

	OK(vnf_halo_table_get_info(of, &info));
	return info;
}

static uint32_t bucket_of(uint64_t key)
{
	const struct table_shape *shape = &table->view.shape;

	return table_probe_of(shape, table_hash(shape, &key, sizeof(key))).bucket[0];
}

static void begin_write(uint64_t key)
{
	table->hook.acquire(table->hook.context, bucket_of(key));
}

static void end_write(uint64_t key)
{
	table->hook.release(table->hook.context, bucket_of(key));
}

static uint64_t value_in(const struct vnf_halo_line *line, unsigned int slot)
{
	const uint64_t *value = vnf_halo_line_value(line, slot);

	ck_assert_ptr_nonnull(value);
	return *value;
}

START_TEST(blocking_lookup_finds_and_misses)
{
	uint64_t value = 0;

	start((struct vnf_halo_options){ 0 });
	OK(vnf_halo_lookup_b(attached, &(uint64_t){ 7 }, &value));
	OK(vnf_halo_lookup_b(attached, &(uint64_t){ 8 }, NULL));
	ck_assert_int_eq(vnf_halo_lookup_b(attached, &(uint64_t){ KEYS }, &value), -ENOENT);
	ck_assert_uint_eq(value, 21);
	EVENTUALLY(test_info(halo).queries == 3);
	ck_assert_uint_eq(test_info(halo).engines, 16);
	ck_assert_uint_eq(test_info(halo).backend, test_backend);
}

START_TEST(snapshot_shows_each_slot)
{
	start((struct vnf_halo_options){ 0 });
	ck_assert_uint_eq(vnf_halo_snapshot_read(lines[0]).pending, 0);
	begin_write(5);
	OK(vnf_halo_lookup_nb(attached, &(uint64_t){ 5 }, lines[0], 0));
	OK(vnf_halo_lookup_nb(attached, &(uint64_t){ 6 }, lines[0], 3));
	OK(vnf_halo_lookup_nb(attached, &(uint64_t){ KEYS }, lines[0], 7));
	/* The later queries overtake the one that the writer holds up. */
	EVENTUALLY(vnf_halo_snapshot_read(lines[0]).pending == 0x01);
	ck_assert_uint_eq(vnf_halo_snapshot_read(lines[0]).found, 0x08);
	ck_assert_ptr_null(vnf_halo_line_value(lines[0], 0));
	ck_assert_int_eq(vnf_halo_lookup_nb(attached, &(uint64_t){ 9 }, lines[0], 0), -EBUSY);
	EVENTUALLY(test_info(halo).query_retries > 0);
	end_write(5);
	ck_assert_uint_eq(vnf_halo_line_wait(lines[0]).found, 0x09);
	ck_assert_uint_eq(value_in(lines[0], 0), 15);
	ck_assert_uint_eq(value_in(lines[0], 3), 18);
	ck_assert_ptr_null(vnf_halo_line_value(lines[0], 7));
	ck_assert_ptr_null(vnf_halo_line_value(lines[0], VNF_HALO_LINE_SLOTS));
}

static void *send_eleven(void *unused)
{
	for (unsigned int i = 0; i < 11; i++)
		OK(vnf_halo_lookup_nb(attached, &(uint64_t){ 5 }, lines[i / 8], i % 8));
	return unused;
}

START_TEST(busy_bit_holds_the_eleventh_query)
{
	pthread_t sender;

	start((struct vnf_halo_options){ 0 });
	begin_write(5);
	OK(pthread_create(&sender, NULL, send_eleven, NULL));
	EVENTUALLY(test_info(halo).busy_waits == 1 && test_info(halo).scoreboard_peak == 10);
	ck_assert_uint_eq(vnf_halo_snapshot_read(lines[1]).pending, 0x03);
	end_write(5);
	OK(pthread_join(sender, NULL));
	ck_assert_uint_eq(vnf_halo_line_wait(lines[0]).found, 0xff);
	ck_assert_uint_eq(vnf_halo_line_wait(lines[1]).found, 0x07);
	ck_assert_uint_eq(test_info(halo).scoreboard_peak, 10);
}

static void *delete_five(void *unused)
{
	OK(vnf_table_delete(table, &(uint64_t){ 5 }, NULL));
	return unused;
}

static void add_to_every_lock(int step)
{
	for (int i = 0; i < HALO_LOCKS; i++)
		halo_add(&halo->shared->locks[i], step);
}

START_TEST(lock_bit_holds_the_writer)
{
	pthread_t writer;

	start((struct vnf_halo_options){ 0 });
	add_to_every_lock(1);
	OK(pthread_create(&writer, NULL, delete_five, NULL));
	EVENTUALLY(test_info(halo).writer_waits == 1);
	OK(vnf_table_lookup(table, &(uint64_t){ 5 }, NULL));
	add_to_every_lock(-1);
	OK(pthread_join(writer, NULL));
	ck_assert_int_eq(vnf_halo_lookup_b(attached, &(uint64_t){ 5 }, NULL), -ENOENT);
}

/* Cycling through ten tables misses once each; through eleven, LRU misses every time. */
START_TEST(metadata_cache_holds_ten_tables)
{
	struct vnf_table *tables[11];
	struct vnf_halo_table *handles[11];
	unsigned int count = _i;

	start((struct vnf_halo_options){ .engines = 1 });
	for (unsigned int i = 0; i < count; i++) {
		tables[i] = test_table(8, 1, 0);
		handles[i] = test_attach(halo, tables[i]);
	}
	for (unsigned int i = 0; i < 3 * count; i++)
		ck_assert_int_eq(vnf_halo_lookup_b(handles[i % count], "k", NULL), -ENOENT);
	EVENTUALLY(test_info(halo).queries == 3 * count);
	ck_assert_uint_eq(test_info(halo).metadata_misses, count == 10 ? 10 : 33);
	for (unsigned int i = 0; i < count; i++)
		vnf_table_destroy(tables[i]);
}

START_TEST(distributor_spreads_tables_up_to_the_limit)
{
	static struct vnf_table *tables[VNF_HALO_MAX_TABLES];
	struct vnf_halo_table *extra;
	unsigned int engines = 0;

	start((struct vnf_halo_options){ .threads = 3 });
	for (uint32_t i = 0; i < VNF_HALO_MAX_TABLES; i++)
		tables[i] = test_table(8, sizeof(i), 0);
	for (uint32_t i = 1; i < VNF_HALO_MAX_TABLES; i++) {
		struct vnf_halo_table *handle = test_attach(halo, tables[i]);
		unsigned int engine = 1u << table_info(handle).engine;

		OK(vnf_table_insert(tables[i], &i, NULL));
		if (!(engines & engine))
			OK(vnf_halo_lookup_b(handle, &i, NULL));
		engines |= engine;
	}
	ck_assert_uint_eq(engines, 0xffff);
	ck_assert_int_eq(vnf_halo_attach(halo, tables[0], &extra), -ENOSPC);
	for (uint32_t i = 0; i < VNF_HALO_MAX_TABLES; i++)
		vnf_table_destroy(tables[i]);
}

START_TEST(a_new_table_is_not_mistaken_for_the_last)
{
	uint64_t value;

	start((struct vnf_halo_options){ .engines = 1 });
	OK(vnf_halo_lookup_nb(attached, &(uint64_t){ 2 }, lines[0], 0));
	vnf_table_destroy(table);
	ck_assert_uint_eq(value_in(lines[0], 0), 6);

	table = test_table(8, sizeof(uint64_t), sizeof(uint64_t));
	attached = test_attach(halo, table);
	OK(vnf_table_insert(table, &(uint64_t){ 2 }, &(uint64_t){ 99 }));
	OK(vnf_halo_lookup_b(attached, &(uint64_t){ 2 }, &value));
	ck_assert_uint_eq(value, 99);
}

static void look_up_flows(uint64_t flows, unsigned int lookups)
{
	for (unsigned int first = 0; first < lookups; first += 8) {
		for (unsigned int slot = 0; slot < 8; slot++)
			OK(vnf_halo_lookup_nb(attached, &(uint64_t){ (first + slot) % flows },
					      lines[0], slot));
		vnf_halo_line_wait(lines[0]);
		for (unsigned int slot = 0; slot < 8; slot++)
			ck_assert_uint_eq(value_in(lines[0], slot), (first + slot) % flows * 3);
	}
}

START_TEST(hybrid_mode_follows_the_flow_count)
{
	uint64_t value;

	start((struct vnf_halo_options){ .flags = VNF_HALO_HYBRID, .flow_window = 256 });
	look_up_flows(20, 1024);
	ck_assert_uint_eq(table_info(attached).in_software, 1);
	ck_assert_double_eq_tol(table_info(attached).active_flows, 20, 8);
	OK(vnf_halo_lookup_b(attached, &(uint64_t){ 1 }, &value));
	ck_assert_uint_eq(value, 3);
	EVENTUALLY(test_info(halo).queries == 256);

	look_up_flows(KEYS, 512);
	ck_assert_uint_eq(table_info(attached).in_software, 0);
	ck_assert_uint_ge(table_info(attached).active_flows, 64);
	EVENTUALLY(test_info(halo).queries > 256);
}

START_TEST(without_hybrid_mode_flows_are_only_counted)
{
	start((struct vnf_halo_options){ .flow_window = 64 });
	look_up_flows(1, 128);
	ck_assert_uint_eq(table_info(attached).active_flows, 1);
	ck_assert_uint_eq(table_info(attached).in_software, 0);
	EVENTUALLY(test_info(halo).queries == 128);
}

START_TEST(misuse_is_refused)
{
	struct vnf_halo *other = test_halo((struct vnf_halo_options){ 0 });
	struct vnf_halo_table *again;
	struct vnf_halo_line *line;

	start((struct vnf_halo_options){ 0 });
	ck_assert_int_eq(vnf_halo_attach(other, table, &again), -EBUSY);
	ck_assert_int_eq(vnf_halo_lookup_nb(attached, &(uint64_t){ 1 }, lines[0], 8), -EINVAL);
	for (int i = 0; i < VNF_HALO_MAX_LINES; i++)
		OK(vnf_halo_line_create(other, &line));
	ck_assert_int_eq(vnf_halo_line_create(other, &line), -ENOSPC);
	ck_assert_int_eq(vnf_halo_lookup_nb(attached, &(uint64_t){ 1 }, line, 0), -EINVAL);
	vnf_halo_line_destroy(line);
	OK(vnf_halo_line_create(other, &line));

	/* Blocking lookups have lines of their own. */
	vnf_halo_detach(attached);
	OK(vnf_halo_lookup_b(test_attach(other, table), &(uint64_t){ 1 }, NULL));
	vnf_halo_destroy(other);
	OK(vnf_table_delete(table, &(uint64_t){ 1 }, NULL));
}

/* The child is forked while every lock is held, and a query is in flight. */
START_TEST(a_forked_child_cleans_up_without_harm_to_its_parent)
{
	int status;

	start((struct vnf_halo_options){ 0 });
	begin_write(5);
	OK(vnf_halo_lookup_nb(attached, &(uint64_t){ 5 }, lines[0], 0));
	add_to_every_lock(1);

	pid_t child = fork();

	ck_assert_int_ge(child, 0);
	if (!child) {
		alarm(120);
		status = vnf_table_delete(table, &(uint64_t){ 6 }, NULL);
		vnf_table_destroy(table);
		vnf_halo_destroy(halo);
		_exit(status);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_int_eq(status, 0);
	add_to_every_lock(-1);
	end_write(5);
	ck_assert_uint_eq(vnf_halo_line_wait(lines[0]).found, 1);
	OK(vnf_halo_lookup_b(attached, &(uint64_t){ 6 }, NULL));
}

/* Sends a query as a faulty client might, past the library's checks. */
static void send_raw(uint32_t table_index, uint32_t result)
{
	struct halo_port *port = halo->shared->ports;
	uint32_t position = halo_add(&port->sent, 1);
	struct halo_query *query = &port->ring[position % HALO_RING_QUERIES];

	query->table = table_index;
	query->result = result;
	halo_store(&query->sequence, position + 1);
}

START_TEST(malformed_queries_are_refused)
{
	start((struct vnf_halo_options){ .engines = 1 });
	send_raw(UINT32_MAX, 0);
	send_raw(HALO_MAX_TABLES - 1, 1);
	send_raw(attached->index, HALO_RESULTS);
	send_raw(attached->index, UINT32_MAX);
	OK(vnf_halo_lookup_b(attached, &(uint64_t){ 1 }, NULL));
	EVENTUALLY(test_info(halo).queries == 5);
	ck_assert_uint_eq(halo->shared->statuses[0], HALO_REFUSED);
	ck_assert_uint_eq(halo->shared->statuses[1], HALO_REFUSED);
}

START_TEST(idle_engines_sleep_and_wake)
{
	start((struct vnf_halo_options){ .engines = 1 });
	for (uint64_t key = 0; key < 20; key++) {
		EVENTUALLY(halo_load(&halo->shared->doorbells[0].asleep));
		OK(vnf_halo_lookup_b(attached, &key, NULL));
	}
}

TCase *instruction_cases(void)
{
	TCase *cases = tcase_create("instructions");

	tcase_add_checked_fixture(cases, NULL, stop);
	tcase_add_test(cases, blocking_lookup_finds_and_misses);
	tcase_add_test(cases, snapshot_shows_each_slot);
	tcase_add_test(cases, busy_bit_holds_the_eleventh_query);
	tcase_add_test(cases, lock_bit_holds_the_writer);
	tcase_add_loop_test(cases, metadata_cache_holds_ten_tables, 10, 12);
	tcase_add_test(cases, distributor_spreads_tables_up_to_the_limit);
	tcase_add_test(cases, a_new_table_is_not_mistaken_for_the_last);
	tcase_add_test(cases, hybrid_mode_follows_the_flow_count);
	tcase_add_test(cases, without_hybrid_mode_flows_are_only_counted);
	tcase_add_test(cases, misuse_is_refused);
	tcase_add_test(cases, a_forked_child_cleans_up_without_harm_to_its_parent);
	tcase_add_test(cases, malformed_queries_are_refused);
	tcase_add_test(cases, idle_engines_sleep_and_wake);
	return cases;
}
