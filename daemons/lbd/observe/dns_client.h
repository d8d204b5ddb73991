/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Single DNS queries that do not block, through c-ares: /etc/hosts, the servers and search domains
 * of /etc/resolv.conf, and TCP for a long answer.
 */
#pragma once

#include "observe/dns_records.h"

struct dns_client;

enum dns_outcome {
	DNS_ANSWERED,
	DNS_DENIED, /* a server says that there is no such name, or no such record */
	DNS_FAILED,
	DNS_CANCELLED,
};

struct dns_result {
	enum dns_outcome outcome;
	const char *cause; /* static text; NULL if it is answered in full */
	/* The callback may take these two over. */
	struct dns_records records, target_addresses;
	uint32_t ttl_s;
};

typedef void dns_done_fn(void *context, struct dns_result *result);

struct dns_client *dns_client_new(dns_done_fn *done, struct error *error);
void dns_client_free(struct dns_client *client);

/* With no servers, those of resolv.conf. Cancels the queries that are under way. */
void dns_client_configure(struct dns_client *client, const struct endpoint *servers, size_t count);

/* `done` is called once, perhaps before this returns. */
void dns_client_ask(struct dns_client *client, const char *name, enum dns_type type, void *context);

/* Readable when dns_client_step() has work. Call that several times a second besides. */
int dns_client_fd(const struct dns_client *client);
void dns_client_step(struct dns_client *client);
