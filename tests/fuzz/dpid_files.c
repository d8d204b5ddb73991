// SPDX-License-Identifier: BSD-2-Clause
/* dpid.conf with its rules, and nDPI's files of protocols and categories. */
#include "fuzz.h"

#include "config/config.h"

static struct inspector *inspector;

void fuzz_start(void)
{
	struct error error;

	inspector = inspector_new(NULL, NULL, &error);
	assert(inspector);
}

static void try_config(void)
{
	struct error error = { "" };
	CLEANUP(config_free)
	struct config *config = config_load(&(struct options){ .config = FUZZ_FILE }, &error);
	struct verdict verdict = { .host = "www.example.org", .stage = STAGE_FINAL };

	if (!fuzz_accepted(config, &error))
		return;
	assert(!config_fixed_change(config, config));
	if (fuzz_accepted(rules_compile(&config->rules, inspector, FUZZ_FILE, &error) == 0, &error))
		rules_match(&config->rules, &(struct vnf_flow_key){ .dst_port = 443 }, &verdict);
}

static int read_protocols(char *path, char **text, struct error *error)
{
	return ndpi_files_read(&(struct config){ .protocols = path }, text, NULL, error);
}

static int read_categories(char *path, char **text, struct error *error)
{
	return ndpi_files_read(&(struct config){ .categories = path }, NULL, text, error);
}

/* What is handed to nDPI must be clean already: cleaning it again changes nothing. */
static void try_definitions(typeof(read_protocols) *read_file)
{
	CLEANUP(free) char *clean = NULL;
	CLEANUP(free) char *again = NULL;
	struct error error = { "" };

	if (!fuzz_accepted(read_file(FUZZ_FILE, &clean, &error) == 0, &error))
		return;
	fuzz_write("clean", clean, strlen(clean));
	assert(read_file("clean", &again, &error) == 0 && strcmp(clean, again) == 0);
}

void fuzz_one(const struct input *input)
{
	fuzz_file(input);
	try_config();
	try_definitions(read_protocols);
	try_definitions(read_categories);
}
