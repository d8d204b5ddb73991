/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Packets that belong to a flow without showing its ports: ICMP errors and later fragments. */
#pragma once

#include <vnf/bpf/fragment.h>
#include <vnf/bpf/icmp.h>

#include "bpf/pipeline/act.h"
#include "bpf/pipeline/send.h"
#include "bpf/pipeline/table.h"
#include "bpf/pipeline/wildcard.h"

INLINE bool is_related(const struct packet *packet)
{
	return packet->fragment == PACKET_LATER_FRAGMENT || icmp_is_error(packet);
}

/* Ports may change between ingress and egress. */
INLINE __u8 place_of(const struct visit *visit)
{
	return visit->note.hook == VNF_HOOK_EGRESS;
}

__noinline int remember_datagram(const struct visit *visit)
{
	return visit ? fragment_remember(&visit->packet, place_of(visit)) : -EINVAL;
}

/* The first fragment may be with the listener, or still on its way. */
__noinline int should_wait(const struct visit *visit)
{
	return visit && settings.miss == VNF_MISS_LISTEN && visit->note.hook == VNF_HOOK_INGRESS &&
	       globals.hold != VNF_HOLD_NEVER && !visit->seen && !visit->returning &&
	       fragment_await(&visit->packet, place_of(visit));
}

/* Gives the note the key of the flow that the packet belongs to. Returns 1 if that is known. */
INLINE int find_owner(void *ctx, bool xdp, struct visit *visit)
{
	struct packet quoted;

	if (!icmp_is_error(&visit->packet)) {
		visit->orphan = visit->packet.fragment == PACKET_LATER_FRAGMENT &&
				!fragment_recall(&visit->packet, place_of(visit));
		set_key(visit, &visit->packet.tuple);
		return !visit->orphan;
	}
	visit->quotes = icmp_parse_quote(ctx, xdp, &visit->packet, &quoted);
	if (!visit->quotes)
		return false;
	packet_reverse(&quoted.tuple);
	set_key(visit, &quoted.tuple);
	return true;
}
SHARED(find_owner)

/*
 * Whether rules drop the flows that a listener judges. A rule for all the rest must not break the
 * flows that pass, so an error then shares its flow's fate, and neighbour discovery passes as ARP
 * does.
 */
INLINE bool is_filtering(void)
{
	return option(VNF_PIPELINE_COUNT_FRAGMENTS) && settings.miss == VNF_MISS_LISTEN &&
	       (globals.hold == VNF_HOLD_ALWAYS || globals.hold == VNF_HOLD_IF_READY);
}

/* Finds its rule. Returns FATE_OPEN for an error that is to be a flow of its own as well. */
INLINE enum fate on_related(void *ctx, bool xdp, struct visit *visit,
			    struct vnf_pipeline_stats *stats)
{
	bool fresh = !visit->seen && !visit->returning, fragment = visit->packet.fragment;
	struct pipeline_flow *flow = NULL;

	if (CALL(find_owner, ctx, xdp, visit) > 0)
		flow = find_flow(&visit->note.key);
	if (visit->orphan && should_wait(visit) && send(ctx, xdp, visit, PIPELINE_EARLY))
		return FATE_HANDED;
	/* As its first fragment does, it counts at the hook where it has its flow's own key. */
	if (!xdp && flow && flow->translated && (fragment || is_filtering())) {
		cross_translated(ctx, visit, flow);
		return FATE_PASS;
	}
	visit->owned = flow && !flow->translated;
	if (flow && visit->owned)
		take_rule(visit, &flow->rule);
	else if (!flow && !visit->seen && (fragment || visit->quotes))
		take_rule(visit, find_wildcard(visit));
	/* Where every flow is tracked, an error is one too, unless the rule needs it for itself. */
	if (!fragment &&
	    (!visit->owned ||
	     (option(VNF_PIPELINE_TRACK) && !is_filtering() &&
	      !(visit->rule.actions & (VNF_ACTION_DROP | VNF_ACTION_CLONE | PIPELINE_EDITS)))))
		return FATE_OPEN;
	count(ctx, xdp, visit, stats);
	if (fragment)
		tally(&stats->fragments, fresh);
	if (flow && (!fragment || option(VNF_PIPELINE_COUNT_FRAGMENTS))) {
		count_in_flow(ctx, xdp, visit, flow);
		count_withheld(visit, flow, FATE_PASS);
	}
	if (flow)
		name_flow(visit, flow);
	if (fresh && (visit->rule.actions & VNF_ACTION_CLONE ||
		      (!fragment && option(VNF_PIPELINE_CLONE_ALL))))
		clone(ctx, xdp, visit, stats, VNF_EVENT_CLONED);
	return FATE_PASS;
}
