// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "config/backends.h"
#include "config/config.h"
#include "common/array.h"
#include "common/text.h"
#include "common/config/units.h"

#include <string.h>
#include <sys/mman.h>

#define WEB "[service web]\nlisten = 10.9.9.9:80\nbackend = 10.2.0.11\n"
#define QUIC WEB "protocol = udp\nschedule_by = quic\nbackend = 10.2.0.12 quic_id=a001\n"

static const struct {
	const char *text, *complaint;
} faults[] = {
	{ "", "f: no service" },
	{ "[service web]\nbackend = 10.2.0.11\n", "f:1: [service web]: \"listen\" is required" },
	{ "[service a]\nlisten = 10.9.9.9\n",
	  "f:2: listen: \"10.9.9.9\" is not an address and port" },
	{ "[service a]\nlisten = 10.9.9.9:65536\n",
	  "\"65536\" is not a whole number from 1 to 65535" },
	{ "[service a]\nlisten = 0.0.0.0:80\n", "f:2: listen: 0.0.0.0 stands for any address" },
	{ WEB "scheduler = random\n",
	  "f:4: scheduler: \"random\" is not one of: wrr, leastconn, maglev" },
	{ WEB "shceduler = wrr\n",
	  "f:4: unknown key \"shceduler\" in [service web]; did you mean \"scheduler\"?" },
	{ WEB "listen = 10.9.9.9:70-81\n", "10.9.9.9:70-81 and 10.9.9.9:80 overlap" },
	{ WEB "backend = 10.2.0.11:80\n", "f:4: backend: 10.2.0.11:80 is on line 3 already" },
	{ WEB "backend = [::1]:80\n", "f:4: backend: ::1 is a loopback address" },
	{ WEB "backend = fd00::1\n", "f:4: backend: [fd00::1]:80 must be of the same IP version" },
	{ WEB "backend = 10.2.0.12 10.2.0.13\n", "f:4: backend: unexpected \"10.2.0.13\"" },
	{ WEB "backend = 10.2.0.12 weight=-1\n",
	  "f:4: backend: weight: \"-1\" is not a whole number from 0 to 65535" },
	{ WEB "backend = 10.2.0.12 weight=\n", "f:4: backend: weight: \"\"" },
	{ WEB "backend = 10.2.0.12:81\nforward = dsr\n",
	  "f:4: backend: 10.2.0.12:81 must, with forward = dsr" },
	{ WEB "allow = 10.0.0.0/33\n", "f:4: allow: the length of \"10.0.0.0/33\"" },
	{ WEB "allow = fd00::/8\n", "f:1: [service web]: allow has no prefix of the same IP" },
	{ WEB "allow = ,\n", "f:4: allow: no prefix" },
	{ WEB "idle_timeout = 30\n", "f:4: idle_timeout: \"30\" is not a time from 1s to 7d" },
	{ WEB "check = tcp /x\n", "f:4: check: unexpected \"/x\"" },
	{ WEB "check_status = 300-200\n", "f:4: check_status: \"200\"" },
	{ WEB "snmp_community_file = /nonexistent\n", "f:4: snmp_community_file: cannot read" },
	{ WEB "[service WEB]\nlisten = 10.9.9.9:81\nbackend = 10.2.0.11",
	  "f:4: [service WEB]: that name is on line 1" },
	{ WEB "[service b]\nlisten = 10.9.9.9:80\nbackend = 10.2.0.11",
	  "f:4: [service b]: [service web] on line 1 already" },
	{ WEB "listen = 10.9.9.9:90-85\n", "f:4: listen: the last port of the range" },
	{ WEB "listen = 10.9.9.9:81, 443\n", "f:4: listen: \"443\" has no address" },
	{ WEB "listen = [::]:81\n", "write *:81" },
	{ WEB "listen = *:0\n", "f:4: listen: the port of \"*:0\"" },
	{ WEB "listen = [fd00::9]:80\n", "needs forward = fullnat" },
	{ WEB "listen = *:81\nforward = dsr\n", "name it in place of *" },
	{ WEB "listen = 10.9.9.9:81\nforward = dsr\nbackend = 10.2.0.12:80\n",
	  "f:6: backend: 10.2.0.12:80 must, with forward = dsr and several ports" },
	{ WEB "[service b]\nlisten = 10.9.9.9:1-100\nprotocol = udp, tcp\n",
	  "f:4: [service b]: [service web] on line 1 already listens on tcp 10.9.9.9:80" },
	{ WEB "protocol = tcp+udp\n", "for both, write tcp, udp" },
	{ WEB "schedule_by = quic\n", "schedule_by is for UDP alone" },
	{ WEB "protocol = udp\nschedule_by = datagram\naffinity = 1m\n",
	  "affinity keeps them together" },
	{ WEB "protocol = udp\nschedule_by = datagram\nscheduler = maglev\n",
	  "maglev keeps them together" },
	{ WEB "protocol = udp\nproxy_protocol = v2\n", "proxy_protocol is for TCP alone" },
	{ WEB "forward = dsr\nproxy_protocol = v2\n", "proxy_protocol needs the replies" },
	{ WEB "backend = 10.2.0.12 quic_id=01\n", "needs schedule_by = quic" },
	{ WEB "backend = 10.2.0.12 quic_id=abc\n",
	  "f:4: backend: quic_id: \"abc\" is not 1 to 15 bytes" },
	{ QUIC "backend = 10.2.0.13 quic_id=A001\n",
	  "f:7: backend: 10.2.0.13:80 has the same quic_id" },
	{ QUIC "backend = 10.2.0.13 quic_id=02\n", "of the same length as 10.2.0.12:80" },
	{ QUIC "backend = web.test quic_id=a002\n", "cannot have a quic_id" },
	{ WEB "backend = 10.2.0.12 weight=1 weight=2\n", "weight is given twice" },
	{ WEB "backend = 10.2.0.256\n", "f:4: backend: \"10.2.0.256\" is not an address" },
	{ WEB "backend = 10.2.0.1l:80\n", "\"10.2.0.1l:80\" is not an address" },
	{ WEB "backend = 10.2.0\n", "\"10.2.0\" is not an address" },
	{ WEB "backend = a..test\n", "nor a host name" },
	{ WEB "backend = b\u00fccher.test\n", "nor a host name" },
	{ WEB "backend = http://web.test/\n", "is a URL" },
	{ WEB "backend = LOCALHOST:80\n", "loopback" },
	{ WEB "backend = _http._tcp.test\n", "write srv: before it" },
	{ WEB "backend = srv:_http._tcp.test:80\n", "takes no port" },
	{ WEB "backend = web.test\nbackend = WEB.test:80\n",
	  "f:5: backend: web.test:80 is on line 4" },
	{ "[lbd]\nresolvers = dns.test\n" WEB, "f:2: resolvers: \"dns.test\" is not an address" },
	{ "[lbd]\nsync = e\n" WEB "forward = fullnat\nsource = fd00::1\n", "for each IP version" },
	{ "[defaults]\nlisten = *:80\n" WEB, "f:2: listen: belongs in a [service NAME]" },
	{ "[defaults]\nscheduler = x\n" WEB "scheduler = wrr\n", "f:2: scheduler: \"x\"" },
	{ "[lbd]\nhook = xdp\ndatapath = hybrid\n" WEB,
	  "f:1: [lbd]: datapath = hybrid needs hook = tc" },
	{ "[lbd]\nmax_flows = 16000001\n" WEB, "f:2: max_flows: \"16000001\"" },
	{ "[lbd]\nroute_table = 254\n" WEB, "route_table: the host routes by table 254" },
};

START_TEST(a_fault_is_named_with_its_line)
{
	struct error error = {};

	ck_assert_ptr_null(config_parse("f", faults[_i].text, &error));
	ck_assert_msg(strstr(error.text, faults[_i].complaint), "got: %s", error.text);
}
END_TEST

START_TEST(defaults_and_loose_spelling)
{
	struct error error = {};
	CLEANUP(config_free)
	struct config *config = config_parse(
		"f",
		WEB
		"  [ Service  dns ] ; names\n\tLISTEN=[FD00:9::9]:53\n Protocol = UDP\n"
		"backend = fd00:2::11  Weight = 3 BACKUP # spare\ncheck = HTTP /up\nallow = 10.0.0.9/8,::/0\n",
		&error);

	ck_assert_msg(config, "%s", error.text);

	const struct service_config *web = &config->services[0], *dns = &config->services[1];

	ck_assert(config->max_flows == 1000000 && config->hook == HOOK_TC &&
		  config->on_exit == ON_EXIT_DETACH);
	ck_assert(web->protocol == IPPROTO_TCP && web->check == CHECK_ON &&
		  web->backends[0].weight == 1);
	ck_assert_str_eq(dns->name, "dns");
	ck_assert_str_eq(endpoint_text(&dns->backends[0].endpoint).text, "[fd00:2::11]:53");
	ck_assert(dns->backends[0].weight == 3 && dns->backends[0].backup);
	ck_assert_uint_eq(dns->idle_timeout_ns, 60 * NS_PER_S);
	ck_assert_str_eq(dns->health.path, "/up");
	ck_assert_str_eq(prefix_text(&dns->rules[0].prefix).text, "10.0.0.0/8");
}
END_TEST

static struct config *parse(const char *text)
{
	struct error error = {};
	struct config *config = config_parse("f", text, &error);

	ck_assert_msg(config, "%s", error.text);
	return config;
}

START_TEST(lists_ranges_and_names)
{
	CLEANUP(config_free)
	struct config *config = parse(
		"[service ftp]\nlisten = 10.9.9.9:21,10.9.9.9 : 30000 - 40000 *:21\nlisten = [fd00::9]:1-2\n"
		"protocol = UDP TCP\nbackend = fd00::11 max_flows = 7 check_port 8008\nbackend = DB.test.:5 backup\n"
		"backend = SRV: _a._tcp.test weight=1\nbackend = srv:80\nbackend = 3com\n"
		"[service empty]\nlisten = 10.9.9.9:22\n");
	const struct service_config *ftp = config->services;
	char text[512] = "";

	ARRAY_FOREACH(listen, ftp->listens, ftp->listen_count)
		text_append(text, sizeof(text), "%s;", listen_text(listen).text);
	ARRAY_FOREACH(line, ftp->lines, ftp->line_count)
		text_append(text, sizeof(text), "%s;", backend_line(line).text);
	ck_assert_str_eq(text, "10.9.9.9:21;10.9.9.9:30000-40000;*:21;[fd00::9]:1-2;"
			       "fd00::11 max_flows=7 check_port=8008;db.test.:5 backup;"
			       "srv:_a._tcp.test weight=1;srv:80;3com;");
	ck_assert(ftp->tcp && ftp->udp && ftp->lines[3].kind == BACKEND_HOST);
	ck_assert(ftp->idle_timeout_ns == 10800 * NS_PER_S &&
		  ftp->udp_idle_timeout_ns == 60 * NS_PER_S);
	ck_assert(config->line_count == 5 && config->backend_count == 1);
}
END_TEST

START_TEST(a_service_takes_the_defaults_that_it_lacks_and_can_use)
{
	CLEANUP(config_free)
	struct config *config = parse(
		WEB
		"[defaults]\nforward = fullnat\nsource = 10.8.0.1 fd00:8::1\nproxy_protocol = v2\naffinity = 1m\n"
		"deny = 10.0.0.0/8\ndeny = 11.0.0.0/8\nsnmp_community = public\n"
		"[service dns]\nlisten = 10.9.9.9:53\nprotocol = udp\nschedule_by = datagram\nforward = nat\n"
		"deny = 12.0.0.0/8\n");
	const struct service_config *web = &config->services[0], *dns = &config->services[1];

	ck_assert(web->forward == LB_FORWARD_FULLNAT && web->proxy_protocol && web->affinity_ns);
	ck_assert(web->source_count == 2 && web->rule_count == 2);
	ck_assert(dns->forward == LB_FORWARD_NAT && !dns->proxy_protocol && !dns->affinity_ns);
	ck_assert(dns->source_count == 1 && dns->rule_count == 1 && config->rule_count == 3);
}
END_TEST

START_TEST(no_error_quotes_a_secret)
{
	static const char *const texts[] = {
		WEB "snmp_community hunter2\n",
		WEB "snmp_comunity = hunter2\n",
		WEB "snmp_community hunter2=x\n",
		WEB "snmp_user = u\nsnmp_auth_passphrase = hunter2\n",
	};
	struct error error = {};

	ck_assert_ptr_null(config_parse("f", texts[_i], &error));
	ck_assert_msg(!strstr(error.text, "hunter2"), "got: %s", error.text);
}
END_TEST

START_TEST(a_secret_is_kept_as_written)
{
	static const char secret[] = "\u00a0pass\u200b\u00a0phrase\u00a0";
	CLEANUP(close) int file = memfd_create("secret", MFD_CLOEXEC);
	CLEANUP(close) int conf = memfd_create("conf", MFD_CLOEXEC);
	struct error error = {};
	char path[32];

	dprintf(file, "%s\r\n", secret);
	dprintf(conf,
		WEB "snmp_user = u\nsnmp_auth_passphrase = '%s'\n"
		    "snmp_priv_passphrase_file = /proc/self/fd/%d\n",
		secret, file);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", conf);

	CLEANUP(config_free) struct config *config = config_load(path, &error);

	ck_assert_msg(config, "%s", error.text);
	ck_assert_str_eq(config->services[0].snmp.auth_passphrase, secret);
	ck_assert_str_eq(config->services[0].snmp.priv_passphrase, secret);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lb.conf");
	TCase *test = tcase_create("config");

	tcase_add_loop_test(test, a_fault_is_named_with_its_line, 0, ARRAY_SIZE(faults));
	tcase_add_test(test, defaults_and_loose_spelling);
	tcase_add_test(test, lists_ranges_and_names);
	tcase_add_test(test, a_service_takes_the_defaults_that_it_lacks_and_can_use);
	tcase_add_loop_test(test, no_error_quotes_a_secret, 0, 4);
	tcase_add_test(test, a_secret_is_kept_as_written);
	suite_add_tcase(suite, test);
	return suite;
}
