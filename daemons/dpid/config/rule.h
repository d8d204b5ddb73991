/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The [rule] sections. rule_parse.c reads them, and decide/rule_match.c finds the first that
 * matches a flow. Once compiled, a list is read-only, and any threads may match against it.
 */
#pragma once

#include "common/config/conf.h"
#include "common/frames/decode.h"
#include "common/net/address.h"
#include "common/report/json.h"
#include "observe/inspect.h"

enum rule_key {
	RULE_PROTOCOL,
	RULE_CATEGORY,
	RULE_HOST,
	RULE_SRC, /* from here on, a flow's header is enough */
	RULE_DST,
	RULE_PORT,
	RULE_IP_PROTO,
	RULE_KEYS,
};

struct rule_item {
	char *text;
	int line;
	union {
		struct protocol protocol; /* master is 0 unless the name has two parts */
		uint16_t category;
		struct prefix prefix;
		struct vnf_port_range ports;
		uint8_t ip_proto;
	};
};

struct rule {
	char *name;
	int line;
	/* Each key that has items must have one that matches. */
	struct rule_item *items[RULE_KEYS];
	size_t counts[RULE_KEYS];

	const char *action; /* as records name it */
	uint32_t flags; /* VNF_ACTION_DROP, with or without _REJECT; or any of _MARK and _DSCP */
	uint32_t mark, mark_mask;
	uint8_t dscp;
};

struct rule_step {
	struct vnf_classifier *classifier; /* NULL matches every header */
	const struct rule *rule;	   /* the first */
};

/* Starts zeroed. */
struct rule_list {
	struct rule *items;
	size_t count;
	json_t *lines; /* of each name */

	struct rule_step *steps;
	size_t step_count;
	const struct rule **owners; /* by classifier id */
	uint32_t owner_count;
	bool drops; /* some rule does */
};

extern const struct conf_key rule_keys[];

/* Returns the object for rule_keys to fill. */
void *rules_add(struct rule_list *list, const char *name, int line, struct error *error);
void rules_free(struct rule_list *list);

/* These two take NULL, which passes. */
UNUSED static inline bool rule_drops(const struct rule *rule)
{
	return rule && rule->flags & VNF_ACTION_DROP;
}

struct vnf_action rule_action(const struct rule *rule);
/* Whether it takes more than a flow's header to match it. */
bool rule_asks_for_verdict(const struct rule *rule);
/* A rule has one entry for each combination of its addresses, ports and IP protocols. */
size_t rule_entry_count(const struct rule *rule);
/* Fails for a combination of two address families. */
bool rule_make_entry(const struct rule *rule, size_t number, struct vnf_rule *entry);

/* "80", or "8000-8099". Cuts `text` up. */
int rule_parse_ports(char *text, struct vnf_port_range *ports, struct error *error);
/* Looks up the names of protocols and categories. `path` serves only the errors. */
int rule_resolve(struct rule *rule, const struct inspector *inspector, const char *path,
		 struct error *error);
/* Does that for every rule, and builds the classifiers. */
int rules_compile(struct rule_list *list, const struct inspector *inspector, const char *path,
		  struct error *error);

/*
 * `key` travels as the flow's first packet did. Gives NULL if no rule matches, and also while an
 * earlier rule than the one that matches waits for more of the verdict. A rule that drops does not
 * wait for others that drop.
 */
const struct rule *rules_match(const struct rule_list *list, const struct vnf_flow_key *key,
			       const struct verdict *verdict);
