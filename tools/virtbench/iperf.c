// SPDX-License-Identifier: BSD-2-Clause
#include "iperf.h"

#include "interrupt.h"
#include "probes.h"
#include "support/json.h"
#include "support/units.h"

#include <math.h>
#include <string.h>

/* Lets the host's sender get up to speed before the guest's starts. */
#define HEAD_START_NS (150 * NS_PER_MS)
/* Covers the time from the guest's last byte until it is known to have ended. */
#define WIND_DOWN_S 0.3
/* A lasting server is deaf for a moment between two clients. */
#define ATTEMPTS 3
#define RETRY_NS (300 * NS_PER_MS)

#define SERVER "iperf3 --server --one-off --interval 0 --forceflush -B \"$address\" -p \"$port\""
#define CLIENT                                                                     \
	"exec iperf3 --json --connect-timeout 10000 -c \"$address\" -p \"$port\" " \
	"--interval \"$interval\" \"$measure\" \"$amount\""
/* The server prints its first line once it listens. */
#define SERVER_AND_CLIENT "timeout \"$limit\" " SERVER " | { read -r banner && " CLIENT "; }"

struct arguments {
	char port[16], amount[16], limit[16];
	const char *variables[13];
};

static unsigned int limit_s(const struct side *side, unsigned int seconds)
{
	return seconds + 2 * howmany(side->patience_ns, NS_PER_S);
}

static const char *const *prepare(struct arguments *arguments, const struct flow *flow,
				  unsigned int seconds, const char *interval)
{
	*arguments = (struct arguments){
		.variables = { "address", flow->address, "port", arguments->port, "interval",
			       interval, "measure", seconds ? "--time" : "--blockcount", "amount",
			       arguments->amount, "limit", arguments->limit },
	};
	snprintf(arguments->port, sizeof(arguments->port), "%u", flow->port);
	snprintf(arguments->amount, sizeof(arguments->amount), "%u", seconds ?: 1);
	snprintf(arguments->limit, sizeof(arguments->limit), "%u", limit_s(flow->sender, seconds));
	return arguments->variables;
}

/* Some versions print a second object after an error. */
static json_t *load(const char *json)
{
	return json_loads(json, JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, NULL);
}

static double number(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

/* A sender that was starved outright has a result too, and a logarithm needs more than 0. */
static int accept_rate(const json_t *report, double rate, double *bps, struct error *error)
{
	const char *complaint = json_get_text(report, "error");

	*bps = rate == 0 ? 1 : rate;
	if (rate_is_plausible(*bps))
		return 0;
	if (*complaint)
		return error_set(error, ECONNREFUSED, "%.300s", complaint);
	return error_set(error, EPROTO, "iperf3 printed no rate");
}

int iperf_parse_total(const char *json, double *bps, struct error *error)
{
	json_auto_t *report = load(json);
	const json_t *received = json_object_get(json_object_get(report, "end"), "sum_received");
	bool failed = *json_get_text(report, "error");

	return accept_rate(report, failed ? NAN : number(received, "bits_per_second"), bps, error);
}

int iperf_parse_tail(const char *json, unsigned int seconds, double *bps, struct error *error)
{
	json_auto_t *report = load(json);
	const json_t *intervals = json_object_get(report, "intervals");
	size_t count = json_array_size(intervals);
	double end_s = number(json_object_get(json_array_get(intervals, count - 1), "sum"), "end");
	double from_s = end_s - seconds, to_s = end_s - WIND_DOWN_S;
	double bits = 0, covered_s = 0;

	/* Any other complaint means that it stopped before the guest did. */
	if (!strstr(json_get_text(report, "error"), "interrupt"))
		return accept_rate(report, NAN, bps, error);
	for (size_t i = 0; i < count; i++) {
		const json_t *sum = json_object_get(json_array_get(intervals, i), "sum");
		double shared_s =
			fmin(number(sum, "end"), to_s) - fmax(number(sum, "start"), from_s);

		if (shared_s > 0) {
			bits += shared_s * number(sum, "bits_per_second");
			covered_s += shared_s;
		}
	}
	return accept_rate(report, covered_s > 0 ? bits / covered_s : NAN, bps, error);
}

static int explain(const struct flow *flow, int result, const struct output *output,
		   struct error *error)
{
	if (result == -EPROTO && output->err && *output->err)
		result = output_failure(output, error);
	if (result >= 0 || result == -EINTR)
		return result;
	return error_prefix(error, result, "iperf3 from %s to %s port %u", flow->sender->name,
			    flow->address, flow->port);
}

static int start_receiver(const struct flow *flow, struct child **server, struct error *error)
{
	struct arguments arguments;

	if (!flow->receiver || !side_is_local(flow->receiver))
		return 0;
	*server = side_start(flow->receiver, "exec " SERVER, prepare(&arguments, flow, 0, "0"),
			     error);
	if (!*server)
		return -ECHILD;

	int result = child_wait_for_text(*server, "listening", flow->receiver->patience_ns, error);

	if (result != -EIO)
		return result;
	return error_prefix(error, result, "cannot listen at %s port %u (--port picks another)",
			    flow->address, flow->port);
}

static int send_once(const struct flow *flow, unsigned int seconds, double *bps,
		     struct error *error)
{
	CLEANUP(child_free) struct child *server = NULL;
	OUTPUT output = { 0 };
	struct arguments arguments;
	int result = start_receiver(flow, &server, error);

	if (result < 0)
		return result;
	result = side_run(flow->sender, flow->receiver && !server ? SERVER_AND_CLIENT : CLIENT,
			  prepare(&arguments, flow, seconds, "0"), seconds * NS_PER_S, &output,
			  error);
	if (result == 0)
		result = iperf_parse_total(output.out, bps, error);
	return explain(flow, result, &output, error);
}

static int send_together_once(const struct flow *host, const struct flow *guest,
			      unsigned int seconds, double *host_bps, double *guest_bps,
			      struct error *error)
{
	CLEANUP(child_free) struct child *server = NULL;
	CLEANUP(child_free) struct child *client = NULL;
	OUTPUT output = { 0 };
	struct arguments arguments;
	int result = start_receiver(host, &server, error);

	if (result < 0)
		return result;
	client = side_start(host->sender, CLIENT,
			    prepare(&arguments, host, limit_s(guest->sender, seconds), "0.1"),
			    error);
	if (!client)
		return -ECHILD;
	result = interrupt_sleep(HEAD_START_NS, error)
			 ?: send_once(guest, seconds, guest_bps, error);
	if (result < 0)
		return result;
	child_stop(client);
	result = child_finish(client, host->sender->patience_ns, &output, error);
	if (result == 0)
		result = iperf_parse_tail(output.out, seconds, host_bps, error);
	return explain(host, result, &output, error);
}

static bool worth_retrying(const struct flow *flow, int *result, int attempt, struct error *error)
{
	if (*result != -ECONNREFUSED || flow->receiver || attempt == ATTEMPTS)
		return false;
	*result = interrupt_sleep(RETRY_NS, error);
	return *result == 0;
}

int iperf_send(const struct flow *flow, unsigned int seconds, double *bps, struct error *error)
{
	int result, attempt = 0;

	do
		result = send_once(flow, seconds, bps, error);
	while (worth_retrying(flow, &result, ++attempt, error));
	return result;
}

int iperf_send_together(const struct flow *host, const struct flow *guest, unsigned int seconds,
			double *host_bps, double *guest_bps, struct error *error)
{
	int result, attempt = 0;

	do
		result = send_together_once(host, guest, seconds, host_bps, guest_bps, error);
	while (worth_retrying(guest, &result, ++attempt, error));
	return result;
}
