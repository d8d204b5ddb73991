// SPDX-License-Identifier: BSD-2-Clause
#include "workload/rules.h"

#include "require.h"
#include "common/array.h"
#include "common/config/units.h"
#include "common/text.h"

#include <arpa/inet.h>
#include <stdarg.h>

#define MAX_FILE_BYTES ((size_t)1 << 30)
#define MAX_HEADERS ((size_t)1 << 24)
#define SPACES " \t\v\f"

/* The unread part of a line. A parser reads on after a fault, and only the first is reported. */
struct line {
	const char *at;
	size_t number; /* from 0 */
	struct error fault;
};

struct word {
	char text[64];
};

struct format {
	const char *items; /* their name */
	size_t item_size, max_items;
	void (*parse)(struct line *line, void *item);
};

PRINTF(2, 3) static void fail(struct line *line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!*line->fault.text)
		vsnprintf(line->fault.text, sizeof(line->fault.text), format, arguments);
	va_end(arguments);
}

/* Takes the text up to one of `ends`. With a `separator` other than 0, that must come first. */
static struct word take_word(struct line *line, char separator, const char *ends, const char *field)
{
	struct word word = { "" };

	line->at += strspn(line->at, SPACES);
	if (separator && *line->at == separator)
		line->at += 1 + strspn(line->at + 1, SPACES);
	else if (separator)
		fail(line, "expected '%c' before the %s", separator, field);

	size_t length = strcspn(line->at, ends);

	if (!length)
		fail(line, "the %s is missing", field);
	else if (length >= sizeof(word.text))
		fail(line, "%s: \"%.20s...\" is too long", field, line->at);
	else
		memcpy(word.text, line->at, length);
	line->at += length;
	return word;
}

static uint64_t take_number(struct line *line, char separator, const char *field, uint64_t max)
{
	struct word word = take_word(line, separator, SPACES ":/", field);
	struct error error;
	uint64_t value = 0;

	if (units_parse_uint(word.text, 0, max, &value, &error))
		fail(line, "%s: %s", field, error.text);
	return value;
}

/*
 * Takes the source (side 0) or the destination, and returns its family. A rule's has a prefix
 * length. A trace's has none, and may give IPv4 as a plain number.
 */
static int take_address(struct line *line, int side, union vnf_addresses *ip, uint8_t *length)
{
	static const char *const fields[][2] = {
		{ "source address", "prefix length of the source address" },
		{ "destination address", "prefix length of the destination address" },
	};
	struct word word = take_word(line, 0, SPACES "/", fields[side][0]);
	uint32_t *v4 = side ? &ip->v4.dst : &ip->v4.src;
	bool ipv6 = inet_pton(AF_INET6, word.text, side ? ip->v6.dst : ip->v6.src) == 1;
	struct error unused;
	uint64_t number;

	if (!length && !units_parse_uint(word.text, 0, UINT32_MAX, &number, &unused))
		*v4 = htonl(number);
	else if (!ipv6 && inet_pton(AF_INET, word.text, v4) != 1)
		fail(line, "%s: \"%s\" is not an IP address%s", fields[side][0], word.text,
		     length ? "" : " or a 32-bit number");
	if (length)
		*length = take_number(line, '/', fields[side][1], ipv6 ? 128 : 32);
	return ipv6 ? VNF_IPV6 : VNF_IPV4;
}

static int take_addresses(struct line *line, union vnf_addresses *ip, uint8_t *src_length,
			  uint8_t *dst_length)
{
	int family = take_address(line, 0, ip, src_length);

	if (take_address(line, 1, ip, dst_length) != family)
		fail(line, "one address is IPv4 and the other IPv6");
	return family;
}

static void check_order(struct line *line, const char *side, struct vnf_port_range range)
{
	if (range.first > range.last)
		fail(line, "the %s ports %u : %u run backwards", side, range.first, range.last);
}

static void parse_rule(struct line *line, void *item)
{
	struct vnf_rule *rule = item;

	*rule = (struct vnf_rule)VNF_RULE_INIT;
	rule->id = line->number;
	line->at += *line->at == '@';
	rule->family =
		take_addresses(line, &rule->ip, &rule->src_prefix_len, &rule->dst_prefix_len);
	rule->src_ports.first = take_number(line, 0, "first source port", UINT16_MAX);
	rule->src_ports.last = take_number(line, ':', "last source port", UINT16_MAX);
	check_order(line, "source", rule->src_ports);
	rule->dst_ports.first = take_number(line, 0, "first destination port", UINT16_MAX);
	rule->dst_ports.last = take_number(line, ':', "last destination port", UINT16_MAX);
	check_order(line, "destination", rule->dst_ports);
	rule->protocol = take_number(line, 0, "protocol", UINT8_MAX);

	unsigned int mask = take_number(line, '/', "protocol's mask", UINT8_MAX);

	if (!mask)
		rule->protocol = VNF_ANY_PROTOCOL;
	else if (mask != UINT8_MAX)
		fail(line, "the protocol's mask is 0x%02X, but must be 0xFF or 0x00", mask);
	if (strchr(line->at, '@'))
		fail(line, "a second rule starts on this line");
}

static void parse_header(struct line *line, void *item)
{
	struct vnf_header *header = item;

	header->family = take_addresses(line, &header->ip, NULL, NULL);
	header->src_port = take_number(line, 0, "source port", UINT16_MAX);
	header->dst_port = take_number(line, 0, "destination port", UINT16_MAX);
	header->protocol = take_number(line, 0, "protocol", UINT8_MAX);
}

/* Returns an array of *count items, or NULL. */
static void *read_items(const char *path, const struct format *format, size_t *count,
			struct error *error)
{
	CLEANUP(free) char *text = text_read_file(path, MAX_FILE_BYTES, error);
	CLEANUP(free) void *items = NULL;
	struct line line = { 0 };

	for (char *rest = text; rest && !*line.fault.text; line.number++) {
		char *content = strsep(&rest, "\n");

		line.at = text_trim(strsep(&content, "#"));
		if (!*line.at)
			continue;

		void *item = array_append(&items, count, format->item_size);

		require(item ? 0 : -ENOMEM, "go on");
		if (*count > format->max_items)
			fail(&line, "more than %zu %s", format->max_items, format->items);
		format->parse(&line, item);
	}
	if (*line.fault.text)
		error_format(error, "%s:%zu: %s", path, line.number, line.fault.text);
	else if (text && !items)
		error_format(error, "%s: the file holds no %s", path, format->items);
	return *line.fault.text ? NULL : TAKE(items);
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
