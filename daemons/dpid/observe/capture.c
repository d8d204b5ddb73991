// SPDX-License-Identifier: BSD-2-Clause
/* dpid -r: classifies a pcap or pcapng file, on one thread. */
#include "commands.h"

#include <inttypes.h>
#include <pcap/pcap.h>
#include <signal.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>

#include "common/daemon/privilege.h"
#include "common/log.h"
#include "common/config/units.h"
#include "report/counters.h"

#define READ_BUFFER_BYTES (128 << 10)
#define MAX_INSPECTIONS 65536
#define PROGRESS_PACKETS (1 << 20)

struct capture {
	const char *name;
	pcap_t *pcap;
	off_t file_bytes; /* 0 for a stream */
	struct decoder decoder;
	struct output output;
	struct tracker *tracker;
	struct counters counters;
	uint64_t cut_packets;
	uint64_t aged_ns, aged_packets;
	uint64_t progress_ns;
};

static volatile sig_atomic_t interrupted;

static void on_signal(UNUSED int number)
{
	interrupted = true;
}

/* Without SA_RESTART, so that a read from a quiet pipe returns. A second signal kills. */
static void catch_signals(void)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESETHAND };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

static int open_capture(struct capture *capture, const char *path, const char *user,
			struct error *error)
{
	static char buffer[READ_BUFFER_BYTES]; /* libpcap leaves stdin open */
	bool piped = strcmp(path, "-") == 0;
	CLEANUP(fclose) FILE *file = piped ? stdin : fopen(path, "rbe");
	char cause[PCAP_ERRBUF_SIZE];
	struct stat status;
	int first;

	capture->name = piped ? "standard input" : path;
	if (!file || fstat(fileno(file), &status) < 0)
		return error_errno(error, errno, "cannot open %s", path);
	if (S_ISDIR(status.st_mode) || isatty(fileno(file)))
		return error_set(error, EINVAL, "%s is not a capture file", capture->name);
	if (privilege_drop(user, CONFIG_DEFAULT_USER, error) < 0)
		return -EPERM;
	capture->file_bytes = S_ISREG(status.st_mode) ? status.st_size : 0;
	if (!capture->file_bytes)
		setlinebuf(stdout);
	setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	__fsetlocking(file, FSETLOCKING_BYCALLER);
	first = ungetc(getc(file), file);
	if (first == EOF)
		return error_set(error, EINVAL, "%s is empty", capture->name);
	capture->pcap =
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, cause);
	if (!capture->pcap)
		return error_set(error, EINVAL, "%s: not a pcap or pcapng file: %s%s",
				 capture->name, cause,
				 first == 0x1f ? " (if compressed: zcat FILE | dpid -r -)" : "");
	(void)TAKE(file);
	return decoder_set_link(&capture->decoder, pcap_datalink(capture->pcap), capture->name,
				error);
}

static void show_progress(struct capture *capture)
{
	uint64_t now_ns = units_now_ns();

	if (!capture->file_bytes || now_ns - capture->progress_ns < 5 * NS_PER_S)
		return;
	capture->progress_ns = now_ns;
	log_info("%s: %.0f%% read", capture->name,
		 100.0 * ftello(pcap_file(capture->pcap)) / capture->file_bytes);
}

/* Once a second of the capture's time, and in proportion to its packets, however sparse it is. */
static void age(struct capture *capture, uint64_t time_ns)
{
	uint64_t packets = capture->counters.packets.packets;

	if (llabs((int64_t)(time_ns - capture->aged_ns)) < (int64_t)NS_PER_S)
		return;
	tracker_age(capture->tracker, time_ns, 64 + (packets - capture->aged_packets) / 2);
	capture->aged_ns = time_ns;
	capture->aged_packets = packets;
	if (!capture->file_bytes && output_flush(&capture->output) < 0)
		pcap_breakloop(capture->pcap);
}

static void on_packet(u_char *context, const struct pcap_pkthdr *header, const u_char *frame)
{
	struct capture *capture = (struct capture *)context;
	struct vnf_pipeline_stats *stats = &capture->counters.packets;
	uint64_t time_ns = header->ts.tv_sec * NS_PER_S + header->ts.tv_usec;
	size_t cut_bytes = header->len - MIN(header->caplen, header->len);
	struct decoded packet;

	stats->bytes += header->len;
	if (++stats->packets % PROGRESS_PACKETS == 0)
		show_progress(capture);
	if (interrupted)
		pcap_breakloop(capture->pcap);
	capture->cut_packets += cut_bytes > 0;
	age(capture, time_ns);
	switch (decode_frame(&capture->decoder, frame, header->caplen, 0, &packet)) {
	case DECODE_FLOW:
		if (decode_is_short(&packet, cut_bytes))
			stats->malformed++;
		else
			tracker_packet(capture->tracker, &packet, header->len, time_ns);
		break;
	case DECODE_NOT_IP:
		stats->not_ip++;
		break;
	case DECODE_FRAGMENT:
		stats->fragments++;
		break;
	case DECODE_MALFORMED:
		stats->malformed++;
		break;
	}
}

static int finish(struct capture *capture, struct error *error)
{
	CLEANUP(top_free) struct top *top = top_new(false);
	json_auto_t *report = NULL;

	if (!top)
		return error_no_memory(error);
	tracker_end_all(capture->tracker);
	output_flush(&capture->output);
	tracker_report(capture->tracker, &capture->counters.flows, top, false);
	report = counters_json(&capture->counters, &capture->output, top, SIZE_MAX);
	counters_print_summary(report, &capture->output);
	fflush(stdout);
	if (capture->cut_packets)
		log_warning(
			"%" PRIu64
			" packets were cut short by the capture's snap length, so some verdicts may be wrong",
			capture->cut_packets);
	if (capture->counters.flows.evicted_flows)
		log_warning(
			"some flows were ended early, and may have several records: raise --max-flows");
	return 0;
}

static void capture_close(struct capture *capture)
{
	tracker_free(capture->tracker);
	output_close(&capture->output);
	if (capture->pcap)
		pcap_close(capture->pcap);
}

int capture_run(const struct options *options, struct config *config, struct error *error)
{
	CLEANUP(inspector_free) struct inspector *inspector = NULL;
	CLEAR(capture_close)
	struct capture capture = {
		.decoder = { .ignore_vlan = config->ignore_vlan,
			     .inner_tunnels = config->tunnels == TUNNELS_INNER },
		.progress_ns = units_now_ns(),
	};

	if (config_prepare(config, options->config, &inspector, 1, error) < 0 ||
	    open_capture(&capture, options->read, config->user, error) < 0 ||
	    output_open(&capture.output, config, inspector, false, error) < 0)
		return -EINVAL;

	struct tracker_setup setup = { config, inspector, &capture.output,
				       .max_flows = config->max_flows,
				       .max_inspections = MAX_INSPECTIONS };

	capture.tracker = tracker_new(&setup, error);
	if (!capture.tracker)
		return -ENOMEM;
	catch_signals();

	bool failed = pcap_loop(capture.pcap, -1, on_packet, (u_char *)&capture) == PCAP_ERROR &&
		      !interrupted;

	if (finish(&capture, error) < 0)
		return -ENOMEM;
	if (failed)
		return error_set(error, EIO, "%s: cannot read past packet %" PRIu64 ": %s",
				 capture.name, capture.counters.packets.packets,
				 pcap_geterr(capture.pcap));
	return 0;
}
