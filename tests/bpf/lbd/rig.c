// SPDX-License-Identifier: BSD-2-Clause
#include "rig.h"

#include "check_main.h"
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include "act/endpoints.h"
#include "act/map_sync.h"

#include <sched.h>

static const char topology[] =
	"set -e; echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding\n"
	"ip -batch - <<END\n"
	"link add front address 02:00:00:00:00:01 type veth peer back address 02:00:00:00:00:03\n"
	"link set front up\nlink set back up\nlink set lo up\n"
	"address add 10.1.0.1/24 dev front\naddress add fd00:1::1/64 dev front nodad\n"
	"address add 10.2.0.1/24 dev back\naddress add fd00:2::1/64 dev back nodad\n"
	"neigh add 10.1.0.2 lladdr 02:00:00:00:00:02 dev front\n"
	"neigh add fd00:1::2 lladdr 02:00:00:00:00:02 dev front\n"
	"neigh add 10.2.0.11 lladdr 02:00:00:00:00:11 dev back\n"
	"neigh add fd00:2::11 lladdr 02:00:00:00:00:11 dev back\n"
	"neigh add 10.2.0.12 lladdr 02:00:00:00:00:12 dev back\n"
	"neigh add fd00:2::12 lladdr 02:00:00:00:00:12 dev back\n"
	"neigh add 10.2.0.77 lladdr 02:00:00:00:00:77 dev back\n"
	"neigh add fd00:2::77 lladdr 02:00:00:00:00:77 dev back\n"
	"route add default via 10.1.0.2\nroute add default via fd00:1::2\n"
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
	rig->registry = registry_new(&rig->datapath->tables, &error);
	ck_assert_int_eq(registry_reserve(rig->registry, rig->config, &error), 0);
	registry_commit(rig->registry, rig->config, 1);
	REGISTRY_FOR_BACKENDS(rig->registry, backend)
		backend->unproven = false;

	CLEANUP(network_free) struct network *network = network_observe(rig->config, 0, &error);

	map_sync_paths(rig->registry, rig->config, network);
	ck_assert_int_eq(map_sync_settings(rig->registry, rig->config), 0);
	ck_assert_int_eq(map_sync_weights(rig->registry, 1), 0);
	ck_assert_int_eq(endpoints_sync(rig->registry, rig->config, network), 0);
	for (size_t i = 0; i < network->links.count; i++) {
		struct lb_link *link =
			&rig->datapath->tables.links[network->links.items[i].ifindex];

		memcpy(link->mac, network->links.items[i].mac, sizeof(link->mac));
		link->xdp = VNF_XDP_TX | VNF_XDP_REDIRECT | VNF_XDP_XMIT;
	}
	/* Only an interface with an XDP program has the receive queue that a test run asks for. */
	ck_assert_int_eq(
		bpf_xdp_attach(rig->front, rig->datapath->xdp_fd, XDP_FLAGS_DRV_MODE, NULL), 0);
}

void rig_stop(struct rig *rig)
{
	registry_free(rig->registry);
	datapath_free(rig->datapath);
	config_free(rig->config);
}

int rig_tc(const struct rig *rig, struct frame *frame)
{
	return run_tc(rig->datapath->ingress_fd, frame,
		      &(struct __sk_buff){ .ifindex = rig->front });
}

int rig_xdp(const struct rig *rig, struct frame *frame)
{
	return run_xdp(rig->datapath->xdp_fd, frame, rig->front);
}

struct lb_slot rig_flow(const struct rig *rig, const struct vnf_flow_key *key)
{
	const struct tables *tables = &rig->datapath->tables;
	struct packet_tuple tuple = { .src_port = htons(key->src_port),
				      .dst_port = htons(key->dst_port),
				      .protocol = key->ip_proto };
	struct lb_slot slot = {};

	memcpy(&tuple.src, key->src, sizeof(tuple.src));
	memcpy(&tuple.dst, key->dst, sizeof(tuple.dst));

	int number = lb_flow_find(tables, &tuple, lb_now_exact());

	if (number != LB_NO_SLOT)
		lb_slot_at(tables, number, &slot);
	return slot;
}

void rig_forget(const struct rig *rig)
{
	const struct tables *tables = &rig->datapath->tables;

	for (uint32_t number = 0; number < tables->state->bucket_count * LB_WAYS; number++) {
		__u64 word = tables->buckets[number / LB_WAYS].words[number % LB_WAYS];

		if (word)
			lb_flow_clear(tables, number, word, lb_now_exact());
	}
	run_empty_map(rig->datapath->ingress_fd, "lb_datagrams");
}
