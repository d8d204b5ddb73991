// SPDX-License-Identifier: BSD-2-Clause
#include "workload/rules.h"

#include "common/array.h"
#include "common/frames/decode.h"
#include "common/log.h"

#include <pcap/pcap.h>

#define MAX_PACKETS 2000000

DEFINE_CLEANUP(pcap_t *, pcap_close)

static int read_headers(pcap_t *pcap, const struct decoder *decoder, const char *path,
			struct trace *trace, struct error *error)
{
	struct pcap_pkthdr *info;
	const uint8_t *frame;
	int status;

	while ((status = pcap_next_ex(pcap, &info, &frame)) == 1 && trace->count < MAX_PACKETS) {
		struct decoded packet;
		enum decode_result result = decode_frame(decoder, frame, info->caplen, 0, &packet);

		if (result != DECODE_FLOW && result != DECODE_FRAGMENT)
			continue;
		if (!array_append(&trace->headers, &trace->count, sizeof(*trace->headers)))
			return error_no_memory(error);
		trace->headers[trace->count - 1] = header_of_key(&packet.key);
	}
	if (status == 1)
		log_warning("%s: using only the first %zu IP packets", path, trace->count);
	else if (status != PCAP_ERROR_BREAK)
		log_warning("%s: stopping after %zu IP packets: %s", path, trace->count,
			    pcap_geterr(pcap));
	return trace->count ? 0 : error_set(error, EINVAL, "%s holds no IP packet", path);
}

int capture_read(const char *path, struct trace *trace, struct error *error)
{
	char reason[PCAP_ERRBUF_SIZE];
	struct decoder decoder = { 0 };
	FILE *file = fopen(path, "rbe");

	if (!file)
		return error_errno(error, errno, "cannot read %s", path);

	CLEANUP(pcap_close) pcap_t *pcap = pcap_fopen_offline(file, reason);

	if (!pcap) {
		fclose(file);
		return error_set(error, EINVAL, "%s is not a pcap or pcapng file: %s", path,
				 reason);
	}
	return decoder_set_link(&decoder, pcap_datalink(pcap), path, error)
		       ?: read_headers(pcap, &decoder, path, trace, error);
}
