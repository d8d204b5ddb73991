// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fills a balancer with established TCP flows. Each is a real handshake, from this namespace to a
 * listener in another. Both ends are then closed in repair mode, which sends nothing, so that the
 * balancer keeps the flow and the hosts keep no socket.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define FIRST_CLIENT_PORT 20000
#define PORTS_PER_CLIENT 100

static struct sockaddr_in endpoint(uint32_t address, unsigned long port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_addr.s_addr = htonl(address),
		.sin_port = htons(port),
	};
}

static uint32_t parse_address(const char *text)
{
	struct in_addr address;

	if (inet_pton(AF_INET, text, &address) != 1)
		errx(2, "%s is not an IPv4 address", text);
	return ntohl(address.s_addr);
}

static int bound_socket(struct sockaddr_in local)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&local, sizeof(local)))
		err(1, "cannot bind %s:%d", inet_ntoa(local.sin_addr), ntohs(local.sin_port));
	return fd;
}

static int listen_in(const char *namespace, unsigned long port)
{
	int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	int there = open(namespace, O_RDONLY | O_CLOEXEC);

	if (home < 0 || there < 0 || setns(there, CLONE_NEWNET))
		err(1, "cannot enter %s", namespace);

	int fd = bound_socket(endpoint(INADDR_ANY, port));

	if (listen(fd, SOMAXCONN) || setns(home, CLONE_NEWNET))
		err(1, "cannot listen in %s", namespace);
	close(there);
	close(home);
	return fd;
}

static void close_silently(int fd)
{
	int on = 1;

	if (setsockopt(fd, IPPROTO_TCP, TCP_REPAIR, &on, sizeof(on)))
		err(1, "cannot put a socket in repair mode");
	close(fd);
}

static void hold_flow(int listener, struct sockaddr_in from, struct sockaddr_in to)
{
	int client = bound_socket(from);

	if (connect(client, (struct sockaddr *)&to, sizeof(to)))
		err(1, "cannot connect to %s:%d", inet_ntoa(to.sin_addr), ntohs(to.sin_port));

	int server = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (server < 0)
		err(1, "cannot accept a connection");
	close_silently(server);
	close_silently(client);
}

int main(int argc, char **argv)
{
	if (argc != 8)
		errx(2, "usage: hold_flows NETNS PORT FIRST_CLIENT SERVICE FIRST_PORT PORTS FLOWS");

	int listener = listen_in(argv[1], strtoul(argv[2], NULL, 10));
	uint32_t first_client = parse_address(argv[3]) + 1;
	uint32_t service = parse_address(argv[4]);
	unsigned long first_port = strtoul(argv[5], NULL, 10);
	unsigned long ports = strtoul(argv[6], NULL, 10);
	unsigned long flows = strtoul(argv[7], NULL, 10);

	if (ports == 0)
		errx(2, "PORTS must be at least 1");
	for (unsigned long n = 0; n < flows; n++) {
		struct sockaddr_in from = endpoint(first_client + n / PORTS_PER_CLIENT,
						   FIRST_CLIENT_PORT + n % PORTS_PER_CLIENT);

		hold_flow(listener, from, endpoint(service, first_port + n % ports));
	}
	return 0;
}
