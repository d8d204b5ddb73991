// SPDX-License-Identifier: BSD-2-Clause
#include "observe/check/dns_text.h"

#include "common/macro.h"

#include <ctype.h>
#include <resolv.h>
#include <stdbool.h>
#include <string.h>

struct dns_query dns_text_query(const char *name, uint16_t type, uint16_t id)
{
	struct dns_query query = { .length = NS_HFIXEDSZ };
	HEADER header = { .id = id, .rd = 1, .qdcount = htons(1) };
	uint16_t tail[] = { htons(type), htons(ns_c_in) };
	int length = dn_comp(name, query.bytes + NS_HFIXEDSZ, NS_MAXCDNAME, NULL, NULL);

	memcpy(query.bytes, &header, NS_HFIXEDSZ);
	query.length += MAX(length, 0);
	memcpy(query.bytes + query.length, tail, sizeof(tail));
	query.length += sizeof(tail);
	return query;
}

static bool repeats_question(const struct dns_query *query, const uint8_t *answer, size_t length)
{
	size_t name_end = query->length - NS_QFIXEDSZ;

	if (length < query->length)
		return false;
	for (size_t i = NS_HFIXEDSZ; i < name_end; i++) {
		if (tolower(answer[i]) != tolower(query->bytes[i]))
			return false;
	}
	return memcmp(answer + name_end, query->bytes + name_end, NS_QFIXEDSZ) == 0;
}

int dns_text_code(const struct dns_query *query, const uint8_t *answer, size_t length)
{
	HEADER header;

	if (length < NS_HFIXEDSZ || memcmp(answer, query->bytes, NS_INT16SZ) != 0)
		return DNS_NOT_THE_ANSWER;
	memcpy(&header, answer, NS_HFIXEDSZ);
	if (!header.qr || header.opcode != ns_o_query)
		return DNS_NOT_THE_ANSWER;
	/* Some servers leave the question out of a refusal. */
	if (header.rcode == ns_r_noerror && !repeats_question(query, answer, length))
		return DNS_NOT_THE_ANSWER;
	return header.rcode;
}

const char *dns_text_code_name(int code)
{
	static const char *const names[] = { "NOERROR", "FORMERR", "SERVFAIL", "NXDOMAIN",
					     "NOTIMP",	"REFUSED", "YXDOMAIN", "YXRRSET",
					     "NXRRSET", "NOTAUTH", "NOTZONE" };

	return (size_t)code < ARRAY_SIZE(names) ? names[code] : "an unknown code";
}
