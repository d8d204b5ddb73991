// SPDX-License-Identifier: BSD-2-Clause
#include "observe/load/snmp_poll.h"

#include "observe/load/snmp_objects.h"

#include <stdarg.h>
#include <string.h>

#define REQUEST_SIZE 1024
#define MAX_TIMEOUTS 3 /* in a poll; each but the last sends the request again */
#define MAX_REPORTS 3  /* the engine's ID, then its clock, and one to spare */

struct snmp_poll {
	struct snmp_agent *agent;
	bool want_processors;
	snmp_poll_done_fn *done;
	void *arg;
	int fd;
	struct event readable, timer;
	int32_t id;
	uint8_t request[REQUEST_SIZE];
	size_t request_length;
	unsigned int timeouts;
	unsigned int reports;
	bool walking;
	struct snmp_walk walk;
	bool finished;
	struct load_sample sample;
	char reason[LOAD_REASON_SIZE];
};

/* Reports from the timer's callback, so that no caller is left with a freed poll. */
static void finish(struct snmp_poll *poll)
{
	poll->finished = true;
	event_del(&poll->readable);
	event_active(&poll->timer, EV_TIMEOUT, 0);
}

static PRINTF(2, 3) void fail(struct snmp_poll *poll, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(poll->reason, sizeof(poll->reason), format, args);
	va_end(args);
	/* The agent may come back as another engine, or with its clock set back. */
	poll->agent->engine = (struct snmp_engine){ 0 };
	finish(poll);
}

static void fail_errno(struct snmp_poll *poll, int error)
{
	if (error == ECONNREFUSED)
		fail(poll, "no agent listens on UDP port %u; check agentaddress in snmpd.conf",
		     poll->agent->endpoint.port);
	else
		fail(poll, "cannot reach the agent: %s", strerror(error));
}

/* An agent drops without a word what has the wrong community, or what it cannot decrypt. */
static void fail_unanswered(struct snmp_poll *poll)
{
	const struct snmp_access *access = poll->agent->access;
	const char *cause = "is down or filtered";

	if (!access->options.user[0])
		cause = "is down or filtered, or the community is wrong";
	else if (poll->reports && access->priv.length)
		cause = "answers discovery only; check the privacy protocol and passphrase";
	else if (poll->reports)
		cause = "answers discovery only; check the user's access";
	fail(poll, "no answer: the agent %s", cause);
}

static void transmit(struct snmp_poll *poll)
{
	uint64_t patience_ns =
		MIN(MAX(poll->agent->access->options.interval_ns, NS_PER_S), 3 * NS_PER_S);

	if (send(poll->fd, poll->request, poll->request_length, 0) < 0)
		fail_errno(poll, errno);
	else if (probe_arm(&poll->timer, patience_ns / MAX_TIMEOUTS))
		fail_errno(poll, ENOMEM);
}

static netsnmp_pdu *next_request(const struct snmp_poll *poll)
{
	if (snmp_codec_must_discover(poll->agent->access, &poll->agent->engine))
		return snmp_pdu_create(SNMP_MSG_GET);
	if (poll->walking)
		return snmp_objects_ask_processors(&poll->walk);
	return snmp_objects_ask_scalars(poll->agent->access->options.measure);
}

static void send_request(struct snmp_poll *poll)
{
	netsnmp_pdu *request = next_request(poll);

	if (!request) {
		fail_errno(poll, ENOMEM);
		return;
	}
	evutil_secure_rng_get_bytes(&poll->id, sizeof(poll->id));
	poll->id = (poll->id & INT32_MAX) ?: 1;
	poll->request_length = snmp_codec_encode(poll->agent->access, &poll->agent->engine, request,
						 poll->id, poll->request, sizeof(poll->request));
	snmp_free_pdu(request);
	if (poll->request_length)
		transmit(poll);
	else
		fail(poll, "net-snmp cannot encode the request; it may lack the protocol");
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

static void take_report(struct snmp_poll *poll, netsnmp_pdu *report)
{
	int type = snmpv3_get_report_type(report);
	bool informs = type == SNMPERR_UNKNOWN_ENG_ID || type == SNMPERR_NOT_IN_TIME_WINDOW;

	if (informs && ++poll->reports <= MAX_REPORTS)
		send_request(poll);
	else
		fail(poll, "%s", report_reason(type));
}

static bool needs_processors(const struct snmp_poll *poll)
{
	if (!poll->sample.cores)
		return true;
	return poll->agent->access->options.measure == LOAD_MEASURE_CPU &&
	       (!poll->sample.has_ticks || poll->want_processors);
}

static void take_response(struct snmp_poll *poll, const netsnmp_pdu *response)
{
	if (response->errstat == SNMP_ERR_AUTHORIZATIONERROR) {
		fail(poll,
		     "the agent denies access; check the user's security level in snmpd.conf");
		return;
	}
	if (response->errstat) {
		fail(poll, "the agent answers with an error: %s",
		     snmp_errstring((int)response->errstat));
		return;
	}
	if (poll->walking) {
		poll->walking = snmp_objects_read_processors(response, &poll->walk, &poll->sample);
	} else {
		snmp_objects_read_scalars(response, &poll->sample);
		poll->walking = needs_processors(poll);
	}
	if (poll->walking)
		send_request(poll);
	else
		finish(poll);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct snmp_poll *poll = arg;
	uint8_t datagram[SNMP_DATAGRAM_SIZE];
	ssize_t length = recv(fd, datagram, sizeof(datagram), 0);

	if (length < 0 && errno != EAGAIN && errno != EINTR)
		fail_errno(poll, errno);
	if (length <= 0)
		return;

	netsnmp_pdu *answer = snmp_codec_decode(poll->agent->access, &poll->agent->engine, poll->id,
						datagram, length);

	if (!answer)
		return;
	if (answer->command == SNMP_MSG_REPORT)
		take_report(poll, answer);
	else
		take_response(poll, answer);
	snmp_free_pdu(answer);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct snmp_poll *poll = arg;

	if (poll->finished)
		poll->done(poll->arg, poll->reason[0] ? NULL : &poll->sample, poll->reason);
	else if (++poll->timeouts < MAX_TIMEOUTS)
		transmit(poll);
	else
		fail_unanswered(poll);
}

struct snmp_poll *snmp_poll_start(struct event_base *base, struct snmp_agent *agent,
				  bool want_processors, snmp_poll_done_fn *done, void *arg)
{
	struct snmp_poll *poll = malloc(sizeof(*poll));

	if (!poll)
		return NULL;
	*poll = (struct snmp_poll){ agent, want_processors, done, arg,
				    .fd = probe_connect(&agent->endpoint, SOCK_DGRAM) };
	evtimer_assign(&poll->timer, base, on_timer, poll);
	event_assign(&poll->readable, base, poll->fd, EV_READ | EV_PERSIST, on_readable, poll);
	if (poll->fd < 0 || event_add(&poll->readable, NULL) < 0)
		fail_errno(poll, poll->fd < 0 ? -poll->fd : ENOMEM);
	else
		send_request(poll);
	return poll;
}

void snmp_poll_free(struct snmp_poll *poll)
{
	if (!poll)
		return;
	event_del(&poll->readable);
	event_del(&poll->timer);
	close_cleanup(&poll->fd);
	explicit_bzero(poll->request, sizeof(poll->request));
	free(poll);
}
