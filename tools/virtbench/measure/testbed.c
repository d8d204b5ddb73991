// SPDX-License-Identifier: BSD-2-Clause
#include "measure/testbed.h"

#include "measure/iperf.h"
#include "common/config/units.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <mntent.h>
#include <netdb.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define LOOPBACK "127.0.0.1"

/* Prefers IPv4. A link-local address would need the name of the guest's own interface. */
static void find_address(const char *device, struct address_text *text)
{
	struct ifaddrs *all;

	if (getifaddrs(&all) < 0)
		return;
	for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
		const struct sockaddr_in6 *v6 = (void *)at->ifa_addr;
		int family = v6 && strcmp(at->ifa_name, device) == 0 ? v6->sin6_family : AF_UNSPEC;

		if (family == AF_INET ||
		    (family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr)))
			getnameinfo(at->ifa_addr, sizeof(*v6), text->text, sizeof(text->text), NULL,
				    0, NI_NUMERICHOST);
		if (family == AF_INET)
			break;
	}
	freeifaddrs(all);
}

/* btrfs numbers its files apart from its devices, so only the table of mounts names one. */
static void find_root_source(char *path, size_t size)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	struct stat source;

	if (!mounts)
		return;
	for (const struct mntent *mount; (mount = getmntent(mounts));) {
		if (strcmp(mount->mnt_dir, "/") == 0 && stat(mount->mnt_fsname, &source) == 0 &&
		    S_ISBLK(source.st_mode))
			snprintf(path, size, "%s", mount->mnt_fsname);
	}
	endmntent(mounts);
}

static void find_root_device(char *path, size_t size)
{
	struct stat root = { 0 };
	char link[64], device[PATH_MAX];

	stat("/", &root);
	snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(root.st_dev),
		 minor(root.st_dev));
	if (realpath(link, device))
		snprintf(path, size, "/dev/%s", basename(device));
	else
		find_root_source(path, size);
}

/* By default both read the guest's first disk: the same storage, with and without QEMU between. */
static void choose_disks(struct testbed *testbed)
{
	const struct options *options = testbed->settings->options;
	const struct vm *vm = testbed->vm;
	char *host = testbed->host.disk, *guest = testbed->guest.disk;

	if (options->host_disk || vm)
		snprintf(host, PATH_MAX, "%s", options->host_disk ?: vm->disk_source);
	else
		find_root_device(host, PATH_MAX);

	if (options->guest_disk || !vm)
		snprintf(guest, PATH_MAX, "%s", options->guest_disk ?: host);
	else if (strncmp(vm->disk_target, "hd", 2) == 0)
		snprintf(guest, PATH_MAX, "/dev/sd%s", vm->disk_target + 2);
	else if (*vm->disk_target)
		snprintf(guest, PATH_MAX, "/dev/%s", vm->disk_target);
}

void testbed_init(struct testbed *testbed, const struct settings *settings, struct vm *vm)
{
	const struct options *options = settings->options;

	*testbed = (struct testbed){
		.settings = settings,
		.vm = vm,
		.host = { .name = "the host",
			  .patience_ns = settings->patience_ns,
			  .cpu = ANY_CPU },
	};
	testbed->guest = testbed->host;
	choose_disks(testbed);
	if (!vm)
		return;
	testbed->guest.name = "the guest";
	testbed->guest.ssh = options->ssh;
	testbed->guest.ssh_config = options->ssh_config;
	testbed->guest.agent = options->ssh ? NULL : vm->handle;
	if (options->host_address)
		snprintf(testbed->host_address.text, sizeof(testbed->host_address.text), "%s",
			 options->host_address);
	else
		find_address(vm->bridge, &testbed->host_address);
}

/* An iperf3 server takes one client at a time, so two senders need two ports. */
static struct flow flow_of(const struct testbed *testbed, const struct probe *probe,
			   const struct target *target)
{
	unsigned int offset = probe->together && target == &testbed->host;
	const struct settings *settings = testbed->settings;

	if (probe->destination == DESTINATION_LOCALHOST)
		return (struct flow){ target, target, LOOPBACK, settings->port + offset, 0 };
	if (probe->destination == DESTINATION_HOST)
		return (struct flow){ target, &testbed->host, testbed->host_address.text,
				      settings->port + offset, 0 };
	return (struct flow){ target, NULL, settings->remote, settings->remote_port + offset, 0 };
}

int testbed_try_paths(const struct testbed *testbed, const struct probe *probe, struct error *error)
{
	struct flow host = flow_of(testbed, probe, &testbed->host),
		    guest = flow_of(testbed, probe, &testbed->guest);
	int result = iperf_send(&host, NULL, 0, error) ?: iperf_send(&guest, NULL, 0, error);

	if (result != -ECONNREFUSED || probe->destination == DESTINATION_LOCALHOST)
		return result;
	if (probe->destination == DESTINATION_HOST)
		return error_set(error, result,
				 "%s; let the guest through the host's firewall to that port, or "
				 "name another address with --host-address",
				 error->text);
	return error_set(error, result,
			 "%s; on %s, run both \"iperf3 -s -p %u\" and \"iperf3 -s -p %u\"",
			 error->text, guest.address, guest.port, guest.port + 1);
}

/* Else the guest's "disk" would be the host's memory, and get faster with every round. */
static void evict_from_host_cache(const char *path)
{
	CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd >= 0)
		posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

static int run_script(const struct testbed *testbed, const struct probe *probe,
		      const struct target *target, double *rate, struct error *error)
{
	CLEAR(output_clear) struct output output = { 0 };
	unsigned int seconds = testbed->settings->seconds;

	if (probe->cold && !target_is_local(target))
		evict_from_host_cache(testbed->vm->disk_source);

	int result = target_run(
		target, probe->script,
		(const char *[]){ "seconds", decimal(seconds).text, "disk", target->disk, NULL },
		seconds * NS_PER_S, &output, error);

	if (result == 0 && output.status != 0)
		result = output_failure(&output, error);
	if (result == 0 && !rate_is_plausible(*rate = probe_rate(probe, output.out)))
		result = error_set(error, EPROTO, "it printed no rate that makes sense");
	if (result == 0 || result == -EINTR)
		return result;
	return error_prefix(error, result, "%s on %s", tool_names[probe->tool], target->name);
}

int testbed_sample(const struct testbed *testbed, struct row *row, bool guest_first,
		   struct error *error)
{
	const struct probe *probe = row->probe;
	unsigned int seconds = testbed->settings->seconds;
	struct flow host = flow_of(testbed, probe, &testbed->host),
		    guest = flow_of(testbed, probe, &testbed->guest);
	struct flow *first = guest_first ? &guest : &host, *second = guest_first ? &host : &guest;
	int result;

	if (probe->script)
		result =
			run_script(testbed, probe, first->sender, &first->rate, error)
				?: run_script(testbed, probe, second->sender, &second->rate, error);
	else if (probe->together)
		result = iperf_send(&guest, &host, seconds, error);
	else
		result = iperf_send(first, NULL, seconds, error)
				 ?: iperf_send(second, NULL, seconds, error);
	if (result < 0)
		return result;
	series_add(&row->host, host.rate);
	series_add(&row->guest, guest.rate);
	return 0;
}
