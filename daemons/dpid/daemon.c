// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include <sched.h>
#include <string.h>

#include "bpf/suite.h"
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
static void put_rules_first(struct dpid *dpid)
{
	line_writer_ration_waits(output_writer(dpid->output), rules_count(dpid->config->rules));
}

/* A quick look at another interface should not need a control socket of its own. */
static int open_sockets(struct dpid *dpid, const struct config *config, struct error *error)
{
	struct daemon_sockets sockets = { config->control,
					  .control_optional =
						  !dpid->options->config && !config->control,
					  .metrics = config->metrics };

	return daemon_listen(dpid->daemon, &sockets, error);
}

int dpid_reload(void *context, struct error *error)
{
	struct dpid *dpid = context;
	const char *path = dpid->options->config;
	CLEANUP(config_free) struct config *config = NULL;
	CLEANUP(free) char *text = NULL;
	const char *fixed;

	if (!path)
		return error_set(error, EINVAL, "dpid was started without a file");
	text = privsep_read_config(dpid->privsep, error);
	config = text ? config_parse(dpid->options, text, error) : NULL;
	if (!config || rules_compile(config->rules, dpid->inspectors[0], path, error) < 0)
		return -EINVAL;
	fixed = config_fixed_change(dpid->config, config);
	if (fixed)
		return daemon_needs_restart(fixed, error);
	if (!config->interfaces.count)
		return error_set(error, EINVAL, "%s names no interfaces", path);
	if (open_sockets(dpid, config, error) < 0 ||
	    privsep_commit_config(dpid->privsep, error) < 0)
		return -EINVAL;

	if (config->hold == HOLD_AUTO && !dpid->holding && rules_drop_any(config->rules))
		log_warning(
			"until a restart, a flow's first packets may pass before a rule drops it; \"hold = yes\" prepares for such reloads");
	for (uint32_t i = 0; i < dpid->worker_count; i++)
		worker_reconfigure(dpid->workers[i], config);
	config_free(dpid->config);
	dpid->config = TAKE(config);
	put_rules_first(dpid);
	return 0;
}

struct sweep {
	struct dpid *dpid;
	uint64_t now_ns;
};

static bool has_timed_out(const struct sweep *sweep, const struct vnf_flow *flow)
{
	const struct config *config = sweep->dpid->config;
	uint64_t quiet_ns = sweep->now_ns - MIN(flow->last_ns, sweep->now_ns);

	return quiet_ns >
	       tracker_timeout_ns(config, flow->key.ip_proto, flow->flags & VNF_FLOW_CLOSED);
}

/* Workers age the flows that they know. These are the others. */
static void sweep_flow(void *context, const struct vnf_flow *flow)
{
	const struct sweep *sweep = context;
	struct vnf_pipeline *pipeline = sweep->dpid->pipeline;
	struct vnf_flow present = { .size = sizeof(present) }; /* the walk's copy may be old */

	if (!(flow->flags & VNF_FLOW_TRANSLATED))
		worker_adopt(sweep->dpid->workers[flow->queue], flow);
	else if (has_timed_out(sweep, flow) &&
		 vnf_pipeline_get(pipeline, &flow->key, &present) == 0 &&
		 has_timed_out(sweep, &present))
		vnf_pipeline_remove(pipeline, &flow->key, NULL);
}

static void sweep(struct dpid *dpid)
{
	struct sweep state = { dpid, units_now_ns() };

	vnf_pipeline_walk(dpid->pipeline, sweep_flow, &state);
	dpid->swept_ns = units_now_ns();
	dpid->sweep_cost_ns = dpid->swept_ns - state.now_ns;
}

static void warn_of(struct dpid *dpid, bool overflow, uint64_t now_ns)
{
	if (dpid->warned_ns && now_ns - dpid->warned_ns < WARNING_INTERVAL_NS)
		return;
	dpid->warned_ns = now_ns;
	if (overflow)
		log_warning(
			"overflow: at the limit of %u flows, new ones pass unread; raise max_flows",
			dpid->config->max_flows);
	else
		log_warning(
			"copies were lost, since a worker was behind; raise workers or buffer_mib");
}

/* A reader that has gone will not return. A stalled one may, and a full disk may be cleared. */
static void watch_output(struct dpid *dpid)
{
	const struct line_writer *writer = output_writer(dpid->output);
	int code = writer->error;
	uint64_t lost = writer->lost_lines;
	struct error fault = {};

	if (code == -EPIPE || code == -EBADF)
		daemon_fail(dpid->daemon, CANNOT_WRITE);
	else if (lost != dpid->records_lost_at_tick || (code && *daemon_fault(dpid->daemon)))
		error_format(
			&fault,
			"records were lost, since standard output does not take them (%s); rules stay in force",
			code && code != -EAGAIN ? strerror(-code) : "its reader is behind");
	daemon_set_fault(dpid->daemon, &fault);
	dpid->records_lost_at_tick = lost;
}

static void tick(void *context)
{
	struct dpid *dpid = context;
	struct vnf_pipeline_stats stats = { .size = sizeof(stats) };
	uint64_t now_ns = units_now_ns(), rested_ns = now_ns - dpid->swept_ns;
	bool overflow;

	if (!privsep_is_alive(dpid->privsep))
		daemon_fail(
			dpid->daemon,
			"dpid-keeper has died, leaving the filters: start dpid again to replace them");
	watch_output(dpid);

	vnf_pipeline_get_stats(dpid->pipeline, &stats);
	overflow = stats.overflow != dpid->at_tick.overflow;
	if (overflow || stats.lost != dpid->at_tick.lost)
		warn_of(dpid, overflow, now_ns);
	dpid->at_tick = stats;
	if (rested_ns > SWEEP_REST * dpid->sweep_cost_ns &&
	    (overflow || rested_ns > SWEEP_INTERVAL_NS))
		sweep(dpid);
}

static uint32_t default_workers(void)
{
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		return DEFAULT_MAX_WORKERS;
	return MIN(CPU_COUNT(&cpus), DEFAULT_MAX_WORKERS);
}

static int load_pipeline(struct dpid *dpid, struct error *error)
{
	const struct config *config = dpid->config;
	struct vnf_pipeline_options options = {
		.size = sizeof(options),
		.miss = dpid->holding ? VNF_MISS_LISTEN : VNF_MISS_CLONE,
		.flags = VNF_PIPELINE_TRACK | VNF_PIPELINE_COUNT_ONCE | VNF_PIPELINE_INNER_IP |
			 (config->bypass ? 0 : VNF_PIPELINE_CLONE_ALL) |
			 (config->expiry ? 0 : VNF_PIPELINE_KEEP_CLOSED) |
			 (config->ignore_vlan ? VNF_PIPELINE_IGNORE_VLAN : 0) |
			 (config->tunnels == TUNNELS_INNER ? VNF_PIPELINE_CLONE_TUNNELS : 0),
		.max_flows = config->max_flows,
		.queues = dpid->worker_count,
		.ring_bytes = config->buffer_mib << 20,
		.tcp_copies = INSPECT_TCP_PACKETS,
		.udp_copies = INSPECT_UDP_PACKETS,
		.priority = SUITE_PRIORITY_DPID,
	};
	int result;

	if (dpid->holding && access("/dev/net/tun", R_OK | W_OK) < 0)
		return error_errno(
			error, errno,
			"holding packets for drop rules needs /dev/net/tun (or set \"hold = no\")");
	log_quieten_libbpf();
	result = vnf_pipeline_new(&options, &dpid->pipeline);
	if (result < 0)
		return error_set(error, result,
				 "cannot load the eBPF program, which needs Linux 6.1: %s",
				 vnf_strerror(result));
	return 0;
}

static int make_workers(struct dpid *dpid, struct error *error)
{
	uint32_t count = dpid->worker_count, max_flows = dpid->config->max_flows;
	struct tracker_setup setup = {
		.config = dpid->config,
		.output = dpid->output,
		/* The kernel keeps the limit. This only leaves room for uneven shares. */
		.max_flows = MIN(max_flows, max_flows / count + max_flows / count / 16 + 1024),
		.max_inspections = MAX(MAX_INSPECTIONS / count, MIN_INSPECTIONS),
	};

	for (uint32_t i = 0; i < count; i++) {
		setup.inspector = dpid->inspectors[i];
		dpid->workers[i] = worker_new(dpid->pipeline, i, &setup, error);
		if (!dpid->workers[i])
			return -ENOMEM;
	}
	return 0;
}

int dpid_start(void *context, struct daemon *daemon, struct error *error)
{
	struct dpid *dpid = context;
	const uint64_t needed =
		PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_BPF) | PRIVILEGE(CAP_PERFMON);
	struct config *config = dpid->config;

	dpid->daemon = daemon;
	dpid->worker_count = config->workers ?: default_workers();
	dpid->holding = config->hold == HOLD_YES ||
			(config->hold == HOLD_AUTO && rules_drop_any(config->rules));
	if (config_prepare(config, dpid->options->config, dpid->inspectors, dpid->worker_count,
			   error) < 0 ||
	    privilege_require(needed, error) < 0 || load_pipeline(dpid, error) < 0)
		return -EINVAL;
	dpid->privsep = privsep_start(dpid->pipeline, dpid->options, config, error);
	if (!dpid->privsep)
		return -EINVAL;
	dpid->output = output_new(config, dpid->inspectors[0], true, error);
	if (!dpid->output || make_workers(dpid, error) < 0 ||
	    open_sockets(dpid, config, error) < 0 ||
	    (daemon_control_path(daemon) && privsep_own_control(dpid->privsep, error) < 0) ||
	    privilege_drop(config->user, CONFIG_DEFAULT_USER, error) < 0)
		return -EINVAL;

	put_rules_first(dpid);
	output_begin(dpid->output);
	for (uint32_t i = 0; i < dpid->worker_count; i++) {
		if (worker_start(dpid->workers[i], error) < 0)
			return -EINVAL;
	}
	dpid->swept_ns = units_now_ns();
	return daemon_every(daemon, NS_PER_S, tick, error);
}

json_t *dpid_counters(const struct dpid *dpid, struct top *top, bool active)
{
	struct counters counters = {
		.packets.size = sizeof(counters.packets),
		.ipfix = output_ipfix_stats(dpid->output),
		.max_flows = dpid->config->max_flows,
		.lost_records = output_writer(dpid->output)->lost_lines,
	};

	if (!top || vnf_pipeline_get_stats(dpid->pipeline, &counters.packets) < 0)
		return NULL;
	for (uint32_t i = 0; i < dpid->worker_count; i++)
		worker_report(dpid->workers[i], &counters.flows, top, active);
	return counters_json(&counters, top, dpid->inspectors[0]);
}

static int finish(struct dpid *dpid, struct error *error)
{
	struct line_writer *writer = output_writer(dpid->output);
	uint64_t lost_before = writer->lost_lines;
	CLEANUP(top_free) struct top *top = top_new(false);
	json_auto_t *report = NULL;

	privsep_stop(TAKE(dpid->privsep));
	line_writer_ration_waits(writer, false);
	for (uint32_t i = 0; i < dpid->worker_count; i++) {
		worker_stop(dpid->workers[i]);
		worker_end_flows(dpid->workers[i]);
	}
	sweep(dpid);
	for (uint32_t i = 0; i < dpid->worker_count; i++)
		worker_end_flows(dpid->workers[i]);
	output_flush(dpid->output);
	line_writer_finish(writer);
	report = dpid_counters(dpid, top, false);
	counters_print_summary(report, dpid->config->output, output_stream(dpid->output));
	line_writer_finish(writer);
	return writer->lost_lines == lost_before
		       ? 0
		       : error_set(error, EIO, "the last records were lost: " CANNOT_WRITE);
}

int dpid_stop(void *context, enum daemon_end end, struct error *error)
{
	struct dpid *dpid = context;
	int result = end == DAEMON_NOT_STARTED ? 0 : finish(dpid, error);

	privsep_stop(dpid->privsep);
	for (uint32_t i = 0; i < dpid->worker_count; i++)
		worker_free(dpid->workers[i]);
	for (uint32_t i = 0; i < dpid->worker_count; i++)
		inspector_free(dpid->inspectors[i]);
	output_free(dpid->output);
	vnf_pipeline_free(dpid->pipeline);
	config_free(dpid->config);
	return result;
}
