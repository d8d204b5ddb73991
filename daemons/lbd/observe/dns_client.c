// SPDX-License-Identifier: BSD-2-Clause
#include "observe/dns_client.h"

#include "common/array.h"
#include "common/text.h"

/* Later releases would rather have calls that 1.18 lacks. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <resolv.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#define FIRST_TIMEOUT_MS 1000 /* doubles with each try */
#define TRIES 3
#define TCP_TIMEOUT_MS 2000
/*
 * Consul does not mark an answer that it has cut. It sends three records unless asked for a larger
 * reply, and then those that fit. So an answer with many records is asked for again, over TCP.
 */
#define UDP_REPLY_BYTES 4096
#define MANY_RECORDS 8
#define EVENTS_MAX 16

enum transport {
	UDP_FIRST,
	TCP_ONLY,
	TRANSPORT_COUNT
};

struct dns_client {
	dns_done_fn *done;
	int epoll_fd;
	ares_channel channels[TRANSPORT_COUNT]; /* each is made at its first query */
	struct stat resolv_conf;		/* as they read it */
	char servers[CONFIG_RESOLVERS_MAX * sizeof(struct address_text)];
};

struct query {
	struct dns_client *client;
	void *context;
	char name[HOST_NAME_BYTES_MAX + 2];
	enum dns_type type;
	enum transport transport;
	struct dns_result first; /* while it is asked again */
};

struct dns_client *dns_client_new(dns_done_fn *done, struct error *error)
{
	CLEANUP(free) struct dns_client *client = error_calloc(sizeof(*client), error);

	if (!client)
		return NULL;
	client->done = done;
	client->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (client->epoll_fd < 0)
		return error_null_errno(error, errno, "cannot wait for DNS");
	return TAKE(client);
}

static void close_channels(struct dns_client *client)
{
	for (int i = 0; i < TRANSPORT_COUNT; i++) {
		if (client->channels[i])
			ares_destroy(TAKE(client->channels[i]));
	}
}

void dns_client_free(struct dns_client *client)
{
	if (!client)
		return;
	close_channels(client);
	close(client->epoll_fd);
	free(client);
}

void dns_client_configure(struct dns_client *client, const struct endpoint *servers, size_t count)
{
	close_channels(client);
	*client->servers = '\0';
	ARRAY_FOREACH(server, servers, count)
		text_append(client->servers, sizeof(client->servers), "%s%s",
			    server == servers ? "" : ",", endpoint_text(server).text);
}

int dns_client_fd(const struct dns_client *client)
{
	return client->epoll_fd;
}

static void on_socket_state(void *context, ares_socket_t fd, int readable, int writable)
{
	const struct dns_client *client = context;
	struct epoll_event event = { (readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0),
				     { .fd = fd } };

	epoll_ctl(client->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	if (event.events)
		epoll_ctl(client->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

static struct stat stat_resolv_conf(void)
{
	struct stat status;

	return stat(_PATH_RESCONF, &status) == 0 ? status : (struct stat){};
}

static int open_channel(struct dns_client *client, enum transport transport)
{
	bool tcp = transport == TCP_ONLY;
	struct ares_options options = { .flags = ARES_FLAG_EDNS | (tcp ? ARES_FLAG_USEVC : 0),
					.timeout = tcp ? TCP_TIMEOUT_MS : FIRST_TIMEOUT_MS,
					.tries = tcp ? 1 : TRIES,
					.ednspsz = UDP_REPLY_BYTES,
					.sock_state_cb = on_socket_state,
					.sock_state_cb_data = client };
	ares_channel channel;

	if (!tcp)
		client->resolv_conf = stat_resolv_conf();

	int status = ares_init_options(&channel, &options,
				       ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES |
					       ARES_OPT_EDNSPSZ | ARES_OPT_SOCK_STATE_CB);

	if (status != ARES_SUCCESS)
		return status;
	if (*client->servers)
		status = ares_set_servers_ports_csv(channel, client->servers);
	if (status == ARES_SUCCESS)
		client->channels[transport] = channel;
	else
		ares_destroy(channel);
	return status;
}

static struct dns_result result_of(int status)
{
	switch (status) {
	case ARES_SUCCESS:
		return (struct dns_result){ DNS_ANSWERED, .ttl_s = INT32_MAX };
	case ARES_ENOTFOUND:
		return (struct dns_result){ DNS_DENIED, .cause = "no such name" };
	case ARES_ENODATA:
		return (struct dns_result){ DNS_DENIED, .cause = "no such record" };
	case ARES_EDESTRUCTION:
	case ARES_ECANCELLED:
		return (struct dns_result){ .outcome = DNS_CANCELLED };
	case ARES_ETIMEOUT:
		return (struct dns_result){ DNS_FAILED, .cause = "no DNS server answers" };
	case ARES_ECONNREFUSED:
	case ARES_ESERVFAIL:
	case ARES_EREFUSED:
		return (struct dns_result){ DNS_FAILED,
					    .cause = "each DNS server is down, fails or refuses" };
	default:
		return (struct dns_result){ DNS_FAILED, .cause = ares_strerror(status) };
	}
}

static void clear_result(struct dns_result *result)
{
	dns_records_clear(&result->records);
	dns_records_clear(&result->target_addresses);
}

static void send_query(struct query *query);

static void end_query(struct query *query, struct dns_result *result)
{
	bool falls_back = query->transport == TCP_ONLY && result->outcome == DNS_FAILED;

	query->client->done(query->context, falls_back ? &query->first : result);
	clear_result(result);
	clear_result(&query->first);
	free(query);
}

static void finish(struct query *query, struct dns_result *result)
{
	if (result->outcome == DNS_ANSWERED && !result->records.count) {
		result->outcome = DNS_DENIED;
		result->cause = result->cause ?: result_of(ARES_ENODATA).cause;
	}
	if (result->outcome != DNS_ANSWERED || result->records.count < MANY_RECORDS ||
	    query->transport == TCP_ONLY) {
		end_query(query, result);
		return;
	}
	query->first = *result;
	query->transport = TCP_ONLY;
	send_query(query);
}

static int family_of(const struct query *query)
{
	return query->type == DNS_A ? AF_INET : AF_INET6;
}

static int read_addresses(const struct ares_addrinfo *info, int family, struct dns_result *result)
{
	for (const struct ares_addrinfo_cname *alias = info->cnames; alias; alias = alias->next)
		result->ttl_s = MIN(result->ttl_s, (uint32_t)MAX(alias->ttl, 0));
	for (const struct ares_addrinfo_node *node = info->nodes; node; node = node->ai_next) {
		const struct sockaddr_in *v4 = (const void *)node->ai_addr;
		const struct sockaddr_in6 *v6 = (const void *)node->ai_addr;
		struct dns_record record = {
			.address = node->ai_family == AF_INET
					   ? address_from_raw(AF_INET, &v4->sin_addr)
					   : address_from_raw(AF_INET6, &v6->sin6_addr)
		};

		result->ttl_s = MIN(result->ttl_s, (uint32_t)MAX(node->ai_ttl, 0));
		if (address_family(&record.address) == family &&
		    dns_records_add(&result->records, &record) < 0)
			return -ENOMEM;
	}
	dns_records_settle(&result->records);
	return 0;
}

static void on_addresses(void *context, int status, UNUSED int timeouts, struct ares_addrinfo *info)
{
	struct query *query = context;
	struct dns_result result = result_of(status);

	if (status == ARES_SUCCESS && read_addresses(info, family_of(query), &result) < 0) {
		result.outcome = DNS_FAILED;
		result.cause = ares_strerror(ARES_ENOMEM);
	}
	if (info)
		ares_freeaddrinfo(info);
	finish(query, &result);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is the library's */
static void on_services(void *query, int status, UNUSED int timeouts, unsigned char *message,
			int size)
{
	struct dns_srv_reply reply = {};
	int fault = status == ARES_SUCCESS ? dns_srv_reply_read(message, size, &reply) : 0;
	struct dns_result result =
		result_of(fault ? fault == -ENOMEM ? ARES_ENOMEM : ARES_EBADRESP : status);

	result.records = reply.services;
	result.target_addresses = reply.addresses;
	result.ttl_s = reply.ttl_s;
	if (!fault && reply.faulty)
		result.cause =
			"a record is left out, since its target is no host name or its port is 0";
	finish(query, &result);
}

static void send_query(struct query *query)
{
	struct ares_addrinfo_hints hints = { ARES_AI_NOSORT, .ai_family = family_of(query) };
	ares_channel *channel = &query->client->channels[query->transport];
	int status = *channel ? ARES_SUCCESS : open_channel(query->client, query->transport);
	struct dns_result failure = result_of(status);

	if (status != ARES_SUCCESS)
		end_query(query, &failure);
	else if (query->type == DNS_SRV)
		ares_search(*channel, query->name, ns_c_in, ns_t_srv, on_services, query);
	else
		ares_getaddrinfo(*channel, query->name, NULL, &hints, on_addresses, query);
}

void dns_client_ask(struct dns_client *client, const char *name, enum dns_type type, void *context)
{
	struct query *query = malloc(sizeof(*query));
	struct dns_result failure = result_of(ARES_ENOMEM);

	if (!query) {
		client->done(context, &failure);
		return;
	}
	*query = (struct query){ client, context, .type = type };
	snprintf(query->name, sizeof(query->name), "%s", name);
	send_query(query);
}

/* At boot, the file may come after lbd. */
static bool has_resolv_conf_changed(const struct dns_client *client)
{
	struct stat now = stat_resolv_conf();
	const struct stat *then = &client->resolv_conf;

	return now.st_ino != then->st_ino || now.st_size != then->st_size ||
	       now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
	       now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

/* A channel passes over a descriptor that is not its own. With none, it sees to its timeouts. */
static void process(struct dns_client *client, ares_socket_t readable, ares_socket_t writable)
{
	for (int i = 0; i < TRANSPORT_COUNT; i++) {
		if (client->channels[i])
			ares_process_fd(client->channels[i], readable, writable);
	}
}

void dns_client_step(struct dns_client *client)
{
	struct epoll_event events[EVENTS_MAX];

	if (!client->channels[UDP_FIRST])
		return;

	int count = epoll_wait(client->epoll_fd, events, EVENTS_MAX, 0);

	for (int i = 0; i < count; i++)
		process(client, events[i].events & ~EPOLLOUT ? events[i].data.fd : ARES_SOCKET_BAD,
			events[i].events & EPOLLOUT ? events[i].data.fd : ARES_SOCKET_BAD);
	process(client, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
	if (has_resolv_conf_changed(client))
		close_channels(client);
}
