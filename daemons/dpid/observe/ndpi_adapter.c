// SPDX-License-Identifier: BSD-2-Clause
#include "observe/ndpi_adapter.h"

#include <ctype.h>
#include <sys/mman.h>

#include <ndpi_api.h>

#include "common/array.h"
#include "common/config/units.h"

#define MAX_IP_BYTES 65535
#define IPV4_ADDRESSES_AT 12
#define IPV6_HEADER_BYTES 40
#define MAX_CUSTOM_PROTOCOLS 1024

/* An odd minor number is the development of the next release, and counts as that. */
#define SINCE(major, minor) \
	(NDPI_MAJOR > (major) || (NDPI_MAJOR == (major) && NDPI_MINOR >= (minor) - 1))

#if SINCE(4, 12)
#define IDS(result) ((result).proto)
#else
#define IDS(result) (result)
#endif

typedef struct ndpi_detection_module_struct module_t;

/* A host of the user's file of protocols, for an application that nDPI knows too. */
struct pattern {
	char *text;
	uint16_t app;
};

struct adapter {
	module_t *module;
	unsigned int protocol_count;
	bool *by_header; /* by id: the user's file gives it ports or addresses */
	struct pattern *patterns;
	size_t pattern_count;
	/* An aligned, writable copy, with room behind it for a dissector that overreads. */
	uint8_t packet[MAX_IP_BYTES + 1024] __attribute__((aligned(8)));
};

struct adapter_flow {
	struct ndpi_flow_struct ndpi;
	struct in_addr ipv4[2]; /* its two ends, or zero */
};

const struct carriers carriers = { NDPI_PROTOCOL_TLS, NDPI_PROTOCOL_DTLS, NDPI_PROTOCOL_QUIC,
				   NDPI_PROTOCOL_DNS, NDPI_PROTOCOL_HTTP };
const uint8_t adapter_sure_confidence = NDPI_CONFIDENCE_DPI;

static module_t *module_new(void)
{
	module_t *module = ndpi_init_detection_module(0); /* no preferences, or no shared caches */

#if NDPI_MAJOR < 5
	NDPI_PROTOCOL_BITMASK all;

	NDPI_BITMASK_SET_ALL(all);
	if (module)
		ndpi_set_protocol_detection_bitmask2(module, &all);
#endif
#if SINCE(4, 10)
	/* As ndpiReader does. */
	if (module)
		ndpi_set_config(module, NULL, "tcp_ack_payload_heuristic", "enable");
#endif
	return module;
}

static int load_categories(module_t *module, const char *path)
{
#if SINCE(4, 4)
	return ndpi_load_categories_file(module, path, "categories");
#else
	return ndpi_load_categories_file(module, path);
#endif
}

static unsigned int count_protocols(module_t *module)
{
#if NDPI_MAJOR >= 5
	return ndpi_get_num_protocols(module);
#else
	return ndpi_get_num_supported_protocols(module);
#endif
}

static bool is_custom(UNUSED module_t *module, uint16_t id)
{
#if NDPI_MAJOR >= 5
	return ndpi_is_custom_protocol(module, id);
#else
	return id >= NDPI_MAX_SUPPORTED_PROTOCOLS;
#endif
}

static ndpi_protocol process(module_t *module, struct ndpi_flow_struct *flow, const uint8_t *ip,
			     size_t bytes, uint64_t time_ms)
{
#if SINCE(4, 6)
	struct ndpi_flow_input_info unknown = { NDPI_IN_PKT_DIR_UNKNOWN,
						NDPI_FLOW_BEGINNING_UNKNOWN };

	return ndpi_detection_process_packet(module, flow, ip, bytes, time_ms, &unknown);
#else
	return ndpi_detection_process_packet(module, flow, ip, bytes, time_ms);
#endif
}

static bool is_done(UNUSED module_t *module, struct ndpi_flow_struct *flow,
		    const ndpi_protocol *result)
{
#if NDPI_MAJOR >= 5
	return result->state == NDPI_STATE_MONITORING ||
	       (result->state == NDPI_STATE_CLASSIFIED && !flow->extra_packets_func);
#else
	return IDS(*result).app_protocol && !ndpi_extra_dissection_possible(module, flow);
#endif
}

static ndpi_protocol give_up(module_t *module, struct ndpi_flow_struct *flow, uint8_t *guessed)
{
#if NDPI_MAJOR >= 5
	ndpi_protocol result = ndpi_detection_giveup(module, flow);

	*guessed = flow->protocol_was_guessed;
	return result;
#elif SINCE(4, 10)
	return ndpi_detection_giveup(module, flow, guessed);
#else
	return ndpi_detection_giveup(module, flow, 1, guessed);
#endif
}

static uint16_t app_by_address(const struct ndpi_flow_struct *flow)
{
#if SINCE(4, 6)
	return flow->guessed_protocol_id_by_ip;
#else
	return flow->guessed_host_protocol_id;
#endif
}

static bool is_sure(ndpi_confidence_t confidence)
{
#if SINCE(4, 10)
	if (confidence == NDPI_CONFIDENCE_CUSTOM_RULE)
		return true;
#endif
	return confidence == NDPI_CONFIDENCE_DPI || confidence == NDPI_CONFIDENCE_DPI_CACHE;
}

static bool is_by_header(ndpi_confidence_t confidence)
{
#if !SINCE(4, 6) || SINCE(4, 8)
	if (confidence == NDPI_CONFIDENCE_MATCH_BY_IP)
		return true;
#endif
	return confidence == NDPI_CONFIDENCE_MATCH_BY_PORT;
}

/* Later releases have dropped it. */
static const char *client_ja3(UNUSED const struct ndpi_flow_struct *flow)
{
#if SINCE(4, 14)
	return "";
#else
	return flow->protos.tls_quic.ja3_client;
#endif
}

static uint16_t match_category(const struct adapter *adapter, const char *host)
{
	ndpi_protocol_category_t category = 0;
#if NDPI_MAJOR >= 5
	ndpi_protocol_breed_t breed;
	int result = ndpi_match_custom_category(adapter->module, (char *)host, strlen(host),
						&category, &breed);
#else
	int result =
		ndpi_match_custom_category(adapter->module, (char *)host, strlen(host), &category);
#endif

	return result == 0 ? category : 0;
}

/* Later releases find the domain above a host only with a list of public suffixes. */
uint16_t adapter_host_category(const struct adapter *adapter, const char *host)
{
	uint16_t category = match_category(adapter, host);

	while (SINCE(4, 10) && !category && (host = strchr(host, '.')) && *++host)
		category = match_category(adapter, host);
	return category;
}

unsigned int adapter_custom_protocol_limit(void)
{
#if NDPI_MAJOR >= 5
	return MAX_CUSTOM_PROTOCOLS;
#else
	return NDPI_MAX_NUM_CUSTOM_PROTOCOLS - 1;
#endif
}

/* The rest is the same for every release. */

/* nDPI reads definitions only from a path. */
static int load(module_t *module, const char *text, int (*loader)(module_t *, const char *),
		struct error *error)
{
	char path[32];

	if (!text)
		return 0;

	CLEANUP(close) int fd = memfd_create("definitions", MFD_CLOEXEC);

	if (fd < 0 || dprintf(fd, "%s", text) < 0)
		return error_errno(error, errno, "cannot pass the definitions to nDPI");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (loader(module, path) < 0)
		return error_set(error, EIO, "nDPI cannot read its definitions: is /proc mounted?");
	return 0;
}

/* `matches` is as in: tcp:81-81,host:"example.org" */
static bool note_matches(struct adapter *adapter, char *matches, uint16_t app)
{
	for (char *match; (match = strsep(&matches, ","));) {
		struct pattern *pattern;

		strsep(&match, "\"");
		adapter->by_header[app] |= !match;
		if (!match || is_custom(adapter->module, app))
			continue;
		pattern =
			array_append(&adapter->patterns, &adapter->pattern_count, sizeof(*pattern));
		if (!pattern || !(pattern->text = strdup(strsep(&match, "\""))))
			return false;
		pattern->app = app;
	}
	return true;
}

/* What the user declares is no guess, but nDPI's results do not say whose a match was. */
static bool note_protocols(struct adapter *adapter, const char *protocols)
{
	CLEANUP(free) char *copy = strdup(protocols ?: "");
	const char *known = "";
	char *rest = copy;
	int app = -1;

	adapter->by_header = calloc(adapter->protocol_count, sizeof(bool));
	if (!copy || !adapter->by_header)
		return false;
	for (char *name; (name = strsep(&rest, "\n"));) {
		char *matches = strsep(&name, "@");

		if (!name)
			continue;
		if (strcmp(name, known) != 0)
			app = adapter_protocol_id(adapter, known = name);
		if (app >= 0 && !note_matches(adapter, matches, app))
			return false;
	}
	return true;
}

DEFINE_CLEANUP(struct adapter *, adapter_free)

struct adapter *adapter_new(const char *protocols, const char *categories, struct error *error)
{
	CLEANUP(adapter_free) struct adapter *adapter = calloc(1, sizeof(*adapter));

	if (!adapter || !(adapter->module = module_new()))
		return error_null(error, "out of memory");
	if (load(adapter->module, protocols, ndpi_load_protocols_file, error) < 0 ||
	    load(adapter->module, categories, load_categories, error) < 0)
		return NULL;
	ndpi_finalize_initialization(adapter->module);
	adapter->protocol_count = count_protocols(adapter->module);
	if (!note_protocols(adapter, protocols))
		return error_null(error, "out of memory");
	return TAKE(adapter);
}

void adapter_free(struct adapter *adapter)
{
	if (!adapter)
		return;
	if (adapter->module)
		ndpi_exit_detection_module(adapter->module);
	for (size_t i = 0; i < adapter->pattern_count; i++)
		free(adapter->patterns[i].text);
	free(adapter->patterns);
	free(adapter->by_header);
	free(adapter);
}

struct adapter_flow *adapter_flow_new(void)
{
	return calloc(1, sizeof(struct adapter_flow));
}

void adapter_flow_free(struct adapter_flow *flow)
{
	if (flow)
		ndpi_free_flow_data(&flow->ndpi);
	free(flow);
}

/*
 * nDPI ignores a packet that is shorter than its header says. One that was cut by a snap length,
 * or whose length offloading left at zero, gets the length that it has.
 */
static size_t copy_packet(struct adapter *adapter, const uint8_t *ip, size_t bytes)
{
	bool ipv6 = ip[0] >> 4 == 6;
	uint8_t *field = adapter->packet + (ipv6 ? 4 : 2);
	size_t stated, actual;

	bytes = MIN(bytes, MAX_IP_BYTES);
	memcpy(adapter->packet, ip, bytes);
	adapter->packet[bytes] = 0;
	stated = field[0] << 8 | field[1];
	actual = bytes - (ipv6 ? IPV6_HEADER_BYTES : 0);
	if (!stated || stated > actual) {
		field[0] = actual >> 8;
		field[1] = actual;
	}
	return bytes;
}

bool adapter_uses_tls(uint16_t id)
{
	return id == NDPI_PROTOCOL_TLS || id == NDPI_PROTOCOL_DTLS || id == NDPI_PROTOCOL_QUIC ||
	       id == NDPI_PROTOCOL_MAIL_SMTPS || id == NDPI_PROTOCOL_MAIL_POPS ||
	       id == NDPI_PROTOCOL_MAIL_IMAPS;
}

bool adapter_awaits_host(uint16_t id)
{
	return adapter_uses_tls(id) || id == NDPI_PROTOCOL_HTTP;
}

bool adapter_carries_host(uint16_t id)
{
	return adapter_awaits_host(id) || id == NDPI_PROTOCOL_DNS ||
	       id == NDPI_PROTOCOL_HTTP_CONNECT || id == NDPI_PROTOCOL_HTTP_PROXY;
}

/* One certificate often serves many applications, and nDPI takes the first that it knows. */
static bool certificate_names(const struct adapter *adapter, const struct ndpi_flow_struct *flow,
			      uint16_t app)
{
	for (const char *name = flow->protos.tls_quic.server_names; name && *name;) {
		size_t length = strcspn(name, ",");

		if (adapter_match_host(adapter, name, length, NULL) == app)
			return true;
		name += length + !!name[length];
	}
	return false;
}

/* Up to 4.4, nDPI names an application by its address, and notes other findings in that field too.
 */
static bool named_by_address(const struct adapter *adapter, struct adapter_flow *flow, uint16_t app)
{
	return !SINCE(4, 6) && app == app_by_address(&flow->ndpi) &&
	       (app == ndpi_network_ptree_match(adapter->module, &flow->ipv4[0]) ||
		app == ndpi_network_ptree_match(adapter->module, &flow->ipv4[1]));
}

static enum evidence evidence_of(const struct adapter *adapter, struct adapter_flow *flow,
				 struct protocol protocol, bool guessed)
{
	const struct ndpi_flow_struct *ndpi = &flow->ndpi;
	bool at_address = protocol.app == app_by_address(ndpi);

	if (protocol.app < adapter->protocol_count && adapter->by_header[protocol.app] &&
	    (at_address || protocol.app == ndpi->guessed_protocol_id))
		return EVIDENCE_USER;
	if (protocol.app && (guessed || is_by_header(ndpi->confidence)))
		return EVIDENCE_NONE;
	if (protocol.app && !is_sure(ndpi->confidence))
		return protocol.master ? EVIDENCE_PARTIAL : EVIDENCE_NONE;
	if (!protocol.master)
		return EVIDENCE_CONTENT;
	/* A random name at the address of one of Tor's relays is more than a guess. */
	if (protocol.app == NDPI_PROTOCOL_TOR && *ndpi->host_server_name)
		return at_address ? EVIDENCE_CONTENT : EVIDENCE_RANDOM_NAME;
	if (named_by_address(adapter, flow, protocol.app) ||
	    (protocol.master == NDPI_PROTOCOL_TLS &&
	     certificate_names(adapter, ndpi, protocol.app)))
		return EVIDENCE_HINT;
	return EVIDENCE_CONTENT;
}

static struct finding finding_of(const struct adapter *adapter, struct adapter_flow *flow,
				 const ndpi_protocol *result, bool guessed)
{
	struct protocol protocol = { IDS(*result).master_protocol, IDS(*result).app_protocol };

	if (!protocol.app || protocol.app == protocol.master)
		protocol = (struct protocol){ .app = protocol.master };
	return (struct finding){
		.protocol = protocol,
		.category = result->category,
		.confidence = flow->ndpi.confidence,
		.evidence = evidence_of(adapter, flow, protocol, guessed),
		.users_category = flow->ndpi.guessed_header_category,
	};
}

struct finding adapter_packet(struct adapter *adapter, struct adapter_flow *flow, const uint8_t *ip,
			      size_t bytes, uint64_t time_ns)
{
	size_t length = copy_packet(adapter, ip, bytes);
	ndpi_protocol result =
		process(adapter->module, &flow->ndpi, adapter->packet, length, time_ns / NS_PER_MS);
	struct finding finding;

	if (ip[0] >> 4 == 4)
		memcpy(flow->ipv4, adapter->packet + IPV4_ADDRESSES_AT, sizeof(flow->ipv4));
	finding = finding_of(adapter, flow, &result, false);
	finding.done = is_done(adapter->module, &flow->ndpi, &result);
	return finding;
}

struct finding adapter_give_up(struct adapter *adapter, struct adapter_flow *flow)
{
	uint8_t guessed = 0;
	ndpi_protocol result = give_up(adapter->module, &flow->ndpi, &guessed);
	struct finding finding = finding_of(adapter, flow, &result, guessed);

	finding.done = true;
	return finding;
}

/*
 * nDPI keeps only the end of a long Host header. It also cuts one at its first colon, which leaves
 * the user of "user:password@host" and a stump of "[2001:db8::1]". Its URL starts with the whole.
 */
static void mend_http_host(const char *url, char *host)
{
	size_t header_bytes = strcspn(url, "/");
	const char *at = memrchr(url, '@', header_bytes);
	const char *start = at ? at + 1 : url;
	bool literal = *start == '[';
	size_t length = strcspn(start + literal, literal ? "]/" : ":/");
	size_t excess = length - MIN(length, INSPECT_HOST_BYTES - 1);

	if (!at && !literal && (header_bytes < ADAPTER_HOST_BYTES || length < strlen(host)))
		return;
	for (size_t i = excess; i < length; i++)
		*host++ = tolower((unsigned char)start[literal + i]);
	*host = '\0';
}

void adapter_read_host(const struct adapter_flow *flow, char host[static INSPECT_HOST_BYTES])
{
	const char *name = flow->ndpi.host_server_name;
	const char *at = flow->ndpi.l4_proto == IPPROTO_TCP ? strrchr(name, '@') : NULL;

	*host = '\0';
	/* For whois, nDPI gives the whole query, whose options may hold a login. */
	if (!*name ||
	    (flow->ndpi.detected_protocol_stack[0] == NDPI_PROTOCOL_WHOIS_DAS && strchr(name, ' ')))
		return;
	name = at ? at + 1 : name;
	memcpy(host, name, strlen(name) + 1);
	if (flow->ndpi.http.url)
		mend_http_host(flow->ndpi.http.url, host);
}

/* The text lies in a union with passwords, so nothing but a whole digest will do. */
static bool parse_digest(const char *hex, uint8_t *digest)
{
	static const char digits[] = "0123456789abcdef";
	const size_t length = 2ul * INSPECT_JA3_BYTES;

	if (strnlen(hex, length + 1) != length || strspn(hex, digits) != length)
		return false;
	for (size_t i = 0; i < length; i += 2)
		digest[i / 2] = (strchr(digits, hex[i]) - digits) << 4 |
				(strchr(digits, hex[i + 1]) - digits);
	return true;
}

void adapter_read_details(const struct adapter_flow *flow, struct protocol found,
			  struct verdict *verdict)
{
	verdict->risks = flow->ndpi.risk;
	if (verdict->host)
		verdict->risks &= ~(1ull << NDPI_TLS_MISSING_SNI);
	if (verdict->stage != STAGE_FINAL ||
	    (!adapter_uses_tls(found.master) && !adapter_uses_tls(found.app)))
		return;
	verdict->has_ja3 = parse_digest(client_ja3(&flow->ndpi), verdict->ja3);
	verdict->has_ja3s = parse_digest(flow->ndpi.protos.tls_quic.ja3_server, verdict->ja3s);
	if (verdict->has_ja3 || verdict->has_ja3s)
		verdict->tls_version = flow->ndpi.protos.tls_quic.ssl_version;
}

uint16_t adapter_match_host(const struct adapter *adapter, const char *text, size_t length,
			    uint16_t *category)
{
	ndpi_protocol_match_result match = {};
	int app = ndpi_match_string_subprotocol(adapter->module, (char *)text, length, &match);

	if (category)
		*category = match.protocol_category;
	return MAX(app, 0);
}

bool adapter_user_names(const struct adapter *adapter, const char *host, uint16_t app)
{
	ARRAY_FOREACH(pattern, adapter->patterns, adapter->pattern_count) {
		if (pattern->app == app && strstr(host, pattern->text))
			return true;
	}
	return is_custom(adapter->module, app);
}

uint16_t adapter_protocol_category(const struct adapter *adapter, struct protocol protocol)
{
	ndpi_protocol both = {};

	IDS(both).master_protocol = protocol.master;
	IDS(both).app_protocol = protocol.app;
	return ndpi_get_proto_category(adapter->module, both);
}

unsigned int adapter_protocol_count(const struct adapter *adapter)
{
	return adapter->protocol_count;
}

unsigned int adapter_category_count(void)
{
	return NDPI_PROTOCOL_NUM_CATEGORIES;
}

const char *adapter_protocol_name(const struct adapter *adapter, unsigned int id)
{
	return ndpi_get_proto_name(adapter->module, id) ?: "";
}

const char *adapter_category_name(const struct adapter *adapter, unsigned int id)
{
	return ndpi_category_get_name(adapter->module, id) ?: "";
}

int adapter_protocol_id(const struct adapter *adapter, const char *name)
{
	for (unsigned int id = 0; *name && id < adapter->protocol_count; id++) {
		if (strcasecmp(adapter_protocol_name(adapter, id), name) == 0)
			return id;
	}
	return -1;
}

const char *adapter_confidence_name(uint8_t confidence)
{
	return ndpi_confidence_get_name(confidence) ?: "Unknown";
}

const char *adapter_risk_name(unsigned int bit)
{
	return bit < NDPI_MAX_RISK ? ndpi_risk2str(bit) : "Unknown";
}

void adapter_tls_version_name(uint16_t version, char *text, size_t size)
{
	uint8_t unknown;

	ndpi_ssl_version2str(text, size, version, &unknown);
}
