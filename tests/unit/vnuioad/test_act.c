// SPDX-License-Identifier: BSD-2-Clause
/* Whose a placement is, and which pins a placement becomes. */
#include "act/act.h"
#include "check_main.h"

#include <string.h>

#define assert_set(set, list) ck_assert_str_eq(cpuset_text(set).text, list)
#define assert_pin(kind, id, list) assert_set(pinning_find(&pins, kind, id), list)
#define PINS(cpus) "<vcpupin vcpu='0' cpuset='" cpus "'/><emulatorpin cpuset='" cpus "'/>"
#define BINDING(mode, nodes) "<numatune><memory mode='" mode "' nodeset='" nodes "'/></numatune>"
#define RECORD(explicit)                                                               \
	"<metadata><placement xmlns='" UNDO_RECORD_URI                                 \
	"' version='1' nodes='8' home='8' memory='8'>"                                 \
	"<original explicit='" explicit "'>" PINS("0-14") "</original><applied>" PINS( \
		"4-7,12-14") "</applied></placement></metadata>"
#define CELLS "<vcpu>10</vcpu><cpu><numa><cell cpus='0-4'/><cell cpus='5-9'/></numa></cpu>"

/* Nodes 0 and 8, of four cores with two threads each. CPU 15 is isolated. */
static struct topology topology = {
	.nodes = { { 0, { { 0x0f, 0x0f } }, 1 << 30, .distances = { 10, 21 } },
		   { 8, { { 0xf0, 0xf0 } }, 1 << 30, .distances = { 21, 10 } } },
	.node_count = 2,
	.online = { { 0xff, 0xff } },
	.core_of = { 0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7 },
};
static struct host host = { "", &topology, { { 0xff, 0x7f } }, { { 0xff, 0x7f } }, 0 };
static struct error error;
static xmlDoc *document;
static struct domain_info *info;
static struct pinning pins;

static xmlNode *read_domain(const char *body)
{
	char text[4096];

	xmlFreeDoc(document);
	domain_info_free(info);
	snprintf(text, sizeof(text), "<domain>%s%s</domain>", body,
		 strstr(body, "</vcpu>") ? "" : "<vcpu>1</vcpu>");
	document = xml_parse(text, &error);
	info = domain_info_from_xml(&host, xmlDocGetRootElement(document), &error);
	ck_assert_msg(info, "%s", error.text);
	return xmlDocGetRootElement(document);
}

static void assert_xml(xmlNode *node, const char *part, bool present)
{
	CLEANUP(free) char *text = xml_format(node);

	ck_assert_msg(!!strstr(text, part) == present, "%s", text);
}

START_TEST(who_is_left_alone)
{
	static const struct {
		const char *xml;
		enum skip_reason skip;
	} cases[] = {
		{ "", SKIP_NONE },
		{ "<cputune>" PINS("0-14") "</cputune>" BINDING("restrictive", "0,8"), SKIP_NONE },
		{ "<cputune>" PINS("0-13") "</cputune>", SKIP_NONE },
		{ "<cputune>" PINS("0-3") "</cputune>", SKIP_PINNED },
		{ "<vcpu cpuset='1-15'>1</vcpu><cputune><emulatorpin cpuset='1'/></cputune>",
		  SKIP_PINNED },
		/* Each mask spans the nodes, but they have only one in common. */
		{ "<cputune><vcpupin vcpu='0' cpuset='0,4'/><emulatorpin cpuset='0,5'/></cputune>",
		  SKIP_PINNED },
		{ "<vcpu cpuset='3'>1</vcpu>", SKIP_PINNED },
		{ "<vcpu placement='auto'>1</vcpu>", SKIP_PINNED },
		{ BINDING("restrictive", "8"), SKIP_PINNED },
		{ BINDING("interleave", "0,8"), SKIP_PINNED },
		{ "<devices><interface type='vhostuser'/></devices>", SKIP_VHOST_USER },
		{ RECORD("no") "<cputune>" PINS("4-7,12-14") "</cputune>" BINDING("restrictive",
										  "8"),
		  SKIP_NONE },
		{ RECORD("no") "<cputune>" PINS("4-7,12-14") "</cputune>" BINDING("restrictive",
										  "0"),
		  SKIP_PINNED },
		{ "<metadata><m xmlns='" VIRTBENCH_URI "' expires='1'/></metadata>", SKIP_NONE },
		{ "<metadata><m xmlns='" VIRTBENCH_URI "' expires='99999999999'/></metadata>",
		  SKIP_NONE },
		{ "<metadata><p xmlns='" UNDO_RECORD_URI "' version='1'/></metadata>",
		  SKIP_UNREADABLE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		read_domain(cases[i].xml);
		ck_assert_msg(info->skip == cases[i].skip, "%s: %d", cases[i].xml, info->skip);
	}
}
END_TEST

START_TEST(pins_claim_whole_cores)
{
	read_domain(
		"<cputune><vcpupin vcpu='0' cpuset='5'/><emulatorpin cpuset='0-3,8-11'/></cputune>");
	assert_set(&info->claimed, "0-3,5,8-11,13");
	assert_set(&info->claimed_narrow, "5,13");
}
END_TEST

START_TEST(devices_that_fix_memory)
{
	read_domain("<devices><hostdev type='usb'/></devices>");
	ck_assert(!info->definition.memory_fixed);
	read_domain(
		"<devices><hostdev type='pci'><source><address bus='0x81' slot='0x10' function='0x2'/></source></hostdev></devices>");
	ck_assert(info->definition.memory_fixed);
	ck_assert_str_eq(info->definition.ports[0].pci, "0000:81:10.2");
}
END_TEST

static void lay_out(const char *body, nodemask nodes, double emulator_share)
{
	struct placement placement = { nodes, 1 };

	host.emulator_share = emulator_share;
	read_domain(body);
	pinning_clear(&pins);
	ck_assert_int_eq(pins_choose(&host, placement, &info->definition, &pins, &error), 0);
}

START_TEST(layouts)
{
	lay_out("<vcpu>6</vcpu><iothreads>1</iothreads>", NODE_BIT(1), 0);
	assert_pin(PIN_VCPU, 5, "4-7,12-14");
	assert_pin(PIN_IOTHREAD, 1, "4-7,12-14");
	lay_out("<vcpu>6</vcpu><iothreads>1</iothreads>", NODE_BIT(1), 0.25);
	assert_pin(PIN_VCPU, 0, "4-6,12-14");
	assert_pin(PIN_EMULATOR, 0, "7");
	assert_pin(PIN_IOTHREAD, 1, "7");
	lay_out("<vcpu>7</vcpu>", NODE_BIT(1), 0.25);
	assert_pin(PIN_VCPU, 0, "4-7,12-14");
	assert_pin(PIN_EMULATOR, 0, "4-7,12-14");
	lay_out(CELLS, NODE_BIT(0) | NODE_BIT(1), 0);
	assert_pin(PIN_VCPU, 4, "4-7,12-14");
	assert_pin(PIN_VCPU, 5, "0-3,8-11");
	assert_pin(PIN_EMULATOR, 0, "4-7,12-14");
}
END_TEST

START_TEST(a_mask_that_spans_nodes_is_a_range)
{
	lay_out("<vcpu cpuset='1-6,12'>2</vcpu>", NODE_BIT(1), 0);
	ck_assert(!info->skip && cpuset_is_empty(&info->claimed));
	assert_pin(PIN_VCPU, 1, "4-6,12");
	assert_pin(PIN_EMULATOR, 0, "4-6,12");
	lay_out("<cputune>" PINS("2-5") "</cputune>", NODE_BIT(1), 0);
	ck_assert(!info->skip && cpuset_is_empty(&info->claimed));
	assert_pin(PIN_VCPU, 0, "4-5");
}
END_TEST

START_TEST(a_definition_gets_a_node_for_each_cell)
{
	xmlNode *domain = read_domain(CELLS);
	struct placement placement = { NODE_BIT(0) | NODE_BIT(1), 1 };

	ck_assert_int_eq(define_placement(&host, placement, &info->definition, domain, &error), 0);
	assert_xml(domain, "<memnode cellid=\"0\" mode=\"preferred\" nodeset=\"8\"/>", true);
	assert_xml(domain, "<memnode cellid=\"1\" mode=\"preferred\" nodeset=\"0\"/>", true);

	CLEANUP(domain_info_free)
	struct domain_info *placed = domain_info_from_xml(&host, domain, &error);

	ck_assert(placed->skip == SKIP_DEFINED && cpuset_is_empty(&placed->claimed));
	ck_assert_int_eq(define_undo(domain, &error), 1);
	assert_xml(domain, "set=", false);
}
END_TEST

START_TEST(an_arriving_guest_loses_our_placement)
{
	xmlNode *domain = read_domain(RECORD("no") "<cputune><shares>9</shares>" PINS(
		"4-7,12-14") "</cputune>" BINDING("restrictive", "8"));

	ck_assert_int_eq(incoming_undo(domain, &error), 1);
	assert_xml(domain, "<domain><cputune><shares>9</shares></cputune><vcpu>1</vcpu></domain>",
		   true);
	ck_assert_int_eq(incoming_undo(domain, &error), 0);

	domain = read_domain(
		RECORD("yes") "<cputune>" PINS("4-7,12-14") "</cputune>" BINDING("strict", "8"));
	ck_assert_int_eq(incoming_undo(domain, &error), 1);
	assert_xml(domain, "<vcpupin vcpu=\"0\" cpuset=\"0-14\"/>", true);
	assert_xml(domain, "strict", true);
}
END_TEST

#define LEFT                                                                              \
	"<metadata><placement xmlns='" UNDO_RECORD_LEFT_URI "' version='1' memory='0,8'>" \
	"<original>" PINS("0-15") "</original><applied>" PINS(                            \
		"0-15") "</applied></placement></metadata>"

START_TEST(an_arriving_guest_loses_what_we_left_and_no_more)
{
	xmlNode *domain = read_domain(
		LEFT "<cputune>" PINS("0-15") "</cputune>" BINDING("restrictive", "0,8"));

	ck_assert(!info->record.present && !info->skip);
	ck_assert_int_eq(incoming_undo(domain, &error), 1);
	assert_xml(domain, "<domain><vcpu>1</vcpu></domain>", true);

	domain = read_domain(LEFT "<cputune>" PINS("3") "</cputune>" BINDING("restrictive", "8"));
	ck_assert_int_eq(incoming_undo(domain, &error), 1);
	assert_xml(domain, "<vcpupin vcpu=\"0\" cpuset=\"3\"/>", true);
	assert_xml(domain, "nodeset=\"8\"", true);

	domain = read_domain(LEFT
			     "<numatune><memory mode='restrictive' placement='auto'/></numatune>");
	xmlUnsetProp(xml_child(domain, "metadata")->children, BAD_CAST "memory");
	ck_assert_int_eq(incoming_undo(domain, &error), 1);
	assert_xml(domain, "placement=\"auto\"", true);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("act");
	TCase *tests = tcase_create("act");

	tcase_set_timeout(tests, 120);
	tcase_add_test(tests, who_is_left_alone);
	tcase_add_test(tests, pins_claim_whole_cores);
	tcase_add_test(tests, devices_that_fix_memory);
	tcase_add_test(tests, layouts);
	tcase_add_test(tests, a_mask_that_spans_nodes_is_a_range);
	tcase_add_test(tests, a_definition_gets_a_node_for_each_cell);
	tcase_add_test(tests, an_arriving_guest_loses_our_placement);
	tcase_add_test(tests, an_arriving_guest_loses_what_we_left_and_no_more);
	suite_add_tcase(suite, tests);
	return suite;
}
