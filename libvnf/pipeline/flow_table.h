/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * User space's side of the flow table, and the flows' labels. bpf/pipeline/near.h has the design.
 * Keys are sorted. Any threads may call these at once, beside the programs.
 */
#pragma once

#include <vnf/data.h>

#include "bpf/pipeline/near.h"

struct flow_table_fds {
	int near, far;
	int near_labels, label_parts;
};

/* It does not own the descriptors. */
struct flow_table {
	struct flow_table_fds fds;
	struct near_table *near;
	struct near_label *labels; /* NULL if it keeps none */
	uint32_t max_flows;
};

/* `table` starts zeroed, and needs unmapping also after a failure. */
int flow_table_map(struct flow_table *table, const struct flow_table_fds *fds);
void flow_table_unmap(struct flow_table *table);

int flow_table_get(const struct flow_table *table, const struct packet_tuple *key,
		   struct pipeline_flow *flow);
/* Fails where it takes vnf_set_rule. A flow_id of 0 is that of any flow with this key. */
bool flow_table_swap_rule(const struct flow_table *table, const struct pipeline_command *command);
int flow_table_remove(const struct flow_table *table, const struct packet_tuple *key,
		      struct pipeline_flow *flow);
/* `fn` gets a struct packet_tuple and a struct pipeline_flow. */
int flow_table_walk(const struct flow_table *table, vnf_data_fn *fn, void *context);
/* Copies as many flows as fit, with their labels, to an empty table. */
int flow_table_copy(const struct flow_table *to, const struct flow_table *from);

int label_set(const struct flow_table *table, const struct packet_tuple *key, uint64_t flow_id,
	      const void *label, size_t bytes);
int label_get(const struct flow_table *table, const struct packet_tuple *key, uint64_t flow_id,
	      void *label, size_t room);
void label_forget(const struct flow_table *table, const struct packet_tuple *key);
