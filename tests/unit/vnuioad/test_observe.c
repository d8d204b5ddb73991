// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "observe/host.h"
#include "observe/domain_info.h"
#include "observe/uplink.h"

#include <string.h>

#define assert_set(set, list) ck_assert_str_eq(cpuset_text(set).text, list)

static struct error error;
static char root[] = "/tmp/vnuioad-test-XXXXXX";

static void shell(const char *script)
{
	char command[2048];

	snprintf(command, sizeof(command), "cd %s && %s", root, script);
	ck_assert_int_eq(system(command), 0);
}

START_TEST(cpu_lists)
{
	static const char *const bad[] = {
		"3-1", "a", "1-", "-1", "4096", "1,,2", "99999999999999999999"
	};
	struct cpuset set;

	ck_assert_int_eq(cpuset_parse(" 0-3, ^2,8,4094-4095\n", &set, &error), 0);
	assert_set(&set, "0-1,3,8,4094-4095");
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		ck_assert_int_eq(cpuset_parse(bad[i], &set, &error), -EINVAL);
	ck_assert_int_eq(cpuset_parse_mask("1,00000000,000000F1", &set, &error), 0);
	assert_set(&set, "0,4-7,64");
}
END_TEST

START_TEST(resident_pages_and_faults)
{
	static const struct topology topology = { .nodes = { { .id = 0 }, { .id = 8 } },
						  .node_count = 2 };
	char maps[] =
		"1 default file=/usr/bin/qemu mapped=900 N0=900 kernelpagesize_kB=4\n"
		"2 default anon=30 dirty=30 N0=10 N8=20 kernelpagesize_kB=4\n"
		"3 bind:8 file=/memfd:memory-backend-memfd\\040(deleted) N8=5 kernelpagesize_kB=4\n"
		"4 default file=/dev/hugepages/x\\040N0\\0759 huge dirty=2 N8=2 kernelpagesize_kB=2048\n";
	char sched[] =
		"numa_pages_migrated : 4\nnuma_faults node=8 task_private=7 task_shared=3 group_private=99 group_shared=99\n";
	CLEANUP(fclose) FILE *first = fmemopen(maps, strlen(maps), "r");
	CLEANUP(fclose) FILE *second = fmemopen(sched, strlen(sched), "r");
	double small[NODES_MAX] = { 0 }, huge[NODES_MAX] = { 0 }, faults[NODES_MAX] = { 0 };

	ck_assert(pages_read_resident(first, &topology, 3, false, small).present);
	ck_assert(small[0] == 10 * 4096 && small[1] == 25 * 4096);
	ck_assert_int_eq(fseek(first, 0, SEEK_SET), 0);
	ck_assert(!pages_read_resident(first, &topology, 3, true, huge).present);
	ck_assert(huge[0] == 0 && huge[1] == 4 << 20);
	pages_read_faults(second, &topology, faults);
	ck_assert(faults[0] == 0 && faults[1] == 10);
	faults[0] = 5000;
	pages_forget_stale_faults(huge, faults);
	ck_assert(faults[0] == 0 && faults[1] == 10);
}
END_TEST

static const struct {
	const char *maps;
	nodemask bound;
} policies[] = {
	{ "1 bind:8\n", NODE_BIT(1) },
	{ "1 bind=static|balancing:0,8 anon=1 N0=1\n", NODE_BIT(0) | NODE_BIT(1) },
	{ "1 bind:0\n2 default\n3 bind:8-9\n", NODE_BIT(0) | NODE_BIT(1) | NODE_BIT(2) },
	{ "1 bind:0,8-9\n", 0 },
	{ "1 prefer:8\n2 interleave:0,8\n3 prefer (many):8-9\n", 0 },
	{ "1 bind:8 file=/usr/bin/qemu\n", 0 },
};

START_TEST(only_a_hard_policy_on_guest_memory_is_a_limit)
{
	static const struct topology topology = {
		.nodes = { { .id = 0 }, { .id = 8 }, { .id = 9 } }, .node_count = 3
	};
	CLEANUP(free) char *maps = strdup(policies[_i].maps);
	CLEANUP(fclose) FILE *file = fmemopen(maps, strlen(maps), "r");
	double bytes[NODES_MAX] = { 0 };

	ck_assert_uint_eq(pages_read_resident(file, &topology, 7, false, bytes).bound,
			  policies[_i].bound);
}
END_TEST

START_TEST(node_load_counts_cache_huge_pages_and_usable_cpus)
{
	static struct snapshot snapshot;
	static struct load load;

	ck_assert_ptr_nonnull(mkdtemp(root));
	shell("n=sys/devices/system/node/node5 c=sys/devices/system/cpu h=hugepages/hugepages-2048kB;"
	      "mkdir -p proc $c $n/$h sys/kernel/mm/$h; echo 0-2 >$c/online; echo 2 >$c/isolated;"
	      "echo 7 >$n/cpumap; echo 10 >$n/$h/nr_hugepages; echo 4 >$n/$h/free_hugepages;"
	      "printf 'Node 5 %s: %s kB\\n' MemTotal 120480 MemFree 10000 'Active(file)' 20000"
	      " 'Inactive(file)' 5000 SReclaimable 5000 >$n/meminfo;"
	      "printf 'cpu%s 0 0 0 0 0 0 0 0\\n' '' 0 1 2 >proc/stat");

	CLEANUP(free) struct topology *topology = topology_read(root, &error);
	struct host host = { root, .topology = topology };
	const struct node_state *node = snapshot.nodes;

	host_configure(&host, &(struct config){});
	load_sample(&load, &host, &snapshot);
	shell("printf 'cpu%s\\n' ' 0' '0 25 0 25 40 10 0 0 0' '1 0 0 0 75 0 0 25 0' '2 100 0 0 0 0 0 0 0' >proc/stat");
	load_sample(&load, &host, &snapshot);
	shell("rm -r \"$PWD\"");
	assert_set(&host.shared, "0-1");
	ck_assert(node->id == 5 && node->cpus == 2 && node->busy_cores == 0.75);
	ck_assert(node->capacity_bytes[0] == 100000 * 1024.0 &&
		  node->used_bytes[0] == 60000 * 1024.0);
	ck_assert_uint_eq(load_pool(&load, 2 << 20), 1);
	ck_assert(node->capacity_bytes[1] == 20 << 20 && node->used_bytes[1] == 12 << 20);
	ck_assert(node->capacity_bytes[load_pool(&load, 1 << 30)] == 0);
}
END_TEST

START_TEST(a_vf_leads_to_its_pf)
{
	struct port vf = { .pci = "0000:81:10.2" }, gpu = { .pci = "0000:02:00.0" };

	ck_assert_ptr_nonnull(mkdtemp(root));
	shell("mkdir -p sys/bus/pci/devices; cd sys/bus/pci/devices; v=0000:81:10.2 g=0000:02:00.0;"
	      "mkdir -p pf/net/eth4 pf/net/eth4_rep $v $g; echo 4 >pf/net/eth4/ifindex;"
	      "echo 9 >pf/net/eth4_rep/ifindex; ln -s ../pf $v/physfn; ln -s ../$v pf/virtfn11;"
	      "ln -s ../other pf/virtfn1; echo 1 >$v/numa_node; echo 0x020000 >$v/class; echo 0x030000 >$g/class");
	uplink_resolve_pci(root, &vf);
	uplink_resolve_pci(root, &gpu);
	shell("rm -r \"$PWD\"");
	ck_assert_str_eq(vf.pf, "eth4");
	ck_assert(vf.vf == 11 && vf.pci_node == 1 && !vf.ignored && gpu.ignored);
}
END_TEST

START_TEST(command_lines)
{
	char words[] = "kvm\0-id\0"
		       "7\0--name\0guest=a,,b\x1b,debug-threads=on\0-smp\0sockets=2,cpus=6\0"
		       "-numa\0node,cpus=0-1,cpus=4\0-numa\0dist,src=0\0-numa\0node,cpus=2-3\0"
		       "-device\0vhost-user-fs-pci\0-name";
	char switched[] = "qemu\0-netdev\0{\"type\":\"vhost-user\"}\0-smp\0-4\0-name\0,";
	CLEANUP(fclose) FILE *first = fmemopen(words, sizeof(words), "r");
	CLEANUP(fclose) FILE *second = fmemopen(switched, sizeof(switched), "r");
	CLEAR(definition_clear) struct definition a = { 0 }, b = { 0 };

	ck_assert(process_parse_arguments(first, &a) == 0 &&
		  process_parse_arguments(second, &b) == 0);
	ck_assert_str_eq(a.name, "a,b?");
	ck_assert(a.vcpus == 6 && a.cell_count == 2 && !a.vhost_user);
	assert_set(&a.cells[0], "0-1,4");
	ck_assert(b.vhost_user && !b.vcpus && !*b.name);
}
END_TEST

#define MAPPING(kib, page_kib, flags) \
	"Size: " #kib " kB\nKernelPageSize: " #page_kib " kB\nVmFlags: rd wr " flags " \n"

START_TEST(guest_memory_is_told_from_the_rest)
{
	char smaps[] = MAPPING(9000000, 4, "ac") MAPPING(2097152, 2048, "dc ht")
		MAPPING(131072, 4, "dc hg") MAPPING(16384, 4, "dc hg")
			MAPPING(8388608, 4, "pf io dc");
	CLEANUP(fclose) FILE *file = fmemopen(smaps, strlen(smaps), "r");
	struct definition definition = { 0 };

	process_parse_memory(file, &definition);
	ck_assert_uint_eq(definition.memory_bytes >> 20, 2048 + 128);
	ck_assert(definition.huge_pages && definition.page_bytes == 2 << 20);
}
END_TEST

static struct link items[] = {
	{ 1, 4, 0, "eth0", .flags = IFF_RUNNING },
	{ 2, 4, 0, "eth1", .flags = IFF_RUNNING },
	{ 3, 4, 0, "standby", .flags = IFF_RUNNING },
	{ 4, 0, 0, "bond0", .kind = "bond" },
	{ 5, 6, 4, "bond0.7", .kind = "vlan" },
	{ 6, 0, 0, "br0", .kind = "bridge" },
	{ 7, 6, 0, "bridged", .kind = "tun" },
	{ 8, 0, 2, "macvtap0", .kind = "macvtap" },
	{ 9, 0, 0, "ovs-system", .kind = "openvswitch" },
	{ 10, 9, 0, "ovsbr", .kind = "openvswitch" },
	{ 11, 9, 0, .name = "eth3" },
	{ 12, 9, 0, "switched", .kind = "tun" },
	{ 13, 0, 0, "virbr0", .kind = "bridge" },
	{ 14, 13, 0, "natted", .kind = "tun" },
	{ 15, 0, 15, "loop", .kind = "vlan" },
	{ 16, 0, 0, "fwbr100i0", .kind = "bridge" },
	{ 17, 16, 0, "tap100i0", .kind = "tun" },
	{ 18, 16, 19, "fwln100i0", .kind = "veth" },
	{ 19, 6, 18, "fwpr100p0", .kind = "veth" },
};

static struct link_state states[] = {
	{ 0, .pps = 2999 }, { 1, .pps = 999 },
	{ 2, .pps = 20 },   [3 ... 9] = { .node = -ENODEV },
	{ .node = 3 },	    [11 ... 18] = { .node = -ENODEV },
};

static void assert_uplinks(struct port port, const struct override *override, const char *expected)
{
	static const struct network network = { { items, ARRAY_SIZE(items) }, states, 10 };
	static const struct config config;
	struct uplinks found = uplinks_find(&network, &config, override, &port);
	char text[256] = "";

	for (int i = 0; i < found.count; i++)
		sprintf(text + strlen(text), "%s:%d:%.2f ", found.items[i].name,
			found.items[i].node, found.items[i].share);
	ck_assert_str_eq(text, expected);
}

START_TEST(uplinks)
{
	assert_uplinks((struct port){ .link = "bridged" }, NULL, "eth0:0:0.75 eth1:1:0.25 ");
	assert_uplinks((struct port){ .link = "tap100i0" }, NULL, "eth0:0:0.75 eth1:1:0.25 ");
	assert_uplinks((struct port){ .source = "br0" }, NULL, "eth0:0:0.75 eth1:1:0.25 ");
	assert_uplinks((struct port){ .link = "macvtap0" }, NULL, "eth1:1:1.00 ");
	assert_uplinks((struct port){ .link = "switched" }, NULL, "eth3:3:1.00 ");
	assert_uplinks((struct port){ .link = "natted" }, NULL, "eth3:3:1.00 ");
	assert_uplinks((struct port){ .link = "natted", .uplinks = { "eth0" }, .uplink_count = 1 },
		       NULL, "eth0:0:1.00 ");
	assert_uplinks((struct port){ .link = "natted", .isolated = true }, NULL, "");
	assert_uplinks((struct port){ .link = "loop", .isolated = true }, NULL, "");
	assert_uplinks((struct port){ .link = "" }, NULL, "");
	assert_uplinks((struct port){ .pci = "0000:81:10.2", .pf = "eth4", .pci_node = 1 }, NULL,
		       "eth4:1:1.00 ");
	assert_uplinks((struct port){ .link = "bridged" },
		       &(struct override){ .nic = "eth3", .node = CONFIG_NO_NODE }, "eth3:3:1.00 ");
}
END_TEST

static virConnectPtr stale;

typeof(virNetworkLookupByName) __wrap_virNetworkLookupByName, __real_virNetworkLookupByName;

virNetworkPtr __wrap_virNetworkLookupByName(virConnectPtr connection, const char *name)
{
	return __real_virNetworkLookupByName(connection == stale ? NULL : connection, name);
}

START_TEST(a_network_is_found_after_its_daemon_has_restarted)
{
	struct port port = { .network = "default" };

	stale = domain_connect("test:///default", &error);
	uplink_resolve(stale, root, &(struct definition){ .ports = &port, .port_count = 1 });
	ck_assert_str_eq(port.source, "virbr0");
	ck_assert_int_eq(virConnectClose(stale), 0);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("observe");
	TCase *tests = tcase_create("observe");

	tcase_set_timeout(tests, 120);
	tcase_add_test(tests, cpu_lists);
	tcase_add_test(tests, resident_pages_and_faults);
	tcase_add_loop_test(tests, only_a_hard_policy_on_guest_memory_is_a_limit, 0,
			    ARRAY_SIZE(policies));
	tcase_add_test(tests, node_load_counts_cache_huge_pages_and_usable_cpus);
	tcase_add_test(tests, a_vf_leads_to_its_pf);
	tcase_add_test(tests, command_lines);
	tcase_add_test(tests, guest_memory_is_told_from_the_rest);
	tcase_add_test(tests, uplinks);
	tcase_add_test(tests, a_network_is_found_after_its_daemon_has_restarted);
	suite_add_tcase(suite, tests);
	return suite;
}
