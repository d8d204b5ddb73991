// SPDX-License-Identifier: BSD-2-Clause
/* The public entry points: checks of what callers pass, and the choice of address family. */
#include "classifier/internal.h"

#include <errno.h>
#include <stdlib.h>

#include "base/options.h"

/* A row of a block is 256 bits, so there is no wider path. */
static void choose_search(struct vnf_classifier *classifier, enum vnf_simd simd)
{
	classifier->simd = simd < VNF_SIMD_AVX2 ? simd : VNF_SIMD_AVX2;
	classifier->search = classifier_search_portable;
#ifdef __x86_64__
	if (classifier->simd == VNF_SIMD_AVX2)
		classifier->search = classifier_search_avx2;
#endif
}

int vnf_classifier_create(const struct vnf_classifier_options *options,
			  struct vnf_classifier **classifier)
{
	struct vnf_classifier_options known = { 0 };
	int err = 0;

	*classifier = NULL;
	if (options)
		err = sized_read(&known, sizeof(known), options,
				 SIZE_THROUGH(struct vnf_classifier_options, flags));
	if (err)
		return err;

	int simd = simd_resolve(known.simd);

	if (simd < 0 || known.flags)
		return -ENOTSUP;

	struct vnf_classifier *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return -ENOMEM;
	fresh->generation = 1;
	choose_search(fresh, simd);
	err = space_init(&fresh->ipv4, IPV4_PAIRS, fresh->simd, known.seed)
		      ?: space_init(&fresh->ipv6, IPV6_PAIRS, fresh->simd, known.seed);
	if (err)
		vnf_classifier_destroy(fresh);
	else
		*classifier = fresh;
	return err;
}

void vnf_classifier_destroy(struct vnf_classifier *classifier)
{
	if (!classifier)
		return;
	space_free(&classifier->ipv4);
	space_free(&classifier->ipv6);
	free(classifier);
}

static bool rule_valid(const struct vnf_rule *rule)
{
	unsigned int bits = rule->family == VNF_IPV6 ? 128 : rule->family == VNF_IPV4 ? 32 : 0;

	return rule->id != VNF_NO_MATCH && (bits || rule->family == VNF_ANY_FAMILY) &&
	       rule->src_prefix_len <= bits && rule->dst_prefix_len <= bits &&
	       rule->src_ports.first <= rule->src_ports.last &&
	       rule->dst_ports.first <= rule->dst_ports.last &&
	       rule->protocol >= VNF_ANY_PROTOCOL && rule->protocol <= UINT8_MAX;
}

int vnf_classifier_add(struct vnf_classifier *classifier, const struct vnf_rule *rule)
{
	struct vnf_rule known;
	int err = sized_read(&known, sizeof(known), rule,
			     SIZE_THROUGH(struct vnf_rule, dst_prefix_len));

	if (err)
		return err;
	if (!rule_valid(&known))
		return -EINVAL;
	if (space_has(&classifier->ipv4, known.id) || space_has(&classifier->ipv6, known.id))
		return -EEXIST;
	if (classifier->rules == VNF_CLASSIFIER_MAX_RULES)
		return -ENOSPC;

	bool ipv4 = known.family != VNF_IPV6, ipv6 = known.family != VNF_IPV4;

	err = ipv4 ? space_add(&classifier->ipv4, &known) : 0;
	if (err)
		return err;
	err = ipv6 ? space_add(&classifier->ipv6, &known) : 0;
	if (err) {
		space_remove(&classifier->ipv4, known.id);
		return err;
	}
	classifier->rules++;
	classifier->generation++;
	return 0;
}

int vnf_classifier_remove(struct vnf_classifier *classifier, uint32_t id)
{
	bool ipv4 = space_remove(&classifier->ipv4, id);
	bool ipv6 = space_remove(&classifier->ipv6, id);

	if (!ipv4 && !ipv6)
		return -ENOENT;
	classifier->rules--;
	classifier->generation++;
	return 0;
}

uint32_t vnf_classifier_lookup(const struct vnf_classifier *classifier,
			       const struct vnf_header *header)
{
	return classifier->search.lookup(classifier, header);
}

void vnf_classifier_lookup_bulk(const struct vnf_classifier *classifier,
				const struct vnf_header *headers, size_t count, uint32_t *ids)
{
	for (size_t done = 0; done < count; done += CLASSIFIER_BURST) {
		size_t burst = count - done < CLASSIFIER_BURST ? count - done : CLASSIFIER_BURST;

		classifier->search.burst(classifier, headers + done, burst, ids + done);
	}
}

int vnf_classifier_get_info(const struct vnf_classifier *classifier,
			    struct vnf_classifier_info *info)
{
	const struct vnf_classifier_info ours = {
		.rules = classifier->rules,
		.memory_bytes = sizeof(*classifier) + space_memory_bytes(&classifier->ipv4) +
				space_memory_bytes(&classifier->ipv6),
		.tuples = space_trees(&classifier->ipv4) + space_trees(&classifier->ipv6),
		.simd = classifier->simd,
	};

	return sized_write(info, &ours, sizeof(ours),
			   SIZE_THROUGH(struct vnf_classifier_info, simd));
}
