// SPDX-License-Identifier: BSD-2-Clause
/* A preload that makes each large eBPF program begin by reading R5, which the verifier refuses. */
#include <dlfcn.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROBE_INSTRUCTIONS_MAX 16 /* of those by which libbpf tries the kernel's features */

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is reserved */
long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	void *words[6];
	va_list args;

	va_start(args, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(args, void *);
	va_end(args);

	const union bpf_attr *attr = words[1];

	if (number == SYS_bpf && (int)(intptr_t)words[0] == BPF_PROG_LOAD &&
	    attr->insn_cnt > PROBE_INSTRUCTIONS_MAX) {
		struct bpf_insn *code = (void *)(uintptr_t)attr->insns;

		code[0] = (struct bpf_insn){ BPF_ALU64 | BPF_MOV | BPF_X, .src_reg = BPF_REG_5 };
	}
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
