// SPDX-License-Identifier: BSD-2-Clause
#include "config/config.h"

#include <string.h>

#include "common/array.h"
#include "common/config/conf.h"

static int parse_rate(const struct conf_value *value, void *field, struct error *error)
{
	return rate_parse(value->text, field, error);
}

static int parse_ceiling(const struct conf_value *value, void *field, struct error *error)
{
	if (parse_rate(value, field, error))
		return -EINVAL;
	if (!*(uint64_t *)field)
		return error_set(error, EINVAL, "a ceiling cannot be 0; for none, remove the line");
	return 0;
}

static int parse_interface(const struct conf_value *value, void *field, struct error *error)
{
	if (link_check_name(value->text, error))
		return -EINVAL;
	snprintf(field, IF_NAMESIZE, "%s", value->text);
	return 0;
}

static int parse_control(const struct conf_value *value, void *field, struct error *error)
{
	const size_t size = sizeof(((struct config *)NULL)->control);

	if ((size_t)snprintf(field, size, "%s", value->text) >= size)
		return error_set(error, EINVAL, "a socket's path has at most %zu bytes", size - 1);
	return 0;
}

static const char *const exit_rules[] = { [EXIT_RESET] = "reset", [EXIT_KEEP] = "keep", NULL };

#define KEY(key, parser, field) \
	.name = (key), .parse = (parser), .offset = offsetof(struct config, field)

static const struct conf_key keys[] = {
	{ KEY("default_rate", parse_rate, default_bps) },
	{ KEY("max_rate", parse_ceiling, max_bps) },
	{ KEY("interface", parse_interface, device) },
	{ KEY("metrics", conf_endpoint, metrics) },
	{ KEY("control", parse_control, control) },
	{ KEY("on_exit", conf_keyword, on_exit), .keywords = exit_rules },
	{ 0 },
};

int config_load(const char *path, struct config *config, struct error *error)
{
	static const struct conf_section sections[] = { { .kind = "tcshape", .keys = keys },
							{ 0 } };

	if (!path && access(CONFIG_PATH, F_OK) != 0 && errno == ENOENT)
		return 0;
	if (conf_load(path ?: CONFIG_PATH, sections, config, error))
		return -EINVAL;
	/* A later `set` may not be told of this file, so it is remembered as flags are. */
	if (path && strcmp(path, CONFIG_PATH) != 0) {
		config->flags.default_bps = config->default_bps ?: SHAPE_NO_RATE;
		config->flags.max_bps = config->max_bps;
		memcpy(config->flags.device, config->device, IF_NAMESIZE);
	}
	return 0;
}

void config_take_flags(struct config *config, const struct shape_flags *flags)
{
	if (flags->default_bps) {
		config->flags.default_bps = flags->default_bps;
		config->default_bps = flags->default_bps == SHAPE_NO_RATE ? 0 : flags->default_bps;
	}
	if (flags->max_bps) {
		config->flags.max_bps = flags->max_bps;
		config->max_bps = flags->max_bps;
	}
	if (flags->device[0]) {
		memcpy(config->flags.device, flags->device, IF_NAMESIZE);
		memcpy(config->device, flags->device, IF_NAMESIZE);
	}
}

uint64_t config_rate(const struct config *config, uint64_t bps)
{
	bps = bps ?: config->default_bps;
	return bps && config->max_bps ? MIN(bps, config->max_bps) : bps ?: config->max_bps;
}

static void review_unstated(const struct config *config, const struct peer *peer,
			    struct diagnostics *diagnostics)
{
	uint64_t bps = config_rate(config, 0);
	const char *what = peer->bps[SHAPE_INGRESS]  ? "Egress"
			   : peer->bps[SHAPE_EGRESS] ? "Ingress"
						     : "Bandwidth";

	if (bps)
		diagnostics_warn(diagnostics, "AS %s: %s is 0 or not set, so it gets the %s, %s",
				 peer->id.text, what,
				 bps == config->default_bps ? "default rate" : "ceiling",
				 units_rate(bps).text);
	else
		diagnostics_warn(
			diagnostics,
			"AS %s: %s is 0 or not set, and with no default rate or ceiling it is not limited",
			peer->id.text, what);
}

void config_review(const struct config *config, const struct peers *peers,
		   struct diagnostics *diagnostics)
{
	ARRAY_FOREACH(peer, peers->items, peers->count) {
		uint64_t highest = MAX(peer->bps[SHAPE_INGRESS], peer->bps[SHAPE_EGRESS]);

		/* The default rate and the ceiling are not for one that only has children. */
		if (!peer->has_selector)
			continue;
		if (!peer->bps[SHAPE_INGRESS] || !peer->bps[SHAPE_EGRESS])
			review_unstated(config, peer, diagnostics);
		if (config->max_bps && highest > config->max_bps)
			diagnostics_warn(diagnostics, "AS %s asks for %s, and gets the ceiling, %s",
					 peer->id.text, units_rate(highest).text,
					 units_rate(config->max_bps).text);
	}
}
