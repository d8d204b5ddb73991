/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The [rule] sections: reading them, and finding the first that matches a flow. Once compiled, a
 * list is read-only, and any threads may match against it.
 */
#pragma once

#include <vnf/pipeline.h>

#include "observe/inspect.h"
#include "common/config/conf.h"

#define RULES_MAX 100000

struct rule_list;

/* What a flow keeps of its rule. */
struct rule_effect {
	char *name;
	uint32_t flags; /* 0, or one of VNF_ACTION_DROP, _MARK and _DSCP */
	uint32_t value;
	uint32_t mask;
};

extern const struct conf_key rule_keys[];

struct rule_list *rules_new(void);
void rules_free(struct rule_list *rules);

/* Returns the object for rule_keys to fill. */
void *rules_add(struct rule_list *rules, const char *name, int line, struct error *error);
/* Resolves names and builds the classifiers. `path` serves only the errors. */
int rules_compile(struct rule_list *rules, const struct inspector *inspector, const char *path,
		  struct error *error);

size_t rules_count(const struct rule_list *rules);
bool rules_drop_any(const struct rule_list *rules);

/*
 * `key` travels as the flow's first packet did. Gives NULL if no rule matches, and also while an
 * earlier rule than the one that matches waits for more of the verdict.
 */
const struct rule_effect *rules_match(const struct rule_list *rules, const struct vnf_flow_key *key,
				      const struct verdict *verdict);

const char *rule_action_name(const struct rule_effect *effect);
