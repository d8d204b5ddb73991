// SPDX-License-Identifier: BSD-2-Clause
#include "decide/resolve_interface.h"

#include <string.h>

#include "observe/routes.h"
#include "common/array.h"
#include "common/config/units.h"

/* Why an address is on an interface. A later reason is a stronger one. */
enum reason {
	NOT_THERE,
	BY_DEFAULT_ROUTE,
	BY_ROUTE,
	BY_NAME,
};

struct placer {
	const struct state *host;
	const struct peers *peers;
	const struct policy *policy;
	struct diagnostics *notes;
	struct routes uplink;
	struct assignment *assignments; /* by device, as is `reasons` */
	enum reason *reasons;		/* the strongest that any address has */
	int *first_index;		/* by peer: the first interface that it got */
};

/* One selector, with the words for it in notes. */
struct subject {
	uint32_t index;
	const struct selector *selector;
	const char *as_id;
	char text[MATCH_TEXT_SIZE];
};

static void claim(const struct placer *placer, const struct device *device, enum reason reason)
{
	size_t at = device - placer->host->devices;

	placer->assignments[at].shaped = true;
	placer->reasons[at] = MAX(placer->reasons[at], reason);
}

static int assign(const struct placer *placer, const struct subject *subject,
		  const struct device *device, enum reason reason)
{
	if (!device || !link_can_be_shaped(device->link)) {
		diagnostics_warn(
			placer->notes,
			"AS %s is not limited at %s: %s is neither an Ethernet nor a tun device",
			subject->as_id, subject->text,
			device ? device->link->name : "its interface");
		return 0;
	}

	struct assignment *assignment = &placer->assignments[device - placer->host->devices];
	int *first = &placer->first_index[subject->selector->peer];
	uint32_t *slot = array_append(&assignment->selectors, &assignment->count, sizeof(*slot));

	if (!slot)
		return -ENOMEM;
	*slot = subject->index;
	claim(placer, device, reason);
	*first = *first ?: device->link->index;
	if (*first != device->link->index)
		diagnostics_remark(placer->notes,
				   "AS %s is on both %s and %s, and gets its rate on each",
				   subject->as_id, state_device(placer->host, *first)->link->name,
				   device->link->name);
	return 0;
}

static int assign_paths(const struct placer *placer, const struct subject *subject,
			const struct routes *paths)
{
	int status = 0;

	for (size_t i = 0; i < paths->count && !status; i++)
		status = assign(placer, subject, state_device(placer->host, paths->indexes[i]),
				paths->by_default ? BY_DEFAULT_ROUTE : BY_ROUTE);
	return status;
}

static int check_route(const struct placer *placer, const struct subject *subject,
		       const struct link *named)
{
	const struct shape_key *key = &subject->selector->key;
	struct routes paths;

	if (key->kind == SHAPE_MARK || match_is_link_local(key))
		return 0;

	int status = routes_by_route(placer->host->rtnl, key, &paths);

	if (status || !paths.count || routes_has(&paths, named->index))
		return status;

	const struct link *actual = links_by_index(&placer->host->links, paths.indexes[0]);

	diagnostics_warn(
		placer->notes,
		"AS %s: the route to %s leaves by %s, not %s; the limit holds only for packets that cross %s with that address, which behind masquerade none do",
		subject->as_id, subject->text, actual ? actual->name : "another interface",
		named->name, named->name);
	return 0;
}

static int place_named(const struct placer *placer, const struct subject *subject, const char *name)
{
	const struct link *link = links_by_name(&placer->host->links, name);

	if (!link) {
		diagnostics_warn(placer->notes, "AS %s (%s) is waiting for the interface %s",
				 subject->as_id, subject->text, name);
		return 0;
	}
	return check_route(placer, subject, link)
		       ?: assign(placer, subject, state_device(placer->host, link->index), BY_NAME);
}

static int place_routed(const struct placer *placer, const struct subject *subject)
{
	const struct shape_key *key = &subject->selector->key;
	struct routes paths;
	int status = routes_by_route(placer->host->rtnl, key, &paths);

	if (status)
		return status;
	if (paths.local && !match_is_prefix(key)) {
		diagnostics_warn(placer->notes,
				 "AS %s: skipping %s, which is this host's own address",
				 subject->as_id, subject->text);
		return 0;
	}
	if (!paths.count && !placer->uplink.count)
		diagnostics_warn(placer->notes, "AS %s is waiting for a route to %s",
				 subject->as_id, subject->text);
	return assign_paths(placer, subject, paths.count ? &paths : &placer->uplink);
}

/* Guesses among the interfaces, and returns the grounds for the guess. */
static const char *guess_link(const struct placer *placer, const struct shape_key *key,
			      struct routes *paths)
{
	const struct state *host = placer->host;

	if (paths->count)
		return "it is a known neighbour there";
	for (size_t i = 0; i < host->count; i++)
		if (plan_find(&host->devices[i].present, key))
			routes_add(paths, host->devices[i].link->index);
	/* Such a guess must not lend weight to the default route that it may have come from. */
	paths->by_default = paths->count && routes_has(&placer->uplink, paths->indexes[0]);
	if (paths->count)
		return "it is limited there already";
	for (size_t i = 0; i < host->count; i++)
		if (placer->reasons[i] > BY_DEFAULT_ROUTE)
			routes_add(paths, host->devices[i].link->index);
	if (paths->count)
		return "other peers are there";
	*paths = placer->uplink;
	return paths->count ? "the default route leaves there" : "it is the kernel's first choice";
}

static int place_link_local(const struct placer *placer, const struct subject *subject)
{
	const struct shape_key *key = &subject->selector->key;
	struct routes paths;
	int status = routes_by_neighbour(placer->host->rtnl, key, &paths);
	const char *grounds = guess_link(placer, key, &paths);

	if (!status && !paths.count)
		status = routes_by_route(placer->host->rtnl, key, &paths);
	if (status)
		return status;

	const struct device *device =
		paths.count ? state_device(placer->host, paths.indexes[0]) : NULL;

	if (!device) {
		diagnostics_warn(placer->notes,
				 "AS %s is waiting for an interface that can reach %s",
				 subject->as_id, subject->text);
		return 0;
	}
	diagnostics_remark(
		placer->notes,
		"AS %s: chose %s for the link-local %s, as %s; to choose another, add %%INTERFACE to it or use --dev",
		subject->as_id, device->link->name, subject->text, grounds);
	paths.count = 1;
	return assign_paths(placer, subject, &paths);
}

static int place_mark(const struct placer *placer, const struct subject *subject)
{
	bool placed = false;

	for (size_t i = 0; i < placer->host->count; i++) {
		if (!placer->reasons[i])
			continue;
		if (assign(placer, subject, &placer->host->devices[i], NOT_THERE))
			return -ENOMEM;
		placed = true;
	}
	if (!placed)
		diagnostics_warn(placer->notes,
				 "AS %s is not limited: %s needs an Interface, or --dev",
				 subject->as_id, subject->text);
	return 0;
}

/* Link-local addresses and marks go where the others went, so they come in later rounds. */
enum round {
	ROUND_CERTAIN,
	ROUND_LINK_LOCAL,
	ROUND_MARK,
	ROUNDS
};

static int place_selector(const struct placer *placer, uint32_t index, enum round round)
{
	const struct selector *selector = &placer->peers->selectors[index];
	const char *name = selector->interface[0] ? selector->interface : placer->policy->device;
	enum round own = *name				       ? ROUND_CERTAIN
			 : selector->key.kind == SHAPE_MARK    ? ROUND_MARK
			 : match_is_link_local(&selector->key) ? ROUND_LINK_LOCAL
							       : ROUND_CERTAIN;

	if (own != round)
		return 0;

	struct subject subject = {
		.index = index,
		.selector = selector,
		.as_id = placer->peers->items[selector->peer].id.text,
	};

	match_format(&selector->key, subject.text);
	if (round == ROUND_MARK)
		return place_mark(placer, &subject);
	if (round == ROUND_LINK_LOCAL)
		return place_link_local(placer, &subject);
	return *name ? place_named(placer, &subject, name) : place_routed(placer, &subject);
}

static int claim_named_device(const struct placer *placer, struct error *error)
{
	const char *name = placer->policy->device;
	const struct link *link = links_by_name(&placer->host->links, name);

	if (!*name || (!link && placer->policy->device_may_wait))
		return 0;
	if (!link)
		return error_set(error, ENODEV,
				 "there is no interface %s; --watch would wait for it", name);
	if (!link_can_be_shaped(link))
		return error_set(error, EINVAL, "%s is neither an Ethernet nor a tun device", name);
	if (placer->policy->default_bps)
		claim(placer, state_device(placer->host, link->index), BY_NAME);
	return 0;
}

static int give_default_rate(const struct placer *placer, size_t at, struct error *error)
{
	const struct policy *policy = placer->policy;
	const struct device *device = &placer->host->devices[at];
	const char *name = device->link->name;
	bool in_force = plan_class(&device->present, SHAPE_CLASS_UNLISTED)->used;

	if (placer->reasons[at] == BY_DEFAULT_ROUTE) {
		if (policy->uplink == UPLINK_REFUSE)
			return error_set(
				error, EPERM,
				"refusing a default rate on %s: only the default route leads peers there, as it does when a tunnel is down, and all other traffic on it would be held to %s; name the interface, with --dev or with Interface in the file",
				name, units_rate(policy->default_bps).text);
		if (policy->uplink == UPLINK_WITHHOLD && !in_force) {
			diagnostics_warn(
				placer->notes,
				"withholding the default rate on %s: only the default route leads peers there; name the interface, with --dev or with Interface in the file",
				name);
			return 0;
		}
		diagnostics_warn(
			placer->notes,
			"%s carries the default route, and all unlisted traffic on it shares %s",
			name, units_rate(policy->default_bps).text);
	}
	placer->assignments[at].unlisted_bps = policy->default_bps;
	return 0;
}

static int compare_indexes(const void *a, const void *b)
{
	return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

static int place_all(struct placer *placer, struct error *error)
{
	struct rtnl *rtnl = placer->host->rtnl;

	if (claim_named_device(placer, error))
		return -EINVAL;

	int status = routes_by_default(rtnl, &placer->uplink);

	for (enum round round = 0; round < ROUNDS; round++)
		for (uint32_t i = 0; i < placer->peers->selector_count && !status; i++)
			status = place_selector(placer, i, round);
	if (status)
		return error_set(error, status, "cannot look up routes: %s",
				 rtnl_why(rtnl, status));
	for (size_t i = 0; i < placer->host->count; i++) {
		struct assignment *assignment = &placer->assignments[i];

		if (assignment->count)
			qsort(assignment->selectors, assignment->count, sizeof(uint32_t),
			      compare_indexes);
		if (assignment->shaped && placer->policy->default_bps &&
		    give_default_rate(placer, i, error))
			return -EPERM;
	}
	return 0;
}

struct assignment *resolve_interface_peers(const struct state *host, const struct peers *peers,
					   const struct policy *policy, struct diagnostics *notes,
					   struct error *error)
{
	CLEANUP(free) enum reason *reasons = calloc(host->count + 1, sizeof(*reasons));
	CLEANUP(free) int *first_index = calloc(peers->count + 1, sizeof(*first_index));
	struct placer placer = {
		.host = host,
		.peers = peers,
		.policy = policy,
		.notes = notes,
		.assignments = calloc(host->count + 1, sizeof(*placer.assignments)),
		.reasons = reasons,
		.first_index = first_index,
	};

	if (!placer.assignments || !reasons || !first_index)
		error_format(error, "out of memory");
	else if (place_all(&placer, error) == 0)
		return placer.assignments;
	resolve_interface_free(host, placer.assignments);
	return NULL;
}

void resolve_interface_free(const struct state *host, struct assignment *assignments)
{
	for (size_t i = 0; assignments && i < host->count; i++)
		free(assignments[i].selectors);
	free(assignments);
}
