// SPDX-License-Identifier: BSD-2-Clause
#include "workload/classbench.h"

#include <arpa/inet.h>
#include <string.h>

#include "common/text.h"
#include "common/config/units.h"

#define MAX_FILE_BYTES ((size_t)1 << 30)
#define MAX_HEADERS ((size_t)1 << 24)
#define SPACES " \t\v\f"

/* The unread part of a line. */
struct line {
	const char *at;
	size_t number; /* from 0 */
	struct error *error;
};

struct word {
	char text[64];
};

struct format {
	const char *items; /* their name */
	size_t item_size, max_items;
	int (*parse)(struct line *line, void *item);
};

/* Takes the text up to a space or one of `ends`. */
static int take_word(struct line *line, const char *ends, const char *field, struct word *word)
{
	line->at += strspn(line->at, SPACES);

	size_t length = 0;

	while (line->at[length] && !strchr(SPACES, line->at[length]) &&
	       !strchr(ends, line->at[length]))
		length++;
	if (!length)
		return error_set(line->error, EINVAL, "the %s is missing", field);
	if (length >= sizeof(word->text))
		return error_set(line->error, EINVAL, "%s: \"%.20s...\" is too long", field,
				 line->at);
	memcpy(word->text, line->at, length);
	word->text[length] = '\0';
	line->at += length;
	return 0;
}

static int take_separator(struct line *line, char separator, const char *field)
{
	line->at += strspn(line->at, SPACES);
	if (*line->at != separator)
		return error_set(line->error, EINVAL, "expected '%c' before the %s", separator,
				 field);
	line->at++;
	return 0;
}

/* With a `separator` other than 0, that must come first. */
static int take_number(struct line *line, char separator, const char *field, uint64_t max,
		       uint64_t *value)
{
	struct word word;
	int err = separator ? take_separator(line, separator, field) : 0;

	err = err ?: take_word(line, ":/", field, &word);
	if (err)
		return err;
	err = units_parse_uint(word.text, 0, max, value, line->error);
	return err ? error_prefix(line->error, err, "%s", field) : 0;
}

/* Returns the family. Traces give IPv4 addresses as plain numbers. */
static int take_address(struct line *line, const char *field, bool plain, struct in6_addr *address)
{
	struct word word;
	uint64_t number;
	int err = take_word(line, "/", field, &word);

	if (err)
		return err;
	if (inet_pton(AF_INET, word.text, address) == 1)
		return VNF_IPV4;
	if (inet_pton(AF_INET6, word.text, address) == 1)
		return VNF_IPV6;
	if (!plain || units_parse_uint(word.text, 0, UINT32_MAX, &number, line->error))
		return error_set(line->error, EINVAL, "%s: \"%s\" is not an IP address%s", field,
				 word.text, plain ? " or a 32-bit number" : "");
	address->s6_addr32[0] = htonl(number);
	return VNF_IPV4;
}

static int take_prefix(struct line *line, const char *field, struct in6_addr *address,
		       uint8_t *length)
{
	int family = take_address(line, field, false, address);
	char name[64];
	uint64_t value;

	if (family < 0)
		return family;
	snprintf(name, sizeof(name), "prefix length of the %s", field);

	int err = take_number(line, '/', name, family == VNF_IPV4 ? 32 : 128, &value);

	if (err)
		return err;
	*length = value;
	return family;
}

/* Takes what the two calls for the addresses returned, and returns their common family. */
static int join_addresses(struct line *line, int src_family, int dst_family,
			  const struct in6_addr addresses[2], union vnf_addresses *ip)
{
	if (dst_family < 0)
		return dst_family;
	if (src_family != dst_family)
		return error_set(line->error, EINVAL, "one address is IPv4 and the other IPv6");
	if (src_family == VNF_IPV6) {
		memcpy(&ip->v6, addresses, sizeof(ip->v6));
	} else {
		ip->v4.src = addresses[0].s6_addr32[0];
		ip->v4.dst = addresses[1].s6_addr32[0];
	}
	return src_family;
}

static int take_ports(struct line *line, const char *side, struct vnf_port_range *range)
{
	char first_name[32], last_name[32];
	uint64_t first, last;

	snprintf(first_name, sizeof(first_name), "first %s port", side);
	snprintf(last_name, sizeof(last_name), "last %s port", side);

	int err = take_number(line, 0, first_name, UINT16_MAX, &first);

	err = err ?: take_number(line, ':', last_name, UINT16_MAX, &last);
	if (err)
		return err;
	*range = (struct vnf_port_range){ first, last };
	if (first > last)
		return error_set(line->error, EINVAL, "the %s ports %u : %u run backwards", side,
				 range->first, range->last);
	return 0;
}

static int take_protocol(struct line *line, int32_t *protocol)
{
	uint64_t value, mask;
	int err = take_number(line, 0, "protocol", UINT8_MAX, &value);

	err = err ?: take_number(line, '/', "protocol's mask", UINT8_MAX, &mask);
	if (err)
		return err;
	if (mask && mask != UINT8_MAX)
		return error_set(line->error, EINVAL,
				 "the protocol's mask is 0x%02X, but must be 0xFF or 0x00",
				 (unsigned int)mask);
	*protocol = mask ? (int32_t)value : VNF_ANY_PROTOCOL;
	return 0;
}

static int parse_rule(struct line *line, void *item)
{
	struct vnf_rule *rule = item;
	struct in6_addr addresses[2] = { 0 };

	*rule = (struct vnf_rule)VNF_RULE_INIT;
	rule->id = line->number;
	line->at += *line->at == '@';

	int src = take_prefix(line, "source address", &addresses[0], &rule->src_prefix_len);

	if (src < 0)
		return src;

	int dst = take_prefix(line, "destination address", &addresses[1], &rule->dst_prefix_len);
	int family = join_addresses(line, src, dst, addresses, &rule->ip);

	if (family < 0)
		return family;
	rule->family = family;

	int err = take_ports(line, "source", &rule->src_ports);

	err = err ?: take_ports(line, "destination", &rule->dst_ports);
	err = err ?: take_protocol(line, &rule->protocol);
	if (!err && strchr(line->at, '@'))
		return error_set(line->error, EINVAL, "a second rule starts on this line");
	return err;
}

static int parse_header(struct line *line, void *item)
{
	struct vnf_header *header = item;
	struct in6_addr addresses[2] = { 0 };
	uint64_t src_port, dst_port, protocol;
	int src = take_address(line, "source address", true, &addresses[0]);

	if (src < 0)
		return src;
	*header = (struct vnf_header){ 0 };

	int dst = take_address(line, "destination address", true, &addresses[1]);
	int family = join_addresses(line, src, dst, addresses, &header->ip);

	if (family < 0)
		return family;

	int err = take_number(line, 0, "source port", UINT16_MAX, &src_port);

	err = err ?: take_number(line, 0, "destination port", UINT16_MAX, &dst_port);
	err = err ?: take_number(line, 0, "protocol", UINT8_MAX, &protocol);
	if (err)
		return err;
	header->src_port = src_port;
	header->dst_port = dst_port;
	header->protocol = protocol;
	header->family = family;
	return 0;
}

static size_t count_lines(const char *text)
{
	size_t count = 1;

	for (; (text = strchr(text, '\n')); text++)
		count++;
	return count;
}

/* Returns an array of *count items, or NULL. */
static void *read_items(const char *path, const struct format *format, size_t *count,
			struct error *error)
{
	CLEANUP(free) char *text = text_read_file(path, MAX_FILE_BYTES, error);

	if (!text)
		return NULL;

	CLEANUP(free)
	char *items = calloc(MIN(count_lines(text), format->max_items), format->item_size);
	struct line line = { .error = error };
	int err = items ? 0 : error_no_memory(error);

	*count = 0;
	for (char *rest = text; rest && !err; line.number++) {
		char *content = strsep(&rest, "\n");

		line.at = text_trim(strsep(&content, "#"));
		if (!*line.at)
			continue;
		if (*count == format->max_items)
			err = error_set(error, E2BIG, "more than %zu %s", *count, format->items);
		else
			err = format->parse(&line, items + (*count)++ * format->item_size);
	}
	if (err)
		error_format_prefix(error, "%s:%zu", path, line.number);
	else if (!*count)
		error_format(error, "%s: the file holds no %s", path, format->items);
	else
		return TAKE(items);
	*count = 0;
	return NULL;
}

int classbench_read_rules(const char *path, struct rule_set *set, struct error *error)
{
	static const struct format format = { "rules", sizeof(struct vnf_rule),
					      VNF_CLASSIFIER_MAX_RULES, parse_rule };

	*set = (struct rule_set){ 0 };
	set->rules = read_items(path, &format, &set->count, error);
	return set->rules ? 0 : -EINVAL;
}

int classbench_read_trace(const char *path, struct trace *trace, struct error *error)
{
	static const struct format format = { "headers", sizeof(struct vnf_header), MAX_HEADERS,
					      parse_header };

	*trace = (struct trace){ 0 };
	trace->headers = read_items(path, &format, &trace->count, error);
	return trace->headers ? 0 : -EINVAL;
}
