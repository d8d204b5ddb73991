// SPDX-License-Identifier: BSD-2-Clause
#include "observe/naming.h"

/* What a name says. */
struct match {
	struct domain domain;
	size_t length; /* of the domain that it ends in; 0 if there is none */
};

int domains_add(struct domains *domains, const char *name, struct domain domain)
{
	json_t *value = json_integer((json_int_t)domain.category << 16 | domain.app);

	domains->has_app[domain.app] = true;
	return json_object_set_new_nocheck(domains->table, name, value) ? -ENOMEM : 0;
}

void domains_free(struct domains *domains)
{
	if (domains)
		json_decref(domains->table);
	free(domains);
}

/* The entry for this very name, or for it with * as its second label. */
static const json_t *find_entry(const struct domains *domains, const char *name)
{
	const json_t *entry = json_object_get(domains->table, name);
	const char *first_dot = strchr(name, '.');
	const char *second_dot = first_dot ? strchr(first_dot + 1, '.') : NULL;
	char starred[INSPECT_HOST_BYTES + 1];

	if (entry || !second_dot)
		return entry;
	stpcpy(stpcpy(mempcpy(starred, name, first_dot - name), ".*"), second_dot);
	return json_object_get(domains->table, starred);
}

static struct match match_list(const struct domains *domains, const char *host)
{
	for (const char *rest = host; domains && *rest;) {
		const json_t *value = find_entry(domains, rest);
		json_int_t both = json_integer_value(value);

		if (value)
			return (struct match){ { both & 0xffff, both >> 16 }, strlen(rest) };
		rest = strchrnul(rest, '.');
		rest += !!*rest;
	}
	return (struct match){};
}

/*
 * nDPI does not say which pattern matched. Take the fewest labels from the right that still give
 * the application: if they need both their first byte and their last, they are the pattern.
 */
static size_t whole_labels(const struct adapter *adapter, const char *host, uint16_t app)
{
	const char *end = host + strlen(host);

	for (const char *dot = end; dot > host;) {
		const char *start;

		dot = memrchr(host, '.', dot - host) ?: host;
		if (adapter_match_host(adapter, dot, end - dot, NULL) != app)
			continue;
		start = dot + (*dot == '.');
		if (start == end || adapter_match_host(adapter, dot, end - dot - 1, NULL) == app ||
		    adapter_match_host(adapter, start + 1, end - start - 1, NULL) == app)
			return 0;
		return end - start;
	}
	return 0;
}

/* `loose` is the application that nDPI finds anywhere in the name, or 0. */
static struct match match_host(const struct adapter *adapter, const struct domains *domains,
			       const char *host, uint16_t loose)
{
	struct match listed = match_list(domains, host), ndpi = { { .app = loose }, strlen(host) };

	if (loose && adapter_user_names(adapter, host, loose))
		return ndpi;
	if (!loose || loose == listed.domain.app)
		return listed;
	ndpi.length = whole_labels(adapter, host, loose);
	return ndpi.length > listed.length ? ndpi : listed;
}

/* Where the application stays, so does nDPI's category, which may come from the content. */
static uint16_t category_of(const struct adapter *adapter, const struct finding *found,
			    struct domain loose, const struct verdict *verdict)
{
	if (verdict->protocol.app == found->protocol.app)
		return found->category;
	if (verdict->protocol.app == loose.app && loose.category)
		return loose.category;
	return adapter_protocol_category(adapter, verdict->protocol);
}

/* Chooses the application under `carrier`. Returns false to leave nDPI's finding as it is. */
static bool choose(const struct adapter *adapter, const struct domains *domains,
		   const struct finding *found, const char *host, uint16_t loose,
		   struct match *match)
{
	uint16_t app = found->protocol.master ? found->protocol.app : 0;
	bool by_name = !app || app == loose;

	if (app && found->evidence == EVIDENCE_USER)
		return false;
	/* A dissector knew better than the name, as for a call within a chat application. */
	if (!by_name && found->evidence == EVIDENCE_CONTENT)
		return false;
	if (found->evidence == EVIDENCE_PARTIAL && !match_list(domains, host).length)
		return false;
	*match = match_host(adapter, domains, host, loose);
	if (match->length)
		return true;
	match->domain.app = found->evidence == EVIDENCE_RANDOM_NAME ? app : loose;
	/* The list has the domains of its applications, so this name only resembles one of them. */
	if (domains && domains->has_app[match->domain.app])
		match->domain.app = 0;
	return match->domain.app || by_name || found->evidence != EVIDENCE_HINT;
}

static void name_by_host(const struct adapter *adapter, const struct domains *domains,
			 const struct finding *found, struct verdict *verdict)
{
	uint16_t carrier = found->protocol.master ?: found->protocol.app;
	size_t length = strnlen(verdict->host, INSPECT_HOST_BYTES - 1);
	char host[INSPECT_HOST_BYTES];
	struct domain loose;
	struct match match;

	/* "example.com." is the same host. */
	length -= length && verdict->host[length - 1] == '.';
	*(char *)mempcpy(host, verdict->host, length) = '\0';
	loose.app = adapter_match_host(adapter, host, length, &loose.category);
	if (!choose(adapter, domains, found, host, loose.app, &match))
		return;
	verdict->protocol = match.domain.app && match.domain.app != carrier
				    ? (struct protocol){ carrier, match.domain.app }
				    : (struct protocol){ .app = carrier };
	verdict->listed = match.length;
	verdict->guess = !match.length && verdict->protocol.master ? GUESS_APP : GUESS_NONE;
	if (!found->users_category)
		verdict->category = adapter_host_category(adapter, host)
					    ?: match.domain.category
					    ?: category_of(adapter, found, loose, verdict);
}

void naming_decide(const struct adapter *adapter, const struct domains *domains,
		   const struct finding *found, struct verdict *verdict)
{
	static const uint8_t guesses[] = { [EVIDENCE_HINT] = GUESS_APP,
					   [EVIDENCE_PARTIAL] = GUESS_APP,
					   [EVIDENCE_RANDOM_NAME] = GUESS_APP,
					   [EVIDENCE_NONE] = GUESS_ALL };
	uint16_t own_category;

	verdict->protocol = found->protocol;
	verdict->category = found->category;
	verdict->guess = guesses[found->evidence];
	verdict->listed = false;
	if (verdict->host && found->evidence != EVIDENCE_NONE &&
	    adapter_carries_host(found->protocol.master ?: found->protocol.app))
		name_by_host(adapter, domains, found, verdict);
	verdict->confidence =
		verdict->guess == GUESS_APP ? CONFIDENCE_APP_GUESSED : found->confidence;
	verdict->category_guessed = verdict->guess && !found->users_category;
	if (!verdict->category_guessed || !verdict->host)
		return;
	own_category = adapter_host_category(adapter, verdict->host);
	verdict->category = own_category ?: verdict->category;
	verdict->category_guessed = !own_category;
}
