// SPDX-License-Identifier: BSD-2-Clause
#include <string.h>

#include "check_main.h"
#include "config/config.h"

static const struct options options = { .config = "f" };
static struct inspector *inspector;
static struct config *config;
static struct error error;

static void set_up(void)
{
	inspector = inspector_new(NULL, NULL, &error);
}

static void tear_down(void)
{
	inspector_free(inspector);
}

static bool load(const char *text)
{
	config_free(config);
	config = config_parse(&options, text, &error);
	return config && rules_compile(&config->rules, inspector, "f", &error) == 0;
}

static uint16_t id_of(const char *name)
{
	uint16_t id = 0;

	while (name && strcmp(inspector_protocol_name(inspector, id), name) != 0)
		id++;
	return id;
}

static struct verdict verdict(enum verdict_stage stage, const char *master, const char *app,
			      const char *host)
{
	return (struct verdict){ .stage = stage,
				 .protocol = { id_of(master), id_of(app) },
				 .host = (char *)host };
}

static const char *match(const char *from, const char *to, struct verdict known)
{
	struct endpoint src, dst;
	struct vnf_flow_key key = { .ip_proto = IPPROTO_TCP };
	const struct rule *rule;

	ck_assert_int_eq(endpoint_parse(from, false, &src, &error), 0);
	ck_assert_int_eq(endpoint_parse(to, false, &dst, &error), 0);
	memcpy(key.src, &src.address, sizeof(key.src));
	memcpy(key.dst, &dst.address, sizeof(key.dst));
	key.src_port = src.port;
	key.dst_port = dst.port;
	rule = rules_match(&config->rules, &key, &known);
	return rule ? rule->name : "none";
}

#define BY_VERDICT(...) match("10.0.0.1:1", "10.0.0.2:2", verdict(__VA_ARGS__))

START_TEST(addresses_and_ports_need_no_verdict)
{
	const struct verdict none = { 0 };

	ck_assert(
		load("[rule a]\nsrc = 10.1.0.0/16, fd00::/8\nport = 22, 8000-8009\naction = pass\n"
		     "[rule b]\ndst = 10.2.0.1\ndst = fd00::2\naction = drop\n"));
	ck_assert_str_eq(match("10.1.2.3:9", "10.2.0.1:8009", none), "a");
	ck_assert_str_eq(match("[fd00::1]:22", "[fd00::2]:9", none), "a");
	ck_assert_str_eq(match("10.1.2.3:9", "10.2.0.1:8010", none), "b");
	ck_assert_str_eq(match("[fe80::1]:9", "[fd00::2]:22", none), "b");
	ck_assert_str_eq(match("10.2.0.1:22", "10.1.2.3:9", none), "none");
}
END_TEST

START_TEST(a_later_rule_waits_for_an_earlier_one)
{
	ck_assert(load("[rule ok]\nhost = *.Example.org\nsrc = 10.0.0.0/24\naction = pass\n"
		       "[rule rest]\naction = drop\n"));
	ck_assert_str_eq(BY_VERDICT(STAGE_UNKNOWN, NULL, NULL, NULL), "none");
	ck_assert_str_eq(BY_VERDICT(STAGE_PARTIAL, NULL, "TLS", NULL), "none");
	ck_assert_str_eq(BY_VERDICT(STAGE_NAMED, NULL, "TLS", "www.example.org."), "ok");
	ck_assert_str_eq(BY_VERDICT(STAGE_NAMED, NULL, "TLS", "example.org"), "rest");
	ck_assert_str_eq(BY_VERDICT(STAGE_FINAL, NULL, NULL, NULL), "rest");
	ck_assert_str_eq(match("10.0.1.1:1", "10.0.0.2:2", (struct verdict){ 0 }), "rest");
}
END_TEST

START_TEST(a_protocol_names_either_part_or_both)
{
	ck_assert(load("[rule both]\nprotocol = dns.google\naction = pass\n"
		       "[rule part]\nprotocol = Google, TLS, Z39.50\naction = pass\n"
		       "[rule unknown]\nprotocol = Unknown\naction = pass\n"));
	ck_assert_str_eq(BY_VERDICT(STAGE_FINAL, "DNS", "Google", NULL), "both");
	ck_assert_str_eq(BY_VERDICT(STAGE_FINAL, "HTTP", "Google", NULL), "part");
	ck_assert_str_eq(BY_VERDICT(STAGE_FINAL, "TLS", "Zoom", NULL), "part");
	ck_assert_str_eq(BY_VERDICT(STAGE_FINAL, NULL, "DNS", NULL), "none");
	ck_assert_str_eq(BY_VERDICT(STAGE_UNKNOWN, NULL, NULL, NULL), "none");
	ck_assert_str_eq(BY_VERDICT(STAGE_FINAL, NULL, NULL, NULL), "unknown");
}
END_TEST

START_TEST(a_drop_waits_for_no_other_drop)
{
	ck_assert(load("[rule name]\nhost = a.test\naction = drop\n"
		       "[rule udp]\nip_proto = UDP, 1\naction = drop\n"
		       "[rule two]\nip_proto = tcp\nport = 2\naction = reject\n"
		       "[rule rest]\naction = dscp 46, mark 0x1/0xf\n"));
	ck_assert_str_eq(BY_VERDICT(STAGE_UNKNOWN, NULL, NULL, NULL), "two");
	ck_assert_str_eq(BY_VERDICT(STAGE_NAMED, NULL, "TLS", "a.test"), "name");
	ck_assert_str_eq(match("10.0.0.1:1", "10.0.0.2:3", (struct verdict){ 0 }), "none");
	ck_assert_str_eq(
		match("10.0.0.1:1", "10.0.0.2:3", (struct verdict){ .stage = STAGE_FINAL }),
		"rest");
}
END_TEST

#define LONG "a123456789b123456789c123456789d123456789e123456789f123456789abc."

static const struct {
	const char *text, *error;
} bad[] = {
	{ "[rule a]\naction = drop\nprotocol = BitTorent",
	  "f:3: unknown protocol \"BitTorent\"; did you mean \"BitTorrent\"?" },
	{ "[rule a]\nprotocol = TLS.Gogle\naction = drop", "did you mean \"Google\"?" },
	{ "[rule a]\ncategory = Streamng\naction = drop", "did you mean \"Streaming\"?" },
	{ "[rule a]\nprotocol = ,\naction = drop", "f:2: protocol: no value" },
	{ "[rule a]\nprotocol = SSH", "\"action\" is required" },
	{ "[rule a]\naction = mark", "f:2: action: expected" },
	{ "[rule a]\naction = drop 3", "f:2: action: expected" },
	{ "[rule a]\naction = mark 0x11/0xf0", "bits outside its mask" },
	{ "[rule a]\naction = dscp 64", "63" },
	{ "[rule a]\nport = 9-8\naction = drop", "f:2: port" },
	{ "[rule a]\nhost = http://a.b/\naction = drop", "not a host name" },
	{ "[rule a]\nhost = a.test:443\naction = drop", "give the port as" },
	{ "[rule a]\nhost = b\u00fccher.test\naction = drop", "xn--" },
	{ "[rule a]\nhost = " LONG LONG LONG LONG "x\naction = drop", "at most 255 bytes" },
	{ "[rule a]\naction = drop, mark 1", "no other action" },
	{ "[rule a]\naction = pass, reject", "no other action" },
	{ "[rule a]\naction = dscp 1, dscp 2", "dscp is given twice" },
	{ "[rule a]\naction = ,", "f:2: action: expected" },
	{ "[rule a]\nip_proto = 256\naction = drop", "f:2: ip_proto" },
	{ "[rule a]\nip_proto = quic\naction = drop", "udp" },
	{ "[rule a]\nip_proto = icmp\nport = 1\naction = drop", "port goes only with" },
	{ "[dpid]\nlocal = 10.0.0.0/33", "f:2: local" },
	{ "[rule a]\nprotocol = SSH.\naction = drop", "did you mean \"SSH\"?" },
	{ "[rule a]\nsrc = 10.0.0.1\ndst = fd00::1\naction = drop", "no address family in common" },
	{ "[rule a]\naction = drop\n[rule a]\naction = pass", "already on line 1" },
	{ "[dpid]\nbuffer_mib = 3", "not a power of two" },
	{ "[dpid]\ninterfaces = a-name-that-is-too-long", "cannot be an interface's name" },
};

START_TEST(errors_name_the_place_and_the_cause)
{
	ck_assert(!load(bad[_i].text));
	ck_assert_msg(strstr(error.text, bad[_i].error), "%s", error.text);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("dpid rules");
	TCase *tests = tcase_create("rules");

	tcase_set_timeout(tests, 120);
	tcase_add_unchecked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, addresses_and_ports_need_no_verdict);
	tcase_add_test(tests, a_later_rule_waits_for_an_earlier_one);
	tcase_add_test(tests, a_protocol_names_either_part_or_both);
	tcase_add_test(tests, a_drop_waits_for_no_other_drop);
	tcase_add_loop_test(tests, errors_name_the_place_and_the_cause, 0, ARRAY_SIZE(bad));
	suite_add_tcase(suite, tests);
	return suite;
}
