// SPDX-License-Identifier: BSD-2-Clause
#include "measure/probes.h"

#include "common/text.h"

#include <math.h>
#include <string.h>

#define TEXT(number) #number
#define EXPANDED(number) TEXT(number)

/* Counted from 0, in version 3 of fio's terse format. */
#define FIO_READ_KIB_PER_S_FIELD 6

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

static double number_at(const char *text)
{
	char *end;
	double value = strtod(text, &end);

	return end == text ? NAN : value;
}

static double number_after(const char *output, const char *label)
{
	const char *at = strstr(output, label);

	return at ? number_at(at + strlen(label)) : NAN;
}

static double parse_events(const char *output)
{
	return number_after(output, "events per second:");
}

static double parse_transfer(const char *output)
{
	return number_after(output, "MiB transferred (") * (1 << 20);
}

static double parse_work(const char *output)
{
	return number_after(output, "work per second:");
}

static double parse_fio(const char *output)
{
	const char *at = strstr(output, "3;fio-");

	for (int field = 0; at && field < FIO_READ_KIB_PER_S_FIELD; field++) {
		at = strchr(at, ';');
		at = at ? at + 1 : NULL;
	}
	return at ? number_at(at) * 1024 : NAN;
}

#define NETWORK(name, text, to, at_once) \
	{ .id = (name),                  \
	  .group = "network",            \
	  .title = (text),               \
	  .unit = "bit/s",               \
	  .tool = TOOL_IPERF3,           \
	  .destination = (to),           \
	  .together = (at_once) }

const struct probe probes[PROBE_COUNT] = {
	{
		.id = "integer",
		.group = "cpu",
		.title = "Integer",
		.unit = "events/s",
		.tool = TOOL_SYSBENCH,
		.script = "exec sysbench cpu --threads=1 --time=\"$seconds\" run",
		.parse = parse_events,
	},
	{
		.id = "float",
		.group = "cpu",
		.title = "Floating point",
		.unit = "flop/s",
		.tool = TOOL_SYSBENCH,
		.script = LUA_PROBE(MATRIX_PRODUCT),
		.parse = parse_work,
	},
	{
		.id = "memory",
		.group = "ram",
		.title = "Memory, random writes",
		.unit = "B/s",
		.tool = TOOL_SYSBENCH,
		.memory_mib = 64,
		.script = "exec sysbench memory --threads=1 --time=\"$seconds\" "
			  "--memory-access-mode=rnd --memory-block-size=64M "
			  "--memory-total-size=0 run",
		.parse = parse_transfer,
	},
	{
		.id = "stream",
		.group = "ram",
		.title = "Stream triad",
		.unit = "B/s",
		.tool = TOOL_SYSBENCH,
		.memory_mib = 192,
		.script = LUA_PROBE(TRIAD),
		.parse = parse_work,
	},
	{
		.id = "disk-cached",
		.group = "disk",
		.title = "Disk, cached reads",
		.unit = "B/s",
		.tool = TOOL_FIO,
		.memory_mib = CACHED_READ_MIB,
		.script = FIO_READ("--time_based --pre_read=1 --invalidate=0 "
				   "--size=" EXPANDED(CACHED_READ_MIB) "m"),
		.parse = parse_fio,
	},
	{
		.id = "disk-buffered",
		.group = "disk",
		.title = "Disk, buffered reads",
		.unit = "B/s",
		.tool = TOOL_FIO,
		.script = FIO_READ("--invalidate=1"),
		.parse = parse_fio,
		.cold = true,
	},
	NETWORK("net-localhost", "TCP to localhost", DESTINATION_LOCALHOST, false),
	NETWORK("net-localhost-both", "TCP to localhost, both at once", DESTINATION_LOCALHOST,
		true),
	NETWORK("net-host", "TCP to the host", DESTINATION_HOST, false),
	NETWORK("net-host-both", "TCP to the host, both at once", DESTINATION_HOST, true),
	NETWORK("net-remote", "TCP to the remote", DESTINATION_REMOTE, false),
	NETWORK("net-remote-both", "TCP to the remote, both at once", DESTINATION_REMOTE, true),
};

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
	while (*(list += strspn(list, ", "))) {
		int length = strcspn(list, ", ");
		char word[64];

		snprintf(word, sizeof(word), "%.*s", length, list);
		if (select_word(word, selected, error) < 0)
			return -EINVAL;
		list += length;
	}
	return *selected ? 0 : error_set(error, EINVAL, "name at least one probe");
}
