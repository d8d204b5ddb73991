// SPDX-License-Identifier: BSD-2-Clause
#include "observe/hypervisor.h"

#include "common/log.h"

#include <pthread.h>
#include <string.h>

#define KEEPALIVE_S 5
#define KEEPALIVE_COUNT 6

struct hypervisor {
	char *uri;
	hypervisor_changed_fn *changed;
	void *context;
	virConnectPtr connection;
	bool connecting, complained;
};

/* libvirt's event thread cannot be stopped, so what it uses outlives the hypervisor. */
static struct {
	pthread_mutex_t lock;
	struct workers *workers; /* NULL once silenced */
	struct hypervisor *hypervisor;
} outlet = { .lock = PTHREAD_MUTEX_INITIALIZER };

struct notice {
	struct task task;
	char uuid[VIR_UUID_STRING_BUFLEN];
};

struct attempt {
	struct task task;
	struct hypervisor *hypervisor;
	virConnectPtr connection; /* at first the broken one, if any */
	virDomainPtr *domains;
	int count;
	struct error error;
};

static void deliver(struct task *task)
{
	if (!task->cancelled)
		outlet.hypervisor->changed(outlet.hypervisor->context,
					   ((struct notice *)task)->uuid);
	free(task);
}

static void notify(virDomainPtr domain)
{
	CLEANUP(free) struct notice *notice = calloc(1, sizeof(*notice));

	if (!notice || virDomainGetUUIDString(domain, notice->uuid) < 0)
		return;
	notice->task.done = deliver;
	pthread_mutex_lock(&outlet.lock);
	if (outlet.workers)
		workers_post(outlet.workers, &TAKE(notice)->task);
	pthread_mutex_unlock(&outlet.lock);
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
	struct attempt *attempt = (struct attempt *)task;

	disconnect(attempt->connection);
	attempt->connection = domain_connect(attempt->hypervisor->uri, &attempt->error);
	if (!attempt->connection)
		return;
	attempt->count = subscribe(attempt->connection) < 0
				 ? -1
				 : virConnectListAllDomains(attempt->connection, &attempt->domains,
							    VIR_CONNECT_LIST_DOMAINS_ACTIVE);
	if (attempt->count < 0) {
		domain_failure(&attempt->error, "cannot watch the domains");
		disconnect(TAKE(attempt->connection));
	}
}

static void finish_connecting(struct task *task)
{
	CLEANUP(free) struct attempt *attempt = (struct attempt *)task;
	struct hypervisor *hypervisor = attempt->hypervisor;
	char uuid[VIR_UUID_STRING_BUFLEN];

	hypervisor->connecting = false;
	hypervisor->connection = attempt->connection;
	if (!task->cancelled && attempt->connection)
		log_info("connected to libvirt; %d domains are running", attempt->count);
	else if (!task->cancelled && !hypervisor->complained)
		log_warning("%s; trying on", attempt->error.text);
	hypervisor->complained = !attempt->connection;
	for (int i = 0; i < attempt->count; i++) {
		if (!task->cancelled && virDomainGetUUIDString(attempt->domains[i], uuid) == 0)
			hypervisor->changed(hypervisor->context, uuid);
		virDomainFree(attempt->domains[i]);
	}
	free(attempt->domains);
}

bool hypervisor_is_connected(const struct hypervisor *hypervisor)
{
	return hypervisor && hypervisor->connection &&
	       virConnectIsAlive(hypervisor->connection) == 1;
}

virConnectPtr hypervisor_connection(struct hypervisor *hypervisor)
{
	if (hypervisor_is_connected(hypervisor))
		return hypervisor->connection;

	struct attempt *attempt = hypervisor->connecting ? NULL : calloc(1, sizeof(*attempt));

	if (!attempt)
		return NULL;
	if (hypervisor->connection)
		log_warning("lost the connection to libvirt");
	attempt->task = (struct task){ .work = try_connecting, .done = finish_connecting };
	attempt->hypervisor = hypervisor;
	attempt->connection = TAKE(hypervisor->connection);
	hypervisor->connecting = true;
	workers_submit(outlet.workers, LANE_READ, &attempt->task);
	return NULL;
}

static void *run_events(UNUSED void *context)
{
	while (virEventRunDefaultImpl() == 0)
		;
	return NULL;
}

struct hypervisor *hypervisor_new(const char *uri, struct workers *workers,
				  hypervisor_changed_fn *changed, void *context,
				  struct error *error)
{
	CLEANUP(free) struct hypervisor *hypervisor = calloc(1, sizeof(*hypervisor));
	CLEANUP(free) char *copy = strdup(uri);
	pthread_t thread;

	if (!hypervisor || !copy || virInitialize() < 0 || virEventRegisterDefaultImpl() < 0 ||
	    pthread_create(&thread, NULL, run_events, NULL) != 0) {
		error_format(error, "cannot start libvirt's event loop");
		return NULL;
	}
	pthread_detach(thread);
	*hypervisor = (struct hypervisor){ TAKE(copy), changed, .context = context };
	outlet.workers = workers;
	outlet.hypervisor = hypervisor;
	return TAKE(hypervisor);
}

void hypervisor_silence(void)
{
	pthread_mutex_lock(&outlet.lock);
	outlet.workers = NULL;
	pthread_mutex_unlock(&outlet.lock);
}

void hypervisor_free(struct hypervisor *hypervisor)
{
	if (!hypervisor)
		return;
	disconnect(hypervisor->connection);
	free(hypervisor->uri);
	free(hypervisor);
}
