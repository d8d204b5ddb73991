// SPDX-License-Identifier: BSD-2-Clause
/* How libvirt's failures are taken, where a real daemon cannot be made to give them. */
#include "agent.h"
#include "check_main.h"
#include "vm.h"

static int code;

typeof(virGetLastErrorCode) __wrap_virGetLastErrorCode;
typeof(virDomainGetState) __wrap_virDomainGetState;

int __wrap_virGetLastErrorCode(void)
{
	return code;
}

int __wrap_virDomainGetState(UNUSED virDomainPtr domain, UNUSED int *state, UNUSED int *reason,
			     UNUSED unsigned int flags)
{
	return -1;
}

static int agent_result(int given)
{
	OUTPUT output = { 0 };
	struct error error;

	ck_assert_int_eq(virInitialize(), 0);
	code = given;
	return agent_run(NULL, "", 0, 0, &output, &error);
}

START_TEST(a_silent_agent_is_known_in_every_version)
{
	ck_assert_int_eq(agent_result(VIR_ERR_AGENT_UNRESPONSIVE), -ETIMEDOUT);
	ck_assert_int_eq(agent_result(VIR_ERR_OPERATION_TIMEOUT), -ETIMEDOUT);
	/* Since 11.2: VIR_ERR_AGENT_COMMAND_TIMEOUT and VIR_ERR_AGENT_COMMAND_FAILED. */
	ck_assert_int_eq(agent_result(112), -ETIMEDOUT);
	ck_assert_int_eq(agent_result(113), -EIO);
}
END_TEST

START_TEST(a_lost_daemon_is_not_a_stopped_guest)
{
	struct error error;
	CLEANUP(virConnectClose) virConnectPtr libvirt = domain_connect("test:///default", &error);
	CLEANUP(virDomainFree) virDomainPtr domain = virDomainLookupByName(libvirt, "test");
	struct vm vm = { .connection = libvirt };

	ck_assert_int_eq(virDomainGetUUIDString(domain, vm.uuid), 0);
	code = VIR_ERR_SYSTEM_ERROR;
	ck_assert_int_eq(vm_check(&vm, &error), -EIO);
	code = VIR_ERR_NO_DOMAIN;
	ck_assert_int_eq(vm_check(&vm, &error), -ESRCH);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("libvirt");
	TCase *tests = tcase_create("libvirt");

	tcase_set_timeout(tests, 120);
	tcase_add_test(tests, a_silent_agent_is_known_in_every_version);
	tcase_add_test(tests, a_lost_daemon_is_not_a_stopped_guest);
	suite_add_tcase(suite, tests);
	return suite;
}
