/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The last answer for each name that is in use, asked for again when its TTL ends. A failed lookup
 * keeps the last answer. So does a denial, until it has lasted for the config's resolve_hold.
 */
#pragma once

#include "observe/dns_records.h"

struct resolver;

struct dns_answer {
	struct dns_records records;
	const char *fault; /* of the last lookup, or NULL */
	bool pending;	   /* its first lookup has not ended */
};

struct resolver *resolver_new(struct error *error);
void resolver_free(struct resolver *resolver);

/* Also has every name asked for anew. */
void resolver_configure(struct resolver *resolver, const struct config *config);

/*
 * Begin, get each answer that is needed, and sweep away the rest. An answer lasts until the next
 * step or sweep; NULL without memory. Names are in lower case.
 */
void resolver_begin(struct resolver *resolver);
const struct dns_answer *resolver_get(struct resolver *resolver, const char *name,
				      enum dns_type type);
/* The same for an SRV record's target, which is never sought in the search domains. */
const struct dns_answer *resolver_get_target(struct resolver *resolver, const char *host,
					     enum dns_type type);
void resolver_sweep(struct resolver *resolver);

/* Readable when resolver_step() has work. Call that several times a second besides. */
int resolver_fd(const struct resolver *resolver);
/* Takes replies in, and sends the queries that are due. Returns whether any answer has changed. */
bool resolver_step(struct resolver *resolver);

/* The answers, for the next process. Restoring them leaves each due to be asked for. */
json_t *resolver_save(const struct resolver *resolver);
int resolver_restore(struct resolver *resolver, const json_t *saved);
