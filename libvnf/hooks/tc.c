// SPDX-License-Identifier: BSD-2-Clause
/*
 * Where a tc program belongs, and the way there.
 *
 * tcx has no priorities, and tells only CAP_SYS_ADMIN whose a program is. So each of the suite's
 * tcx programs has a record: a clsact filter, at its priority, in a chain that no packet enters.
 *
 * Each step is one change, chosen from what the kernel shows, so any process can carry on from a
 * killed one. tcx cannot hold a program twice, so one that moves runs from clsact meanwhile.
 */
#include "hooks/internal.h"

#define STEPS_MAX 32
#define DONE 1

/* Indexes into the tcx chain. */
struct position {
	int present;	    /* of the hook's program, or -1 */
	int due;	    /* just behind the suite's programs of lower priority */
	int foreign;	    /* of another tool's first program, or the length of the chain */
	bool has_followers; /* other tools' programs, or the suite's of higher priority */
};

/* Without its record, a program is known by its id or its name. Ours never have a link. */
static bool belongs_to_hook(const struct tc_state *state, int index, const struct program *program)
{
	const struct tcx_chain *tcx = &state->tcx;

	if (tcx->priorities[index])
		return tcx->priorities[index] == state->hook->priority;
	return !tcx->link_ids[index] &&
	       (tcx->ids[index] == program->id || program_has_name(tcx->ids[index], program->name));
}

static int observe(const struct vnf_hook *hook, const struct program *program,
		   struct tc_state *state, struct position *at)
{
	*state = (struct tc_state){ .hook = hook };

	int result = tcx_read(state) ?: clsact_read(state);

	*at = (struct position){ .present = -1, .foreign = state->tcx.count };
	for (int i = 0; i < (int)state->tcx.count; i++) {
		uint32_t priority = state->tcx.priorities[i];

		if (belongs_to_hook(state, i, program)) {
			if (at->present < 0 || state->tcx.ids[i] != program->id)
				at->present = i;
		} else if (priority && priority < hook->priority) {
			at->due = i + 1;
		} else {
			at->has_followers = true;
			if (!priority && i < at->foreign)
				at->foreign = i;
		}
	}
	return result;
}

static uint32_t program_in_force(const struct tc_state *state, const struct position *at)
{
	if (at->present >= 0)
		return state->tcx.ids[at->present];
	return state->filter_ids[FILTER_ACTIVE] ?: state->filter_ids[FILTER_RECORD];
}

/*
 * tcx runs before all of clsact. We never pass one of the suite's filters. We pass another tool's,
 * which may be a firewall, only to stay ahead of a tcx program.
 */
static bool belongs_at_tcx(const struct tc_state *state, const struct position *at)
{
	return state->tcx.supported && !state->hook->ifb_ifindex && !state->suite_filter_ahead &&
	       (!state->foreign_filter_ahead || at->has_followers);
}

enum step {
	STEP_NONE,
	STEP_PUT_FILTER,
	STEP_PUT_RECORD,
	STEP_INSERT,
	STEP_REPLACE,
	STEP_LEAVE_TCX,
	STEP_REMOVE_FILTER,
	STEP_REMOVE_RECORD,
};

static enum step step_to_detach(const struct tc_state *state, const struct position *at)
{
	if (at->present >= 0)
		return STEP_LEAVE_TCX;
	if (state->filter_ids[FILTER_RECORD])
		return STEP_REMOVE_RECORD;
	return state->filter_ids[FILTER_ACTIVE] ? STEP_REMOVE_FILTER : STEP_NONE;
}

static enum step step_to_attach(const struct tc_state *state, const struct position *at,
				const struct program *program, bool overtake)
{
	bool has_filter = state->filter_ids[FILTER_ACTIVE] == program->id;

	if (!belongs_at_tcx(state, at)) {
		enum step step = has_filter ? step_to_detach(state, at) : STEP_PUT_FILTER;

		return step == STEP_REMOVE_FILTER ? STEP_NONE : step;
	}
	if (at->present >= 0) {
		uint32_t id = state->tcx.ids[at->present];
		bool placed = at->present == at->due || (at->present > at->due && !overtake);

		/* Replacing takes the earlier program's descriptor, as reading its name does. */
		if (placed && id != program->id && program_has_name(id, program->name))
			return STEP_REPLACE;
		if (!placed || id != program->id)
			return has_filter ? STEP_LEAVE_TCX : STEP_PUT_FILTER;
	}
	if (state->filter_ids[FILTER_RECORD] != program->id)
		return STEP_PUT_RECORD;
	if (at->present < 0)
		return STEP_INSERT;
	return state->filter_ids[FILTER_ACTIVE] ? STEP_REMOVE_FILTER : STEP_NONE;
}

static int replace(const struct tc_state *state, int index, const struct program *program)
{
	int old_fd = bpf_prog_get_fd_by_id(state->tcx.ids[index]);

	if (old_fd < 0)
		return old_fd;

	int result = tcx_replace(state, old_fd, program->fd);

	close(old_fd);
	return result;
}

static int take(enum step step, const struct tc_state *state, const struct position *at,
		const struct program *program)
{
	switch (step) {
	case STEP_PUT_FILTER:
		return clsact_put(state, FILTER_ACTIVE, program);
	case STEP_PUT_RECORD:
		return clsact_put(state, FILTER_RECORD, program);
	case STEP_INSERT:
		return tcx_insert(state, at->due, program->fd);
	case STEP_REPLACE:
		return replace(state, at->present, program);
	case STEP_LEAVE_TCX:
		return tcx_remove(state, at->present);
	case STEP_REMOVE_FILTER:
		return clsact_remove(state, FILTER_ACTIVE);
	case STEP_REMOVE_RECORD:
		return clsact_remove(state, FILTER_RECORD);
	default:
		return DONE;
	}
}

int tc_find(const struct vnf_hook *hook, struct program *program)
{
	struct tc_state state;
	struct position at;
	int result = observe(hook, program, &state, &at);

	program->id = program_in_force(&state, &at);
	if (result < 0 || !program->id)
		return result ?: state.priority_taken ? -EBUSY : -ENOENT;
	return step_to_attach(&state, &at, program, true) != STEP_NONE;
}

static bool is_whole(const struct tc_state *state, const struct position *at, uint32_t id)
{
	return state->filter_ids[FILTER_ACTIVE] == id ||
	       (at->present >= 0 && state->filter_ids[FILTER_RECORD] == id);
}

int tc_attach(const struct vnf_hook *hook, const struct program *program, bool overtake)
{
	struct tc_state state;
	struct position at;
	int did = 0, result = 0;

	for (int i = 0; i < STEPS_MAX && (!result || result == -ESTALE); i++) {
		result = observe(hook, program, &state, &at);
		if (result < 0 || (state.priority_taken && !program_in_force(&state, &at)))
			return result ?: -EBUSY;

		enum step step = step_to_attach(&state, &at, program, overtake);

		if (step != STEP_NONE && !did)
			did = is_whole(&state, &at, program->id) ? DID_MOVE : DID_ATTACH;
		/* Once: a rival may be back in front before our next step. */
		overtake &= step != STEP_INSERT;
		result = take(step, &state, &at, program);
	}
	if (result != DONE)
		return result ?: -EAGAIN;
	return did |
	       (at.foreign < (at.present < 0 ? (int)state.tcx.count : at.present) ? IS_BEHIND : 0);
}

int tc_detach(const struct vnf_hook *hook, const struct program *program)
{
	struct tc_state state;
	struct position at;
	int result = 0;

	for (int i = 0; i < STEPS_MAX && (!result || result == -ESTALE); i++) {
		result = observe(hook, program, &state, &at);
		if (!result && !i && program_in_force(&state, &at) != program->id &&
		    state.filter_ids[FILTER_ACTIVE] != program->id &&
		    state.filter_ids[FILTER_RECORD] != program->id)
			return 0;
		result = result ?: take(step_to_detach(&state, &at), &state, &at, program);
	}
	return result == DONE ? 0 : result ?: -EAGAIN;
}
