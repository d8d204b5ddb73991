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

static struct match match_list(const struct domains *domains, const char *host)
{
	for (const char *rest = host; domains && *rest;) {
		const json_t *value = json_object_get(domains->table, rest);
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

/* Gives nDPI's application in `loose` however it matched. */
static struct match match_host(const struct adapter *adapter, const struct domains *domains,
			       const char *host, struct domain *loose)
{
	struct match listed = match_list(domains, host), ndpi;

	loose->app = adapter_match_host(adapter, host, strlen(host), &loose->category);
	if (!loose->app)
		return listed;
	ndpi = (struct match){ *loose, strlen(host) };
	if (adapter_user_names(adapter, host, loose->app))
		return ndpi;
	if (listed.domain.app == loose->app) {
		listed.domain.category = listed.domain.category ?: loose->category;
		return listed;
	}
	ndpi.length = whole_labels(adapter, host, loose->app);
	return ndpi.length > listed.length ? ndpi : listed;
}

static void set_app(const struct adapter *adapter, const struct finding *found, uint16_t carrier,
		    struct domain domain, struct verdict *verdict)
{
	verdict->protocol = domain.app && domain.app != carrier
				    ? (struct protocol){ carrier, domain.app }
				    : (struct protocol){ .app = carrier };
	if (!found->users_category)
		verdict->category = adapter_host_category(adapter, verdict->host)
					    ?: domain.category
					    ?: adapter_protocol_category(adapter, verdict->protocol);
}

static void name_by_host(const struct adapter *adapter, const struct domains *domains,
			 const struct finding *found, struct verdict *verdict)
{
	uint16_t carrier = found->protocol.master ?: found->protocol.app;
	uint16_t app = found->protocol.master ? found->protocol.app : 0;
	size_t length = strnlen(verdict->host, INSPECT_HOST_BYTES - 1);
	char host[INSPECT_HOST_BYTES];
	struct domain loose;
	struct match match;

	/* "example.com." is the same host. */
	length -= length && verdict->host[length - 1] == '.';
	*(char *)mempcpy(host, verdict->host, length) = '\0';
	match = match_host(adapter, domains, host, &loose);
	/* A dissector knew better than the name, as for a call within a chat application. */
	if (app && app != loose.app && found->evidence == EVIDENCE_CONTENT)
		return;
	if (match.length) {
		set_app(adapter, found, carrier, match.domain, verdict);
		verdict->guess = GUESS_NONE;
		verdict->listed = true;
		return;
	}
	if (found->evidence == EVIDENCE_RANDOM_NAME)
		loose = (struct domain){ .app = app };
	if (app && app != loose.app)
		return;
	/* The list has the domains of its applications, so this name only resembles one of them. */
	if (domains && domains->has_app[loose.app])
		loose = (struct domain){};
	set_app(adapter, found, carrier, loose, verdict);
	verdict->guess = verdict->protocol.master ? GUESS_APP : GUESS_NONE;
}

void naming_decide(const struct adapter *adapter, const struct domains *domains,
		   const struct finding *found, struct verdict *verdict)
{
	static const uint8_t guesses[] = { [EVIDENCE_HINT] = GUESS_APP,
					   [EVIDENCE_RANDOM_NAME] = GUESS_APP,
					   [EVIDENCE_NONE] = GUESS_ALL };
	uint16_t own_category;

	verdict->protocol = found->protocol;
	verdict->category = found->category;
	verdict->guess = guesses[found->evidence];
	verdict->listed = false;
	if (verdict->host && found->evidence != EVIDENCE_USER && found->evidence != EVIDENCE_NONE &&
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
