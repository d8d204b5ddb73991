// SPDX-License-Identifier: BSD-2-Clause
/* `place`: a placement in a domain's definition, for guests whose memory cannot move. */
#include "commands.h"

#include "act/act.h"
#include "observe/hypervisor.h"
#include "observe/inventory.h"
#include "decide/explain.h"
#include "decide/node_usage.h"
#include "common/log.h"
#include "common/daemon/privilege.h"
#include "common/config/units.h"

#include <string.h>

#define SAMPLE_US 300000

/* A stopped guest counts too if it has been given a place, as it will want that when it starts. */
static void add_neighbour(struct inventory *inventory, virDomainPtr domain)
{
	CLEANUP(domain_info_free) struct domain_info *info = NULL;
	struct error ignored;

	if (domain_info_read(&inventory->host, (struct subject){ .domain = domain }, &info,
			     &ignored) == -ENOENT) {
		CLEANUP(xmlFreeDoc)
		xmlDoc *stored = domain_definition(domain, VIR_DOMAIN_XML_INACTIVE, &ignored);

		info = domain_info_from_xml(&inventory->host, xmlDocGetRootElement(stored),
					    &ignored);
	}

	struct guest *guest = info && (info->pid || info->definition.defined)
				      ? inventory_add(inventory, info->definition.uuid)
				      : NULL;

	if (!guest)
		return;
	guest->state.reserved = host_nodes(&inventory->host, &info->definition.defined_nodes);
	inventory_set_info(inventory, guest, TAKE(info));
}

static int add_neighbours(struct inventory *inventory, virConnectPtr connection,
			  struct error *error)
{
	CLEANUP(free) virDomainPtr *domains = NULL;
	int count = virConnectListAllDomains(connection, &domains, 0);

	if (count < 0)
		return domain_failure(error, "cannot list the domains");
	for (int i = 0; i < count; i++) {
		add_neighbour(inventory, domains[i]);
		virDomainFree(domains[i]);
	}
	return 0;
}

/* The guest as it will start, with the memory that it has now counted as its own. */
static int add_subject(struct inventory *inventory, virDomainPtr domain, const xmlNode *root,
		       struct guest **guest, struct error *error)
{
	CLEANUP(domain_info_free)
	struct domain_info *info = domain_info_from_xml(&inventory->host, root, error);

	if (!info)
		return -EINVAL;
	/* Our pins would replace its own, but they go with a range in <vcpu>. */
	if (info->skip == SKIP_PINNED ||
	    (info->definition.has_pins &&
	     !cpuset_covers(&info->definition.range, &inventory->host.shared)))
		return error_set(
			error, EBUSY,
			"its definition has someone else's pins or <numatune>; remove them with \"virsh edit\" first");
	if (info->skip == SKIP_VHOST_USER)
		return error_set(
			error, EBUSY,
			"it uses vhost-user, so its place depends on the switch that serves it");
	*guest = inventory_add(inventory, info->definition.uuid);
	if (!*guest)
		return error_no_memory(error);
	if ((*guest)->info)
		memcpy(info->resident_bytes, (*guest)->info->resident_bytes,
		       sizeof(info->resident_bytes));
	uplink_resolve(virDomainGetConnect(domain), inventory->host.root, &info->definition);
	inventory_set_info(inventory, *guest, TAKE(info));
	(*guest)->state.reserved = 0;
	return 0;
}

static int add_placement(const struct options *options, const struct config *config,
			 virDomainPtr domain, xmlNode *root, struct error *error)
{
	CLEANUP(inventory_free)
	struct inventory *inventory = inventory_new(config, options->root ?: "", error);
	struct guest *guest = NULL;

	if (!inventory || add_neighbours(inventory, virDomainGetConnect(domain), error) < 0)
		return -EIO;
	if (inventory->host.topology->node_count < 2)
		return error_set(error, EINVAL,
				 "this host has one NUMA node, so there is nothing to place");
	if (add_subject(inventory, domain, root, &guest, error) < 0 ||
	    inventory_sample(inventory, units_now_ns(), error) < 0)
		return -EIO;
	usleep(SAMPLE_US);
	if (inventory_sample(inventory, units_now_ns(), error) < 0)
		return -EIO;
	if (nodes_sum(guest->seen.nic_shares, nodes_all(&inventory->snapshot)) <= 0)
		return error_set(
			error, ENOENT,
			"the node of its NIC is unknown; \"node =\" in a [nic NAME] or [guest NAME] section supplies it");

	struct placement placement = inventory_plan_start(inventory, guest, false);

	if (!placement.nodes)
		return error_set(error, ENOSPC, "no node has room for its %u vCPUs and %s",
				 guest->state.vcpus, units_bytes(guest->state.memory_bytes).text);
	log_info("%s belongs on %s, %s", guest_name(guest),
		 explain_nodes(&inventory->snapshot, placement.nodes).text,
		 guest->seen.nic_shares[placement.home] > 0
			 ? "beside its NIC"
			 : "the nearest to its NIC that has room");
	return define_placement(&inventory->host, placement, &guest->info->definition, root, error);
}

static int place(const struct options *options, const struct config *config, virDomainPtr domain,
		 struct error *error)
{
	if (virDomainIsPersistent(domain) != 1)
		return error_set(error, EINVAL,
				 "it is transient, and has no definition to write to");

	/* Defining it again without its secrets would drop them, but a dry run prints it. */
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
	if (!hypervisor_is_libvirt(config)) {
		log_error(
			"place writes to a libvirt definition, and the guests here are plain processes; set %s's CPUs and nodes in its manager",
			arguments[0]);
		return EXIT_FAILURE;
	}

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
