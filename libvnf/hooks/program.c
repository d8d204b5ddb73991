// SPDX-License-Identifier: BSD-2-Clause
/* Loading programs, and looking into loaded ones. */
#include <bpf/libbpf.h>
#include <stdlib.h>

#include "hooks/internal.h"

#define MAPS_MAX 64
/* Before Linux 6.4, a log that does not fit loses its end. Only a failure touches the pages. */
#define LOG_BYTES (32 << 20)
#define TAIL_BYTES 400

/* The reason is in the last lines before the statistics, which begin with "processed". */
static const char *log_tail(char *log)
{
	char *end = strstr(log, "\nprocessed ") ?: log + strlen(log), *start = end;

	for (int lines = 0; start > log && end - start < TAIL_BYTES; start--) {
		if (start[-1] == '\n' && start != end && ++lines == 3)
			break;
	}
	*end = '\0';
	for (char *at = start; (at = strchr(at, '\n'));)
		*at = at[1] ? ' ' : '\0';
	return start;
}

int vnf_skeleton_load(struct bpf_object_skeleton *skeleton)
{
	char *log = calloc(1, LOG_BYTES);
	struct bpf_program *program;

	error_explain(0, NULL);
	if (!log)
		return -ENOMEM;
	bpf_object__for_each_program(program, *skeleton->obj)
		bpf_program__set_log_buf(program, log, LOG_BYTES);

	int result = bpf_object__load_skeleton(skeleton);

	if (result < 0 && *log)
		error_explain(result, log_tail(log));
	free(log);
	return result;
}

int program_describe(int fd, struct program *program)
{
	struct bpf_prog_info info = {};
	int result = bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) });

	*program = (struct program){ fd, info.id, "" };
	memcpy(program->name, info.name, sizeof(info.name));
	return result;
}

bool program_has_name(uint32_t id, const char *name)
{
	int fd = *name ? bpf_prog_get_fd_by_id(id) : -1;
	struct program program;

	if (fd < 0)
		return false;
	program_describe(fd, &program);
	close(fd);
	return strcmp(program.name, name) == 0;
}

static int open_map_if_named(uint32_t id, const char *name)
{
	struct bpf_map_info info = {};
	int fd = bpf_map_get_fd_by_id(id);

	if (fd < 0 || (bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }) == 0 &&
		       strncmp(info.name, name, sizeof(info.name) - 1) == 0))
		return fd;
	close(fd);
	return -ENOENT;
}

int vnf_program_open_map(uint32_t program_id, const char *name)
{
	uint32_t ids[MAPS_MAX];
	struct bpf_prog_info info = { .nr_map_ids = MAPS_MAX, .map_ids = (uintptr_t)ids };
	int program = bpf_prog_get_fd_by_id(program_id);

	if (program < 0)
		return program;

	int result = bpf_obj_get_info_by_fd(program, &info, &(uint32_t){ sizeof(info) }) ?: -ENOENT;

	for (uint32_t i = 0; result == -ENOENT && i < info.nr_map_ids && i < MAPS_MAX; i++)
		result = open_map_if_named(ids[i], name);
	close(program);
	return result;
}
