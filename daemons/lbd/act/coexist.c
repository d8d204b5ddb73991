// SPDX-License-Identifier: BSD-2-Clause
#include "act/coexist.h"

#include "bpf/suite.h"
#include "common/net/coexist.h"

#include <bpf/bpf.h>
#include <vnf/hooks.h>

static uint32_t service_traits(const struct service_config *service,
			       const struct service_routes *routes)
{
	return routes->remote && service->forward == LB_FORWARD_DSR ? COEXIST_DSR : 0;
}

static bool has_hook(const struct link *link, enum suite_priority priority)
{
	struct vnf_hook hook = { link->ifindex, VNF_HOOK_INGRESS, .priority = priority };

	return vnf_hook_find(&hook, NULL, &(uint32_t){ 0 }) >= 0;
}

static void say(UNUSED void *context, enum log_level level, const char *interface, const char *text)
{
	log_message(level, "%s: %s", interface, text);
}

void coexist_sync(const struct datapath *datapath, const struct config *config,
		  const struct network *network)
{
	uint32_t traits = config->hook == HOOK_XDP ? COEXIST_XDP : 0;

	for (size_t i = 0; i < config->service_count; i++)
		traits |= service_traits(&config->services[i], &network->service_routes[i]);
	bpf_map_update_elem(datapath->coexist_fd, &(uint32_t){ 0 }, &traits, BPF_ANY);
	for (size_t i = 0; i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];
		const struct link *link = interface->link;
		uint32_t here = interface->ethernet ? traits : traits & ~COEXIST_XDP;

		if (interface->balanced && has_hook(link, SUITE_PRIORITY_SHAPE_CLASSIFY))
			coexist_review(link->name, here, say, NULL);
		if (interface->balanced && here & COEXIST_XDP &&
		    has_hook(link, SUITE_PRIORITY_DPID))
			log_warning(
				"%s: what lbd forwards at XDP escapes dpid and its rules: set hook = tc",
				link->name);
	}
}
