// SPDX-License-Identifier: BSD-2-Clause
#include "report/report.h"

#include <string.h>

#include "common/text.h"

static bool classes_equal(const struct plan_class *a, const struct plan_class *b)
{
	const struct match *left = a->matches, *right = b->matches;

	for (; left && right && !match_compare(&left->key, &right->key); right = right->next)
		left = left->next;
	return !left && !right && memcmp(a->bps, b->bps, sizeof(a->bps)) == 0;
}

static void print_class(FILE *out, const struct plan_class *class)
{
	for (const struct match *match = class->matches; match; match = match->next)
		fprintf(out, "%s ", match_text(&match->key).text);
	fputs(rate_text(class->bps[SHAPE_INGRESS]).text, out);
	if (class->bps[SHAPE_INGRESS] != class->bps[SHAPE_EGRESS])
		fprintf(out, " in, %s out", rate_text(class->bps[SHAPE_EGRESS]).text);
}

/* `successor` is NULL unless the class changes. */
static void print_line(FILE *out, char sign, const char *interface, const struct plan_class *class,
		       const struct plan_class *successor)
{
	struct as_id id = class->id;

	if (!out)
		return;
	text_make_printable(id.text);
	fprintf(out, "%c %s: %s%s: ", sign, interface,
		id.naming == SHAPE_UNNAMED ? "unlisted traffic" : "AS ", id.text);
	print_class(out, class);
	if (successor) {
		fputs(" -> ", out);
		print_class(out, successor);
	}
	fputc('\n', out);
}

struct diff diff_plans(const char *interface, const struct plan *before, const struct plan *after,
		       FILE *out)
{
	struct diff diff = { 0 };

	for (uint32_t id = 0; id < MAX(before->class_slots, after->class_slots); id++) {
		const struct plan_class *was = plan_class(before, id), *is = plan_class(after, id);
		bool stays = was->used && is->used && strcmp(was->id.text, is->id.text) == 0;

		if (stays && !classes_equal(was, is)) {
			diff.changed++;
			print_line(out, '~', interface, was, is);
		}
		if (!stays && was->used) {
			diff.removed++;
			print_line(out, '-', interface, was, NULL);
		}
		if (!stays && is->used) {
			diff.added++;
			print_line(out, '+', interface, is, NULL);
		}
	}
	return diff;
}

void diff_report(const struct device *device, const struct plan *wanted, bool dry_run, FILE *out)
{
	const struct htb *own = &device->trees[SHAPE_EGRESS];
	const char *name = device->link->name;
	size_t count = plan_peer_count(wanted);
	struct diff diff = diff_plans(name, device->present, wanted, dry_run ? out : NULL);

	if (!wanted->class_slots) {
		fprintf(out, "%s: %s %s\n", name, dry_run ? "would remove" : "removed",
			device->gone ? "the IFB of an interface that is gone" : "all limits");
		return;
	}
	if (own->root == HTB_ROOT_FOREIGN)
		fprintf(out, "%s: %s the root qdisc %s\n", name,
			dry_run ? "would replace" : "replaced", own->root_kind);
	fprintf(out, "%s: %zu peer%s%s", name, count, count == 1 ? "" : "s",
		plan_class(wanted, SHAPE_CLASS_UNLISTED)->used ? " and unlisted traffic" : "");
	if (diff.added + diff.changed + diff.removed)
		fprintf(out,
			dry_run ? " (%zu to add, %zu to change, %zu to remove)\n"
				: " (%zu added, %zu changed, %zu removed)\n",
			diff.added, diff.changed, diff.removed);
	else
		fprintf(out, " (same limits; %s their set-up)\n",
			dry_run ? "would renew" : "renewed");
}
