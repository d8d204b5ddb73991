// SPDX-License-Identifier: BSD-2-Clause
#include "act/interfaces.h"

#include <bpf/libbpf.h>

#include "common/log.h"

static const char *explain(int code)
{
	switch (-code) {
	case ENODEV:
		return "there is no such interface";
	case EBUSY:
		return "another dpid watches it, or another program's filter has priority 110 there";
	case EPROTONOSUPPORT:
		return "its link type is neither Ethernet nor bare IP";
	default:
		return vnf_strerror(code);
	}
}

static void warn_of_xdp(const char *name)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, xdp);

	if (bpf_xdp_query(if_nametoindex(name), 0, &xdp) == 0 && xdp.attach_mode)
		log_warning(
			"%s: what the program at XDP forwards escapes dpid and its rules: if that is lbd, set hook = tc",
			name);
}

static int attach(const struct interfaces *interfaces, const char *name, struct error *error)
{
	int result =
		vnf_pipeline_attach(interfaces->pipeline, name, VNF_HOOK_INGRESS | VNF_HOOK_EGRESS);

	if (result >= 0)
		warn_of_xdp(name);
	return result < 0 ? error_set(error, result, "cannot watch %s: %s", name, explain(result))
			  : 0;
}

static void detach_others(const struct interfaces *interfaces, const struct interface_list *list,
			  const struct interface_list *kept)
{
	for (size_t i = 0; i < list->count; i++) {
		const char *name = list->names[i];
		int result = interface_list_has(kept, name)
				     ? 0
				     : vnf_pipeline_detach(interfaces->pipeline, name);

		if (result < 0 && result != -ENOENT)
			log_warning("cannot detach from %s: %s", name, explain(result));
	}
}

int interfaces_move_to(struct interfaces *interfaces, const struct interface_list *wanted,
		       struct error *error)
{
	for (size_t i = 0; i < wanted->count; i++) {
		if (!interface_list_has(&interfaces->attached, wanted->names[i]) &&
		    attach(interfaces, wanted->names[i], error) < 0) {
			detach_others(interfaces, wanted, &interfaces->attached);
			return -EINVAL;
		}
	}
	detach_others(interfaces, &interfaces->attached, wanted);
	interfaces->attached = *wanted;
	return 0;
}

int interfaces_repair(const struct interfaces *interfaces, struct error *error)
{
	int result = vnf_pipeline_repair(interfaces->pipeline, NULL), fault = 0;

	if (result > 0)
		log_warning("someone removed or disabled the tap; it is back");
	else if (result < 0)
		fault = error_set(error, result, "cannot put the tap in order for now: %s",
				  vnf_strerror(result));
	for (size_t i = 0; i < interfaces->attached.count; i++) {
		const char *name = interfaces->attached.names[i];

		result = vnf_pipeline_repair(interfaces->pipeline, name);
		if (result > 0)
			log_info("attached to %s again", name);
		else if (result < 0 && !fault)
			fault = error_set(error, result, "cannot watch %s for now: %s", name,
					  explain(result));
	}
	return fault;
}
