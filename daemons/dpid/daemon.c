// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include <sched.h>
#include <string.h>

#include "bpf/suite.h"
#include "act/drop_privileges.h"
#include "pipeline/flows.h"
#include "common/log.h"
#include "common/daemon/privilege.h"
#include "common/config/units.h"
#include "report/counters.h"

#define DEFAULT_MAX_WORKERS 16
#define MAX_INSPECTIONS 65536 /* of all workers together */
#define MIN_INSPECTIONS 8192
#define CANNOT_WRITE "cannot write to standard output"
#define SWEEP_INTERVAL_NS (30 * NS_PER_S)
#define SWEEP_REST 20 /* times as long as the last one took */
#define WARNING_INTERVAL_NS (60 * NS_PER_S)

/* A worker that waits for the reader of records enforces nothing. */
static void put_rules_first(struct daemon *daemon)
{
	line_writer_hurry(output_sink(daemon->output), rules_count(daemon->config->rules));
}

static int reload(void *context, struct error *error)
{
	struct daemon *daemon = context;
	const char *path = daemon->options->config;
	CLEANUP(config_free) struct config *config = NULL;
	CLEANUP(free) char *text = NULL;
	const char *fixed;

	if (!path)
		return error_set(error, EINVAL, "dpid was started without a file");
	text = privsep_read_config(daemon->keeper, error);
	config = text ? config_parse(daemon->options, text, error) : NULL;
	if (!config || rules_compile(config->rules, daemon->inspectors[0], path, error) < 0)
		return -EINVAL;
	fixed = config_fixed_change(daemon->config, config);
	if (fixed)
		return error_set(error, EINVAL, "%s: changing \"%s\" takes a restart", path, fixed);
	if (!config->interfaces.count)
		return error_set(error, EINVAL, "%s names no interfaces", path);
	if (privsep_commit_config(daemon->keeper, error) < 0)
		return -EINVAL;

	if (config->hold == HOLD_AUTO && !daemon->holding && rules_drop_any(config->rules))
		log_warning(
			"until a restart, a flow's first packets may pass before a rule drops it; \"hold = yes\" prepares for such reloads");
	for (uint32_t i = 0; i < daemon->worker_count; i++)
		worker_reconfigure(daemon->workers[i], config);
	config_free(daemon->config);
	daemon->config = TAKE(config);
	put_rules_first(daemon);
	return 0;
}

struct sweep {
	struct daemon *daemon;
	uint64_t now_ns;
};

static bool has_timed_out(const void *context, const struct vnf_flow *flow)
{
	const struct sweep *sweep = context;
	const struct config *config = sweep->daemon->config;
	uint64_t quiet_ns = sweep->now_ns - MIN(flow->last_ns, sweep->now_ns);

	return quiet_ns >
	       tracker_timeout_ns(config, flow->key.ip_proto, flow->flags & VNF_FLOW_CLOSED);
}

/* Workers tend the flows that they know. These are the others. */
static void sweep_flow(void *context, const struct vnf_flow *flow)
{
	const struct sweep *sweep = context;

	if (!(flow->flags & VNF_FLOW_TRANSLATED))
		worker_adopt(sweep->daemon->workers[flow->queue], flow);
	else
		pipeline_remove_if(sweep->daemon->pipeline, flow, has_timed_out, sweep, NULL);
}

static void sweep(struct daemon *daemon)
{
	struct sweep state = { daemon, units_now_ns() };

	vnf_pipeline_walk(daemon->pipeline, sweep_flow, &state);
	daemon->swept_ns = units_now_ns();
	daemon->sweep_cost_ns = daemon->swept_ns - state.now_ns;
}

static void warn_of(struct daemon *daemon, bool overflow, uint64_t now_ns)
{
	if (daemon->warned_ns && now_ns - daemon->warned_ns < WARNING_INTERVAL_NS)
		return;
	daemon->warned_ns = now_ns;
	if (overflow)
		log_warning(
			"overflow: at the limit of %u flows, new ones pass unread; raise max_flows",
			daemon->config->max_flows);
	else
		log_warning(
			"copies were lost, since a worker was behind; raise workers or buffer_mib");
}

/* A reader that has gone will not return. A stalled one may, and a full disk may be cleared. */
static void watch_output(struct daemon *daemon)
{
	const struct line_writer *sink = output_sink(daemon->output);
	int trouble = line_writer_trouble(sink);
	uint64_t lost = line_writer_lost_lines(sink);
	bool losing = lost != daemon->records_lost_at_tick;

	if (trouble == -EPIPE || trouble == -EBADF)
		daemon->failure = CANNOT_WRITE;
	else if (losing && !daemon->losing_records)
		log_warning(
			"records were lost, since standard output does not take them (%s); rules stay in force",
			trouble && trouble != -EAGAIN ? strerror(-trouble)
						      : "its reader is behind");
	daemon->losing_records = losing || (daemon->losing_records && trouble);
	daemon->records_lost_at_tick = lost;
}

static void tick(void *context)
{
	struct daemon *daemon = context;
	struct vnf_pipeline_stats stats = { .size = sizeof(stats) };
	uint64_t now_ns = units_now_ns(), rested_ns = now_ns - daemon->swept_ns;
	bool overflow;

	if (!privsep_is_alive(daemon->keeper))
		daemon->failure =
			"the keeper process has died, leaving the filters: start dpid again to replace them";
	watch_output(daemon);
	if (daemon->failure)
		loop_stop(daemon->loop);

	vnf_pipeline_get_stats(daemon->pipeline, &stats);
	overflow = stats.overflow != daemon->at_tick.overflow;
	if (overflow || stats.lost != daemon->at_tick.lost)
		warn_of(daemon, overflow, now_ns);
	daemon->at_tick = stats;
	if (rested_ns > SWEEP_REST * daemon->sweep_cost_ns &&
	    (overflow || rested_ns > SWEEP_INTERVAL_NS))
		sweep(daemon);
}

static uint32_t default_workers(void)
{
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		return DEFAULT_MAX_WORKERS;
	return MIN(CPU_COUNT(&cpus), DEFAULT_MAX_WORKERS);
}

static int load_pipeline(struct daemon *daemon, struct error *error)
{
	const struct config *config = daemon->config;
	struct vnf_pipeline_options options = {
		.size = sizeof(options),
		.miss = daemon->holding ? VNF_MISS_LISTEN : VNF_MISS_CLONE,
		.flags = VNF_PIPELINE_TRACK | VNF_PIPELINE_COUNT_ONCE | VNF_PIPELINE_INNER_IP |
			 (config->bypass ? 0 : VNF_PIPELINE_CLONE_ALL) |
			 (config->expiry ? 0 : VNF_PIPELINE_KEEP_CLOSED) |
			 (config->ignore_vlan ? VNF_PIPELINE_IGNORE_VLAN : 0) |
			 (config->tunnels == TUNNELS_INNER ? VNF_PIPELINE_CLONE_TUNNELS : 0),
		.max_flows = config->max_flows,
		.queues = daemon->worker_count,
		.ring_bytes = config->buffer_mib << 20,
		.tcp_copies = INSPECT_TCP_PACKETS,
		.udp_copies = INSPECT_UDP_PACKETS,
		.priority = SUITE_PRIORITY_DPID,
	};
	int result;

	if (daemon->holding && access("/dev/net/tun", R_OK | W_OK) < 0)
		return error_errno(
			error, errno,
			"holding packets for drop rules needs /dev/net/tun (or set \"hold = no\")");
	log_quieten_libbpf();
	result = vnf_pipeline_new(&options, &daemon->pipeline);
	if (result < 0)
		return error_errno(
			error, result,
			"cannot load the eBPF program, which needs Linux 6.1 (VNFKIT_DEBUG=1 shows more)");
	return 0;
}

static int make_workers(struct daemon *daemon, struct error *error)
{
	uint32_t count = daemon->worker_count, max_flows = daemon->config->max_flows;
	struct tracker_setup setup = {
		.config = daemon->config,
		.output = daemon->output,
		/* The kernel keeps the limit. This only leaves room for uneven shares. */
		.max_flows = MIN(max_flows, max_flows / count + max_flows / count / 16 + 1024),
		.max_inspections = MAX(MAX_INSPECTIONS / count, MIN_INSPECTIONS),
	};

	for (uint32_t i = 0; i < count; i++) {
		setup.inspector = daemon->inspectors[i];
		daemon->workers[i] = worker_new(daemon->pipeline, i, &setup, error);
		if (!daemon->workers[i])
			return -ENOMEM;
	}
	return 0;
}

static int open_sockets(struct daemon *daemon, struct error *error)
{
	const struct config *config = daemon->config;
	struct event_base *base = loop_base(daemon->loop);

	if (config->metrics.port) {
		daemon->metrics =
			metrics_listen(base, &config->metrics, daemon_write_metrics, daemon, error);
		if (!daemon->metrics)
			return -EINVAL;
	}
	daemon->control = control_listen(base, config->control ?: CONFIG_DEFAULT_CONTROL,
					 daemon_commands, daemon, error);
	if (daemon->control)
		return privsep_own_control(daemon->keeper, error);
	if (daemon->options->config || config->control)
		return -EINVAL;
	/* A quick look at another interface should not need a socket of its own. */
	log_warning("going on without a control socket: %s", error->text);
	return 0;
}

static int start(struct daemon *daemon, struct error *error)
{
	const uint64_t needed =
		PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_BPF) | PRIVILEGE(CAP_PERFMON);
	struct config *config = daemon->config;

	daemon->worker_count = config->workers ?: default_workers();
	daemon->holding = config->hold == HOLD_YES ||
			  (config->hold == HOLD_AUTO && rules_drop_any(config->rules));
	daemon->loop = loop_new(reload, daemon, error);
	if (!daemon->loop ||
	    config_prepare(config, daemon->options->config, daemon->inspectors,
			   daemon->worker_count, error) < 0 ||
	    privilege_require(needed, error) < 0 || load_pipeline(daemon, error) < 0)
		return -EINVAL;
	daemon->keeper = privsep_start(daemon->pipeline, daemon->options, config, error);
	if (!daemon->keeper)
		return -EINVAL;
	daemon->output = output_new(config, daemon->inspectors[0], true, error);
	if (!daemon->output || make_workers(daemon, error) < 0 || open_sockets(daemon, error) < 0 ||
	    drop_privileges_process(config->user, error) < 0)
		return -EINVAL;

	put_rules_first(daemon);
	output_begin(daemon->output);
	for (uint32_t i = 0; i < daemon->worker_count; i++) {
		if (worker_start(daemon->workers[i], error) < 0)
			return -EINVAL;
	}
	daemon->swept_ns = units_now_ns();
	return loop_every(daemon->loop, NS_PER_S, tick, daemon, error);
}

static void finish(struct daemon *daemon)
{
	struct line_writer *sink = output_sink(daemon->output);
	uint64_t lost_before = line_writer_lost_lines(sink);
	json_auto_t *totals = NULL;

	privsep_stop(TAKE(daemon->keeper));
	line_writer_hurry(sink, false);
	for (uint32_t i = 0; i < daemon->worker_count; i++) {
		worker_stop(daemon->workers[i]);
		worker_end_flows(daemon->workers[i]);
	}
	sweep(daemon);
	for (uint32_t i = 0; i < daemon->worker_count; i++)
		worker_end_flows(daemon->workers[i]);
	output_flush(daemon->output);
	line_writer_finish(sink);
	totals = daemon_totals(daemon);
	counters_print_summary(totals, daemon->config->output, output_stream(daemon->output));
	line_writer_finish(sink);
	if (line_writer_lost_lines(sink) != lost_before)
		daemon->failure = daemon->failure ?: CANNOT_WRITE;
}

int daemon_run(const struct options *options, struct config *config, struct error *error)
{
	struct daemon daemon = { .options = options, .config = config };
	int result = start(&daemon, error) ?: loop_run(daemon.loop, error);

	if (result == 0)
		finish(&daemon);
	if (daemon.failure)
		result = error_set(error, EIO, "%s", daemon.failure);

	privsep_stop(daemon.keeper);
	for (uint32_t i = 0; i < daemon.worker_count; i++)
		worker_free(daemon.workers[i]);
	for (uint32_t i = 0; i < daemon.worker_count; i++)
		inspector_free(daemon.inspectors[i]);
	metrics_free(daemon.metrics);
	control_free(daemon.control);
	output_free(daemon.output);
	vnf_pipeline_free(daemon.pipeline);
	loop_free(daemon.loop);
	config_free(daemon.config);
	return result;
}
