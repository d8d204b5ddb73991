// SPDX-License-Identifier: BSD-2-Clause
#include "measure/probes.h"

#include "common/text.h"

#include <math.h>
#include <string.h>

#define TEXT(number) #number
#define EXPANDED(number) TEXT(number)

/* In version 3 of fio's terse format, the fields between "3;fio-" and the KiB read a second. */
#define FIO_SKIPPED_FIELDS 5

/*
 * sysbench has no test of floating point or of streaming, but it does carry LuaJIT, which compiles
 * these loops to machine code. step() does a piece of work and returns its size.
 */
#define LUA_PROBE(program)                                                      \
	"exec sysbench - <<END\n"                                               \
	"local ffi = require('ffi')\n"                                          \
	"ffi.cdef('int clock_gettime(int, long *);')\n"                         \
	"local time = ffi.new('long[2]')\n"                                     \
	"local function now()\n"                                                \
	"  ffi.C.clock_gettime(1, time)\n"                                      \
	"  return tonumber(time[0]) + tonumber(time[1]) / 1e9\n"                \
	"end\n"                                                                 \
	"local function array(n)\n"                                             \
	"  local a = ffi.new('double[?]', n)\n"                                 \
	"  for i = 0, n - 1 do a[i] = 1 + i / n end\n"                          \
	"  return a\n"                                                          \
	"end\n" program "step()\n"                                              \
	"local start, work = now(), 0\n"                                        \
	"repeat work = work + step() until now() - start >= $seconds\n"         \
	"print(string.format('work per second: %f', work / (now() - start)))\n" \
	"END\n"

/* The matrices fit in the first levels of cache. */
#define MATRIX_PRODUCT                                                          \
	"local n = 48\n"                                                        \
	"local a, b, c = array(n * n), array(n * n), array(n * n)\n"            \
	"local function step()\n"                                               \
	"  for i = 0, n - 1 do for j = 0, n - 1 do\n"                           \
	"    local sum = 0\n"                                                   \
	"    for k = 0, n - 1 do sum = sum + a[i * n + k] * b[j * n + k] end\n" \
	"    c[i * n + j] = sum\n"                                              \
	"  end end\n"                                                           \
	"  return 2 * n ^ 3\n"                                                  \
	"end\n"

#define TRIAD                                                \
	"local n = 2 ^ 23\n"                                 \
	"local a, b, c = array(n), array(n), array(n)\n"     \
	"local function step()\n"                            \
	"  for i = 0, n - 1 do a[i] = b[i] + 3 * c[i] end\n" \
	"  return 3 * 8 * n\n"                               \
	"end\n"

/* fio gives ':' and '$' in a file's name a meaning, so it gets the disk already open to read. */
#define FIO_READ(options)                                                             \
	"exec fio --readonly --minimal --terse-version=3 --name=virtbench --rw=read " \
	"--ioengine=psync --bs=1m --allow_file_create=0 --filename=/proc/self/fd/9 "  \
	"--runtime=\"$seconds\" " options " 9<\"$disk\""

const char *const tool_names[TOOL_COUNT] = { "sysbench", "fio", "iperf3" };

const struct probe probes[PROBE_COUNT] = {
	{ "integer", "cpu", "Integer", "events/s", TOOL_SYSBENCH,
	  .script = "exec sysbench cpu --threads=1 --time=\"$seconds\" run",
	  .label = "events per second:", .scale = 1 },
	{ "float", "cpu", "Floating point", "flop/s", TOOL_SYSBENCH,
	  .script = LUA_PROBE(MATRIX_PRODUCT), .label = "work per second:", .scale = 1 },
	{ "memory", "ram", "Memory, random writes", "B/s", TOOL_SYSBENCH,
	  .script = "exec sysbench memory --threads=1 --time=\"$seconds\" "
		    "--memory-access-mode=rnd --memory-block-size=64M --memory-total-size=0 run",
	  .label = "MiB transferred (", .scale = 1 << 20, .memory_mib = 64 },
	{ "stream", "ram", "Stream triad", "B/s", TOOL_SYSBENCH, .script = LUA_PROBE(TRIAD),
	  .label = "work per second:", .scale = 1, .memory_mib = 192 },
	{ "disk-cached", "disk", "Disk, cached reads", "B/s", TOOL_FIO,
	  .script = FIO_READ("--time_based --pre_read=1 --invalidate=0 "
			     "--size=" EXPANDED(CACHED_READ_MIB) "m"),
	  .label = "3;fio-", .scale = 1024, .memory_mib = CACHED_READ_MIB },
	{ "disk-buffered", "disk", "Disk, buffered reads", "B/s", TOOL_FIO,
	  .script = FIO_READ("--invalidate=1"), .label = "3;fio-", .scale = 1024, .cold = true },
	{ "net-localhost", "network", "TCP to localhost", "bit/s", TOOL_IPERF3,
	  .destination = DESTINATION_LOCALHOST },
	{ "net-localhost-both", "network", "TCP to localhost, both at once", "bit/s", TOOL_IPERF3,
	  .destination = DESTINATION_LOCALHOST, .together = true },
	{ "net-host", "network", "TCP to the host", "bit/s", TOOL_IPERF3,
	  .destination = DESTINATION_HOST },
	{ "net-host-both", "network", "TCP to the host, both at once", "bit/s", TOOL_IPERF3,
	  .destination = DESTINATION_HOST, .together = true },
	{ "net-remote", "network", "TCP to the remote", "bit/s", TOOL_IPERF3,
	  .destination = DESTINATION_REMOTE },
	{ "net-remote-both", "network", "TCP to the remote, both at once", "bit/s", TOOL_IPERF3,
	  .destination = DESTINATION_REMOTE, .together = true },
};

double probe_rate(const struct probe *probe, const char *output)
{
	const char *at = strstr(output, probe->label);

	if (!at)
		return NAN;
	at += strlen(probe->label);
	for (int field = 0; probe->tool == TOOL_FIO && field < FIO_SKIPPED_FIELDS; field++) {
		at += strcspn(at, ";");
		at += *at == ';';
	}
	return strtod(at, NULL) * probe->scale;
}

static int select_word(const char *word, unsigned int *selected, struct error *error)
{
	struct text_suggestion suggestion = { .word = word };
	unsigned int matches = 0;

	for (size_t i = 0; i < PROBE_COUNT; i++) {
		if (strcasecmp(word, probes[i].id) == 0 || strcasecmp(word, probes[i].group) == 0)
			matches |= 1U << i;
		text_suggest(&suggestion, probes[i].id);
		text_suggest(&suggestion, probes[i].group);
	}
	*selected |= matches;
	if (matches)
		return 0;
	if (suggestion.best)
		return error_set(error, EINVAL, "no probe is called \"%s\"; did you mean \"%s\"?",
				 word, suggestion.best);
	error_format(error, "no probe is called \"%s\"; choose from cpu, ram, disk, network", word);
	for (size_t i = 0; i < PROBE_COUNT; i++)
		text_append(error->text, sizeof(error->text), ", %s", probes[i].id);
	return -EINVAL;
}

int probes_select(const char *list, unsigned int *selected, struct error *error)
{
	*selected = 0;
	for (char *rest = strdupa(list), *word; (word = strtok_r(rest, ", ", &rest));) {
		if (select_word(word, selected, error) < 0)
			return -EINVAL;
	}
	return *selected ? 0 : error_set(error, EINVAL, "name at least one probe");
}
