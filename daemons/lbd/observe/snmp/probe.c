// SPDX-License-Identifier: BSD-2-Clause
#include "observe/snmp/probe.h"

#include "observe/probe_scheduler.h"
#include "observe/snmp/objects.h"

#include <search.h>
#include <stdarg.h>
#include <string.h>

#define REQUEST_SIZE 1024
#define MAX_TIMEOUTS 3 /* in a poll; each but the last sends the request again */
#define MAX_REPORTS 3  /* the engine's ID, then its clock, and one to spare */

struct load {
	load_change_fn *on_change;
	void *arg;
	struct probe_scheduler scheduler;
	void *probes; /* a tsearch() tree */
};

/* All zero between polls. */
struct poll {
	int32_t id;
	uint8_t request[REQUEST_SIZE];
	size_t request_length;
	unsigned int timeouts, reports;
	bool walking, finished;
	struct snmp_walk walk;
	struct load_sample sample;
	char reason[LOAD_REASON_SIZE];
};

struct load_probe {
	struct load *load;
	struct endpoint endpoint;
	struct snmp_access access;
	struct snmp_engine engine;
	unsigned int users;
	struct probe_job job;
	struct load_track track;
	int fd; /* negative between polls */
	struct event readable, timer;
	struct poll poll;
};

/* Reports from the timer's callback, so that no caller finds the poll ended under it. */
static void finish(struct load_probe *probe)
{
	probe->poll.finished = true;
	event_del(&probe->readable);
	event_active(&probe->timer, EV_TIMEOUT, 0);
}

static PRINTF(2, 3) void fail(struct load_probe *probe, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(probe->poll.reason, sizeof(probe->poll.reason), format, args);
	va_end(args);
	/* The agent may come back as another engine, or with its clock set back. */
	probe->engine = (struct snmp_engine){ 0 };
	finish(probe);
}

static void fail_errno(struct load_probe *probe, int error)
{
	if (error == ECONNREFUSED)
		fail(probe, "no agent listens on UDP port %u; check agentaddress in snmpd.conf",
		     probe->endpoint.port);
	else
		fail(probe, "cannot reach the agent: %s", strerror(error));
}

/* An agent drops without a word what has the wrong community, or what it cannot decrypt. */
static void fail_unanswered(struct load_probe *probe)
{
	const struct snmp_access *access = &probe->access;
	const char *cause = "is down or filtered";

	if (!access->options.user[0])
		cause = "is down or filtered, or the community is wrong";
	else if (probe->poll.reports && access->priv.length)
		cause = "answers discovery only; check the privacy protocol and passphrase";
	else if (probe->poll.reports)
		cause = "answers discovery only; check the user's access";
	fail(probe, "no answer: the agent %s", cause);
}

static void transmit(struct load_probe *probe)
{
	uint64_t patience_ns = MIN(MAX(probe->access.options.interval_ns, NS_PER_S), 3 * NS_PER_S);

	if (send(probe->fd, probe->poll.request, probe->poll.request_length, 0) < 0)
		fail_errno(probe, errno);
	else if (probe_arm(&probe->timer, patience_ns / MAX_TIMEOUTS))
		fail_errno(probe, ENOMEM);
}

static netsnmp_pdu *next_request(const struct load_probe *probe)
{
	if (snmp_codec_must_discover(&probe->access, &probe->engine))
		return snmp_pdu_create(SNMP_MSG_GET);
	if (probe->poll.walking)
		return snmp_objects_ask_processors(&probe->poll.walk);
	return snmp_objects_ask_scalars(probe->access.options.measure);
}

static void send_request(struct load_probe *probe)
{
	netsnmp_pdu *request = next_request(probe);

	if (!request) {
		fail_errno(probe, ENOMEM);
		return;
	}
	evutil_secure_rng_get_bytes(&probe->poll.id, sizeof(probe->poll.id));
	probe->poll.id = (probe->poll.id & INT32_MAX) ?: 1;
	probe->poll.request_length =
		snmp_codec_encode(&probe->access, &probe->engine, request, probe->poll.id,
				  probe->poll.request, sizeof(probe->poll.request));
	snmp_free_pdu(request);
	if (probe->poll.request_length)
		transmit(probe);
	else
		fail(probe, "net-snmp cannot encode the request; it may lack the protocol");
}

static const char *report_reason(int type)
{
	switch (type) {
	case SNMPERR_UNKNOWN_USER_NAME:
		return "the agent does not know the user";
	case SNMPERR_AUTHENTICATION_FAILURE:
		return "authentication failed; check the protocol and the passphrase";
	case SNMPERR_DECRYPTION_ERR:
		return "the agent cannot decrypt; check the privacy protocol and passphrase";
	case SNMPERR_UNSUPPORTED_SEC_LEVEL:
		return "the agent's user lacks this security level";
	default:
		return "the agent refuses the request";
	}
}

static void take_report(struct load_probe *probe, netsnmp_pdu *report)
{
	int type = snmpv3_get_report_type(report);
	bool informs = type == SNMPERR_UNKNOWN_ENG_ID || type == SNMPERR_NOT_IN_TIME_WINDOW;

	if (informs && ++probe->poll.reports <= MAX_REPORTS)
		send_request(probe);
	else
		fail(probe, "%s", report_reason(type));
}

static bool needs_processors(const struct load_probe *probe)
{
	if (!probe->poll.sample.cores)
		return true;
	return probe->access.options.measure == LOAD_MEASURE_CPU &&
	       (!probe->poll.sample.has_ticks || probe->track.frozen);
}

static void take_response(struct load_probe *probe, const netsnmp_pdu *response)
{
	if (response->errstat == SNMP_ERR_AUTHORIZATIONERROR) {
		fail(probe,
		     "the agent denies access; check the user's security level in snmpd.conf");
		return;
	}
	if (response->errstat) {
		fail(probe, "the agent answers with an error: %s",
		     snmp_errstring((int)response->errstat));
		return;
	}
	if (probe->poll.walking) {
		probe->poll.walking = snmp_objects_read_processors(response, &probe->poll.walk,
								   &probe->poll.sample);
	} else {
		snmp_objects_read_scalars(response, &probe->poll.sample);
		probe->poll.walking = needs_processors(probe);
	}
	if (probe->poll.walking)
		send_request(probe);
	else
		finish(probe);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct load_probe *probe = arg;
	uint8_t datagram[SNMP_DATAGRAM_SIZE];
	ssize_t length = recv(fd, datagram, sizeof(datagram), 0);

	if (length < 0 && errno != EAGAIN && errno != EINTR)
		fail_errno(probe, errno);
	if (length <= 0)
		return;

	netsnmp_pdu *answer =
		snmp_codec_decode(&probe->access, &probe->engine, probe->poll.id, datagram, length);

	if (!answer)
		return;
	if (answer->command == SNMP_MSG_REPORT)
		take_report(probe, answer);
	else
		take_response(probe, answer);
	snmp_free_pdu(answer);
}

static void start_poll(void *arg)
{
	struct load_probe *probe = arg;

	probe->fd = probe_connect(&probe->endpoint, SOCK_DGRAM);
	event_assign(&probe->readable, probe->load->scheduler.base, probe->fd, EV_READ | EV_PERSIST,
		     on_readable, probe);
	if (probe->fd < 0 || event_add(&probe->readable, NULL) < 0)
		fail_errno(probe, probe->fd < 0 ? -probe->fd : ENOMEM);
	else
		send_request(probe);
}

static void end_poll(struct load_probe *probe)
{
	if (probe->fd >= 0) {
		event_del(&probe->readable);
		close(TAKE_FD(probe->fd));
	}
	event_del(&probe->timer);
	probe->poll = (struct poll){};
	probe_job_done(&probe->job);
}

static void take_result(struct load_probe *probe)
{
	struct load_track *track = &probe->track;
	struct load_status before = track->status;

	if (probe->poll.reason[0])
		load_track_failure(track, &probe->access.options, probe->poll.reason,
				   units_now_ns());
	else
		load_track_sample(track, &probe->access.options, &probe->poll.sample,
				  units_now_ns());
	end_poll(probe);
	if (track->status.state != before.state || track->status.free_cores != before.free_cores)
		probe->load->on_change(probe->load->arg);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct load_probe *probe = arg;

	if (probe->poll.finished)
		take_result(probe);
	else if (++probe->poll.timeouts < MAX_TIMEOUTS)
		transmit(probe);
	else
		fail_unanswered(probe);
}

struct load *load_new(struct event_base *base, load_change_fn *on_change, void *arg)
{
	struct load *load = snmp_codec_init() ? malloc(sizeof(*load)) : NULL;

	if (!load)
		return NULL;
	*load = (struct load){ .on_change = on_change, .arg = arg };
	probe_scheduler_init(&load->scheduler, base, 4);
	return load;
}

void load_free(struct load *load)
{
	if (load)
		probe_scheduler_stop(&load->scheduler);
	free(load);
}

static int compare_options(const void *left, const void *right)
{
	const struct load_probe *a = left, *b = right;

	return memcmp(&a->access.options, &b->access.options, sizeof(a->access.options));
}

static int compare_probes(const void *left, const void *right)
{
	const struct load_probe *a = left, *b = right;

	return compare_options(a, b) ?: endpoint_compare(&a->endpoint, &b->endpoint);
}

static struct load_probe *add_probe(struct load *load, const struct load_probe *wanted)
{
	/* Keys are slow to make, and any probe with the same options has them. */
	struct load_probe **alike = tfind(wanted, &load->probes, compare_options);
	CLEANUP(free) struct load_probe *probe = malloc(sizeof(*probe));

	if (!probe)
		return NULL;
	*probe = *wanted;
	if (alike)
		probe->access = (*alike)->access;
	if ((!alike && !snmp_access_derive(&probe->access)) ||
	    !tsearch(probe, &load->probes, compare_probes))
		return NULL;
	evtimer_assign(&probe->timer, load->scheduler.base, on_timer, probe);
	probe_job_init(&probe->job, &load->scheduler, start_poll, probe);
	probe_job_set_interval(&probe->job, probe->access.options.interval_ns);
	return TAKE(probe);
}

struct load_probe *load_probe_get(struct load *load, const struct address *address,
				  const struct load_options *options,
				  const struct load_probe *earlier)
{
	struct load_probe wanted = {
		load, { *address, options->port }, .access.options = *options, .fd = -1
	};
	struct load_probe **found = tfind(&wanted, &load->probes, compare_probes);
	struct load_probe *probe = found ? *found : add_probe(load, &wanted);

	if (!probe)
		return NULL;
	probe->users++;
	if (earlier && earlier != probe)
		load_track_inherit(&probe->track, &earlier->track);
	return probe;
}

void load_probe_put(struct load_probe *probe)
{
	if (!probe || --probe->users)
		return;
	tdelete(probe, &probe->load->probes, compare_probes);
	end_poll(probe);
	probe_job_stop(&probe->job);
	explicit_bzero(probe, sizeof(*probe));
	free(probe);
}

void load_probe_seed(struct load_probe *probe, double free_cores)
{
	load_track_seed(&probe->track, free_cores);
}

const struct load_status *load_probe_status(const struct load_probe *probe)
{
	return &probe->track.status;
}
