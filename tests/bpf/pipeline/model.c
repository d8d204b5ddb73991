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
	struct view quoted; /* l3 is 0 unless it is an error that counts in the quoted flow */
	struct model_outcome outcome;
	const struct vnf_action *rule;
	bool edits; /* the packet travels as its rule's key does */
	const struct model_wildcard *wildcard;
	bool owned, orphan;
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

static void remember_datagram(struct visit *visit)
{
	if (visit->view.first_fragment)
		visit->model->first_fragments[visit->model->first_fragment_count++] = visit->view;
}

static bool recall_datagram(const struct model *model, struct view *view)
{
	for (size_t i = model->first_fragment_count; i--;) {
		const struct view *first = &model->first_fragments[i];

		if (SAME(first->key.src, view->key.src) && SAME(first->key.dst, view->key.dst) &&
		    first->key.vlan == view->key.vlan && first->id == view->id &&
		    (view->ipv6 || first->key.ip_proto == view->key.ip_proto)) {
			view->key = first->key;
			return true;
		}
	}
	return false;
}

static const struct vnf_action *find_wildcard(struct visit *visit, const struct vnf_flow_key *key);

/* By a rule that names a protocol, a family or an address. */
static bool is_dropped_tunnel(struct visit *visit)
{
	const struct vnf_action *rule = find_wildcard(visit, &visit->view.key);
	const struct vnf_rule *match = rule ? &visit->wildcard->match : NULL;

	visit->wildcard = NULL;
	return rule && rule->flags & VNF_ACTION_DROP &&
	       (match->protocol != VNF_ANY_PROTOCOL || match->family == VNF_IPV4 ||
		match->src_prefix_len || match->dst_prefix_len);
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
	if (option(visit, VNF_PIPELINE_IGNORE_VLAN))
		view->key.vlan = 0;
	if (reading == READ_WELL && option(visit, VNF_PIPELINE_INNER_IP) && !view->later_fragment &&
	    (view->key.ip_proto == IPPROTO_IPIP || view->key.ip_proto == IPPROTO_IPV6) &&
	    !is_dropped_tunnel(visit)) {
		remember_datagram(visit);
		reading = read_on(frame, view->l4, reading, view);
	}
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

static bool end_matches(const struct vnf_rule *match, const struct vnf_flow_key *key, bool dst,
			bool has_ports)
{
	struct vnf_port_range ports = dst ? match->dst_ports : match->src_ports;
	uint16_t port = dst ? key->dst_port : key->src_port;
	const uint8_t *address = dst ? key->dst : key->src;
	const void *prefix = dst ? match->ip.v6.dst : match->ip.v6.src;

	if (match->family == VNF_IPV4) {
		prefix = dst ? &match->ip.v4.dst : &match->ip.v4.src;
		address += 12;
	}
	if (has_ports ? port < ports.first || port > ports.last
		      : ports.first || ports.last != UINT16_MAX)
		return false;
	return frame_in_prefix(address, prefix,
			       dst ? match->dst_prefix_len : match->src_prefix_len);
}

/* Keeps an earlier one that the visit has found. */
static const struct vnf_action *find_wildcard(struct visit *visit, const struct vnf_flow_key *key)
{
	const struct model *model = visit->model;
	const struct model_wildcard *end =
		visit->wildcard ?: model->wildcards + model->wildcard_count;
	bool has_ports =
		!visit->orphan && (key->ip_proto == IPPROTO_TCP || key->ip_proto == IPPROTO_UDP);

	for (const struct model_wildcard *at = model->wildcards; at < end; at++) {
		const struct vnf_rule *match = &at->match;

		if (match->family != (frame_is_ipv4(key->src) ? VNF_IPV6 : VNF_IPV4) &&
		    (match->protocol == VNF_ANY_PROTOCOL || match->protocol == key->ip_proto) &&
		    end_matches(match, key, false, has_ports) &&
		    end_matches(match, key, true, has_ports)) {
			visit->wildcard = at;
			trial_meet("wildcard");
			break;
		}
	}
	return visit->wildcard ? &visit->wildcard->rule : NULL;
}

static void take_rule(struct visit *visit, const struct model_flow *flow,
		      const struct vnf_flow_key *key)
{
	visit->rule = &flow->rule;
	visit->edits = SAME(flow->rule_key, *key);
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

/* Returns what the error's own ends become. */
static struct vnf_flow_key translate_quote(struct visit *visit, struct vnf_flow_key to)
{
	struct frame *frame = &visit->outcome.frame;
	struct vnf_flow_key back = frame_reverse(&to);
	uint32_t bytes = frame->bytes;

	if (SAME(to.src, visit->quoted.key.dst))
		memcpy(to.src, visit->view.key.src, sizeof(to.src));
	frame->bytes = visit->view.end;

	struct checksums before = translate_begin(frame, &visit->quoted);

	translate_ends(frame, &visit->quoted, &back);
	translate_finish(frame, &visit->quoted, before);
	frame->bytes = bytes;
	trial_meet("error translated");
	return to;
}

static void act(struct visit *visit)
{
	const struct vnf_action *rule = visit->rule;
	struct model_outcome *outcome = &visit->outcome;
	struct checksums before = translate_begin(&outcome->frame, &visit->view);
	uint32_t one_way = visit->edits ? rule->flags : 0;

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
		struct vnf_flow_key to =
			visit->quoted.l3 ? translate_quote(visit, rule->rewrite) : rule->rewrite;

		translate_ends(&outcome->frame, &visit->view, &to);
		trial_meet(visit->view.later_fragment ? "fragment translated" : "rewritten");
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
	} else if (option(visit, VNF_PIPELINE_CLONE_ALL) || flow->rule.flags & VNF_ACTION_CLONE) {
		send_up(visit, VNF_EVENT_CLONED);
	}
	if (flow->rule.flags & ~VNF_ACTION_KEEP_COPYING)
		take_rule(visit, flow, &view->key);
	else if (visit->wildcard)
		visit->rule = NULL;
}

static void on_miss(struct visit *visit, uint32_t actions, bool tunnel)
{
	bool goes_up = actions & VNF_ACTION_SEND_UP;

	if (goes_up && tunnel) {
		send_up(visit, VNF_EVENT_TUNNEL);
	} else if (goes_up && option(visit, VNF_PIPELINE_TRACK)) {
		visit->model->stats.overflow++;
		if (option(visit, VNF_PIPELINE_FAIL_CLOSED) && may_hand(visit))
			visit->outcome.fate = MODEL_DROPPED;
	} else if (goes_up && visit->model->options.miss != VNF_MISS_PASS) {
		send_up(visit, may_hand(visit) ? VNF_EVENT_HANDED : VNF_EVENT_CLONED);
	} else if (option(visit, VNF_PIPELINE_CLONE_ALL) || actions & VNF_ACTION_CLONE) {
		send_up(visit, tunnel ? VNF_EVENT_TUNNEL : VNF_EVENT_CLONED);
	}
}

static void on_flow(struct visit *visit)
{
	struct model *model = visit->model;
	const struct vnf_flow_key *key = &visit->view.key;
	bool tunnel = option(visit, VNF_PIPELINE_CLONE_TUNNELS) && is_tunnel(key);
	struct model_flow *flow = tunnel ? NULL : find(model, key);
	bool listens = model->options.miss != VNF_MISS_PASS;

	if (flow && flow->rule.flags & VNF_ACTION_REWRITE && visit->view.tcp_flags & TH_SYN &&
	    (visit->view.tcp_flags & TH_ACK ||
	     (model->hook == VNF_HOOK_EGRESS && !SAME(flow->rule_key, *key)))) {
		flow->reset = flow->finished[0] = flow->finished[1] = false;
		flow->counts.flags = 0;
	}
	if (flow && (visit->view.tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN &&
	    (flow->reset || flow->finished[0] || flow->finished[1]) &&
	    !option(visit, VNF_PIPELINE_KEEP_CLOSED)) {
		visit->outcome.events |= listens << VNF_EVENT_ENDED;
		*flow = model->flows[--model->flow_count];
		flow = NULL;
	}

	const struct vnf_action *wildcard = flow || visit->owned ? NULL : find_wildcard(visit, key);
	struct vnf_action first =
		wildcard ? *wildcard : (struct vnf_action){ .flags = VNF_ACTION_SEND_UP };

	if (!flow && !tunnel && option(visit, VNF_PIPELINE_TRACK) &&
	    first.flags & VNF_ACTION_SEND_UP && (flow = add(model, key, 0))) {
		flow->rule = first;
		flow->rule.flags &= listens ? ~0U : ~VNF_ACTION_SEND_UP;
	}
	if (flow) {
		on_hit(visit, flow);
	} else {
		visit->rule = wildcard ?: visit->rule;
		on_miss(visit, first.flags, tunnel);
	}
}

static void on_later_fragment(struct visit *visit)
{
	const struct vnf_flow_key *key = &visit->view.key;

	visit->orphan = !recall_datagram(visit->model, &visit->view);
	if (visit->orphan && visit->model->options.miss == VNF_MISS_LISTEN &&
	    visit->model->hook == VNF_HOOK_INGRESS) {
		visit->outcome.fate = MODEL_EARLY;
		return;
	}

	const struct model_flow *flow = visit->orphan ? NULL : find(visit->model, key);

	visit->outcome.key = *key;
	visit->model->stats.fragments++;
	if (flow)
		take_rule(visit, flow, key);
	else
		visit->rule = find_wildcard(visit, key);
	if (visit->rule && visit->rule->flags & VNF_ACTION_CLONE)
		send_up(visit, VNF_EVENT_CLONED);
}

static bool read_quote(const struct visit *visit, struct view *quoted)
{
	const struct view *view = &visit->view;
	uint8_t type = view->icmp_type;

	if (view->first_fragment ||
	    view->key.ip_proto != (view->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP) ||
	    !(view->ipv6 ? type >= 1 && type <= 4 : type == 3 || type == 11 || type == 12) ||
	    dissect_ip(&visit->outcome.frame, view->l4 + 8, view->ipv6, true, quoted) != READ_WELL)
		return false;
	quoted->key.vlan = view->key.vlan;
	return !quoted->later_fragment && quoted->l4 + 8 <= view->end &&
	       SAME(quoted->key.src, view->key.dst);
}

/* Returns whether it counts in the flow that it is about, and in none of its own. */
static bool on_error(struct visit *visit, const struct view *quoted)
{
	struct vnf_flow_key key = frame_reverse(&quoted->key);
	struct model_flow *flow = find(visit->model, &key);

	if (!flow) {
		visit->rule = find_wildcard(visit, &key);
		return false;
	}
	take_rule(visit, flow, &key);
	visit->owned = true;
	if (option(visit, VNF_PIPELINE_TRACK) &&
	    !(flow->rule.flags & ~(VNF_ACTION_MARK | VNF_ACTION_DSCP | VNF_ACTION_KEEP_COPYING)))
		return false;
	visit->quoted = *quoted;
	visit->outcome.key = key;
	flow->counts.packets[!SAME(flow->counts.key, key)]++;
	flow->counts.bytes[!SAME(flow->counts.key, key)] += visit->outcome.frame.bytes;
	if (option(visit, VNF_PIPELINE_CLONE_ALL) || flow->rule.flags & VNF_ACTION_CLONE)
		send_up(visit, VNF_EVENT_CLONED);
	return true;
}

struct model_outcome model_run(struct model *model, const struct frame *frame, uint32_t mark)
{
	struct visit visit = { model, .outcome = { .frame = *frame, .mark = mark } };
	enum reading reading = read_packet(&visit);
	struct view quoted;

	visit.outcome.key = visit.view.key;
	if (reading == READ_NOT_IP) {
		model->stats.not_ip++;
	} else if (reading == READ_BROKEN) {
		model->stats.malformed++;
		trial_meet("malformed");
		if (option(&visit, VNF_PIPELINE_FAIL_CLOSED))
			visit.outcome.fate = MODEL_DROPPED;
	} else if (visit.view.later_fragment) {
		on_later_fragment(&visit);
	} else if (!read_quote(&visit, &quoted) || !on_error(&visit, &quoted)) {
		on_flow(&visit);
		if (visit.outcome.fate != MODEL_HANDED)
			remember_datagram(&visit);
	}
	if (visit.outcome.fate == MODEL_EARLY)
		return visit.outcome;
	if (visit.outcome.fate == MODEL_PASSED && visit.rule)
		act(&visit);
	model->stats.packets++;
	model->stats.bytes += frame->bytes;
	model->stats.dropped += visit.outcome.fate == MODEL_DROPPED;
	return visit.outcome;
}
