// SPDX-License-Identifier: BSD-2-Clause
/* dpid -r: classifies a pcap or pcapng file, on one thread. */
#include "commands.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "common/daemon/privilege.h"
#include "common/log.h"
#include "common/config/units.h"
#include "observe/capture_file.h"
#include "report/counters.h"

#define MAX_INSPECTIONS 65536
#define PROGRESS_PACKETS (1 << 20)

struct capture {
	const char *name;
	int fd;
	struct capture_file *file;
	off_t file_bytes; /* 0 for a stream */
	struct decoder decoder;
	struct output output;
	struct tracker *tracker;
	struct counters counters;
	uint64_t cut_packets;
	uint64_t foreign_packets; /* of link types that dpid does not know */
	struct error foreign;
	bool output_failed;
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
	bool piped = strcmp(path, "-") == 0;
	struct stat status;

	capture->name = piped ? "standard input" : path;
	capture->fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	if (capture->fd < 0 || fstat(capture->fd, &status) < 0)
		return error_errno(error, errno, "cannot open %s", path);
	if (S_ISDIR(status.st_mode) || isatty(capture->fd))
		return error_set(error, EINVAL, "%s is not a capture file", capture->name);
	if (privilege_drop(user, CONFIG_DEFAULT_USER, error) < 0)
		return -EPERM;
	capture->file_bytes = S_ISREG(status.st_mode) ? status.st_size : 0;
	if (!capture->file_bytes)
		setlinebuf(stdout);
	capture->file = capture_file_open(capture->fd, capture->name, error);
	if (!capture->file)
		return -EINVAL;
	/* A pcapng file may have other interfaces, so it is judged at its end. */
	if (capture_file_link(capture->file) < 0)
		return 0;
	return decoder_set_link(&capture->decoder, capture_file_link(capture->file), capture->name,
				error);
}

static void show_progress(struct capture *capture)
{
	uint64_t now_ns = units_now_ns();

	if (!capture->file_bytes || now_ns - capture->progress_ns < 5 * NS_PER_S)
		return;
	capture->progress_ns = now_ns;
	log_info("%s: %.0f%% read", capture->name,
		 100.0 * lseek(capture->fd, 0, SEEK_CUR) / capture->file_bytes);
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
		capture->output_failed = true;
}

static bool knows_link(struct capture *capture, int link)
{
	struct decoder decoder = capture->decoder;

	if (link == decoder.link)
		return true;
	if (decoder_set_link(&decoder, link, capture->name, &capture->foreign) < 0)
		return false;
	capture->decoder = decoder;
	return true;
}

static void on_frame(struct capture *capture, const struct capture_frame *frame)
{
	struct vnf_pipeline_stats *stats = &capture->counters.packets;
	size_t cut_bytes = frame->wire_bytes - MIN(frame->bytes, frame->wire_bytes);
	struct decoded packet;

	stats->bytes += frame->wire_bytes;
	if (++stats->packets % PROGRESS_PACKETS == 0)
		show_progress(capture);
	if (!knows_link(capture, frame->link)) {
		capture->foreign_packets++;
		stats->not_ip++;
		return;
	}
	capture->cut_packets += cut_bytes > 0;
	age(capture, frame->time_ns);
	switch (decode_frame(&capture->decoder, frame->data, frame->bytes, 0, &packet)) {
	case DECODE_FLOW:
		if (decode_is_short(&packet, cut_bytes))
			stats->malformed++;
		else
			tracker_packet(capture->tracker, &packet, frame->wire_bytes,
				       frame->time_ns);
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
	tracker_report(capture->tracker, &capture->counters.flows, top);
	report = counters_json(&capture->counters, &capture->output, top, SIZE_MAX);
	counters_print_summary(report, &capture->output);
	fflush(stdout);
	if (capture->foreign_packets)
		log_warning("%" PRIu64 " packets were skipped: %s", capture->foreign_packets,
			    capture->foreign.text);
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
	capture_file_close(capture->file);
	close_cleanup(&capture->fd);
}

static int read_frames(struct capture *capture, struct error *error)
{
	const struct vnf_pipeline_stats *stats = &capture->counters.packets;
	struct capture_frame frame;
	int result = 0;

	while (!interrupted && !capture->output_failed &&
	       (result = capture_file_next(capture->file, &frame, error)) > 0)
		on_frame(capture, &frame);
	if (result >= 0 || interrupted)
		return 0;
	return error_prefix(error, EIO, "%s: cannot read past packet %" PRIu64, capture->name,
			    (uint64_t)stats->packets);
}

int capture_run(const struct options *options, struct config *config, struct error *error)
{
	CLEANUP(inspector_free) struct inspector *inspector = NULL;
	CLEAR(capture_close)
	struct capture capture = {
		.fd = -1,
		.decoder = { .link = DLT_EN10MB,
			     .ignore_vlan = config->ignore_vlan,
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

	int result = read_frames(&capture, error);

	if (capture.foreign_packets && capture.foreign_packets == capture.counters.packets.packets)
		return error_set(error, ENOTSUP, "%s", capture.foreign.text);
	return finish(&capture, error) ?: result;
}
