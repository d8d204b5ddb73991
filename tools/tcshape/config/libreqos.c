// SPDX-License-Identifier: BSD-2-Clause
#include "config/libreqos.h"

#include <csv.h>
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "common/text.h"

#define NETWORK_NAME "network.json"
#define CELLS_MAX 64
#define LABEL_SIZE 128

enum column {
	CIRCUIT_ID,
	IPV4,
	DOWNLOAD_MAX,
	UPLOAD_MAX,
	/* Those from here on may be missing. */
	IPV6,
	PARENT_NODE,
	DOWNLOAD_MIN,
	UPLOAD_MIN,
	COLUMNS,
};

static const char *const column_names[COLUMNS] = {
	"Circuit ID", "IPv4",	     "Download Max Mbps", "Upload Max Mbps",
	"IPv6",	      "Parent Node", "Download Min Mbps", "Upload Min Mbps",
};

struct reader {
	json_t *entries;
	json_t *nodes; /* by name: the AS_ID that its circuits get for a Parent, or null */
	struct diagnostics *diagnostics;
	struct error *error;
	int status;

	struct csv_parser parser;
	char *cells[CELLS_MAX];
	size_t cell_count, line;
	size_t positions[COLUMNS]; /* from 1; all 0 until the headings are read */
	size_t heading_count;
};

bool libreqos_is_list(const char *path)
{
	const char *dot = strrchr(path, '.');

	return dot && strcasecmp(dot, ".csv") == 0;
}

void libreqos_network_path(const char *list_path, char path[PATH_MAX])
{
	const char *slash = strrchr(list_path, '/');

	snprintf(path, PATH_MAX, "%.*s" NETWORK_NAME, slash ? (int)(slash + 1 - list_path) : 0,
		 list_path);
}

static json_t *rate_of_mbit(double mbit)
{
	return json_sprintf("%lldbit", llround(mbit * 1e6));
}

static int set_node_rate(json_t *entry, const char *ours, const json_t *node, const char *theirs,
			 struct error *error)
{
	double mbit = json_typed_number(json_member(node, theirs));

	if (!(mbit >= RATE_MIN_BPS / 1e6 && mbit <= RATE_MAX_BPS / 1e6))
		return error_set(error, EINVAL, "%s: must be a number from %g to %.0f", theirs,
				 RATE_MIN_BPS / 1e6, RATE_MAX_BPS / 1e6);
	return json_object_set_new(entry, ours, rate_of_mbit(mbit)) ? error_no_memory(error) : 0;
}

/* A virtual node only groups its children, which then belong to its parent. */
static int add_node(struct reader *reader, const char *name, const json_t *node, json_t *parent)
{
	const char *type = json_string_value(json_member(node, "type")) ?: "";
	struct error *error = reader->error;
	char label[LABEL_SIZE];

	if (!json_is_object(node))
		return error_set(error, EINVAL, "must be an object");
	if (json_object_get(reader->nodes, name))
		return error_set(error, EINVAL, "another node has this name");
	if (json_is_true(json_member(node, "virtual")) || strcasecmp(type, "virtual") == 0)
		return json_object_set(reader->nodes, name, parent) ? error_no_memory(error) : 0;

	json_auto_t *entry = json_pack("{ss sO}", "AS_ID", name, "Parent", parent);

	snprintf(label, sizeof(label), "node %s", name);
	if (!entry || json_object_set_nocheck(reader->entries, label, entry) ||
	    json_object_set(reader->nodes, name, json_object_get(entry, "AS_ID")))
		return error_no_memory(error);
	return set_node_rate(entry, "Egress", node, "downloadBandwidthMbps", error)
		       ?: set_node_rate(entry, "Ingress", node, "uploadBandwidthMbps", error);
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth. */
static int add_nodes(struct reader *reader, json_t *nodes, json_t *parent)
{
	const char *key;
	json_t *node;

	if (!json_is_object(nodes))
		return error_set(reader->error, EINVAL, "expected an object of nodes, by name");
	json_object_foreach(nodes, key, node) {
		CLEANUP(free) char *copy = strdup(key);
		const char *name = copy ? text_trim(copy) : key;
		json_t *children = json_member(node, "children");

		if (add_node(reader, name, node, parent))
			return error_prefix(reader->error, EINVAL, "node \"%.100s\"", name);
		if (children && !json_is_null(children) &&
		    add_nodes(reader, children, json_object_get(reader->nodes, name)))
			return -EINVAL;
	}
	return 0;
}

static int read_network(struct reader *reader, const char *list_path)
{
	char path[PATH_MAX];

	libreqos_network_path(list_path, path);
	if (access(path, F_OK) != 0 && errno == ENOENT)
		return 0;

	json_auto_t *root = json_read_file(path, PEERS_FILE_MAX_BYTES, NULL, reader->error);

	if (!root)
		return -EINVAL;
	return add_nodes(reader, root, json_null())
		       ? error_prefix(reader->error, EINVAL, "%s", path)
		       : 0;
}

/* "Download Max Mbps" is also "download_max_mbps". */
static bool is_heading(const char *cell, const char *name)
{
	for (;; cell++, name++) {
		while (*cell && !isalnum((unsigned char)*cell))
			cell++;
		name += *name == ' ';
		if (!*cell || tolower((unsigned char)*cell) != tolower((unsigned char)*name))
			return !*cell && !*name;
	}
}

static int take_headings(struct reader *reader)
{
	reader->heading_count = reader->cell_count;
	for (enum column column = 0; column < COLUMNS; column++) {
		for (size_t i = 0; i < reader->cell_count; i++) {
			if (!is_heading(reader->cells[i], column_names[column]))
				continue;
			if (reader->positions[column])
				return error_set(reader->error, EINVAL,
						 "two columns are headed \"%s\"",
						 column_names[column]);
			reader->positions[column] = i + 1;
		}
		if (!reader->positions[column] && column < IPV6)
			return error_set(reader->error, EINVAL, "no column is headed \"%s\"",
					 column_names[column]);
	}
	return 0;
}

static char *cell_of(const struct reader *reader, enum column column)
{
	static char none[1];
	size_t position = reader->positions[column];

	return position && position <= reader->cell_count ? text_trim(reader->cells[position - 1])
							  : none;
}

/* A spreadsheet may write 2.5 as 2,5, and 1000 as 1,000. An empty minimum is none. */
static int set_cell_rate(const struct reader *reader, json_t *object, const char *key,
			 enum column column)
{
	char *text = cell_of(reader, column), *comma = strchr(text, ',');
	bool optional = column >= IPV6;
	double mbit = 0;

	if (comma && *text != '0' && strlen(comma) == strlen(",000"))
		return error_set(reader->error, EINVAL,
				 "%s: the comma in \"%s\" could mean two things; write it without",
				 column_names[column], text);
	if (comma)
		*comma = '.';
	if ((*text || !optional) && units_parse_real(text, optional ? 0 : RATE_MIN_BPS / 1e6,
						     RATE_MAX_BPS / 1e6, &mbit, reader->error))
		return error_prefix(reader->error, EINVAL, "%s", column_names[column]);
	return json_object_set_new(object, key, rate_of_mbit(mbit)) ? error_no_memory(reader->error)
								    : 0;
}

static int add_addresses(const struct reader *reader, json_t *list, enum column column)
{
	char *rest = cell_of(reader, column), zone[IF_NAMESIZE];
	struct shape_key key;

	for (char *word; (word = strsep(&rest, ",; \t\n"));) {
		word = text_trim(word);
		if (*word && match_parse(word, &key, zone, reader->error))
			return error_prefix(reader->error, EINVAL, "%s", column_names[column]);
		if (*word && json_array_append_new(list, json_text(word)))
			return error_no_memory(reader->error);
	}
	return 0;
}

/* LibreQoS too shapes a circuit whose node it does not know. */
static json_t *parent_of(const struct reader *reader)
{
	const char *name = cell_of(reader, PARENT_NODE);
	json_t *parent = json_object_get(reader->nodes, name);

	if (!parent && *name && strcasecmp(name, "none") != 0)
		diagnostics_warn(
			reader->diagnostics,
			"line %zu: no " NETWORK_NAME
			" beside the file has the node \"%s\", so the circuit has no parent",
			reader->line, name);
	return parent ?: json_null();
}

static int add_circuit(struct reader *reader)
{
	const char *id = cell_of(reader, CIRCUIT_ID);
	struct error *error = reader->error;
	char label[LABEL_SIZE];

	if (!*id)
		return error_set(error, EINVAL, "%s: is empty", column_names[CIRCUIT_ID]);
	if (strstr(id, "E+") && isdigit((unsigned char)*id))
		return error_set(error, EINVAL,
				 "%s: a spreadsheet has rounded \"%s\"; format the column as text",
				 column_names[CIRCUIT_ID], id);
	if (json_is_string(json_object_get(reader->nodes, id)))
		return error_set(error, EINVAL,
				 "%s: a node is named \"%s\" too; rename one of them",
				 column_names[CIRCUIT_ID], id);

	json_t *addresses = json_array(), *minimum = json_object();
	json_t *entry = json_pack("{so sO so so}", "AS_ID", json_text(id), "Parent",
				  parent_of(reader), "IP-Address", addresses, "Minimum", minimum);

	snprintf(label, sizeof(label), "line %zu", reader->line);
	if (json_object_set_new(reader->entries, label, entry))
		return error_no_memory(error);
	if (add_addresses(reader, addresses, IPV4) || add_addresses(reader, addresses, IPV6) ||
	    set_cell_rate(reader, entry, "Egress", DOWNLOAD_MAX) ||
	    set_cell_rate(reader, entry, "Ingress", UPLOAD_MAX) ||
	    set_cell_rate(reader, minimum, "Egress", DOWNLOAD_MIN))
		return -EINVAL;
	return set_cell_rate(reader, minimum, "Ingress", UPLOAD_MIN);
}

static void on_cell(void *text, size_t size, void *context)
{
	struct reader *reader = context;

	if (reader->cell_count == CELLS_MAX)
		return;
	reader->cells[reader->cell_count] = strndup(text ?: "", size);
	if (reader->cells[reader->cell_count])
		reader->cell_count++;
	else
		reader->status = error_no_memory(reader->error);
}

/* A spreadsheet keeps empty rows, and may put a comment in quotes. */
static bool row_is_void(const struct reader *reader)
{
	for (size_t i = 0; i < reader->cell_count; i++) {
		const char *text = reader->cells[i] + text_span_blank(reader->cells[i]);

		if (*text)
			return i == 0 && *text == '#';
	}
	return true;
}

static void on_row(UNUSED int end, void *context)
{
	struct reader *reader = context;

	if (!reader->status && !row_is_void(reader))
		reader->status =
			reader->heading_count ? add_circuit(reader) : take_headings(reader);
	while (reader->cell_count)
		free(reader->cells[--reader->cell_count]);
}

/* Whichever the headings have most of. */
static char find_separator(const char *line, size_t length)
{
	size_t counts[UCHAR_MAX + 1] = {};
	unsigned char best = ',';

	for (size_t i = 0; i < length; i++)
		counts[(unsigned char)line[i]]++;
	for (const unsigned char *other = (const unsigned char *)";\t|"; *other; other++)
		best = counts[*other] > counts[best] ? *other : best;
	return (char)best;
}

/* Feeds a line at a time, so that an error can name it. A row is known by its first line. */
static int read_rows(struct reader *reader, const char *text)
{
	bool in_row = false;

	for (size_t line = 1; *text && !reader->status; line++) {
		size_t length = strcspn(text, "\n");
		const char *start = text;

		text += length + (text[length] == '\n');
		if (!in_row && (*start == '#' || (line == 1 && !strncasecmp(start, "sep=", 4))))
			continue;
		if (!in_row)
			reader->line = line;
		if (!in_row && !reader->heading_count)
			csv_set_delim(&reader->parser, find_separator(start, length));
		if (csv_parse(&reader->parser, start, length, on_cell, on_row, reader) != length ||
		    csv_parse(&reader->parser, "\n", 1, on_cell, on_row, reader) != 1)
			return error_no_memory(reader->error);
		in_row = reader->cell_count || reader->parser.entry_pos;
	}
	if (!reader->status && in_row)
		return error_set(reader->error, EINVAL, "a quote is not closed");
	return reader->status;
}

/* A node with no circuit below it has nothing to limit. */
static void drop_idle_nodes(const struct reader *reader)
{
	json_auto_t *used = json_object();
	const char *label;
	json_t *entry;
	void *next;

	json_object_foreach(reader->entries, label, entry) {
		const json_t *child = json_object_get(entry, "IP-Address") ? entry : NULL;

		for (const char *name;
		     (name = json_string_value(json_object_get(child, "Parent")));) {
			char above[LABEL_SIZE];

			snprintf(above, sizeof(above), "node %s", name);
			child = json_object_get(used, above)
					? NULL
					: json_object_get(reader->entries, above);
			json_object_set_nocheck(used, above, json_true());
		}
	}
	json_object_foreach_safe(reader->entries, next, label, entry)
	{
		if (!json_object_get(entry, "IP-Address") && !json_object_get(used, label))
			json_object_del(reader->entries, label);
	}
}

/* Names and comments may be in any code page: nothing reads them. */
json_t *libreqos_read(const char *path, struct diagnostics *diagnostics, struct error *error)
{
	CLEANUP(free) char *text = text_read_file_leniently(path, PEERS_FILE_MAX_BYTES, error);
	json_auto_t *entries = json_object();
	json_auto_t *nodes = json_object();
	struct reader reader = { entries, nodes, diagnostics, error, .line = 1 };

	if (!text || read_network(&reader, path))
		return NULL;
	csv_init(&reader.parser, 0);

	int status = read_rows(&reader, text);

	reader.status = -ECANCELED;
	on_row(0, &reader);
	csv_free(&reader.parser);
	if (!status && !reader.heading_count)
		status = error_set(error, EINVAL, "expected the headings, such as \"%s\"",
				   column_names[CIRCUIT_ID]);
	if (status) {
		error_prefix(error, EINVAL, "%s: line %zu", path, reader.line);
		return NULL;
	}
	drop_idle_nodes(&reader);
	return json_incref(entries);
}
