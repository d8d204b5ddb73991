/* SPDX-License-Identifier: BSD-2-Clause */
/* Sets of DNS records, from a reply to an SRV query and to and from JSON. Pure. */
#pragma once

#include "config/backends.h"
#include "common/report/json.h"

/* Of one name and type. A set keeps the first in their order. */
#define DNS_RECORDS_MAX LB_SERVICE_BACKENDS_MAX

enum dns_type {
	DNS_A,
	DNS_AAAA,
	DNS_SRV
};

extern const char *const dns_type_names[]; /* ends with NULL */

/* Compared as bytes, so what it does not use is zero. */
struct dns_record {
	/* An SRV record's target, or whose address came with one: a host name in lower case. */
	char host[HOST_NAME_BYTES_MAX + 1];
	uint16_t port, priority, weight;
	struct address address;
};

struct dns_records {
	struct dns_record *items;
	size_t count;
};

int dns_records_add(struct dns_records *records, const struct dns_record *record);
/* Sorts them and drops repeats, so that a server that rotates its records changes nothing. */
void dns_records_settle(struct dns_records *records);
bool dns_records_equal(const struct dns_records *a, const struct dns_records *b);
void dns_records_clear(struct dns_records *records);

/* Starts zeroed. */
struct dns_srv_reply {
	struct dns_records services;
	struct dns_records addresses; /* of their targets, where the server sent those along */
	uint32_t ttl_s;		      /* the least of all those, and of aliases on the way */
	size_t faulty; /* records left out: the target is no host name, or the port 0 */
};

/* Fails with -EBADMSG or -ENOMEM. Clear the reply in either case. */
int dns_srv_reply_read(const uint8_t *message, size_t size, struct dns_srv_reply *reply);
void dns_srv_reply_clear(struct dns_srv_reply *reply);

json_t *dns_records_to_json(const struct dns_records *records, enum dns_type type);
/* Leaves out what dns_records_to_json() cannot have written. */
int dns_records_from_json(const json_t *array, enum dns_type type, struct dns_records *records);
