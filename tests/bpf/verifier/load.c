// SPDX-License-Identifier: BSD-2-Clause
/*
 * Loads eBPF objects for scripts/verify-bpf, and attaches nothing. Each line of the input file is
 *
 *	OBJECT [any | OFFSET:BYTES:VALUE...]
 *
 * where the words set the read-only globals, or hide them from the verifier. For each program it
 * prints the line's number, the name, verified instructions, bytes of stack, and then the deepest
 * chain of calls or the reason for a refusal, between tabs. A refused program has -1 bytes.
 */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <err.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define FUNCTIONS_MAX 256
#define LOG_STATS 4

struct calls {
	struct bpf_insn *code;
	struct bpf_func_info functions[FUNCTIONS_MAX];
	__u32 code_count, function_count;
	int frame_bytes[FUNCTIONS_MAX];
	int deepest_callee[FUNCTIONS_MAX]; /* 0 if none */
};

static char complaint[256];

/* Keeps libbpf's first warning, for a failure that is not the verifier's. */
static int note_complaint(enum libbpf_print_level level, const char *format, va_list arguments)
{
	if (level == LIBBPF_WARN && !complaint[0])
		vsnprintf(complaint, sizeof(complaint), format, arguments);
	complaint[strcspn(complaint, "\n")] = '\0';
	return 0;
}

static int number_after(const char *log, const char *words)
{
	const char *found = strstr(log, words);

	return found ? (int)strtol(found + strlen(words), NULL, 10) : -1;
}

/* A frame counts in 32s before Linux 6.9, even an empty one, and since then in 16s. */
static int counted_bytes(int bytes)
{
	struct utsname kernel;

	uname(&kernel);
	if (strverscmp(kernel.release, "6.9") < 0)
		return ((bytes ?: 1) + 31) & ~31;
	return (bytes + 15) & ~15;
}

/* The kernel's copy is the one that its log describes: it has lost the dead functions. */
static void read_code(int fd, struct calls *calls)
{
	struct bpf_prog_info sizes = {}, info = {};
	__u32 length = sizeof(info);

	if (bpf_obj_get_info_by_fd(fd, &sizes, &length))
		err(1, "cannot ask about a program");
	calls->code = malloc(sizes.xlated_prog_len);
	calls->code_count = sizes.xlated_prog_len / sizeof(*calls->code);
	calls->function_count = sizes.nr_func_info;
	info.xlated_prog_insns = (uintptr_t)calls->code;
	info.xlated_prog_len = sizes.xlated_prog_len;
	info.func_info = (uintptr_t)calls->functions;
	info.func_info_rec_size = sizeof(calls->functions[0]);
	info.nr_func_info = FUNCTIONS_MAX;
	if (bpf_obj_get_info_by_fd(fd, &info, &length) || !info.xlated_prog_insns ||
	    !calls->function_count || !info.jited_prog_len)
		errx(1, "cannot read a program back: that needs root, and the JIT compiler");
}

/* The JIT compiler leaves the callee's number in each call, and in each address of a callback. */
static __u32 callee_of(const struct bpf_insn *insn)
{
	if (insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL)
		return insn->imm;
	if (insn->code == (BPF_LD | BPF_IMM | BPF_DW) && insn->src_reg == BPF_PSEUDO_FUNC)
		return insn[1].imm;
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the verifier has ruled out cycles */
static int chain_bytes(struct calls *calls, __u32 function)
{
	__u32 end = function + 1 < calls->function_count ? calls->functions[function + 1].insn_off
							 : calls->code_count;
	int deepest = 0;

	for (__u32 i = calls->functions[function].insn_off; i < end; i++) {
		__u32 callee = callee_of(&calls->code[i]);

		if (callee >= calls->function_count)
			errx(1, "cannot follow this kernel's calls");

		int bytes = callee ? chain_bytes(calls, callee) : 0;

		if (bytes > deepest) {
			deepest = bytes;
			calls->deepest_callee[function] = (int)callee;
		}
	}
	return counted_bytes(calls->frame_bytes[function]) + deepest;
}

/* Older kernels log each function's frame, as "stack depth 64+0+120"; newer ones add them up. */
static void print_stack(const struct btf *btf, int fd, char *log)
{
	char *frames = strstr(log, "stack depth ");
	struct calls calls = {};
	__u32 count = 0;
	int function = 0;

	if (!frames)
		errx(1, "the verifier's log has no stack depth:\n%s", log);
	frames[strcspn(frames, "\n")] = '\0';
	if (strstr(frames, " max ")) {
		printf("%d\t%s\n", number_after(frames, " max "), frames);
		return;
	}
	for (frames += strlen("stack depth"); *frames && count < FUNCTIONS_MAX; count++)
		calls.frame_bytes[count] = (int)strtol(frames + 1, &frames, 10);
	read_code(fd, &calls);
	if (count != calls.function_count)
		errx(1, "the log has %u frames for %u functions", count, calls.function_count);
	printf("%d\t", chain_bytes(&calls, 0));
	do {
		const struct btf_type *type =
			btf__type_by_id(btf, calls.functions[function].type_id);

		printf("%s%s %d", function ? " > " : "", btf__name_by_offset(btf, type->name_off),
		       calls.frame_bytes[function]);
		function = calls.deepest_callee[function];
	} while (function);
	putchar('\n');
	free(calls.code);
}

/* The reason is in the last two lines before the statistics. */
static void print_refusal(char *log)
{
	char *start = strstr(log, "verification time") ?: log + strlen(log);

	*start = '\0';
	for (int lines = 0; start > log && (start[-1] != '\n' || ++lines < 3); start--)
		if (start[-1] == '\n' || start[-1] == '\t')
			start[-1] = ' ';
	printf("-1\t%s\n", *start ? start : complaint);
}

static void set_globals(struct bpf_map *map, const char *words)
{
	size_t size;
	char *data = (char *)bpf_map__initial_value(map, &size);

	/* The verifier knows the contents only of a map that programs cannot write. */
	if (!strcmp(words, "any")) {
		bpf_map__set_map_flags(map, 0);
		return;
	}
	for (char *next = (char *)words; *next;) {
		size_t offset = strtoul(next, &next, 10);
		size_t bytes = *next == ':' ? strtoul(next + 1, &next, 10) : 0;
		__u64 value = *next == ':' ? strtoull(next + 1, &next, 10) : 0;

		if (!bytes || bytes > sizeof(value) || offset + bytes > size)
			errx(1, "cannot set the globals to '%s'", words);
		memcpy(data + offset, &value, bytes);
	}
}

/* Supplies what the object's own loader would: sizes, and the ring that a map of maps holds. */
static void prepare_maps(struct bpf_object *object, const char *words, int ring_fd)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object)
	{
		enum bpf_map_type type = bpf_map__type(map);
		const char *suffix = strrchr(bpf_map__name(map), '.');

		bpf_map__set_pin_path(map, NULL);
		if (!bpf_map__max_entries(map))
			bpf_map__set_max_entries(map,
						 type == BPF_MAP_TYPE_RINGBUF ? getpagesize() : 64);
		if (type == BPF_MAP_TYPE_ARRAY_OF_MAPS && !bpf_map__inner_map(map))
			bpf_map__set_inner_map_fd(map, ring_fd);
		if (suffix && !strcmp(suffix, ".rodata"))
			set_globals(map, words);
	}
}

/* Loads the program of that index alone, so that a refusal hides no other. False past the last. */
static bool load(int line, const char *path, const char *words, int index, int ring_fd)
{
	static char log[1 << 16];
	struct bpf_object *object = bpf_object__open(path);
	struct bpf_program *program, *chosen = NULL;

	if (!object)
		errx(1, "cannot open %s: %s", path, complaint);
	bpf_object__for_each_program(program, object)
	{
		chosen = index-- ? chosen : program;
		bpf_program__set_autoload(program, program == chosen);
	}
	if (chosen) {
		log[0] = complaint[0] = '\0';
		bpf_program__set_log_buf(chosen, log, sizeof(log));
		bpf_program__set_log_level(chosen, LOG_STATS);
		prepare_maps(object, words, ring_fd);

		int failed = bpf_object__load(object);

		printf("%d\t%s\t%d\t", line, bpf_program__name(chosen),
		       number_after(log, "\nprocessed "));
		if (failed)
			print_refusal(log);
		else
			print_stack(bpf_object__btf(object), bpf_program__fd(chosen), log);
	}
	bpf_object__close(object);
	return chosen;
}

int main(int argc, char **argv)
{
	int ring_fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, getpagesize(), NULL);
	char text[4096];

	if (argc != 2)
		errx(2, "usage: verifier_load FILE");
	if (ring_fd < 0)
		err(1, "cannot make an eBPF map");
	if (!freopen(argv[1], "r", stdin) || chdir(dirname(argv[1])))
		err(1, "cannot open %s", argv[1]);
	libbpf_set_print(note_complaint);
	for (int line = 0; fgets(text, sizeof(text), stdin); line++) {
		char *words = text;
		const char *path = strsep(&words, " \n");

		words = strsep(&words, "\n") ?: "";
		for (int index = 0; load(line, path, words, index, ring_fd);)
			index++;
	}
	return 0;
}
