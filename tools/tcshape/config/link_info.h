/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads and writes link_info.json. */
#pragma once

#include "config/peers.h"

/* A new reference to the JSON of a file, or NULL. */
json_t *peers_read_json(const char *path, struct diagnostics *diagnostics, struct error *error);
/* Gives both directions this rate, in each entry of this peer's. */
void peers_set_rate(json_t *root, const char *as_id, uint64_t bps);

/* Free `peers` whatever the outcome. peers_load() also reads LibreQoS's files. */
int peers_parse(const char *path, json_t *root, struct peers *peers,
		struct diagnostics *diagnostics, struct error *error);
int peers_load(const char *path, struct peers *peers, struct diagnostics *diagnostics,
	       struct error *error);
void peers_free(struct peers *peers);

/* Each gives NULL if there is none. The selector is one that names no interface. */
const struct selector *peers_find_selector(const struct peers *peers, const struct shape_key *key);
const struct peer *peers_find(const struct peers *peers, const char *as_id);

/* A rate that a class can have, or 0. A bare number is kbit/s. */
int rate_parse(const char *text, uint64_t *bps, struct error *error);
int rate_from_json(const json_t *value, uint64_t *bps, struct error *error);
/* In kbit/s, and an integer if it can be. */
json_t *rate_to_json(uint64_t bps);
/* Not rounded as units_rate() does it: two limits that differ must read differently. */
struct units_text rate_text(uint64_t bps);
