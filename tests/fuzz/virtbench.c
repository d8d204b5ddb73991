// SPDX-License-Identifier: BSD-2-Clause
/*
 * What a guest and its agent print, and stored reports, through to the terminal and HTML; and a
 * domain's XML with a lease in it.
 */
#include "fuzz.h"

#include "measure/target.h"
#include "report/report.h"
#include "measure/iperf.h"
#include "guest/lease.h"
#include "measure/run.h"

#include <libvirt/libvirt-qemu.h>

static const char *printed;
static unsigned int local_probes;
/* libvirt's built-in test driver gives the handles; the input is what its domain looks like. */
static virConnectPtr libvirt;
static xmlNode *live;

typeof(target_run) __wrap_target_run;
typeof(virDomainQemuAgentCommand) __wrap_virDomainQemuAgentCommand;
typeof(virConnectOpen) __wrap_virConnectOpen, __real_virConnectOpen;
typeof(virConnectGetURI) __wrap_virConnectGetURI;
typeof(virDomainGetXMLDesc) __wrap_virDomainGetXMLDesc;
typeof(domain_set_metadata) __wrap_domain_set_metadata;
typeof(pinning_apply) __wrap_pinning_apply;

/* Nothing is run: each side, and the agent, answer with the input. */
int __wrap_target_run(UNUSED const struct target *target, UNUSED const char *body,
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

virConnectPtr __wrap_virConnectOpen(UNUSED const char *uri)
{
	libvirt = libvirt ?: __real_virConnectOpen("test:///default");
	assert(virConnectRef(libvirt) == 0);
	return libvirt;
}

/* virtbench leaves the threads of a session's guests alone. */
char *__wrap_virConnectGetURI(UNUSED virConnectPtr connection)
{
	return strdup("qemu:///session");
}

char *__wrap_virDomainGetXMLDesc(UNUSED virDomainPtr domain, UNUSED unsigned int flags)
{
	return xml_format(live);
}

static xmlNode *section(const char *name)
{
	return xml_child(live, name) ?: xml_add(live, name);
}

int __wrap_domain_set_metadata(UNUSED virDomainPtr domain, const char *uri, const char *prefix,
			       xmlNode *element, UNUSED struct error *error)
{
	for (xmlNode *old; (old = xml_metadata(live, uri));)
		xml_remove(old);
	if (element) {
		element = xmlAddChild(section("metadata"), xmlDocCopyNode(element, live->doc, 1));
		xmlSetNs(element, xmlNewNs(element, BAD_CAST uri, BAD_CAST prefix));
	}
	return 0;
}

/* Of two pins of a thread, the later one counts. */
int __wrap_pinning_apply(UNUSED virDomainPtr domain, const struct pinning *pinning,
			 UNUSED const struct pinning *current, struct error *error)
{
	return pinning_to_xml(pinning, section("cputune"), error);
}

static void check_html(FILE *out)
{
	const char *html = fuzz_output_close(out);

	assert(!strcasestr(html, "<script") && !strcasestr(html, "<img"));
}

static void show(const struct report *report, json_t *document)
{
	FILE *out = fuzz_output_open();

	assert(terminal_print(report, out) == 0 && json_print(document, out) == 0);
	fuzz_output_close(out);
	json_decref(document);
}

static void try_rates(void)
{
	CLEAR(output_clear) struct output output = { 0 };
	struct error error;
	double bps;

	for (size_t i = 0; i < PROBE_COUNT; i++) {
		if (probes[i].script)
			probe_rate(&probes[i], printed);
	}
	assert(iperf_parse_total(printed, &bps, &error) < 0 || rate_is_plausible(bps));
	assert(iperf_parse_tail(printed, 1, &bps, &error) < 0 || rate_is_plausible(bps));
	assert(agent_run(NULL, "", 0, 0, &output, &error) < 0 || (output.out && output.err));
}

static void try_survey(void)
{
	static struct vm vm = { .name = "guest", .macs = "52:54:00:00:00:01" };
	const struct testbed testbed = {
		.settings = &(struct settings){ .options = &(struct options){ 0 } },
		.vm = &vm,
		.host = { .name = "the host", .disk = FUZZ_FILE },
		.guest = { .name = "the guest", .ssh = "guest", .disk = FUZZ_FILE },
	};
	CLEAR(results_clear) struct results results = results_new(RUN_PROBES);
	unsigned int selected = local_probes;

	preflight(&testbed, &selected, &results, &results.failure);

	CLEAR(report_clear) struct report report = report_of_results(&results);

	show(&report, results_to_json(&results));

	FILE *out = fuzz_output_open();

	html_write(&report, out);
	check_html(out);
}

static void try_report(void)
{
	struct error error = { "" };
	struct comparison comparison;
	CLEAR(results_clear) struct results a = results_new(RUN_PROBES);

	if (!fuzz_accepted(results_load(FUZZ_FILE, &a, &error) == 0, &error))
		return;

	/* The other report has the sides swapped, so that there are differences to show. */
	struct results b = a;

	b.host = a.guest;
	b.guest = a.host;
	for (size_t i = 0; i < a.row_count; i++) {
		b.rows[i].host = a.rows[i].guest;
		b.rows[i].guest = a.rows[i].host;
	}
	if (compare(&a, &b, &comparison, &error) < 0)
		return;

	CLEAR(report_clear) struct report report = report_of_comparison(&comparison);

	show(&report, comparison_to_json(&comparison));

	FILE *out = fuzz_output_open();

	html_write(&report, out);
	check_html(out);
}

/* Whatever mark was there, a lease that could be taken leaves the pins as it found them. */
static void try_lease(struct vm *vm)
{
	static const struct placement placement = { { { 0x2 } }, { { 0x5 } } };
	CLEAR(pinning_clear) struct pinning before = { 0 }, after = { 0 };
	struct error error = { "" };
	struct lease lease = { 0 };

	if (lease_take(&lease, vm, 60, &error) < 0) {
		assert(*error.text && !lease.vm);
		return;
	}
	assert(lease_recover(vm, &error) == -EBUSY);

	/* Finding a pin is a linear search. */
	bool placed = pinning_read(vm->handle, &before, &error) == 0 && before.count < 64;

	assert(!placed || lease_place(&lease, &placement, &error) == 0);
	assert(lease_release(&lease, &error) == 0 && lease_recover(vm, &error) == 0);
	assert(!placed ||
	       (pinning_read(vm->handle, &after, &error) == 0 && pinning_equal(&before, &after)));
}

static void try_domain(xmlDoc *document)
{
	const struct settings settings = { .options = &(struct options){ 0 } };
	struct error error = { "" };
	struct testbed testbed;

	live = xmlDocGetRootElement(document);

	CLEANUP(vm_free) struct vm *vm = vm_open("qemu:///session", "test", &error);

	assert(vm);
	testbed_init(&testbed, &settings, vm);
	try_lease(vm);
}

void fuzz_start(void)
{
	struct error error;

	assert(probes_select("cpu,ram,disk", &local_probes, &error) == 0);
}

void fuzz_one(const struct input *input)
{
	struct error error;
	CLEANUP(xmlFreeDoc)
	xmlDoc *document = *input->text == '<' ? xml_parse(input->text, &error) : NULL;

	printed = input->text;
	if (document) {
		try_domain(document);
		return;
	}
	try_rates();
	if (*printed == '{') {
		fuzz_file(input);
		try_report();
	} else {
		try_survey();
	}
}
