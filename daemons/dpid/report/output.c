// SPDX-License-Identifier: BSD-2-Clause
#include "report/output.h"

#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

#include "common/report/line_writer.h"
#include "common/config/units.h"

struct output {
	enum output_format format;
	bool events, live;
	const struct inspector *names;
	struct ipfix *ipfix;
	uint64_t ipfix_interval_ns;
	int socket; /* to ask for the names of interfaces */
	FILE *stream;
	struct line_writer writer; /* between the stream and stdout, if live */
};

static ssize_t pass_to_writer(void *writer, const char *text, size_t bytes)
{
	for (size_t at = 0, length; at < bytes; at += length) {
		const char *end = memchr(text + at, '\n', bytes - at);

		length = end ? (size_t)(end + 1 - text) - at : bytes - at;
		line_writer_add(writer, text + at, length);
	}
	return bytes;
}

/* Rules must not wait for the reader of records. A file can. */
static FILE *open_stream(struct output *output)
{
	FILE *stream = fopencookie(&output->writer, "w",
				   (cookie_io_functions_t){ .write = pass_to_writer });

	if (stream)
		setlinebuf(stream);
	line_writer_never_stall(&output->writer);
	return stream;
}

struct output *output_new(const struct config *config, const struct inspector *names, bool live,
			  struct error *error)
{
	struct output *output = error_calloc(sizeof(*output), error);

	if (!output)
		return NULL;
	*output = (struct output){
		.format = config->output,
		.events = config->events,
		.live = live,
		.names = names,
		.ipfix_interval_ns = config->ipfix_interval_ns,
		.socket = live ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1,
		.writer = { LINE_WRITER_INITIALIZER(STDOUT_FILENO) },
	};
	output->stream = live ? open_stream(output) : stdout;
	if (!output->stream)
		error_format(error, "out of memory");
	else if (!config->ipfix.port || (output->ipfix = ipfix_new(&config->ipfix, error)))
		return output;
	output_free(output);
	return NULL;
}

void output_free(struct output *output)
{
	if (!output)
		return;
	ipfix_free(output->ipfix);
	if (output->live && output->stream)
		fclose(output->stream);
	if (output->socket >= 0)
		close(output->socket);
	free(output);
}

void output_begin(const struct output *output)
{
	if (output->format == OUTPUT_CSV)
		flow_format_write_csv_heading(output->stream);
}

static struct flow_record record_of(const struct output *output, const struct flow *flow,
				    enum flow_end end)
{
	struct flow_record record = { .flow = flow, .end = end, .names = output->names };
	struct timespec now;

	if (output->live) {
		clock_gettime(CLOCK_REALTIME, &now);
		record.epoch_ns = now.tv_sec * NS_PER_S + now.tv_nsec - units_now_ns();
	}
	return record;
}

static void print(const struct output *output, const struct flow *flow, enum flow_end end)
{
	struct flow_record record = record_of(output, flow, end);
	struct ifreq request = { .ifr_ifindex = flow->ifindex };

	if (flow->ifindex && ioctl(output->socket, SIOCGIFNAME, &request) == 0)
		record.interface = request.ifr_name;
	if (output->format == OUTPUT_JSON)
		flow_format_write_json(&record, output->stream);
	else
		flow_format_write_csv(&record, output->stream);
}

static void export(const struct output *output, const struct flow *flow, enum flow_end end)
{
	struct flow_record record = record_of(output, flow, end);

	ipfix_add(output->ipfix, &record);
}

void output_verdict(struct output *output, const struct flow *flow)
{
	if (output->events)
		print(output, flow, FLOW_ACTIVE);
}

void output_progress(struct output *output, struct flow *flow, uint64_t now_ns)
{
	uint64_t since_ns = flow->exported ? flow->exported->until_ns : flow->first_ns;
	struct flow_export *exported;

	if (!output->ipfix || flow->last_ns <= since_ns ||
	    now_ns < since_ns + output->ipfix_interval_ns)
		return;
	exported = flow->exported ?: malloc(sizeof(*exported));
	if (!exported)
		return;
	export(output, flow, FLOW_ACTIVE);
	*exported = (struct flow_export){ flow->counts, flow->last_ns };
	flow->exported = exported;
}

void output_end(struct output *output, const struct flow *flow, enum flow_end end)
{
	if (output->format != OUTPUT_SUMMARY)
		print(output, flow, end);
	if (output->ipfix)
		export(output, flow, end);
}

int output_flush(struct output *output)
{
	if (output->ipfix)
		ipfix_flush(output->ipfix);
	if (output->live)
		return line_writer_flush(&output->writer);
	return fflush(stdout) || ferror(stdout) ? -EIO : 0;
}

FILE *output_stream(const struct output *output)
{
	return output->stream;
}

struct line_writer *output_writer(struct output *output)
{
	return &output->writer;
}

struct ipfix_stats output_ipfix_stats(struct output *output)
{
	return output->ipfix ? ipfix_get_stats(output->ipfix) : (struct ipfix_stats){ 0 };
}
