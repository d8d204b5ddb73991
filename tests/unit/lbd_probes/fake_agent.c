// SPDX-License-Identifier: BSD-2-Clause
#include "fake_agent.h"

#include <unistd.h>

#include "observe/snmp/codec.h"

static void answer_get(const struct fake_agent *agent, netsnmp_pdu *pdu, unsigned int busy_percent)
{
	for (netsnmp_variable_list *v = pdu->variables; v; v = v->next_variable) {
		oid object = agent->only_processors ? 0 : v->name[v->name_length - 2];

		if (object == 67)
			snmp_set_var_typed_integer(v, ASN_INTEGER, agent->cores);
		else if (object == 50)
			snmp_set_var_typed_integer(v, ASN_COUNTER, agent->requests * busy_percent);
		else if (object == 53)
			snmp_set_var_typed_integer(v, ASN_COUNTER,
						   agent->requests * (100 - busy_percent));
		else
			snmp_set_var_typed_value(v, SNMP_NOSUCHOBJECT, NULL, 0);
	}
}

/* Rows are numbered 7, 14, 21 and so on, and the next column follows them. */
static void answer_bulk(const struct fake_agent *agent, netsnmp_pdu *pdu, long busy_percent)
{
	oid name[] = { 1, 3, 6, 1, 2, 1, 25, 3, 3, 1, 2, 0 };
	oid row = pdu->variables->name_length == OID_LENGTH(name) ? pdu->variables->name[11] : 0;

	snmp_free_varbind(pdu->variables);
	pdu->variables = NULL;
	for (long i = 0; i < pdu->max_repetitions; i++) {
		row += 7;
		name[10] = row / 7 > agent->cores ? 3 : 2;
		name[11] = row;
		snmp_pdu_add_variable(pdu, name, OID_LENGTH(name), ASN_INTEGER, &busy_percent,
				      sizeof(busy_percent));
	}
}

static void reply(const struct fake_agent *agent, netsnmp_session *session, netsnmp_pdu *request,
		  const struct sockaddr_in *to, bool wrong)
{
	netsnmp_pdu *pdu = snmp_clone_pdu(request);
	size_t size = SNMP_DATAGRAM_SIZE;
	size_t length = 0;
	u_char *buffer = malloc(size);
	int fd = event_get_fd(agent->event);

	if (pdu->command == SNMP_MSG_GET)
		answer_get(agent, pdu, wrong ? 100 : agent->busy_percent);
	else
		answer_bulk(agent, pdu, wrong ? 100 : agent->busy_percent);
	pdu->command = SNMP_MSG_RESPONSE;
	pdu->errstat = pdu->errindex = 0;
	pdu->reqid ^= wrong;
	ck_assert_int_eq(snmp_build(&buffer, &size, &length, session, pdu), 0);
	if (agent->noisy)
		sendto(fd, buffer + size - length, length / 2, 0, (const struct sockaddr *)to,
		       sizeof(*to));
	sendto(fd, buffer + size - length, length, 0, (const struct sockaddr *)to, sizeof(*to));
	free(buffer);
	snmp_free_pdu(pdu);
}

static void on_request(evutil_socket_t fd, short what, void *arg)
{
	struct fake_agent *agent = arg;
	netsnmp_session session;
	u_char datagram[2048];
	struct sockaddr_in from;
	socklen_t size = sizeof(from);
	ssize_t length =
		recvfrom(fd, datagram, sizeof(datagram), 0, (struct sockaddr *)&from, &size);

	(void)what;
	agent->requests++;
	if (agent->mute)
		return;

	netsnmp_pdu *request = calloc(1, sizeof(*request));

	snmp_sess_init(&session);
	ck_assert_int_eq(snmp_parse(NULL, &session, request, datagram, length), 0);
	if (agent->noisy)
		reply(agent, &session, request, &from, true);
	reply(agent, &session, request, &from, false);
	snmp_free_pdu(request);
}

void fake_agent_start(struct fake_agent *agent, unsigned int number)
{
	agent->address = loop_address(number, 0);
	agent->event = event_new(base, loop_bind(&agent->address, SOCK_DGRAM), EV_READ | EV_PERSIST,
				 on_request, agent);
	event_add(agent->event, NULL);
}

void fake_agent_stop(struct fake_agent *agent)
{
	int fd = event_get_fd(agent->event);

	event_free(agent->event);
	close(fd);
}
