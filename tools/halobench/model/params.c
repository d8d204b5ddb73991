// SPDX-License-Identifier: BSD-2-Clause
#include "model/params.h"

#include "common/text.h"
#include "common/config/units.h"

#include <string.h>

#define WHOLE true
#define REAL false
#define PARAM_ENTRY(name, initial, least, most, whole, source, meaning) \
	{ #name, source, meaning, offsetof(struct params, name), initial, least, most, whole },

const struct param param_table[] = { PARAMS(PARAM_ENTRY){ 0 } };

static double *field_of(struct params *params, const struct param *param)
{
	return (double *)((char *)params + param->offset);
}

double params_get(const struct params *params, const struct param *param)
{
	return *(const double *)((const char *)params + param->offset);
}

struct params params_defaults(void)
{
	struct params params;

	for (const struct param *param = param_table; param->name; param++)
		*field_of(&params, param) = param->initial;
	return params;
}

static const struct param *find_param(const char *name, struct error *error)
{
	struct text_suggestion suggestion = { .word = name };

	for (const struct param *param = param_table; param->name; param++) {
		if (!strcasecmp(param->name, name))
			return param;
		text_suggest(&suggestion, param->name);
	}
	if (suggestion.best)
		error_format(error, "no parameter \"%s\"; did you mean %s?", name, suggestion.best);
	else
		error_format(error, "no parameter \"%s\"; --parameters lists them", name);
	return NULL;
}

int params_set(struct params *params, const char *assignment, struct error *error)
{
	char *value = strdupa(assignment), *name = strsep(&value, "=");
	uint64_t whole = 0;
	double real = 0;

	if (!value)
		return error_set(error, EINVAL, "\"%.100s\" is not NAME=VALUE", assignment);
	value = text_trim(value);

	const struct param *param = find_param(text_trim(name), error);

	if (!param)
		return -EINVAL;
	if (param->whole ? units_parse_uint(value, param->least, param->most, &whole, error)
			 : units_parse_real(value, param->least, param->most, &real, error))
		return error_prefix(error, EINVAL, "%s", param->name);
	*field_of(params, param) = param->whole ? whole : real;
	return 0;
}

static int check_order(const char *low_name, double low, const char *high_name, double high,
		       struct error *error)
{
	if (low <= high)
		return 0;
	return error_set(error, EINVAL, "%s (%g) must not exceed %s (%g)", low_name, low, high_name,
			 high);
}

#define CHECK_ORDER(low, high) check_order(#low, p->low, #high, p->high, error)

int params_check(const struct params *p, struct error *error)
{
	return CHECK_ORDER(l1_cycles, l2_cycles)
		       ?: CHECK_ORDER(l2_cycles, llc_cycles)
		       ?: CHECK_ORDER(llc_cycles, dram_cycles)
		       ?: CHECK_ORDER(ipc, issue_width);
}

static void derive(double *field, double value)
{
	if (isnan(*field))
		*field = fmax(0, value);
}

struct params params_derive(const struct params *given)
{
	struct params p = *given;
	/* A lookup that finds its bucket and its entry in the LLC. */
	double unlocked = p.software_instructions / p.ipc + 2 * (p.llc_cycles - p.l1_cycles);

	derive(&p.lock_cycles, unlocked * p.lock_percent / (100 - p.lock_percent));
	derive(&p.halo_llc_cycles, p.llc_cycles / p.halo_llc_ratio);
	derive(&p.halo_dram_cycles, p.dram_cycles / p.halo_dram_ratio);
	derive(&p.dispatch_cycles, p.llc_cycles - p.llc_cycles / p.halo_llc_ratio);
	return p;
}
