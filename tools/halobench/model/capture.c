// SPDX-License-Identifier: BSD-2-Clause
#include "capture.h"

#include "support/array.h"
#include "support/log.h"

#include <net/ethernet.h>
#include <netinet/in.h>
#include <pcap/pcap.h>
#include <string.h>

#define ETHERTYPE_QINQ 0x88a8
#define NO_ETHERTYPE (-1)

DEFINE_CLEANUP(pcap_t *, pcap_close)

static const struct link {
	int type;
	unsigned int header_bytes;
	int ethertype_at; /* without one, the IP version decides */
} links[] = {
	{ DLT_EN10MB, 14, 12 },	       { DLT_LINUX_SLL, 16, 14 },     { DLT_LINUX_SLL2, 20, 0 },
	{ DLT_NULL, 4, NO_ETHERTYPE }, { DLT_LOOP, 4, NO_ETHERTYPE }, { DLT_RAW, 0, NO_ETHERTYPE },
	{ DLT_IPV4, 0, NO_ETHERTYPE }, { DLT_IPV6, 0, NO_ETHERTYPE },
};

static uint16_t be16_at(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

/* These two return where the ports are, or SIZE_MAX for a fragment that has none. */
static size_t parse_ipv4(const uint8_t *ip, struct vnf_header *header)
{
	header->family = VNF_IPV4;
	header->protocol = ip[9];
	memcpy(&header->ip.v4, ip + 12, sizeof(header->ip.v4));
	return be16_at(ip + 6) & 0x1fff ? SIZE_MAX : (size_t)(ip[0] & 0xf) * 4;
}

static size_t parse_ipv6(const uint8_t *ip, size_t size, struct vnf_header *header)
{
	size_t at = 40;

	header->family = VNF_IPV6;
	header->protocol = ip[6];
	memcpy(&header->ip.v6, ip + 8, sizeof(header->ip.v6));
	while (at + 8 <= size) {
		bool fragment = header->protocol == IPPROTO_FRAGMENT;

		if (!fragment && header->protocol != IPPROTO_HOPOPTS &&
		    header->protocol != IPPROTO_ROUTING && header->protocol != IPPROTO_DSTOPTS)
			break;
		header->protocol = ip[at];
		if (fragment && be16_at(ip + at + 2) & 0xfff8)
			return SIZE_MAX;
		at += fragment ? 8 : (ip[at + 1] + 1) * 8;
	}
	return at;
}

static bool parse_ip(const uint8_t *ip, size_t size, struct vnf_header *header)
{
	size_t ports;

	memset(header, 0, sizeof(*header));
	if (size >= 20 && ip[0] >> 4 == 4)
		ports = parse_ipv4(ip, header);
	else if (size >= 40 && ip[0] >> 4 == 6)
		ports = parse_ipv6(ip, size, header);
	else
		return false;
	if (ports <= size - 4 &&
	    (header->protocol == IPPROTO_TCP || header->protocol == IPPROTO_UDP ||
	     header->protocol == IPPROTO_SCTP)) {
		header->src_port = be16_at(ip + ports);
		header->dst_port = be16_at(ip + ports + 2);
	}
	return true;
}

static bool parse_frame(const struct link *link, const uint8_t *frame, size_t size,
			struct vnf_header *header)
{
	size_t at = link->header_bytes;

	if (size < at)
		return false;
	if (link->ethertype_at != NO_ETHERTYPE) {
		uint16_t type = be16_at(frame + link->ethertype_at);

		for (; (type == ETHERTYPE_VLAN || type == ETHERTYPE_QINQ) && at + 4 <= size;
		     at += 4)
			type = be16_at(frame + at + 2);
		if (type != ETHERTYPE_IP && type != ETHERTYPE_IPV6)
			return false;
	}
	return parse_ip(frame + at, size - at, header);
}

static ssize_t read_headers(pcap_t *pcap, const struct link *link, const char *path,
			    struct vnf_header **headers)
{
	struct pcap_pkthdr *info;
	const uint8_t *frame;
	size_t count = 0;
	int status;

	while ((status = pcap_next_ex(pcap, &info, &frame)) == 1 && count < CAPTURE_MAX_PACKETS) {
		struct vnf_header header;

		if (!parse_frame(link, frame, info->caplen, &header))
			continue;
		if (!array_append(headers, &count, sizeof(header)))
			return -ENOMEM;
		(*headers)[count - 1] = header;
	}
	if (status == 1)
		log_warning("%s: using only the first %zu IP packets", path, count);
	else if (status != PCAP_ERROR_BREAK)
		log_warning("%s: stopping after %zu IP packets: %s", path, count,
			    pcap_geterr(pcap));
	return count;
}

static const struct link *find_link(pcap_t *pcap, const char *path, struct error *error)
{
	int type = pcap_datalink(pcap);

	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		if (links[i].type == type)
			return &links[i];
	error_format(error, "%s: link type %s is not Ethernet, Linux cooked, loopback or raw IP",
		     path, pcap_datalink_val_to_description_or_dlt(type));
	return NULL;
}

static pcap_t *open_capture(const char *path, struct error *error)
{
	char reason[PCAP_ERRBUF_SIZE];
	FILE *file = fopen(path, "rbe");

	if (!file) {
		error_format_errno(error, errno, "cannot read %s", path);
		return NULL;
	}

	pcap_t *pcap = pcap_fopen_offline(file, reason);

	if (!pcap) {
		error_format(error, "%s is not a pcap or pcapng file: %s", path, reason);
		fclose(file);
	}
	return pcap;
}

struct vnf_header *capture_read(const char *path, size_t *count, struct error *error)
{
	CLEANUP(pcap_close) pcap_t *pcap = open_capture(path, error);
	const struct link *link = pcap ? find_link(pcap, path, error) : NULL;

	if (!link)
		return NULL;

	CLEANUP(free) struct vnf_header *headers = NULL;
	ssize_t result = read_headers(pcap, link, path, &headers);

	*count = MAX(result, 0);
	if (result > 0)
		return TAKE(headers);
	error_format(error, result ? "%s: out of memory" : "%s holds no IP packet", path);
	return NULL;
}
