/* SPDX-License-Identifier: BSD-2-Clause */
/* IPv4 and IPv6 addresses, prefixes and endpoints, to and from text. Names are not resolved. */
#pragma once

#include "common/error.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* IPv4 is held as ::ffff:a.b.c.d, as the eBPF programs hold it. Comparable by memcmp. */
struct address {
	union {
		uint8_t bytes[16];
		uint32_t words[4];
	};
};

struct prefix {
	struct address address; /* its host bits are zero */
	unsigned int length;	/* within its family: at most 32 for IPv4 */
};

struct endpoint {
	struct address address;
	uint16_t port; /* host byte order */
};

/* `raw` is 4 or 16 bytes in network order. */
struct address address_from_raw(int family, const void *raw);
const void *address_raw(const struct address *address);
size_t address_raw_size(const struct address *address);

int address_family(const struct address *address); /* AF_INET or AF_INET6 */
bool address_equal(const struct address *a, const struct address *b);
bool address_is_any(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_multicast(const struct address *address);
bool address_is_link_local(const struct address *address); /* fe80::/10 */

/* The length counted over all 128 bits, as a longest-prefix map wants it. */
unsigned int prefix_bits(const struct prefix *prefix);
/* Its `length` leading bits set, in the first address_raw_size() bytes. */
struct address prefix_mask(const struct prefix *prefix);
bool prefix_holds(const struct prefix *prefix, const struct address *address);

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);
int endpoint_compare(const struct endpoint *a, const struct endpoint *b); /* as memcmp orders */
socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *out);

int address_parse(const char *text, struct address *address, struct error *error);
/* "10.0.0.0/8", or an address alone. Host bits are cleared. */
int prefix_parse(const char *text, struct prefix *prefix, struct error *error);
/* "10.0.0.1:80" or "[fd00::1]:80". If port_optional, an address alone gives port 0. */
int endpoint_parse(const char *text, bool port_optional, struct endpoint *endpoint,
		   struct error *error);

/* Returned by value, so that address_text(a).text can stand in a printf call. */
struct address_text {
	char text[INET6_ADDRSTRLEN + 10];
};

struct address_text address_text(const struct address *address);
struct address_text prefix_text(const struct prefix *prefix); /* no length for a single address */
struct address_text endpoint_text(const struct endpoint *endpoint);
