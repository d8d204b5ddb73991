// SPDX-License-Identifier: BSD-2-Clause
#include "model.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#include "translate.h"
#include "trial.h"

#define MTU 1500
#define QUOTE_BYTES 256
#define WINDOW (1 << 23)
#define RESET_WINDOW (1 << 17)
#define SAME(a, b) (memcmp(&(a), &(b), sizeof(a)) == 0)

struct visit {
	struct model *model;
	struct view view;
	const struct frame *actual;
	struct model_outcome outcome;
};

struct model_flow *model_find(struct model *model, const struct vnf_flow_key *request)
{
	for (size_t i = 0; i < model->flow_count; i++) {
		if (SAME(model->flows[i].request, *request))
			return &model->flows[i];
	}
	return NULL;
}

static struct model_flow *find_by_reply(struct model *model, const struct vnf_flow_key *reply)
{
	struct vnf_flow_key onward = frame_reverse(reply);

	for (struct model_flow *flow = model->flows; flow < model->flows + model->flow_count;
	     flow++) {
		if (flow->service->forward != LB_FORWARD_DSR && SAME(flow->onward, onward))
			return flow;
	}
	return NULL;
}

static void forget(struct model *model, struct model_flow *flow)
{
	*flow = model->flows[--model->flow_count];
}

static const struct model_service *find_service(const struct model *model,
						const struct vnf_flow_key *key)
{
	for (size_t i = 0; i < model->service_count; i++) {
		const struct vnf_flow_key *listen = &model->services[i].listen;

		if (SAME(listen->dst, key->dst) && listen->dst_port == key->dst_port &&
		    listen->ip_proto == key->ip_proto)
			return &model->services[i];
	}
	return NULL;
}

static struct model_way way_of(const struct model_flow *flow, bool reply)
{
	struct model_way way = { flow->service, flow->onward, .reply = reply };

	if (reply)
		way.key = frame_reverse(&flow->request);
	memcpy(way.towards, way.key.dst, sizeof(way.towards));
	if (flow->service->forward == LB_FORWARD_DSR)
		way.key = flow->request;
	return way;
}

static bool is_near(uint32_t number, uint32_t expected)
{
	int32_t distance = (int32_t)(number - expected);

	return distance >= -WINDOW && distance < WINDOW;
}

static void close_half(struct model_flow *flow, enum lb_flow_state own, enum lb_flow_state other)
{
	if (flow->state == LB_FLOW_ESTABLISHED)
		flow->state = own;
	else if (flow->state == other)
		flow->state = LB_FLOW_CLOSED;
}

static uint32_t end_of(const struct view *view)
{
	int data = (int)view->end - (int)view->l4 - (int)view->tcp_header_bytes;

	return view->seq + (data > 0 ? data : 0) + !!(view->tcp_flags & TH_SYN) +
	       !!(view->tcp_flags & TH_FIN);
}

static void move_on(uint32_t *next, const struct view *view)
{
	int32_t step = (int32_t)(end_of(view) - *next);

	if (!*next || step > 0 || step <= -2 * WINDOW)
		*next = end_of(view);
}

static void hear_direct(struct model_flow *flow, const struct view *view)
{
	bool fits = is_near(view->seq, flow->client_next);

	if (flow->state != LB_FLOW_OPENING)
		fits = (fits && is_near(view->ack, flow->backend_next)) ||
		       view->seq == flow->client_next || view->ack == flow->backend_next;
	if (view->tcp_flags & TH_RST) {
		if (flow->client_next - view->seq < RESET_WINDOW)
			flow->state = LB_FLOW_CLOSED;
	} else if (fits && view->tcp_flags & TH_ACK && !(view->tcp_flags & TH_SYN)) {
		move_on(&flow->client_next, view);
		flow->backend_next = view->ack;
		if (view->tcp_flags & TH_FIN)
			flow->state = LB_FLOW_CLOSED;
		else if (flow->state == LB_FLOW_OPENING)
			flow->state = LB_FLOW_ESTABLISHED;
	}
}

static void hear_client(struct model_flow *flow, const struct view *view)
{
	if (flow->service->forward == LB_FORWARD_DSR) {
		hear_direct(flow, view);
	} else if (view->tcp_flags & TH_RST) {
		if (view->seq - (flow->client_next - 1) < RESET_WINDOW)
			flow->state = LB_FLOW_CLOSED;
	} else {
		if (view->tcp_flags & TH_ACK && flow->state == LB_FLOW_ANSWERED &&
		    is_near(view->ack, flow->backend_next))
			flow->state = LB_FLOW_ESTABLISHED;
		if (view->tcp_flags & TH_FIN && is_near(view->seq, flow->client_next))
			close_half(flow, LB_FLOW_CLIENT_CLOSED, LB_FLOW_BACKEND_CLOSED);
	}
}

static void hear_backend(struct model_flow *flow, const struct view *view)
{
	bool ack = view->tcp_flags & TH_ACK, opening = flow->state == LB_FLOW_OPENING;

	if (view->tcp_flags & TH_RST) {
		if (ack || flow->state != LB_FLOW_ANSWERED ||
		    is_near(view->seq, flow->backend_next))
			flow->state = LB_FLOW_CLOSED;
		return;
	}
	if (ack)
		flow->client_next = view->ack;
	if (view->tcp_flags & TH_SYN) {
		if (opening || flow->backend_next - (view->seq + 1) >= RESET_WINDOW) {
			flow->state = LB_FLOW_ANSWERED;
			flow->backend_next = view->seq + 1;
		}
		return;
	}
	if (!opening)
		move_on(&flow->backend_next, view);
	if (view->tcp_flags & TH_FIN) {
		if (flow->state == LB_FLOW_ANSWERED)
			flow->state = LB_FLOW_ESTABLISHED;
		close_half(flow, LB_FLOW_BACKEND_CLOSED, LB_FLOW_CLIENT_CLOSED);
	}
}

static bool answers_syn(const struct model_flow *flow, const struct view *view)
{
	return view->tcp_flags & TH_ACK && view->ack - (flow->first_seq + 1) < 0xffff;
}

static bool is_syn(const struct view *view)
{
	return (view->tcp_flags & ~(TH_PUSH | TH_URG | 0xc0)) == TH_SYN;
}

static void check_choice(struct model *model, const struct model_flow *flow)
{
	const struct model_service *service = flow->service;
	bool neighbour = frame_in_prefix(flow->request.src, service->own,
					 frame_is_ipv4(service->own) ? 120 : 64);
	struct vnf_flow_key allowed = flow->request, reply;
	bool second = service->backend_count > 1 && SAME(flow->onward.dst, service->backends[1]);

	memcpy(allowed.dst, service->backends[second], sizeof(allowed.dst));
	allowed.dst_port = service->backend_port;
	if (service->forward == LB_FORWARD_FULLNAT ||
	    (service->forward == LB_FORWARD_NAT && neighbour)) {
		memcpy(allowed.src, service->own, sizeof(allowed.src));
		allowed.src_port = flow->onward.src_port;
		trial_meet("full NAT");
	}
	reply = frame_reverse(&allowed);
	trial_expect("the choice's being allowed", SAME(flow->onward, allowed), true);
	trial_expect("the port's being free", !find_by_reply(model, &reply), true);
}

static struct model_flow *open_flow(struct model *model, const struct model_service *service,
				    const struct view *view)
{
	struct model_flow flow = {
		service,
		view->key,
		model->choice(&view->key),
		view->tcp_flags & TH_ACK ? LB_FLOW_ANSWERED : LB_FLOW_OPENING,
		.first_seq = view->seq,
		.client_next = view->seq + 1,
		.backend_next = view->tcp_flags & TH_ACK ? view->ack : 0,
	};

	check_choice(model, &flow);
	model->scheduled++;
	model->flows[model->flow_count] = flow;
	return &model->flows[model->flow_count++];
}

/* Of a header that lbd makes itself. */
static struct frame_details own_details(const struct visit *visit)
{
	return (struct frame_details){ .may_fragment = true,
				       .id = frame_get(visit->actual->data + 18, 2) };
}

static struct frame reset_for(const struct visit *visit)
{
	const struct view *view = &visit->view;
	struct vnf_flow_key back = frame_reverse(&view->key);
	struct frame_details reset = own_details(visit);

	if (view->tcp_flags & TH_ACK) {
		reset.tcp_flags = TH_RST;
		reset.seq = view->ack;
	} else {
		reset.tcp_flags = TH_RST | TH_ACK;
		reset.ack = end_of(view);
	}
	trial_meet("reset");
	return frame_build(&back, reset);
}

static void name_error(struct frame_details *error, enum lb_drop reason, bool ipv6)
{
	if (reason == LB_DROP_TOO_BIG) {
		error->icmp_type = ipv6 ? ICMP6_PACKET_TOO_BIG : ICMP_DEST_UNREACH;
		error->icmp_code = ipv6 ? 0 : ICMP_FRAG_NEEDED;
		trial_meet("too big");
	} else if (reason == LB_DROP_TTL_EXCEEDED) {
		error->icmp_type = ipv6 ? ICMP6_TIME_EXCEEDED : ICMP_TIME_EXCEEDED;
		trial_meet("too old");
	} else {
		error->icmp_type = ipv6 ? ICMP6_DST_UNREACH : ICMP_DEST_UNREACH;
		error->icmp_code = ipv6 ? ICMP6_DST_UNREACH_NOPORT : ICMP_PORT_UNREACH;
		trial_meet("unreachable");
	}
}

/* Has no bytes if the packet has less to quote than it claims. */
static struct frame error_for(const struct visit *visit, enum lb_drop reason, uint32_t mtu)
{
	const struct view *view = &visit->view;
	struct vnf_flow_key back = frame_reverse(&view->key);
	struct frame_details error = own_details(visit);
	struct frame quote = visit->outcome.frame;
	size_t check_at = view->l4 + frame_checksum_offset(view->key.ip_proto);
	size_t bytes = view->end - view->l3;

	error.payload = quote.data + view->l3;
	error.payload_bytes = (bytes < QUOTE_BYTES ? bytes : QUOTE_BYTES) / 4 * 4;
	if (view->l3 + error.payload_bytes > quote.bytes)
		return (struct frame){ 0 };
	memcpy(quote.data + check_at, visit->actual->data + check_at + (view->ipv6 ? 48 : 28), 2);
	back.ip_proto = view->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP;
	error.icmp_mtu = mtu;
	name_error(&error, reason, view->ipv6);
	return frame_build(&back, error);
}

static bool is_one_host(const uint8_t address[16])
{
	static const uint8_t none[16];

	if (frame_is_ipv4(address))
		return frame_get(address + 12, 4) && address[12] < 224;
	return address[0] != 0xff && memcmp(address, none, sizeof(none)) != 0;
}

static void refuse(struct visit *visit, enum lb_drop reason, uint32_t mtu)
{
	const struct view *view = &visit->view;
	struct frame *frame = &visit->outcome.frame;

	visit->model->drops[reason]++;
	visit->outcome.fate = MODEL_DROPPED;
	if (reason == LB_DROP_DENIED || !dissect_has_ports(view) || view->tcp_flags & TH_RST ||
	    !is_one_host(view->key.src))
		return;

	bool by_icmp = view->key.ip_proto == IPPROTO_UDP || reason == LB_DROP_TOO_BIG ||
		       reason == LB_DROP_TTL_EXCEEDED;
	struct frame answer = by_icmp ? error_for(visit, reason, mtu) : reset_for(visit);

	if (!answer.bytes)
		return;
	memcpy(answer.data, frame->data + 6, 6);
	memcpy(answer.data + 6, frame->data, 6);
	*frame = answer;
	visit->outcome.fate = MODEL_ANSWERED;
}

static struct model_flow *on_stranger(struct visit *visit)
{
	const struct view *view = &visit->view;
	const struct model_service *service = find_service(visit->model, &view->key);

	if (!service)
		return NULL;
	if (SAME(view->key.src, service->denied))
		refuse(visit, LB_DROP_DENIED, 0);
	else if (view->key.ip_proto == IPPROTO_TCP && !is_syn(view) && !service->by_hash)
		refuse(visit, LB_DROP_NO_FLOW, 0);
	else if (!service->backend_count)
		refuse(visit, LB_DROP_NO_BACKEND, 0);
	else
		return open_flow(visit->model, service, view);
	return NULL;
}

static bool is_new_connection(const struct model_flow *flow, const struct view *view, bool reply)
{
	if (reply)
		return flow->state == LB_FLOW_CLOSED &&
		       (view->tcp_flags & (TH_SYN | TH_RST)) == TH_SYN && !answers_syn(flow, view);
	return is_syn(view) &&
	       (flow->state == LB_FLOW_CLOSED ||
		(flow->state < LB_FLOW_ESTABLISHED && view->seq != flow->first_seq));
}

static struct model_way on_ports(struct visit *visit)
{
	const struct view *view = &visit->view;
	struct model_flow *replied = find_by_reply(visit->model, &view->key);
	struct model_flow *flow = replied ?: model_find(visit->model, &view->key);

	if (flow && is_new_connection(flow, view, replied)) {
		forget(visit->model, flow);
		flow = NULL;
	}
	flow = flow ?: on_stranger(visit);
	if (!flow)
		return (struct model_way){ 0 };
	if (view->key.ip_proto == IPPROTO_TCP)
		(replied ? hear_backend : hear_client)(flow, view);
	return way_of(flow, replied);
}

static struct model_way way_without_a_trace(struct model *model, const struct vnf_flow_key *key)
{
	const struct model_flow *replied = find_by_reply(model, key);
	const struct model_flow *flow = replied ?: model_find(model, key);
	const struct model_service *service = find_service(model, key);
	struct model_way way = { .key = *key };

	if (flow)
		return way_of(flow, replied);
	if (service && service->by_hash) {
		way.service = service;
		memcpy(way.towards, service->backends[0], sizeof(way.towards));
	}
	return way;
}

static bool is_error(const struct view *view)
{
	uint8_t type = view->icmp_type;

	if (view->ipv6)
		return view->key.ip_proto == IPPROTO_ICMPV6 && type >= ICMP6_DST_UNREACH &&
		       type <= ICMP6_PARAM_PROB;
	return view->key.ip_proto == IPPROTO_ICMP &&
	       (type == ICMP_DEST_UNREACH || type == ICMP_TIME_EXCEEDED ||
		type == ICMP_PARAMETERPROB);
}

/* RFC 5508: the quote goes back to what its sender sent, and the error goes to that sender. */
static struct model_way translate_error(struct visit *visit)
{
	struct frame *frame = &visit->outcome.frame;
	const struct view *view = &visit->view;
	struct view quote;

	if (dissect_ip(frame, view->l4 + 8, view->ipv6, true, &quote) != READ_WELL ||
	    !dissect_has_ports(&quote) || !SAME(quote.key.src, view->key.dst))
		return (struct model_way){ 0 };

	struct vnf_flow_key back = frame_reverse(&quote.key);
	struct model_way way = way_without_a_trace(visit->model, &back);
	struct checksums outer = translate_begin(frame, view),
			 inner = translate_begin(frame, &quote);
	struct vnf_flow_key original = frame_reverse(&way.key);

	if (!way.service)
		return way;
	if (SAME(way.key.src, back.src))
		memcpy(way.key.src, view->key.src, sizeof(way.key.src));
	translate_ends(frame, &quote, &original);
	translate_finish(frame, &quote, inner);
	translate_finish(frame, view, outer);
	trial_meet("ICMP error");
	return way;
}

/* What the frame has after the packet is no part of the quote. */
static struct model_way on_error(struct visit *visit)
{
	struct frame *frame = &visit->outcome.frame;
	uint32_t bytes = frame->bytes;

	if (bytes < visit->view.end)
		return (struct model_way){ 0 };
	frame->bytes = visit->view.end;

	struct model_way way = translate_error(visit);

	frame->bytes = bytes;
	return way;
}

/* A later IPv6 fragment may name an extension header, with UDP behind it in the first. */
static uint8_t datagram_protocol(const struct view *view)
{
	return view->ipv6 && dissect_is_extension(view->key.ip_proto) ? IPPROTO_UDP
								      : view->key.ip_proto;
}

static struct model_way on_later_fragment(const struct visit *visit)
{
	const struct view *view = &visit->view;

	for (size_t i = visit->model->datagram_count; i--;) {
		const struct model_datagram *datagram = &visit->model->datagrams[i];
		const struct view *first = &datagram->first;

		if (SAME(first->key.src, view->key.src) && SAME(first->key.dst, view->key.dst) &&
		    first->id == view->id && first->key.ip_proto == datagram_protocol(view))
			return datagram->way;
	}
	return (struct model_way){ 0 };
}

static void wrap(struct visit *visit)
{
	const struct model_way *way = &visit->outcome.way;
	bool ipv6 = visit->view.ipv6;
	struct vnf_flow_key ends = { .ip_proto = ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP };
	struct frame_details details = own_details(visit);
	size_t bytes = ipv6 ? 40 : 20;

	memcpy(ends.src, way->service->own, sizeof(ends.src));
	memcpy(ends.dst, way->towards, sizeof(ends.dst));
	details.payload_bytes = visit->view.end - visit->view.l3;

	struct frame outer = frame_build(&ends, details);

	memcpy(frame_insert(&visit->outcome.frame, FRAME_ETHERNET_BYTES, bytes),
	       outer.data + FRAME_ETHERNET_BYTES, bytes);
}

static uint32_t mtu_of(const struct visit *visit)
{
	return MTU - (!visit->outcome.way.service->tunnel ? 0 : visit->view.ipv6 ? 40 : 20);
}

/* To TCP, 0 and 0xffff are the same checksum. */
static void allow_either_zero(struct visit *visit)
{
	const struct view *view = &visit->view;
	size_t at = view->l4 + frame_checksum_offset(IPPROTO_TCP);
	uint8_t *check = visit->outcome.frame.data + at;
	size_t outer_bytes = MTU - mtu_of(visit);

	if (view->key.ip_proto == IPPROTO_TCP && !view->later_fragment &&
	    frame_get(check, 2) == 0xffff && !frame_get(visit->actual->data + outer_bytes + at, 2))
		frame_put(check, 0, 2);
}

static void forward(struct visit *visit)
{
	const struct model_way *way = &visit->outcome.way;
	struct frame *frame = &visit->outcome.frame;
	struct view *view = &visit->view;
	uint32_t mtu = mtu_of(visit);
	struct checksums before = translate_begin(frame, view);

	if (view->ttl <= 1) {
		refuse(visit, LB_DROP_TTL_EXCEEDED, 0);
	} else if (view->end - view->l3 > mtu) {
		refuse(visit, LB_DROP_TOO_BIG, mtu);
	} else {
		frame->data[view->l3 + (view->ipv6 ? 7 : 8)]--;
		translate_ends(frame, view, &way->key);
		translate_finish(frame, view, before);
		allow_either_zero(visit);
		if (way->service->tunnel)
			wrap(visit);
		visit->model->packets[way->reply]++;
		visit->model->bytes[way->reply] += view->end - view->l3;
		visit->outcome.fate = MODEL_FORWARDED;
	}
}

bool model_is_failure(struct model *model, const struct frame *frame)
{
	struct view view, quote;

	if (dissect_frame(frame, &view) != READ_WELL)
		return false;
	if (is_error(&view) &&
	    view.icmp_type == (view.ipv6 ? ICMP6_DST_UNREACH : ICMP_DEST_UNREACH) &&
	    dissect_ip(frame, view.l4 + 8, view.ipv6, true, &quote) == READ_WELL) {
		struct vnf_flow_key back = frame_reverse(&quote.key);
		const struct model_flow *flow = find_by_reply(model, &back);

		return flow && flow->state == LB_FLOW_OPENING;
	}

	const struct model_flow *flow = find_by_reply(model, &view.key);

	if (!flow || flow->state != LB_FLOW_OPENING)
		return false;
	return answers_syn(flow, &view)
		       ? view.tcp_flags & TH_RST
		       : (view.tcp_flags & (TH_SYN | TH_ACK | TH_RST | TH_FIN)) == TH_ACK;
}

struct model_outcome model_run(struct model *model, const struct frame *frame,
			       const struct frame *actual)
{
	struct visit visit = { model, .actual = actual, .outcome.frame = *frame };
	struct model_way *way = &visit.outcome.way;
	const struct view *view = &visit.view;

	if (dissect_frame(frame, &visit.view) != READ_WELL || view->tags ||
	    memcmp(frame->data, "\2\0\0\0\0\1", 6) != 0)
		return visit.outcome;
	if (view->later_fragment)
		*way = on_later_fragment(&visit);
	else if (dissect_has_ports(view))
		*way = on_ports(&visit);
	else if (is_error(view) && !view->first_fragment)
		*way = on_error(&visit);
	if (view->first_fragment && visit.outcome.fate == MODEL_PASSED)
		model->datagrams[model->datagram_count++] = (struct model_datagram){ *view, *way };
	if (way->service && view->later_fragment)
		trial_meet("later fragment");
	if (way->service)
		forward(&visit);
	return visit.outcome;
}
