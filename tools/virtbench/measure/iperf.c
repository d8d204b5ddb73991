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
#define CLIENT "exec iperf3 --connect-timeout 10000 -c \"$address\" -p \"$port\" "
#define MEASURING_CLIENT CLIENT "--json $length"
/*
 * iperf3's signal handler can corrupt its heap, so this one is killed outright, and reports as it
 * goes: before version 3.17, only its text does that.
 */
#define BACKGROUND_CLIENT CLIENT "--forceflush --format k --interval 0.1 --time \"$limit\""
/* The server prints its first line once it listens. */
#define SERVER_AND_CLIENT \
	"timeout \"$limit\" " SERVER " | { read -r banner && " MEASURING_CLIENT "; }"

/* Since iperf3 has threads, it counts the blocks sent only at the end of an interval. */
#define ONE_BLOCK "--blockcount 1 --interval 0.1"

static unsigned int limit_s(const struct target *target, unsigned int seconds)
{
	return seconds + 2 * howmany(target->patience_ns, NS_PER_S);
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

/* Starts a server or a client on this host, and waits until it prints `sign`. */
static int start(const struct flow *flow, const struct target *target, const char *script,
		 unsigned int seconds, const char *sign, struct child *child, struct error *error)
{
	return target_start(target, script,
			    (const char *[]){ "address", flow->address, "port",
					      decimal(flow->port).text, "limit",
					      decimal(limit_s(target, seconds)).text, NULL },
			    child, error)
		       ?: child_wait(child, sign, target->patience_ns, error);
}

static int start_receiver(const struct flow *flow, struct child *server, struct error *error)
{
	if (!flow->receiver || !target_is_local(flow->receiver))
		return 0;

	int result = start(flow, flow->receiver, "exec " SERVER, 0, "listening", server, error);

	if (result != -EIO)
		return result;
	return error_prefix(error, result,
			    "cannot listen at %s port %u (see --host-address and --port)",
			    flow->address, flow->port);
}

static int send_alone(struct flow *flow, unsigned int seconds, struct error *error)
{
	CLEAR(child_clear) struct child server = { 0 };
	CLEAR(output_clear) struct output output = { 0 };
	char length[64] = ONE_BLOCK;
	int result = start_receiver(flow, &server, error);

	if (result < 0)
		return result;
	if (seconds)
		snprintf(length, sizeof(length), "--time %u --interval 0", seconds);
	result = target_run(flow->sender,
			    flow->receiver && !server.pid ? SERVER_AND_CLIENT : MEASURING_CLIENT,
			    (const char *[]){ "address", flow->address, "port",
					      decimal(flow->port).text, "length", length, "limit",
					      decimal(limit_s(flow->sender, seconds)).text, NULL },
			    seconds * NS_PER_S, &output, error);
	return explain(flow, result ?: iperf_parse_total(output.out, &flow->rate, error), &output,
		       error);
}

static int send_together(struct flow *guest, struct flow *host, unsigned int seconds,
			 struct error *error)
{
	CLEAR(child_clear) struct child server = { 0 }, client = { 0 };
	int result = start_receiver(host, &server, error);

	if (result < 0)
		return result;
	/* The guest starts once the host has reported its first interval. */
	result = start(host, host->sender, BACKGROUND_CLIENT, seconds, "Kbits/sec", &client, error);
	if (result < 0)
		return explain(host, result == -EIO ? -ECONNREFUSED : result, &client.output,
			       error);
	result = send_alone(guest, seconds, error);
	if (result < 0)
		return result;
	kill(client.pid, SIGKILL);
	result = child_wait(&client, NULL, host->sender->patience_ns, error);
	if (result == 0 && client.output.status != 128 + SIGKILL) {
		output_failure(&client.output, error);
		result = error_prefix(error, ECONNREFUSED, "it ended before the guest did");
	}
	result = result ?: iperf_parse_tail(client.output.out, seconds, &host->rate, error);
	return explain(host, result, &client.output, error);
}

int iperf_send(struct flow *flow, struct flow *beside, unsigned int seconds, struct error *error)
{
	for (int attempt = 1;; attempt++) {
		int result = beside ? send_together(flow, beside, seconds, error)
				    : send_alone(flow, seconds, error);

		if (result != -ECONNREFUSED || flow->receiver || attempt == ATTEMPTS)
			return result;
		if (interrupt_sleep(RETRY_NS, error) < 0)
			return -EINTR;
	}
}
