// SPDX-License-Identifier: BSD-2-Clause
#include "config/config.h"

#include <string.h>

#include "common/config/conf.h"
#include "common/config/units.h"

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
	if (!interface_name_is_valid(value->text))
		return error_set(error, EINVAL, "\"%s\" cannot be an interface's name",
				 value->text);
	snprintf(field, IF_NAMESIZE, "%s", value->text);
	return 0;
}

static const char *const exit_rules[] = { [EXIT_RESET] = "reset", [EXIT_KEEP] = "keep", NULL };

#define KEY(key, parser, field) \
	.name = (key), .parse = (parser), .offset = offsetof(struct policy, field)

static const struct conf_key keys[] = {
	{ KEY("default_rate", parse_rate, default_bps) },
	{ KEY("max_rate", parse_ceiling, max_bps) },
	{ KEY("interface", parse_interface, device) },
	{ KEY("metrics", conf_endpoint, metrics) },
	{ KEY("on_exit", conf_keyword, on_exit), .keywords = exit_rules },
	{ 0 },
};

int policy_load(const char *path, struct policy *policy, struct error *error)
{
	static const struct conf_section sections[] = { { .kind = "tcshape", .keys = keys },
							{ 0 } };

	if (!path && access(POLICY_PATH, F_OK) != 0 && errno == ENOENT)
		return 0;
	if (conf_load(path ?: POLICY_PATH, sections, policy, error))
		return -EINVAL;
	/* A later `set` may not be told of this file, so it is remembered as flags are. */
	if (path && strcmp(path, POLICY_PATH) != 0) {
		policy->flags.default_bps = policy->default_bps ?: SHAPE_NO_RATE;
		policy->flags.max_bps = policy->max_bps;
		memcpy(policy->flags.device, policy->device, IF_NAMESIZE);
	}
	return 0;
}

void policy_take_flags(struct policy *policy, const struct shape_flags *flags)
{
	if (flags->default_bps) {
		policy->flags.default_bps = flags->default_bps;
		policy->default_bps = flags->default_bps == SHAPE_NO_RATE ? 0 : flags->default_bps;
	}
	if (flags->max_bps) {
		policy->flags.max_bps = flags->max_bps;
		policy->max_bps = flags->max_bps;
	}
	if (flags->device[0]) {
		memcpy(policy->flags.device, flags->device, IF_NAMESIZE);
		memcpy(policy->device, flags->device, IF_NAMESIZE);
	}
}

uint64_t policy_rate(const struct policy *policy, uint64_t bps)
{
	bps = bps ?: policy->default_bps;
	return bps && policy->max_bps ? MIN(bps, policy->max_bps) : bps ?: policy->max_bps;
}

static void review_unstated(const struct policy *policy, const struct peer *peer,
			    struct diagnostics *notes)
{
	uint64_t bps = policy_rate(policy, 0);
	const char *what = peer->bps[SHAPE_INGRESS]  ? "Egress"
			   : peer->bps[SHAPE_EGRESS] ? "Ingress"
						     : "Bandwidth";

	if (bps)
		diagnostics_warn(notes, "AS %s: %s is 0 or not set, so it gets the %s, %s",
				 peer->id.text, what,
				 bps == policy->default_bps ? "default rate" : "ceiling",
				 units_rate(bps).text);
	else
		diagnostics_warn(
			notes,
			"AS %s: %s is 0 or not set, and with no default rate or ceiling it is not limited",
			peer->id.text, what);
}

void policy_review(const struct policy *policy, const struct peers *peers,
		   struct diagnostics *notes)
{
	for (size_t i = 0; i < peers->count; i++) {
		const struct peer *peer = &peers->items[i];
		uint64_t highest = MAX(peer->bps[SHAPE_INGRESS], peer->bps[SHAPE_EGRESS]);

		if (!peer->bps[SHAPE_INGRESS] || !peer->bps[SHAPE_EGRESS])
			review_unstated(policy, peer, notes);
		if (policy->max_bps && highest > policy->max_bps)
			diagnostics_warn(notes, "AS %s asks for %s, and gets the ceiling, %s",
					 peer->id.text, units_rate(highest).text,
					 units_rate(policy->max_bps).text);
	}
}
