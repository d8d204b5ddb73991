// SPDX-License-Identifier: BSD-2-Clause
#include "workload/capture.h"

#include "common/array.h"
#include "common/frames/header.h"
#include "common/frames/datalink.h"
#include "common/log.h"

DEFINE_CLEANUP(pcap_t *, pcap_close)

static ssize_t read_headers(pcap_t *pcap, const struct decoder *decoder, const char *path,
			    struct vnf_header **headers)
{
	struct pcap_pkthdr *info;
	const uint8_t *frame;
	size_t count = 0;
	int status;

	while ((status = pcap_next_ex(pcap, &info, &frame)) == 1 && count < CAPTURE_MAX_PACKETS) {
		struct decoded packet;
		enum decode_result result = decode_frame(decoder, frame, info->caplen, 0, &packet);

		if (result != DECODE_FLOW && result != DECODE_FRAGMENT)
			continue;
		if (!array_append(headers, &count, sizeof(**headers)))
			return -ENOMEM;
		(*headers)[count - 1] = header_of_key(&packet.key);
	}
	if (status == 1)
		log_warning("%s: using only the first %zu IP packets", path, count);
	else if (status != PCAP_ERROR_BREAK)
		log_warning("%s: stopping after %zu IP packets: %s", path, count,
			    pcap_geterr(pcap));
	return count;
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
	struct decoder decoder = { 0 };

	if (!pcap || link_type_of(pcap, path, &decoder.link, error) < 0)
		return NULL;

	CLEANUP(free) struct vnf_header *headers = NULL;
	ssize_t result = read_headers(pcap, &decoder, path, &headers);

	*count = MAX(result, 0);
	if (result > 0)
		return TAKE(headers);
	error_format(error, result ? "%s: out of memory" : "%s holds no IP packet", path);
	return NULL;
}
