/* SPDX-License-Identifier: BSD-2-Clause */
/* QEMU processes as /proc shows them, whoever started them. Any thread. */
#pragma once

#include "observe/definition.h"
#include "common/virt/threads.h"

/* "PID-START", with its start time in ticks: unlike a pid, it is never used twice. */
struct process_key {
	char text[VIR_UUID_STRING_BUFLEN];
};

/* "" if there is no such process. */
struct process_key process_key(pid_t pid);
/* 0 once the process has gone. */
pid_t process_find(const char *key);

/* Calls `found` with the key of each QEMU system emulator. */
int processes_list(void (*found)(void *context, const char *key), void *context,
		   struct error *error);

/*
 * Fills a zeroed definition with what the process has now, so with all that was hot-plugged. It
 * has no pins. Returns -ENOENT if the process has no guest memory, or has gone.
 */
int process_define(pid_t pid, const struct threads *threads, const struct cpuset *online,
		   struct definition *definition, struct error *error);

/* process_devices.c: adds the NICs, and the count of KVM vCPUs, that its descriptors stand for. */
int process_read_devices(pid_t pid, struct definition *definition, struct error *error);

/* The parts of process_define() that only parse. `arguments` is a /proc/PID/cmdline. */
int process_parse_arguments(FILE *arguments, struct definition *definition);
void process_parse_memory(FILE *smaps, struct definition *definition);
