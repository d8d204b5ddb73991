// SPDX-License-Identifier: BSD-2-Clause
#include "measure/testbed.h"

#include "measure/iperf.h"
#include "common/config/units.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <mntent.h>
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
		const struct sockaddr_in *v4 = (void *)at->ifa_addr;
		const struct sockaddr_in6 *v6 = (void *)at->ifa_addr;
		struct address address;

		if (!at->ifa_addr || strcmp(at->ifa_name, device) != 0)
			continue;
		if (v4->sin_family == AF_INET) {
			address = address_from_raw(AF_INET, &v4->sin_addr);
			*text = address_text(&address);
			break;
		}
		if (v6->sin6_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr)) {
			address = address_from_raw(AF_INET6, &v6->sin6_addr);
			*text = address_text(&address);
		}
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
	struct stat root;
	char link[64];

	if (stat("/", &root) < 0)
		return;
	snprintf(link, sizeof(link), "/sys/dev/block/%u:%u", major(root.st_dev),
		 minor(root.st_dev));

	CLEANUP(free) char *device = realpath(link, NULL);

	if (device)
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
		return (struct flow){ target, target, LOOPBACK, settings->port + offset };
	if (probe->destination == DESTINATION_HOST)
		return (struct flow){ target, &testbed->host, testbed->host_address.text,
				      settings->port + offset };
	return (struct flow){ target, NULL, settings->remote, settings->remote_port + offset };
}

int testbed_try_paths(const struct testbed *testbed, const struct probe *probe, struct error *error)
{
	struct flow host = flow_of(testbed, probe, &testbed->host),
		    guest = flow_of(testbed, probe, &testbed->guest);
	double bps;
	int result = iperf_send(&host, 0, &bps, error) ?: iperf_send(&guest, 0, &bps, error);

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
	OUTPUT output = { 0 };
	char seconds[16];

	snprintf(seconds, sizeof(seconds), "%u", testbed->settings->seconds);
	if (probe->cold && !target_is_local(target))
		evict_from_host_cache(testbed->vm->disk_source);

	int result = target_run(target, probe->script,
				(const char *[]){ "seconds", seconds, "disk", target->disk, NULL },
				testbed->settings->seconds * NS_PER_S, &output, error);

	if (result == 0 && output.status != 0)
		result = output_failure(&output, error);
	if (result == 0 && !rate_is_plausible(*rate = probe->parse(output.out)))
		result = error_set(error, EPROTO, "it printed no rate that makes sense");
	if (result == 0 || result == -EINTR)
		return result;
	return error_prefix(error, result, "%s on %s", tool_names[probe->tool], target->name);
}

static int sample_alone(const struct testbed *testbed, const struct probe *probe,
			const struct target *target, double *rate, struct error *error)
{
	if (probe->destination == DESTINATION_NONE)
		return run_script(testbed, probe, target, rate, error);

	struct flow flow = flow_of(testbed, probe, target);

	return iperf_send(&flow, testbed->settings->seconds, rate, error);
}

int testbed_sample(const struct testbed *testbed, struct row *row, bool guest_first,
		   struct error *error)
{
	const struct probe *probe = row->probe;
	const struct target *sides[] = { &testbed->host, &testbed->guest };
	double rates[2] = { 0 };
	int result;

	if (probe->together) {
		struct flow host = flow_of(testbed, probe, sides[0]),
			    guest = flow_of(testbed, probe, sides[1]);

		result = iperf_send_together(&host, &guest, testbed->settings->seconds, &rates[0],
					     &rates[1], error);
	} else {
		result =
			sample_alone(testbed, probe, sides[guest_first], &rates[guest_first], error)
				?: sample_alone(testbed, probe, sides[!guest_first],
						&rates[!guest_first], error);
	}
	if (result < 0)
		return result;
	series_add(&row->host, rates[0]);
	series_add(&row->guest, rates[1]);
	return 0;
}
