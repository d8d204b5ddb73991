// SPDX-License-Identifier: BSD-2-Clause
/* Puts back every guest's original placement: at the daemon's stop, and for `restore`. */
#include "commands.h"

#include "act/act.h"
#include "observe/hypervisor.h"
#include "common/log.h"
#include "common/daemon/privilege.h"

struct restoration {
	const struct host *host;
	int restored, failed;
	struct process_key *seen; /* through libvirt */
	size_t seen_count;
};

static bool has_metadata(virDomainPtr domain, const char *uri)
{
	CLEANUP(free)
	char *text = virDomainGetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, uri,
					  VIR_DOMAIN_AFFECT_LIVE);

	return text || virGetLastErrorCode() != VIR_ERR_NO_DOMAIN_METADATA;
}

/* Logs the outcome. Sets `measured` if virtbench has the guest while our binding is in force. */
static int act_aloud(const struct host *host, struct subject subject, enum action action,
		     bool *measured)
{
	struct outcome outcome;
	struct error error;
	int result = act(host, subject, &(struct order){ .action = action }, &outcome, &error);
	CLEANUP(domain_info_free) struct domain_info *info = outcome.info;
	const char *name = subject.domain ? virDomainGetName(subject.domain) : subject.process;

	*measured = info && info->skip == SKIP_MEASURED && info->binding == OWNER_US;
	if (info)
		name = info->definition.name;
	if (result == 0)
		log_info("%s: %s", name, outcome.report);
	else if (result != -ENOENT)
		log_error("%s: not restored: %s", name, error.text);
	return result;
}

static void restore(struct restoration *all, struct subject subject)
{
	bool measured = false;
	int result = act_aloud(all->host, subject, ACTION_RELEASE, &measured);

	/* Its pins must wait, but a binding that nobody watches could get it killed. */
	if (result == -EBUSY && measured)
		act_aloud(all->host, subject, ACTION_WIDEN, &measured);
	all->restored += result == 0;
	all->failed += result < 0 && result != -ENOENT;
}

/* A domain that only has a journal needs libvirt just to say whether virtbench has its threads. */
static void restore_domain(struct restoration *all, virDomainPtr domain)
{
	CLEAR(affinity_journal_clear) struct affinity_journal journal = { 0 };
	struct error ignored;
	struct process_key key = process_key(domain_pid(virDomainGetName(domain), &ignored));

	affinity_journal_read(key.text, &journal, &ignored);
	if (!has_metadata(domain, UNDO_RECORD_URI) &&
	    !(journal.present && has_metadata(domain, VIRTBENCH_URI)))
		return;
	if (array_append(&all->seen, &all->seen_count, sizeof(key)))
		all->seen[all->seen_count - 1] = key;
	restore(all, (struct subject){ .domain = domain });
}

static int restore_domains(struct restoration *all, const char *uri, struct error *error)
{
	CLEANUP(virConnectClose) virConnectPtr connection = domain_connect(uri, error);
	CLEANUP(free) virDomainPtr *domains = NULL;

	if (!connection)
		return -EIO;

	int count = virConnectListAllDomains(connection, &domains, VIR_CONNECT_LIST_DOMAINS_ACTIVE);

	if (count < 0)
		return domain_failure(error, "cannot list the domains");
	for (int i = 0; i < count; i++) {
		restore_domain(all, domains[i]);
		virDomainFree(domains[i]);
	}
	return 0;
}

static void restore_process(void *context, const char *key)
{
	struct restoration *all = context;

	ARRAY_FOREACH(seen, all->seen, all->seen_count) {
		if (strcmp(seen->text, key) == 0)
			return;
	}
	restore(all, (struct subject){ .process = key });
}

int act_restore_all(const struct host *host, const char *uri, struct error *error)
{
	struct restoration all = { .host = host };
	int result = uri ? restore_domains(&all, uri, error) : 0;

	affinity_journals_list(restore_process, &all);
	free(all.seen);
	if (result < 0)
		return error_prefix(error, EIO, "no memory binding could be looked for");
	if (all.failed)
		return error_set(
			error, EIO,
			"%d of the guests still carry our placement; run \"vnuioad restore\" once the cause is gone",
			all.failed);
	return all.restored;
}

/* A running daemon would place the guests again at once. Returns whether there was one to pause. */
static bool pause_daemon(const struct options *options)
{
	for (bool told = false;; told = true) {
		struct error absent;
		json_auto_t *answer =
			client_call(VNUIOAD(options), CLIENT_REQUEST("pause"), &absent);

		if (!json_get_uint(answer, "acting"))
			return json_get_bool(answer, "paused");
		if (!told)
			log_info("waiting for the daemon's moves to end");
		usleep(100000);
	}
}

/* After a crash, a slip in the installed file must not leave guests bound. */
static struct config *config_for_restore(const char *path, struct error *error)
{
	struct config *config = config_load(path, error);

	if (config || (path && access(path, F_OK) < 0))
		return config;
	log_warning("%s; going by the defaults", error->text);
	return config_load("/dev/null", error);
}

int command_restore(struct options *options, UNUSED char **arguments)
{
	struct error error;
	CLEANUP(config_free) struct config *config = config_for_restore(options->config, &error);
	CLEANUP(free)
	struct topology *topology = config ? topology_read(options->root ?: "", &error) : NULL;

	if (!topology ||
	    privilege_require(PRIVILEGE(CAP_SYS_NICE) | PRIVILEGE(CAP_SYS_PTRACE), &error) < 0)
		return log_failure(&error);

	struct host host = { options->root ?: "", .topology = topology };

	host_configure(&host, config);

	bool paused = pause_daemon(options);
	int count =
		act_restore_all(&host, hypervisor_is_libvirt(config) ? config->uri : NULL, &error);

	if (paused)
		log_info("the daemon is paused; \"vnuioad reload\" resumes it");
	if (count < 0)
		return log_failure(&error);
	printf("Restored %d guest%s.\n", count, count == 1 ? "" : "s");
	return EXIT_SUCCESS;
}
