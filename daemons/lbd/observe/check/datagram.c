// SPDX-License-Identifier: BSD-2-Clause
/* An exchange over UDP. One that expects nothing passes unless an ICMP error comes in its time. */
#include "observe/check/attempt.h"
#include "observe/check/dialogue.h"

#include <sys/random.h>

struct exchange {
	struct check_attempt *attempt;
	int fd;
	struct event readable;
	struct dialogue *dialogue;
	bool expects;
};

static void send_datagram(void *arg, const void *bytes, size_t length)
{
	struct exchange *exchange = arg;

	if (send(exchange->fd, bytes, length, 0) < 0)
		check_decide_errno(&exchange->attempt->verdict, "UDP", errno);
}

static void on_readable(evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct exchange *exchange = arg;
	struct check_verdict *verdict = &exchange->attempt->verdict;
	char datagram[UINT16_MAX];
	ssize_t length = recv(fd, datagram, sizeof(datagram), 0);
	int error = length < 0 ? errno : 0;

	if (error == EAGAIN)
		return;
	if (error && !exchange->expects)
		check_reopen(verdict);
	if (error)
		check_decide_errno(verdict, "UDP", error);
	else
		dialogue_take(exchange->dialogue, datagram, length);
	if (verdict->outcome)
		check_attempt_finish(exchange->attempt);
}

/* Otherwise a socket hears of a closed port, but not of an unreachable host. */
static void hear_all_errors(int fd, int family)
{
	setsockopt(fd, family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6,
		   family == AF_INET ? IP_RECVERR : IPV6_RECVERR, &(int){ 1 }, sizeof(int));
}

static int start(struct check_attempt *attempt)
{
	const struct health_options *options = attempt->options;
	CLEANUP(close) int fd = check_attempt_connect(attempt, SOCK_DGRAM);

	if (fd < 0)
		return fd;
	hear_all_errors(fd, address_family(&attempt->peer.address));

	struct exchange *exchange = attempt->state = malloc(sizeof(*exchange));
	struct dialogue_setup setup = { options,
					attempt->peer,
					.datagrams = true,
					.verdict = &attempt->verdict,
					.send = send_datagram,
					.arg = exchange };

	if (!exchange)
		return -ENOMEM;
	*exchange = (struct exchange){ attempt, TAKE_FD(fd),
				       .expects = options->kind == HEALTH_DNS ||
						  check_script_has(options->script, true) };
	event_assign(&exchange->readable, event_get_base(&attempt->deadline), exchange->fd,
		     EV_READ | EV_PERSIST, on_readable, exchange);
	if (getrandom(&setup.dns_id, sizeof(setup.dns_id), GRND_INSECURE) < 0)
		return -EAGAIN;
	if (event_add(&exchange->readable, NULL) < 0)
		return -ENOMEM;
	exchange->dialogue = dialogue_begin(&setup);
	if (attempt->verdict.outcome && attempt->verdict.outcome != CHECK_PASSED)
		check_attempt_finish(attempt);
	return exchange->dialogue ? 0 : -ENOMEM;
}

static void expire(struct check_attempt *attempt)
{
	dialogue_expired(((struct exchange *)attempt->state)->dialogue);
}

static void stop(void *state)
{
	struct exchange *exchange = state;

	event_del(&exchange->readable);
	close(exchange->fd);
	dialogue_free(exchange->dialogue);
	free(exchange);
}

const struct check_method check_by_datagram = { start, expire, stop, "UDP" };
