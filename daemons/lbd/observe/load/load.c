// SPDX-License-Identifier: BSD-2-Clause
#include "observe/load/load.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "observe/load/load_options.h"
#include "observe/probe_scheduler.h"
#include "observe/load/snmp_poll.h"

/* One set of options, shared by the agents that are asked in that way. */
struct profile {
	struct snmp_access access;
	unsigned int users;
	LIST_ENTRY(profile) link;
};

/* One address under one profile. It lives as long as a probe follows it. */
struct agent {
	union peer peer;
	struct profile *profile;
	struct load *load;
	struct probe_job *job;
	struct snmp_poll *poll;
	struct snmp_engine engine;
	struct load_track track;
	LIST_HEAD(, load_probe) probes;
};

struct load_probe {
	struct agent *agent;
	load_change_fn *on_change;
	void *arg;
	LIST_ENTRY(load_probe) link;
};

struct load {
	struct event_base *base;
	struct probe_scheduler *pacer;
	void *agents; /* a tsearch() tree */
	LIST_HEAD(, profile) profiles;
};

static void profile_put(struct profile *profile)
{
	if (--profile->users)
		return;
	LIST_REMOVE(profile, link);
	explicit_bzero(profile, sizeof(*profile));
	free(profile);
}

static struct profile *profile_get(struct load *load, const struct load_options *options)
{
	struct profile *fresh = calloc(1, sizeof(*fresh));
	struct profile *profile;

	if (!fresh)
		return NULL;
	load_options_complete(&fresh->access.options, options);
	fresh->users = 1;
	LIST_INSERT_HEAD(&load->profiles, fresh, link);
	LIST_FOREACH(profile, &load->profiles, link) {
		if (profile != fresh &&
		    load_options_equal(&profile->access.options, &fresh->access.options)) {
			profile->users++;
			break;
		}
	}
	if (!profile && snmp_access_derive(&fresh->access))
		return fresh;
	profile_put(fresh);
	return profile;
}

static void on_polled(void *arg, const struct load_sample *sample, const char *reason)
{
	struct agent *agent = arg;
	const struct load_options *options = &agent->profile->access.options;
	const struct load_status *status = &agent->track.status;
	enum load_state state = status->state;
	double free_cores = status->free_cores;
	uint64_t now_ms = probe_scheduler_now_us() / 1000;
	struct load_probe *probe;

	if (sample)
		load_track_sample(&agent->track, options, sample, now_ms);
	else
		load_track_failure(&agent->track, options, reason, now_ms);
	snmp_poll_free(agent->poll);
	agent->poll = NULL;
	probe_job_done(agent->job);

	if (status->state == state && status->free_cores == free_cores)
		return;
	LIST_FOREACH(probe, &agent->probes, link)
		if (probe->on_change)
			probe->on_change(probe->arg);
}

static void on_due(void *arg)
{
	struct agent *agent = arg;
	struct snmp_poll_order order = {
		.peer = &agent->peer,
		.access = &agent->profile->access,
		.engine = &agent->engine,
		.want_processors = agent->track.frozen,
		.done = on_polled,
		.arg = agent,
	};

	agent->poll = snmp_poll_start(agent->load->base, &order);
	if (!agent->poll)
		on_polled(agent, NULL, "not polled: out of memory");
}

static int agent_compare(const void *left, const void *right)
{
	const struct agent *a = left;
	const struct agent *b = right;

	if (a->profile != b->profile)
		return (uintptr_t)a->profile < (uintptr_t)b->profile ? -1 : 1;
	return peer_compare(&a->peer, &b->peer);
}

static void agent_free(struct agent *agent)
{
	snmp_poll_free(agent->poll);
	probe_job_free(agent->job);
	profile_put(agent->profile);
	free(agent);
}

/* Frees an agent that no probe follows. */
static void agent_put(struct agent *agent)
{
	if (!LIST_EMPTY(&agent->probes))
		return;
	tdelete(agent, &agent->load->agents, agent_compare);
	agent_free(agent);
}

/* Finds or makes the agent for an address and options, which are both valid. */
static struct agent *agent_get(struct load *load, const union peer *address,
			       const struct load_options *options)
{
	struct agent *agent = calloc(1, sizeof(*agent));
	struct profile *profile = agent ? profile_get(load, options) : NULL;

	if (!profile) {
		free(agent);
		return NULL;
	}
	agent->load = load;
	agent->profile = profile;
	peer_set(&agent->peer, &address->any, profile->access.options.port);

	struct agent **entry = tsearch(agent, &load->agents, agent_compare);

	if (!entry || *entry != agent) {
		agent_free(agent);
		return entry ? *entry : NULL;
	}
	agent->job = probe_job_new(load->pacer, profile->access.options.interval_ms, on_due, agent);
	if (!agent->job) {
		agent_put(agent);
		return NULL;
	}
	return agent;
}

struct load *load_new(struct event_base *base, unsigned int max_sockets)
{
	struct load *load = snmp_codec_init() ? calloc(1, sizeof(*load)) : NULL;

	if (!load)
		return NULL;
	load->base = base;
	load->pacer = probe_scheduler_new(base, max_sockets ?: probe_scheduler_descriptor_share(4));
	if (!load->pacer) {
		free(load);
		return NULL;
	}
	return load;
}

void load_free(struct load *load)
{
	if (!load)
		return;
	probe_scheduler_free(load->pacer);
	free(load);
}

struct load_probe *load_probe_new(struct load *load, const struct sockaddr *address,
				  const struct load_options *options, load_change_fn *on_change,
				  void *arg)
{
	union peer peer;

	if (load_options_check(options) || !peer_set(&peer, address, 0)) {
		errno = EINVAL;
		return NULL;
	}

	struct load_probe *probe = malloc(sizeof(*probe));
	struct agent *agent = probe ? agent_get(load, &peer, options) : NULL;

	if (!agent) {
		free(probe);
		errno = ENOMEM;
		return NULL;
	}
	*probe = (struct load_probe){ .agent = agent, .on_change = on_change, .arg = arg };
	LIST_INSERT_HEAD(&agent->probes, probe, link);
	return probe;
}

void load_probe_free(struct load_probe *probe)
{
	if (!probe)
		return;
	LIST_REMOVE(probe, link);
	agent_put(probe->agent);
	free(probe);
}

int load_probe_configure(struct load_probe *probe, const struct load_options *options)
{
	if (load_options_check(options))
		return -EINVAL;

	struct agent *old = probe->agent;
	struct agent *agent = agent_get(old->load, &old->peer, options);

	if (!agent)
		return -ENOMEM;
	if (agent == old)
		return 0;
	load_track_inherit(&agent->track, &old->track);
	LIST_REMOVE(probe, link);
	LIST_INSERT_HEAD(&agent->probes, probe, link);
	probe->agent = agent;
	agent_put(old);
	return 0;
}

void load_probe_seed(struct load_probe *probe, double free_cores)
{
	load_track_seed(&probe->agent->track, free_cores);
}

const struct load_status *load_probe_status(const struct load_probe *probe)
{
	return &probe->agent->track.status;
}
