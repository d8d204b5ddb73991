// SPDX-License-Identifier: BSD-2-Clause
#include "config/match.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static int match_size(const struct shape_key *key)
{
	return key->kind == SHAPE_IPV6 ? 16 : 4;
}

struct address match_address(const struct shape_key *key)
{
	return address_from_raw(key->kind == SHAPE_IPV6 ? AF_INET6 : AF_INET, key->value);
}

/* Copies the text without its %ZONE, and the zone. False if the zone is no interface's name. */
static bool split_zone(const char *text, char *rest, size_t size, char zone[IF_NAMESIZE])
{
	const char *sign = strchrnul(text, '%');
	const char *end = strchrnul(sign, '/');
	struct error ignored;

	snprintf(rest, size, "%.*s%s", (int)(sign - text), text, end);
	zone[0] = '\0';
	if (!*sign)
		return true;
	snprintf(zone, IF_NAMESIZE, "%.*s", (int)(end - sign - 1), sign + 1);
	return end - sign <= IF_NAMESIZE && !link_check_name(zone, &ignored);
}

int match_parse(const char *text, struct shape_key *key, char zone[IF_NAMESIZE],
		struct error *error)
{
	char rest[2 * MATCH_TEXT_SIZE];
	struct prefix prefix;

	if (!split_zone(text, rest, sizeof(rest), zone))
		return error_set(error, EINVAL, "\"%s\" has no valid interface name after the %%",
				 text);
	if (prefix_parse(rest, &prefix, error))
		return -EINVAL;
	*key = (struct shape_key){
		.bits = SHAPE_KIND_BITS + prefix.length,
		.kind = address_family(&prefix.address) == AF_INET ? SHAPE_IPV4 : SHAPE_IPV6,
	};
	memcpy(key->value, address_raw(&prefix.address), match_size(key));
	if (match_is_unspecified(key) && !match_is_prefix(key))
		return error_set(error, EINVAL,
				 "\"%s\" is no host's address; for every address, add /0", text);
	return 0;
}

struct shape_key match_of_mark(uint32_t mark)
{
	return (struct shape_key){ SHAPE_KIND_BITS + 32, SHAPE_MARK, { mark } };
}

const char *match_format(const struct shape_key *key, char text[MATCH_TEXT_SIZE])
{
	if (key->kind == SHAPE_MARK) {
		snprintf(text, MATCH_TEXT_SIZE, "mark %#x", key->value[0]);
		return text;
	}

	const struct prefix prefix = { match_address(key), key->bits - SHAPE_KIND_BITS };

	snprintf(text, MATCH_TEXT_SIZE, "%s", prefix_text(&prefix).text);
	return text;
}

int match_compare(const struct shape_key *a, const struct shape_key *b)
{
	if (a->kind != b->kind)
		return a->kind < b->kind ? -1 : 1;
	return memcmp(a->value, b->value, sizeof(a->value)) ?: (int)a->bits - (int)b->bits;
}

bool match_is_prefix(const struct shape_key *key)
{
	return (int)key->bits < SHAPE_KIND_BITS + match_size(key) * 8;
}

bool match_is_link_local(const struct shape_key *key)
{
	return key->kind == SHAPE_IPV6 && (ntohl(key->value[0]) & 0xffc00000) == 0xfe800000;
}

bool match_is_unspecified(const struct shape_key *key)
{
	return !(key->value[0] | key->value[1] | key->value[2] | key->value[3]);
}
