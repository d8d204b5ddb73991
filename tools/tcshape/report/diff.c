// SPDX-License-Identifier: BSD-2-Clause
#include "report/report.h"

#include <string.h>

#include "common/text.h"

static bool classes_equal(const struct plan_class *a, const struct plan_class *b)
{
	const struct match *left = a->matches, *right = b->matches;

	for (; left && right && !match_compare(&left->key, &right->key); right = right->next)
		left = left->next;
	return !left && !right && memcmp(&a->terms, &b->terms, sizeof(a->terms)) == 0;
}

static void print_rates(FILE *out, const __u64 bps[SHAPE_DIRECTIONS], const char *none)
{
	fputs(bps[SHAPE_INGRESS] ? rate_text(bps[SHAPE_INGRESS]).text : none, out);
	if (bps[SHAPE_INGRESS] != bps[SHAPE_EGRESS])
		fprintf(out, " in, %s out",
			bps[SHAPE_EGRESS] ? rate_text(bps[SHAPE_EGRESS]).text : none);
}

static void print_class(FILE *out, const struct plan *plan, uint32_t id)
{
	const struct plan_class *class = plan_class(plan, id);
	const struct shape_terms *terms = &class->terms;
	struct as_id parent = plan_class(plan, terms->parent)->id;

	for (const struct match *match = class->matches; match; match = match->next)
		fprintf(out, "%s ", match_text(&match->key).text);
	print_rates(out, terms->bps, rate_text(0).text);
	if (terms->minimum_bps[SHAPE_INGRESS] || terms->minimum_bps[SHAPE_EGRESS]) {
		fputs(", minimum ", out);
		print_rates(out, terms->minimum_bps, "none");
	}
	if (terms->overhead_bytes)
		fprintf(out, ", overhead %d", terms->overhead_bytes);
	text_make_printable(parent.text);
	if (terms->parent && !terms->mark)
		fprintf(out, ", under AS %s", parent.text);
}

/* `successor` is NULL unless the class changes. */
static void print_line(FILE *out, char sign, const char *interface, uint32_t class_id,
		       const struct plan *plan, const struct plan *successor)
{
	struct as_id id = plan_class(plan, class_id)->id;

	if (!out)
		return;
	text_make_printable(id.text);
	fprintf(out, "%c %s: %s%s: ", sign, interface,
		id.naming == SHAPE_UNNAMED ? "unlisted traffic" : "AS ", id.text);
	print_class(out, plan, class_id);
	if (successor) {
		fputs(" -> ", out);
		print_class(out, successor, class_id);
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
			print_line(out, '~', interface, id, before, after);
		}
		if (!stays && was->used) {
			diff.removed++;
			print_line(out, '-', interface, id, before, NULL);
		}
		if (!stays && is->used) {
			diff.added++;
			print_line(out, '+', interface, id, after, NULL);
		}
	}
	return diff;
}

void diff_report(const struct device *device, const struct plan *wanted, bool dry_run, FILE *out)
{
	const char *name = device->link->name;
	size_t count = plan_peer_count(wanted);
	struct diff diff = diff_plans(name, device->present, wanted, dry_run ? out : NULL);

	if (!wanted->class_slots) {
		fprintf(out, "%s: %s %s\n", name, dry_run ? "would remove" : "removed",
			device->gone ? "the devices of an interface that is gone" : "all limits");
		return;
	}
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
