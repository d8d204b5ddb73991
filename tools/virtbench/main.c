// SPDX-License-Identifier: BSD-2-Clause
#include "measure/interrupt.h"
#include "guest/lease.h"
#include "report/output.h"
#include "measure/run.h"
#include "common/config/cli.h"
#include "common/log.h"

static int measure(const struct options *options, enum run_kind kind, const char *name)
{
	CLEANUP(results_free) struct results *results = results_new(kind);
	struct settings settings;
	struct error error;

	if (settings_parse(options, kind, &settings, &error) < 0)
		return cli_misuse("%s", error.text);
	if ((results ? output_check(options, &error) : error_no_memory(&error)) < 0)
		return log_failure(&error);
	interrupt_catch();

	int status = run_measure(&settings, name, results) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;

	if (results_have_samples(results) && output_results(options, results, &error) < 0)
		status = log_failure(&error);
	return *results->failure.text ? log_failure(&results->failure) : status;
}

static int run_command(void *context, char **arguments)
{
	const struct options *options = context;

	if (options->host_only == !!arguments[0])
		return cli_misuse("run takes either DOMAIN or --host-only");
	return measure(options, options->host_only ? RUN_HOST_ONLY : RUN_PROBES, arguments[0]);
}

static int matrix_command(void *context, char **arguments)
{
	return measure(context, RUN_MATRIX, arguments[0]);
}

static int compare_command(void *context, char **arguments)
{
	struct comparison comparison;
	struct error error;
	CLEANUP(results_free) struct results *a = results_load(arguments[0], &error);
	CLEANUP(results_free) struct results *b = a ? results_load(arguments[1], &error) : NULL;

	if (!b || output_check(context, &error) < 0 || compare(a, b, &comparison, &error) < 0 ||
	    output_comparison(context, &comparison, &error) < 0)
		return log_failure(&error);
	return EXIT_SUCCESS;
}

static int restore_command(void *context, char **arguments)
{
	const struct options *options = context;
	struct error error;
	CLEANUP(vm_free) struct vm *vm = vm_open(options->connect, arguments[0], &error);

	interrupt_catch();

	int result = vm ? lease_recover(vm, &error) : -ENOENT;

	if (result < 0)
		return log_failure(&error);
	if (result == 0)
		log_info("nothing to restore: no run left its mark on %s", vm->name);
	return EXIT_SUCCESS;
}

#define MEASURING \
	"quick seconds repeats remote host-address port connect ssh ssh-config timeout json output html"

static const struct cli_command commands[] = {
	{ "run", "[DOMAIN]", 0, 1, MEASURING " host-only only host-disk guest-disk",
	  "run the same probes on the host and in the guest, and report guest over host",
	  run_command },
	{ "matrix", "DOMAIN", 1, 1, MEASURING " cpus",
	  "try pinnings while host and guest both send, and print the best as virsh commands",
	  matrix_command },
	{ "compare", "A.json B.json", 2, 2, "json html",
	  "show what changed between two reports beyond noise", compare_command },
	{ "restore", "DOMAIN", 1, 1, "connect",
	  "put back the pinning that a killed run left changed", restore_command },
	{ 0 },
};

#define OPTION(name, letter, value, field, help) \
	{ name, letter, value, help, offsetof(struct options, field), false }

static const struct cli_option option_table[] = {
	OPTION("host-only", 0, NULL, host_only, "need no guest: measure the host against itself"),
	OPTION("quick", 0, NULL, quick, "3 rounds of 1 s samples, not 6 rounds of 3 s"),
	OPTION("seconds", 0, "N", seconds, "the length of a sample, 1 to 60"),
	OPTION("repeats", 0, "N", repeats, "the number of rounds, up to 100"),
	OPTION("only", 0, "PROBES", only, "probes or groups (cpu, ram, disk, network), by commas"),
	OPTION("cpus", 0, "LIST", cpus, "the host CPUs that the matrix may use, such as 2-5"),
	OPTION("remote", 0, "HOST[:PORT]", remote, "iperf3 servers at PORT (5201) and PORT+1"),
	OPTION("host-address", 0, "IP", host_address,
	       "where the guest reaches the host (its bridge)"),
	OPTION("port", 0, "PORT", port, "listen at PORT (5301) and PORT+1 during a sample"),
	OPTION("host-disk", 0, "PATH", host_disk, "what the host reads (the guest's first image)"),
	OPTION("guest-disk", 0, "PATH", guest_disk, "what the guest reads (its first disk)"),
	OPTION("connect", 'c', "URI", connect, "the libvirt connection, as for virsh"),
	OPTION("ssh", 0, "[USER@]HOST", ssh, "reach the guest by SSH, not by the guest agent"),
	OPTION("ssh-config", 0, "FILE", ssh_config, "the configuration file for ssh"),
	OPTION("timeout", 0, "N", timeout, "the seconds that a side may be silent (30)"),
	OPTION("json", 0, NULL, json, "print JSON, not a table"),
	OPTION("output", 'o', "FILE", output, "also save the JSON, after every sample"),
	OPTION("html", 0, "FILE", html, "also write a report with charts"),
	{ 0 },
};

int main(int argc, char **argv)
{
	static const struct cli cli = {
		.program = "virtbench",
		.summary = "what a guest costs on this host, and which pinning is best",
		.commands = commands,
		.options = option_table,
	};
	struct options options = { 0 };

	return cli_main(&cli, &options, argc, argv);
}
