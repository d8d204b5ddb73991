// SPDX-License-Identifier: BSD-2-Clause
#include "model.h"

#include <netinet/icmp6.h>
#include <string.h>

#include "trial.h"

#define DATAGRAM_BYTES (72 * 1024UL)

/* The longest prefix of the address's own family. */
static uint32_t class_of_peer(const struct model *model, const struct view *view)
{
	const uint8_t *peer = model->egress ? view->key.dst : view->key.src;
	const struct model_match *best = NULL;

	for (size_t i = 0; i < model->match_count; i++) {
		const struct model_match *match = &model->matches[i];
		uint8_t prefix[16];

		if (!match->address)
			continue;
		frame_parse_address(match->address, prefix);
		if (frame_is_ipv4(prefix) != view->ipv6 &&
		    frame_in_prefix(peer, prefix, match->bits_or_mark + (view->ipv6 ? 0 : 96)) &&
		    (!best || match->bits_or_mark > best->bits_or_mark))
			best = match;
	}
	return best ? best->class_id : 0;
}

static uint32_t class_of_mark(const struct model *model, uint32_t mark)
{
	for (size_t i = 0; i < model->match_count; i++) {
		const struct model_match *match = &model->matches[i];

		if (!match->address && match->bits_or_mark == (mark & model->mark_mask))
			return match->class_id;
	}
	return 0;
}

static bool is_neighbour_discovery(const struct view *view)
{
	return view->ipv6 && view->key.ip_proto == IPPROTO_ICMPV6 && view->ttl == 255 &&
	       view->icmp_type >= ND_ROUTER_SOLICIT && view->icmp_type <= ND_REDIRECT &&
	       !view->first_fragment && !view->later_fragment;
}

static struct model_datagram *datagram_of(struct model *model, const struct view *view)
{
	struct model_datagram *datagram = model->datagrams;

	for (; datagram < model->datagrams + model->datagram_count; datagram++) {
		const struct view *seen = &datagram->seen;

		if (memcmp(seen->key.src, view->key.src, 16) != 0 ||
		    memcmp(seen->key.dst, view->key.dst, 16) != 0 || seen->id != view->id ||
		    (!view->ipv6 && seen->key.ip_proto != view->key.ip_proto))
			continue;
		if ((view->first_fragment && datagram->has_first) ||
		    datagram->bytes >= DATAGRAM_BYTES)
			*datagram = (struct model_datagram){ .seen = *view };
		return datagram;
	}
	model->datagram_count++;
	*datagram = (struct model_datagram){ .seen = *view };
	return datagram;
}

/* `room` is that of the fuller of the packet's classes. */
static bool admit(struct model *model, const struct view *view, size_t bytes, enum model_room room)
{
	if (is_neighbour_discovery(view)) {
		trial_meet("neighbour discovery");
		return room <= MODEL_ESSENTIAL;
	}
	if (!view->first_fragment && !view->later_fragment)
		return room == MODEL_ANYTHING;

	struct model_datagram *datagram = datagram_of(model, view);

	if (datagram->bytes) {
		datagram->admitted &= room <= MODEL_ESSENTIAL;
		trial_meet("further fragment");
	} else {
		datagram->admitted = room == MODEL_ANYTHING;
	}
	datagram->bytes += bytes;
	datagram->has_first |= view->first_fragment;
	return datagram->admitted;
}

struct model_outcome model_run(struct model *model, const struct frame *frame, uint32_t mark)
{
	struct model_outcome outcome = { 0 };
	enum model_room room = MODEL_ANYTHING;
	struct view view;

	/* Whatever follows an IP header, the packet counts against its peer. */
	if (dissect_frame(frame, &view) == READ_BROKEN && view.l4)
		trial_meet("broken");
	if (!view.l4)
		return outcome;

	uint32_t by_mark = class_of_mark(model, mark);
	uint32_t ids[] = { class_of_peer(model, &view) ?: by_mark ?: MODEL_UNLISTED, by_mark };

	for (int i = 0; i < 2; i++) {
		if (!model->byte_ns[ids[i]])
			continue;
		outcome.limited = outcome.in_class[ids[i]] = true;
		if (model->room[ids[i]] > room)
			room = model->room[ids[i]];
	}
	outcome.dropped = outcome.limited && !admit(model, &view, frame->bytes, room);
	return outcome;
}
