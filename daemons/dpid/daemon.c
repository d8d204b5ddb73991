// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include <sched.h>
#include <string.h>

#include <vnf/kernel.h>

#include "commands.h"
#include "common/array.h"
#include "common/daemon/privilege.h"
#include "common/config/units.h"
#include "report/counters.h"

#define DEFAULT_MAX_WORKERS 16
#define MAX_INSPECTIONS 65536 /* of all workers together */
#define MIN_INSPECTIONS 8192
#define CANNOT_WRITE "cannot write to standard output"
#define SWEEP_INTERVAL_NS (30 * NS_PER_S)
#define SWEEP_REST 20 /* times as long as the last one took */
#define CROWDED_NS (20 * NS_PER_S)
#define WARNING_INTERVAL_NS (60 * NS_PER_S)

/* A quick look at another interface should not need a control socket of its own. */
static int open_sockets(struct dpid *dpid, const struct config *config, struct error *error)
{
	struct daemon_sockets sockets = { config->control,
					  .control_optional =
						  !dpid->options->config && !config->control,
					  .metrics = config->metrics };

	return daemon_listen(dpid->daemon, &sockets, error);
}

/* New flows come first, since the walk through the old ones may take seconds. */
static void put_in_force(struct dpid *dpid, const struct config *config)
{
	datapath_apply(&dpid->datapath, config);
	for (uint32_t i = 0; i < dpid->worker_count; i++) {
		tracker_reconfigure(worker_lock(dpid->workers[i]), config, vnf_now_ns());
		worker_unlock(dpid->workers[i]);
	}
	for (uint32_t i = 0; i < dpid->worker_count; i++)
		worker_rejudge(dpid->workers[i]);
}

static int reload(void *context, struct error *error)
{
	struct dpid *dpid = context;
	const char *path = dpid->options->config;
	CLEANUP(config_free) struct config *config = NULL;
	CLEANUP(free) char *text = NULL;
	CLEANUP(free) char *domains = NULL;
	const char *fixed;

	if (privsep_call(&dpid->privsep, PRIVSEP_READ, &text, error) < 0)
		return -EIO;
	config = config_parse(dpid->options, text, error);
	if (!config ||
	    (config_domains_path(config) &&
	     privsep_call(&dpid->privsep, PRIVSEP_READ_DOMAINS, &domains, error) < 0) ||
	    config_compile(config, path, domains, dpid->inspectors[0], error) < 0)
		return -EINVAL;
	fixed = config_fixed_change(dpid->config, config);
	if (fixed)
		return daemon_needs_restart(fixed, error);
	if (!config->interfaces.count)
		return error_set(error, EINVAL, "%s names no interfaces", path);
	if (datapath_check(&dpid->datapath, config, error) < 0 ||
	    open_sockets(dpid, config, error) < 0)
		return -EINVAL;
	/* The keeper takes no names from us, so for new ones it parses the text too. */
	if (memcmp(&config->interfaces, &dpid->config->interfaces, sizeof(config->interfaces)) !=
		    0 &&
	    privsep_call(&dpid->privsep, PRIVSEP_MOVE, NULL, error) < 0)
		return -EINVAL;

	put_in_force(dpid, config);
	config_free(dpid->config);
	dpid->config = TAKE(config);
	line_writer_ration_waits(&dpid->output.writer, dpid->config->rules.count);
	return 0;
}

static bool has_timed_out(const struct dpid *dpid, const struct vnf_flow *flow)
{
	return tracker_times_out(dpid->config, flow->key.ip_proto, flow->flags & VNF_FLOW_CLOSED,
				 flow->last_ns, dpid->swept_ns);
}

/* Workers age the flows that they know. These are the others. */
static void sweep_flow(void *context, const struct vnf_flow *flow)
{
	const struct dpid *dpid = context;
	struct vnf_flow present = { .size = sizeof(present) }; /* the walk's copy may be old */

	if (!(flow->flags & VNF_FLOW_TRANSLATED))
		worker_adopt(dpid->workers[flow->queue], flow);
	else if (has_timed_out(dpid, flow) &&
		 vnf_pipeline_get(dpid->datapath.pipeline, &flow->key, &present) == 0 &&
		 has_timed_out(dpid, &present))
		vnf_pipeline_remove(dpid->datapath.pipeline, &flow->key, NULL);
}

static void sweep(struct dpid *dpid)
{
	dpid->swept_ns = units_now_ns();
	vnf_pipeline_walk(dpid->datapath.pipeline, sweep_flow, dpid);
	dpid->sweep_cost_ns = units_now_ns() - dpid->swept_ns;
}

static bool is_inheriting(const struct dpid *dpid)
{
	for (uint32_t i = 0; i < dpid->worker_count; i++) {
		if (worker_is_inheriting(dpid->workers[i]))
			return true;
	}
	return false;
}

static void watch_pipeline(struct dpid *dpid)
{
	struct vnf_pipeline_stats stats = { .size = sizeof(stats) };
	uint64_t now_ns = units_now_ns(), rested_ns = now_ns - dpid->swept_ns;

	vnf_pipeline_get_stats(dpid->datapath.pipeline, &stats);

	bool overflow = stats.overflow != dpid->at_tick.overflow;
	bool shed = stats.shed != dpid->at_tick.shed, strict = config_is_strict(dpid->config);

	if ((overflow || shed || stats.lost != dpid->at_tick.lost) &&
	    now_ns >= dpid->quiet_until_ns) {
		dpid->quiet_until_ns = now_ns + WARNING_INTERVAL_NS;
		if (overflow)
			log_warning(
				"overflow: at the limit of %u flows, new ones %s; raise max_flows",
				dpid->config->max_flows, strict ? "are dropped" : "pass unread");
		else if (shed)
			log_warning(
				"packets were dropped unread, since a worker was behind; raise workers or buffer_mib");
		else
			log_warning(
				"copies were lost, since a worker was behind; raise workers or buffer_mib");
	}
	for (uint32_t i = 0; overflow && strict && i < dpid->worker_count; i++) {
		tracker_make_room(worker_lock(dpid->workers[i]), now_ns + CROWDED_NS);
		worker_unlock(dpid->workers[i]);
	}
	dpid->at_tick = stats;
	if (!is_inheriting(dpid) && rested_ns > SWEEP_REST * dpid->sweep_cost_ns &&
	    (overflow || rested_ns > SWEEP_INTERVAL_NS))
		sweep(dpid);
}

/* A reader that has gone will not return. A stalled one may, and a full disk may be cleared. */
static void watch_output(struct dpid *dpid, struct error *fault)
{
	int code = dpid->output.writer.error;
	uint64_t lost = dpid->output.writer.lost_lines;

	dpid->losing_records = lost != dpid->records_lost_at_tick || (code && dpid->losing_records);
	dpid->records_lost_at_tick = lost;
	if (code == -EPIPE || code == -EBADF)
		daemon_fail(dpid->daemon, CANNOT_WRITE);
	else if (dpid->losing_records)
		error_format(
			fault,
			"records were lost, since standard output does not take them (%s); rules stay in force",
			code && code != -EAGAIN ? strerror(-code) : "its reader is behind");
}

static void tick(void *context)
{
	struct dpid *dpid = context;
	struct error fault = {};

	watch_pipeline(dpid);
	watch_output(dpid, &fault);
	if (privsep_call(&dpid->privsep, PRIVSEP_REPAIR, NULL, &fault) == -EPIPE)
		daemon_fail(dpid->daemon, fault.text);
	else
		daemon_set_fault(dpid->daemon, &fault);
}

static uint32_t default_workers(void)
{
	cpu_set_t cpus;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		return DEFAULT_MAX_WORKERS;
	return MIN(CPU_COUNT(&cpus), DEFAULT_MAX_WORKERS);
}

static int start_workers(struct dpid *dpid, struct error *error)
{
	uint32_t count = dpid->worker_count, max_flows = dpid->config->max_flows;
	struct tracker_setup setup = {
		.config = dpid->config,
		.output = &dpid->output,
		.subscribers = dpid->subscribers,
		.start_ns = dpid->start_ns,
		/* The kernel keeps the limit. This only leaves room for uneven shares. */
		.max_flows = MIN(max_flows, max_flows / count + max_flows / count / 16 + 1024),
		.max_inspections = MAX(MAX_INSPECTIONS / count, MIN_INSPECTIONS),
	};

	for (uint32_t i = 0; i < count; i++) {
		setup.inspector = dpid->inspectors[i];
		dpid->workers[i] = worker_start(dpid->datapath.pipeline, i, &setup, error);
		if (!dpid->workers[i])
			return -ENOMEM;
	}
	return 0;
}

/* A flow that finds no memory here is left to the next sweep. */
static void list_flow(void *inheritances, const struct vnf_flow *flow)
{
	struct inheritance *list = (struct inheritance *)inheritances + flow->queue;
	struct inherited *item = flow->flags & VNF_FLOW_TRANSLATED
					 ? NULL
					 : array_append(&list->flows, &list->count, sizeof(*item));

	if (item)
		*item = (struct inherited){ flow->key, flow->id };
}

static void resume_flows(struct dpid *dpid)
{
	struct inheritance inheritances[VNF_PIPELINE_MAX_QUEUES] = { 0 };
	struct error ignored; /* the first tick reports a fault */
	size_t count = 0;

	privsep_call(&dpid->privsep, PRIVSEP_REPAIR, NULL, &ignored);
	vnf_pipeline_walk(dpid->datapath.pipeline, list_flow, inheritances);
	for (uint32_t i = 0; i < dpid->worker_count; i++) {
		count += inheritances[i].count;
		worker_inherit(dpid->workers[i], &inheritances[i]);
	}
	log_info("took over %zu flows from the last dpid", count);
}

static int start(void *context, struct daemon *daemon, struct error *error)
{
	struct dpid *dpid = context;
	const uint64_t needed =
		PRIVILEGE(CAP_NET_ADMIN) | PRIVILEGE(CAP_BPF) | PRIVILEGE(CAP_PERFMON);
	struct config *config = dpid->config;

	dpid->daemon = daemon;
	dpid->worker_count = config->workers ?: default_workers();
	dpid->start_ns = vnf_now_ns();
	dpid->subscribers = subscribers_new();
	if (!dpid->subscribers)
		return error_no_memory(error);
	if (config_prepare(config, dpid->options->config, dpid->inspectors, dpid->worker_count,
			   error) < 0 ||
	    privilege_require(needed, error) < 0 ||
	    datapath_load(&dpid->datapath, config, dpid->worker_count, dpid->options->config,
			  error) < 0 ||
	    privsep_start(&dpid->privsep, dpid->datapath.pipeline, dpid->options, config, error) <
		    0 ||
	    open_sockets(dpid, config, error) < 0 ||
	    (daemon_control_path(daemon) &&
	     privsep_call(&dpid->privsep, PRIVSEP_OWN_CONTROL, NULL, error) < 0) ||
	    output_open(&dpid->output, config, dpid->inspectors[0], true, error) < 0 ||
	    privilege_drop(config->user, CONFIG_DEFAULT_USER, error) < 0)
		return -EINVAL;

	/* A worker that waits for the reader of records enforces nothing. */
	line_writer_ration_waits(&dpid->output.writer, config->rules.count);
	dpid->swept_ns = units_now_ns();
	if (start_workers(dpid, error) < 0)
		return -ENOMEM;
	if (dpid->datapath.resumed)
		resume_flows(dpid);
	return daemon_every(daemon, NS_PER_S, tick, error);
}

static void each_worker(const struct dpid *dpid, void (*fn)(struct worker *))
{
	for (uint32_t i = 0; i < dpid->worker_count && dpid->workers[i]; i++)
		fn(dpid->workers[i]);
}

/* A start that fails leaves in force what it found. */
static void detach(struct dpid *dpid, enum daemon_end end)
{
	struct error ignored; /* the keeper has died, and the daemon has said so */

	if (!dpid->privsep.stream || end == DAEMON_RESTARTING ||
	    (end == DAEMON_NOT_STARTED && dpid->datapath.resumed))
		return;
	each_worker(dpid, worker_expect_detach);
	privsep_call(&dpid->privsep, PRIVSEP_DETACH, NULL, &ignored);
}

static int report_last_flows(struct dpid *dpid, enum daemon_end end, struct error *error)
{
	struct line_writer *writer = &dpid->output.writer;
	uint64_t lost_before = writer->lost_lines;

	line_writer_ration_waits(writer, false);
	if (end == DAEMON_RESTARTING) {
		each_worker(dpid, worker_leave);
	} else {
		each_worker(dpid, worker_drain);
		sweep(dpid);
		each_worker(dpid, worker_stop);
	}
	output_flush(&dpid->output);
	line_writer_finish(writer);

	json_auto_t *report = control_status(dpid);

	counters_print_summary(report, &dpid->output);
	line_writer_finish(writer);
	return writer->lost_lines == lost_before
		       ? 0
		       : error_set(error, EIO, "the last records were lost: " CANNOT_WRITE);
}

static int stop(void *context, enum daemon_end end, struct error *error)
{
	struct dpid *dpid = context;
	int result = 0;

	detach(dpid, end);
	privsep_stop(&dpid->privsep);
	if (end != DAEMON_NOT_STARTED)
		result = report_last_flows(dpid, end, error);
	each_worker(dpid, worker_free);
	subscribers_free(dpid->subscribers);
	for (uint32_t i = 0; i < dpid->worker_count; i++)
		inspector_free(dpid->inspectors[i]);
	output_close(&dpid->output);
	vnf_pipeline_free(dpid->datapath.pipeline);
	config_free(dpid->config);
	return result;
}

int dpid_run(const struct options *options, struct config *config)
{
	static const struct daemon_command commands[] = { { "top", control_top }, {} };
	static const struct daemon_type type = { "dpid",	  start,
						 reload,	  stop,
						 control_status,  counters_fields,
						 control_collect, .commands = commands };

	return daemon_run(&type, &(struct dpid){ .options = options, .config = config });
}
