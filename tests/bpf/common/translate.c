// SPDX-License-Identifier: BSD-2-Clause
#include "translate.h"

#include <string.h>

/* 0 if there is none, or the frame ends before it. */
static size_t transport_check_at(const struct frame *frame, const struct view *view)
{
	size_t at = view->l4 + frame_checksum_offset(view->key.ip_proto);

	if (view->later_fragment || at == view->l4 || at + 2 > frame->bytes)
		return 0;
	return view->key.ip_proto == IPPROTO_UDP && !frame_get(frame->data + at, 2) ? 0 : at;
}

struct checksums translate_begin(const struct frame *frame, const struct view *view)
{
	size_t l4 = view->l4 < frame->bytes ? view->l4 : frame->bytes;

	return (struct checksums){
		frame_sum(0, frame->data + view->l3, l4 - view->l3),
		frame_sum(frame_pseudo_sum(&view->key, 0), frame->data + l4, frame->bytes - l4),
	};
}

void translate_ends(struct frame *frame, struct view *view, const struct vnf_flow_key *to)
{
	size_t bytes = view->ipv6 ? 16 : 4;
	uint8_t *src = frame->data + view->l3 + (view->ipv6 ? 8 : 12);

	memcpy(src, to->src + 16 - bytes, bytes);
	memcpy(src + bytes, to->dst + 16 - bytes, bytes);
	memcpy(view->key.src, to->src, 16);
	memcpy(view->key.dst, to->dst, 16);
	if (!dissect_has_ports(view))
		return;
	frame_put(frame->data + view->l4, to->src_port, 2);
	frame_put(frame->data + view->l4 + 2, to->dst_port, 2);
	view->key.src_port = to->src_port;
	view->key.dst_port = to->dst_port;
}

static void restore(uint8_t *check, uint16_t before, uint16_t after, uint16_t zero)
{
	uint32_t value = (frame_get(check, 2) + before + 0xffff - after) % 0xffff;

	if (before != after)
		frame_put(check, value ?: zero, 2);
}

void translate_finish(struct frame *frame, const struct view *view, struct checksums before)
{
	struct checksums after = translate_begin(frame, view);
	size_t at = transport_check_at(frame, view);

	if (!view->ipv6)
		restore(frame->data + view->l3 + 10, before.ip, after.ip, 0);
	if (at)
		restore(frame->data + at, before.transport, after.transport,
			view->key.ip_proto == IPPROTO_UDP ? 0xffff : 0);
}
