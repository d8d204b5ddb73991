// SPDX-License-Identifier: BSD-2-Clause
#include "observe/check/dialogue.h"

#include "observe/check/dns_text.h"
#include "observe/http_text.h"
#include "common/text.h"

#define EXCERPT_BYTES sizeof(struct escaped_text)

struct dialogue {
	struct dialogue_setup setup;
	size_t received;
	size_t step;
	bool in_body;
	struct http_body body;
	struct dns_query query;
	/* The start of what has come since the last step, to show if it is not what was expected.
	 */
	uint8_t excerpt[EXCERPT_BYTES];
	size_t excerpt_length;
	/* An HTTP head, a DNS message, or the bytes in which an expected text may have begun. */
	size_t held;
	char buffer[];
};

static bool is_decided(const struct dialogue *dialogue)
{
	return dialogue->setup.verdict->outcome;
}

static void say(const struct dialogue *dialogue, const void *bytes, size_t length)
{
	dialogue->setup.send(dialogue->setup.arg, bytes, length);
}

/* Returns how many of the bytes there was room for, below `limit`. */
static size_t hold(struct dialogue *dialogue, const char *bytes, size_t length, size_t limit)
{
	length = MIN(length, limit - dialogue->held);
	memcpy(dialogue->buffer + dialogue->held, bytes, length);
	dialogue->held += length;
	return length;
}

/* NULL after the last. */
static const struct check_step *current_step(const struct dialogue *dialogue)
{
	const struct check_script *script = dialogue->setup.options->script;

	return script && dialogue->step < script->count ? &script->steps[dialogue->step] : NULL;
}

/* Goes on to the next step that expects something. */
static void advance(struct dialogue *dialogue)
{
	const struct check_step *step;

	dialogue->held = dialogue->excerpt_length = 0;
	for (; (step = current_step(dialogue)) && !step->expect; dialogue->step++)
		say(dialogue, step->bytes, step->length);
	if (!step)
		check_pass(dialogue->setup.verdict);
}

static void note_excerpt(struct dialogue *dialogue, const char *bytes, size_t length)
{
	for (size_t i = 0; i < length && dialogue->excerpt_length < EXCERPT_BYTES; i++) {
		/* The end of the line that the last step matched is no answer to this one. */
		if (dialogue->excerpt_length || (bytes[i] != '\r' && bytes[i] != '\n'))
			dialogue->excerpt[dialogue->excerpt_length++] = bytes[i];
	}
}

/* Reads up to the end of a match, if there is one, and returns how many bytes that is. */
static size_t search_once(struct dialogue *dialogue, const char *bytes, size_t length)
{
	const struct check_step *step = current_step(dialogue);
	size_t before = dialogue->held;
	size_t taken = hold(dialogue, bytes, length, DIALOGUE_HEAD_MAX_BYTES);
	const char *match = memmem(dialogue->buffer, dialogue->held, step->bytes, step->length);

	if (match) {
		taken = match + step->length - dialogue->buffer - before;
		dialogue->step++;
		advance(dialogue);
		return taken;
	}

	size_t kept = MIN(dialogue->held, step->length - 1);

	memmove(dialogue->buffer, dialogue->buffer + dialogue->held - kept, kept);
	dialogue->held = kept;
	note_excerpt(dialogue, bytes, taken);
	return taken;
}

static void search(struct dialogue *dialogue, const char *bytes, size_t length)
{
	for (size_t at = 0; at < length && !is_decided(dialogue);)
		at += search_once(dialogue, bytes + at, length - at);
}

static void fail_step(struct dialogue *dialogue, enum check_outcome if_silent, const char *how)
{
	const struct check_step *step = current_step(dialogue);

	if (is_decided(dialogue))
		return;

	struct escaped_text expected = check_script_escape(step->bytes, step->length);

	if (dialogue->excerpt_length)
		check_decide(dialogue->setup.verdict, CHECK_FAILED, "no \"%s\" %s; got \"%s\"",
			     expected.text, how,
			     check_script_escape(dialogue->excerpt, dialogue->excerpt_length).text);
	else
		check_decide(dialogue->setup.verdict, if_silent, "no \"%s\" %s", expected.text,
			     how);
}

static bool is_expected(const struct health_options *options, int status)
{
	for (size_t i = 0; i < options->status_count; i++) {
		if (status >= options->statuses[i].first && status <= options->statuses[i].last)
			return true;
	}
	return false;
}

static void fail_status(struct dialogue *dialogue, int status)
{
	const struct health_options *options = dialogue->setup.options;
	char list[HEALTH_STATUSES_MAX * sizeof("200-399, ")] = "";

	for (size_t i = 0; i < options->status_count; i++) {
		const struct status_range *range = &options->statuses[i];

		text_append(list, sizeof(list), "%s%u", i ? ", " : "", range->first);
		if (range->last != range->first)
			text_append(list, sizeof(list), "-%u", range->last);
	}
	check_decide(dialogue->setup.verdict, CHECK_FAILED, "HTTP status %d, expected %s", status,
		     list);
}

/* Returns how many of the bytes belong to the head. */
static size_t take_head(struct dialogue *dialogue, const char *bytes, size_t length)
{
	struct check_verdict *verdict = dialogue->setup.verdict;
	size_t before = dialogue->held, body_at = 0;

	hold(dialogue, bytes, length, DIALOGUE_HEAD_MAX_BYTES);

	int status = http_text_status(dialogue->buffer, dialogue->held);

	if (status == HTTP_STATUS_INVALID)
		check_decide(verdict, CHECK_FAILED, "the answer is not HTTP");
	else if (status && !is_expected(dialogue->setup.options, status))
		fail_status(dialogue, status);
	else if (status && !current_step(dialogue))
		check_pass(verdict);
	else if (status)
		body_at = http_text_find_body(dialogue->buffer, dialogue->held, &dialogue->body);
	if (!body_at && dialogue->held == DIALOGUE_HEAD_MAX_BYTES)
		check_decide(verdict, CHECK_FAILED, "the HTTP headers are longer than %d bytes",
			     DIALOGUE_HEAD_MAX_BYTES);
	if (!body_at)
		return length;
	dialogue->in_body = true;
	dialogue->held = 0;
	return body_at - before;
}

static void take_http(struct dialogue *dialogue, const char *bytes, size_t length)
{
	size_t at = dialogue->in_body ? 0 : take_head(dialogue, bytes, length);

	while (at < length && !is_decided(dialogue)) {
		bool content;
		size_t taken = http_body_read(&dialogue->body, bytes + at, length - at, &content);

		if (content)
			search(dialogue, bytes + at, taken);
		at += taken;
	}
	if (dialogue->in_body && dialogue->body.state == HTTP_BODY_ENDED)
		fail_step(dialogue, CHECK_FAILED, "in the body");
}

static const char *transport(const struct dialogue *dialogue)
{
	return dialogue->setup.datagrams ? "UDP" : "TCP";
}

/* A datagram that is not the answer may be a stray one, and the answer may follow. */
static void judge_dns(struct dialogue *dialogue, const char *message, size_t length)
{
	struct check_verdict *verdict = dialogue->setup.verdict;
	int code = dns_text_code(&dialogue->query, (const uint8_t *)message, length);

	if (code == ns_r_noerror)
		check_pass(verdict);
	else if (code != DNS_NOT_THE_ANSWER)
		check_decide(verdict, CHECK_FAILED, "DNS over %s answers %s", transport(dialogue),
			     dns_text_code_name(code));
	else if (!dialogue->setup.datagrams)
		check_decide(verdict, CHECK_FAILED, "the answer over TCP is not that to the query");
}

static void take_dns_stream(struct dialogue *dialogue, const char *bytes, size_t length)
{
	const uint8_t *prefix = (const uint8_t *)dialogue->buffer;

	hold(dialogue, bytes, length, NS_INT16SZ + dialogue->query.length);
	if (dialogue->held < NS_INT16SZ)
		return;

	size_t needed = MIN((size_t)prefix[0] << 8 | prefix[1], dialogue->query.length);

	if (dialogue->held >= NS_INT16SZ + needed)
		judge_dns(dialogue, dialogue->buffer + NS_INT16SZ, needed);
}

static void ask_dns(struct dialogue *dialogue)
{
	const struct health_options *options = dialogue->setup.options;
	struct dns_query *query = &dialogue->query;

	*query = dns_text_query(options->argument, options->dns_type, dialogue->setup.dns_id);
	if (!dialogue->setup.datagrams)
		say(dialogue, &(uint16_t){ htons(query->length) }, NS_INT16SZ);
	say(dialogue, query->bytes, query->length);
}

static void ask_http(struct dialogue *dialogue)
{
	char request[HTTP_REQUEST_SIZE];

	say(dialogue, request,
	    http_text_request(request, dialogue->setup.options, &dialogue->setup.peer));
}

static void take_first_steps(struct dialogue *dialogue)
{
	const struct check_step *first = current_step(dialogue);

	/* A UDP server cannot speak first. */
	if (dialogue->setup.datagrams && (!first || first->expect))
		say(dialogue, "", 0);
	advance(dialogue);
}

struct dialogue *dialogue_begin(const struct dialogue_setup *setup)
{
	struct dialogue *dialogue = malloc(sizeof(*dialogue) + DIALOGUE_HEAD_MAX_BYTES);

	if (!dialogue)
		return NULL;
	*dialogue = (struct dialogue){ .setup = *setup };
	if (health_options_use_http(setup->options))
		ask_http(dialogue);
	else if (setup->options->kind == HEALTH_DNS)
		ask_dns(dialogue);
	else
		take_first_steps(dialogue);
	return dialogue;
}

void dialogue_free(struct dialogue *dialogue)
{
	free(dialogue);
}

void dialogue_take(struct dialogue *dialogue, const void *bytes, size_t length)
{
	const struct health_options *options = dialogue->setup.options;

	if (is_decided(dialogue))
		return;
	if (options->kind == HEALTH_DNS) {
		(dialogue->setup.datagrams ? judge_dns : take_dns_stream)(dialogue, bytes, length);
		return;
	}
	length = MIN(length, DIALOGUE_ANSWER_MAX_BYTES - dialogue->received);
	dialogue->received += length;
	(health_options_use_http(options) ? take_http : search)(dialogue, bytes, length);
	if (dialogue->received == DIALOGUE_ANSWER_MAX_BYTES)
		fail_step(dialogue, CHECK_FAILED, "in the first 64 KiB");
}

/* NULL if that is a step's text. */
static const char *awaited(const struct dialogue *dialogue)
{
	if (dialogue->setup.options->kind == HEALTH_DNS)
		return dialogue->setup.datagrams ? "DNS answer over UDP" : "DNS answer over TCP";
	if (health_options_use_http(dialogue->setup.options) && !dialogue->in_body)
		return "HTTP answer";
	return NULL;
}

void dialogue_closed(struct dialogue *dialogue, int error)
{
	struct check_verdict *verdict = dialogue->setup.verdict;
	const char *what = awaited(dialogue);
	char action[32];

	snprintf(action, sizeof(action), "no %s", what ?: "answer");
	if (error && !dialogue->excerpt_length)
		check_decide_errno(verdict, action, error);
	else if (what)
		check_decide(verdict, CHECK_FAILED, "closed with no %s", what);
	else
		fail_step(dialogue, CHECK_FAILED,
			  dialogue->in_body ? "in the body" : "in the answer");
}

void dialogue_expired(struct dialogue *dialogue)
{
	const char *what = awaited(dialogue);
	char when[40];

	snprintf(when, sizeof(when), "within %llu ms",
		 dialogue->setup.options->timeout_ns / NS_PER_MS);
	if (what)
		check_decide(dialogue->setup.verdict, CHECK_UNANSWERED, "no %s %s", what, when);
	else
		fail_step(dialogue, dialogue->in_body ? CHECK_FAILED : CHECK_UNANSWERED, when);
}
