// SPDX-License-Identifier: BSD-2-Clause
#include "observe/hypervisor.h"

#include "common/log.h"

#include <fcntl.h>
#include <pthread.h>

#define KEEPALIVE_S 5
#define KEEPALIVE_COUNT 6

/* A pipe of UUIDs from libvirt's event thread. That cannot be stopped, so this stays open. */
static int notices[2];

bool hypervisor_is_libvirt(const struct config *config)
{
	/* A libvirt in a container shows only by its socket. */
	static const char *const signs[] = {
		"/usr/sbin/libvirtd",	       "/usr/sbin/virtqemud",
		"/usr/bin/libvirtd",	       "/usr/local/sbin/libvirtd",
		"/usr/local/sbin/virtqemud",   "/run/libvirt/libvirt-sock",
		"/run/libvirt/virtqemud-sock",
	};

	for (size_t i = 0; config->source == GUESTS_AUTO && i < ARRAY_SIZE(signs); i++) {
		if (access(signs[i], F_OK) == 0)
			return true;
	}
	return config->source == GUESTS_LIBVIRT;
}

void hypervisor_deliver(const struct hypervisor *hypervisor)
{
	char uuid[VIR_UUID_STRING_BUFLEN];

	if (read(notices[0], uuid, sizeof(uuid)) == sizeof(uuid))
		hypervisor->changed(hypervisor->context, uuid);
}

static void notify(virDomainPtr domain)
{
	char uuid[VIR_UUID_STRING_BUFLEN];

	if (virDomainGetUUIDString(domain, uuid) == 0)
		TEMP_FAILURE_RETRY(write(notices[1], uuid, sizeof(uuid)));
}

static int on_lifecycle(UNUSED virConnectPtr connection, virDomainPtr domain, int event,
			UNUSED int detail, UNUSED void *context)
{
	if (event != VIR_DOMAIN_EVENT_DEFINED && event != VIR_DOMAIN_EVENT_UNDEFINED)
		notify(domain);
	return 0;
}

static void on_parameters(UNUSED virConnectPtr connection, virDomainPtr domain,
			  UNUSED virTypedParameterPtr parameters, UNUSED int count,
			  UNUSED void *context)
{
	notify(domain);
}

static void on_device(UNUSED virConnectPtr connection, virDomainPtr domain,
		      UNUSED const char *alias, UNUSED void *context)
{
	notify(domain);
}

static void on_metadata(UNUSED virConnectPtr connection, virDomainPtr domain, UNUSED int type,
			UNUSED const char *uri, UNUSED void *context)
{
	notify(domain);
}

static void on_iteration(UNUSED virConnectPtr connection, virDomainPtr domain, UNUSED int iteration,
			 UNUSED void *context)
{
	notify(domain);
}

typedef void (*any_fn)(void);

/* A change of <numatune> raises none: it is seen at the next reading, and before any action. */
static const struct {
	int id;
	any_fn callback;
} events[] = {
	{ VIR_DOMAIN_EVENT_ID_LIFECYCLE, (any_fn)on_lifecycle },
	{ VIR_DOMAIN_EVENT_ID_TUNABLE, (any_fn)on_parameters },
	{ VIR_DOMAIN_EVENT_ID_JOB_COMPLETED, (any_fn)on_parameters },
	{ VIR_DOMAIN_EVENT_ID_DEVICE_ADDED, (any_fn)on_device },
	{ VIR_DOMAIN_EVENT_ID_DEVICE_REMOVED, (any_fn)on_device },
	{ VIR_DOMAIN_EVENT_ID_METADATA_CHANGE, (any_fn)on_metadata },
	{ VIR_DOMAIN_EVENT_ID_MIGRATION_ITERATION, (any_fn)on_iteration },
};

static int subscribe(virConnectPtr connection)
{
	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		if (virConnectDomainEventRegisterAny(connection, NULL, events[i].id,
						     VIR_DOMAIN_EVENT_CALLBACK(events[i].callback),
						     NULL, NULL) < 0)
			return -1;
	}
	return virConnectSetKeepAlive(connection, KEEPALIVE_S, KEEPALIVE_COUNT);
}

/* Each subscription holds a reference to the connection. Their ids count up from 0. */
static void disconnect(virConnectPtr connection)
{
	if (!connection)
		return;
	for (int id = 0; id < (int)ARRAY_SIZE(events); id++)
		virConnectDomainEventDeregisterAny(connection, id);
	virConnectClose(connection);
}

/* It subscribes before it lists, so that no domain falls between the two. */
static void try_connecting(struct task *task)
{
	struct hypervisor *hypervisor = (struct hypervisor *)task;

	disconnect(hypervisor->connection);
	hypervisor->connection = domain_connect(hypervisor->uri, &hypervisor->error);
	if (!hypervisor->connection)
		return;
	hypervisor->count = -1;
	if (subscribe(hypervisor->connection) >= 0)
		hypervisor->count =
			virConnectListAllDomains(hypervisor->connection, &hypervisor->domains,
						 VIR_CONNECT_LIST_DOMAINS_ACTIVE);
	if (hypervisor->count < 0) {
		domain_failure(&hypervisor->error, "cannot watch the domains");
		disconnect(TAKE(hypervisor->connection));
	}
}

static void finish_connecting(struct task *task)
{
	struct hypervisor *hypervisor = (struct hypervisor *)task;
	CLEANUP(free) virDomainPtr *domains = TAKE(hypervisor->domains);
	char uuid[VIR_UUID_STRING_BUFLEN];

	hypervisor->connecting = false;
	if (!task->cancelled && hypervisor->connection)
		log_info("connected to libvirt; %d domains are running", hypervisor->count);
	hypervisor->fault = hypervisor->connection ? (struct error){ "" } : hypervisor->error;
	for (int i = 0; domains && i < hypervisor->count; i++) {
		if (!task->cancelled && virDomainGetUUIDString(domains[i], uuid) == 0)
			hypervisor->changed(hypervisor->context, uuid);
		virDomainFree(domains[i]);
	}
}

bool hypervisor_is_connected(const struct hypervisor *hypervisor)
{
	return !hypervisor->connecting && hypervisor->connection &&
	       virConnectIsAlive(hypervisor->connection) == 1;
}

bool hypervisor_connect(struct hypervisor *hypervisor)
{
	if (hypervisor_is_connected(hypervisor))
		return true;
	if (hypervisor->connecting)
		return false;
	if (hypervisor->connection)
		error_format(&hypervisor->fault, "lost the connection to libvirt");
	hypervisor->task = (struct task){ .work = try_connecting, .done = finish_connecting };
	hypervisor->connecting = workers_submit(hypervisor->workers, LANE_READ, &hypervisor->task);
	return false;
}

static void *run_events(UNUSED void *context)
{
	while (virEventRunDefaultImpl() == 0)
		;
	return NULL;
}

int hypervisor_start(struct hypervisor *hypervisor, struct error *error)
{
	pthread_t thread;

	if (!hypervisor->uri || pipe2(notices, O_CLOEXEC) < 0 || virInitialize() < 0 ||
	    virEventRegisterDefaultImpl() < 0 ||
	    pthread_create(&thread, NULL, run_events, NULL) != 0)
		return error_set(error, EIO, "cannot start libvirt's event loop");
	pthread_detach(thread);
	return notices[0];
}

void hypervisor_stop(struct hypervisor *hypervisor)
{
	disconnect(hypervisor->connection);
	free(hypervisor->uri);
}
