// SPDX-License-Identifier: BSD-2-Clause
#include "measure/iperf.h"

#include "measure/interrupt.h"
#include "measure/probes.h"
#include "common/report/json.h"
#include "common/config/units.h"

#include <math.h>
#include <signal.h>
#include <string.h>

/* Covers the time from the guest's last byte until it is known to have ended. */
#define WIND_DOWN_S 0.3
/* A lasting server is deaf for a moment between two clients. */
#define ATTEMPTS 3
#define RETRY_NS (300 * NS_PER_MS)

#define SERVER "iperf3 --server --one-off --interval 0 --forceflush -B \"$address\" -p \"$port\""
#define CLIENT "exec iperf3 --connect-timeout 10000 -c \"$address\" -p \"$port\" $length "
#define MEASURING_CLIENT CLIENT "--json"
/*
 * iperf3's signal handler can corrupt its heap, so this one is killed outright, and reports as it
 * goes: before version 3.17, only its text does that.
 */
#define BACKGROUND_CLIENT CLIENT "--forceflush --format k --interval 0.1"
/* The server prints its first line once it listens. */
#define SERVER_AND_CLIENT \
	"timeout \"$limit\" " SERVER " | { read -r banner && " MEASURING_CLIENT "; }"

/* Since iperf3 has threads, it counts the blocks sent only at the end of an interval. */
#define ONE_BLOCK "--blockcount 1 --interval 0.1"

struct arguments {
	char port[16], length[32], limit[16];
	const char *variables[9];
};

static unsigned int limit_s(const struct target *target, unsigned int seconds)
{
	return seconds + 2 * howmany(target->patience_ns, NS_PER_S);
}

static const char *const *prepare(struct arguments *arguments, const struct flow *flow,
				  unsigned int seconds)
{
	*arguments = (struct arguments){
		.variables = { "address", flow->address, "port", arguments->port, "length",
			       seconds ? arguments->length : ONE_BLOCK, "limit", arguments->limit },
	};
	snprintf(arguments->port, sizeof(arguments->port), "%u", flow->port);
	snprintf(arguments->length, sizeof(arguments->length), "--time %u --interval 0", seconds);
	snprintf(arguments->limit, sizeof(arguments->limit), "%u", limit_s(flow->sender, seconds));
	return arguments->variables;
}

/* A sender that was starved outright has a result too, and a logarithm needs more than 0. */
static int accept_rate(double rate, double *bps, struct error *error)
{
	*bps = rate == 0 ? 1 : rate;
	return rate_is_plausible(*bps) ? 0 : error_set(error, EPROTO, "iperf3 printed no rate");
}

int iperf_parse_total(const char *json, double *bps, struct error *error)
{
	/* Some versions print a second object after an error. */
	json_auto_t *report =
		json_loads(json, JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, NULL);
	const json_t *received = json_object_get(json_object_get(report, "end"), "sum_received");
	const json_t *rate = json_object_get(received, "bits_per_second");

	if (*json_get_text(report, "error"))
		return error_set(error, ECONNREFUSED, "%.300s", json_get_text(report, "error"));
	return accept_rate(json_is_number(rate) ? json_number_value(rate) : NAN, bps, error);
}

struct interval {
	double start_s, end_s, kbps;
};

/* Finds the next "[  5]   0.10-0.20   sec   112 MBytes  9395240 Kbits/sec", and moves past it. */
static bool next_interval(const char **text, struct interval *interval)
{
	while ((*text = strchr(*text, ']'))) {
		struct interval found;
		int used = 0;

		sscanf(++*text, "%lf-%lf sec %*f %*s %lf Kbits/sec%n", &found.start_s, &found.end_s,
		       &found.kbps, &used);
		if (used) {
			*interval = found;
			return true;
		}
	}
	return false;
}

int iperf_parse_tail(const char *text, unsigned int seconds, double *bps, struct error *error)
{
	struct interval last = { 0 }, each;
	double kbits = 0, covered_s = 0;

	for (const char *at = text; next_interval(&at, &each);)
		last = each;
	for (const char *at = text; next_interval(&at, &each);) {
		double shared_s = fmin(each.end_s, last.end_s - WIND_DOWN_S) -
				  fmax(each.start_s, last.end_s - seconds);

		if (shared_s > 0) {
			kbits += shared_s * each.kbps;
			covered_s += shared_s;
		}
	}
	return accept_rate(covered_s > 0 ? 1000 * kbits / covered_s : NAN, bps, error);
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

	if (!flow->receiver || !target_is_local(flow->receiver))
		return 0;
	*server = target_start(flow->receiver, "exec " SERVER, prepare(&arguments, flow, 0), error);
	if (!*server)
		return -ECHILD;

	int result = child_wait_for_text(*server, "listening", flow->receiver->patience_ns, error);

	if (result != -EIO)
		return result;
	return error_prefix(error, result,
			    "cannot listen at %s port %u (see --host-address and --port)",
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
	result = target_run(flow->sender,
			    flow->receiver && !server ? SERVER_AND_CLIENT : MEASURING_CLIENT,
			    prepare(&arguments, flow, seconds), seconds * NS_PER_S, &output, error);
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
	client = target_start(host->sender, BACKGROUND_CLIENT,
			      prepare(&arguments, host, limit_s(guest->sender, seconds)), error);
	if (!client)
		return -ECHILD;
	/* The guest starts once the host has reported its first interval. */
	result = child_wait_for_text(client, "Kbits/sec", host->sender->patience_ns, error);
	if (result < 0)
		return explain(host, result == -EIO ? -ECONNREFUSED : result, &output, error);
	result = send_once(guest, seconds, guest_bps, error);
	if (result < 0)
		return result;
	child_kill(client);
	result = child_finish(client, host->sender->patience_ns, &output, error);
	if (result == 0 && output.status != 128 + SIGKILL) {
		output_failure(&output, error);
		result = error_prefix(error, ECONNREFUSED, "it ended before the guest did");
	}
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
