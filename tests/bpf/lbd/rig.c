// SPDX-License-Identifier: BSD-2-Clause
#include "rig.h"

#include "check_main.h"
#include "publish.h"

#include <sched.h>

static const char topology[] =
	"set -e; echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding\n"
	"ip -batch - <<END\n"
	"link add front address 02:00:00:00:00:01 type veth peer name back\n"
	"link set front up\nlink set back up\nlink set lo up\n"
	"address add 10.1.0.1/24 dev front\naddress add fd00:1::1/64 dev front nodad\n"
	"address add 10.2.0.1/24 dev back\naddress add fd00:2::1/64 dev back nodad\n"
	"neigh add 10.1.0.2 lladdr 02:00:00:00:00:02 dev front\n"
	"neigh add fd00:1::2 lladdr 02:00:00:00:00:02 dev front\n"
	"neigh add 10.2.0.11 lladdr 02:00:00:00:00:11 dev back\n"
	"neigh add fd00:2::11 lladdr 02:00:00:00:00:11 dev back\n"
	"route add 10.3.0.0/24 via 10.2.0.11\nroute add fd00:3::/64 via fd00:2::11\n"
	"END\n";

void rig_start(struct rig *rig, const char *config_text)
{
	struct error error = {};

	ck_assert_msg(unshare(CLONE_NEWNET) == 0, "these tests need root");
	ck_assert_int_eq(system(topology), 0);
	rig->front = if_nametoindex("front");
	rig->config = config_parse("test", config_text, &error);
	ck_assert_msg(rig->config, "%s", error.text);
	rig->datapath = datapath_load(1000, true, 0, &error);
	ck_assert_msg(rig->datapath, "%s", error.text);
	rig->pool = pool_new(&rig->datapath->tables, &error);
	ck_assert_int_eq(pool_reserve(rig->pool, rig->config, &error), 0);
	pool_commit(rig->pool, rig->config, 1);

	CLEANUP(network_free) struct network *network = network_observe(rig->config, &error);

	publish_paths(rig->pool, rig->config, network);
	ck_assert_int_eq(publish_settings(rig->pool, rig->config), 0);
	ck_assert_int_eq(publish_weights(rig->pool, 1), 0);
	ck_assert_int_eq(publish_endpoints(rig->pool), 0);
	for (size_t i = 0; i < network->link_count; i++) {
		struct lb_link *link = &rig->datapath->tables.links[network->links[i].ifindex];

		memcpy(link->mac, network->links[i].mac, sizeof(link->mac));
		link->flags = LB_LINK_XDP;
	}
}

void rig_stop(struct rig *rig)
{
	pool_free(rig->pool);
	datapath_free(rig->datapath);
	config_free(rig->config);
}

static int run(int program, struct frame *frame, const void *context, size_t context_size)
{
	struct frame in = *frame;
	LIBBPF_OPTS(bpf_test_run_opts, options, .data_in = in.bytes, .data_size_in = in.size,
		    .data_out = frame->bytes, .data_size_out = sizeof(frame->bytes),
		    .ctx_in = context, .ctx_size_in = context_size);

	ck_assert_int_eq(bpf_prog_test_run_opts(program, &options), 0);
	frame->size = options.data_size_out;
	return options.retval;
}

int rig_tc(const struct rig *rig, struct frame *frame)
{
	struct __sk_buff skb = { .ifindex = rig->front };

	return run(rig->datapath->ingress_fd, frame, &skb, sizeof(skb));
}

int rig_xdp(const struct rig *rig, struct frame *frame)
{
	struct xdp_md xdp = { .data_end = frame->size, .ingress_ifindex = rig->front };

	return run(rig->datapath->xdp_fd, frame, &xdp, sizeof(xdp));
}

__u64 *rig_flow(const struct rig *rig, const char *from, const char *to, uint8_t protocol)
{
	const struct tables *tables = &rig->datapath->tables;
	struct endpoint client, service;
	struct error error;

	ck_assert_int_eq(endpoint_parse(from, false, &client, &error), 0);
	ck_assert_int_eq(endpoint_parse(to, false, &service, &error), 0);

	struct packet_tuple tuple = { tables_address(&client.address),
				      tables_address(&service.address), htons(client.port),
				      htons(service.port), .protocol = protocol };
	int slot = lb_flow_find(tables, &tuple, lb_now_exact());

	return slot == LB_NO_SLOT ? NULL : &tables->buckets[slot / LB_WAYS].words[slot % LB_WAYS];
}
