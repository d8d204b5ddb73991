// SPDX-License-Identifier: BSD-2-Clause
#include "config/settings.h"

#include "measure/probes.h"
#include "common/net/address.h"
#include "common/config/units.h"

#include <string.h>

#define DEFAULT_SECONDS 3
#define DEFAULT_REPEATS 6
#define QUICK_SECONDS 1
#define QUICK_REPEATS 3
#define DEFAULT_PATIENCE_S 30
#define DEFAULT_PORT 5301
#define IPERF3_PORT 5201

/* Together these keep a step well within the longest lease that vnuioad honours. */
#define SECONDS_MAX 60
#define PATIENCE_MAX_S 120

/* The next port is used too. */
#define PORT_MAX 65534

/* These leave the value alone if the option was not given. */
static int parse_number(const char *name, const char *text, unsigned int min, unsigned int max,
			unsigned int *value, struct error *error)
{
	uint64_t number = *value;

	if (text && units_parse_uint(text, min, max, &number, error) < 0)
		return error_prefix(error, EINVAL, "%s", name);
	*value = number;
	return 0;
}

static int parse_seconds(const char *name, const char *text, unsigned int max, unsigned int *value,
			 struct error *error)
{
	uint64_t ns;

	if (!text || !text[strspn(text, "0123456789-.")])
		return parse_number(name, text, 1, max, value, error);
	if (units_parse_duration(text, NS_PER_S, max * NS_PER_S, &ns, error) < 0)
		return error_prefix(error, EINVAL, "%s", name);
	if (ns % NS_PER_S)
		return error_set(error, EINVAL, "%s: \"%s\" is not whole seconds", name, text);
	*value = ns / NS_PER_S;
	return 0;
}

static int parse_remote(const char *text, struct settings *settings, struct error *error)
{
	struct endpoint endpoint;
	size_t length = strspn(text, NAME_CHARACTERS);

	if (endpoint_parse(text, true, &endpoint, error) == 0 && endpoint.port <= PORT_MAX) {
		snprintf(settings->remote, sizeof(settings->remote), "%s",
			 address_text(&endpoint.address).text);
		settings->remote_port = endpoint.port ?: IPERF3_PORT;
		return 0;
	}
	if (!length || length >= sizeof(settings->remote) || *text == '-' ||
	    (text[length] && text[length] != ':'))
		return error_set(error, EINVAL,
				 "--remote: \"%s\" is not a host name or address with an optional "
				 "port, such as server, 192.0.2.1:5201 or [2001:db8::1]:5201",
				 text);
	memcpy(settings->remote, text, length);
	return parse_number("--remote", text[length] ? text + length + 1 : NULL, 1, PORT_MAX,
			    &settings->remote_port, error);
}

static int check_combination(const struct options *options, struct error *error)
{
	if (options->host_only && (options->ssh || options->ssh_config || options->connect ||
				   options->guest_disk || options->host_address))
		return error_set(error, EINVAL,
				 "--host-only takes no option that is about a guest");
	if (options->ssh_config && !options->ssh)
		return error_set(error, EINVAL, "--ssh-config needs --ssh");
	if (options->html && options->output && strcmp(options->html, options->output) == 0)
		return error_set(error, EINVAL, "--html and --output name the same file");
	return 0;
}

static const char *missing_for(const struct probe *probe, const struct options *options)
{
	if (probe->destination == DESTINATION_REMOTE && !options->remote)
		return "--remote";
	return probe->destination == DESTINATION_HOST && options->host_only ? "a guest" : NULL;
}

static int choose_probes(struct settings *settings, struct error *error)
{
	const struct options *options = settings->options;
	const char *list = options->only;

	if (settings->kind == RUN_MATRIX)
		list = options->remote ? "net-remote-both" : "net-host-both";
	if (list && probes_select(list, &settings->probes, error) < 0)
		return -EINVAL;
	for (size_t i = 0; i < PROBE_COUNT; i++) {
		const char *missing = missing_for(&probes[i], options);

		if (!missing)
			continue;
		/* A group stands for those of its probes that apply. */
		if (list && settings->probes & 1U << i && strcasestr(list, probes[i].id))
			return error_set(error, EINVAL, "%s needs %s", probes[i].id, missing);
		settings->probes &= ~(1U << i);
	}
	return 0;
}

int settings_parse(const struct options *options, enum run_kind kind, struct settings *settings,
		   struct error *error)
{
	unsigned int patience_s = DEFAULT_PATIENCE_S;
	struct address address;

	*settings = (struct settings){
		.options = options,
		.kind = kind,
		.probes = (1U << PROBE_COUNT) - 1,
		.seconds = options->quick ? QUICK_SECONDS : DEFAULT_SECONDS,
		.repeats = options->quick ? QUICK_REPEATS : DEFAULT_REPEATS,
		.port = DEFAULT_PORT,
		.remote_port = IPERF3_PORT,
	};
	if (check_combination(options, error) < 0 ||
	    parse_seconds("--seconds", options->seconds, SECONDS_MAX, &settings->seconds, error) <
		    0 ||
	    parse_seconds("--timeout", options->timeout, PATIENCE_MAX_S, &patience_s, error) < 0 ||
	    parse_number("--repeats", options->repeats, kind == RUN_MATRIX ? 2 : 1, SERIES_MAX,
			 &settings->repeats, error) < 0 ||
	    parse_number("--port", options->port, 1, PORT_MAX, &settings->port, error) < 0 ||
	    (options->remote && parse_remote(options->remote, settings, error) < 0))
		return -EINVAL;
	if (choose_probes(settings, error) < 0)
		return error_prefix(error, EINVAL, "--only");
	if (options->host_address && address_parse(options->host_address, &address, error) < 0)
		return error_prefix(error, EINVAL, "--host-address");
	if (options->host_address && (address_is_any(&address) || address_is_loopback(&address)))
		return error_set(error, EINVAL,
				 "--host-address: a guest cannot reach the host at %s",
				 options->host_address);
	if (options->cpus && cpuset_parse(options->cpus, &settings->cpus, error) < 0)
		return error_prefix(error, EINVAL, "--cpus");
	if (options->cpus && cpuset_count(&settings->cpus) < 2)
		return error_set(error, EINVAL, "--cpus: a matrix needs at least two CPUs");
	settings->patience_ns = patience_s * NS_PER_S;
	return 0;
}
