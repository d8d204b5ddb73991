// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sends small UDP packets on eth0, to or from a range of peers, and prints the nanoseconds that
 * each took. They start below the sender's IP stack and, being for no host's MAC address, end
 * below the receiver's: little but traffic control is left in that time.
 */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define BATCH 50
/* A prime, so that the peers take turns in an order that no prefetcher follows. */
#define STRIDE 7919

struct datagram {
	struct iphdr ip;
	struct udphdr udp;
	char payload[64];
};

static double now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
	static struct datagram datagrams[BATCH];
	static struct mmsghdr messages[BATCH];
	static struct iovec vectors[BATCH];

	if (argc != 5) {
		fputs("usage: tcshape_blast to|from FIRST_PEER PEERS PACKETS\n", stderr);
		return 2;
	}

	bool to_peers = strcmp(argv[1], "to") == 0;
	uint32_t first = ntohl(inet_addr(argv[2]));
	long peers = strtol(argv[3], NULL, 10);
	in_addr_t other = inet_addr("10.99.0.1");
	struct sockaddr_ll hop = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_IP),
		.sll_ifindex = (int)if_nametoindex("eth0"),
		.sll_halen = ETH_ALEN,
		.sll_addr = { 2, 0, 0, 0, 0, 1 },
	};
	long packets = strtol(argv[4], NULL, 10);
	int fd = socket(AF_PACKET, SOCK_DGRAM, 0);
	double start_ns = now_ns();
	long sent = 0;

	for (; sent < packets; sent += BATCH) {
		for (int i = 0; i < BATCH; i++) {
			in_addr_t peer = htonl(first + (sent + i) * STRIDE % peers);

			datagrams[i].ip = (struct iphdr){
				.version = 4,
				.ihl = 5,
				.tot_len = htons(sizeof(struct datagram)),
				.ttl = 64,
				.protocol = IPPROTO_UDP,
				.saddr = to_peers ? other : peer,
				.daddr = to_peers ? peer : other,
			};
			datagrams[i].udp.dest = htons(9);
			datagrams[i].udp.len =
				htons(sizeof(struct datagram) - sizeof(struct iphdr));
			vectors[i] = (struct iovec){ &datagrams[i], sizeof(datagrams[i]) };
			messages[i].msg_hdr = (struct msghdr){
				.msg_name = &hop,
				.msg_namelen = sizeof(hop),
				.msg_iov = &vectors[i],
				.msg_iovlen = 1,
			};
		}
		if (sendmmsg(fd, messages, BATCH, 0) != BATCH) {
			perror("tcshape_blast: cannot send");
			return 1;
		}
	}
	printf("%.1f\n", (now_ns() - start_ns) / (double)sent);
	return 0;
}
