// SPDX-License-Identifier: BSD-2-Clause
#include "config/config.h"

#include "decide/policy.h"
#include "common/text.h"
#include "common/config/units.h"

#include <fnmatch.h>
#include <string.h>

#define DAY_NS (86400 * NS_PER_S)

int config_share(const struct conf_value *value, void *field, struct error *error)
{
	char *percent = strchr(value->text, '%');
	double *share = field;

	if (!percent || percent[1]) {
		if (units_parse_real(value->text, 0, 1, share, error) == 0)
			return 0;
		return error_set(error, EINVAL, "\"%.64s\" is not a share such as 80%% or 0.8",
				 value->text);
	}
	*percent = '\0';
	if (units_parse_real(text_trim(value->text), 0, 100, share, error) < 0)
		return -EINVAL;
	*share /= 100;
	return 0;
}

static int parse_cpus(const struct conf_value *value, void *field, struct error *error)
{
	return cpuset_parse(value->text, field, error);
}

#define AT(field) offsetof(struct config, field)

static const struct conf_key main_keys[] = {
	{ "busy_pps", conf_real, AT(limits.busy_pps), .max = 1000000000 },
	{ "cpu_limit", config_share, .offset = AT(limits.cpu_limit) },
	{ "memory_limit", config_share, .offset = AT(limits.memory_limit) },
	{ "cpu_overload", config_share, .offset = AT(limits.cpu_overload) },
	{ "memory_short", config_share, .offset = AT(limits.memory_short) },
	{ "wait_limit", config_share, .offset = AT(limits.wait_limit) },
	{ "burst_share", config_share, .offset = AT(limits.burst_share) },
	{ "memory_drift", config_share, .offset = AT(limits.memory_drift) },
	{ "payback", conf_duration, AT(limits.payback_ns), .max = 365 * DAY_NS },
	{ "remote_ratio", conf_real, AT(limits.remote_ratio), .max = 1000 },
	{ "min_accesses", conf_real, AT(limits.min_accesses), .min = 1, .max = 1000000000000 },
	{ "share_floor", config_share, .offset = AT(limits.share_floor) },
	{ "margin", config_share, .offset = AT(limits.margin) },
	{ "confirm_for", conf_duration, AT(limits.confirm_ns), .max = DAY_NS },
	{ "displace_after", conf_duration, AT(limits.displace_ns), .max = DAY_NS },
	{ "cooldown", conf_duration, AT(limits.cooldown_ns), .max = DAY_NS },
	{ "release_after", conf_duration, AT(limits.release_ns), .max = 365 * DAY_NS },
	{ "memory", conf_keyword, AT(limits.memory),
	  .keywords = (const char *const[]){ "bind", "move", "off", NULL } },
	{ "guests", conf_keyword, AT(source),
	  .keywords = (const char *const[]){ "auto", "libvirt", "processes", NULL } },
	{ "interval", conf_duration, AT(interval_ns), .min = 50 * NS_PER_MS, .max = 60 * NS_PER_S },
	{ "resident_interval", conf_duration, AT(resident_ns), .min = 100 * NS_PER_MS,
	  .max = DAY_NS },
	{ "reserve_for", conf_duration, AT(reserve_ns), .max = DAY_NS },
	{ "cpus", parse_cpus, .offset = AT(cpus) },
	{ "avoid_pinned", conf_keyword, AT(avoid_pinned),
	  .keywords = (const char *const[]){ "all", "narrow", NULL } },
	{ "separate_emulator", conf_bool, .offset = AT(separate_emulator) },
	{ "emulator_share", config_share, .offset = AT(emulator_share) },
	{ "counters", conf_bool, .offset = AT(counters) },
	{ "local_event", conf_string, .offset = AT(local_event) },
	{ "remote_event", conf_string, .offset = AT(remote_event) },
	{ "uri", conf_string, .offset = AT(uri) },
	{ "control", conf_string, .offset = AT(control) },
	{ "calibration", conf_string, .offset = AT(calibration) },
	{ "metrics", conf_endpoint, .offset = AT(metrics) },
	{ 0 },
};

static const struct conf_key nic_keys[] = {
	{ "node", conf_u32, offsetof(struct override, node), .max = CPUSET_MAX - 1,
	  .required = true },
	{ 0 },
};

static const struct conf_key guest_keys[] = {
	{ "manage", conf_bool, .offset = offsetof(struct override, manage) },
	{ "nic", conf_string, .offset = offsetof(struct override, nic) },
	{ "node", conf_u32, offsetof(struct override, node), .max = CPUSET_MAX - 1 },
	{ 0 },
};

static int close_main(void *context, UNUSED void *object, struct error *error)
{
	const struct config *config = context;
	const struct thresholds *limits = &config->limits;

	if (limits->cpu_overload < limits->cpu_limit)
		return error_set(error, EINVAL, "cpu_overload (%g%%) must not be below cpu_limit",
				 100 * limits->cpu_overload);
	if (limits->memory == MEMORY_BIND && limits->memory_short <= limits->memory_limit)
		return error_set(error, EINVAL, "memory_short (%g%%) must be above memory_limit",
				 100 * limits->memory_short);
	if (!config->local_event != !config->remote_event)
		return error_set(error, EINVAL, "local_event and remote_event go together");
	if (config->uri && strncmp(config->uri, "qemu:///", 8) != 0 &&
	    strncmp(config->uri, "qemu+unix:///", 13) != 0)
		return error_set(error, EINVAL,
				 "uri must name this host's QEMU driver, as qemu:///system does");
	return 0;
}

static struct override *add_override(struct override **list, const char *name, struct error *error)
{
	struct override *override = error_calloc(sizeof(*override) + strlen(name) + 1, error);

	if (!override)
		return NULL;
	*override = (struct override){ .manage = true, .node = CONFIG_NO_NODE };
	memcpy(override->name, name, strlen(name) + 1);
	while (*list)
		list = &(*list)->next;
	return *list = override;
}

static void *open_nic(void *config, const char *name, UNUSED int line, struct error *error)
{
	if (!config_nic(config, name))
		return add_override(&((struct config *)config)->nics, name, error);
	return error_null(error, "there is already a section for the NIC %s", name);
}

static void *open_guest(void *config, const char *name, UNUSED int line, struct error *error)
{
	return add_override(&((struct config *)config)->guests, name, error);
}

static int close_guest(UNUSED void *context, void *object, struct error *error)
{
	const struct override *guest = object;

	if (guest->nic && guest->node != CONFIG_NO_NODE)
		return error_set(error, EINVAL, "give either nic or node, not both");
	return 0;
}

static const struct conf_section sections[] = {
	{ "vnuioad", .keys = main_keys, .close = close_main },
	{ "nic", true, nic_keys, .open = open_nic },
	{ "guest", true, guest_keys, open_guest, close_guest },
	{ 0 },
};

static int fill(struct config *config, const char *path, struct error *error)
{
	*config = (struct config){
		.limits = policy_defaults,
		.interval_ns = NS_PER_S,
		.resident_ns = 30 * NS_PER_S,
		.reserve_ns = 60 * NS_PER_S,
		.emulator_share = 0.25,
		.counters = true,
	};
	if ((path || access(CONFIG_PATH, F_OK) == 0) &&
	    conf_load(path ?: CONFIG_PATH, sections, config, error) < 0)
		return -EINVAL;
	config->uri = config->uri ?: strdup("qemu:///system");
	config->control = config->control ?: strdup("/run/vnfkit/vnuioad.sock");
	config->calibration = config->calibration ?: strdup("/var/lib/vnfkit/distances.json");
	return config->uri && config->control && config->calibration ? 0 : error_no_memory(error);
}

struct config *config_load(const char *path, struct error *error)
{
	CLEANUP(config_free) struct config *config = error_calloc(sizeof(*config), error);

	return config && fill(config, path, error) == 0 ? TAKE(config) : NULL;
}

static void free_overrides(struct override *override)
{
	for (struct override *next; override; override = next) {
		next = override->next;
		free(override->nic);
		free(override);
	}
}

void config_free(struct config *config)
{
	if (!config)
		return;
	free_overrides(config->nics);
	free_overrides(config->guests);
	free(config->local_event);
	free(config->remote_event);
	free(config->uri);
	free(config->control);
	free(config->calibration);
	free(config);
}

static int check_nodes(const struct topology *topology, const char *kind,
		       const struct override *list, struct error *error)
{
	for (; list; list = list->next) {
		if (list->node != CONFIG_NO_NODE && topology_index_of_id(topology, list->node) < 0)
			return error_set(
				error, EINVAL,
				"[%s %s]: this machine has no node %u; \"vnuioad topology\" lists its nodes",
				kind, list->name, list->node);
	}
	return 0;
}

int config_check_machine(const struct config *config, const struct topology *topology,
			 struct error *error)
{
	struct cpuset cpus = config->cpus;

	cpuset_and(&cpus, &topology->online);
	if (cpuset_is_empty(&cpus) && !cpuset_is_empty(&config->cpus))
		return error_set(error, EINVAL, "cpus: none of those CPUs is online");
	return check_nodes(topology, "nic", config->nics, error)
		       ?: check_nodes(topology, "guest", config->guests, error);
}

const struct override *config_nic(const struct config *config, const char *name)
{
	const struct override *nic = config->nics;

	while (nic && strcmp(nic->name, name) != 0)
		nic = nic->next;
	return nic;
}

const struct override *config_guest(const struct config *config, const char *name)
{
	const struct override *guest = config->guests;

	while (guest && strcmp(guest->name, name) != 0 && fnmatch(guest->name, name, 0) != 0)
		guest = guest->next;
	return guest;
}
