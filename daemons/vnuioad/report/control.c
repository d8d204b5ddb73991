// SPDX-License-Identifier: BSD-2-Clause
#include "daemon.h"

#include "common/text.h"
#include "common/config/units.h"

#define SAY(...) text_append(text, size, __VA_ARGS__)

static void say_nics(char *text, size_t size, const struct guest *guest)
{
	const struct definition *definition = guest->info ? &guest->info->definition : NULL;

	SAY("%s ", guest_name(guest));
	if (!guest->seen.nics.count)
		SAY("has no physical NIC behind it");
	for (int i = 0; i < guest->seen.nics.count; i++) {
		const struct uplink *nic = &guest->seen.nics.items[i];

		SAY("%s %s on ", i ? ", and through" : "reaches the network through", nic->name);
		if (nic->node < 0)
			SAY("an unknown node");
		else
			SAY("node %d", nic->node);
	}
	SAY(".\n");
	for (size_t i = 0; definition && guest->state.pps == 0 && i < definition->port_count; i++) {
		if (*definition->ports[i].pci && !definition->ports[i].ignored)
			SAY("The host sees no packets on %s, which is passed through; some drivers count none.\n",
			    definition->ports[i].pci);
	}
}

static void say_shared_counts(char *text, size_t size, const struct network *network,
			      const struct guest *guest)
{
	for (size_t i = 0; guest->info && i < guest->info->definition.port_count; i++) {
		const struct link *pf =
			links_by_name(&network->links, guest->info->definition.ports[i].pf);

		if (pf && network->states[pf - network->links.items].port_packets)
			SAY("%s counts its VFs only together, so each guest's VF is given an equal share.\n",
			    pf->name);
	}
}

static void say_circumstances(char *text, size_t size, const struct placer *placer,
			      const struct guest *guest)
{
	uint64_t ago_s = (units_now_ns() - guest->timers.acted_ns) / NS_PER_S;

	if (guest->state.reserved)
		SAY("Room is reserved for its start on %s.\n",
		    explain_nodes(&placer->inventory->snapshot, guest->state.reserved).text);
	if (guest->timers.acted_ns)
		SAY("The last action, %s ago, was to %s.\n", units_duration(ago_s * NS_PER_S).text,
		    guest->last_action);
	if (placer->dry_run)
		SAY("This is a dry run: its moves are only pretended.\n");
	else if (placer->paused)
		SAY("Nothing moves until \"vnuioad reload\", as \"vnuioad restore\" has paused the daemon.\n");
	else if (!placer_is_connected(placer))
		SAY("It can only be released while libvirt cannot be reached.\n");
}

static json_t *run_explain(void *context, const json_t *request, struct error *error)
{
	const struct placer *placer = context;
	const char *name = json_get_text(request, "name");
	const struct guest *guest = inventory_find(placer->inventory, name);
	struct text_suggestion suggestion = { .word = name };
	char text[8192] = "";

	if (placer->idle)
		return json_string("This host has one NUMA node, so no guest is moved.\n");
	if (guest) {
		say_nics(text, sizeof(text), guest);
		say_shared_counts(text, sizeof(text), &placer->inventory->network, guest);
		text_append(text, sizeof(text), "%s",
			    explain_fully(&placer->inventory->snapshot, &guest->decision).text);
		say_circumstances(text, sizeof(text), placer, guest);
		return json_text(text);
	}
	for (size_t i = 0; i < placer->inventory->count; i++)
		text_suggest(&suggestion, guest_name(placer->inventory->guests[i]));
	if (suggestion.best)
		error_format(error, "no running domain is called \"%.256s\"; did you mean \"%s\"?",
			     name, suggestion.best);
	else
		error_format(error, "no running domain is called \"%.256s\"", name);
	return NULL;
}

static json_t *run_pause(void *context, UNUSED const json_t *request, UNUSED struct error *error)
{
	struct placer *placer = context;

	if (!placer->paused && !placer->dry_run && !placer->idle) {
		log_info("paused for \"vnuioad restore\"; a reload resumes");
		placer->paused = true;
		placer->cancel_pages = true;
	}
	return json_pack("{s:i, s:b}", "acting", placer->acting, "paused", placer->paused);
}

static json_t *run_prepare(void *context, const json_t *request, struct error *error)
{
	struct placer *placer = context;
	const struct host *host = &placer->inventory->host;
	CLEANUP(xmlFreeDoc) xmlDoc *document = xml_parse(json_get_text(request, "xml"), error);
	CLEANUP(domain_info_free)
	struct domain_info *info =
		domain_info_from_xml(host, xmlDocGetRootElement(document), error);

	if (!info)
		return NULL;

	struct guest *guest = placer->idle || placer->processes
				      ? NULL
				      : inventory_add(placer->inventory, info->definition.uuid);

	/* The hook does not wait for us, so this can arrive after the guest has started. */
	if (!guest || (guest->info && guest->info->pid && getsid(guest->info->pid) >= 0))
		return json_false();
	ARRAY_FOREACH(port, info->definition.ports, info->definition.port_count)
		uplink_resolve_pci(host->root, port);
	inventory_set_info(placer->inventory, guest, TAKE(info));
	guest->timers.generation++;
	guest->timers.needs_reservation = true;
	guest->timers.reserved_until_ns = units_now_ns() + placer->config->reserve_ns;
	return json_true();
}

static json_t *run_release(void *context, const json_t *request, UNUSED struct error *error)
{
	struct guest *guest = inventory_find(((struct placer *)context)->inventory,
					     json_get_text(request, "name"));

	if (!guest)
		return json_false();
	if (guest->state.reserved)
		log_info("%s: freed its reservation", guest_name(guest));
	guest->timers.needs_reservation = false;
	guest->state.reserved = guest->timers.reserved_until_ns = guest->timers.read_due_ns = 0;
	return json_true();
}

const struct daemon_command control_commands[] = {
	{ "explain", run_explain },
	{ "pause", run_pause },
	{ "prepare", run_prepare },
	{ "release", run_release },
	{},
};
