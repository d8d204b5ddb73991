/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Decides which application a host's name belongs to. nDPI looks for its patterns anywhere in a
 * name. Here a domain counts only where it matches whole labels from the right, be it nDPI's or
 * the list's, and the longest wins.
 */
#pragma once

#include <jansson.h>

#include "observe/ndpi_adapter.h"

#define NAMING_MAX_PROTOCOLS 16384
/* Beside nDPI's own values. */
#define CONFIDENCE_APP_GUESSED UINT8_MAX

struct domain {
	uint16_t app;	   /* 0 leaves the domain unnamed */
	uint16_t category; /* 0 for the application's own */
};

/* The list of domains. Once it is filled, any threads may read it. */
struct domains {
	json_t *table;
	bool has_app[NAMING_MAX_PROTOCOLS];
};

/* Replaces an earlier entry. `name` is in lower case. */
int domains_add(struct domains *domains, const char *name, struct domain domain);
void domains_free(struct domains *domains);
DEFINE_CLEANUP(struct domains *, domains_free)

/*
 * Sets the verdict's protocol, category, confidence and guesses, from its host and what nDPI found.
 * `domains` may be NULL.
 */
void naming_decide(const struct adapter *adapter, const struct domains *domains,
		   const struct finding *found, struct verdict *verdict);
