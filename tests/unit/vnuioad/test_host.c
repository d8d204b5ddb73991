// SPDX-License-Identifier: BSD-2-Clause
/* Cores, sockets, ranges and ZFS's cache on a made-up machine, and the waits of a real process. */
#include "check_main.h"
#include "observe/cpu_usage.h"
#include "observe/domain_info.h"

#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define GIB 0x1p30
#define CPU "sys/devices/system/cpu/cpu%d/"
#define NODE "sys/devices/system/node/node%d/"

static char root[32];
static struct host host;
static struct load load;
static struct snapshot snapshot;

PRINTF(2, 3) static void put(const char *text, const char *format, ...)
{
	char path[256];
	int length = snprintf(path, sizeof(path), "%s/", root);
	va_list args;

	va_start(args, format);
	vsnprintf(path + length, sizeof(path) - length, format, args);
	va_end(args);
	for (char *slash = path + length; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}

	CLEANUP(fclose) FILE *file = fopen(path, "we");

	ck_assert_ptr_nonnull(file);
	fputs(text, file);
}

/* Four nodes of two cores with two threads each. Nodes 0-2 are a socket, and 0-1 share an L3. */
static void set_up(void)
{
	struct error error;
	char text[256];

	ck_assert_ptr_nonnull(mkdtemp(strcpy(root, "/tmp/vnuioad-XXXXXX")));
	put("0-15", "sys/devices/system/cpu/online");
	for (int cpu = 0; cpu < 16; cpu++) {
		snprintf(text, sizeof(text), "%d-%d", cpu & ~1, cpu | 1);
		put(text, CPU "topology/thread_siblings_list", cpu);
		put("1", CPU "cache/index0/level", cpu);
		put(text, CPU "cache/index0/shared_cpu_list", cpu);
		put("3", CPU "cache/index1/level", cpu);
		put(cpu < 8    ? "0-7"
		    : cpu < 12 ? "8-11"
			       : "12-15",
		    CPU "cache/index1/shared_cpu_list", cpu);
		put(cpu < 12 ? "0-11" : "12-15", CPU "topology/core_siblings_list", cpu);
	}
	for (int node = 0; node < 4; node++) {
		snprintf(text, sizeof(text), "%d-%d", 4 * node, 4 * node + 3);
		put(text, NODE "cpulist", node);
		/* Each node uses 8 GiB, of which programs have 2, 6, 8 and 8. */
		snprintf(text, sizeof(text),
			 "Node MemTotal: %d kB\nNode MemFree: %d kB\nNode Active(anon): %d kB\n",
			 10 << 20, 2 << 20, MIN(2 + 4 * node, 8) << 20);
		put(text, NODE "meminfo", node);
	}
	host = (struct host){ root, .topology = topology_read(root, &error) };
	ck_assert_msg(host.topology, "%s", error.text);
	host_configure(&host, &(struct config){});
}

static int remove_one(const char *path, UNUSED const struct stat *status, UNUSED int type,
		      UNUSED struct FTW *walk)
{
	return remove(path);
}

static void tear_down(void)
{
	free((void *)host.topology);
	nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

START_TEST(cores_sockets_and_caches)
{
	cpuset_remove(&host.usable, 4);
	cpuset_remove(&host.usable, 5);
	load_sample(&load, &host, &snapshot);
	ck_assert_uint_eq(snapshot.nodes[0].cpus, 4);
	ck_assert_uint_eq(snapshot.nodes[0].cores, 2);
	ck_assert_uint_eq(snapshot.nodes[1].cores, 1);
	ck_assert_uint_eq(snapshot.nodes[1].pinned_cores, 1);
	ck_assert_uint_eq(snapshot.nodes[1].socket, 0x7);
	ck_assert_uint_eq(snapshot.nodes[1].cache, 0x3);
	ck_assert_uint_eq(snapshot.nodes[3].socket, 0x8);
}
END_TEST

START_TEST(masks)
{
	struct guest_state guest = { 0 };
	struct error error;
	struct cpuset mask;

	cpuset_parse("4-7", &mask, &error);
	ck_assert(!host_is_range(&host, &mask));
	cpuset_parse("2-7", &mask, &error);
	ck_assert(host_is_range(&host, &mask));
	host_set_range(&host, &mask, &guest);
	ck_assert(guest.ranged);
	for (int node = 0; node < 4; node++)
		ck_assert_uint_eq(guest.range_cores[node], node < 2 ? node + 1 : 0);
	host_set_range(&host, &host.topology->online, &guest);
	ck_assert(!guest.ranged);
}
END_TEST

START_TEST(the_arc_above_its_minimum_is_reclaimable)
{
	load_sample(&load, &host, &snapshot);
	ck_assert_double_eq(snapshot.nodes[0].used_bytes[0], 8 * GIB);
	put("9 1 0x01 147 39984 1 2\nname                            type data\n"
	    "c                               4    8589934592\n"
	    "c_min                           4    1073741824\n"
	    "data_size                       4    7\n"
	    "size                            4    5368709120\n",
	    "proc/spl/kstat/zfs/arcstats");
	load_sample(&load, &host, &snapshot);
	ck_assert_double_eq(snapshot.nodes[0].used_bytes[0], 5 * GIB);
	ck_assert_double_eq(snapshot.nodes[1].used_bytes[0], 7 * GIB);
	ck_assert_double_eq(snapshot.nodes[2].used_bytes[0], 8 * GIB);
}
END_TEST

START_TEST(a_process_that_shares_its_cpu_is_seen_to_wait)
{
	struct guest_state guest = { 0 };
	struct cpuset cpu = { 0 };

	cpuset_add(&cpu, sched_getcpu());
	ck_assert_int_eq(thread_set_cpus(0, &cpu), 0);

	pid_t parent = getpid(), child = fork();

	if (child == 0) {
		while (getppid() == parent)
			;
		_exit(0);
	}
	ck_assert_int_gt(child, 0);

	struct threads threads = { &(struct thread){ child, THREAD_VCPU, 0 }, 1 };
	CLEANUP(free) struct cpu_usage *usage = cpu_usage_new(child, &threads);

	while (guest.latest_waiting <= 0)
		cpu_use_apply(cpu_usage_read(usage, &host), &host, 0.01, 1, &guest);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	ck_assert_double_eq(guest.waiting_cores, guest.latest_waiting);
}
END_TEST

/* We gave this thread two CPUs, and it now has one: by its cgroup, or else by someone's taskset. */
START_TEST(a_mask_that_its_cgroup_has_cut_is_still_ours)
{
	struct thread thread = { .tid = gettid(), .role = THREAD_EMULATOR };
	CLEANUP(domain_info_free) struct domain_info *info = calloc(1, sizeof(*info));
	struct cpuset one = { 0 }, two;
	int cpu = sched_getcpu();

	cpuset_add(&one, cpu);
	two = one;
	cpuset_add(&two, cpu + 1);
	cpuset_or(&host.shared, &two);
	ck_assert_int_eq(thread_set_cpus(thread.tid, &one), 0);
	ck_assert_int_eq(pinning_set(&info->definition.pinning, PIN_EMULATOR, 0, &host.shared), 0);
	info->journal.present = true;
	ck_assert_int_eq(affinity_journal_add_applied(&info->journal, &two), 0);
	ck_assert_int_eq(affinity_journal_add_original(&info->journal, thread.tid, &host.shared),
			 0);
	put("/qemu.slice", "proc/%d/cpuset", thread.tid);
	put(cpuset_text(_i ? &one : &two).text, "sys/fs/cgroup/qemu.slice/cpuset.cpus.effective");
	ck_assert_int_eq(
		thread_masks_read(&host, info, &(struct threads){ &thread, 1 }, &info->masks), 0);
	ck_assert_int_eq(info->masks.items->ours, _i);
	ck_assert(cpuset_equal(&info->masks.items->original, _i ? &host.shared : &one));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("host");
	TCase *tests = tcase_create("host");

	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_set_timeout(tests, 60);
	tcase_add_test(tests, cores_sockets_and_caches);
	tcase_add_test(tests, masks);
	tcase_add_test(tests, the_arc_above_its_minimum_is_reclaimable);
	tcase_add_test(tests, a_process_that_shares_its_cpu_is_seen_to_wait);
	tcase_add_loop_test(tests, a_mask_that_its_cgroup_has_cut_is_still_ours, 0, 2);
	suite_add_tcase(suite, tests);
	return suite;
}
