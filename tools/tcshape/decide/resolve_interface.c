// SPDX-License-Identifier: BSD-2-Clause
#include "decide/resolve_interface.h"

#include <string.h>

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
	const struct routes *routes;
	struct assignment *assignments; /* by device, as is `reasons` */
	enum reason *reasons;		/* the strongest that any address has */
	int *first_index;		/* by peer: the first interface that it got */
};

/* One selector, with the words for it in diagnostics. */
struct subject {
	uint32_t index;
	const struct selector *selector;
	const struct peer_route *route;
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
	if (!device || !device->can_shape) {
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
	*first = *first ?: device->link->ifindex;
	if (*first != device->link->ifindex)
		diagnostics_remark(
			resolver->diagnostics,
			"AS %s is on both %s and %s, and gets its rate on each", subject->as_id,
			state_device(resolver->state, *first)->link->name, device->link->name);
	return 0;
}

static bool leaves_by(const struct peer_route *route, int ifindex)
{
	for (size_t i = 0; i < route->count; i++)
		if (route->ifindexes[i] == ifindex)
			return true;
	return false;
}

static int resolve_named(const struct resolver *resolver, const struct subject *subject,
			 const char *name)
{
	const struct links *links = &resolver->state->links;
	const struct link *link = links_by_name(links, name);
	const struct peer_route *route = subject->route;

	if (!link) {
		diagnostics_warn(resolver->diagnostics,
				 "AS %s (%s) is waiting for the interface %s", subject->as_id,
				 subject->text, name);
		return 0;
	}
	if (route->count && !leaves_by(route, link->ifindex) &&
	    !match_is_link_local(&subject->selector->key)) {
		const struct link *actual = links_by_index(links, route->ifindexes[0]);

		diagnostics_warn(
			resolver->diagnostics,
			"AS %s: the route to %s leaves by %s, not %s; the limit holds only for packets that cross %s with that address, which behind masquerade none do",
			subject->as_id, subject->text, actual ? actual->name : "another interface",
			name, name);
	}
	return assign(resolver, subject, state_device(resolver->state, link->ifindex), BY_NAME);
}

static int resolve_routed(const struct resolver *resolver, const struct subject *subject)
{
	const struct peer_route *route =
		subject->route->count ? subject->route : &resolver->routes->uplink;
	int status = 0;

	if (route->local && !match_is_prefix(&subject->selector->key)) {
		diagnostics_warn(resolver->diagnostics,
				 "AS %s: skipping %s, which is this host's own address",
				 subject->as_id, subject->text);
		return 0;
	}
	if (!route->count)
		diagnostics_warn(resolver->diagnostics, "AS %s is waiting for a route to %s",
				 subject->as_id, subject->text);
	for (size_t i = 0; i < route->count && !status; i++)
		status = assign(resolver, subject,
				state_device(resolver->state, route->ifindexes[i]),
				route->is_default ? BY_DEFAULT_ROUTE : BY_ROUTE);
	return status;
}

struct guess {
	int ifindex; /* or 0 */
	bool by_default_route;
	const char *grounds;
};

static struct guess guess_link(const struct resolver *resolver, const struct subject *subject)
{
	const struct state *state = resolver->state;
	const struct peer_route *uplink = &resolver->routes->uplink, *own = subject->route;

	if (own->neighbour_on)
		return (struct guess){ own->neighbour_on, false, "it is a known neighbour there" };
	for (size_t i = 0; i < state->count; i++) {
		int ifindex = state->devices[i].link->ifindex;

		/* Such a guess must not lend weight to the default route that it may be from. */
		if (plan_find(&state->devices[i].present, &subject->selector->key))
			return (struct guess){ ifindex, leaves_by(uplink, ifindex),
					       "it is limited there already" };
	}
	for (size_t i = 0; i < state->count; i++)
		if (resolver->reasons[i] > BY_DEFAULT_ROUTE)
			return (struct guess){ state->devices[i].link->ifindex, false,
					       "other peers are there" };
	if (uplink->count)
		return (struct guess){ uplink->ifindexes[0], true,
				       "the default route leaves there" };
	return (struct guess){ own->count ? own->ifindexes[0] : 0, own->is_default,
			       "it is the kernel's first choice" };
}

static int resolve_link_local(const struct resolver *resolver, const struct subject *subject)
{
	struct guess guess = guess_link(resolver, subject);
	const struct device *device = state_device(resolver->state, guess.ifindex);

	if (!device) {
		diagnostics_warn(resolver->diagnostics,
				 "AS %s is waiting for an interface that can reach %s",
				 subject->as_id, subject->text);
		return 0;
	}
	diagnostics_remark(
		resolver->diagnostics,
		"AS %s: chose %s for the link-local %s, as %s; to choose another, add %%INTERFACE to it or use --dev",
		subject->as_id, device->link->name, subject->text, guess.grounds);
	return assign(resolver, subject, device,
		      guess.by_default_route ? BY_DEFAULT_ROUTE : BY_ROUTE);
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
		.route = &resolver->routes->items[index],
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

	const struct device *device = state_device(resolver->state, link->ifindex);

	if (!device || !device->can_shape)
		return error_set(error, EINVAL, "%s is neither an Ethernet nor a tun device", name);
	if (resolver->config->default_bps)
		claim(resolver, device, BY_NAME);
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

static int resolve_all(const struct resolver *resolver, struct error *error)
{
	if (claim_named_device(resolver, error))
		return -EINVAL;
	for (enum round round = 0; round < ROUNDS; round++)
		for (uint32_t i = 0; i < resolver->peers->selector_count; i++)
			if (resolve_selector(resolver, i, round))
				return error_no_memory(error);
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

struct assignment *resolve_interface_peers(const struct state *state, const struct routes *routes,
					   const struct peers *peers, const struct config *config,
					   struct diagnostics *diagnostics, struct error *error)
{
	CLEANUP(free) enum reason *reasons = calloc(state->count + 1, sizeof(*reasons));
	CLEANUP(free) int *first_index = calloc(peers->count + 1, sizeof(*first_index));
	struct resolver resolver = {
		.state = state,
		.routes = routes,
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
