// SPDX-License-Identifier: BSD-2-Clause
#include "config/match.h"

#include <arpa/inet.h>
#include <string.h>

struct address match_address(const struct shape_key *key)
{
	return address_from_raw(key->kind == SHAPE_IPV6 ? AF_INET6 : AF_INET, key->value);
}

int match_parse(const char *text, struct shape_key *key, char zone[IF_NAMESIZE],
		struct error *error)
{
	const char *sign = strchrnul(text, '%'), *end = strchrnul(sign, '/');
	const char *name = *sign ? sign + 1 : sign;
	char rest[128];
	struct prefix prefix;

	snprintf(rest, sizeof(rest), "%.*s%s", (int)(sign - text), text, end);
	snprintf(zone, IF_NAMESIZE, "%.*s", (int)(end - name), name);
	if (*sign && (end - sign > IF_NAMESIZE || link_check_name(zone, error)))
		return error_set(error, EINVAL, "\"%s\" has no valid interface name after the %%",
				 text);
	if (prefix_parse(rest, &prefix, error))
		return -EINVAL;
	*key = (struct shape_key){
		.bits = SHAPE_KIND_BITS + prefix.length,
		.kind = address_family(&prefix.address) == AF_INET ? SHAPE_IPV4 : SHAPE_IPV6,
	};
	memcpy(key->value, address_raw(&prefix.address), address_raw_size(&prefix.address));
	if (match_is_unspecified(key) && !match_is_prefix(key))
		return error_set(error, EINVAL,
				 "\"%s\" is no host's address; for every address, add /0", text);
	return 0;
}

struct shape_key match_of_mark(uint32_t mark)
{
	return (struct shape_key){ SHAPE_KIND_BITS + 32, SHAPE_MARK, { mark } };
}

struct shape_key match_of_peer_mark(uint32_t mark, uint32_t class_id)
{
	return (struct shape_key){ SHAPE_KIND_BITS + 32, SHAPE_PEER_MARK, { mark, class_id } };
}

bool match_is_mark(const struct shape_key *key)
{
	return key->kind == SHAPE_MARK || key->kind == SHAPE_PEER_MARK;
}

struct address_text match_text(const struct shape_key *key)
{
	struct address_text out;

	if (!match_is_mark(key))
		return prefix_text(
			&(struct prefix){ match_address(key), key->bits - SHAPE_KIND_BITS });
	snprintf(out.text, sizeof(out.text), "mark %#x", key->value[0]);
	return out;
}

int match_compare(const struct shape_key *a, const struct shape_key *b)
{
	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	return memcmp(a->value, b->value, sizeof(a->value)) ?: (int)a->bits - (int)b->bits;
}

bool match_is_prefix(const struct shape_key *key)
{
	return key->bits < SHAPE_KIND_BITS + (key->kind == SHAPE_IPV6 ? 128 : 32);
}

bool match_is_link_local(const struct shape_key *key)
{
	return key->kind == SHAPE_IPV6 && (ntohl(key->value[0]) & 0xffc00000) == 0xfe800000;
}

bool match_is_unspecified(const struct shape_key *key)
{
	return !(key->value[0] | key->value[1] | key->value[2] | key->value[3]);
}
