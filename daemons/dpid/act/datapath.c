// SPDX-License-Identifier: BSD-2-Clause
#include "act/datapath.h"

#include <fcntl.h>

#include "bpf/suite.h"
#include "common/array.h"
#include "common/config/units.h"
#include "common/log.h"

#define MIN_WILDCARDS 16384
/* The keeper of a dpid that was just killed needs a moment to let go. */
#define BUSY_PATIENCE_NS (2 * NS_PER_S)

/* A rule that asks for the verdict and drops can change nothing for a later one that drops. */
static bool is_for_kernel(const struct rule *rule)
{
	return !rule_asks_for_verdict(rule) || !rule_drops(rule);
}

/* Rules after the last that the kernel can decide would only send flows up, as no rule does. */
static size_t count_rules(const struct rule_list *rules)
{
	size_t count = rules->count;

	while (count && rule_asks_for_verdict(&rules->items[count - 1]))
		count--;
	return count;
}

static size_t count_wildcards(const struct rule_list *rules)
{
	size_t count = 0, end = count_rules(rules);

	ARRAY_FOREACH(rule, rules->items, end)
		count += is_for_kernel(rule) ? rule_entry_count(rule) : 0;
	return count;
}

static struct vnf_action wildcard_action(const struct rule *rule, bool after_verdict_drop)
{
	bool decides = !rule_asks_for_verdict(rule) && (rule_drops(rule) || !after_verdict_drop);
	struct vnf_action action = rule_action(decides ? rule : NULL);

	action.flags |= VNF_ACTION_SEND_UP | (decides ? VNF_ACTION_NO_HOLD : 0);
	return action;
}

static int set_wildcards(const struct datapath *datapath, const struct rule_list *rules,
			 size_t room)
{
	CLEANUP(free) struct vnf_wildcard *wildcards = calloc(room + 1, sizeof(*wildcards));
	CLEANUP(free) struct vnf_rule *matches = calloc(room + 1, sizeof(*matches));
	CLEANUP(free) struct vnf_action *actions = calloc(rules->count + 1, sizeof(*actions));
	size_t count = 0, end = count_rules(rules);
	bool after_verdict_drop = false;

	if (!wildcards || !matches || !actions)
		return -ENOMEM;
	for (size_t i = 0; i < end; i++) {
		const struct rule *rule = &rules->items[i];

		actions[i] = wildcard_action(rule, after_verdict_drop);
		after_verdict_drop |= !is_for_kernel(rule);
		for (size_t number = 0;
		     is_for_kernel(rule) && number < rule_entry_count(rule) && count < room;
		     number++) {
			matches[count] = (struct vnf_rule)VNF_RULE_INIT;
			wildcards[count] = (struct vnf_wildcard){ &matches[count], &actions[i] };
			count += rule_make_entry(rule, number, &matches[count]);
		}
	}
	return vnf_pipeline_set_wildcards(datapath->pipeline, wildcards, count);
}

static enum vnf_hold hold_of(const struct config *config)
{
	if (config_holds(config))
		return config_is_strict(config) ? VNF_HOLD_ALWAYS : VNF_HOLD_IF_READY;
	return config->rules.count ? VNF_HOLD_FRAGMENTS : VNF_HOLD_NEVER;
}

void datapath_apply(const struct datapath *datapath, const struct config *config)
{
	size_t needed = count_wildcards(&config->rules);
	int result = 0;

	if (datapath->can_hold)
		vnf_pipeline_set_hold(datapath->pipeline, hold_of(config));
	if (datapath->max_wildcards)
		result = set_wildcards(datapath, &config->rules,
				       MIN(needed, datapath->max_wildcards));
	if (result < 0) {
		vnf_pipeline_set_wildcards(datapath->pipeline, NULL, 0);
		log_warning(
			"cannot give the kernel the rules on addresses and ports (%s), so the workers decide them",
			strerror(-result));
	} else if (needed > datapath->max_wildcards) {
		log_warning(
			"the kernel has room for %zu of %zu combinations of addresses and ports; until a restart, the workers decide the rest",
			datapath->max_wildcards, needed);
	}
}

int datapath_check(const struct datapath *datapath, const struct config *config,
		   struct error *error)
{
	if (config_holds(config) && !datapath->can_hold)
		return error_set(
			error, ENODEV,
			"holding packets for drop rules needs /dev/net/tun at the start (or set \"hold = no\")");
	return 0;
}

static bool has_tun(void)
{
	CLEANUP(close) int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

	return fd >= 0;
}

static bool resume(struct datapath *datapath, const struct vnf_pipeline_options *options,
		   const struct interface_list *interfaces)
{
	uint64_t deadline_ns = units_now_ns() + BUSY_PATIENCE_NS;
	const char *names[CONFIG_MAX_INTERFACES];
	int result;

	for (size_t i = 0; i < interfaces->count; i++)
		names[i] = interfaces->names[i];
	while ((result = vnf_pipeline_resume(options, names, interfaces->count,
					     &datapath->pipeline)) == -EBUSY &&
	       units_now_ns() < deadline_ns)
		usleep(20000);
	if (result == -EPERM)
		log_warning("cannot take over the flows of the last dpid without CAP_SYS_ADMIN");
	else if (result == -EPROTO)
		log_warning(
			"cannot take over the flows of the last dpid, which was of another release");
	else if (result < 0 && result != -ENOENT && result != -EBUSY)
		log_warning("cannot take over the flows of the last dpid: %s",
			    vnf_strerror(result));
	return result == 0;
}

int datapath_load(struct datapath *datapath, const struct config *config, uint32_t queues,
		  bool reloads, struct error *error)
{
	size_t wildcards = MAX(2 * count_wildcards(&config->rules), MIN_WILDCARDS);
	int result;

	datapath->can_hold = reloads && config->hold != HOLD_NO && has_tun();
	datapath->max_wildcards = reloads ? MIN(wildcards, VNF_PIPELINE_MAX_WILDCARDS) : 0;
	if (datapath_check(datapath, config, error) < 0)
		return -ENODEV;

	const struct vnf_pipeline_options options = {
		.size = sizeof(options),
		.miss = datapath->can_hold ? VNF_MISS_LISTEN : VNF_MISS_CLONE,
		.flags = VNF_PIPELINE_TRACK | VNF_PIPELINE_COUNT_ONCE | VNF_PIPELINE_INNER_IP |
			 VNF_PIPELINE_COUNT_FRAGMENTS | VNF_PIPELINE_LABELS |
			 (config->bypass ? 0 : VNF_PIPELINE_CLONE_ALL) |
			 (config->expiry ? 0 : VNF_PIPELINE_KEEP_CLOSED) |
			 (config->ignore_vlan ? VNF_PIPELINE_IGNORE_VLAN : 0) |
			 (config->tunnels == TUNNELS_INNER ? VNF_PIPELINE_CLONE_TUNNELS : 0),
		.max_flows = config->max_flows,
		.queues = queues,
		.ring_bytes = config->buffer_mib << 20,
		.tcp_copies = INSPECT_TCP_PACKETS,
		.udp_copies = INSPECT_UDP_PACKETS,
		.priority = SUITE_PRIORITY_DPID,
		.max_wildcards = datapath->max_wildcards,
	};

	log_quieten_libbpf();
	datapath->resumed = resume(datapath, &options, &config->interfaces);
	result = datapath->resumed ? 0 : vnf_pipeline_new(&options, &datapath->pipeline);
	if (result < 0)
		return error_set(error, result,
				 "cannot load the eBPF program, which needs Linux 6.1: %s",
				 vnf_strerror(result));
	datapath_apply(datapath, config);
	return 0;
}
