/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Loads eBPF programs, and keeps them attached to interfaces that other programs use too. A tc
 * program runs at tcx where the kernel has it, in front of other tools' programs, and otherwise as
 * a clsact filter. It must return TC_ACT_UNSPEC for a packet that is to go on. docs/hooks.md is the
 * guide.
 *
 * A hook outlives its process, and keeps its program and maps alive without pins. Attaching needs
 * CAP_NET_ADMIN. Opening what another process left needs CAP_SYS_ADMIN.
 *
 * A set serves one thread at a time. Functions that return int give a negative errno on failure.
 */
#ifndef VNF_HOOKS_H
#define VNF_HOOKS_H

#include <stdbool.h>
#include <stdint.h>

#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

struct bpf_object_skeleton;
struct vnf_hooks;

/*
 * Explains the error that this thread's last call to load or attach returned, with the end of the
 * verifier's log or the words of the kernel or driver. The text lasts until the next such call.
 */
VNF_API const char *vnf_strerror(int error);

/* In place of NAME__load(object), call this with object->skeleton. It keeps the verifier's log. */
VNF_API int vnf_skeleton_load(struct bpf_object_skeleton *skeleton);

/* Gives a new descriptor of the named map of a loaded program, or -ENOENT. */
VNF_API int vnf_program_open_map(uint32_t program_id, const char *name);

#define VNF_HOOK_INGRESS 0x1u
#define VNF_HOOK_EGRESS 0x2u
#define VNF_HOOK_XDP 0x4u /* in the driver */

struct vnf_hook {
	int ifindex;
	uint32_t type; /* one VNF_HOOK_... */
	/* At tc, 1 to 65535. The lower runs first. Each program on an interface needs its own. */
	uint32_t priority;
	/*
	 * If not 0, the program only selects packets, by returning -1, and they are redirected to
	 * this IFB. It is always a clsact filter, since they skip all that comes after it.
	 */
	int ifb_ifindex;
	/*
	 * The program needs the work of tc filters that may be added later, at a lower priority. It
	 * is a clsact filter then, unless other programs are at tcx.
	 */
	bool after_filters;
};

/*
 * Gives the id of the program that any process has put at the hook. Returns 1 if attaching it again
 * would mend or move it, else 0. Fails with -ENOENT, or -EBUSY if another tool has that priority.
 * `name` is the program's. Without it, no XDP program is found, nor one whose clsact was deleted.
 */
VNF_API int vnf_hook_find(const struct vnf_hook *hook, const char *name, uint32_t *program_id);

VNF_API int vnf_hooks_new(struct vnf_hooks **hooks);
/* Leaves the hooks attached. Takes NULL. */
VNF_API void vnf_hooks_free(struct vnf_hooks *hooks);

enum vnf_hook_change {
	VNF_HOOK_UNCHANGED,
	VNF_HOOK_ATTACHED, /* for the first time */
	VNF_HOOK_RESTORED, /* someone had removed it */
	VNF_HOOK_MOVED,
	VNF_HOOK_BEHIND, /* another tool's tcx program now runs first, and may withhold packets */
};

/*
 * Puts the hook in the set and the program there, in place of an earlier one, with no packet
 * missed. It may be called again at any time. The descriptor must stay open while the hook is in
 * the set. Returns an enum vnf_hook_change. Fails with -EBUSY if another tool has the priority, or
 * XDP has a program of another name, and with -EMEDIUMTYPE beside a legacy ingress qdisc.
 */
VNF_API int vnf_hooks_attach(struct vnf_hooks *hooks, const struct vnf_hook *hook, int program_fd);

/* How often attaching has failed at a hook where it never succeeded. */
VNF_API unsigned int vnf_hooks_refusals(const struct vnf_hooks *hooks, const struct vnf_hook *hook);

/* As vnf_hook_find(), and puts what it finds in the set, so that it can be detached. */
VNF_API int vnf_hooks_adopt(struct vnf_hooks *hooks, const struct vnf_hook *hook, const char *name,
			    uint32_t *program_id);

typedef bool vnf_hook_keep_fn(void *context, const struct vnf_hook *hook);

/* Detaches all but those that `keep`, if given, chooses. Where it fails, the next call retries. */
VNF_API int vnf_hooks_detach(struct vnf_hooks *hooks, vnf_hook_keep_fn *keep, void *context);

/*
 * Call this every second or so. It attaches each hook again, retries a failed detach, and forgets
 * deleted interfaces. Returns the last failure, or else the greatest enum vnf_hook_change.
 */
VNF_API int vnf_hooks_repair(struct vnf_hooks *hooks);

#ifdef __cplusplus
}
#endif

#endif
