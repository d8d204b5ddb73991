// SPDX-License-Identifier: BSD-2-Clause
/* A label is its head, the parts that the head says it has, and then the texts. */
#include "act/label.h"

#include "observe/cursor.h"

#define VERSION 1
#define MAX_NAME_BYTES 127

enum text {
	TEXT_MASTER,
	TEXT_APP,
	TEXT_CATEGORY,
	TEXT_HOST,
	TEXTS,
};

struct head {
	uint64_t risks, excused;
	uint32_t quic_version, inspected;
	uint16_t tls_version;
	uint8_t version, stage, guess, confidence;
	uint8_t category_guessed : 1, listed : 1, dns_named : 1;
	uint8_t has_ja3 : 1, has_ja3s : 1, has_ja4 : 1, has_export : 1, has_dns : 1;
	uint8_t unused;
};

_Static_assert(sizeof(struct head) == 32 && sizeof(struct ja4) == 22 &&
		       sizeof(struct flow_export) == 80,
	       "a new layout needs a new version, and a reader for the old one");

static uint8_t *put(uint8_t *at, bool present, const void *part, size_t bytes)
{
	return present ? mempcpy(at, part, bytes) : at;
}

static uint8_t *put_text(uint8_t *at, const char *text, size_t limit)
{
	*at = text ? strnlen(text, limit) : 0;
	return put(at + 1, text, text, *at);
}

static const char *name_of(const struct inspector *names, uint16_t id)
{
	return id ? inspector_protocol_name(names, id) : NULL;
}

size_t label_write(const struct flow *flow, const struct inspector *names,
		   uint8_t label[static VNF_PIPELINE_MAX_LABEL_BYTES])
{
	const struct verdict *verdict = &flow->verdict;
	const struct head head = {
		.risks = verdict->risks,
		.excused = flow->excused,
		.quic_version = verdict->quic_version,
		.inspected = flow->inspected,
		.tls_version = verdict->tls_version,
		.version = VERSION,
		.stage = verdict->stage,
		.guess = verdict->guess,
		.confidence = verdict->confidence,
		.category_guessed = verdict->category_guessed,
		.listed = verdict->listed,
		.dns_named = flow->dns && flow->dns->named,
		.has_ja3 = verdict->has_ja3,
		.has_ja3s = verdict->has_ja3s,
		.has_ja4 = verdict->ja4.head[0] != 0,
		.has_export = flow->exported != NULL,
		.has_dns =
			flow->dns && (flow->dns->given.packets[0] || flow->dns->given.packets[1]),
	};
	uint8_t *at = mempcpy(label, &head, sizeof(head));

	at = put(at, head.has_ja3, verdict->ja3, sizeof(verdict->ja3));
	at = put(at, head.has_ja3s, verdict->ja3s, sizeof(verdict->ja3s));
	at = put(at, head.has_ja4, &verdict->ja4, sizeof(verdict->ja4));
	if (flow->exported)
		at = mempcpy(at, flow->exported, sizeof(*flow->exported));
	if (flow->dns)
		at = put(at, head.has_dns, &flow->dns->given, sizeof(flow->dns->given));
	at = put_text(at, name_of(names, verdict->protocol.master), MAX_NAME_BYTES);
	at = put_text(at, name_of(names, verdict->protocol.app), MAX_NAME_BYTES);
	at = put_text(at, inspector_category_name(names, verdict->category), MAX_NAME_BYTES);
	return put_text(at, verdict->host, INSPECT_HOST_BYTES - 1) - label;
}

static void take(struct cursor *cursor, bool present, void *part, size_t bytes)
{
	struct cursor field = cursor_take(cursor, present ? bytes : 0);

	memcpy(part, field.at, field.left);
}

static uint16_t category_id(const struct inspector *names, const char *wanted)
{
	const char *name;

	for (unsigned int id = 0; *wanted && (name = inspector_category_name(names, id)); id++) {
		if (strcmp(name, wanted) == 0)
			return id;
	}
	return 0;
}

/* An application that is no longer known leaves the protocol that carried it. */
static struct protocol protocol_of(const struct inspector *names, const char *master,
				   const char *app)
{
	int master_id = inspector_protocol_id(names, master),
	    app_id = inspector_protocol_id(names, app);

	master_id = MAX(master_id, 0);
	return app_id < 0 ? (struct protocol){ .app = master_id }
			  : (struct protocol){ master_id, app_id };
}

static struct verdict verdict_of(const struct head *head)
{
	return (struct verdict){ .risks = head->risks,
				 .quic_version = head->quic_version,
				 .tls_version = head->tls_version,
				 .confidence = head->confidence,
				 .stage = head->stage,
				 .guess = head->guess,
				 .category_guessed = head->category_guessed,
				 .listed = head->listed,
				 .has_ja3 = head->has_ja3,
				 .has_ja3s = head->has_ja3s };
}

bool label_read(struct flow *flow, const struct inspector *names, const uint8_t *label,
		size_t bytes)
{
	struct cursor cursor = cursor_of(label, bytes);
	char texts[TEXTS][UINT8_MAX + 1] = { 0 };
	struct flow_export exported = { 0 };
	struct flow_counts given = { 0 };
	struct head head = { 0 };
	struct verdict verdict;

	take(&cursor, true, &head, sizeof(head));
	verdict = verdict_of(&head);
	take(&cursor, head.has_ja3, verdict.ja3, sizeof(verdict.ja3));
	take(&cursor, head.has_ja3s, verdict.ja3s, sizeof(verdict.ja3s));
	take(&cursor, head.has_ja4, &verdict.ja4, sizeof(verdict.ja4));
	take(&cursor, head.has_export, &exported, sizeof(exported));
	take(&cursor, head.has_dns, &given, sizeof(given));
	for (enum text text = 0; text < TEXTS; text++)
		take(&cursor, true, texts[text], cursor_number(&cursor, 1));
	if (cursor.overrun || head.version != VERSION || head.stage > STAGE_FINAL)
		return false;

	verdict.protocol = protocol_of(names, texts[TEXT_MASTER], texts[TEXT_APP]);
	verdict.category = category_id(names, texts[TEXT_CATEGORY]);
	verdict.host = *texts[TEXT_HOST] ? strdup(texts[TEXT_HOST]) : NULL;
	flow->verdict = verdict;
	flow->inspected = head.inspected;
	flow->excused = head.excused;
	if (head.has_export && (flow->exported = malloc(sizeof(exported))))
		*flow->exported = exported;
	if ((head.has_dns || head.dns_named) && flow_make_dns(flow)) {
		flow->dns->given = given;
		flow->dns->named = head.dns_named;
	}
	return true;
}
