// SPDX-License-Identifier: BSD-2-Clause
/*
 * paced ADDRESS PORT RATE SECONDS FIRST_SOURCE SOURCES
 *
 * Opens connections at a fixed rate, whatever becomes of the earlier ones, from source addresses in
 * random order. Each asks for a page and waits for the server to close. Prints the time at which
 * each failed one began, on the monotonic clock, and then the number of all.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define FILES 16384
#define PATIENCE_S 10

static struct connection {
	double began; /* or 0 */
	bool asked, answered;
} connections[FILES];
static int epoll, open_count;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static void finish(int fd, bool served)
{
	if (!served)
		printf("%.6f\n", connections[fd].began);
	connections[fd] = (struct connection){};
	close(fd);
	open_count--;
}

static void begin(const struct sockaddr_in *server, uint32_t source)
{
	struct sockaddr_in own = { AF_INET, .sin_addr.s_addr = htonl(source) };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);

	if (fd < 0 || fd >= FILES ||
	    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, (struct sockaddr *)&own, sizeof(own)))
		err(1, "cannot make a socket");
	connections[fd].began = now();
	open_count++;
	if (connect(fd, (const struct sockaddr *)server, sizeof(*server)) && errno != EINPROGRESS)
		finish(fd, false);
	else
		epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ EPOLLIN | EPOLLOUT | EPOLLET, .data.fd = fd });
}

static void go_on(int fd)
{
	static const char request[] = "GET / HTTP/1.0\r\n\r\n";
	struct connection *connection = &connections[fd];
	char answer[1024];
	ssize_t bytes;

	if (!connection->asked && send(fd, request, sizeof(request) - 1, MSG_NOSIGNAL) < 0) {
		finish(fd, false);
		return;
	}
	connection->asked = true;
	while ((bytes = read(fd, answer, sizeof(answer))) > 0)
		connection->answered = true;
	if (!bytes || errno != EAGAIN)
		finish(fd, !bytes && connection->answered);
}

int main(int argc, char **argv)
{
	if (argc != 7)
		errx(2, "usage: paced ADDRESS PORT RATE SECONDS FIRST_SOURCE SOURCES");

	struct sockaddr_in server = { AF_INET, htons(strtol(argv[2], NULL, 10)),
				      .sin_addr.s_addr = inet_addr(argv[1]) };
	double rate = strtod(argv[3], NULL), seconds = strtod(argv[4], NULL), start = now(),
	       latest = start;
	long total = rate * seconds, begun = 0, sources = strtol(argv[6], NULL, 10);

	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ FILES, FILES });
	epoll = epoll_create1(0);
	while (begun < total || (open_count && now() < latest + PATIENCE_S)) {
		struct epoll_event events[64];

		for (int burst = 0; burst < 32 && begun < total && begun < (now() - start) * rate;
		     burst++, begun++) {
			begin(&server, ntohl(inet_addr(argv[5])) + random() % sources);
			latest = now();
		}
		for (int count = epoll_wait(epoll, events, 64, 1); count > 0;)
			go_on(events[--count].data.fd);
	}
	for (int fd = 0; fd < FILES; fd++) {
		if (connections[fd].began)
			finish(fd, false);
	}
	printf("%ld\n", begun);
	return 0;
}
