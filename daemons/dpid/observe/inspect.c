// SPDX-License-Identifier: BSD-2-Clause
#include "observe/inspect.h"

#include <ctype.h>
#include <string.h>
#include <sys/mman.h>

#include <ndpi_api.h>

#include "common/config/units.h"

#define MAX_IP_BYTES 65535
#define IPV6_HEADER_BYTES 40

struct inspector {
	struct ndpi_detection_module_struct *module;
	/* An aligned, writable copy, with room behind it for a dissector that overreads. */
	uint8_t packet[MAX_IP_BYTES + 1024] __attribute__((aligned(8)));
};

struct inspection {
	struct ndpi_flow_struct flow;
	unsigned int packets;
};

/* nDPI reads definitions only from a path. */
static int load(struct inspector *inspector, const char *text,
		int (*loader)(struct ndpi_detection_module_struct *, const char *),
		struct error *error)
{
	char path[32];

	if (!text)
		return 0;

	CLEANUP(close) int fd = memfd_create("definitions", MFD_CLOEXEC);

	if (fd < 0 || dprintf(fd, "%s", text) < 0)
		return error_errno(error, errno, "cannot pass the definitions to nDPI");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (loader(inspector->module, path) < 0)
		return error_set(error, EIO, "nDPI cannot read its definitions: is /proc mounted?");
	return 0;
}

struct inspector *inspector_new(const char *protocols, const char *categories, struct error *error)
{
	CLEANUP(inspector_free) struct inspector *inspector = calloc(1, sizeof(*inspector));
	NDPI_PROTOCOL_BITMASK all;

	if (!inspector || !(inspector->module = ndpi_init_detection_module(ndpi_no_prefs)))
		return error_null(error, "out of memory");
	NDPI_BITMASK_SET_ALL(all);
	ndpi_set_protocol_detection_bitmask2(inspector->module, &all);
	if (load(inspector, protocols, ndpi_load_protocols_file, error) < 0 ||
	    load(inspector, categories, ndpi_load_categories_file, error) < 0)
		return NULL;
	ndpi_finalize_initialization(inspector->module);
	return TAKE(inspector);
}

void inspector_free(struct inspector *inspector)
{
	if (inspector && inspector->module)
		ndpi_exit_detection_module(inspector->module);
	free(inspector);
}

struct inspection *inspection_new(void)
{
	return calloc(1, sizeof(struct inspection));
}

void inspection_free(struct inspection *inspection)
{
	if (inspection)
		ndpi_free_flow_data(&inspection->flow);
	free(inspection);
}

/*
 * nDPI ignores a packet that is shorter than its header says. One that was cut by a snap length,
 * or whose length offloading left at zero, gets the length that it has.
 */
static size_t copy_packet(struct inspector *inspector, const uint8_t *ip, size_t bytes)
{
	bool ipv6 = ip[0] >> 4 == 6;
	uint8_t *field = inspector->packet + (ipv6 ? 4 : 2);
	size_t stated, actual;

	bytes = MIN(bytes, MAX_IP_BYTES);
	memcpy(inspector->packet, ip, bytes);
	inspector->packet[bytes] = 0;
	stated = field[0] << 8 | field[1];
	actual = bytes - (ipv6 ? IPV6_HEADER_BYTES : 0);
	if (!stated || stated > actual) {
		field[0] = actual >> 8;
		field[1] = actual;
	}
	return bytes;
}

static bool uses_tls(uint16_t id)
{
	return id == NDPI_PROTOCOL_TLS || id == NDPI_PROTOCOL_DTLS || id == NDPI_PROTOCOL_QUIC ||
	       id == NDPI_PROTOCOL_MAIL_SMTPS || id == NDPI_PROTOCOL_MAIL_POPS ||
	       id == NDPI_PROTOCOL_MAIL_IMAPS;
}

/* The text lies in a union with passwords, so nothing but a whole digest will do. */
static bool parse_digest(const char *hex, uint8_t *digest)
{
	static const char digits[] = "0123456789abcdef";
	const size_t length = 2ul * INSPECT_JA3_BYTES;

	if (hex[length] || strspn(hex, digits) != length)
		return false;
	for (size_t i = 0; i < length; i += 2)
		digest[i / 2] = (strchr(digits, hex[i]) - digits) << 4 |
				(strchr(digits, hex[i + 1]) - digits);
	return true;
}

static void read_tls(const struct ndpi_flow_struct *flow, struct verdict *verdict)
{
	if (!uses_tls(verdict->protocol.master) && !uses_tls(verdict->protocol.app))
		return;
	verdict->has_ja3 = parse_digest(flow->protos.tls_quic.ja3_client, verdict->ja3);
	verdict->has_ja3s = parse_digest(flow->protos.tls_quic.ja3_server, verdict->ja3s);
	if (verdict->has_ja3 || verdict->has_ja3s)
		verdict->tls_version = flow->protos.tls_quic.ssl_version;
}

/*
 * nDPI cuts a Host header at its first colon, which leaves the user of "user:password@host" and a
 * stump of "[2001:db8::1]". Its URL starts with the whole header.
 */
static void mend_http_host(const char *url, char *host)
{
	const char *at = memrchr(url, '@', strcspn(url, "/"));
	const char *start = at ? at + 1 : url;
	bool literal = *start == '[';
	size_t length = strcspn(start + literal, literal ? "]/" : ":/");

	if (!at && !literal)
		return;
	length = MIN(length, INSPECT_HOST_BYTES - 1);
	for (size_t i = 0; i < length; i++)
		host[i] = tolower((unsigned char)start[literal + i]);
	host[length] = '\0';
}

static bool read_host(const struct ndpi_flow_struct *flow, struct verdict *verdict)
{
	const char *name = flow->host_server_name;
	const char *at = flow->l4_proto == IPPROTO_TCP ? strrchr(name, '@') : NULL;
	char host[INSPECT_HOST_BYTES];

	/* For whois, nDPI gives the whole query, whose options may hold a login. */
	if (!*name ||
	    (flow->detected_protocol_stack[0] == NDPI_PROTOCOL_WHOIS_DAS && strchr(name, ' ')))
		return false;
	snprintf(host, sizeof(host), "%s", at ? at + 1 : name);
	if (flow->http.url)
		mend_http_host(flow->http.url, host);
	if (!*host || (verdict->host && strcmp(verdict->host, host) == 0))
		return false;
	free(verdict->host);
	verdict->host = strdup(host);
	return true;
}

static enum verdict_stage stage_of(const struct verdict *verdict)
{
	uint16_t carrier = verdict->protocol.master ?: verdict->protocol.app;

	if (!verdict->protocol.app)
		return STAGE_UNKNOWN;
	if (!verdict->host && (uses_tls(carrier) || carrier == NDPI_PROTOCOL_HTTP))
		return STAGE_PARTIAL;
	return STAGE_NAMED;
}

static bool update(const struct ndpi_flow_struct *flow, ndpi_protocol found, bool final,
		   struct verdict *verdict)
{
	struct protocol protocol = { found.master_protocol, found.app_protocol };
	bool changed = read_host(flow, verdict);

	if (!protocol.app || protocol.app == protocol.master)
		protocol = (struct protocol){ .app = protocol.master };
	changed |= protocol.master != verdict->protocol.master ||
		   protocol.app != verdict->protocol.app || found.category != verdict->category;
	verdict->protocol = protocol;
	verdict->category = found.category;
	verdict->confidence = flow->confidence;
	verdict->risks = flow->risk;
	verdict->stage = final ? STAGE_FINAL : stage_of(verdict);
	if (final)
		read_tls(flow, verdict);
	return changed || final;
}

bool inspect_packet(struct inspector *inspector, struct inspection *inspection, const uint8_t *ip,
		    size_t bytes, uint64_t time_ns, struct verdict *verdict)
{
	struct ndpi_flow_struct *flow = &inspection->flow;
	size_t length = copy_packet(inspector, ip, bytes);
	ndpi_protocol found = ndpi_detection_process_packet(
		inspector->module, flow, inspector->packet, length, time_ns / NS_PER_MS);
	bool known = found.app_protocol != NDPI_PROTOCOL_UNKNOWN;
	bool tcp = flow->l4_proto == IPPROTO_TCP;

	if (known && !ndpi_extra_dissection_possible(inspector->module, flow))
		return update(flow, found, true, verdict);
	if (++inspection->packets < (tcp ? INSPECT_TCP_PACKETS : INSPECT_UDP_PACKETS))
		return update(flow, found, false, verdict);
	if (known && !tcp)
		return update(flow, found, true, verdict);
	inspect_give_up(inspector, inspection, verdict);
	return true;
}

void inspect_give_up(struct inspector *inspector, struct inspection *inspection,
		     struct verdict *verdict)
{
	uint8_t guessed;

	update(&inspection->flow,
	       ndpi_detection_giveup(inspector->module, &inspection->flow, 1, &guessed), true,
	       verdict);
}

const char *inspector_protocol_name(const struct inspector *inspector, unsigned int id)
{
	if (id >= ndpi_get_num_supported_protocols(inspector->module))
		return NULL;
	return ndpi_get_proto_name(inspector->module, id) ?: "";
}

const char *inspector_category_name(const struct inspector *inspector, unsigned int id)
{
	if (id >= NDPI_PROTOCOL_NUM_CATEGORIES)
		return NULL;
	return ndpi_category_get_name(inspector->module, id) ?: "";
}

struct inspect_text inspector_full_name(const struct inspector *inspector, struct protocol protocol)
{
	ndpi_protocol both = { .master_protocol = protocol.master, .app_protocol = protocol.app };
	struct inspect_text name;

	ndpi_protocol2name(inspector->module, both, name.text, sizeof(name.text));
	return name;
}

const char *inspect_confidence_name(uint8_t confidence)
{
	return ndpi_confidence_get_name(confidence) ?: "Unknown";
}

const char *inspect_risk_name(unsigned int bit)
{
	return bit < NDPI_MAX_RISK ? ndpi_risk2str(bit) : "Unknown";
}

struct inspect_text inspect_tls_version_name(uint16_t version)
{
	struct inspect_text name;
	uint8_t unknown;

	ndpi_ssl_version2str(name.text, sizeof(name.text), version, &unknown);
	return name;
}

unsigned int inspect_category_limit(void)
{
	return NDPI_PROTOCOL_NUM_CATEGORIES;
}

unsigned int inspect_custom_protocol_limit(void)
{
	return NDPI_MAX_NUM_CUSTOM_PROTOCOLS - 1;
}
