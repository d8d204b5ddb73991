// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/address.h"

#include "common/text.h"
#include "common/config/units.h"

#include <arpa/inet.h>
#include <string.h>

struct address address_from_raw(int family, const void *raw)
{
	struct address address = {};

	if (family == AF_INET) {
		address.words[2] = htonl(0xffff);
		memcpy(&address.words[3], raw, sizeof(struct in_addr));
	} else {
		memcpy(address.bytes, raw, sizeof(address.bytes));
	}
	return address;
}

int address_family(const struct address *address)
{
	bool mapped =
		!address->words[0] && !address->words[1] && address->words[2] == htonl(0xffff);

	return mapped ? AF_INET : AF_INET6;
}

size_t address_raw_size(const struct address *address)
{
	return address_family(address) == AF_INET ? sizeof(struct in_addr)
						  : sizeof(struct in6_addr);
}

const void *address_raw(const struct address *address)
{
	return address->bytes + sizeof(address->bytes) - address_raw_size(address);
}

bool address_equal(const struct address *a, const struct address *b)
{
	return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

bool address_is_any(const struct address *address)
{
	return memcmp(address_raw(address), &in6addr_any, address_raw_size(address)) == 0;
}

bool address_is_loopback(const struct address *address)
{
	if (address_family(address) == AF_INET)
		return address->bytes[12] == IN_LOOPBACKNET;
	return memcmp(address->bytes, &in6addr_loopback, sizeof(address->bytes)) == 0;
}

bool address_is_multicast(const struct address *address)
{
	if (address_family(address) == AF_INET)
		return IN_MULTICAST(ntohl(address->words[3])) || address->words[3] == INADDR_NONE;
	return address->bytes[0] == 0xff;
}

bool address_is_link_local(const struct address *address)
{
	return address->bytes[0] == 0xfe && (address->bytes[1] & 0xc0) == 0x80;
}

unsigned int prefix_bits(const struct prefix *prefix)
{
	return prefix->length + 128 - 8 * address_raw_size(&prefix->address);
}

struct address prefix_mask(const struct prefix *prefix)
{
	struct address mask = {};

	for (unsigned int bit = 0; bit < prefix->length && bit < 8 * sizeof(mask); bit++)
		mask.bytes[bit / 8] |= 0x80 >> bit % 8;
	return mask;
}

bool prefix_holds(const struct prefix *prefix, const struct address *address)
{
	const uint8_t *ours = address_raw(&prefix->address), *theirs = address_raw(address);
	struct address mask = prefix_mask(prefix);
	bool holds = address_family(&prefix->address) == address_family(address);

	for (size_t i = 0; holds && i < address_raw_size(address); i++)
		holds = !((ours[i] ^ theirs[i]) & mask.bytes[i]);
	return holds;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && address_equal(&a->address, &b->address);
}

int endpoint_compare(const struct endpoint *a, const struct endpoint *b)
{
	return memcmp(a->address.bytes, b->address.bytes, sizeof(a->address.bytes))
		       ?: a->port - b->port;
}

socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *out)
{
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(endpoint->port) };
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(endpoint->port) };

	memset(out, 0, sizeof(*out));
	if (address_family(&endpoint->address) == AF_INET) {
		v4.sin_addr.s_addr = endpoint->address.words[3];
		memcpy(out, &v4, sizeof(v4));
		return sizeof(v4);
	}
	memcpy(&v6.sin6_addr, endpoint->address.bytes, sizeof(v6.sin6_addr));
	memcpy(out, &v6, sizeof(v6));
	return sizeof(v6);
}

static bool read_address(const char *text, size_t length, struct address *address)
{
	char copy[INET6_ADDRSTRLEN];
	struct in6_addr raw;

	if (length >= sizeof(copy))
		return false;
	memcpy(copy, text, length);
	copy[length] = '\0';

	int family = strchr(copy, ':') ? AF_INET6 : AF_INET;

	if (inet_pton(family, text_trim(copy), &raw) != 1)
		return false;
	*address = address_from_raw(family, &raw);
	return true;
}

int address_parse(const char *text, struct address *address, struct error *error)
{
	if (!read_address(text, strlen(text), address))
		return error_set(error, EINVAL, "\"%.100s\" is not an IPv4 or IPv6 address", text);
	return 0;
}

int prefix_parse(const char *text, struct prefix *prefix, struct error *error)
{
	const char *slash = strchrnul(text, '/');

	if (!read_address(text, slash - text, &prefix->address))
		return error_set(error, EINVAL,
				 "\"%.100s\" is not an address, or a prefix such as 10.0.0.0/8",
				 text);

	uint64_t length = 8 * address_raw_size(&prefix->address);

	if (*slash && units_parse_uint(slash + 1, 0, length, &length, error) < 0)
		return error_prefix(error, EINVAL, "the length of \"%.100s\"", text);
	prefix->length = length;
	for (unsigned int bits = prefix_bits(prefix), i = bits / 8; i < sizeof(struct address); i++)
		prefix->address.bytes[i] &= i == bits / 8 ? 0xff00 >> bits % 8 : 0;
	return 0;
}

/* Reads the address, and returns what follows it, or NULL. */
static const char *read_host(const char *text, struct address *address)
{
	if (*text == '[') {
		const char *end = strchr(text, ']');

		return end && read_address(text + 1, end - text - 1, address) ? end + 1 : NULL;
	}

	const char *end = strchrnul(text, ':');

	if (*end && strchr(end + 1, ':'))
		end += strlen(end);
	return read_address(text, end - text, address) ? end : NULL;
}

int endpoint_parse(const char *text, bool port_optional, struct endpoint *endpoint,
		   struct error *error)
{
	const char *rest = read_host(text, &endpoint->address);
	uint64_t port = 0;

	if (!rest || (*rest != ':' && (*rest || !port_optional)))
		return error_set(
			error, EINVAL,
			"\"%.100s\" is not an address and port such as 192.0.2.1:80 or [2001:db8::1]:80",
			text);
	if (*rest && units_parse_uint(rest + 1, 1, UINT16_MAX, &port, error) < 0)
		return error_prefix(error, EINVAL, "the port of \"%.100s\"", text);
	endpoint->port = port;
	return 0;
}

struct address_text address_text(const struct address *address)
{
	struct address_text out;

	inet_ntop(address_family(address), address_raw(address), out.text, sizeof(out.text));
	return out;
}

struct address_text prefix_text(const struct prefix *prefix)
{
	struct address_text out = address_text(&prefix->address);

	if (prefix_bits(prefix) < 128)
		text_append(out.text, sizeof(out.text), "/%u", prefix->length);
	return out;
}

struct address_text endpoint_text(const struct endpoint *endpoint)
{
	struct address_text out = {};

	text_append(out.text, sizeof(out.text),
		    address_family(&endpoint->address) == AF_INET ? "%s:%u" : "[%s]:%u",
		    address_text(&endpoint->address).text, endpoint->port);
	return out;
}
