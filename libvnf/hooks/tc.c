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

/* Without its record, a program is known by its id or its name. Ours never have a link. */
static bool belongs_to_hook(const struct tc_state *state, int index)
{
	const struct tcx_chain *tcx = &state->tcx;
	const struct program *program = state->program;

	if (tcx->priorities[index])
		return tcx->priorities[index] == state->hook->priority;
	return !tcx->link_ids[index] &&
	       (tcx->ids[index] == program->id || program_has_name(tcx->ids[index], program->name));
}

static int observe(const struct vnf_hook *hook, const struct program *program,
		   struct tc_state *state)
{
	*state = (struct tc_state){ hook, program, .present = -1 };

	int result = tcx_read(state) ?: clsact_read(state);

	state->foreign = state->tcx.count;
	for (int i = 0; i < (int)state->tcx.count; i++) {
		uint32_t priority = state->tcx.priorities[i];

		if (belongs_to_hook(state, i)) {
			if (state->present < 0 || state->tcx.ids[i] != program->id)
				state->present = i;
		} else if (priority && priority < hook->priority) {
			state->due = i + 1;
		} else {
			state->has_followers = true;
			if (!priority && i < state->foreign)
				state->foreign = i;
		}
	}
	return result;
}

static uint32_t program_in_force(const struct tc_state *state)
{
	if (state->present >= 0)
		return state->tcx.ids[state->present];
	return state->filter_ids[FILTER_ACTIVE] ?: state->filter_ids[FILTER_RECORD];
}

/*
 * tcx runs before all of clsact. We never pass one of the suite's filters. We pass another tool's,
 * which may be a firewall, only to stay ahead of a tcx program.
 */
static bool belongs_at_tcx(const struct tc_state *state)
{
	bool yields = state->foreign_filter_ahead || (state->hook->after_filters && !state->due);

	return state->tcx.supported && !state->hook->ifb_ifindex && !state->suite_filter_ahead &&
	       (!yields || state->has_followers);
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

static enum step step_to_detach(const struct tc_state *state)
{
	if (state->present >= 0)
		return STEP_LEAVE_TCX;
	if (state->filter_ids[FILTER_RECORD])
		return STEP_REMOVE_RECORD;
	return state->filter_ids[FILTER_ACTIVE] ? STEP_REMOVE_FILTER : STEP_NONE;
}

static enum step step_to_attach(const struct tc_state *state, bool overtake)
{
	const struct program *program = state->program;
	bool has_filter = state->filter_ids[FILTER_ACTIVE] == program->id;

	if (!belongs_at_tcx(state)) {
		enum step step = has_filter ? step_to_detach(state) : STEP_PUT_FILTER;

		return step == STEP_REMOVE_FILTER ? STEP_NONE : step;
	}
	if (state->present >= 0) {
		uint32_t id = state->tcx.ids[state->present];
		bool placed =
			state->present == state->due || (state->present > state->due && !overtake);

		/* Replacing takes the earlier program's descriptor, as reading its name does. */
		if (placed && id != program->id && program_has_name(id, program->name))
			return STEP_REPLACE;
		if (!placed || id != program->id)
			return has_filter ? STEP_LEAVE_TCX : STEP_PUT_FILTER;
	}
	if (state->filter_ids[FILTER_RECORD] != program->id)
		return STEP_PUT_RECORD;
	if (state->present < 0)
		return STEP_INSERT;
	return state->filter_ids[FILTER_ACTIVE] ? STEP_REMOVE_FILTER : STEP_NONE;
}

static int take(enum step step, const struct tc_state *state)
{
	switch (step) {
	case STEP_PUT_FILTER:
		return clsact_put(state, FILTER_ACTIVE);
	case STEP_PUT_RECORD:
		return clsact_put(state, FILTER_RECORD);
	case STEP_INSERT:
		return tcx_insert(state);
	case STEP_REPLACE:
		return tcx_replace(state);
	case STEP_LEAVE_TCX:
		return tcx_remove(state);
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
	int result = observe(hook, program, &state);

	program->id = program_in_force(&state);
	if (result < 0 || !program->id)
		return result ?: state.priority_taken ? -EBUSY : -ENOENT;
	return step_to_attach(&state, true) != STEP_NONE;
}

static bool is_whole(const struct tc_state *state, uint32_t id)
{
	return state->filter_ids[FILTER_ACTIVE] == id ||
	       (state->present >= 0 && state->filter_ids[FILTER_RECORD] == id);
}

int tc_attach(const struct vnf_hook *hook, const struct program *program, bool overtake)
{
	struct tc_state state;
	int did = 0, result = 0;

	for (int i = 0; i < STEPS_MAX && (!result || result == -ESTALE); i++) {
		result = observe(hook, program, &state);
		if (result < 0 || (state.priority_taken && !program_in_force(&state)))
			return result ?: -EBUSY;

		enum step step = step_to_attach(&state, overtake);

		if (step != STEP_NONE && !did)
			did = is_whole(&state, program->id) ? DID_MOVE : DID_ATTACH;
		/* Once: a rival may be back in front before our next step. */
		overtake &= step != STEP_INSERT;
		result = take(step, &state);
	}
	if (result != DONE)
		return result ?: -EAGAIN;
	return did | (state.foreign < (state.present < 0 ? (int)state.tcx.count : state.present)
			      ? IS_BEHIND
			      : 0);
}

int tc_detach(const struct vnf_hook *hook, const struct program *program)
{
	struct tc_state state;
	int result = 0;

	for (int i = 0; i < STEPS_MAX && (!result || result == -ESTALE); i++) {
		result = observe(hook, program, &state);
		if (!result && !i && program_in_force(&state) != program->id &&
		    state.filter_ids[FILTER_ACTIVE] != program->id &&
		    state.filter_ids[FILTER_RECORD] != program->id)
			return 0;
		result = result ?: take(step_to_detach(&state), &state);
	}
	return result == DONE ? 0 : result ?: -EAGAIN;
}
