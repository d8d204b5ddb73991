// SPDX-License-Identifier: BSD-2-Clause
#include "report/output.h"

#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

#include "common/config/units.h"

#define CLOCK_TICK_NS (10 * NS_PER_MS) /* how far a live flow's last_ns may lag */
#define JITTER_NS (100 * NS_PER_MS)

static ssize_t pass_to_writer(void *writer, const char *text, size_t bytes)
{
	for (size_t at = 0, length; at < bytes; at += length) {
		const char *end = memchr(text + at, '\n', bytes - at);

		length = end ? (size_t)(end + 1 - text) - at : bytes - at;
		line_writer_add(writer, text + at, length);
	}
	return bytes;
}

int output_open(struct output *output, const struct config *config, const struct inspector *names,
		bool live, struct error *error)
{
	*output = (struct output){
		.format = config->output,
		.events = config->events,
		.live = live,
		.names = names,
		.ipfix_interval_ns = config->ipfix_interval_ns,
		.stream = stdout,
		.writer = { LINE_WRITER_INITIALIZER(STDOUT_FILENO) },
	};
	/* Rules must not wait for the reader of records. A file can. */
	if (live) {
		output->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
		output->stream = fopencookie(&output->writer, "w",
					     (cookie_io_functions_t){ .write = pass_to_writer });
		if (!output->stream)
			return error_no_memory(error);
		setlinebuf(output->stream);
		line_writer_never_stall(&output->writer);
	}
	if (config->ipfix.port &&
	    !(output->ipfix = ipfix_new(&config->ipfix, &output->ipfix_stats, error)))
		return -EIO;
	if (output->format == OUTPUT_CSV)
		flow_format_write_csv_heading(output->stream);
	return 0;
}

void output_close(struct output *output)
{
	ipfix_free(output->ipfix);
	if (output->live) {
		fclose_cleanup(&output->stream);
		close_cleanup(&output->socket);
	}
}

static struct flow_record record_of(const struct output *output, const struct flow *flow,
				    enum flow_end end)
{
	struct flow_record record = {
		.flow = flow, .end = end, .names = output->names, .live = output->live
	};
	struct timespec now;

	if (output->live) {
		clock_gettime(CLOCK_REALTIME, &now);
		record.epoch_ns = now.tv_sec * NS_PER_S + now.tv_nsec - units_now_ns();
	}
	return record;
}

static void print(const struct output *output, struct flow_record record)
{
	const struct flow *flow = record.flow;
	struct ifreq request = { .ifr_ifindex = flow->ifindex };

	if (flow->ifindex && ioctl(output->socket, SIOCGIFNAME, &request) == 0)
		record.interface = request.ifr_name;
	if (output->format == OUTPUT_JSON)
		flow_format_write_json(&record, output->stream);
	else
		flow_format_write_csv(&record, output->stream);
}

void output_verdict(struct output *output, const struct flow *flow)
{
	if (output->events)
		print(output, record_of(output, flow, FLOW_ACTIVE));
}

void output_update(struct output *output, struct flow *flow, uint64_t interval_ns, uint64_t now_ns)
{
	uint64_t since_ns = flow->updated_ns ?: flow->first_ns;
	struct flow_record record;

	/* Flows are looked at once a second, and a little jitter must not cost a whole turn. */
	if (!interval_ns || flow->last_ns + CLOCK_TICK_NS <= flow->updated_ns ||
	    now_ns + JITTER_NS < since_ns + interval_ns)
		return;
	record = record_of(output, flow, FLOW_ACTIVE);
	record.update = true;
	print(output, record);
	flow->updated_ns = now_ns;
}

bool output_progress(struct output *output, struct flow *flow, uint64_t now_ns)
{
	uint64_t since_ns = flow->exported ? flow->exported->until_ns : flow->first_ns;
	struct flow_export *exported;

	if (!output->ipfix || flow->last_ns <= since_ns ||
	    now_ns < since_ns + output->ipfix_interval_ns)
		return false;
	exported = flow->exported ?: malloc(sizeof(*exported));
	if (!exported)
		return false;
	ipfix_add(output->ipfix, record_of(output, flow, FLOW_ACTIVE));
	*exported = (struct flow_export){ flow->counts, flow->last_ns };
	flow->exported = exported;
	return true;
}

void output_end(struct output *output, const struct flow *flow, enum flow_end end)
{
	if (output->format != OUTPUT_SUMMARY)
		print(output, record_of(output, flow, end));
	if (output->ipfix)
		ipfix_add(output->ipfix, record_of(output, flow, end));
}

int output_flush(struct output *output)
{
	if (output->ipfix)
		ipfix_flush(output->ipfix);
	if (output->live)
		return line_writer_flush(&output->writer);
	return fflush(stdout) || ferror(stdout) ? -EIO : 0;
}
