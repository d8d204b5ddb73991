// SPDX-License-Identifier: BSD-2-Clause
#include "observe/ipvs_table.h"

#include <arpa/inet.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"

/* Each of the three addresses is followed by its port. */
enum column {
	PROTOCOL,
	CLIENT,
	SERVICE = CLIENT + 2,
	BACKEND = SERVICE + 2,
	STATE = BACKEND + 2,
	EXPIRES,
	ENGINE, /* only for persistence by something other than the address */
	COLUMNS,
};

static bool is_hex(const char *text, size_t digits)
{
	return strlen(text) == digits && strspn(text, HEX_DIGITS) == digits;
}

static int parse_endpoint(char **words, struct endpoint *endpoint, struct error *error)
{
	if (is_hex(words[0], 8))
		endpoint->address = address_from_raw(
			AF_INET, &(uint32_t){ htonl(strtoul(words[0], NULL, 16)) });
	else if (inet_pton(AF_INET6, words[0], &endpoint->address) != 1)
		return error_set(error, EINVAL,
				 "\"%.50s\" is not an address as " IPVS_TABLE_PATH " has them",
				 words[0]);
	if (!is_hex(words[1], 4))
		return error_set(error, EINVAL, "\"%.50s\" is not a port of four hex digits",
				 words[1]);
	endpoint->port = strtoul(words[1], NULL, 16);
	return 0;
}

static int parse_columns(char **words, struct sync_entry *entry, struct error *error)
{
	*entry = (struct sync_entry){ .state = LB_FLOW_ESTABLISHED };
	if (parse_endpoint(&words[CLIENT], &entry->client, error) < 0 ||
	    parse_endpoint(&words[SERVICE], &entry->service, error) < 0 ||
	    parse_endpoint(&words[BACKEND], &entry->backend, error) < 0)
		return -EINVAL;
	if (words[EXPIRES][strspn(words[EXPIRES], "0123456789")])
		return error_set(error, EINVAL, "\"%.50s\" is not a number of seconds",
				 words[EXPIRES]);
	entry->timeout_s = MIN(strtoull(words[EXPIRES], NULL, 10), UINT32_MAX - 1) + 1;
	entry->source = entry->client;
	entry->is_affinity = !entry->client.port;
	if (strcasecmp(words[PROTOCOL], "TCP") == 0)
		entry->protocol = IPPROTO_TCP;
	else if (strcasecmp(words[PROTOCOL], "UDP") == 0)
		entry->protocol = IPPROTO_UDP;

	int family = address_family(&entry->service.address);

	if (!entry->protocol || words[ENGINE] || address_family(&entry->client.address) != family ||
	    address_family(&entry->backend.address) != family)
		return -ENOTSUP;
	if (entry->protocol == IPPROTO_UDP || entry->is_affinity)
		return 1;

	int number = sync_ipvs_state_number(words[STATE]);

	if (number < 0)
		return error_set(error, EINVAL, "\"%.50s\" is not a TCP state", words[STATE]);
	entry->state = sync_state_from_ipvs(number, LB_FORWARD_NAT);
	return 1;
}

int ipvs_table_parse(const char *line, struct sync_entry *entry, struct error *error)
{
	char text[IPVS_TABLE_LINE_MAX + 1], *words[COLUMNS] = {}, *rest;

	if (snprintf(text, sizeof(text), "%s", line) > IPVS_TABLE_LINE_MAX)
		return error_set(error, EINVAL, "the line is longer than %d bytes",
				 IPVS_TABLE_LINE_MAX);
	for (int i = 0; i < COLUMNS; i++)
		words[i] = strtok_r(i ? NULL : text, " \t\r\n", &rest);
	if (!words[PROTOCOL] || (words[CLIENT] && strcasecmp(words[CLIENT], "FromIP") == 0))
		return 0;
	if (!words[EXPIRES])
		return error_set(error, EINVAL,
				 "this is not a line of " IPVS_TABLE_PATH
				 ", which has nine columns with blanks between");
	return parse_columns(words, entry, error);
}
