// SPDX-License-Identifier: BSD-2-Clause
/* `place`: a placement in a domain's definition, for guests whose memory cannot move. */
#include "commands.h"

#include "act/define.h"
#include "observe/inventory.h"
#include "observe/uplink_resolve.h"
#include "decide/explain.h"
#include "decide/node_usage.h"
#include "common/log.h"
#include "common/daemon/privilege.h"
#include "common/config/units.h"

#include <string.h>

#define SAMPLE_US 300000

static struct domain_info *read_stopped(const struct site *site, virDomainPtr domain,
					struct error *error)
{
	CLEANUP(xmlFreeDoc)
	xmlDoc *document = domain_definition(domain, VIR_DOMAIN_XML_INACTIVE, error);

	return document ? domain_info_from_xml(site, xmlDocGetRootElement(document), error) : NULL;
}

/* A stopped guest counts too if it has been given a place, as it will want that when it starts. */
static void add_neighbour(struct inventory *fleet, virDomainPtr domain)
{
	CLEANUP(domain_info_free) struct domain_info *facts = NULL;
	struct error ignored;

	if (domain_info_read(&fleet->site, domain, &facts, &ignored) == -ENOENT)
		facts = read_stopped(&fleet->site, domain, &ignored);

	struct guest *guest = facts && (facts->pid || facts->definition.defined)
				      ? inventory_add(fleet, facts->definition.uuid)
				      : NULL;

	if (!guest)
		return;
	guest->state.reserved = site_nodes(&fleet->site, &facts->definition.defined_nodes);
	inventory_set_facts(fleet, guest, TAKE(facts));
}

static int survey(struct inventory *fleet, virConnectPtr connection, struct error *error)
{
	CLEANUP(free) virDomainPtr *domains = NULL;
	int count = virConnectListAllDomains(connection, &domains, 0);

	if (count < 0)
		return domain_failure(error, "cannot list the domains");
	for (int i = 0; i < count; i++) {
		add_neighbour(fleet, domains[i]);
		virDomainFree(domains[i]);
	}
	return 0;
}

/* The guest as it will start, with the memory that it has now counted as its own. */
static struct guest *add_subject(struct inventory *fleet, virDomainPtr domain, const xmlNode *root,
				 struct error *error)
{
	CLEANUP(domain_info_free)
	struct domain_info *facts = domain_info_from_xml(&fleet->site, root, error);

	if (!facts)
		return NULL;
	if (facts->hold == HOLD_PINNED || facts->hold == HOLD_VHOST_USER) {
		error_format(
			error,
			facts->hold == HOLD_PINNED
				? "its definition has someone else's pins or <numatune>; remove them with \"virsh edit\" first"
				: "it uses vhost-user, so its place depends on the switch that serves it");
		return NULL;
	}

	struct guest *guest = inventory_add(fleet, facts->definition.uuid);

	if (!guest) {
		error_format(error, "out of memory");
		return NULL;
	}
	if (guest->facts)
		memcpy(facts->resident_bytes, guest->facts->resident_bytes,
		       sizeof(facts->resident_bytes));
	uplink_resolve_trace(virDomainGetConnect(domain), fleet->site.root, &facts->definition);
	inventory_set_facts(fleet, guest, TAKE(facts));
	guest->state.reserved = 0;
	return guest;
}

static int add_placement(const struct options *options, const struct config *config,
			 virDomainPtr domain, xmlNode *root, struct error *error)
{
	CLEANUP(inventory_free)
	struct inventory *fleet = inventory_new(config, options->root ?: "", error);

	if (!fleet || survey(fleet, virDomainGetConnect(domain), error) < 0)
		return -EIO;
	if (fleet->site.topology->node_count < 2)
		return error_set(error, EINVAL,
				 "this host has one NUMA node, so there is nothing to place");

	struct guest *guest = add_subject(fleet, domain, root, error);

	if (!guest || inventory_sample(fleet, units_now_ns(), error) < 0)
		return -EIO;
	usleep(SAMPLE_US);
	if (inventory_sample(fleet, units_now_ns(), error) < 0)
		return -EIO;
	if (nodes_sum(guest->nic_shares, nodes_all(&fleet->snapshot)) <= 0)
		return error_set(
			error, ENOENT,
			"the node of its NIC is unknown; \"node =\" in a [nic NAME] or [guest NAME] section supplies it");

	struct layout layout = { inventory_seat_for_start(fleet, guest, false), fleet->usable,
				 config_emulator_share(config) };

	if (!layout.seat.nodes)
		return error_set(error, ENOSPC, "no node has room for its %u vCPUs and %s",
				 guest->state.vcpus, units_bytes(guest->state.memory_bytes).text);
	log_info("%s belongs on %s, %s", guest_name(guest),
		 explain_nodes(&fleet->snapshot, layout.seat.nodes).text,
		 guest->nic_shares[layout.seat.home] > 0 ? "beside its NIC"
							 : "the nearest to its NIC that has room");
	return define_placement(&fleet->site, &layout, &guest->facts->definition, root, error);
}

static int place(const struct options *options, const struct config *config, virDomainPtr domain,
		 struct error *error)
{
	if (virDomainIsPersistent(domain) != 1)
		return error_set(error, EINVAL,
				 "it is transient, and has no definition to write to");

	/* Without its secrets, defining it again would drop them. A dry run prints, so leaves them
	 * out. */
	unsigned int flags =
		VIR_DOMAIN_XML_INACTIVE | (options->dry_run ? 0 : VIR_DOMAIN_XML_SECURE);
	CLEANUP(xmlFreeDoc) xmlDoc *document = domain_definition(domain, flags, error);
	xmlNode *root = xmlDocGetRootElement(document);
	int undone = root ? define_undo(root, error) : -EIO;

	if (undone < 0 ||
	    (!options->undo && add_placement(options, config, domain, root, error) < 0))
		return -EIO;
	if (options->undo && !undone)
		return error_set(error, ENOENT, "its definition has no placement of ours");

	CLEANUP(free) char *text = xml_format(root);

	if (!text)
		return error_no_memory(error);
	if (options->dry_run)
		return puts(text);

	CLEANUP(virDomainFree)
	virDomainPtr defined = virDomainDefineXML(virDomainGetConnect(domain), text);

	if (!defined)
		return domain_failure(error, "cannot change its definition");
	return printf("The placement is %s its definition, from its next start on.\n",
		      options->undo ? "out of" : "in");
}

int command_place(struct options *options, char **arguments)
{
	struct error error;
	CLEANUP(config_free) struct config *config = config_load(options->config, &error);

	if (!config || privilege_require(PRIVILEGE(CAP_SYS_PTRACE), &error) < 0)
		return log_failure(&error);

	CLEANUP(virConnectClose) virConnectPtr connection = domain_connect(config->uri, &error);

	if (!connection)
		return log_failure(&error);

	CLEANUP(virDomainFree)
	virDomainPtr domain = virDomainLookupByName(connection, arguments[0])
				      ?: virDomainLookupByUUIDString(connection, arguments[0]);

	if (!domain)
		error_format(&error, "libvirt has no such domain");
	else if (place(options, config, domain, &error) >= 0)
		return EXIT_SUCCESS;
	log_error("cannot place %s: %s", arguments[0], error.text);
	return EXIT_FAILURE;
}
