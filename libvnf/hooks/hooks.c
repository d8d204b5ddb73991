// SPDX-License-Identifier: BSD-2-Clause
/* A set of hooks to keep attached. */
#include <net/if.h>
#include <stdlib.h>
#include <time.h>

#include "hooks/internal.h"

/* Another program may insist on the front too. Each move in a row doubles the wait for the next. */
#define BACKOFF_MAX_S 256

struct entry {
	struct entry *next;
	struct vnf_hook hook;
	struct program program;
	unsigned int refusals;
	bool has_run, behind, leaving;
	time_t moved_s, backoff_s;
};

struct vnf_hooks {
	struct entry *entries; /* the latest first, which is the order of detaching */
};

int vnf_hooks_new(struct vnf_hooks **hooks)
{
	*hooks = calloc(1, sizeof(**hooks));
	return *hooks ? 0 : -ENOMEM;
}

static void forget(struct entry **at)
{
	struct entry *entry = *at;

	*at = entry->next;
	free(entry);
}

void vnf_hooks_free(struct vnf_hooks *hooks)
{
	while (hooks && hooks->entries)
		forget(&hooks->entries);
	free(hooks);
}

static struct entry *lookup(const struct vnf_hooks *hooks, const struct vnf_hook *hook)
{
	struct entry *entry = hooks->entries;

	while (entry && (entry->hook.ifindex != hook->ifindex || entry->hook.type != hook->type ||
			 (hook->type != VNF_HOOK_XDP && entry->hook.priority != hook->priority)))
		entry = entry->next;
	return entry;
}

static struct entry *lookup_or_add(struct vnf_hooks *hooks, const struct vnf_hook *hook,
				   const struct program *program)
{
	struct entry *entry = lookup(hooks, hook);

	if (!entry && (entry = malloc(sizeof(*entry)))) {
		*entry = (struct entry){ hooks->entries, *hook, .program = *program };
		hooks->entries = entry;
	}
	return entry;
}

static int check(const struct vnf_hook *hook)
{
	bool at_tc = hook->type == VNF_HOOK_INGRESS || hook->type == VNF_HOOK_EGRESS;

	error_explain(0, NULL);
	if (at_tc ? !hook->priority || hook->priority > UINT16_MAX
		  : hook->type != VNF_HOOK_XDP || hook->ifb_ifindex)
		return -EINVAL;
	return hook->ifindex > 0 ? 0 : -ENODEV;
}

static int find(const struct vnf_hook *hook, const char *name, struct program *program)
{
	*program = (struct program){ .fd = -1 };
	snprintf(program->name, sizeof(program->name), "%s", name ?: "");
	return check(hook) ?: (hook->type == VNF_HOOK_XDP ? xdp_find : tc_find)(hook, program);
}

int vnf_hook_find(const struct vnf_hook *hook, const char *name, uint32_t *program_id)
{
	struct program program;
	int result = find(hook, name, &program);

	if (result >= 0)
		*program_id = program.id;
	return result;
}

int vnf_hooks_adopt(struct vnf_hooks *hooks, const struct vnf_hook *hook, const char *name,
		    uint32_t *program_id)
{
	struct program program;
	int result = find(hook, name, &program);

	if (result < 0)
		return result;
	*program_id = program.id;
	return lookup_or_add(hooks, hook, &program) ? result : -ENOMEM;
}

static int attach_in_turn(struct entry *entry, const struct program *program)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);

	time_t calm_s = now.tv_sec - entry->moved_s;
	int did = tc_attach(&entry->hook, program, calm_s >= entry->backoff_s);

	if (did > 0 && did & DID_MOVE) {
		if (!entry->backoff_s || calm_s > 2 * BACKOFF_MAX_S)
			entry->backoff_s = 1;
		else if (entry->backoff_s < BACKOFF_MAX_S)
			entry->backoff_s *= 2;
		entry->moved_s = now.tv_sec;
	}
	return did;
}

static int attach(struct entry *entry, const struct program *program)
{
	bool had_run = entry->has_run, was_behind = entry->behind;
	int did = entry->hook.type == VNF_HOOK_XDP ? xdp_attach(&entry->hook, program)
						   : attach_in_turn(entry, program);

	if (did < 0) {
		entry->refusals += !had_run;
		return did;
	}
	had_run &= entry->program.id == program->id;
	entry->program = *program;
	entry->refusals = 0;
	entry->has_run = true;
	entry->behind = did & IS_BEHIND;
	if (entry->behind && !was_behind)
		return VNF_HOOK_BEHIND;
	if (!had_run)
		return VNF_HOOK_ATTACHED;
	if (did & DID_ATTACH)
		return VNF_HOOK_RESTORED;
	return did & DID_MOVE ? VNF_HOOK_MOVED : VNF_HOOK_UNCHANGED;
}

int vnf_hooks_attach(struct vnf_hooks *hooks, const struct vnf_hook *hook, int program_fd)
{
	struct program program;
	int result = check(hook) ?: program_describe(program_fd, &program);

	if (result < 0)
		return result;

	struct entry *entry = lookup_or_add(hooks, hook, &program);

	if (!entry)
		return -ENOMEM;
	entry->hook = *hook;
	entry->leaving = false;
	return attach(entry, &program);
}

unsigned int vnf_hooks_refusals(const struct vnf_hooks *hooks, const struct vnf_hook *hook)
{
	const struct entry *entry = lookup(hooks, hook);

	return entry ? entry->refusals : 0;
}

int vnf_hooks_detach(struct vnf_hooks *hooks, vnf_hook_keep_fn *keep, void *context)
{
	int outcome = 0;

	for (struct entry **at = &hooks->entries, *entry; (entry = *at);) {
		const struct vnf_hook *hook = &entry->hook;
		int result = 0;

		entry->leaving |= !keep || !keep(context, hook);
		if (entry->leaving)
			result = (hook->type == VNF_HOOK_XDP ? xdp_detach
							     : tc_detach)(hook, &entry->program);
		if (entry->leaving && (!result || result == -ENODEV)) {
			forget(at);
			continue;
		}
		outcome = result ?: outcome;
		at = &entry->next;
	}
	return outcome;
}

static bool has_interface(void *context, const struct vnf_hook *hook)
{
	char name[IF_NAMESIZE];

	(void)context;
	return if_indextoname(hook->ifindex, name) || errno != ENXIO;
}

int vnf_hooks_repair(struct vnf_hooks *hooks)
{
	error_explain(0, NULL);

	int outcome = vnf_hooks_detach(hooks, has_interface, NULL);

	for (struct entry *entry = hooks->entries; entry; entry = entry->next) {
		int result = entry->leaving || entry->program.fd < 0
				     ? 0
				     : attach(entry, &entry->program);

		if (result < 0 || (outcome >= 0 && result > outcome))
			outcome = result;
	}
	return outcome;
}
