// SPDX-License-Identifier: BSD-2-Clause
#include "options.h"

#define AT(field) .offset = offsetof(struct options, field)

static const struct cli_command commands[] = {
	{ .name = "lookup",
	  .options = "entries fill key-size simd seed rounds quick json",
	  .help = "time the flow table over a range of sizes and fills",
	  .run = lookup_run },
	{ .name = "classify",
	  .options = "tuples rules trace print-matches cache simd seed rounds quick json",
	  .help = "time the classifier on made-up tuples or on ClassBench files",
	  .run = classify_run },
	{ .name = "model",
	  .options = "rules trace capture only set parameters plots quick json",
	  .help = "predict what HALO hardware would gain, with a cycle model",
	  .run = model_run },
	{ 0 },
};

static const struct cli_option option_table[] = {
	{ "entries", 0, "N,...", "table capacities (default: 2^3 to 2^24)", AT(entries) },
	{ "fill", 0, "PERCENT,...", "how full each table is (default: 25,50,75,90)", AT(fill) },
	{ "key-size", 0, "BYTES", "8 to 256 (default: 16)", AT(key_size) },
	{ "tuples", 0, "N,...", "tuples of 1,024 rules (default: 5,10,15,20)", AT(tuples) },
	{ "rules", 0, "FILE", "a ClassBench rule file", AT(rules) },
	{ "trace", 0, "FILE", "a ClassBench trace (default: made up from the rules)", AT(trace) },
	{ "print-matches", 0, NULL, "print each header's first matching line, from 0, or -1",
	  AT(print_matches) },
	{ "cache", 0, "ENTRIES", "size of the exact-match cache (default: 8192)", AT(cache) },
	{ "simd", 0, "auto|portable|avx2|avx512", "the code path (default: auto)", AT(simd) },
	{ "seed", 0, "N", "seeds the hashes and the made-up rules (default: 1)", AT(seed) },
	{ "rounds", 0, "N", "report the median of this many rounds (default: 5)", AT(rounds) },
	{ "capture", 0, "FILE", "model the packets of a pcap or pcapng file", AT(capture) },
	{ "only", 0, "NAME,...", "run just these of the model's experiments", AT(only) },
	{ "set", 0, "NAME=VALUE", "change a parameter of the model; repeatable", AT(set),
	  .repeats = true },
	{ "parameters", 0, NULL, "list the model's parameters, and stop", AT(parameters) },
	{ "plots", 0, "FOLDER", "write the model's results there as SVG", AT(plots) },
	{ "quick", 0, NULL, "a short run, with rough figures", AT(quick) },
	{ "json", 0, NULL, "print JSON", AT(json) },
	{ 0 },
};

int main(int argc, char **argv)
{
	static const struct cli cli = {
		.program = "halobench",
		.summary = "measures flow lookup and packet classification, and models HALO",
		.commands = commands,
		.options = option_table,
	};
	struct options options = { 0 };

	return cli_main(&cli, &options, argc, argv);
}
