/* SPDX-License-Identifier: BSD-2-Clause */
/* What a class is found by: an address, a prefix or a mark, in the form that the maps use. */
#pragma once

#include "bpf/tcshape/shape.h"
#include "common/net/address.h"
#include "common/net/link.h"

/*
 * Reads ADDRESS, with an optional /LENGTH and %ZONE in either order; bits past the length are
 * cleared. `zone` is left empty if there is none.
 */
int match_parse(const char *text, struct shape_key *key, char zone[IF_NAMESIZE],
		struct error *error);
struct shape_key match_of_mark(uint32_t mark);
struct shape_key match_of_peer_mark(uint32_t mark, uint32_t class_id);
bool match_is_mark(const struct shape_key *key);
struct address_text match_text(const struct shape_key *key);

int match_compare(const struct shape_key *a, const struct shape_key *b);
bool match_is_prefix(const struct shape_key *key);
bool match_is_link_local(const struct shape_key *key);
bool match_is_unspecified(const struct shape_key *key);

/* Of an address or a prefix. */
struct address match_address(const struct shape_key *key);
