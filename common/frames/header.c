// SPDX-License-Identifier: BSD-2-Clause
#include "common/frames/header.h"

#include <string.h>

#include "common/net/address.h"

struct vnf_header header_of_key(const struct vnf_flow_key *key)
{
	struct address source = address_from_raw(AF_INET6, key->src);
	struct vnf_header header = {
		.src_port = key->src_port,
		.dst_port = key->dst_port,
		.protocol = key->ip_proto,
		.family = address_family(&source) == AF_INET ? VNF_IPV4 : VNF_IPV6,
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
