// SPDX-License-Identifier: BSD-2-Clause
/*
 * A source NAT for a router: snat INSIDE OUTSIDE ADDRESS
 *
 * TCP and UDP from the interface INSIDE leave OUTSIDE from ADDRESS, which is of IPv4 or IPv6.
 * Nothing else of that family gets out, but for ICMP errors about those flows. This half gives each
 * new flow a port, and snat.bpf.c does the rest.
 *
 * Both interfaces must be Ethernet. A port is free again after five quiet minutes, so one address
 * and port outside can be sent 4,536 flows in that time.
 */
#include <arpa/inet.h>
#include <err.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>

#include <vnf/data.h>
#include <vnf/hooks.h>
#include <vnf/kernel.h>
#include <vnf/listener.h>

#include "snat.h"
#include "snat.skel.h"

#define FIRST_PORT 61000 /* above those that Linux gives its own sockets */
#define PORTS (65536 - FIRST_PORT)
#define SECOND_NS 1000000000ull
#define IDLE_NS (300 * SECOND_NS)

static union packet_address address;
static struct vnf_data *bindings;
static struct vnf_listener *listener;
static struct vnf_injector *injector;
static volatile sig_atomic_t stopping;

static void stop(int signal_number)
{
	stopping = signal_number;
}

static void check(int result, const char *action)
{
	if (result < 0)
		errx(1, "cannot %s: %s", action, vnf_strerror(result));
}

/* Flows to different peers may share a port. */
static void bind_flow(const struct packet_tuple *flow)
{
	struct binding out = { *flow, vnf_now_ns() }, back = out, found;
	static unsigned int next;

	if (vnf_data_get(bindings, flow, &found) == 0)
		return;
	out.to.src = address;
	packet_reverse(&back.to);
	for (int tries = 0; tries < PORTS; tries++) {
		out.to.src_port = htons(FIRST_PORT + next++ % PORTS);

		struct packet_tuple reply = out.to;

		packet_reverse(&reply);
		if (vnf_data_get(bindings, &reply, &found) == 0)
			continue;
		if (vnf_data_put(bindings, &reply, &back) == 0)
			vnf_data_put(bindings, flow, &out);
		return;
	}
}

static void on_packets(void *context, const struct vnf_packet *const *packets, size_t count)
{
	(void)context;
	for (size_t i = 0; i < count; i++) {
		const struct packet *parsed = packets[i]->cookie;

		if (parsed->fragment != PACKET_LATER_FRAGMENT)
			bind_flow(&parsed->tuple);
		if (parsed->fragment == PACKET_LATER_FRAGMENT && !packets[i]->deferred)
			vnf_listener_defer(listener, packets[i]); /* until its first has passed */
		else
			vnf_injector_send(injector, packets[i], 0);
	}
}

static void expire(void *now_ns, const void *key, const void *value)
{
	struct binding one = *(const struct binding *)value, other = { 0 };

	if (one.used_ns + IDLE_NS > *(uint64_t *)now_ns)
		return;
	packet_reverse(&one.to);
	vnf_data_get(bindings, &one.to, &other);
	if (other.used_ns + IDLE_NS > *(uint64_t *)now_ns)
		return;
	vnf_data_delete(bindings, key);
	vnf_data_delete(bindings, &one.to);
}

static void serve(struct vnf_hooks *hooks)
{
	uint64_t swept_ns = 0;

	while (!stopping) {
		if (vnf_now_ns() > swept_ns + SECOND_NS) {
			swept_ns = vnf_now_ns();
			vnf_data_walk(bindings, expire, &swept_ns);
			vnf_hooks_repair(hooks);
			vnf_injector_repair(injector);
			vnf_listener_wake_by(listener, injector);
		}
		poll(&(struct pollfd){ vnf_listener_fd(listener), POLLIN, 0 }, 1, 1000);
		vnf_listener_dispatch(listener, 256, on_packets, NULL);
	}
}

int main(int argc, char **argv)
{
	const struct vnf_data_options table = { sizeof(table), "bindings",
						sizeof(struct packet_tuple), sizeof(struct binding),
						.capacity = SNAT_BINDINGS };
	struct snat_bpf *bpf = snat_bpf__open();
	struct vnf_hooks *hooks;

	if (argc != 4)
		errx(2, "usage: snat INSIDE OUTSIDE ADDRESS");
	if (!bpf)
		err(1, "cannot open the program");

	int inside = if_nametoindex(argv[1]), outside = if_nametoindex(argv[2]);
	const struct vnf_hook places[] = { { outside, VNF_HOOK_EGRESS, .priority = 50 },
					   { outside, VNF_HOOK_INGRESS, .priority = 50 },
					   { inside, VNF_HOOK_INGRESS, .priority = 50 } };

	if (!inside || !outside)
		errx(2, "there is no interface \"%s\"", argv[inside ? 2 : 1]);
	bpf->rodata->inside = inside;
	address.words[2] = htonl(0xffff);
	bpf->rodata->ipv6 = inet_pton(AF_INET, argv[3], &address.words[3]) != 1;
	if (bpf->rodata->ipv6 && inet_pton(AF_INET6, argv[3], &address) != 1)
		errx(2, "\"%s\" is not an address", argv[3]);
	signal(SIGINT, stop);
	signal(SIGTERM, stop);

	check(vnf_data_new(&table, &bindings), "make the table");
	check(bpf_map__reuse_fd(bpf->maps.bindings, vnf_data_fd(bindings)), "share the table");
	check(vnf_skeleton_load(bpf->skeleton), "load the program");
	check(vnf_listener_new(bpf_map__fd(bpf->maps.ring), &listener), "listen");
	check(vnf_injector_new(bpf_map__fd(bpf->maps.upcall_tap), &injector), "make the tap");
	check(vnf_hooks_new(&hooks), "attach");
	for (int i = 0; i < 3; i++)
		check(vnf_hooks_attach(hooks, &places[i],
				       bpf_program__fd(i ? bpf->progs.snat_ingress
							 : bpf->progs.snat_egress)),
		      "attach");
	warnx("ready");
	serve(hooks);
	check(vnf_hooks_detach(hooks, NULL, NULL), "detach");
	vnf_hooks_free(hooks);
	snat_bpf__destroy(bpf);
	return 0;
}
