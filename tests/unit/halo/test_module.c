// SPDX-License-Identifier: BSD-2-Clause
/*
 * The module, through libvnf and through its raw interface. It needs the module loaded, so only
 * tests/guest/halo runs it.
 */
#include "backend_cases.h"
#include "check_main.h"

#include "halo/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEVICE "/dev/" HALO_DEVICE_NAME
#define MODULE "/sys/module/vnf_halo/"
#define NOBODY 65534
#define FAILS(call, code) ck_assert_int_eq((call) < 0 ? errno : 0, code)

static const struct halo_start good_start = {
	{ HALO_ABI_VERSION, TABLE_LAYOUT_VERSION }, 1, 1, {}
};

/* The number after `label` on the first line that starts with it, or -1. */
static long read_number(const char *path, const char *label)
{
	FILE *file = fopen(path, "re");
	long number = -1;
	char line[256];

	while (file && number < 0 && fgets(line, sizeof(line), file))
		if (!strncmp(line, label, strlen(label)))
			number = strtol(line + strlen(label), NULL, 10);
	if (file)
		fclose(file);
	return number;
}

static long pinned_kib(void)
{
	return read_number(MODULE "parameters/pinned_kib", "");
}

/* A number from /proc/PID/status of engine thread 0, or -1 if there is no such thread. */
static long engine_status(const char *label)
{
	long number = -1;
	glob_t found;

	OK(glob("/proc/[0-9]*/status", 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (read_number(found.gl_pathv[i], "Name:\tvnf_halo/") == 0)
			number = read_number(found.gl_pathv[i], label);
	globfree(&found);
	return number;
}

static void expect_nothing_left(void)
{
	EVENTUALLY(read_number(MODULE "refcnt", "") == 0);
	ck_assert_int_eq(pinned_kib(), 0);
	ck_assert_int_eq(engine_status("Pid:"), -1);
}

static int open_device(void)
{
	int fd = open(DEVICE, O_RDWR | O_CLOEXEC);

	ck_assert_int_ge(fd, 0);
	return fd;
}

static void *map(int fd, size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

	ck_assert_ptr_ne(memory, MAP_FAILED);
	return memory;
}

static int attach_raw(int fd, uint32_t table, const void *memory, struct table_shape shape)
{
	struct halo_attach attach = { table, 0, (uintptr_t)memory, (uintptr_t)&shape };

	return ioctl(fd, HALO_ATTACH, &attach);
}

static struct table_shape shape_of(uint64_t buckets, uint32_t key_size, uint32_t value_size)
{
	return (struct table_shape){ { 1, 2 }, 3, buckets, key_size, value_size };
}

START_TEST(start_checks_its_arguments)
{
	struct halo_start start[] = { good_start, good_start, good_start, good_start, good_start };
	int fd = open_device();

	start[0].versions.abi++;
	start[1].versions.layout++;
	start[2].threads = 0;
	start[3].engines = HALO_MAX_ENGINES + 1;
	start[4].cpus[0] = UINT32_MAX;
	for (int i = 0; i < 5; i++)
		FAILS(ioctl(fd, HALO_START, &start[i]), i < 2 ? EPROTO : EINVAL);
	FAILS(ioctl(fd, HALO_START, NULL), EFAULT);
	FAILS(ioctl(fd, HALO_WAKE, 0UL), EINVAL);
	FAILS(attach_raw(fd, 0, map(-1, 4096), shape_of(1, 8, 8)), EPROTO);
	OK(ioctl(fd, HALO_START, &good_start));
	FAILS(ioctl(fd, HALO_START, &good_start), EBUSY);
	FAILS(ioctl(fd, HALO_WAKE, 1UL), EINVAL);
	FAILS(ioctl(fd, _IO(HALO_IOCTL_TYPE, 0)), ENOTTY);
	ck_assert_ptr_eq(mmap(NULL, 2 * sizeof(struct halo_shared), PROT_READ, MAP_SHARED, fd, 0),
			 MAP_FAILED);
	close(fd);
}

START_TEST(attach_checks_its_arguments)
{
	char *page = map(-1, 8192);
	int fd = open_device();

	OK(mprotect(page + 4096, 4096, PROT_NONE));
	OK(ioctl(fd, HALO_START, &good_start));
	FAILS(attach_raw(fd, HALO_MAX_TABLES, page, shape_of(1, 8, 8)), EINVAL);
	FAILS(attach_raw(fd, 0, page + 8, shape_of(1, 8, 8)), EINVAL);
	FAILS(attach_raw(fd, 0, page, shape_of(0, 8, 8)), EINVAL);
	FAILS(attach_raw(fd, 0, page, shape_of(UINT64_MAX, 8, 8)), EINVAL);
	FAILS(attach_raw(fd, 0, page, shape_of(1, TABLE_MAX_KEY_SIZE + 1, 8)), EINVAL);
	FAILS(attach_raw(fd, 0, page, shape_of(1, 8, TABLE_MAX_VALUE_SIZE + 1)), EINVAL);
	FAILS(attach_raw(fd, 0, page, shape_of(32, 8, 8)), EFAULT);
	FAILS(attach_raw(fd, 0, page, shape_of(TABLE_MAX_BUCKETS, 8, 8)), EDQUOT);
	ck_assert_int_eq(pinned_kib(), 0);
	OK(attach_raw(fd, 0, page, shape_of(1, 8, 8)));
	ck_assert_int_eq(pinned_kib(), 4);
	FAILS(attach_raw(fd, 0, page, shape_of(1, 8, 8)), EBUSY);
	FAILS(ioctl(fd, HALO_DETACH, 1UL), ENOENT);
	FAILS(ioctl(fd, HALO_DETACH, ~0UL), EINVAL);
	OK(ioctl(fd, HALO_DETACH, 0UL));
	ck_assert_int_eq(pinned_kib(), 0);
	close(fd);
}

START_TEST(a_user_pins_within_one_limit)
{
	struct vnf_halo *first = test_halo((struct vnf_halo_options){ 0 });
	struct vnf_halo *second = test_halo((struct vnf_halo_options){ 0 });
	struct vnf_table *tables[] = { test_table(25000, 16, 8), test_table(25000, 16, 8) };
	struct vnf_halo_table *attached;
	struct vnf_halo *third;

	OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 1 << 20, 1 << 20 }));
	OK(setresuid(NOBODY, NOBODY, 0));
	test_attach(first, tables[0]);
	ck_assert_int_eq(vnf_halo_attach(second, tables[1], &attached), -EDQUOT);
	vnf_table_destroy(tables[0]);
	test_attach(second, tables[1]);
	ck_assert_int_eq(
		vnf_halo_create(&(struct vnf_halo_options){ sizeof(struct vnf_halo_options),
							    .backend = VNF_HALO_KERNEL },
				&third),
		-EACCES);
	OK(setresuid(0, 0, 0));
	vnf_halo_destroy(first);
	vnf_halo_destroy(second);
	vnf_table_destroy(tables[1]);
}

START_TEST(a_user_gets_only_its_own_cpus)
{
	struct halo_start start = good_start;
	int fd = open_device();
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(1, &cpus);
	OK(sched_setaffinity(0, sizeof(cpus), &cpus));
	OK(seteuid(NOBODY));
	FAILS(ioctl(fd, HALO_START, &start), EPERM);
	start.cpus[0] = 1;
	OK(ioctl(fd, HALO_START, &start));
	OK(seteuid(0));
	ck_assert_int_eq(engine_status("Cpus_allowed:"), 1 << 1);
	close(fd);
}

START_TEST(clients_are_limited)
{
	int fds[16];

	for (int i = 0; i < 16; i++)
		fds[i] = open_device();
	FAILS(open(DEVICE, O_RDWR | O_CLOEXEC), EUSERS);
	for (int i = 0; i < 16; i++)
		close(fds[i]);
}

static bool engine_rests(void)
{
	const char *label = "voluntary_ctxt_switches:";
	long sleeps = engine_status(label);

	usleep(100000);
	return engine_status("State:\tI") == 0 && engine_status(label) == sleeps;
}

START_TEST(an_idle_engine_is_never_woken)
{
	struct vnf_halo *halo = test_halo((struct vnf_halo_options){ .threads = 1 });
	struct vnf_table *table = test_table(8, 1, 0);

	ck_assert_int_eq(vnf_halo_lookup_b(test_attach(halo, table), "k", NULL), -ENOENT);
	EVENTUALLY(engine_rests());
	vnf_halo_destroy(halo);
	vnf_table_destroy(table);
}

static void scribble(void *memory, size_t bytes, uint64_t *random, uint32_t below)
{
	for (uint32_t *word = memory; bytes >= sizeof(*word); bytes -= sizeof(*word))
		*word++ = test_random(random) % below;
}

/* The table is unmapped half-way, and detached at the end, with queries in flight both times. */
START_TEST(garbage_in_shared_memory_harms_only_the_client)
{
	struct table_shape shape = shape_of(5, 200, 1000);
	size_t bytes = table_memory_bytes(&shape);
	int fd = open_device();
	struct halo_shared *shared = map(fd, sizeof(*shared));
	struct halo_port *port = shared->ports;
	void *table = map(-1, bytes);
	uint64_t random = 1;
	uint32_t sent = 0;

	OK(ioctl(fd, HALO_START, &good_start));
	OK(attach_raw(fd, 1, table, shape));
	for (int round = 0; round < 200; round++) {
		uint32_t below = round % 4 ? 2 : UINT32_MAX;

		scribble(shared->locks, sizeof(shared->locks), &random, below);
		for (int i = 0; i < HALO_SCOREBOARD_QUERIES; i++) {
			struct halo_query *query = &port->ring[sent % HALO_RING_QUERIES];

			scribble(query->key, sizeof(query->key), &random, below);
			query->table = test_random(&random) % (i % 2 ? below : 2);
			query->result = test_random(&random) % (i % 3 ? below : 2 * HALO_RESULTS);
			halo_store(&query->sequence, ++sent);
		}
		OK(ioctl(fd, HALO_WAKE, 0UL));
		if (round < 100)
			scribble(table, bytes, &random, below);
		if (round == 100)
			OK(munmap(table, bytes));
		if (round == 196)
			OK(ioctl(fd, HALO_DETACH, 1UL));
		EVENTUALLY((memset(shared->locks, 0, sizeof(shared->locks)),
			    halo_load(&port->retired) == sent));
	}
	scribble(shared, offsetof(struct halo_shared, values), &random, UINT32_MAX);
	OK(ioctl(fd, HALO_WAKE, 0UL));
	OK(munmap(shared, sizeof(*shared)));
	close(fd);
}

/* With `stall`, it dies as a writer that holds up a full scoreboard. */
static void query_for_ever(bool stall, uint64_t *progress)
{
	struct vnf_halo *halo = test_halo((struct vnf_halo_options){ 0 });
	struct vnf_halo_table *attached = test_attach(halo, test_table(100000, 8, 8));
	struct vnf_halo_line *line;

	for (int i = 0; stall && i < HALO_LOCKS; i++)
		halo_add(&halo->shared->locks[i], HALO_LOCK_WRITER);
	OK(vnf_halo_line_create(halo, &line));
	for (uint64_t key = 0;; key++) {
		vnf_halo_lookup_nb(attached, &key, line, key % VNF_HALO_LINE_SLOTS);
		halo_store(progress,
			   stall ? test_info(halo).query_retries : test_info(halo).queries);
	}
}

START_TEST(a_client_killed_mid_query_leaves_nothing)
{
	uint64_t *progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t client = fork();

	ck_assert_int_ge(client, 0);
	if (!client)
		query_for_ever(_i % 2, progress);
	EVENTUALLY(halo_load(progress) > 20);
	ck_assert_int_gt(pinned_kib(), 100000 * 16 / 1024);
	OK(kill(client, SIGKILL));
	ck_assert_int_eq(waitpid(client, NULL, 0), client);
}

START_TEST(unloading_is_refused_while_open_or_mapped)
{
	struct vnf_halo *halo = test_halo((struct vnf_halo_options){ 0 });
	struct vnf_table *table = test_table(8, 1, 0);
	struct vnf_halo_table *attached = test_attach(halo, table);

	FAILS(syscall(SYS_delete_module, "vnf_halo", O_NONBLOCK), EAGAIN);
	ck_assert_int_eq(vnf_halo_lookup_b(attached, "k", NULL), -ENOENT);
	vnf_halo_destroy(halo);
	vnf_table_destroy(table);

	int fd = open_device();
	void *shared = map(fd, 4096);

	close(fd);
	FAILS(syscall(SYS_delete_module, "vnf_halo", O_NONBLOCK), EAGAIN);
	OK(munmap(shared, 4096));
}

Suite *test_suite(void)
{
	Suite *suite = suite_create("halo in the kernel");
	TCase *cases = tcase_create("module");

	test_backend = VNF_HALO_KERNEL;
	test_rounds = 2;
	tcase_add_checked_fixture(cases, NULL, expect_nothing_left);
	tcase_add_test(cases, start_checks_its_arguments);
	tcase_add_test(cases, attach_checks_its_arguments);
	tcase_add_test(cases, a_user_pins_within_one_limit);
	tcase_add_test(cases, a_user_gets_only_its_own_cpus);
	tcase_add_test(cases, clients_are_limited);
	tcase_add_test(cases, an_idle_engine_is_never_woken);
	tcase_add_test(cases, garbage_in_shared_memory_harms_only_the_client);
	tcase_add_loop_test(cases, a_client_killed_mid_query_leaves_nothing, 0, 4);
	tcase_add_test(cases, unloading_is_refused_while_open_or_mapped);
	suite_add_tcase(suite, cases);
	suite_add_tcase(suite, instruction_cases());
	suite_add_tcase(suite, property_cases());
	return suite;
}
