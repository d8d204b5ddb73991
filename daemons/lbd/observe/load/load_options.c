// SPDX-License-Identifier: BSD-2-Clause
#include "observe/load/load_options.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define MIN_PASSPHRASE 8 /* RFC 3414 */
#define HOLD_INTERVALS 6ULL

#define ENDS(text) (memchr(text, 0, sizeof(text)) != NULL)
#define COPY(to, from) snprintf(to, sizeof(to), "%s", from)

const char *const load_measure_names[] = { "cpu", "loadavg", NULL };
const char *const load_auth_names[] = {
	"sha", "sha224", "sha256", "sha384", "sha512", "md5", NULL
};
const char *const load_priv_names[] = { "aes", "aes192", "aes256", NULL };

static bool too_short(const char *passphrase)
{
	return passphrase[0] && strlen(passphrase) < MIN_PASSPHRASE;
}

const char *load_options_check(const struct load_options *options)
{
	if (options->measure > LOAD_MEASURE_LOADAVG || options->auth > LOAD_AUTH_MD5 ||
	    options->priv > LOAD_PRIV_AES256)
		return "the SNMP measure or protocol is unknown";
	if (!ENDS(options->community) || !ENDS(options->user) || !ENDS(options->auth_passphrase) ||
	    !ENDS(options->priv_passphrase))
		return "an SNMP user or secret is too long";
	if (!options->user[0] && (options->auth_passphrase[0] || options->priv_passphrase[0]))
		return "an SNMPv3 passphrase needs a user";
	if (options->priv_passphrase[0] && !options->auth_passphrase[0])
		return "SNMPv3 privacy needs an authentication passphrase too";
	if (too_short(options->auth_passphrase) || too_short(options->priv_passphrase))
		return "an SNMPv3 passphrase must have at least 8 characters";
	return NULL;
}

void load_options_complete(struct load_options *complete, const struct load_options *given)
{
	memset(complete, 0, sizeof(*complete));
	complete->measure = given->measure;
	complete->port = given->port ?: 161;
	complete->interval_ms = given->interval_ms ?: 5000;
	complete->hold_ms =
		given->hold_ms ?: MIN(HOLD_INTERVALS * complete->interval_ms, UINT32_MAX);
	if (!given->user[0]) {
		COPY(complete->community, given->community[0] ? given->community : "public");
		return;
	}
	complete->auth = given->auth;
	complete->priv = given->priv;
	COPY(complete->user, given->user);
	COPY(complete->auth_passphrase, given->auth_passphrase);
	COPY(complete->priv_passphrase, given->priv_passphrase);
}

bool load_options_equal(const struct load_options *a, const struct load_options *b)
{
	return a->measure == b->measure && a->port == b->port && a->interval_ms == b->interval_ms &&
	       a->hold_ms == b->hold_ms && a->auth == b->auth && a->priv == b->priv &&
	       !strcmp(a->community, b->community) && !strcmp(a->user, b->user) &&
	       !strcmp(a->auth_passphrase, b->auth_passphrase) &&
	       !strcmp(a->priv_passphrase, b->priv_passphrase);
}
