// SPDX-License-Identifier: BSD-2-Clause
/*
 * libfixbuf writes its messages to a stream of ours, which sends each as a datagram. Its own UDP
 * exporter would neither pace a burst nor tell us that the collector is away.
 */
#include "report/ipfix.h"

#include <pthread.h>
#include <string.h>

#include <fixbuf/public.h>

#include "common/log.h"
#include "common/config/units.h"

#define TEMPLATE_IPV4 256
#define TEMPLATE_IPV6 257
#define TEMPLATE_SAMPLING 258
#define OBSERVATION_DOMAIN 1
#define MESSAGE_BYTES 1300 /* of records; with the headers, still one Ethernet frame */
#define TEMPLATE_INTERVAL_NS (10 * NS_PER_S)
#define BURST_MESSAGES 16
#define BURST_PAUSE_US 500

struct ipfix {
	pthread_mutex_t lock;
	struct endpoint collector;
	int socket;
	FILE *stream;
	fbInfoModel_t *model;
	fbSession_t *session; /* the buffer owns it */
	fBuf_t *buffer;
	uint64_t templates_sent_ns;
	unsigned int burst;
	size_t pending_bytes;
	bool refused;
	struct ipfix_stats *stats;
};

/* In the order of the templates. Each family's leaves the other's addresses out. */
struct row {
	uint64_t start_ms, end_ms;
	uint64_t packets, bytes;
	struct address src6, dst6;
	uint32_t src4, dst4;
	uint32_t in_ifindex, out_ifindex;
	uint16_t src_port, dst_port;
	uint16_t vlan;
	uint8_t ip_proto;
	uint8_t end_reason;
	fbVarfield_t application, category;
};

enum {
	IN_IPV4 = 1,
	IN_IPV6 = 2,
	IN_ROW = IN_IPV4 | IN_IPV6,
};

static fbInfoElementSpec_t elements[] = {
	{ "flowStartMilliseconds", 8, 0 },
	{ "flowEndMilliseconds", 8, 0 },
	{ "packetDeltaCount", 8, 0 },
	{ "octetDeltaCount", 8, 0 },
	{ "sourceIPv6Address", 16, IN_IPV6 },
	{ "destinationIPv6Address", 16, IN_IPV6 },
	{ "sourceIPv4Address", 4, IN_IPV4 },
	{ "destinationIPv4Address", 4, IN_IPV4 },
	{ "ingressInterface", 4, 0 },
	{ "egressInterface", 4, 0 },
	{ "sourceTransportPort", 2, 0 },
	{ "destinationTransportPort", 2, 0 },
	{ "vlanId", 2, 0 },
	{ "protocolIdentifier", 1, 0 },
	{ "flowEndReason", 1, 0 },
	{ "applicationName", FB_IE_VARLEN, 0 },
	{ "applicationCategoryName", FB_IE_VARLEN, 0 },
	FB_IESPEC_NULL,
};

/*
 * Every packet is counted, but some collectors drop flows whose rate they are not told. Add no
 * element: nfdump 1.7 doubles each count beside samplingInterval, and ignores the rate beside
 * selectorAlgorithm.
 */
static struct sampling {
	uint32_t domain;
	uint32_t packet_interval, packet_space;
} one_in_one = { OBSERVATION_DOMAIN, 1, 0 };

static fbInfoElementSpec_t sampling_elements[] = {
	{ "observationDomainId", 4, 0 },
	{ "samplingPacketInterval", 4, 0 },
	{ "samplingPacketSpace", 4, 0 },
	FB_IESPEC_NULL,
};

/* Reports success, since libfixbuf would close a stream that failed. */
static ssize_t send_message(void *context, const char *data, size_t bytes)
{
	struct ipfix *ipfix = context;

	/* A collector's socket holds only so much, and UDP will not say when it is full. */
	if (++ipfix->burst % BURST_MESSAGES == 0)
		usleep(BURST_PAUSE_US);
	if (send(ipfix->socket, data, bytes, 0) >= 0)
		return bytes;
	if (!ipfix->stats->failed_messages++)
		log_warning("cannot send IPFIX to %s: %s", endpoint_text(&ipfix->collector).text,
			    strerror(errno));
	/* The error was an earlier datagram's. A collector that returns needs the templates. */
	ipfix->refused = true;
	send(ipfix->socket, data, bytes, 0);
	return bytes;
}

static bool add_template(const struct ipfix *ipfix, uint16_t id, uint32_t flags)
{
	fbTemplate_t *template = fbTemplateAlloc(ipfix->model);
	g_autoptr(GError) cause = NULL; /* libfixbuf does not take NULL for it */

	return fbTemplateAppendSpecArray(template, elements, flags, &cause) &&
	       fbSessionAddTemplate(ipfix->session, flags == IN_ROW, id, template, &cause);
}

static bool add_sampling_template(const struct ipfix *ipfix)
{
	fbTemplate_t *template = fbTemplateAlloc(ipfix->model);
	g_autoptr(GError) cause = NULL;

	if (!fbTemplateAppendSpecArray(template, sampling_elements, 0, &cause))
		return false;
	fbTemplateSetOptionsScope(template, 1);
	return fbSessionAddTemplate(ipfix->session, true, TEMPLATE_SAMPLING, template, &cause) &&
	       fbSessionAddTemplate(ipfix->session, false, TEMPLATE_SAMPLING, template, &cause);
}

static int open_session(struct ipfix *ipfix, struct error *error)
{
	ipfix->stream = fopencookie(ipfix, "w", (cookie_io_functions_t){ .write = send_message });
	if (!ipfix->stream)
		return error_no_memory(error);
	setvbuf(ipfix->stream, NULL, _IONBF, 0);
	ipfix->model = fbInfoModelAlloc();
	ipfix->session = fbSessionAlloc(ipfix->model);
	fbSessionSetDomain(ipfix->session, OBSERVATION_DOMAIN);

	bool added = add_template(ipfix, TEMPLATE_IPV4, IN_ROW) &&
		     add_template(ipfix, TEMPLATE_IPV4, IN_IPV4) &&
		     add_template(ipfix, TEMPLATE_IPV6, IN_IPV6) && add_sampling_template(ipfix);

	ipfix->buffer = fBufAllocForExport(ipfix->session, fbExporterAllocFP(ipfix->stream));
	if (!added)
		return error_set(error, EINVAL, "libfixbuf refuses the IPFIX templates");
	return 0;
}

struct ipfix *ipfix_new(const struct endpoint *collector, struct ipfix_stats *stats,
			struct error *error)
{
	struct ipfix *ipfix = error_calloc(sizeof(*ipfix), error);
	struct sockaddr_storage address;
	socklen_t length = endpoint_to_sockaddr(collector, &address);

	if (!ipfix)
		return NULL;
	*ipfix = (struct ipfix){ PTHREAD_MUTEX_INITIALIZER, *collector, .stats = stats };
	ipfix->socket = socket(address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (ipfix->socket < 0 || connect(ipfix->socket, (struct sockaddr *)&address, length) < 0)
		error_format_errno(error, errno, "cannot reach the IPFIX collector %s",
				   endpoint_text(collector).text);
	else if (open_session(ipfix, error) == 0)
		return ipfix;
	ipfix_free(ipfix);
	return NULL;
}

void ipfix_free(struct ipfix *ipfix)
{
	if (!ipfix)
		return;
	if (ipfix->buffer)
		fBufFree(ipfix->buffer);
	if (ipfix->model)
		fbInfoModelFree(ipfix->model);
	if (ipfix->stream)
		fclose(ipfix->stream);
	close_cleanup(&ipfix->socket);
	free(ipfix);
}

static void emit(struct ipfix *ipfix)
{
	if (ipfix->pending_bytes)
		fBufEmit(ipfix->buffer, NULL);
	ipfix->pending_bytes = 0;
}

static bool refresh_templates(struct ipfix *ipfix, GError **error)
{
	uint64_t now_ns = units_now_ns();

	if (ipfix->templates_sent_ns && !ipfix->refused &&
	    now_ns - ipfix->templates_sent_ns < TEMPLATE_INTERVAL_NS)
		return true;
	emit(ipfix);
	ipfix->templates_sent_ns = now_ns;
	ipfix->refused = false;
	return fbSessionExportTemplates(ipfix->session, error) &&
	       fBufSetInternalTemplate(ipfix->buffer, TEMPLATE_SAMPLING, error) &&
	       fBufSetExportTemplate(ipfix->buffer, TEMPLATE_SAMPLING, error) &&
	       fBufAppend(ipfix->buffer, (uint8_t *)&one_in_one, sizeof(one_in_one), error) &&
	       fBufEmit(ipfix->buffer, error) &&
	       fBufSetInternalTemplate(ipfix->buffer, TEMPLATE_IPV4, error);
}

static void append(struct ipfix *ipfix, struct row *row, bool ipv4)
{
	size_t bytes = offsetof(struct row, application) + row->application.len + row->category.len;
	g_autoptr(GError) error = NULL;

	pthread_mutex_lock(&ipfix->lock);
	if (ipfix->pending_bytes + bytes > MESSAGE_BYTES)
		emit(ipfix);
	if (refresh_templates(ipfix, &error) &&
	    fBufSetExportTemplate(ipfix->buffer, ipv4 ? TEMPLATE_IPV4 : TEMPLATE_IPV6, &error) &&
	    fBufAppend(ipfix->buffer, (uint8_t *)row, sizeof(*row), &error)) {
		ipfix->stats->records++;
		ipfix->pending_bytes += bytes;
	} else if (!ipfix->stats->failed_messages++) {
		log_warning("cannot write an IPFIX record: %s", error->message);
	}
	pthread_mutex_unlock(&ipfix->lock);
}

void ipfix_add(struct ipfix *ipfix, struct flow_record record)
{
	static const uint8_t reasons[] = {
		[FLOW_IDLE] = 1,    [FLOW_ACTIVE] = 2,	[FLOW_CLOSED] = 3,
		[FLOW_STOPPED] = 4, [FLOW_EVICTED] = 5,
	};
	const struct flow *flow = record.flow;
	const struct flow_export *before =
		flow->exported ?: &(struct flow_export){ .until_ns = flow->first_ns };
	struct inspect_text name = inspector_full_name(record.names, flow->verdict.protocol);
	const char *category = inspector_category_name(record.names, flow->verdict.category) ?: "";

	for (int reply = 0; reply < 2; reply++) {
		struct vnf_flow_key key = flow_key_turned(&flow->key, reply);
		struct address src = address_from_raw(AF_INET6, key.src);
		struct address dst = address_from_raw(AF_INET6, key.dst);
		struct row row = {
			.start_ms = (before->until_ns + record.epoch_ns) / NS_PER_MS,
			.end_ms = (flow->last_ns + record.epoch_ns) / NS_PER_MS,
			.packets = flow->counts.wire_packets[reply] -
				   before->counts.wire_packets[reply],
			.bytes = flow->counts.ip_bytes[reply] - before->counts.ip_bytes[reply],
			.src6 = src,
			.dst6 = dst,
			.src4 = ntohl(src.words[3]),
			.dst4 = ntohl(dst.words[3]),
			.in_ifindex = flow->in_ifindex[reply],
			.out_ifindex = flow->out_ifindex[reply],
			.src_port = key.src_port,
			.dst_port = key.dst_port,
			.vlan = flow->key.vlan,
			.ip_proto = flow->key.ip_proto,
			.end_reason = reasons[record.end],
			.application = { strlen(name.text), (uint8_t *)name.text },
			.category = { strlen(category), (uint8_t *)category },
		};

		if (row.packets)
			append(ipfix, &row, address_family(&src) == AF_INET);
	}
}

void ipfix_flush(struct ipfix *ipfix)
{
	pthread_mutex_lock(&ipfix->lock);
	emit(ipfix);
	ipfix->burst = 0;
	pthread_mutex_unlock(&ipfix->lock);
}
