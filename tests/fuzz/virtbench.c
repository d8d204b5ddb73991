// SPDX-License-Identifier: BSD-2-Clause
/* What a guest and its agent print, and stored reports, through to the terminal and HTML. */
#include "fuzz.h"

#include "agent.h"
#include "html.h"
#include "iperf.h"
#include "survey.h"
#include "terminal.h"

#include <libvirt/libvirt-qemu.h>

static const char *printed;

typeof(side_run) __wrap_side_run;
typeof(virDomainQemuAgentCommand) __wrap_virDomainQemuAgentCommand;

/* Nothing is run: each side, and the agent, answer with the input. */
int __wrap_side_run(UNUSED const struct side *side, UNUSED const char *body,
		    UNUSED const char *const *variables, UNUSED uint64_t busy_ns,
		    struct output *output, UNUSED struct error *error)
{
	*output = (struct output){ strdup(printed), strdup(printed), *printed == '!' };
	return 0;
}

char *__wrap_virDomainQemuAgentCommand(UNUSED virDomainPtr domain, UNUSED const char *command,
				       UNUSED int timeout, UNUSED unsigned int flags)
{
	return strdup(printed);
}

static void check_html(FILE *out)
{
	const char *html = fuzz_output_close(out);

	assert(!strcasestr(html, "<script") && !strcasestr(html, "<img"));
}

static void show(const struct page *page, json_t *report)
{
	FILE *out = fuzz_output_open();

	assert(terminal_print(page, out) == 0 && json_print(report, out) == 0);
	fuzz_output_close(out);
	json_decref(report);
}

static void try_rates(void)
{
	OUTPUT output = { 0 };
	struct error error;
	double bps;

	for (size_t i = 0; i < PROBE_COUNT; i++) {
		if (probes[i].parse)
			probes[i].parse(printed);
	}
	assert(iperf_parse_total(printed, &bps, &error) < 0 || rate_is_plausible(bps));
	assert(iperf_parse_tail(printed, 1, &bps, &error) < 0 || rate_is_plausible(bps));
	assert(agent_run(NULL, "", 0, 0, &output, &error) < 0 || (output.out && output.err));
}

static void try_survey(void)
{
	static struct vm vm = { .name = "guest", .macs = "52:54:00:00:00:01" };
	const struct rig rig = {
		.settings = &(struct settings){ .options = &(struct options){ 0 } },
		.vm = &vm,
		.host = { .name = "the host", .disk = FUZZ_FILE },
		.guest = { .name = "the guest", .ssh = "guest", .disk = FUZZ_FILE },
	};
	CLEANUP(results_free) struct results *results = results_new(STUDY_RUN);
	unsigned int selected;
	struct error error;

	assert(probes_select("cpu,ram,disk", &selected, &error) == 0);
	survey(&rig, &selected, results, &results->failure);

	PAGE page = page_of_results(results);

	show(&page, results_to_json(results));

	FILE *out = fuzz_output_open();

	html_write_results(out, results);
	check_html(out);
}

static void try_report(void)
{
	struct error error = { "" };
	struct comparison comparison;
	CLEANUP(results_free) struct results *a = results_load(FUZZ_FILE, &error);

	if (!fuzz_accepted(a, &error))
		return;

	/* The other report has the sides swapped, so that there are differences to show. */
	struct results b = *a;

	b.host = a->guest;
	b.guest = a->host;
	for (size_t i = 0; i < a->row_count; i++) {
		b.rows[i].host = a->rows[i].guest;
		b.rows[i].guest = a->rows[i].host;
	}
	if (compare(a, &b, &comparison, &error) < 0)
		return;

	PAGE page = page_of_comparison(&comparison);

	show(&page, comparison_to_json(&comparison));

	FILE *out = fuzz_output_open();

	html_write_comparison(out, &comparison);
	check_html(out);
}

void fuzz_one(const struct input *input)
{
	printed = input->text;
	fuzz_file(input);
	try_rates();
	try_survey();
	try_report();
}
