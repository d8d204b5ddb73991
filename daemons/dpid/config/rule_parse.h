/* SPDX-License-Identifier: BSD-2-Clause */
/* One rule, as rule_parse.c reads it and rule_match.c matches it. */
#pragma once

#include <vnf/classifier.h>

#include "decide/rule_match.h"
#include "common/net/address.h"

struct rule_name {
	char *text;
	int line;
	struct protocol protocol; /* master is 0 unless the name has two parts */
	uint16_t category;
};

struct rule_names {
	struct rule_name *items;
	size_t count;
};

struct rule_prefixes {
	struct prefix *items;
	size_t count;
};

struct rule_ports {
	struct vnf_port_range *items;
	size_t count;
};

/* Each list that is not empty must have an item that matches. */
struct rule {
	struct rule_effect effect;
	int line;
	struct rule_names protocols, categories, hosts;
	struct rule_prefixes sources, destinations;
	struct rule_ports ports;
};

void rule_free(struct rule *rule);
int rule_resolve(struct rule *rule, const struct inspector *inspector, const char *path,
		 struct error *error);
