// SPDX-License-Identifier: BSD-2-Clause
/*
 * The keys of a check, then a line "--", then what the backend answers. That second part is also
 * the content of any file that a key names.
 */
#include "fuzz.h"

#include "observe/check/dialogue.h"
#include "common/text.h"

#define DIVIDER "\n--\n"

typeof(text_read_file) __wrap_text_read_file;

static const char *answer;
static size_t answer_length;

char *__wrap_text_read_file(UNUSED const char *path, UNUSED size_t max_bytes,
			    UNUSED struct error *error)
{
	return strndup(answer, answer_length);
}

struct result {
	struct check_verdict verdict;
	size_t sent;
};

static void count_sent(void *arg, UNUSED const void *bytes, size_t length)
{
	((struct result *)arg)->sent += length;
}

static struct result converse(const struct health_options *options, bool datagrams, size_t piece)
{
	struct result result = {};
	struct dialogue *dialogue = dialogue_begin(
		&(struct dialogue_setup){ options, .datagrams = datagrams, .dns_id = 0x4141,
					  .verdict = &result.verdict, count_sent, &result });

	for (size_t at = 0; at < answer_length; at += piece)
		dialogue_take(dialogue, answer + at, MIN(piece, answer_length - at));
	if (answer_length % 2)
		dialogue_expired(dialogue);
	else
		dialogue_closed(dialogue, 0);
	dialogue_free(dialogue);
	assert(result.verdict.outcome != CHECK_UNDECIDED);
	for (const char *at = result.verdict.reason; *at; at++)
		assert(*at >= ' ' && *at <= '~');
	return result;
}

static void try_cuts(const struct health_options *options)
{
	static const size_t pieces[] = { 1, 7 };
	struct result whole = converse(options, false, SIZE_MAX);

	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		struct result cut = converse(options, false, pieces[i]);

		assert(cut.verdict.outcome == whole.verdict.outcome && cut.sent == whole.sent);
		assert(strcmp(cut.verdict.reason, whole.verdict.reason) == 0);
	}
	converse(options, true, SIZE_MAX);
}

/* What a message shows of an answer can be pasted into check_expect. */
static void try_escapes(void)
{
	size_t length = MIN(answer_length, 20);
	struct check_script *script = NULL;
	struct error error;

	if (!length)
		return;
	assert(check_script_add(&script, true, check_script_escape(answer, length).text, &error) ==
	       0);
	assert(script->steps->length == length && !memcmp(script->steps->bytes, answer, length));
	check_script_release(script);
}

void fuzz_one(const struct input *input)
{
	static const struct conf_key keys[] = { CHECK_KEYS(0), {} };
	static const struct conf_section sections[] = { { "s", .keys = keys }, {} };
	const char *divider = strstr(input->text, DIVIDER);
	struct health_options options = {};
	struct error error = { "" };

	if (!divider)
		return;

	size_t length = divider - input->text;
	CLEANUP(free) char *text = strndup(input->text, length);

	answer = (const char *)input->data + length + strlen(DIVIDER);
	answer_length = input->size - length - strlen(DIVIDER);
	try_escapes();
	if (fuzz_accepted(conf_parse(FUZZ_FILE, text, sections, &options, &error) == 0, &error) &&
	    check_keys_finish(&options, &(struct check_subject){ .tcp = true }, &error) == 0)
		try_cuts(&options);
	health_options_release(&options);
}
