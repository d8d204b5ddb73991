// SPDX-License-Identifier: BSD-2-Clause
/* The user's list of domains. */
#include "fuzz.h"

#include "config/domains.h"

static struct inspector *inspector;

void fuzz_start(void)
{
	struct error error;

	inspector = inspector_new(NULL, NULL, &error);
	assert(inspector);
}

void fuzz_one(const struct input *input)
{
	struct error error = { "" };
	CLEANUP(domains_free)
	struct domains *domains = domains_new(inspector, FUZZ_FILE, input->text, &error);
	struct verdict verdict = {};

	if (!fuzz_accepted(domains, &error))
		return;
	inspector_use_domains(inspector, domains);
	inspect_dns_name(inspector, "a.b.corp.test", &verdict);
	assert(inspector_protocol_name(inspector, verdict.protocol.app));
	assert(inspector_category_name(inspector, verdict.category));
	free(verdict.host);
}
