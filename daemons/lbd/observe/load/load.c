// SPDX-License-Identifier: BSD-2-Clause
#include "observe/load/load.h"

#include "observe/load/snmp_poll.h"

#include <search.h>
#include <string.h>

#define MIN_PASSPHRASE 8 /* RFC 3414 */

/* One set of options, with its keys, shared by the agents that are asked in that way. */
struct profile {
	struct snmp_access access;
	unsigned int users;
	LIST_ENTRY(profile) link;
};

struct load_probe {
	struct load *load;
	struct profile *profile;
	struct snmp_agent agent;
	unsigned int users;
	struct probe_job job;
	struct snmp_poll *poll;
	struct load_track track;
};

struct load {
	load_change_fn *on_change;
	void *arg;
	struct probe_scheduler scheduler;
	void *probes; /* a tsearch() tree */
	LIST_HEAD(, profile) profiles;
};

const char *const load_measure_names[] = { "cpu", "loadavg", NULL };
const char *const load_auth_names[] = {
	"sha", "sha224", "sha256", "sha384", "sha512", "md5", NULL
};
const char *const load_priv_names[] = { "aes", "aes192", "aes256", NULL };

int load_options_finish(struct load_options *options, struct error *error)
{
	size_t auth = strlen(options->auth_passphrase), priv = strlen(options->priv_passphrase);

	if (!options->user[0] && (auth || priv))
		return error_set(error, EINVAL, "an SNMPv3 passphrase needs a user");
	if (priv && !auth)
		return error_set(error, EINVAL,
				 "SNMPv3 privacy needs an authentication passphrase too");
	if ((auth && auth < MIN_PASSPHRASE) || (priv && priv < MIN_PASSPHRASE))
		return error_set(error, EINVAL,
				 "an SNMPv3 passphrase must have at least %d characters",
				 MIN_PASSPHRASE);
	options->port = options->port ?: 161;
	options->interval_ns = options->interval_ns ?: 5 * NS_PER_S;
	options->stale_ns = options->stale_ns ?: 6 * options->interval_ns;
	if (options->user[0] || !options->community[0])
		snprintf(options->community, LOAD_SECRET_SIZE, "%s",
			 options->user[0] ? "" : "public");
	return 0;
}

static bool same_options(const struct load_options *a, const struct load_options *b)
{
	return a->measure == b->measure && a->port == b->port && a->interval_ns == b->interval_ns &&
	       a->stale_ns == b->stale_ns && a->auth == b->auth && a->priv == b->priv &&
	       !strcmp(a->community, b->community) && !strcmp(a->user, b->user) &&
	       !strcmp(a->auth_passphrase, b->auth_passphrase) &&
	       !strcmp(a->priv_passphrase, b->priv_passphrase);
}

/* Frees a profile that no probe uses. */
static void profile_release(struct profile *profile)
{
	if (profile->users)
		return;
	LIST_REMOVE(profile, link);
	explicit_bzero(profile, sizeof(*profile));
	free(profile);
}

static struct profile *profile_find(struct load *load, const struct load_options *options)
{
	struct profile *profile;

	LIST_FOREACH(profile, &load->profiles, link) {
		if (same_options(&profile->access.options, options))
			return profile;
	}
	profile = calloc(1, sizeof(*profile));
	if (!profile)
		return NULL;
	profile->access.options = *options;
	LIST_INSERT_HEAD(&load->profiles, profile, link);
	if (!snmp_access_derive(&profile->access))
		profile_release(TAKE(profile));
	return profile;
}

static void on_polled(void *arg, const struct load_sample *sample, const char *reason)
{
	struct load_probe *probe = arg;
	const struct load_options *options = &probe->profile->access.options;
	const struct load_status *status = &probe->track.status;
	enum load_state state = status->state;
	double free_cores = status->free_cores;

	if (sample)
		load_track_sample(&probe->track, options, sample, units_now_ns());
	else
		load_track_failure(&probe->track, options, reason, units_now_ns());
	snmp_poll_free(TAKE(probe->poll));
	probe_job_done(&probe->job);
	if (status->state != state || status->free_cores != free_cores)
		probe->load->on_change(probe->load->arg);
}

static void on_due(void *arg)
{
	struct load_probe *probe = arg;

	probe->poll = snmp_poll_start(probe->load->scheduler.base, &probe->agent,
				      probe->track.frozen, on_polled, probe);
	if (!probe->poll)
		on_polled(probe, NULL, "not polled: out of memory");
}

static int compare_probes(const void *left, const void *right)
{
	const struct load_probe *a = left, *b = right;

	if (a->profile != b->profile)
		return (uintptr_t)a->profile < (uintptr_t)b->profile ? -1 : 1;
	return endpoint_compare(&a->agent.endpoint, &b->agent.endpoint);
}

struct load *load_new(struct event_base *base, load_change_fn *on_change, void *arg)
{
	struct load *load = snmp_codec_init() ? malloc(sizeof(*load)) : NULL;

	if (!load)
		return NULL;
	*load = (struct load){ .on_change = on_change, .arg = arg };
	probe_scheduler_init(&load->scheduler, base, 4);
	return load;
}

void load_free(struct load *load)
{
	if (load)
		probe_scheduler_stop(&load->scheduler);
	free(load);
}

struct load_probe *load_probe_get(struct load *load, const struct address *address,
				  const struct load_options *options,
				  const struct load_probe *earlier)
{
	CLEANUP(free) struct load_probe *fresh = malloc(sizeof(*fresh));
	struct profile *profile = fresh ? profile_find(load, options) : NULL;

	if (!profile)
		return NULL;
	*fresh = (struct load_probe){
		load, profile, .agent = { { *address, options->port }, .access = &profile->access }
	};

	struct load_probe **entry = tsearch(fresh, &load->probes, compare_probes);

	if (!entry) {
		profile_release(profile);
		return NULL;
	}

	struct load_probe *probe = *entry == fresh ? TAKE(fresh) : *entry;

	if (!probe->users++) {
		profile->users++;
		probe_job_init(&probe->job, &load->scheduler, on_due, probe);
		probe_job_set_interval(&probe->job, options->interval_ns);
	}
	if (earlier && earlier != probe)
		load_track_inherit(&probe->track, &earlier->track);
	return probe;
}

void load_probe_put(struct load_probe *probe)
{
	if (!probe || --probe->users)
		return;
	tdelete(probe, &probe->load->probes, compare_probes);
	snmp_poll_free(probe->poll);
	probe_job_stop(&probe->job);
	probe->profile->users--;
	profile_release(probe->profile);
	free(probe);
}

void load_probe_seed(struct load_probe *probe, double free_cores)
{
	load_track_seed(&probe->track, free_cores);
}

const struct load_status *load_probe_status(const struct load_probe *probe)
{
	return &probe->track.status;
}
