// SPDX-License-Identifier: BSD-2-Clause
/*
 * A rate limiter for one port: ratelimit INTERFACE PORT FLOWS_PER_SECOND BLOCK_SECONDS
 *
 * A source, which is an IPv4 address or an IPv6 /64, may open so many TCP and UDP flows a second.
 * If it opens more, the kernel drops its new flows for a while, and those that it has go on. Only
 * the first packet of a flow to PORT ever leaves the kernel.
 */
#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <vnf/kernel.h>
#include <vnf/pipeline.h>
#include <vnf/table.h>

#define SECOND_NS 1000000000ull
#define MAX_BLOCKED 1024

struct source {
	uint64_t full_ns; /* when its bucket, which holds one second's flows, will be full again */
	uint64_t blocked_until_ns;
};

static struct vnf_pipeline *pipeline;
static struct vnf_table *sources;
static uint64_t port, rate, block_s;
static bool crowded; /* the flow table is full */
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

static uint64_t number(const char *text, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (*end || value < 1 || value > most)
		errx(2, "\"%s\" is not a number from 1 to %" PRIu64, text, most);
	return value;
}

static bool admit(const struct vnf_flow_key *key)
{
	struct source source = { 0 };
	struct in6_addr address;
	uint64_t now_ns = vnf_now_ns();

	memcpy(&address, key->src, sizeof(address));
	if (!IN6_IS_ADDR_V4MAPPED(&address))
		memset(address.s6_addr + 8, 0, 8);
	vnf_table_lookup(sources, &address, &source);
	if (source.blocked_until_ns > now_ns)
		return false;
	source.full_ns = (source.full_ns > now_ns ? source.full_ns : now_ns) + SECOND_NS / rate;
	if (source.full_ns > now_ns + SECOND_NS)
		source.blocked_until_ns = now_ns + block_s * SECOND_NS;
	return vnf_table_put(sources, &address, &source) == 0 && source.blocked_until_ns <= now_ns;
}

static void on_event(void *context, const struct vnf_event *event)
{
	const struct vnf_action pass = { .size = sizeof(pass) };
	struct vnf_flow flow = { .size = sizeof(flow) };

	(void)context;
	if (event->type != VNF_EVENT_HANDED)
		return;
	/* More of a flow's packets may have come up before it had its rule. */
	if (vnf_pipeline_get(pipeline, &event->key, &flow) < 0) {
		if (!admit(&event->key))
			return;
		crowded |= vnf_pipeline_set(pipeline, &event->key, &pass) < 0;
	}
	vnf_pipeline_reinject(pipeline, event);
}

/* Forgets idle sources. The rules drop the blocked ones, send the port up, and pass all else. */
static void update_rules(void)
{
	static const struct vnf_action drop = { sizeof(drop), .flags = VNF_ACTION_DROP },
				       send_up = { sizeof(send_up), .flags = VNF_ACTION_SEND_UP },
				       pass = { .size = sizeof(pass) };
	static struct vnf_rule blocked[MAX_BLOCKED];
	static size_t in_force = SIZE_MAX;
	struct vnf_wildcard list[MAX_BLOCKED + 2];
	struct vnf_rule all = VNF_RULE_INIT, to_port = all;
	struct in6_addr address;
	struct source source;
	uint64_t now_ns = vnf_now_ns();
	size_t count = 0;

	to_port.dst_ports = (struct vnf_port_range){ port, port };
	for (uint64_t cursor = 0; vnf_table_next(sources, &cursor, &address, &source);) {
		if (source.blocked_until_ns <= now_ns && source.full_ns <= now_ns)
			vnf_table_delete(sources, &address, NULL);
		if (source.blocked_until_ns <= now_ns || count == MAX_BLOCKED)
			continue;

		bool ipv4 = IN6_IS_ADDR_V4MAPPED(&address);

		blocked[count] = to_port;
		blocked[count].family = ipv4 ? VNF_IPV4 : VNF_IPV6;
		blocked[count].src_prefix_len = ipv4 ? 32 : 64;
		memcpy(&blocked[count].ip, address.s6_addr + (ipv4 ? 12 : 0), ipv4 ? 4 : 16);
		list[count] = (struct vnf_wildcard){ &blocked[count], &drop };
		count++;
	}
	if (!count && !in_force)
		return;
	list[count] = (struct vnf_wildcard){ &to_port, &send_up };
	list[count + 1] = (struct vnf_wildcard){ &all, &pass };
	check(vnf_pipeline_set_wildcards(pipeline, list, count + 2), "set the rules");
	if (count != in_force)
		warnx("blocked sources: %zu", count);
	in_force = count;
}

int main(int argc, char **argv)
{
	const struct vnf_pipeline_options options = { sizeof(options), VNF_MISS_LISTEN,
						      VNF_PIPELINE_FAIL_CLOSED,
						      .max_wildcards = MAX_BLOCKED + 2 };
	const struct vnf_table_options table = { sizeof(table), 65536, sizeof(struct in6_addr),
						 .value_size = sizeof(struct source) };
	struct vnf_pipeline_stats stats = { .size = sizeof(stats) };

	if (argc != 5)
		errx(2, "usage: ratelimit INTERFACE PORT FLOWS_PER_SECOND BLOCK_SECONDS");
	port = number(argv[2], UINT16_MAX);
	rate = number(argv[3], 1000000);
	block_s = number(argv[4], 86400);
	signal(SIGINT, stop);
	signal(SIGTERM, stop);

	check(vnf_table_create(&table, &sources), "make the table");
	check(vnf_pipeline_new(&options, &pipeline), "load the pipeline");
	update_rules();
	check(vnf_pipeline_attach(pipeline, argv[1], VNF_HOOK_INGRESS), "attach");
	warnx("ready");
	for (uint64_t swept_ns = vnf_now_ns(); !stopping;) {
		poll(&(struct pollfd){ vnf_pipeline_fd(pipeline, 0), POLLIN, 0 }, 1, 1000);
		vnf_pipeline_dispatch(pipeline, 0, 256, on_event, NULL);
		if (vnf_now_ns() > swept_ns + SECOND_NS) {
			swept_ns = vnf_now_ns();
			update_rules();
			vnf_pipeline_expire(pipeline, (crowded ? 1 : 600) * SECOND_NS,
					    10 * SECOND_NS, NULL, NULL);
			crowded = false;
			vnf_pipeline_repair(pipeline, argv[1]);
			vnf_pipeline_repair(pipeline, NULL);
		}
	}
	vnf_pipeline_get_stats(pipeline, &stats);
	warnx("%" PRIu64 " packets came up, and the kernel dropped %" PRIu64, stats.handed,
	      stats.dropped);
	vnf_pipeline_free(pipeline);
	vnf_table_destroy(sources);
	return 0;
}
