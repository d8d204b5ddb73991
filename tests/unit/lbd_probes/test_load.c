// SPDX-License-Identifier: BSD-2-Clause
/* Load probes against agents on loopback: fake ones in numbers, and snmpd for v3. */
#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check_main.h"
#include "fake_agent.h"
#include "observe/snmp/probe.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static struct load *load;
static int changes;

static void count_change(void *count)
{
	++*(int *)count;
}

static void setup(void)
{
	loop_setup();
	loop_limit_descriptors(4096);
	changes = 0;
	load = load_new(base, count_change, &changes);
	ck_assert_ptr_nonnull(load);
}

static void teardown(void)
{
	load_free(load);
	loop_teardown();
}

static struct load_probe *follow(const struct endpoint *agent, struct load_options options,
				 const struct load_probe *earlier)
{
	struct error error;

	options.port = agent->port;
	options.interval_ns = options.interval_ns ?: 10 * NS_PER_MS;
	ck_assert_int_eq(load_options_finish(&options, &error), 0);

	struct load_probe *probe = load_probe_get(load, &agent->address, &options, earlier);

	ck_assert_ptr_nonnull(probe);
	return probe;
}

static const struct load_status *await_fresh(const struct load_probe *probe)
{
	RUN_UNTIL(load_probe_status(probe)->state == LOAD_FRESH);
	return load_probe_status(probe);
}

START_TEST(reads_either_source_and_ignores_stray_datagrams)
{
	struct fake_agent agent = {
		.cores = 200, .busy_percent = 25, .only_processors = _i, .noisy = true
	};

	fake_agent_start(&agent, 1);

	struct load_probe *probe = follow(&agent.address, (struct load_options){ 0 }, NULL);
	const struct load_status *status = await_fresh(probe);

	ck_assert_int_eq(status->source, _i ? LOAD_SOURCE_PROCESSORS : LOAD_SOURCE_COUNTERS);
	ck_assert_uint_eq(status->cores, 200);
	ck_assert_double_eq(status->free_cores, 150);
	load_probe_put(probe);
	fake_agent_stop(&agent);
}
END_TEST

START_TEST(probes_share_an_agent_and_keep_its_value_under_new_options)
{
	struct fake_agent agent = { .cores = 4, .busy_percent = 50 };

	fake_agent_start(&agent, 1);

	struct load_options other = { .interval_ns = 20 * NS_PER_MS };
	struct load_probe *first = follow(&agent.address, (struct load_options){ 0 }, NULL);
	struct load_probe *second = follow(&agent.address, (struct load_options){ 0 }, NULL);

	ck_assert_ptr_eq(await_fresh(first), load_probe_status(second));
	ck_assert_int_eq(changes, 1);

	load_probe_put(second);
	second = follow(&agent.address, other, first);
	ck_assert_ptr_ne(load_probe_status(first), load_probe_status(second));
	ck_assert_double_eq(load_probe_status(second)->free_cores, 2);
	load_probe_put(first);

	fake_agent_stop(&agent);
	RUN_UNTIL(load_probe_status(second)->state == LOAD_SILENT);
	ck_assert(strstr(load_probe_status(second)->reason, "no agent listens"));
	load_probe_put(second);
}
END_TEST

/* The silent ones are asked by v3, so their discovery hangs. The polls' descriptors pass 1023. */
START_TEST(a_thousand_agents_with_a_tenth_silent)
{
	enum {
		AGENTS = 1100
	};
	static struct fake_agent agents[AGENTS];
	static struct load_probe *probes[AGENTS];
	struct load_options v2c = { .interval_ns = 500 * NS_PER_MS };
	struct load_options v3 = { .interval_ns = 500 * NS_PER_MS,
				   .user = "lbd",
				   .auth_passphrase = "12345678" };

	for (int i = 0; i < AGENTS; i++) {
		agents[i] = (struct fake_agent){ .cores = 1 + i,
						 .busy_percent = 50,
						 .mute = i % 10 == 0 };
		fake_agent_start(&agents[i], 1 + i);
		probes[i] = follow(&agents[i].address, agents[i].mute ? v3 : v2c, NULL);
	}
	for (int i = 0; i < AGENTS; i++) {
		const struct load_status *status = load_probe_status(probes[i]);

		if (agents[i].mute) {
			RUN_UNTIL(status->failures);
			ck_assert_str_eq(status->reason,
					 "no answer: the agent is down or filtered");
		} else {
			ck_assert_double_eq(await_fresh(probes[i])->free_cores, (1 + i) / 2.0);
		}
	}
	for (int i = 0; i < AGENTS; i++) {
		load_probe_put(probes[i]);
		fake_agent_stop(&agents[i]);
	}
}
END_TEST

struct snmpd {
	pid_t pid;
	struct endpoint address;
	char folder[32];
};

static void snmpd_exec(const char *folder)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setenv("MIBS", "", 1);
	setenv("SNMP_PERSISTENT_DIR", folder, 1);
	if (!chdir(folder))
		execl("/usr/sbin/snmpd", "snmpd", "-f", "-r", "-C", "-c", "agent.conf", "-Lf",
		      "log", "-I", "override,vacm_conf,usmConf", NULL);
	_exit(127);
}

/* All have one engine ID, as the clones of a virtual machine do. */
static struct snmpd snmpd_start(unsigned int number, const char *user)
{
	struct snmpd snmpd = { .address = loop_address(number, 0), .folder = "/tmp/snmpd-XXXXXX" };
	char path[64];

	ck_assert_msg(!access("/usr/sbin/snmpd", X_OK), "snmpd is not installed");
	close(loop_bind(&snmpd.address, SOCK_DGRAM));
	snprintf(path, sizeof(path), "%s/agent.conf", mkdtemp(snmpd.folder));

	FILE *config = fopen(path, "w");

	ck_assert_ptr_nonnull(config);
	fprintf(config,
		"agentaddress udp:127.1.0.%u:%u\nengineID clone\nengineBoots %u\n"
		"createUser lbd %s\nrouser lbd noauth\n"
		"override .1.3.6.1.4.1.2021.11.67.0 integer 8\n"
		"override .1.3.6.1.4.1.2021.10.1.5.1 integer 200\n",
		number, snmpd.address.port, number * 10, user);
	fclose(config);
	snmpd.pid = fork();
	ck_assert_int_ge(snmpd.pid, 0);
	if (!snmpd.pid)
		snmpd_exec(snmpd.folder);
	return snmpd;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
	(void)status;
	(void)type;
	(void)place;
	return remove(path);
}

static void snmpd_stop(const struct snmpd *snmpd)
{
	kill(snmpd->pid, SIGKILL);
	waitpid(snmpd->pid, NULL, 0);
	nftw(snmpd->folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

#define V3(...) { .measure = LOAD_MEASURE_LOADAVG, .user = "lbd", __VA_ARGS__ }
#define AUTH(protocol) .auth = LOAD_AUTH_##protocol, .auth_passphrase = "auth-secret"
#define PRIV(protocol) .priv = LOAD_PRIV_##protocol, .priv_passphrase = "priv-secret"

static const struct {
	const char *user;
	struct load_options options;
} users[] = {
	{ "SHA auth-secret", V3() },
	{ "MD5 auth-secret", V3(AUTH(MD5)) },
	{ "SHA auth-secret AES priv-secret", V3(AUTH(SHA), PRIV(AES)) },
	{ "SHA auth-secret AES-256 priv-secret", V3(AUTH(SHA), PRIV(AES256)) },
	{ "SHA-224 auth-secret AES-192 priv-secret", V3(AUTH(SHA224), PRIV(AES192)) },
	{ "SHA-256 auth-secret AES priv-secret", V3(AUTH(SHA256), PRIV(AES)) },
	{ "SHA-384 auth-secret AES priv-secret", V3(AUTH(SHA384), PRIV(AES)) },
	{ "SHA-512 auth-secret AES-256 priv-secret", V3(AUTH(SHA512), PRIV(AES256)) },
};

START_TEST(v3_speaks_every_protocol_to_agents_with_one_engine_id)
{
	struct snmpd agents[COUNT(users)];
	struct load_probe *probes[COUNT(users)];

	for (int i = 0; i < COUNT(users); i++) {
		agents[i] = snmpd_start(1 + i, users[i].user);
		probes[i] = follow(&agents[i].address, users[i].options, NULL);
	}
	for (int i = 0; i < COUNT(users); i++)
		ck_assert_double_eq(await_fresh(probes[i])->free_cores, 6);
	for (int i = 0; i < COUNT(users); i++) {
		load_probe_put(probes[i]);
		snmpd_stop(&agents[i]);
	}
}
END_TEST

static const struct {
	struct load_options options;
	const char *reason;
} mistakes[] = {
	{ { .user = "other" }, "does not know the user" },
	{ V3(.auth_passphrase = "wrong-secret"), "authentication failed" },
	{ V3(AUTH(SHA), .priv_passphrase = "wrong-secret"), "privacy protocol and passphrase" },
	{ { .community = "wrong-secret" }, "the community is wrong" },
	{ { .user = "lbd" }, "exposes no CPU object" },
};

START_TEST(says_what_is_wrong_without_the_secret)
{
	struct snmpd agent = snmpd_start(1, "SHA auth-secret AES priv-secret");
	struct load_probe *probes[COUNT(mistakes)];

	for (int i = 0; i < COUNT(mistakes); i++)
		probes[i] = follow(&agent.address, mistakes[i].options, NULL);
	for (int i = 0; i < COUNT(mistakes); i++) {
		const struct load_status *status = load_probe_status(probes[i]);

		RUN_UNTIL(strstr(status->reason, mistakes[i].reason));
		ck_assert(!strstr(status->reason, "secret"));
		ck_assert_double_eq(status->free_cores, 0);
		load_probe_put(probes[i]);
	}
	snmpd_stop(&agent);
}
END_TEST

static const struct load_options bad_options[] = {
	{ .auth_passphrase = "no user here" },
	{ .user = "lbd", .auth_passphrase = "short" },
	{ .user = "lbd", .priv_passphrase = "no authentication" },
};

START_TEST(refuses_bad_options)
{
	struct load_options options = bad_options[_i];
	struct error error;

	ck_assert_int_eq(load_options_finish(&options, &error), -EINVAL);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("load");
	TCase *tests = tcase_create("loopback");

	tcase_add_checked_fixture(tests, setup, teardown);
	tcase_add_loop_test(tests, reads_either_source_and_ignores_stray_datagrams, 0, 2);
	tcase_add_test(tests, probes_share_an_agent_and_keep_its_value_under_new_options);
	tcase_add_test(tests, a_thousand_agents_with_a_tenth_silent);
	tcase_add_test(tests, v3_speaks_every_protocol_to_agents_with_one_engine_id);
	tcase_add_test(tests, says_what_is_wrong_without_the_secret);
	tcase_add_loop_test(tests, refuses_bad_options, 0, COUNT(bad_options));
	suite_add_tcase(suite, tests);
	return suite;
}
