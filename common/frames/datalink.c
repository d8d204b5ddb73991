// SPDX-License-Identifier: BSD-2-Clause
#include "common/frames/datalink.h"

static const struct {
	int dlt;
	enum link_type link;
} links[] = {
	{ DLT_EN10MB, LINK_ETHERNET },	 { DLT_LINUX_SLL, LINK_SLL },
	{ DLT_LINUX_SLL2, LINK_SLL2 },	 { DLT_RAW, LINK_RAW },
	{ DLT_IPV4, LINK_RAW },		 { DLT_IPV6, LINK_RAW },
	{ DLT_NULL, LINK_NULL },	 { DLT_LOOP, LINK_NULL },
	{ DLT_PPP, LINK_PPP },		 { DLT_PPP_SERIAL, LINK_PPP },
	{ DLT_C_HDLC, LINK_CISCO_HDLC },
};

int link_type_of(pcap_t *pcap, const char *name, enum link_type *link, struct error *error)
{
	int dlt = pcap_datalink(pcap);

	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		if (links[i].dlt == dlt) {
			*link = links[i].link;
			return 0;
		}
	}
	return error_set(
		error, ENOTSUP,
		"%s: link type %d (%s) is not supported; use Ethernet, SLL, SLL2, raw IP, null, PPP or Cisco HDLC",
		name, dlt, pcap_datalink_val_to_name(dlt) ?: "unknown");
}
