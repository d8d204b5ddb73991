// SPDX-License-Identifier: BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "helpers.h"
#include "table/internal.h"

#define MAX_BURST 150
#define UNTOUCHED 0xa5

/* The naive table: keys are numbered, and an array holds the number of each one's value. */
struct model {
	struct vnf_table *table;
	struct vnf_table_options options;
	uint32_t room; /* the entries that must fit */
	uint32_t keys, count;
	uint32_t *values; /* 0 for an absent key */
	uint64_t random;
};

static struct vnf_table *create(struct vnf_table_options options)
{
	struct vnf_table *table;

	options.size = sizeof(options);
	require(vnf_table_create(&options, &table) == 0);
	return table;
}

/* Keys differ only in their last bytes. Exact allocations let the sanitizer see an overrun. */
static uint8_t *make_key(const struct model *model, uint32_t number)
{
	size_t size = model->options.key_size;
	uint8_t *key = malloc(size);

	memset(key, 0x11, size);
	for (size_t i = 0; i < size && i < 3; i++)
		key[size - 1 - i] = number >> 8 * i;
	return key;
}

static uint32_t key_number(const struct model *model, const uint8_t *key)
{
	uint32_t number = 0;

	for (size_t i = 0; i < model->options.key_size && i < 3; i++)
		number |= key[model->options.key_size - 1 - i] << 8 * i;
	return number;
}

static uint8_t value_byte(uint32_t number, size_t at)
{
	return number ? (number >> at % 4 * 8) + at : UNTOUCHED;
}

static bool value_is(const struct model *model, const uint8_t *value, uint32_t number)
{
	for (size_t i = 0; i < model->options.value_size; i++)
		if (value[i] != value_byte(number, i))
			return false;
	return true;
}

static uint8_t *make_value(const struct model *model, uint32_t number)
{
	uint8_t *value = malloc(model->options.value_size ?: 1);

	for (size_t i = 0; i < model->options.value_size; i++)
		value[i] = value_byte(number, i);
	return value;
}

static void step(struct model *model)
{
	uint32_t number = random_below(&model->random, model->keys);
	uint32_t old = model->values[number], fresh = random_next(&model->random) | 1;
	uint8_t *key = make_key(model, number), *in = make_value(model, fresh);
	uint8_t *out = make_value(model, 0);
	int added = model->count < model->room ? 0 : -ENOSPC, found = old ? 0 : -ENOENT;

	switch (random_below(&model->random, 6)) {
	case 0:
	case 1:
		require(vnf_table_insert(model->table, key, in) == (old ? -EEXIST : added));
		model->values[number] = old || added ? old : fresh;
		break;
	case 2:
		require(vnf_table_put(model->table, key, in) == (old ? 0 : added));
		model->values[number] = old || !added ? fresh : 0;
		break;
	case 3:
		require(vnf_table_update(model->table, key, in) == found);
		model->values[number] = old ? fresh : 0;
		break;
	case 4:
		require(vnf_table_delete(model->table, key, out) == found);
		require(value_is(model, out, old));
		model->values[number] = 0;
		break;
	default:
		require(vnf_table_lookup(model->table, key, NULL) == found);
		require(vnf_table_lookup(model->table, key, out) == found);
		require(value_is(model, out, old));
	}
	model->count += !!model->values[number] - !!old;
	require(vnf_table_count(model->table) == model->count);
	free(key);
	free(in);
	free(out);
}

static void check_bulk(struct model *model)
{
	size_t count = random_below(&model->random, MAX_BURST), size = model->options.value_size;
	size_t expected = 0;
	uint8_t *values = malloc(count * size ?: 1);
	const void *keys[MAX_BURST] = { 0 };
	uint64_t hits[(MAX_BURST + 63) / 64];

	model->table->fetch = random_below(&model->random, TABLE_FETCH_FIRST + 1);
	memset(values, UNTOUCHED, count * size);
	for (size_t i = 0; i < count; i++) {
		uint32_t number = random_below(&model->random, model->keys);

		/* Every other burst has hits for the most part. */
		for (size_t tries = count % 2 * 4; tries && !model->values[number]; tries--)
			number = random_below(&model->random, model->keys);
		keys[i] = make_key(model, number);
	}

	size_t found = vnf_table_lookup_bulk(model->table, keys, count, values, hits);

	require(vnf_table_lookup_bulk(model->table, keys, count, NULL, NULL) == found);
	for (size_t i = 0; i < count; i++) {
		uint32_t number = model->values[key_number(model, keys[i])];

		require((hits[i / 64] >> i % 64 & 1) == !!number);
		require(value_is(model, values + i * size, number));
		expected += !!number;
		free((void *)keys[i]);
	}
	require(found == expected);
	free(values);
}

/* Also deletes every entry as it goes by. */
static void check_iteration(struct model *model)
{
	uint8_t *key = make_key(model, 0), *value = make_value(model, 0);

	for (uint64_t cursor = 0; vnf_table_next(model->table, &cursor, key, value);) {
		uint32_t *number = &model->values[key_number(model, key)];

		require(*number && value_is(model, value, *number));
		require(vnf_table_delete(model->table, key, NULL) == 0);
		*number = 0;
		model->count--;
	}
	require(model->count == 0 && vnf_table_count(model->table) == 0);
	free(key);
	free(value);
}

static void run_model(struct vnf_table_options options, bool constant_hash)
{
	struct model model = {
		.table = create(options),
		.options = options,
		.room = constant_hash ? TABLE_WAYS : options.capacity,
		.random = options.seed,
	};

	/* Adds outnumber deletes three to one, so the table is full most of the time. */
	model.keys = model.room * 2;
	model.values = calloc(model.keys, sizeof(*model.values));
	if (constant_hash)
		model.table->view.shape.multiplier = 0;
	for (uint32_t i = 0; i < 600 + model.keys * 3; i++) {
		step(&model);
		if (i % 256 == 0)
			check_bulk(&model);
	}
	check_iteration(&model);
	vnf_table_destroy(model.table);
	free(model.values);
}

START_TEST(agrees_with_a_naive_table)
{
	static const uint32_t key_sizes[] = { 1, 3, 4, 6, 8, 13, 16, 24, 32, 37, 40, 48, 256 };
	static const uint32_t value_sizes[] = { 0, 1, 4, 8, 13, 64 };
	struct vnf_table_options options = { .capacity = 120, .simd = _i };

	for (size_t k = 0; k < COUNT_OF(key_sizes); k++) {
		for (size_t v = 0; v < COUNT_OF(value_sizes); v++) {
			options.key_size = key_sizes[k];
			options.value_size = value_sizes[v];
			options.seed++;
			run_model(options, false);
			run_model(options, true);
		}
	}
}
END_TEST

START_TEST(agrees_when_large_enough_to_prefetch)
{
	static const uint32_t sizes[][2] = { { 16, 8 }, { 40, 8 }, { 16, 20 }, { 13, 5 } };

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct vnf_table_options options = { .capacity = 30000,
						     .key_size = sizes[i][0],
						     .value_size = sizes[i][1],
						     .seed = i + 1,
						     .simd = _i };

		run_model(options, false);
		run_model(options, true);
	}
}
END_TEST

/* With a constant hash every tag matches, so only the comparison tells keys apart. */
START_TEST(every_byte_of_a_key_counts)
{
	for (uint32_t size = 1; size <= 64; size++) {
		struct vnf_table *table = create((struct vnf_table_options){
			.capacity = 8, .key_size = size, .value_size = 8, .simd = _i });
		uint8_t *key = calloc(1, size);
		const void *keys[] = { key, key, key, key, key, key, key, key };

		table->view.shape.multiplier = 0;
		require(vnf_table_insert(table, key, &(uint64_t){ 1 }) == 0);
		for (uint32_t at = 0; at < size; at++) {
			key[at] = 0x80;
			require(vnf_table_lookup(table, key, NULL) == -ENOENT);
			require(vnf_table_lookup_bulk(table, keys, 8, NULL, NULL) == 0);
			key[at] = 0;
		}
		require(vnf_table_lookup_bulk(table, keys, 8, NULL, NULL) == 8);
		vnf_table_destroy(table);
		free(key);
	}
}
END_TEST

/* Counters, at any place in the key, are the usual way to break a weak hash. */
static void fill(struct vnf_table *table, uint64_t capacity, unsigned int shift)
{
	for (uint64_t i = 0; i <= capacity; i++) {
		unsigned __int128 key = (unsigned __int128)i << shift;

		require(vnf_table_insert(table, &key, &i) == (i < capacity ? 0 : -ENOSPC));
	}
	for (uint64_t i = 0, value; i < capacity; i++) {
		unsigned __int128 key = (unsigned __int128)i << shift;

		require(vnf_table_lookup(table, &key, &value) == 0 && value == i);
	}
}

START_TEST(holds_exactly_its_capacity)
{
	for (uint64_t seed = 1; seed <= 3000; seed++) {
		uint64_t capacity = seed % 300 + 1;
		struct vnf_table *table = create((struct vnf_table_options){
			.capacity = capacity, .key_size = 16, .value_size = 8, .seed = seed });

		fill(table, capacity, seed % 113);
		vnf_table_destroy(table);
	}
}
END_TEST

START_TEST(fills_95_percent_in_32_bytes_an_entry)
{
	for (uint64_t capacity = 2048; capacity < 1000000; capacity += capacity / 2) {
		struct vnf_table *table = create((struct vnf_table_options){
			.capacity = capacity, .key_size = 16, .value_size = 8, .seed = capacity });
		struct vnf_table_info info = { .size = sizeof(info) };

		fill(table, capacity, capacity % 107);
		ck_assert_int_eq(vnf_table_get_info(table, &info), 0);
		ck_assert_uint_ge(info.count * 100, info.slots * 95);
		ck_assert_uint_le(info.memory_bytes, info.count * 32);
		vnf_table_clear(table);
		fill(table, capacity, 0);
		vnf_table_destroy(table);
	}
}
END_TEST

START_TEST(each_table_has_its_own_secret)
{
	struct vnf_table_options options = { .capacity = 8, .key_size = 8 };
	struct vnf_table *a = create(options), *b = create(options);

	ck_assert_uint_ne(table_hash(&a->view.shape, "same key", 8),
			  table_hash(&b->view.shape, "same key", 8));
	vnf_table_destroy(a);
	vnf_table_destroy(b);
}
END_TEST

/* Whether the kernel shows a flag, such as " hg", for the mapping that holds an address. */
static bool mapping_has(const void *address, const char *flag)
{
	FILE *file = fopen("/proc/self/smaps", "re");
	bool inside = false, found = false;
	char line[512], *rest;

	require(file);
	while (fgets(line, sizeof(line), file)) {
		uintptr_t start = strtoul(line, &rest, 16);

		if (*rest == '-')
			inside = start <= (uintptr_t)address &&
				 (uintptr_t)address < strtoul(rest + 1, NULL, 16);
		else if (inside && !strncmp(line, "VmFlags:", strlen("VmFlags:")))
			found = strstr(line, flag);
	}
	fclose(file);
	return found;
}

START_TEST(tells_the_kernel_which_pages_it_wants)
{
	struct vnf_table_options options = { .capacity = 1 << 20, .key_size = 8 };
	struct vnf_table *huge = create(options);

	options.flags = VNF_TABLE_NO_HUGE_PAGES;

	struct vnf_table *ordinary = create(options);
	bool transparent = !access("/sys/kernel/mm/transparent_hugepage", F_OK);

	ck_assert(mapping_has(ordinary->memory.base, " nh") == transparent);
	ck_assert(mapping_has(huge->memory.base, " ht") ||
		  mapping_has(huge->memory.base, " hg") == transparent);
	vnf_table_destroy(huge);
	vnf_table_destroy(ordinary);
}
END_TEST

START_TEST(refuses_bad_options)
{
	const size_t size = sizeof(struct vnf_table_options);
	const struct {
		struct vnf_table_options options;
		int error;
	} cases[] = {
		{ { 0, 8, .key_size = 8 }, -EINVAL },
		{ { size, 0, .key_size = 8 }, -EINVAL },
		{ { size, VNF_TABLE_MAX_CAPACITY + 1, .key_size = 8 }, -EINVAL },
		{ { size, UINT64_MAX, .key_size = 8 }, -EINVAL },
		{ { size, 8, .key_size = 0 }, -EINVAL },
		{ { size, 8, .key_size = VNF_TABLE_MAX_KEY_SIZE + 1 }, -EINVAL },
		{ { size, 8, 8, .value_size = VNF_TABLE_MAX_VALUE_SIZE + 1 }, -EINVAL },
		{ { size, 8, 8, .flags = 0x80 }, -ENOTSUP },
		{ { size, 8, 8, .simd = 99 }, -ENOTSUP },
	};
	struct vnf_table *table;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		ck_assert_int_eq(vnf_table_create(&cases[i].options, &table), cases[i].error);
		ck_assert_ptr_null(table);
	}
	ck_assert_int_eq(vnf_table_create(NULL, &table), -EINVAL);
	vnf_table_destroy(NULL);
}
END_TEST

START_TEST(serves_a_caller_with_newer_headers)
{
	struct {
		struct vnf_table_options known;
		uint64_t added;
	} options = { { sizeof(options), 1 << 20, 8, .flags = VNF_TABLE_NO_HUGE_PAGES }, 1 };
	struct {
		struct vnf_table_info known;
		uint64_t added;
	} info = { { .size = sizeof(info) }, 1 };
	struct vnf_table *table;

	ck_assert_int_eq(vnf_table_create(&options.known, &table), -ENOTSUP);
	options.added = 0;
	ck_assert_int_eq(vnf_table_create(&options.known, &table), 0);
	ck_assert_int_eq(vnf_table_get_info(table, &info.known), 0);
	ck_assert_uint_eq(info.known.capacity, 1 << 20);
	ck_assert_uint_eq(info.known.pages, VNF_PAGES_ORDINARY);
	ck_assert_uint_eq(info.added, 0);
	info.known.size = 0;
	ck_assert_int_eq(vnf_table_get_info(table, &info.known), -EINVAL);
	vnf_table_destroy(table);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("table");
	TCase *cases = tcase_create("table");

	add_for_each_path(cases, agrees_with_a_naive_table);
	add_for_each_path(cases, agrees_when_large_enough_to_prefetch);
	add_for_each_path(cases, every_byte_of_a_key_counts);
	tcase_add_test(cases, holds_exactly_its_capacity);
	tcase_add_test(cases, fills_95_percent_in_32_bytes_an_entry);
	tcase_add_test(cases, each_table_has_its_own_secret);
	tcase_add_test(cases, tells_the_kernel_which_pages_it_wants);
	tcase_add_test(cases, refuses_bad_options);
	tcase_add_test(cases, serves_a_caller_with_newer_headers);
	suite_add_tcase(suite, cases);
	return suite;
}
