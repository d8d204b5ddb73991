// SPDX-License-Identifier: BSD-2-Clause
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "classifier/internal.h"
#include "helpers.h"

#define MAX_RULES 1500
#define MAX_BURST 150

struct model;
typedef struct vnf_rule rule_maker(struct model *model);

/* A classifier beside a plain list of the same rules. */
struct model {
	struct vnf_classifier *classifier;
	struct vnf_classifier_cache *cache;
	struct vnf_rule rules[MAX_RULES];
	size_t count, matched;
	rule_maker *make_rule;
	uint32_t next_id;
	uint64_t random;
	struct vnf_header headers[MAX_BURST];
};

static size_t address_bytes(unsigned int family)
{
	return family == VNF_IPV6 ? 16 : 4;
}

static bool prefix_matches(const uint8_t *prefix, const uint8_t *address, unsigned int length)
{
	for (unsigned int bit = 0; bit < length; bit++)
		if ((prefix[bit / 8] ^ address[bit / 8]) & 0x80 >> bit % 8)
			return false;
	return true;
}

static bool rule_matches(const struct vnf_rule *rule, const struct vnf_header *header)
{
	const uint8_t *ours = (const uint8_t *)&rule->ip, *theirs = (const uint8_t *)&header->ip;
	size_t bytes = address_bytes(header->family);

	return (header->family == VNF_IPV4 || header->family == VNF_IPV6) &&
	       (rule->family == VNF_ANY_FAMILY || rule->family == header->family) &&
	       (rule->protocol == VNF_ANY_PROTOCOL || rule->protocol == header->protocol) &&
	       header->src_port >= rule->src_ports.first &&
	       header->src_port <= rule->src_ports.last &&
	       header->dst_port >= rule->dst_ports.first &&
	       header->dst_port <= rule->dst_ports.last &&
	       prefix_matches(ours, theirs, rule->src_prefix_len) &&
	       prefix_matches(ours + bytes, theirs + bytes, rule->dst_prefix_len);
}

static uint32_t linear_search(const struct model *model, const struct vnf_header *header)
{
	const struct vnf_rule *best = NULL;

	for (const struct vnf_rule *rule = model->rules; rule < model->rules + model->count; rule++)
		if (rule_matches(rule, header) &&
		    (!best || rule->priority > best->priority ||
		     (rule->priority == best->priority && rule->id < best->id)))
			best = rule;
	return best ? best->id : VNF_NO_MATCH;
}

/* Few values, so that rules overlap, and among them the edges of signed and unsigned numbers. */
static uint16_t random_port(uint64_t *random)
{
	static const uint16_t ports[] = { 0, 1, 53, 80, 1023, 1024, 32767, 32768, 65535 };

	return random_below(random, 4) ? ports[random_below(random, COUNT_OF(ports))]
				       : random_next(random);
}

static struct vnf_port_range random_ports(uint64_t *random)
{
	uint16_t a = random_port(random), b = random_below(random, 2) ? a : random_port(random);

	if (!random_below(random, 3))
		return (struct vnf_port_range){ 0, UINT16_MAX };
	return (struct vnf_port_range){ a < b ? a : b, a < b ? b : a };
}

static struct vnf_rule random_rule(struct model *model)
{
	static const int protocols[] = { VNF_ANY_PROTOCOL, VNF_ANY_PROTOCOL, 0, 6, 17, 255 };
	static const uint32_t priorities[] = { 0, 0, 1, 0x80000000, UINT32_MAX };
	uint64_t *random = &model->random;
	struct vnf_rule rule = VNF_RULE_INIT;

	rule.id = model->next_id++ * 2654435761u;
	rule.src_ports = random_ports(random);
	rule.dst_ports = random_ports(random);
	rule.protocol = protocols[random_below(random, COUNT_OF(protocols))];
	if (!random_below(random, 200))
		return rule;
	rule.priority = priorities[random_below(random, COUNT_OF(priorities))];
	rule.family = random_below(random, 2) ? VNF_IPV4 : VNF_IPV6;
	rule.src_prefix_len = random_below(random, address_bytes(rule.family) * 8 + 1);
	rule.dst_prefix_len = random_below(random, address_bytes(rule.family) * 8 + 1);
	for (size_t i = 0; i < sizeof(rule.ip); i++)
		((uint8_t *)&rule.ip)[i] = random_below(random, 4) ? 0x80 : random_next(random);
	return rule;
}

/* Wide rules, of which many overlap and some are copies: long chains, and many trees. */
static struct vnf_rule wide_rule(struct model *model)
{
	struct vnf_rule rule = random_rule(model);
	uint64_t *random = &model->random;

	if (random_below(random, 4))
		rule.src_prefix_len %= 3;
	if (random_below(random, 4))
		rule.dst_prefix_len %= 3;
	if (model->count && !random_below(random, 3)) {
		uint32_t id = rule.id, priority = rule.priority;

		rule = model->rules[random_below(random, model->count) / 64];
		rule.id = id;
		rule.priority = priority;
	}
	return rule;
}

static uint16_t port_near(uint64_t *random, struct vnf_port_range range)
{
	int beyond = !random_below(random, 8);

	return random_below(random, 2) ? range.first - beyond : range.last + beyond;
}

/* A header at a corner of some rule, just inside or just outside. */
static struct vnf_header random_header(struct model *model)
{
	uint64_t *random = &model->random;
	struct vnf_rule rule = model->count ? model->rules[random_below(random, model->count)]
					    : random_rule(model);
	struct vnf_header header = {
		.src_port = port_near(random, rule.src_ports),
		.dst_port = port_near(random, rule.dst_ports),
		.protocol = rule.protocol < 0 ? (int)random_below(random, 256) : rule.protocol,
		.family = rule.family && random_below(random, 16) ? rule.family
								  : random_below(random, 8),
		.ip = rule.ip,
	};

	for (int flips = random_below(random, 3); flips; flips--) {
		unsigned int bit = random_below(random, address_bytes(header.family) * 16);

		((uint8_t *)&header.ip)[bit / 8] ^= 1 << bit % 8;
	}
	return header;
}

/* Half of the headers stay from the last round, so the cache holds answers to the old rules. */
static void check_lookups(struct model *model)
{
	size_t count = random_below(&model->random, MAX_BURST);
	uint32_t bulk[MAX_BURST], cached[MAX_BURST];

	for (size_t i = 0; i < count; i += 2)
		model->headers[i] = random_header(model);
	for (size_t i = 1; i < count; i += 2)
		if (!random_below(&model->random, 4))
			model->headers[i] = model->headers[i - 1];
	vnf_classifier_lookup_bulk(model->classifier, model->headers, count, bulk);
	vnf_classifier_cache_lookup_bulk(model->cache, model->headers, count, cached);
	for (size_t i = 0; i < count; i++) {
		const struct vnf_header *header = &model->headers[i];
		uint32_t expected = linear_search(model, header);

		require(vnf_classifier_lookup(model->classifier, header) == expected);
		require(vnf_classifier_cache_lookup(model->cache, header) == expected);
		require(bulk[i] == expected && cached[i] == expected);
		model->matched += expected != VNF_NO_MATCH;
	}
}

static void change_towards(struct model *model, size_t target)
{
	while (model->count != target) {
		bool grow = (model->count < target) == (random_below(&model->random, 4) > 0);

		if (grow && model->count < MAX_RULES) {
			model->rules[model->count] = model->make_rule(model);
			require(vnf_classifier_add(model->classifier,
						   &model->rules[model->count++]) == 0);
		} else if (model->count) {
			struct vnf_rule *rule =
				&model->rules[random_below(&model->random, model->count)];

			require(vnf_classifier_remove(model->classifier, rule->id) == 0);
			*rule = model->rules[--model->count];
		}
		if (!random_below(&model->random, 1 + model->count / 4))
			check_lookups(model);
	}
}

static struct model *model_create(int simd, uint64_t seed, rule_maker *make_rule)
{
	struct vnf_classifier_options options = { sizeof(options), .seed = seed, .simd = simd };
	struct model *model = calloc(1, sizeof(*model));

	model->random = seed;
	model->make_rule = make_rule;
	ck_assert_int_eq(vnf_classifier_create(&options, &model->classifier), 0);
	ck_assert_int_eq(vnf_classifier_cache_create(model->classifier, 200, &model->cache), 0);
	return model;
}

static void model_destroy(struct model *model)
{
	vnf_classifier_cache_destroy(model->cache);
	vnf_classifier_destroy(model->classifier);
	free(model);
}

static void run_model(int simd, uint64_t seed, size_t rules, rule_maker *make_rule)
{
	struct vnf_classifier_info info = { .size = sizeof(info) };
	struct model *model = model_create(simd, seed, make_rule);

	change_towards(model, rules);
	change_towards(model, rules / 8);
	change_towards(model, rules);
	ck_assert_int_eq(vnf_classifier_get_info(model->classifier, &info), 0);
	ck_assert_uint_eq(info.rules, rules);
	ck_assert_uint_eq(info.simd, MIN(simd, VNF_SIMD_AVX2));
	change_towards(model, 0);
	ck_assert_int_eq(vnf_classifier_get_info(model->classifier, &info), 0);
	ck_assert_uint_eq(info.tuples, 0);
	ck_assert_uint_gt(model->matched, 100);
	model_destroy(model);
}

START_TEST(agrees_with_a_linear_search)
{
	for (uint64_t seed = 1; seed <= 10; seed++)
		run_model(_i, seed, seed * seed * MAX_RULES / 100, random_rule);
}
END_TEST

START_TEST(agrees_when_rules_overlap)
{
	run_model(_i, 1, 100, wide_rule);
	run_model(_i, 2, MAX_RULES, wide_rule);
}
END_TEST

/* The planner seldom needs so many trees, so here the first ones are made to refuse copies. */
START_TEST(the_last_tree_takes_what_no_other_does)
{
	struct model *model = model_create(_i, 1, wide_rule);
	bool reached = false;

	for (struct space *space = &model->classifier->ipv4; model->count < MAX_RULES;) {
		for (unsigned int i = 0; i < space->tree_count; i++) {
			space->allowances[i].copies = 1;
			space->planned[i] = (struct extent){ 0, SIZE_MAX / 4 };
			for (unsigned int j = i; j < space->tree_count; j++)
				space->planned[i].rules += space->trees[j].rules;
		}
		change_towards(model, model->count + 1);
		reached |= space->trees[MAX_TREES - 1].rules > BLOCK_RULES;
	}
	ck_assert(reached);
	change_towards(model, 0);
	model_destroy(model);
}
END_TEST

/* The most that a lookup can read: it may skip trees, and stop early in a chain. */
static size_t blocks_reached(const struct space *space, const struct vnf_rule *rule)
{
	struct rule packed = rule_pack(rule, space->pairs);
	struct pattern pattern = rule_pattern(&packed, space->pairs);
	size_t blocks = 0;

	for (const struct tree *tree = space->trees; tree < space->trees + space->tree_count;
	     tree++)
		for (uint32_t ref = tree_find(tree, &pattern).leaf; ref;
		     ref = block_at(tree, ref)->next)
			blocks++;
	return blocks;
}

/* Hundreds of pairs of lengths, the most specific first, so the early trees suit few that follow.
 */
START_TEST(keeps_trees_few_and_chains_short)
{
	const size_t count = 6000;
	struct vnf_classifier_info info = { .size = sizeof(info) };
	struct vnf_rule *rules = calloc(count, sizeof(*rules)), rule = VNF_RULE_INIT;
	struct vnf_classifier *classifier;
	uint64_t random = 1;
	size_t blocks = 0;

	ck_assert_int_eq(vnf_classifier_create(NULL, &classifier), 0);
	rule.family = _i ? VNF_IPV6 : VNF_IPV4;
	for (unsigned int bits = address_bytes(rule.family) * 8; rule.id < count; rule.id++) {
		unsigned int longer = bits - bits * 3 / 4 * rule.id / count,
			     other = random_below(&random, longer + 1);

		rule.src_prefix_len = rule.id % 2 ? longer : other;
		rule.dst_prefix_len = rule.id % 2 ? other : longer;
		for (size_t i = 0; i < sizeof(rule.ip); i++)
			((uint8_t *)&rule.ip)[i] = random_next(&random);
		rules[rule.id] = rule;
		require(vnf_classifier_add(classifier, &rule) == 0);
	}
	for (size_t i = 0; i < count; i++)
		blocks += blocks_reached(_i ? &classifier->ipv6 : &classifier->ipv4, &rules[i]);
	ck_assert_uint_lt(blocks, 8 * count);
	ck_assert_int_eq(vnf_classifier_get_info(classifier, &info), 0);
	ck_assert_uint_lt(info.memory_bytes, 600 * count);
	vnf_classifier_destroy(classifier);
	free(rules);
}
END_TEST

/* Each bit tells only a few of these from all the others, so a tree gets as deep as it may. */
START_TEST(the_deepest_leaves_stay_short)
{
	const size_t count = 4000;
	struct vnf_rule *rules = calloc(count, sizeof(*rules));
	struct vnf_classifier *classifier;
	size_t blocks = 0;

	ck_assert_int_eq(vnf_classifier_create(NULL, &classifier), 0);
	for (uint32_t id = 0; id < count; id++) {
		rules[id] = (struct vnf_rule)VNF_RULE_INIT;
		rules[id].id = id;
		rules[id].family = VNF_IPV6;
		rules[id].src_prefix_len = rules[id].dst_prefix_len = 128;
		setbit(rules[id].ip.v6.src, id % 128);
		setbit(rules[id].ip.v6.dst, id / 128);
		require(vnf_classifier_add(classifier, &rules[id]) == 0);
	}
	for (size_t i = 0; i < count; i++)
		blocks += blocks_reached(&classifier->ipv6, &rules[i]);
	ck_assert_uint_lt(blocks, 24 * count);
	vnf_classifier_destroy(classifier);
	free(rules);
}
END_TEST

/* Bursts are apt to be of one family, and then take a shorter way. */
START_TEST(answers_bursts_of_one_family)
{
	struct model *model = model_create(_i, 1, random_rule);
	uint32_t ids[MAX_BURST];

	change_towards(model, 400);
	for (size_t count = 0; count < MAX_BURST; count++) {
		for (size_t i = 0; i < count; i++)
			do
				model->headers[i] = random_header(model);
			while (model->headers[i].family != (count / 3 % 2 ? VNF_IPV4 : VNF_IPV6));
		vnf_classifier_lookup_bulk(model->classifier, model->headers, count, ids);
		for (size_t i = 0; i < count; i++)
			require(ids[i] == linear_search(model, &model->headers[i]));
	}
	model_destroy(model);
}
END_TEST

/* The linker sends the library's requests for memory here. One in `failure_odds` fails. */
static uint32_t failure_odds;
static uint64_t failure_random;

static bool memory_fails(void)
{
	return failure_odds && !random_below(&failure_random, failure_odds);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __real_pages_map(struct pages *pages, size_t bytes, bool want_huge);
int __wrap_pages_map(struct pages *pages, size_t bytes, bool want_huge);
void *__real_malloc(size_t bytes);
void *__wrap_malloc(size_t bytes);

int __wrap_pages_map(struct pages *pages, size_t bytes, bool want_huge)
{
	*pages = (struct pages){ 0 };
	return memory_fails() ? -ENOMEM : __real_pages_map(pages, bytes, want_huge);
}

void *__wrap_malloc(size_t bytes)
{
	return memory_fails() ? NULL : __real_malloc(bytes);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

START_TEST(a_lack_of_memory_changes_no_answer)
{
	struct model *model = model_create(VNF_SIMD_AUTO, _i, _i % 2 ? wide_rule : random_rule);
	size_t refused = 0;

	while (model->count < MAX_RULES / 2) {
		struct vnf_rule rule = model->make_rule(model);

		/* Rare failures let a rebuild get far before it meets one. */
		failure_odds = model->count / 50 % 2 ? 100 : 2;

		int err = vnf_classifier_add(model->classifier, &rule);

		failure_odds = 0;
		if (err) {
			ck_assert_int_eq(err, -ENOMEM);
			ck_assert_int_eq(vnf_classifier_remove(model->classifier, rule.id),
					 -ENOENT);
			refused++;
		} else {
			model->rules[model->count++] = rule;
		}
		if (err || model->count % 32 == 0)
			check_lookups(model);
	}
	ck_assert_uint_gt(refused, 0);
	change_towards(model, 0);
	model_destroy(model);
}
END_TEST

static void add_host_rule(struct vnf_classifier *classifier, uint32_t id)
{
	struct vnf_rule rule = VNF_RULE_INIT;

	rule.id = id;
	rule.family = VNF_IPV4;
	rule.dst_prefix_len = 32;
	rule.ip.v4.dst = htonl(id);
	require(vnf_classifier_add(classifier, &rule) == 0);
}

START_TEST(shrinks_after_most_rules_have_gone)
{
	const uint32_t rules = 20000, kept = 10;
	struct vnf_classifier_info fresh = { .size = sizeof(fresh) }, shrunk = fresh;
	struct vnf_classifier *classifier;

	ck_assert_int_eq(vnf_classifier_create(NULL, &classifier), 0);
	for (uint32_t id = 0; id < kept; id++)
		add_host_rule(classifier, id);
	ck_assert_int_eq(vnf_classifier_get_info(classifier, &fresh), 0);
	for (uint32_t id = kept; id < rules; id++)
		add_host_rule(classifier, id);
	for (uint32_t id = kept - 1; id < rules; id++)
		require(vnf_classifier_remove(classifier, id) == 0);
	add_host_rule(classifier, kept - 1);
	ck_assert_int_eq(vnf_classifier_get_info(classifier, &shrunk), 0);
	ck_assert_uint_le(shrunk.memory_bytes, 2 * fresh.memory_bytes);
	for (uint32_t id = 0; id < 2 * kept; id++) {
		struct vnf_header header = { .family = VNF_IPV4, .ip.v4.dst = htonl(id) };

		ck_assert_uint_eq(vnf_classifier_lookup(classifier, &header),
				  id < kept ? id : VNF_NO_MATCH);
		ck_assert_int_eq(vnf_classifier_remove(classifier, id), id < kept ? 0 : -ENOENT);
	}
	vnf_classifier_destroy(classifier);
}
END_TEST

START_TEST(refuses_bad_rules_and_changes_nothing)
{
	struct vnf_rule good = VNF_RULE_INIT, bad[10];
	struct vnf_header header = { .family = VNF_IPV6 };
	struct vnf_classifier *classifier;

	for (size_t i = 0; i < COUNT_OF(bad); i++)
		bad[i] = good;
	bad[0].size = 0;
	bad[1].id = VNF_NO_MATCH;
	bad[2].family = AF_INET;
	bad[3].src_prefix_len = 1;
	bad[4].family = VNF_IPV4;
	bad[4].dst_prefix_len = 33;
	bad[5].family = VNF_IPV6;
	bad[5].src_prefix_len = 129;
	bad[6].src_ports = (struct vnf_port_range){ 2, 1 };
	bad[7].dst_ports = (struct vnf_port_range){ 2, 1 };
	bad[8].protocol = 256;
	bad[9].protocol = -2;
	ck_assert_int_eq(vnf_classifier_create(NULL, &classifier), 0);
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		ck_assert_int_eq(vnf_classifier_add(classifier, &bad[i]), -EINVAL);
	ck_assert_int_eq(vnf_classifier_remove(classifier, 0), -ENOENT);
	good.family = VNF_IPV4;
	ck_assert_int_eq(vnf_classifier_add(classifier, &good), 0);
	good.family = VNF_IPV6;
	ck_assert_int_eq(vnf_classifier_add(classifier, &good), -EEXIST);
	ck_assert_uint_eq(vnf_classifier_lookup(classifier, &header), VNF_NO_MATCH);
	vnf_classifier_destroy(classifier);
	vnf_classifier_destroy(NULL);
	vnf_classifier_cache_destroy(NULL);
}
END_TEST

START_TEST(cache_hits_until_the_rules_change)
{
	struct vnf_classifier_cache_info info = { .size = sizeof(info) };
	struct vnf_header header = { .family = VNF_IPV4 };
	struct vnf_rule rule = VNF_RULE_INIT;
	struct vnf_classifier *classifier;
	struct vnf_classifier_cache *cache;

	ck_assert_int_eq(vnf_classifier_create(NULL, &classifier), 0);
	ck_assert_int_eq(vnf_classifier_cache_create(classifier, 0, &cache), -EINVAL);
	ck_assert_int_eq(vnf_classifier_cache_create(classifier, 1, &cache), 0);
	ck_assert_uint_eq(vnf_classifier_cache_lookup(cache, &header), VNF_NO_MATCH);
	header.ip.v6.dst[0] = 1; /* no part of an IPv4 header */
	ck_assert_uint_eq(vnf_classifier_cache_lookup(cache, &header), VNF_NO_MATCH);
	ck_assert_int_eq(vnf_classifier_add(classifier, &rule), 0);
	ck_assert_uint_eq(vnf_classifier_cache_lookup(cache, &header), rule.id);
	ck_assert_int_eq(vnf_classifier_cache_get_info(cache, &info), 0);
	ck_assert_uint_eq(info.hits, 1);
	ck_assert_uint_eq(info.misses, 2);
	vnf_classifier_cache_destroy(cache);
	vnf_classifier_destroy(classifier);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("classifier");
	TCase *cases = tcase_create("classifier");

	add_for_each_path(cases, agrees_with_a_linear_search);
	add_for_each_path(cases, agrees_when_rules_overlap);
	add_for_each_path(cases, the_last_tree_takes_what_no_other_does);
	add_for_each_path(cases, answers_bursts_of_one_family);
	tcase_add_loop_test(cases, a_lack_of_memory_changes_no_answer, 1, 5);
	tcase_add_loop_test(cases, keeps_trees_few_and_chains_short, 0, 2);
	tcase_add_test(cases, the_deepest_leaves_stay_short);
	tcase_add_test(cases, shrinks_after_most_rules_have_gone);
	tcase_add_test(cases, refuses_bad_rules_and_changes_nothing);
	tcase_add_test(cases, cache_hits_until_the_rules_change);
	suite_add_tcase(suite, cases);
	return suite;
}
