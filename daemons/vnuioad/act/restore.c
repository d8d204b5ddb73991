// SPDX-License-Identifier: BSD-2-Clause
/* Puts back every guest's original placement: at the daemon's stop, and for `restore`. */
#include "commands.h"

#include "act/act.h"
#include "common/log.h"
#include "common/daemon/privilege.h"

static bool has_record(virDomainPtr domain)
{
	CLEANUP(free)
	char *text = virDomainGetMetadata(domain, VIR_DOMAIN_METADATA_ELEMENT, UNDO_RECORD_URI,
					  VIR_DOMAIN_AFFECT_LIVE);

	return text || virGetLastErrorCode() != VIR_ERR_NO_DOMAIN_METADATA;
}

/* Logs the outcome. Sets `measured` if virtbench has the guest while our binding is in force. */
static int act_aloud(const struct host *host, virDomainPtr domain, enum action action,
		     bool *measured)
{
	struct outcome outcome;
	struct error error;
	int result = act(host, domain, &(struct order){ action, .forget = true }, &outcome, &error);
	CLEANUP(domain_info_free) struct domain_info *info = outcome.info;

	*measured = info && info->skip == SKIP_MEASURED && info->binding == OWNER_US;
	if (result == 0)
		log_info("%s: %s", virDomainGetName(domain), outcome.report);
	else if (result != -ENOENT)
		log_error("%s: not restored: %s", virDomainGetName(domain), error.text);
	return result;
}

int act_restore_all(const struct host *host, const char *uri, struct error *error)
{
	CLEANUP(virConnectClose) virConnectPtr connection = domain_connect(uri, error);
	CLEANUP(free) virDomainPtr *domains = NULL;
	int restored = 0, failed = 0;

	if (!connection)
		return -EIO;

	int count = virConnectListAllDomains(connection, &domains, VIR_CONNECT_LIST_DOMAINS_ACTIVE);

	if (count < 0)
		return domain_failure(error, "cannot list the domains");
	for (int i = 0; i < count; i++) {
		CLEANUP(virDomainFree) virDomainPtr domain = domains[i];
		bool measured = false;
		int result = has_record(domain) ? act_aloud(host, domain, ACTION_RELEASE, &measured)
						: -ENOENT;

		/* Its pins must wait, but a binding that nobody watches could get it killed. */
		if (result == -EBUSY && measured)
			act_aloud(host, domain, ACTION_WIDEN, &measured);
		restored += result == 0;
		failed += result < 0 && result != -ENOENT;
	}
	if (failed)
		return error_set(
			error, EIO,
			"%d of the domains still carry our placement; run \"vnuioad restore\" later",
			failed);
	return restored;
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
	int count = act_restore_all(&host, config->uri, &error);

	if (paused)
		log_info("the daemon is paused; \"vnuioad reload\" resumes it");
	if (count < 0)
		return log_failure(&error);
	printf("Restored %d guest%s.\n", count, count == 1 ? "" : "s");
	return EXIT_SUCCESS;
}
