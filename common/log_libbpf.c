// SPDX-License-Identifier: BSD-2-Clause
/* Apart from log.c, so that a program without eBPF does not link libbpf. */
#include "common/log.h"

#include <bpf/libbpf.h>
#include <stdlib.h>

static PRINTF(2, 0) int print(enum libbpf_print_level level, const char *format, va_list args)
{
	return level != LIBBPF_DEBUG && getenv("VNFKIT_DEBUG") ? vfprintf(stderr, format, args) : 0;
}

void log_quieten_libbpf(void)
{
	libbpf_set_print(print);
}
