// SPDX-License-Identifier: BSD-2-Clause
#include "report/diff.h"

#include <string.h>

#include "decide/class_keys.h"
#include "common/text.h"

/* One class, in one of the two plans. */
struct side {
	const struct plan_class *class;
	const struct shape_key *keys;
	size_t key_count;
};

static struct side side_of(const struct plan *plan, const struct class_keys *class_keys,
			   uint32_t id)
{
	struct side side = { .class = plan_class(plan, id) };

	side.key_count = class_keys_of(class_keys, id, &side.keys);
	return side;
}

static bool sides_equal(const struct side *a, const struct side *b)
{
	return memcmp(a->class->bps, b->class->bps, sizeof(a->class->bps)) == 0 &&
	       a->key_count == b->key_count &&
	       memcmp(a->keys, b->keys, a->key_count * sizeof(*a->keys)) == 0;
}

static void print_side(FILE *out, const struct side *side)
{
	const uint64_t *bps = side->class->bps;
	char text[MATCH_TEXT_SIZE];

	for (size_t i = 0; i < side->key_count; i++)
		fprintf(out, "%s ", match_format(&side->keys[i], text));
	if (bps[SHAPE_INGRESS] == bps[SHAPE_EGRESS])
		fputs(limit_text(bps[SHAPE_EGRESS]).text, out);
	else
		fprintf(out, "%s in, %s out", limit_text(bps[SHAPE_INGRESS]).text,
			limit_text(bps[SHAPE_EGRESS]).text);
}

static void print_line(FILE *out, const char *interface, const struct side *before,
		       const struct side *after)
{
	struct as_id id = (after ?: before)->class->id;

	if (!out)
		return;
	text_make_printable(id.text);
	fprintf(out, "%c %s: %s%s: ",
		!before	 ? '+'
		: !after ? '-'
			 : '~',
		interface, id.naming == SHAPE_UNNAMED ? "unlisted traffic" : "AS ", id.text);
	if (before)
		print_side(out, before);
	if (before && after)
		fputs(" -> ", out);
	if (after)
		print_side(out, after);
	fputc('\n', out);
}

int diff_plans(const char *interface, const struct plan *before, const struct plan *after,
	       FILE *out, struct diff *diff)
{
	CLEANUP(class_keys_free) struct class_keys *old_keys = class_keys_new(before);
	CLEANUP(class_keys_free) struct class_keys *new_keys = class_keys_new(after);

	*diff = (struct diff){ 0 };
	if (!old_keys || !new_keys)
		return -ENOMEM;
	for (uint32_t id = 0; id < MAX(before->class_slots, after->class_slots); id++) {
		struct side old = side_of(before, old_keys, id);
		struct side new = side_of(after, new_keys, id);
		bool stays = old.class->used &&
			     new.class->used &&strcmp(old.class->id.text, new.class->id.text) == 0;

		if (stays && !sides_equal(&old, &new)) {
			diff->changed++;
			print_line(out, interface, &old, &new);
		}
		if (!stays && old.class->used) {
			diff->removed++;
			print_line(out, interface, &old, NULL);
		}
		if (!stays && new.class->used) {
			diff->added++;
			print_line(out, interface, NULL, &new);
		}
	}
	return 0;
}
