/* SPDX-License-Identifier: BSD-2-Clause */
/* What link_info.json asks for, whatever the host's interfaces and routes are. */
#pragma once

#include "config/match.h"
#include "report/diagnostics.h"
#include "common/config/units.h"
#include "common/report/json.h"

#define RATE_MIN_BPS 1000ULL
#define RATE_MAX_BPS 1000000000000ULL
#define PEERS_MAX 60000
#define PEERS_MAX_SELECTORS 250000
#define PEERS_FILE_MAX_BYTES (32 << 20)
#define PEERS_JSON_FORMAT (JSON_INDENT(4) | JSON_REAL_PRECISION(15))

/* Two with the same text are the same peer. `naming` is only for writing it back as JSON. */
struct as_id {
	enum shape_naming naming;
	char text[SHAPE_NAME_SIZE];
};

struct peer {
	struct as_id id;
	uint64_t bps[SHAPE_DIRECTIONS]; /* 0 for the default rate */
	uint64_t minimum_bps[SHAPE_DIRECTIONS];
	struct as_id parent_id; /* empty for none */
	const struct peer *parent;
	int32_t overhead_bytes;
	bool has_overhead;
	bool has_selector; /* else it is only a parent */
};

/* A peer's own limit on a mark. */
struct peer_mark {
	uint32_t peer, mark;
	uint64_t bps;
};

/* An address, prefix or mark of a peer. */
struct selector {
	struct shape_key key;
	char interface[IF_NAMESIZE]; /* empty if the file names none */
	uint32_t peer;
	uint32_t position; /* in the file */
};

struct peers {
	struct peer *items;
	size_t count;
	struct selector *selectors; /* sorted by key; no two have the same key and interface */
	size_t selector_count;
	struct peer_mark *marks;
	size_t mark_count;
	uint32_t mark_mask;
};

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
