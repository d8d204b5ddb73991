/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A packet classifier: prioritised rules over IPv4 or IPv6 prefixes, port ranges and protocol.
 * Of the rules that match a header, the highest priority wins, and among equals the lowest id.
 * So rules numbered in order, all with priority 0, behave as a first-match list.
 *
 * Threads. Lookups change nothing, so any number may run at once. Adding or removing a rule must
 * not overlap any other call on the classifier. A cache belongs to one thread.
 *
 * Functions that return int give 0 or a negative errno. Addresses are in network byte order, as in
 * struct in_addr and struct in6_addr; ports are in host byte order.
 */
#ifndef VNF_CLASSIFIER_H
#define VNF_CLASSIFIER_H

#include <stddef.h>
#include <stdint.h>

#include <vnf/simd.h>
#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a lookup returns when no rule matches. No rule can have this id. */
#define VNF_NO_MATCH UINT32_MAX
#define VNF_ANY_PROTOCOL (-1)
#define VNF_CLASSIFIER_MAX_RULES (UINT32_C(1) << 22)
#define VNF_CLASSIFIER_MAX_CACHE_ENTRIES (UINT32_C(1) << 24)

enum vnf_family {
	VNF_ANY_FAMILY = 0, /* for rules with no prefixes */
	VNF_IPV4 = 4,
	VNF_IPV6 = 6,
};

union vnf_addresses {
	struct {
		uint32_t src, dst;
	} v4;
	struct {
		uint8_t src[16], dst[16];
	} v6;
};

/* The fields of a packet that rules match. For IPv4, the rest of `ip` is ignored. */
struct vnf_header {
	uint16_t src_port, dst_port;
	uint8_t protocol;
	uint8_t family;	   /* VNF_IPV4 or VNF_IPV6; any other matches no rule */
	uint16_t reserved; /* set to 0 */
	union vnf_addresses ip;
};

/* Both ends are included. */
struct vnf_port_range {
	uint16_t first, last;
};

struct vnf_rule {
	size_t size; /* sizeof(struct vnf_rule) */
	uint32_t id; /* the caller's name for the rule, which lookups return */
	uint32_t priority;
	union vnf_addresses ip; /* bits beyond a prefix's length are ignored */
	struct vnf_port_range src_ports, dst_ports;
	int32_t protocol; /* 0 to 255, or VNF_ANY_PROTOCOL */
	uint16_t family;  /* an enum vnf_family */
	uint8_t src_prefix_len, dst_prefix_len;
};

/* Initialises a rule that matches every header, to be narrowed field by field. */
/* clang-format off */
#define VNF_RULE_INIT \
	{ sizeof(struct vnf_rule), 0, 0, { { 0, 0 } }, { 0, UINT16_MAX }, { 0, UINT16_MAX }, \
	  VNF_ANY_PROTOCOL, VNF_ANY_FAMILY, 0, 0 }
/* clang-format on */

struct vnf_classifier;
struct vnf_classifier_cache;

/* Zero selects the default of each field but `size`. */
struct vnf_classifier_options {
	size_t size;	/* sizeof(struct vnf_classifier_options) */
	uint64_t seed;	/* to repeat an experiment; by default secret and random */
	uint32_t simd;	/* an enum vnf_simd */
	uint32_t flags; /* none yet */
};

struct vnf_classifier_info {
	size_t size; /* set by the caller to sizeof(struct vnf_classifier_info) */
	uint64_t rules;
	uint64_t memory_bytes;
	uint32_t tuples; /* the trees that the rules are merged into, IPv4 and IPv6 together */
	uint32_t simd;	 /* the enum vnf_simd in use, of which AVX2 is the widest */
};

struct vnf_classifier_cache_info {
	size_t size; /* set by the caller to sizeof(struct vnf_classifier_cache_info) */
	uint64_t entries;
	uint64_t hits;
	uint64_t misses;
};

/*
 * `options` may be NULL. Fails with -EINVAL, -ENOTSUP for an option that this library or CPU
 * lacks, or -ENOMEM.
 */
VNF_API int vnf_classifier_create(const struct vnf_classifier_options *options,
				  struct vnf_classifier **classifier);

/* Takes NULL. */
VNF_API void vnf_classifier_destroy(struct vnf_classifier *classifier);

/*
 * Copies the rule in. Fails with -EINVAL for a field out of range, -ENOTSUP for a field that this
 * library lacks, -EEXIST if the id is taken, -ENOSPC beyond VNF_CLASSIFIER_MAX_RULES, or -ENOMEM;
 * a failure changes nothing. Now and then an addition rebuilds the classifier, which takes time in
 * proportion to the rules.
 */
VNF_API int vnf_classifier_add(struct vnf_classifier *classifier, const struct vnf_rule *rule);

/* Fails only with -ENOENT. */
VNF_API int vnf_classifier_remove(struct vnf_classifier *classifier, uint32_t id);

/* Returns the id of the best rule that matches, or VNF_NO_MATCH. */
VNF_API uint32_t vnf_classifier_lookup(const struct vnf_classifier *classifier,
				       const struct vnf_header *header);

/* The same for an array of any length, and faster for 16 headers and more. */
VNF_API void vnf_classifier_lookup_bulk(const struct vnf_classifier *classifier,
					const struct vnf_header *headers, size_t count,
					uint32_t *ids);

/* Fills the first info->size bytes of `info`. Fails with -EINVAL if that size was not set. */
VNF_API int vnf_classifier_get_info(const struct vnf_classifier *classifier,
				    struct vnf_classifier_info *info);

/*
 * An exact-match cache in front of a classifier, which must outlive its lookups. It remembers the
 * answers for about `entries` recent headers, and forgets them when the rules change. Fails with
 * -EINVAL unless `entries` is 1 to VNF_CLASSIFIER_MAX_CACHE_ENTRIES, or with -ENOMEM.
 */
VNF_API int vnf_classifier_cache_create(const struct vnf_classifier *classifier, size_t entries,
					struct vnf_classifier_cache **cache);

/* Takes NULL. */
VNF_API void vnf_classifier_cache_destroy(struct vnf_classifier_cache *cache);

/* These two give the same answers as the classifier itself. */
VNF_API uint32_t vnf_classifier_cache_lookup(struct vnf_classifier_cache *cache,
					     const struct vnf_header *header);
VNF_API void vnf_classifier_cache_lookup_bulk(struct vnf_classifier_cache *cache,
					      const struct vnf_header *headers, size_t count,
					      uint32_t *ids);

VNF_API int vnf_classifier_cache_get_info(const struct vnf_classifier_cache *cache,
					  struct vnf_classifier_cache_info *info);

#ifdef __cplusplus
}
#endif

#endif
