// SPDX-License-Identifier: BSD-2-Clause
#include "act/ipvs_import.h"

#include "observe/ipvs_table.h"

static enum sync_result import(const struct registry *registry, struct sync *sync,
			       struct sync_entry *entry)
{
	const struct backend *backend = NULL;
	enum sync_result result = sync_flows_backend(registry, entry, &backend);

	if (result != SYNC_ACCEPTED)
		return result;
	entry->listed = true;
	if (entry->is_affinity)
		return sync_affinity_learn(sync ? &sync_exchange(sync)->affinity : NULL, registry,
					   entry, lb_now_exact());
	if (registry->tables->services[backend->service->id].forward == LB_FORWARD_DSR) {
		entry->forward = LB_FORWARD_DSR;
		if (entry->state > LB_FLOW_ESTABLISHED)
			entry->state = LB_FLOW_CLOSED;
	}
	return sync_flows_learn(registry,
				&(struct sync_lesson){ entry, .origin = SYNC_ORIGIN_UNKNOWN },
				lb_now_exact());
}

int ipvs_import_line(const struct registry *registry, struct sync *sync, const char *line,
		     uint64_t results[SYNC_RESULTS], struct error *error)
{
	struct sync_entry entry;
	int parsed = ipvs_table_parse(line, &entry, error);

	if (parsed == -EINVAL)
		return parsed;
	if (parsed)
		results[parsed < 0 ? SYNC_UNSUPPORTED : import(registry, sync, &entry)]++;
	return 0;
}

uint64_t ipvs_import_own(const struct registry *registry, struct sync *sync,
			 const struct datapath *datapath)
{
	CLEANUP(fclose) FILE *table = fopen(IPVS_TABLE_PATH, "re");
	uint64_t results[SYNC_RESULTS] = {};
	char line[IPVS_TABLE_LINE_MAX];
	struct error ignored;

	while (table && fgets(line, sizeof(line), table)) {
		ipvs_import_line(registry, sync, line, results, &ignored);
		if (results[SYNC_ACCEPTED])
			sync_expect_flows(datapath, SYNC_EXPECT_NS);
	}
	return results[SYNC_ACCEPTED];
}
