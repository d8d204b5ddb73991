// SPDX-License-Identifier: BSD-2-Clause
#include "act/flow_log.h"

#include "act/extents.h"
#include "common/array.h"
#include "common/log.h"
#include "common/report/json.h"

#include <fcntl.h>
#include <time.h>

static const char *const ending_names[LB_END_COUNT] = {
	[LB_END_CLOSED] = "closed",
	[LB_END_CLIENT_RESET] = "client_reset",
	[LB_END_BACKEND_RESET] = "backend_reset",
	[LB_END_IDLE] = "idle",
	[LB_END_RETRIED] = "retried",
	[LB_END_REPLACED] = "replaced",
	[LB_END_EVICTED] = "evicted",
	[LB_END_LIMIT] = "limit",
	[LB_END_KILLED] = "killed",
	[LB_END_DENIED] = "denied",
	[LB_END_BACKEND_DOWN] = "backend_down",
	[LB_END_BACKEND_REMOVED] = "backend_removed",
};

void flow_log_close(struct flow_log *log)
{
	if (log->file)
		fclose(TAKE(log->file));
}

int flow_log_configure(struct flow_log *log, const struct config *config, struct tables *tables,
		       struct error *error)
{
	bool wanted = false;
	FILE *file = NULL;

	ARRAY_FOREACH(service, config->services, config->service_count)
		wanted |= service->log;
	if (!wanted)
		return 0;
	if (config->log_file) {
		/* It names clients, so it is not for all to read. A pipe with no reader must not
		 * block. */
		int fd = open(config->log_file,
			      O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0640);

		file = fd < 0 ? NULL : fdopen(fd, "a");
		if (!file)
			return error_errno(error, errno, "log_file: cannot open %s",
					   config->log_file);
	}
	flow_log_close(log);
	log->file = file;
	return extents_add_tallies(tables, error);
}

/* RFC 3339, in UTC and to the millisecond. */
static json_t *time_of(uint64_t ticks)
{
	struct timespec now;
	char text[sizeof("2026-01-01T00:00:00")];

	clock_gettime(CLOCK_REALTIME, &now);

	int64_t age_ns = vnf_now_ns() - (ticks << LB_TICK_SHIFT);
	uint64_t ns = now.tv_sec * NS_PER_S + now.tv_nsec - MAX(age_ns, 0);

	strftime(text, sizeof(text), "%FT%T", gmtime_r(&(time_t){ ns / NS_PER_S }, &(struct tm){}));
	return json_sprintf("%s.%03uZ", text, (unsigned int)(ns % NS_PER_S / NS_PER_MS));
}

static json_t *describe(const struct registry *registry, const struct lb_log_entry *entry)
{
	const struct lb_flow *flow = &entry->flow;
	const struct backend *record = registry->backends[flow->backend];
	struct endpoint client = tables_endpoint(&flow->client, flow->client_port);
	struct endpoint source = tables_endpoint(&flow->source, flow->source_port);
	struct endpoint listen = tables_flow_service(registry->tables, flow);
	struct endpoint backend = tables_flow_backend(registry->tables, flow);
	uint64_t opened = flow->opened, ended = MAX(entry->ended, opened);

	return json_pack(
		"{s:o, s:o, s:s, s:s, s:s, s:s, s:s, s:I, s:I, s:o, s:s?}", "time", time_of(ended),
		"service", json_text(record ? record->service->name : NULL), "protocol",
		protocol_name(tables_flow_protocol(registry->tables, flow)), "client",
		endpoint_text(&client).text, "listen", endpoint_text(&listen).text, "source",
		endpoint_text(&source).text, "backend", endpoint_text(&backend).text, "bytes_in",
		(json_int_t)entry->tally.bytes[0], "bytes_out", (json_int_t)entry->tally.bytes[1],
		"duration_seconds",
		json_rounded((double)((ended - opened) << LB_TICK_SHIFT) / NS_PER_S), "reason",
		ending_names[entry->tally.ending % LB_END_COUNT]);
}

static void warn_of_losses(struct flow_log *log, const struct tables *tables, FILE *out)
{
	bool failing = fflush(out) != 0 || ferror(out);
	uint64_t unlogged = LB_READ(tables->annex->unlogged);

	if (failing && !log->failing)
		log_warning("log: cannot write, so lines are lost: %s", strerror(errno));
	clearerr(out);
	log->failing = failing;
	/* Each warning waits until the number has doubled. */
	if (unlogged > 2 * log->unlogged) {
		log_warning("log: %llu connections in all ended faster than they could be written",
			    (unsigned long long)unlogged);
		log->unlogged = unlogged;
	}
}

void flow_log_drain(struct flow_log *log, const struct registry *registry)
{
	const struct tables *tables = registry->tables;
	FILE *out = log->file ?: stdout;
	struct lb_log_entry entry;
	unsigned int count = 0;

	for (; tables->tallies[0] && count < LB_LOG_ENTRIES &&
	       bpf_map_lookup_and_delete_elem(tables->log_fd, NULL, &entry) == 0;
	     count++) {
		json_auto_t *line = describe(registry, &entry);

		if (json_dumpf(line, out, JSON_COMPACT | JSON_REAL_PRECISION(15)) == 0)
			putc('\n', out);
	}
	if (count)
		warn_of_losses(log, tables, out);
}
