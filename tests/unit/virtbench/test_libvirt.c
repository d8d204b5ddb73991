// SPDX-License-Identifier: BSD-2-Clause
/* How libvirt's failures are taken, where a real daemon cannot be made to give them. */
#include "measure/target.h"
#include "check_main.h"
#include "guest/lease.h"

#include <string.h>

static int code;
static bool being_saved;

typeof(virGetLastErrorCode) __wrap_virGetLastErrorCode;
typeof(virDomainGetState) __wrap_virDomainGetState, __real_virDomainGetState;

int __wrap_virGetLastErrorCode(void)
{
	return code;
}

int __wrap_virDomainGetState(virDomainPtr domain, int *state, int *reason, unsigned int flags)
{
	*state = VIR_DOMAIN_PAUSED;
	*reason = VIR_DOMAIN_PAUSED_SAVE;
	if (being_saved)
		return 0;
	return code ? -1 : __real_virDomainGetState(domain, state, reason, flags);
}

static int agent_result(int given)
{
	CLEAR(output_clear) struct output output = { 0 };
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

/* On libvirt's own mock, as QEMU cannot save the lab's Linux guest, which has 9p mounts. */
START_TEST(a_guest_that_is_saved_takes_the_pinning_along)
{
	struct error error;
	CLEANUP(virConnectClose) virConnectPtr libvirt = domain_connect("test:///default", &error);
	CLEANUP(virDomainFree) virDomainPtr domain = virDomainLookupByName(libvirt, "test");
	struct vm vm = { .connection = libvirt, .handle = domain, .id = virDomainGetID(domain) };
	struct lease lease;

	code = 0;
	ck_assert_int_eq(virDomainGetUUIDString(domain, vm.uuid), 0);
	ck_assert_int_eq(lease_take(&lease, &vm, 60, &error), 0);
	ck_assert_int_eq(
		pinning_set(&lease.journal.applied, PIN_VCPU, 0, &(struct cpuset){ { 1 } }), 0);
	being_saved = true;
	ck_assert_int_eq(vm_check(&vm, &error), -EAGAIN);
	ck_assert_ptr_nonnull(strstr(error.text, "is being saved"));
	being_saved = false;
	ck_assert_int_eq(virDomainManagedSave(domain, 0), 0);
	ck_assert_int_eq(lease_release(&lease, &error), -ESRCH);
	ck_assert_ptr_nonnull(strstr(error.text, "virtbench restore"));
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("libvirt");
	TCase *tests = tcase_create("libvirt");

	tcase_set_timeout(tests, 120);
	tcase_add_test(tests, a_silent_agent_is_known_in_every_version);
	tcase_add_test(tests, a_lost_daemon_is_not_a_stopped_guest);
	tcase_add_test(tests, a_guest_that_is_saved_takes_the_pinning_along);
	suite_add_tcase(suite, tests);
	return suite;
}
