// SPDX-License-Identifier: BSD-2-Clause
#include "measure/interrupt.h"
#include "guest/lease.h"
#include "report/output.h"
#include "measure/run.h"
#include "common/config/cli.h"
#include "common/log.h"

static int measure(const struct options *options, enum run_kind kind, const char *name)
{
	CLEAR(results_clear) struct results results = results_new(kind);
	struct settings settings;
	struct error error;

	if (settings_parse(options, kind, &settings, &error) < 0)
		return cli_misuse("%s", error.text);
	if (output_check(options, &error) < 0)
		return log_failure(&error);
	interrupt_catch();

	int status = run_measure(&settings, name, &results) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	CLEAR(report_clear) struct report report = report_of_results(&results);

	if (results_have_samples(&results) && output_report(options, &report, &error) < 0)
		status = log_failure(&error);
	return *results.failure.text ? log_failure(&results.failure) : status;
}

static int run_command(struct options *options, char **arguments)
{
	if (options->host_only == !!arguments[0])
		return cli_misuse("run takes either DOMAIN or --host-only");
	return measure(options, options->host_only ? RUN_HOST_ONLY : RUN_PROBES, arguments[0]);
}

static int matrix_command(struct options *options, char **arguments)
{
	return measure(options, RUN_MATRIX, arguments[0]);
}

static int compare_command(struct options *options, char **arguments)
{
	struct comparison comparison;
	struct error error;
	CLEAR(results_clear)
	struct results a = results_new(RUN_PROBES), b = results_new(RUN_PROBES);

	if (results_load(arguments[0], &a, &error) < 0 ||
	    results_load(arguments[1], &b, &error) < 0 || output_check(options, &error) < 0 ||
	    compare(&a, &b, &comparison, &error) < 0)
		return log_failure(&error);

	CLEAR(report_clear) struct report report = report_of_comparison(&comparison);

	return output_report(options, &report, &error) < 0 ? log_failure(&error) : EXIT_SUCCESS;
}

static int restore_command(struct options *options, char **arguments)
{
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

static const struct cli_option option_table[] = {
	{ "host-only", 0, NULL, "need no guest: measure the host against itself",
	  CLI_FIELD(host_only) },
	{ "quick", 0, NULL, "3 rounds of 1 s samples, not 6 rounds of 3 s", CLI_FIELD(quick) },
	{ "seconds", 0, "N", "the length of a sample, 1 to 60", CLI_FIELD(seconds) },
	{ "repeats", 0, "N", "the number of rounds, up to 100", CLI_FIELD(repeats) },
	{ "only", 0, "PROBES", "probes or groups (cpu, ram, disk, network), by commas",
	  CLI_FIELD(only) },
	{ "cpus", 0, "LIST", "the host CPUs that the matrix may use, such as 2-5",
	  CLI_FIELD(cpus) },
	{ "remote", 0, "HOST[:PORT]", "iperf3 servers at PORT (5201) and PORT+1",
	  CLI_FIELD(remote) },
	{ "host-address", 0, "IP", "where the guest reaches the host (its bridge)",
	  CLI_FIELD(host_address) },
	{ "port", 0, "PORT", "listen at PORT (5301) and PORT+1 during a sample", CLI_FIELD(port) },
	{ "host-disk", 0, "PATH", "what the host reads (the guest's first image)",
	  CLI_FIELD(host_disk) },
	{ "guest-disk", 0, "PATH", "what the guest reads (its first disk)", CLI_FIELD(guest_disk) },
	{ "connect", 'c', "URI", "the libvirt connection, as for virsh", CLI_FIELD(connect) },
	{ "ssh", 0, "[USER@]HOST", "reach the guest by SSH, not by the guest agent",
	  CLI_FIELD(ssh) },
	{ "ssh-config", 0, "FILE", "the configuration file for ssh", CLI_FIELD(ssh_config) },
	{ "timeout", 0, "N", "the seconds that a side may be silent (30)", CLI_FIELD(timeout) },
	{ "json", 0, NULL, "print JSON, not a table", CLI_FIELD(json) },
	{ "output", 'o', "FILE", "also save the JSON, after every sample", CLI_FIELD(output) },
	{ "html", 0, "FILE", "also write a report with charts", CLI_FIELD(html) },
	{ 0 },
};

int main(int argc, char **argv)
{
	static const struct cli cli = {
		"virtbench", "what a guest costs on this host, and which pinning is best", commands,
		option_table
	};

	return cli_main(&cli, &(struct options){}, argc, argv);
}
