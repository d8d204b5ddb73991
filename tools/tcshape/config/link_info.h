/* SPDX-License-Identifier: BSD-2-Clause */
/* One entry of link_info.json, and the values in it. */
#pragma once

#include "config/match.h"
#include "report/diagnostics.h"
#include "common/report/json.h"

/* Two with the same text are the same peer. `naming` is only for writing it back as JSON. */
struct as_id {
	enum shape_naming naming;
	char text[SHAPE_NAME_SIZE];
};

struct entry {
	bool limited; /* if not, the rest is unset */
	struct as_id id;
	uint64_t bps[SHAPE_DIRECTIONS]; /* 0 for the default rate */
	char interface[IF_NAMESIZE];	/* may be empty */
	const json_t *addresses;	/* a string or a list, or NULL for an entry with a mark */
	uint32_t mark, mark_mask;
};

/* Errors start with the key. `label` names the entry in notes. */
int entry_parse(json_t *object, const char *label, struct entry *entry,
		struct diagnostics *diagnostics, struct error *error);

size_t entry_address_count(const struct entry *entry);
/* Reads an address, and gives the interface that it or the entry names. */
int entry_address(const struct entry *entry, size_t index, struct shape_key *key,
		  char interface[IF_NAMESIZE], struct error *error);

/* Gives both directions this rate, if the entry is this peer's. */
void entry_set_rate(json_t *object, const char *as_id, uint64_t bps);

/* A rate that a class can have, or 0. A bare number is kbit/s. */
int rate_parse(const char *text, uint64_t *bps, struct error *error);
int rate_from_json(const json_t *value, uint64_t *bps, struct error *error);
/* In kbit/s, and an integer if it can be. */
json_t *rate_to_json(uint64_t bps);
