/* SPDX-License-Identifier: BSD-2-Clause */
/* The query of a DNS check, and the code of its answer. Pure. */
#pragma once

#include <arpa/nameser.h>
#include <stddef.h>
#include <stdint.h>

#define DNS_NOT_THE_ANSWER (-1)

struct dns_query {
	size_t length;
	uint8_t bytes[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ];
};

/* It asks for recursion, which a server that has only its own zones passes over. */
struct dns_query dns_text_query(const char *name, uint16_t type, uint16_t id);

/* The response code, or DNS_NOT_THE_ANSWER. It reads no further than the query is long. */
int dns_text_code(const struct dns_query *query, const uint8_t *answer, size_t length);

const char *dns_text_code_name(int code);
