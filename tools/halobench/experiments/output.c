// SPDX-License-Identifier: BSD-2-Clause
/* A run's results, for people, scripts and papers. */
#include "experiments/run.h"

#include "common/report/columns.h"

#include <limits.h>
#include <sys/stat.h>

#define JSON_FORMAT_VERSION 1

/* "set" for a parameter that the user changed. */
static const char *source_of(const struct run *run, const struct param *param)
{
	double given = params_get(&run->given, param);

	return isnan(given) || given == param->initial ? param->source : "set";
}

static json_t *parameters_json(const struct run *run)
{
	json_t *object = json_object();

	for (const struct param *param = param_table; param->name; param++)
		json_object_set_new(object, param->name,
				    json_pack("{so ss}", "value",
					      json_figure(params_get(&run->params, param)),
					      "source", source_of(run, param)));
	return object;
}

int output_parameters(const struct run *run, bool json)
{
	json_auto_t *document = json_pack("{si so}", "version", JSON_FORMAT_VERSION, "parameters",
					  parameters_json(run));

	if (json)
		return json_print(document, stdout);

	CLEANUP(columns_free) struct columns *table = columns_new("NAME|>VALUE|SOURCE|MEANING");

	for (const struct param *param = param_table; param->name; param++) {
		columns_add(table, "%s", param->name);
		columns_add(table, "%.7g", round(params_get(&run->params, param) * 1000) / 1000);
		columns_add(table, "%s", source_of(run, param));
		columns_add(table, "%s", param->meaning);
	}
	return columns_print(table, stdout);
}

static json_t *as_set_json(const struct run *run, enum finding finding)
{
	return json_figure(run->findings[finding].under[READING_AS_SET]);
}

static json_t *range_json(const struct run *run, enum finding finding)
{
	struct range range = figure_range(run->findings[finding]);

	if (isnan(range.least))
		return json_null();
	return json_pack("[oo]", json_figure(range.least), json_figure(range.most));
}

static json_t *results_json(const struct run *run)
{
	json_t *experiments = json_object();

	for (size_t i = 0; i < run->table_count; i++)
		json_object_set_new(experiments, run->tables[i].form->key,
				    result_table_json(&run->tables[i]));

	json_t *range = json_pack("{so so}", "single_lookup", range_json(run, FINDING_SINGLE),
				  "tuple_search", range_json(run, FINDING_TUPLES));
	json_t *speedup =
		json_pack("{so so so}", "single_lookup", as_set_json(run, FINDING_SINGLE),
			  "single_lookup_nonblocking", as_set_json(run, FINDING_SINGLE_NONBLOCKING),
			  "tuple_search", as_set_json(run, FINDING_TUPLES));

	return json_pack("{si ss so so so so}", "version", JSON_FORMAT_VERSION, "kind", "modelled",
			 "range", range, "speedup", speedup, "results", experiments, "parameters",
			 parameters_json(run));
}

int output_results(const struct run *run, bool json)
{
	json_auto_t *document = results_json(run);

	if (json)
		return json_print(document, stdout);
	for (size_t i = 0; i < run->table_count; i++) {
		if (run->tables[i].form->json_only)
			continue;
		if (i)
			putchar('\n');
		if (result_table_print(&run->tables[i], stdout))
			return -ENOMEM;
	}
	return 0;
}

int output_plots(const struct run *run, const char *folder, struct error *error)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "%s/.", folder);
	if ((mkdir(folder, 0777) && errno != EEXIST) || access(path, W_OK))
		return error_errno(error, errno, "cannot write plots to %s", folder);
	for (const struct result_table *table = run->tables; table < run->tables + run->table_count;
	     table++) {
		if (table->form->plot == PLOT_NONE)
			continue;
		snprintf(path, sizeof(path), "%s/%s.svg", folder, table->form->key);

		FILE *file = fopen(path, "we");

		if (!file)
			return error_errno(error, errno, "cannot write %s", path);
		result_table_plot(table, file);
		if (ferror(file) | fclose(file))
			return error_errno(error, errno, "cannot write %s", path);
	}
	return 0;
}
