// SPDX-License-Identifier: BSD-2-Clause
#include "decide/resolve_interface.h"

#include <string.h>

#include "common/array.h"

struct resolver {
	const struct state *state;
	const struct routes *routes;
	const struct peers *peers;
	const struct config *config;
	struct assignment *assignments; /* by device */
	struct diagnostics *diagnostics;
	const struct device **first_device; /* by peer */
};

/* One selector, with the words for it in diagnostics. */
struct subject {
	const struct selector *selector;
	const struct peer_route *route;
	const char *as_id, *text;
};

static struct assignment *claim(const struct resolver *resolver, const struct device *device,
				enum reason reason)
{
	struct assignment *assignment = &resolver->assignments[device - resolver->state->devices];

	assignment->reason = MAX(assignment->reason, reason);
	return assignment;
}

static int add_selector(const struct resolver *resolver, const struct subject *subject,
			const struct device *device, enum reason reason)
{
	struct assignment *assignment = claim(resolver, device, reason);
	uint32_t *slot = array_append(&assignment->selectors, &assignment->count, sizeof(*slot));

	if (!slot)
		return -ENOMEM;
	*slot = subject->selector - resolver->peers->selectors;
	return 0;
}

/* What a bridge passes from one port to another meets the ports' hooks, and never its own. */
static int add_to_ports(const struct resolver *resolver, const struct subject *subject,
			const struct link *bridge)
{
	const struct state *state = resolver->state;
	size_t ports = 0;

	ARRAY_FOREACH(device, state->devices, state->count)
		ports += device->link->master == bridge->ifindex;
	ARRAY_FOREACH(device, state->devices, ports > 1 ? state->count : 0) {
		if (device->link->master == bridge->ifindex && device->can_shape &&
		    add_selector(resolver, subject, device, BY_BRIDGE))
			return -ENOMEM;
	}
	return 0;
}

static void note_device(const struct resolver *resolver, const struct subject *subject,
			const struct device *device)
{
	const struct peer *all = resolver->peers->items;

	for (const struct peer *peer = &all[subject->selector->peer]; peer; peer = peer->parent) {
		const struct device **first = &resolver->first_device[peer - all];

		if (*first && *first != device)
			diagnostics_remark(resolver->diagnostics,
					   "AS %s is on both %s and %s, and gets its rate on each",
					   peer->id.text, (*first)->link->name, device->link->name);
		*first = *first ?: device;
	}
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
	note_device(resolver, subject, device);
	if (reason != NOT_THERE && strcmp(device->link->kind, "bridge") == 0 &&
	    add_to_ports(resolver, subject, device->link))
		return -ENOMEM;
	return add_selector(resolver, subject, device, reason);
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
	if (route->count && !leaves_by(route, link->ifindex) && !leaves_by(route, link->master) &&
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

static int choose(const struct resolver *resolver, const struct subject *subject, int ifindex,
		  bool by_default_route, const char *grounds)
{
	const struct device *device = state_device(resolver->state, ifindex);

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
	return assign(resolver, subject, device, by_default_route ? BY_DEFAULT_ROUTE : BY_ROUTE);
}

static int resolve_link_local(const struct resolver *resolver, const struct subject *subject)
{
	const struct state *state = resolver->state;
	const struct peer_route *uplink = &resolver->routes->uplink, *own = subject->route;

	if (own->neighbour_on)
		return choose(resolver, subject, own->neighbour_on, false,
			      "it is a known neighbour there");
	/* This guess must not lend weight to the default route that it may be from. */
	ARRAY_FOREACH(device, state->devices, state->count)
		if (!device->link->master && plan_find(device->present, &subject->selector->key))
			return choose(resolver, subject, device->link->ifindex,
				      leaves_by(uplink, device->link->ifindex),
				      "it is limited there already");
	for (size_t i = 0; i < state->count; i++)
		if (resolver->assignments[i].reason > BY_DEFAULT_ROUTE)
			return choose(resolver, subject, state->devices[i].link->ifindex, false,
				      "other peers are there");
	if (uplink->count)
		return choose(resolver, subject, uplink->ifindexes[0], true,
			      "the default route leaves there");
	return choose(resolver, subject, own->count ? own->ifindexes[0] : 0, own->is_default,
		      "it is the kernel's first choice");
}

static int resolve_mark(const struct resolver *resolver, const struct subject *subject)
{
	bool placed = false;

	for (size_t i = 0; i < resolver->state->count; i++) {
		if (!resolver->assignments[i].reason)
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

	const struct address_text key = match_text(&selector->key);
	const struct subject subject = { selector, &resolver->routes->items[index],
					 resolver->peers->items[selector->peer].id.text, key.text };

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
	bool in_force = plan_class(device->present, SHAPE_CLASS_UNLISTED)->used;

	if (resolver->assignments[at].reason == BY_DEFAULT_ROUTE) {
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

int resolve_interfaces(const struct state *state, const struct routes *routes,
		       const struct peers *peers, const struct config *config,
		       struct assignment *assignments, struct diagnostics *diagnostics,
		       struct error *error)
{
	CLEANUP(free) const struct device **first = calloc(peers->count + 1, sizeof(*first));
	const struct resolver resolver = { state,	routes,	     peers, config,
					   assignments, diagnostics, first };
	int status = first ? claim_named_device(&resolver, error) : error_no_memory(error);

	for (enum round round = 0; round < ROUNDS && !status; round++)
		for (uint32_t i = 0; i < peers->selector_count; i++)
			if (resolve_selector(&resolver, i, round))
				return error_no_memory(error);
	for (size_t i = 0; i < state->count && !status; i++) {
		if (assignments[i].count)
			qsort(assignments[i].selectors, assignments[i].count, sizeof(uint32_t),
			      compare_indexes);
		if (assignments[i].reason > BY_BRIDGE && config->default_bps)
			status = give_default_rate(&resolver, i, error);
	}
	return status;
}
