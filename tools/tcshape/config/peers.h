/* SPDX-License-Identifier: BSD-2-Clause */
/* What a file of peers asks for, whatever the host's interfaces and routes are. */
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
