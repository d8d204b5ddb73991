// SPDX-License-Identifier: BSD-2-Clause
#include "model.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <string.h>

#include "translate.h"
#include "trial.h"

#define LABELS_MAX 6
#define SAME(a, b) (memcmp(&(a), &(b), sizeof(a)) == 0)

struct visit {
	struct model *model;
	struct view view;
	struct model_outcome outcome;
};

static bool option(const struct visit *visit, uint32_t flag)
{
	return visit->model->options.flags & flag;
}

/* Where the labels or the PPPoE header end, or 0. */
static size_t after_shim(const struct frame *frame, const struct view *view)
{
	size_t at = view->l3;

	if (view->ether_type == ETH_P_PPP_SES) {
		uint16_t protocol = frame_get(frame->data + at + 6, 2);

		return protocol == 0x21 || protocol == 0x57 ? at + 8 : 0;
	}
	if (view->ether_type != ETH_P_MPLS_UC && view->ether_type != ETH_P_MPLS_MC)
		return 0;
	for (int label = 0; label < LABELS_MAX; label++, at += 4) {
		if (frame->data[at + 2] & 1)
			return at + 4;
	}
	return 0;
}

/* Reads on from `offset` if an IP header begins there, and else leaves `reading` as it is. */
static enum reading read_on(const struct frame *frame, size_t offset, enum reading reading,
			    struct view *view)
{
	int version = offset && offset < frame->bytes && offset <= DISSECT_DEPTH_MAX_BYTES
			      ? frame->data[offset] >> 4
			      : 0;
	uint16_t vlan = view->key.vlan;

	if (version != 4 && version != 6)
		return reading;
	reading = dissect_ip(frame, offset, version == 6, false, view);
	view->key.vlan = vlan;
	trial_meet("inner packet");
	return reading;
}

static enum reading read_packet(struct visit *visit)
{
	const struct frame *frame = &visit->outcome.frame;
	struct view *view = &visit->view;
	enum reading reading = dissect_frame(frame, view);

	if (reading == READ_NOT_IP && dissect_is_tag(view->ether_type))
		return READ_BROKEN;
	if (reading == READ_NOT_IP)
		reading = read_on(frame, after_shim(frame, view), reading, view);
	if (reading == READ_WELL && option(visit, VNF_PIPELINE_INNER_IP) && !view->later_fragment &&
	    (view->key.ip_proto == IPPROTO_IPIP || view->key.ip_proto == IPPROTO_IPV6))
		reading = read_on(frame, view->l4, reading, view);
	if (option(visit, VNF_PIPELINE_IGNORE_VLAN))
		view->key.vlan = 0;
	return reading == READ_WELL && view->end > frame->bytes ? READ_BROKEN : reading;
}

static struct model_flow *find(struct model *model, const struct vnf_flow_key *key)
{
	struct vnf_flow_key reverse = frame_reverse(key);

	for (struct model_flow *flow = model->flows; flow < model->flows + model->flow_count;
	     flow++) {
		if (SAME(flow->counts.key, *key) || SAME(flow->counts.key, reverse))
			return flow;
	}
	return NULL;
}

static struct model_flow *add(struct model *model, const struct vnf_flow_key *key, uint32_t actions)
{
	if (model->flow_count == model->options.max_flows)
		return NULL;
	model->flows[model->flow_count] =
		(struct model_flow){ .counts.key = *key, .rule.flags = actions };
	return &model->flows[model->flow_count++];
}

int model_set(struct model *model, const struct vnf_flow_key *key, const struct vnf_action *action)
{
	struct model_flow *flow = find(model, key) ?: add(model, key, 0);

	if (!flow)
		return -ENOSPC;
	flow->rule_key = *key;
	flow->rule = *action;
	return 0;
}

static bool is_tunnel(const struct vnf_flow_key *key)
{
	return key->ip_proto == IPPROTO_GRE ||
	       (key->ip_proto == IPPROTO_UDP && (key->dst_port == 2152 || key->dst_port == 4789 ||
						 key->dst_port == 6081 || key->dst_port == 8472));
}

static bool may_hand(const struct visit *visit)
{
	const struct vnf_flow_key *key = &visit->view.key;

	if (visit->model->options.miss != VNF_MISS_LISTEN || visit->model->hook != VNF_HOOK_INGRESS)
		return false;
	return !option(visit, VNF_PIPELINE_TRACK) || option(visit, VNF_PIPELINE_FAIL_CLOSED) ||
	       (key->ip_proto != IPPROTO_SCTP && !is_tunnel(key));
}

static void send_up(struct visit *visit, enum vnf_event_type type)
{
	visit->outcome.events |= 1 << type;
	if (type == VNF_EVENT_HANDED) {
		visit->model->stats.handed++;
		visit->outcome.fate = MODEL_HANDED;
	} else {
		visit->model->stats.cloned++;
	}
}

static void set_dscp(struct frame *frame, const struct view *view, uint8_t dscp)
{
	uint8_t *ip = frame->data + view->l3;

	if (view->ipv6)
		frame_put(ip, (frame_get(ip, 2) & 0xf03f) | dscp << 6, 2);
	else
		ip[1] = dscp << 2 | (ip[1] & 3);
}

static void act(struct visit *visit, const struct model_flow *flow)
{
	const struct vnf_action *rule = &flow->rule;
	struct model_outcome *outcome = &visit->outcome;
	struct checksums before = translate_begin(&outcome->frame, &visit->view);
	uint32_t one_way = SAME(flow->rule_key, visit->view.key) ? rule->flags : 0;

	if (rule->flags & VNF_ACTION_DROP) {
		outcome->fate = MODEL_DROPPED;
		return;
	}
	if (rule->flags & VNF_ACTION_MARK && visit->model->hook != VNF_HOOK_XDP)
		outcome->mark =
			(rule->mark_mask ? outcome->mark & ~rule->mark_mask : 0) | rule->mark;
	if (rule->flags & VNF_ACTION_DSCP)
		set_dscp(&outcome->frame, &visit->view, rule->dscp);
	if (one_way & VNF_ACTION_REWRITE) {
		translate_ends(&outcome->frame, &visit->view, &rule->rewrite);
		trial_meet("rewritten");
	}
	translate_finish(&outcome->frame, &visit->view, before);
	if (one_way & VNF_ACTION_SET_MACS) {
		memcpy(outcome->frame.data, rule->dst_mac, ETH_ALEN);
		memcpy(outcome->frame.data + ETH_ALEN, rule->src_mac, ETH_ALEN);
	}
	if (one_way & VNF_ACTION_REDIRECT)
		outcome->fate = MODEL_REDIRECTED;
}

static void on_hit(struct visit *visit, struct model_flow *flow)
{
	const struct vnf_pipeline_options *options = &visit->model->options;
	const struct view *view = &visit->view;
	bool reply = !SAME(flow->counts.key, view->key), tcp = view->key.ip_proto == IPPROTO_TCP;

	flow->counts.packets[reply]++;
	flow->counts.bytes[reply] += visit->outcome.frame.bytes;
	flow->finished[reply] |= !!(view->tcp_flags & TH_FIN);
	flow->reset |= !!(view->tcp_flags & TH_RST);
	if (flow->reset || (flow->finished[0] && flow->finished[1]))
		flow->counts.flags = VNF_FLOW_CLOSED;
	if (flow->rule.flags & VNF_ACTION_KEEP_COPYING &&
	    flow->copies < (tcp ? options->tcp_copies : options->udp_copies)) {
		flow->copies++;
		send_up(visit, may_hand(visit) ? VNF_EVENT_HANDED : VNF_EVENT_CLONED);
	} else if (option(visit, VNF_PIPELINE_CLONE_ALL)) {
		send_up(visit, VNF_EVENT_CLONED);
	}
	if (visit->outcome.fate != MODEL_HANDED)
		act(visit, flow);
}

static void on_flow(struct visit *visit)
{
	struct model *model = visit->model;
	struct model_flow *flow = find(model, &visit->view.key);
	bool listens = model->options.miss != VNF_MISS_PASS;

	if (flow && (visit->view.tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN &&
	    (flow->reset || flow->finished[0] || flow->finished[1]) &&
	    !option(visit, VNF_PIPELINE_KEEP_CLOSED)) {
		visit->outcome.events |= listens << VNF_EVENT_ENDED;
		*flow = model->flows[--model->flow_count];
		flow = NULL;
	}
	if (!flow && option(visit, VNF_PIPELINE_TRACK))
		flow = add(model, &visit->view.key, listens ? VNF_ACTION_KEEP_COPYING : 0);
	if (flow) {
		on_hit(visit, flow);
	} else if (option(visit, VNF_PIPELINE_TRACK)) {
		model->stats.overflow++;
		if (option(visit, VNF_PIPELINE_FAIL_CLOSED) && may_hand(visit))
			visit->outcome.fate = MODEL_DROPPED;
	} else if (listens || option(visit, VNF_PIPELINE_CLONE_ALL)) {
		send_up(visit, may_hand(visit) ? VNF_EVENT_HANDED : VNF_EVENT_CLONED);
	}
}

struct model_outcome model_run(struct model *model, const struct frame *frame, uint32_t mark)
{
	struct visit visit = { model, .outcome = { .frame = *frame, .mark = mark } };
	enum reading reading = read_packet(&visit);

	visit.outcome.key = visit.view.key;
	model->stats.packets++;
	model->stats.bytes += frame->bytes;
	if (reading == READ_NOT_IP) {
		model->stats.not_ip++;
	} else if (reading == READ_BROKEN) {
		model->stats.malformed++;
		trial_meet("malformed");
		if (option(&visit, VNF_PIPELINE_FAIL_CLOSED))
			visit.outcome.fate = MODEL_DROPPED;
	} else if (visit.view.later_fragment) {
		model->stats.fragments++;
	} else if (option(&visit, VNF_PIPELINE_CLONE_TUNNELS) && is_tunnel(&visit.view.key)) {
		send_up(&visit, VNF_EVENT_TUNNEL);
	} else {
		on_flow(&visit);
	}
	model->stats.dropped += visit.outcome.fate == MODEL_DROPPED;
	return visit.outcome;
}
