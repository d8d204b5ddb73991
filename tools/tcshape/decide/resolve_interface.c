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

struct resolver {
	const struct state *state;
	const struct peers *peers;
	const struct config *config;
	struct diagnostics *diagnostics;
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

static void claim(const struct resolver *resolver, const struct device *device, enum reason reason)
{
	size_t at = device - resolver->state->devices;

	resolver->assignments[at].shaped = true;
	resolver->reasons[at] = MAX(resolver->reasons[at], reason);
}

static int assign(const struct resolver *resolver, const struct subject *subject,
		  const struct device *device, enum reason reason)
{
	if (!device || !link_can_be_shaped(device->link)) {
		diagnostics_warn(
			resolver->diagnostics,
			"AS %s is not limited at %s: %s is neither an Ethernet nor a tun device",
			subject->as_id, subject->text,
			device ? device->link->name : "its interface");
		return 0;
	}

	struct assignment *assignment = &resolver->assignments[device - resolver->state->devices];
	int *first = &resolver->first_index[subject->selector->peer];
	uint32_t *slot = array_append(&assignment->selectors, &assignment->count, sizeof(*slot));

	if (!slot)
		return -ENOMEM;
	*slot = subject->index;
	claim(resolver, device, reason);
	*first = *first ?: device->link->index;
	if (*first != device->link->index)
		diagnostics_remark(
			resolver->diagnostics,
			"AS %s is on both %s and %s, and gets its rate on each", subject->as_id,
			state_device(resolver->state, *first)->link->name, device->link->name);
	return 0;
}

static int assign_routes(const struct resolver *resolver, const struct subject *subject,
			 const struct routes *routes)
{
	int status = 0;

	for (size_t i = 0; i < routes->count && !status; i++)
		status =
			assign(resolver, subject, state_device(resolver->state, routes->indexes[i]),
			       routes->by_default ? BY_DEFAULT_ROUTE : BY_ROUTE);
	return status;
}

static int check_route(const struct resolver *resolver, const struct subject *subject,
		       const struct link *named)
{
	const struct shape_key *key = &subject->selector->key;
	struct routes routes;

	if (key->kind == SHAPE_MARK || match_is_link_local(key))
		return 0;

	int status = routes_by_route(resolver->state->rtnl, key, &routes);

	if (status || !routes.count || routes_has(&routes, named->index))
		return status;

	const struct link *actual = links_by_index(&resolver->state->links, routes.indexes[0]);

	diagnostics_warn(
		resolver->diagnostics,
		"AS %s: the route to %s leaves by %s, not %s; the limit holds only for packets that cross %s with that address, which behind masquerade none do",
		subject->as_id, subject->text, actual ? actual->name : "another interface",
		named->name, named->name);
	return 0;
}

static int resolve_named(const struct resolver *resolver, const struct subject *subject,
			 const char *name)
{
	const struct link *link = links_by_name(&resolver->state->links, name);

	if (!link) {
		diagnostics_warn(resolver->diagnostics,
				 "AS %s (%s) is waiting for the interface %s", subject->as_id,
				 subject->text, name);
		return 0;
	}
	return check_route(resolver, subject, link)
		       ?: assign(resolver, subject, state_device(resolver->state, link->index),
				 BY_NAME);
}

static int resolve_routed(const struct resolver *resolver, const struct subject *subject)
{
	const struct shape_key *key = &subject->selector->key;
	struct routes routes;
	int status = routes_by_route(resolver->state->rtnl, key, &routes);

	if (status)
		return status;
	if (routes.local && !match_is_prefix(key)) {
		diagnostics_warn(resolver->diagnostics,
				 "AS %s: skipping %s, which is this host's own address",
				 subject->as_id, subject->text);
		return 0;
	}
	if (!routes.count && !resolver->uplink.count)
		diagnostics_warn(resolver->diagnostics, "AS %s is waiting for a route to %s",
				 subject->as_id, subject->text);
	return assign_routes(resolver, subject, routes.count ? &routes : &resolver->uplink);
}

/* Guesses among the interfaces, and returns the grounds for the guess. */
static const char *guess_link(const struct resolver *resolver, const struct shape_key *key,
			      struct routes *routes)
{
	const struct state *state = resolver->state;

	if (routes->count)
		return "it is a known neighbour there";
	for (size_t i = 0; i < state->count; i++)
		if (plan_find(&state->devices[i].present, key))
			routes_add(routes, state->devices[i].link->index);
	/* Such a guess must not lend weight to the default route that it may have come from. */
	routes->by_default = routes->count && routes_has(&resolver->uplink, routes->indexes[0]);
	if (routes->count)
		return "it is limited there already";
	for (size_t i = 0; i < state->count; i++)
		if (resolver->reasons[i] > BY_DEFAULT_ROUTE)
			routes_add(routes, state->devices[i].link->index);
	if (routes->count)
		return "other peers are there";
	*routes = resolver->uplink;
	return routes->count ? "the default route leaves there" : "it is the kernel's first choice";
}

static int resolve_link_local(const struct resolver *resolver, const struct subject *subject)
{
	const struct shape_key *key = &subject->selector->key;
	struct routes routes;
	int status = routes_by_neighbour(resolver->state->rtnl, key, &routes);
	const char *grounds = guess_link(resolver, key, &routes);

	if (!status && !routes.count)
		status = routes_by_route(resolver->state->rtnl, key, &routes);
	if (status)
		return status;

	const struct device *device =
		routes.count ? state_device(resolver->state, routes.indexes[0]) : NULL;

	if (!device) {
		diagnostics_warn(resolver->diagnostics,
				 "AS %s is waiting for an interface that can reach %s",
				 subject->as_id, subject->text);
		return 0;
	}
	diagnostics_remark(
		resolver->diagnostics,
		"AS %s: chose %s for the link-local %s, as %s; to choose another, add %%INTERFACE to it or use --dev",
		subject->as_id, device->link->name, subject->text, grounds);
	routes.count = 1;
	return assign_routes(resolver, subject, &routes);
}

static int resolve_mark(const struct resolver *resolver, const struct subject *subject)
{
	bool placed = false;

	for (size_t i = 0; i < resolver->state->count; i++) {
		if (!resolver->reasons[i])
			continue;
		if (assign(resolver, subject, &resolver->state->devices[i], NOT_THERE))
			return -ENOMEM;
		placed = true;
	}
	if (!placed)
		diagnostics_warn(resolver->diagnostics,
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

static int resolve_selector(const struct resolver *resolver, uint32_t index, enum round round)
{
	const struct selector *selector = &resolver->peers->selectors[index];
	const char *name = selector->interface[0] ? selector->interface : resolver->config->device;
	enum round own = *name				       ? ROUND_CERTAIN
			 : selector->key.kind == SHAPE_MARK    ? ROUND_MARK
			 : match_is_link_local(&selector->key) ? ROUND_LINK_LOCAL
							       : ROUND_CERTAIN;

	if (own != round)
		return 0;

	struct subject subject = {
		.index = index,
		.selector = selector,
		.as_id = resolver->peers->items[selector->peer].id.text,
	};

	match_format(&selector->key, subject.text);
	if (round == ROUND_MARK)
		return resolve_mark(resolver, &subject);
	if (round == ROUND_LINK_LOCAL)
		return resolve_link_local(resolver, &subject);
	return *name ? resolve_named(resolver, &subject, name) : resolve_routed(resolver, &subject);
}

static int claim_named_device(const struct resolver *resolver, struct error *error)
{
	const char *name = resolver->config->device;
	const struct link *link = links_by_name(&resolver->state->links, name);

	if (!*name || (!link && resolver->config->device_may_wait))
		return 0;
	if (!link)
		return error_set(error, ENODEV,
				 "there is no interface %s; --watch would wait for it", name);
	if (!link_can_be_shaped(link))
		return error_set(error, EINVAL, "%s is neither an Ethernet nor a tun device", name);
	if (resolver->config->default_bps)
		claim(resolver, state_device(resolver->state, link->index), BY_NAME);
	return 0;
}

static int give_default_rate(const struct resolver *resolver, size_t at, struct error *error)
{
	const struct config *config = resolver->config;
	const struct device *device = &resolver->state->devices[at];
	const char *name = device->link->name;
	bool in_force = plan_class(&device->present, SHAPE_CLASS_UNLISTED)->used;

	if (resolver->reasons[at] == BY_DEFAULT_ROUTE) {
		if (config->uplink == UPLINK_REFUSE)
			return error_set(
				error, EPERM,
				"refusing a default rate on %s: only the default route leads peers there, as it does when a tunnel is down, and all other traffic on it would be held to %s; name the interface, with --dev or with Interface in the file",
				name, units_rate(config->default_bps).text);
		if (config->uplink == UPLINK_WITHHOLD && !in_force) {
			diagnostics_warn(
				resolver->diagnostics,
				"withholding the default rate on %s: only the default route leads peers there; name the interface, with --dev or with Interface in the file",
				name);
			return 0;
		}
		diagnostics_warn(
			resolver->diagnostics,
			"%s carries the default route, and all unlisted traffic on it shares %s",
			name, units_rate(config->default_bps).text);
	}
	resolver->assignments[at].unlisted_bps = config->default_bps;
	return 0;
}

static int compare_indexes(const void *a, const void *b)
{
	return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

static int resolve_all(struct resolver *resolver, struct error *error)
{
	struct rtnl *rtnl = resolver->state->rtnl;

	if (claim_named_device(resolver, error))
		return -EINVAL;

	int status = routes_by_default(rtnl, &resolver->uplink);

	for (enum round round = 0; round < ROUNDS; round++)
		for (uint32_t i = 0; i < resolver->peers->selector_count && !status; i++)
			status = resolve_selector(resolver, i, round);
	if (status)
		return error_set(error, status, "cannot look up routes: %s",
				 rtnl_why(rtnl, status));
	for (size_t i = 0; i < resolver->state->count; i++) {
		struct assignment *assignment = &resolver->assignments[i];

		if (assignment->count)
			qsort(assignment->selectors, assignment->count, sizeof(uint32_t),
			      compare_indexes);
		if (assignment->shaped && resolver->config->default_bps &&
		    give_default_rate(resolver, i, error))
			return -EPERM;
	}
	return 0;
}

struct assignment *resolve_interface_peers(const struct state *state, const struct peers *peers,
					   const struct config *config,
					   struct diagnostics *diagnostics, struct error *error)
{
	CLEANUP(free) enum reason *reasons = calloc(state->count + 1, sizeof(*reasons));
	CLEANUP(free) int *first_index = calloc(peers->count + 1, sizeof(*first_index));
	struct resolver resolver = {
		.state = state,
		.peers = peers,
		.config = config,
		.diagnostics = diagnostics,
		.assignments = calloc(state->count + 1, sizeof(*resolver.assignments)),
		.reasons = reasons,
		.first_index = first_index,
	};

	if (!resolver.assignments || !reasons || !first_index)
		error_format(error, "out of memory");
	else if (resolve_all(&resolver, error) == 0)
		return resolver.assignments;
	resolve_interface_free(state, resolver.assignments);
	return NULL;
}

void resolve_interface_free(const struct state *state, struct assignment *assignments)
{
	for (size_t i = 0; assignments && i < state->count; i++)
		free(assignments[i].selectors);
	free(assignments);
}
