// SPDX-License-Identifier: BSD-2-Clause
#include "observe/inspect.h"

#include <netinet/in.h>

#include "observe/dns.h"
#include "observe/handshake.h"
#include "observe/naming.h"

#define MAX_ADDED_PROTOCOLS 4096
#define MAX_PATIENT_PACKETS 4096

struct inspector {
	struct adapter *adapter;
	struct quic_crypto *crypto;
	const struct domains *domains;
};

struct inspection {
	struct adapter_flow *flow;
	struct finding found; /* nDPI's latest */
	struct finding named; /* what the verdict's names were last decided from */
	struct handshake handshake;
	unsigned int packets;
	bool patient;
	bool has_payload;
	bool whole_host; /* the verdict has more of a DNS name than nDPI kept */
};

/* Their ids follow nDPI's. The table only grows, so readers need no lock. */
static char *added_names[MAX_ADDED_PROTOCOLS];
static _Atomic unsigned int added_count;

struct inspector *inspector_new(const char *protocols, const char *categories, struct error *error)
{
	CLEANUP(inspector_free)
	struct inspector *inspector = error_calloc(sizeof(*inspector), error);

	if (!inspector || !(inspector->adapter = adapter_new(protocols, categories, error)) ||
	    !(inspector->crypto = quic_crypto_new(error)))
		return NULL;
	return TAKE(inspector);
}

void inspector_free(struct inspector *inspector)
{
	if (!inspector)
		return;
	adapter_free(inspector->adapter);
	quic_crypto_free(inspector->crypto);
	free(inspector);
}

void inspector_use_domains(struct inspector *inspector, const struct domains *domains)
{
	inspector->domains = domains;
}

struct inspection *inspection_new(void)
{
	struct inspection *inspection = calloc(1, sizeof(*inspection));

	if (inspection && !(inspection->flow = adapter_flow_new()))
		free(TAKE(inspection));
	return inspection;
}

void inspection_free(struct inspection *inspection)
{
	if (!inspection)
		return;
	adapter_flow_free(inspection->flow);
	handshake_clear(&inspection->handshake);
	free(inspection);
}

void inspection_set_patient(struct inspection *inspection, bool patient)
{
	inspection->patient = patient;
}

bool inspection_has_other_quic(const struct inspection *inspection)
{
	return inspection && inspection->handshake.quic.count > 1;
}

static uint16_t carrier_of(struct protocol protocol)
{
	return protocol.master ?: protocol.app;
}

static bool set_host(struct verdict *verdict, const char *host)
{
	if (!*host || (verdict->host && strcmp(verdict->host, host) == 0))
		return false;
	free(verdict->host);
	verdict->host = strdup(host);
	return true;
}

/* `segment` is that of the present packet, or NULL. */
static bool read_host(struct inspection *inspection, const struct segment *segment,
		      struct verdict *verdict)
{
	const struct client_hello *hello = inspection->handshake.hello;
	char host[INSPECT_HOST_BYTES];
	struct dns_message message;

	if (hello && *hello->name)
		return set_host(verdict, hello->name);
	if (inspection->handshake.http_host)
		return set_host(verdict, inspection->handshake.http_host);
	/* nDPI may have taken half a name, or a line of the body. */
	if (inspection->handshake.http >= HTTP_BEGUN)
		return false;
	adapter_read_host(inspection->flow, host);
	if (strlen(host) != ADAPTER_HOST_BYTES - 1)
		return set_host(verdict, host);
	if (segment && dns_parse(segment->payload, segment->bytes, &message) &&
	    strstr(message.name, host)) {
		inspection->whole_host = true;
		return set_host(verdict, message.name);
	}
	return !inspection->whole_host && set_host(verdict, host);
}

static struct finding plain_finding(const struct inspector *inspector, uint16_t carrier)
{
	struct protocol protocol = { .app = carrier };

	return (struct finding){ protocol, adapter_protocol_category(inspector->adapter, protocol),
				 .confidence = adapter_sure_confidence };
}

/* From segments out of order, nDPI may take the host's application for the protocol. */
static bool has_lost_carrier(const struct inspector *inspector, const struct inspection *inspection)
{
	const char *host = inspection->handshake.http_host;
	struct protocol found = inspection->found.protocol;

	return host && found.app && !found.master && !adapter_carries_host(found.app) &&
	       adapter_match_host(inspector->adapter, host, strlen(host), NULL) == found.app;
}

/* nDPI's finding, unless it has missed or mistaken a handshake that dpid could read. */
static struct finding best_finding(const struct inspector *inspector,
				   const struct inspection *inspection)
{
	const struct handshake *handshake = &inspection->handshake;
	struct finding found = inspection->found, own;
	bool quic = handshake->transport == HELLO_QUIC;
	bool sure = found.protocol.app && found.evidence != EVIDENCE_NONE &&
		    !has_lost_carrier(inspector, inspection);
	bool http = !handshake->hello && handshake->http >= HTTP_BEGUN;

	if ((!quic && !http && !handshake->hello) || found.evidence == EVIDENCE_USER ||
	    (sure && (!quic || carrier_of(found.protocol) == carriers.quic)))
		return found;
	/* A port is the only sign of what the outer protocol is. */
	if (handshake->preceded && !quic && !http && (found.protocol.app || !found.done))
		return found;
	if (quic || http)
		own = plain_finding(inspector, quic ? carriers.quic : carriers.http);
	else
		own = plain_finding(inspector, handshake->transport == HELLO_TCP ? carriers.tls
										 : carriers.dtls);
	own.users_category = found.users_category;
	own.category = found.users_category ? found.category : own.category;
	return own;
}

static enum verdict_stage stage_of(const struct inspection *inspection,
				   const struct verdict *verdict)
{
	bool nameless = inspection->handshake.http == HTTP_READ &&
			carrier_of(verdict->protocol) == carriers.http;

	if (!verdict->protocol.app)
		return STAGE_UNKNOWN;
	if (!verdict->host && !nameless && adapter_awaits_host(carrier_of(verdict->protocol)))
		return STAGE_PARTIAL;
	return STAGE_NAMED;
}

static void read_details(const struct inspection *inspection, struct verdict *verdict)
{
	const struct client_hello *hello = inspection->handshake.hello;

	adapter_read_details(inspection->flow, inspection->found.protocol, verdict);
	if (carrier_of(verdict->protocol) == carriers.quic)
		verdict->quic_version = inspection->handshake.quic_version;
	if (!hello)
		return;
	verdict->ja4 = hello->ja4;
	verdict->tls_version = verdict->tls_version ?: hello->version;
	if (!verdict->has_ja3 && hello->has_ja3) {
		verdict->has_ja3 = true;
		memcpy(verdict->ja3, hello->ja3, sizeof(verdict->ja3));
	}
}

static bool same_finding(const struct finding *a, const struct finding *b)
{
	return a->protocol.master == b->protocol.master && a->protocol.app == b->protocol.app &&
	       a->category == b->category && a->confidence == b->confidence &&
	       a->evidence == b->evidence;
}

static bool update(const struct inspector *inspector, struct inspection *inspection,
		   const struct segment *segment, bool final, struct verdict *verdict)
{
	struct finding found = best_finding(inspector, inspection);
	bool changed = read_host(inspection, segment, verdict);
	enum verdict_stage before = verdict->stage;

	changed |= !same_finding(&found, &inspection->named);
	if (changed)
		naming_decide(inspector->adapter, inspector->domains, &found, verdict);
	inspection->named = found;
	verdict->stage = final ? STAGE_FINAL : stage_of(inspection, verdict);
	if (!final && found.done && found.evidence == EVIDENCE_USER && !verdict->host)
		verdict->stage = STAGE_PARTIAL;
	read_details(inspection, verdict);
	return changed || verdict->stage != before;
}

/* nDPI would wait in vain for a ClientHello of QUIC that it cannot put together. */
static bool ndpi_is_stuck(const struct inspection *inspection)
{
	char host[INSPECT_HOST_BYTES];

	if (inspection->handshake.state != HANDSHAKE_DONE ||
	    inspection->handshake.transport != HELLO_QUIC)
		return false;
	adapter_read_host(inspection->flow, host);
	return !*host || inspection_has_other_quic(inspection);
}

/* The user's own port or address names a flow at its SYN, but a rule may ask for its host. */
static bool awaits_payload(const struct inspection *inspection)
{
	return inspection->found.evidence == EVIDENCE_USER && !inspection->has_payload;
}

/* nDPI is done with QUIC at a first packet that it cannot open, but a sound one may follow. */
static bool awaits_hello(const struct inspection *inspection)
{
	enum handshake_state state = inspection->handshake.state;
	char host[INSPECT_HOST_BYTES];

	if (awaits_payload(inspection))
		return true;
	if (state != HANDSHAKE_NONE || carrier_of(inspection->found.protocol) != carriers.quic)
		return state == HANDSHAKE_GAP || state == HANDSHAKE_PARTIAL;
	adapter_read_host(inspection->flow, host);
	return !*host;
}

bool inspect_packet(struct inspector *inspector, struct inspection *inspection, const uint8_t *ip,
		    size_t bytes, uint64_t time_ns, struct verdict *verdict)
{
	struct finding *found = &inspection->found;
	struct segment segment;
	bool parsed = segment_parse(ip, bytes, &segment);
	bool tcp = segment.ip_proto == IPPROTO_TCP;
	bool last = ++inspection->packets >= (tcp ? INSPECT_TCP_PACKETS : INSPECT_UDP_PACKETS);

	inspection->has_payload |= !parsed || !tcp || segment.bytes;
	if (parsed)
		handshake_feed(&inspection->handshake, inspector->crypto, &segment);
	if (!found->done)
		*found = adapter_packet(inspector->adapter, inspection->flow, ip, bytes, time_ns);
	if (!found->done && last && found->protocol.app && !tcp)
		found->done = true;
	if (!found->done && (last || ndpi_is_stuck(inspection)))
		*found = adapter_give_up(inspector->adapter, inspection->flow);
	if (inspection->patient && inspection->packets < MAX_PATIENT_PACKETS && parsed &&
	    handshake_goes_on(&inspection->handshake, &segment))
		last = false;
	return update(inspector, inspection, parsed ? &segment : NULL,
		      last || (found->done && !awaits_hello(inspection)), verdict);
}

void inspect_give_up(struct inspector *inspector, struct inspection *inspection,
		     struct verdict *verdict)
{
	if (!inspection->found.done)
		inspection->found = adapter_give_up(inspector->adapter, inspection->flow);
	update(inspector, inspection, NULL, true, verdict);
}

static bool same_name(const char *name, const char *other)
{
	return strcmp(name, other ?: "") == 0;
}

enum later_quic inspect_later_quic(struct inspector *inspector, struct inspection *inspection,
				   const uint8_t *ip, size_t bytes, const struct verdict *first,
				   struct verdict *verdict)
{
	struct handshake *handshake = &inspection->handshake;
	struct finding found = plain_finding(inspector, carriers.quic);
	struct client_hello hello;
	struct segment segment;
	bool known;

	if (!segment_parse(ip, bytes, &segment) ||
	    !handshake_read_later_quic(handshake, inspector->crypto, &segment, &hello) ||
	    same_name(hello.name, first->host))
		return handshake->quic.count ? LATER_QUIC_OPEN : LATER_QUIC_NONE;
	*verdict =
		(struct verdict){ .stage = STAGE_FINAL,
				  .quic_version = quic_peek_version(segment.payload, segment.bytes),
				  .ja4 = hello.ja4 };
	set_host(verdict, hello.name);
	naming_decide(inspector->adapter, inspector->domains, &found, verdict);
	known = handshake->hello && same_name(hello.name, handshake->hello->name);
	handshake->hello = handshake->hello ?: malloc(sizeof(hello));
	if (handshake->hello)
		*handshake->hello = hello;
	return known ? LATER_QUIC_AGAIN : LATER_QUIC_NEW;
}

bool inspect_is_quic(const struct verdict *verdict)
{
	return carrier_of(verdict->protocol) == carriers.quic && verdict->guess != GUESS_ALL;
}

void inspect_dns_name(struct inspector *inspector, const char *name, struct verdict *verdict)
{
	struct finding found = plain_finding(inspector, carriers.dns);

	set_host(verdict, name);
	*verdict = (struct verdict){ .host = verdict->host, .stage = STAGE_FINAL };
	naming_decide(inspector->adapter, inspector->domains, &found, verdict);
}

bool inspect_rename(struct inspector *inspector, struct verdict *verdict)
{
	uint16_t carrier = carrier_of(verdict->protocol);
	struct verdict renamed = *verdict;
	struct finding found;

	/* What a dissector or a port said owes nothing to the list. */
	if (!verdict->host || !adapter_carries_host(carrier) || verdict->guess == GUESS_ALL ||
	    (verdict->protocol.master && !verdict->listed && !verdict->guess))
		return false;
	found = plain_finding(inspector, carrier);
	naming_decide(inspector->adapter, inspector->domains, &found, &renamed);
	/* With the same application, a category that came from the content or an address stays. */
	if (renamed.listed && renamed.protocol.app == verdict->protocol.app) {
		found.protocol = verdict->protocol;
		found.category = verdict->category;
		found.evidence = EVIDENCE_HINT;
		naming_decide(inspector->adapter, inspector->domains, &found, &renamed);
	}
	if ((!renamed.listed && !verdict->listed) ||
	    (renamed.protocol.app == verdict->protocol.app &&
	     renamed.category == verdict->category && renamed.guess == verdict->guess))
		return false;
	*verdict = renamed;
	return true;
}

const char *inspector_protocol_name(const struct inspector *inspector, unsigned int id)
{
	unsigned int first_added = adapter_protocol_count(inspector->adapter);

	if (id < first_added)
		return adapter_protocol_name(inspector->adapter, id);
	return id - first_added < added_count ? added_names[id - first_added] : NULL;
}

int inspector_protocol_id(const struct inspector *inspector, const char *name)
{
	const char *known;

	for (int id = 0; *name && (known = inspector_protocol_name(inspector, id)); id++) {
		if (strcasecmp(known, name) == 0)
			return id;
	}
	return -1;
}

bool inspector_dissects(const struct inspector *inspector, unsigned int id)
{
	return id < adapter_protocol_count(inspector->adapter);
}

int inspector_add_protocol(const struct inspector *inspector, const char *name, struct error *error)
{
	unsigned int id = adapter_protocol_count(inspector->adapter) + added_count;

	if (added_count == MAX_ADDED_PROTOCOLS || id >= NAMING_MAX_PROTOCOLS)
		return error_set(error, E2BIG, "more than %d new applications since dpid started",
				 MAX_ADDED_PROTOCOLS);
	added_names[added_count] = strdup(name);
	if (!added_names[added_count])
		return error_no_memory(error);
	added_count++;
	return id;
}

const char *inspector_category_name(const struct inspector *inspector, unsigned int id)
{
	return id < adapter_category_count() ? adapter_category_name(inspector->adapter, id) : NULL;
}

struct inspect_text inspector_full_name(const struct inspector *inspector, struct protocol protocol)
{
	bool both = protocol.master && protocol.app && protocol.master != protocol.app;
	struct inspect_text name;

	snprintf(name.text, sizeof(name.text), "%s%s%s",
		 both ? inspector_protocol_name(inspector, protocol.master) ?: "Unknown" : "",
		 both ? "." : "",
		 inspector_protocol_name(inspector, protocol.app ?: protocol.master) ?: "Unknown");
	return name;
}

const char *inspect_confidence_name(uint8_t confidence)
{
	return confidence == CONFIDENCE_APP_GUESSED ? "DPI (application guessed)"
						    : adapter_confidence_name(confidence);
}

const char *inspect_risk_name(unsigned int bit)
{
	return adapter_risk_name(bit);
}

struct inspect_text inspect_tls_version_name(uint16_t version)
{
	struct inspect_text name;

	adapter_tls_version_name(version, name.text, sizeof(name.text));
	return name;
}

unsigned int inspect_category_limit(void)
{
	return adapter_category_count();
}

unsigned int inspect_custom_protocol_limit(void)
{
	return adapter_custom_protocol_limit();
}
