// SPDX-License-Identifier: BSD-2-Clause
/*
 * Gives each packet that is routed to a tun device back after a delay, for kernels without netem.
 * GSO packets stay whole.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000
#define PACKET_BYTES (66 * 1024)
#define QUEUE_PACKETS 65536

static struct held {
	int64_t due_ns;
	ssize_t size;
	char *bytes;
} queue[QUEUE_PACKETS];
static size_t first, end;

static int64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static void take(int tun, int64_t delay_ns)
{
	static char buffer[PACKET_BYTES];
	ssize_t size;

	while (end - first < QUEUE_PACKETS && (size = read(tun, buffer, sizeof(buffer))) > 0) {
		char *bytes = malloc(size);

		if (!bytes)
			abort();
		memcpy(bytes, buffer, size);
		queue[end++ % QUEUE_PACKETS] = (struct held){ now_ns() + delay_ns, size, bytes };
	}
}

/* Returns the time until the next is due. */
static int64_t give(int tun)
{
	for (; first < end; first++) {
		const struct held *held = &queue[first % QUEUE_PACKETS];
		int64_t wait_ns = held->due_ns - now_ns();

		if (wait_ns > 0)
			return wait_ns;
		if (write(tun, held->bytes, held->size) < 0)
			perror("tcshape_path: cannot give a packet back");
		free(held->bytes);
	}
	return NS_PER_S;
}

int main(int argc, char **argv)
{
	struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR };

	if (argc != 3) {
		fputs("usage: tcshape_path DEVICE MILLISECONDS\n", stderr);
		return 2;
	}

	int tun = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
	int64_t delay_ns = strtol(argv[2], NULL, 10) * (NS_PER_S / 1000);

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", argv[1]);
	if (tun < 0 || ioctl(tun, TUNSETIFF, &request) ||
	    ioctl(tun, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 | TUN_F_TSO_ECN)) {
		perror("tcshape_path: cannot make the device");
		return 1;
	}
	for (;;) {
		int64_t wait_ns = give(tun);
		const struct timespec wait = { wait_ns / NS_PER_S, wait_ns % NS_PER_S };

		ppoll(&(struct pollfd){ .fd = tun, .events = POLLIN }, 1, &wait, NULL);
		take(tun, delay_ns);
	}
}
