// SPDX-License-Identifier: BSD-2-Clause
#include "common/frames/decode.h"

#include <linux/if_ether.h>
#include <netinet/in.h>
#include <pcap/pcap.h>
#include <string.h>

#define MAX_LAYERS 24

#define PORT_GTP_U 2152
#define PORT_VXLAN 4789
#define PORT_GENEVE 6081
#define PORT_VXLAN_LINUX 8472

/*
 * Each layer's reader takes its header off the cursor and returns the EtherType of what follows.
 * These values, too small to be one, stand for the rest.
 */
enum {
	NEXT_DONE = 1,
	NEXT_NOT_IP,
	NEXT_FRAGMENT,
	NEXT_MALFORMED,
	NEXT_ANY_IP,
	NEXT_PPP,
};

struct cursor {
	const uint8_t *at;
	size_t left;
};

static uint16_t get16(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

static const uint8_t *take(struct cursor *cursor, size_t bytes)
{
	const uint8_t *header = cursor->at;

	if (cursor->left < bytes)
		return NULL;
	cursor->at += bytes;
	cursor->left -= bytes;
	return header;
}

static unsigned int read_snap(struct cursor *cursor)
{
	const uint8_t *llc = take(cursor, 8);

	if (!llc || memcmp(llc, "\xaa\xaa\x03\0\0\0", 6) != 0 || get16(llc + 6) < ETH_P_802_3_MIN)
		return NEXT_NOT_IP;
	return get16(llc + 6);
}

/* A header of a fixed size that holds an EtherType, or the length of an 802.3 frame. */
static unsigned int read_typed(struct cursor *cursor, size_t bytes, size_t type_offset)
{
	const uint8_t *header = take(cursor, bytes);

	if (!header)
		return NEXT_MALFORMED;
	if (get16(header + type_offset) < ETH_P_802_3_MIN)
		return read_snap(cursor);
	return get16(header + type_offset);
}

static unsigned int read_vlan(struct cursor *cursor, struct decoded *out)
{
	if (cursor->left >= 2)
		out->key.vlan = get16(cursor->at) & 0xfff;
	return read_typed(cursor, 4, 2);
}

static unsigned int read_mpls(struct cursor *cursor)
{
	const uint8_t *label = take(cursor, 4);

	if (!label)
		return NEXT_MALFORMED;
	return label[2] & 1 ? NEXT_ANY_IP : ETH_P_MPLS_UC;
}

static unsigned int read_ppp(struct cursor *cursor)
{
	const uint8_t *field;
	bool compressed;

	if (cursor->left >= 2 && get16(cursor->at) == 0xff03)
		take(cursor, 2);
	compressed = cursor->left && cursor->at[0] & 1;
	field = take(cursor, compressed ? 1 : 2);
	if (!field)
		return NEXT_MALFORMED;
	switch (compressed ? field[0] : get16(field)) {
	case 0x21:
		return ETH_P_IP;
	case 0x57:
		return ETH_P_IPV6;
	case 0x281:
	case 0x283:
		return ETH_P_MPLS_UC;
	default:
		return NEXT_NOT_IP;
	}
}

static unsigned int read_link(struct cursor *cursor, int link)
{
	switch (link) {
	case DLT_EN10MB:
		return read_typed(cursor, ETH_HLEN, 12);
	case DLT_LINUX_SLL:
		return read_typed(cursor, 16, 14);
	case DLT_LINUX_SLL2:
		return read_typed(cursor, 20, 0);
	case DLT_NULL:
	case DLT_LOOP:
		/* The family's number and byte order are those of the system that captured it. */
		return take(cursor, 4) ? NEXT_ANY_IP : NEXT_MALFORMED;
	case DLT_PPP:
	case DLT_PPP_SERIAL:
	case DLT_C_HDLC:
		/* Writers mix these up, and the address tells them apart. */
		if (cursor->left && (cursor->at[0] & 0x7f) == 0x0f)
			return read_typed(cursor, 4, 2);
		return NEXT_PPP;
	case DLT_RAW:
	case DLT_IPV4:
	case DLT_IPV6:
		return NEXT_ANY_IP;
	default:
		return NEXT_NOT_IP;
	}
}

int decoder_set_link(struct decoder *decoder, int link, const char *name, struct error *error)
{
	decoder->link = link;
	/* To a link type that is known, an empty frame is at worst malformed. */
	if (read_link(&(struct cursor){}, link) != NEXT_NOT_IP)
		return 0;
	return error_set(
		error, ENOTSUP,
		"%s: link type %d (%s) is not supported; use Ethernet, SLL, SLL2, raw IP, null, PPP or Cisco HDLC",
		name, link, pcap_datalink_val_to_name(link) ?: "unknown");
}

static unsigned int read_gre(struct cursor *cursor)
{
	const uint8_t *gre = take(cursor, 4);

	/* Source routes and PPTP's version stay closed. */
	if (!gre || gre[0] & 0x40 || gre[1] & 7 ||
	    !take(cursor, 4ul * __builtin_popcount(gre[0] & 0xb0)))
		return NEXT_DONE;
	if (get16(gre + 2) == ETH_P_ERSPAN)
		return take(cursor, gre[0] & 0x10 ? 8 : 0) ? ETH_P_TEB : NEXT_DONE;
	return get16(gre + 2) >= ETH_P_802_3_MIN ? get16(gre + 2) : NEXT_DONE;
}

static unsigned int read_gtp(struct cursor *cursor)
{
	const uint8_t *gtp = take(cursor, 8);

	if (!gtp || gtp[0] >> 5 != 1 || gtp[1] != 0xff || !take(cursor, gtp[0] & 7 ? 4 : 0))
		return NEXT_DONE;
	/* The last byte of each header says whether an extension follows. */
	while (gtp[0] & 4 && cursor->at[-1]) {
		if (!cursor->left || !cursor->at[0] || !take(cursor, 4ul * cursor->at[0]))
			return NEXT_DONE;
	}
	return NEXT_ANY_IP;
}

static unsigned int read_udp_tunnel(struct cursor *cursor, const struct vnf_flow_key *key)
{
	const uint8_t *header;

	if (key->dst_port == PORT_GTP_U)
		return read_gtp(cursor);
	header = take(cursor, 8);
	if (!header)
		return NEXT_DONE;
	if (key->dst_port == PORT_VXLAN || key->dst_port == PORT_VXLAN_LINUX)
		return header[0] & 0x08 ? ETH_P_TEB : NEXT_DONE;
	if (key->dst_port == PORT_GENEVE && header[0] >> 6 == 0 &&
	    get16(header + 2) >= ETH_P_802_3_MIN && take(cursor, 4ul * header[0]))
		return get16(header + 2);
	return NEXT_DONE;
}

static unsigned int read_transport(struct cursor *cursor, bool later_fragment, bool inner_tunnels,
				   struct decoded *out)
{
	uint8_t ip_proto = out->key.ip_proto;
	const uint8_t *header;

	out->key.src_port = out->key.dst_port = out->tcp_flags = 0;
	if (later_fragment)
		return NEXT_FRAGMENT;
	if (ip_proto == IPPROTO_IPIP || ip_proto == IPPROTO_IPV6)
		return NEXT_ANY_IP;
	if (ip_proto == IPPROTO_GRE && inner_tunnels)
		return read_gre(cursor);
	if (ip_proto != IPPROTO_TCP && ip_proto != IPPROTO_UDP)
		return NEXT_DONE;

	header = take(cursor, ip_proto == IPPROTO_TCP ? 20 : 8);
	if (!header)
		return NEXT_MALFORMED;
	out->key.src_port = get16(header);
	out->key.dst_port = get16(header + 2);
	if (ip_proto == IPPROTO_TCP)
		out->tcp_flags = header[13];
	else if (inner_tunnels)
		return read_udp_tunnel(cursor, &out->key);
	return NEXT_DONE;
}

static void map_ipv4(uint8_t *address, const uint8_t *raw)
{
	memset(address, 0, 10);
	memset(address + 10, 0xff, 2);
	memcpy(address + 12, raw, 4);
}

static unsigned int read_ipv4(struct cursor *cursor, bool inner_tunnels, struct decoded *out)
{
	size_t bytes = cursor->left;
	const uint8_t *ip = take(cursor, 20);

	if (!ip || ip[0] < 0x45 || ip[0] > 0x4f || !take(cursor, 4ul * (ip[0] - 0x45)))
		return NEXT_MALFORMED;
	out->ip = ip;
	out->ip_bytes = bytes;
	map_ipv4(out->key.src, ip + 12);
	map_ipv4(out->key.dst, ip + 16);
	out->key.ip_proto = ip[9];
	return read_transport(cursor, get16(ip + 6) & 0x1fff, inner_tunnels, out);
}

static bool is_extension(uint8_t next)
{
	return next == IPPROTO_HOPOPTS || next == IPPROTO_ROUTING || next == IPPROTO_DSTOPTS ||
	       next == IPPROTO_FRAGMENT;
}

/* On the wire such an address is a forgery: it would count as the IPv4 address that it holds. */
static bool is_mapped(const uint8_t *address)
{
	return memcmp(address, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0;
}

static unsigned int read_ipv6(struct cursor *cursor, bool inner_tunnels, struct decoded *out)
{
	size_t bytes = cursor->left;
	const uint8_t *ip = take(cursor, 40);
	bool later_fragment = false;
	uint8_t next;

	if (!ip || ip[0] >> 4 != 6 || is_mapped(ip + 8) || is_mapped(ip + 24))
		return NEXT_MALFORMED;
	for (next = ip[6]; is_extension(next) && !later_fragment;) {
		const uint8_t *header = take(cursor, 8);

		if (!header || (next != IPPROTO_FRAGMENT && !take(cursor, 8ul * header[1])))
			return NEXT_MALFORMED;
		later_fragment = next == IPPROTO_FRAGMENT && get16(header + 2) & ~7;
		next = header[0];
	}
	out->ip = ip;
	out->ip_bytes = bytes;
	memcpy(out->key.src, ip + 8, 16);
	memcpy(out->key.dst, ip + 24, 16);
	out->key.ip_proto = next;
	return read_transport(cursor, later_fragment, inner_tunnels, out);
}

static unsigned int guess_ip(const struct cursor *cursor)
{
	if (cursor->left && cursor->at[0] >> 4 == 4)
		return ETH_P_IP;
	return cursor->left && cursor->at[0] >> 4 == 6 ? ETH_P_IPV6 : NEXT_NOT_IP;
}

static unsigned int read_layer(struct cursor *cursor, unsigned int type, bool inner_tunnels,
			       struct decoded *out)
{
	switch (type) {
	case ETH_P_IP:
		return read_ipv4(cursor, inner_tunnels, out);
	case ETH_P_IPV6:
		return read_ipv6(cursor, inner_tunnels, out);
	case NEXT_ANY_IP:
		return guess_ip(cursor);
	case ETH_P_8021Q:
	case ETH_P_8021AD:
		return read_vlan(cursor, out);
	case ETH_P_MPLS_UC:
	case ETH_P_MPLS_MC:
		return read_mpls(cursor);
	case ETH_P_PPP_SES:
		return take(cursor, 6) ? NEXT_PPP : NEXT_MALFORMED;
	case NEXT_PPP:
		return read_ppp(cursor);
	case ETH_P_TEB:
		return read_link(cursor, DLT_EN10MB);
	default:
		return NEXT_NOT_IP;
	}
}

enum decode_result decode_frame(const struct decoder *decoder, const uint8_t *frame, size_t bytes,
				uint16_t vlan, struct decoded *out)
{
	struct cursor cursor = { frame, bytes };
	unsigned int next = read_link(&cursor, decoder->link);

	*out = (struct decoded){ .key.vlan = vlan };
	for (int layers = 0; next > NEXT_MALFORMED; layers++) {
		next = layers < MAX_LAYERS ? read_layer(&cursor, next, decoder->inner_tunnels, out)
					   : NEXT_MALFORMED;
	}
	if (decoder->ignore_vlan)
		out->key.vlan = 0;
	if (next == NEXT_FRAGMENT)
		return DECODE_FRAGMENT;
	/* A tunnel whose load is not a sound IP packet is a flow itself. */
	if (next == NEXT_DONE || (out->ip && (out->key.ip_proto != IPPROTO_TCP) &&
				  (out->key.ip_proto != IPPROTO_UDP || out->key.dst_port)))
		return DECODE_FLOW;
	return next == NEXT_NOT_IP ? DECODE_NOT_IP : DECODE_MALFORMED;
}

bool decode_is_short(const struct decoded *packet, size_t cut_bytes)
{
	size_t stated =
		packet->ip[0] >> 4 == 4 ? get16(packet->ip + 2) : 40u + get16(packet->ip + 4);

	return stated > packet->ip_bytes + cut_bytes;
}

struct vnf_header header_of_key(const struct vnf_flow_key *key)
{
	struct vnf_header header = {
		.src_port = key->src_port,
		.dst_port = key->dst_port,
		.protocol = key->ip_proto,
		.family = is_mapped(key->src) ? VNF_IPV4 : VNF_IPV6,
		.ip.v6 = { { 0 }, { 0 } },
	};

	if (header.family == VNF_IPV4) {
		memcpy(&header.ip.v4.src, key->src + 12, 4);
		memcpy(&header.ip.v4.dst, key->dst + 12, 4);
	} else {
		memcpy(header.ip.v6.src, key->src, 16);
		memcpy(header.ip.v6.dst, key->dst, 16);
	}
	return header;
}
