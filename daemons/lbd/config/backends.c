// SPDX-License-Identifier: BSD-2-Clause
#include "config/backends.h"

#include "config/listens.h"
#include "common/array.h"
#include "common/config/units.h"
#include "common/text.h"

#define LABEL_BYTES_MAX 63
#define DIGITS "0123456789"
#define LABEL_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_"
#define SRV_PREFIX "srv:"

enum option {
	WEIGHT,
	MAX_FLOWS,
	CHECK_PORT,
	QUIC_ID,
	BACKUP,
	OPTION_COUNT
};

static const char *const option_names[] = { "weight",  "max_flows", "check_port",
					    "quic_id", "backup",    NULL };

struct backend_config *backend_list_add(struct backend_list *list,
					const struct backend_config *backend)
{
	CLEANUP(free) char *host = backend->host ? strdup(backend->host) : NULL;
	struct backend_config *copy =
		host || !backend->host ? array_append(&list->items, &list->count, sizeof(*copy))
				       : NULL;

	if (copy) {
		*copy = *backend;
		copy->host = TAKE(host);
	}
	return copy;
}

void backend_clear(struct backend_config *backend)
{
	free(TAKE(backend->host));
}

void backend_list_clear(struct backend_list *list)
{
	ARRAY_FOREACH(backend, list->items, list->count)
		backend_clear(backend);
	free(list->items);
	*list = (struct backend_list){};
}

static int parse_quic_id(const char *text, struct backend_config *backend, struct error *error)
{
	const char *digits = text + (strncasecmp(text, "0x", 2) == 0 ? 2 : 0);
	size_t length = strspn(digits, "0123456789abcdefABCDEF");

	if (digits[length] || !length || length % 2 || length / 2 > LB_QUIC_ID_BYTES_MAX)
		return error_set(error, EINVAL,
				 "\"%.100s\" is not 1 to %d bytes in hexadecimal, such as 0a01",
				 text, LB_QUIC_ID_BYTES_MAX);
	backend->quic_id_bytes = length / 2;
	for (size_t i = 0; i < backend->quic_id_bytes; i++)
		backend->quic_id[i] =
			strtoul((char[]){ digits[2 * i], digits[2 * i + 1], 0 }, NULL, 16);
	return 0;
}

static int parse_option(enum option option, char **text, struct backend_config *backend,
			struct error *error)
{
	const char *value = option == BACKUP ? "" : text_cut_word(text);
	uint64_t number = 0;
	int result = 0;

	switch (option) {
	case WEIGHT:
		result = units_parse_uint(value, 0, CONFIG_WEIGHT_MAX, &number, error);
		backend->weight = number;
		backend->weighted = true;
		break;
	case MAX_FLOWS:
		result = units_parse_uint(value, 1, CONFIG_FLOWS_MAX, &number, error);
		backend->max_flows = number;
		break;
	case CHECK_PORT:
		result = units_parse_uint(value, 1, UINT16_MAX, &number, error);
		backend->check_port = number;
		break;
	case QUIC_ID:
		result = parse_quic_id(value, backend, error);
		break;
	default:
		backend->backup = true;
		backend->backup_rank = BACKUP_RANK_LAST;
	}
	return result < 0 ? error_prefix(error, EINVAL, "%s", option_names[option]) : 0;
}

/* "weight=2", "weight = 2" and "weight 2" are all one. */
static int parse_options(char *text, struct backend_config *backend, struct error *error)
{
	bool seen[OPTION_COUNT] = {};

	for (char *equals = text; (equals = strchr(equals, '='));)
		*equals = ' ';
	for (char *word; *(word = text_cut_word(&text));) {
		int option = units_parse_keyword(word, option_names, error);

		if (option < 0)
			return error_set(
				error, EINVAL,
				"unexpected \"%.100s\"; after the address come weight=N, max_flows=N, check_port=PORT, quic_id=HEX and backup, and each backend has a line of its own",
				word);
		if (seen[option] && option != BACKUP)
			return error_set(error, EINVAL, "%s is given twice", option_names[option]);
		seen[option] = true;
		if (parse_option(option, &text, backend, error) < 0)
			return -EINVAL;
	}
	return 0;
}

bool backend_is_host_name(const char *name)
{
	const char *at = name;

	do {
		size_t length = strspn(at, LABEL_CHARACTERS);

		at += length;
		if (!length || length > LABEL_BYTES_MAX || at - name > HOST_NAME_BYTES_MAX)
			return false;
	} while (*at == '.' && *++at);
	return !*at;
}

/* A mistyped address, such as 10.2.0.256 or 10.2.0.1l, must not pass for a name. */
static bool is_meant_as_address(const char *word)
{
	size_t length = strcspn(word, ":"), dots = 0, last_label = 0;

	if (*word == '[' || strchr(word, ':') != strrchr(word, ':'))
		return true;
	length -= length && word[length - 1] == '.';
	for (size_t i = 0; i < length; i++) {
		dots += word[i] == '.';
		last_label = word[i] == '.' ? i + 1 : last_label;
	}
	return strspn(word + last_label, DIGITS) >= length - last_label ||
	       (dots >= 2 && strspn(word, DIGITS ".") >= last_label);
}

static int parse_name(char *word, struct backend_config *backend, struct error *error)
{
	char *port_text = word;
	uint64_t port = 0;

	strsep(&port_text, ":");
	if (!backend_is_host_name(word))
		return error_set(
			error, EINVAL,
			"\"%.100s\" is not an address, nor a host name: up to %d ASCII letters, digits, - and _, with a dot after at most %d",
			word, HOST_NAME_BYTES_MAX, LABEL_BYTES_MAX);
	if (port_text && backend->kind == BACKEND_SRV)
		return error_set(error, EINVAL, "srv:%s takes no port: its records give them",
				 word);
	if (port_text && units_parse_uint(port_text, 1, UINT16_MAX, &port, error) < 0)
		return error_prefix(error, EINVAL, "the port of \"%.100s\"", word);
	if (*word == '_' && backend->kind == BACKEND_HOST)
		return error_set(error, EINVAL,
				 "\"%.100s\" names SRV records: write srv: before it", word);
	if (strcmp(text_lower(word), "localhost") == 0)
		return keys_check_unicast(&(struct address){ .bytes = { [15] = 1 } }, error);
	backend->named.port = port;
	backend->host = strdup(word);
	return backend->host ? 0 : error_no_memory(error);
}

static int parse_target(char **text, struct backend_config *backend, struct error *error)
{
	char *word = text_cut_word(text);

	if (strstr(word, "://"))
		return error_set(error, EINVAL, "\"%.100s\" is a URL: write HOST:PORT alone", word);
	if (strncasecmp(word, SRV_PREFIX, strlen(SRV_PREFIX)) == 0) {
		char *name = word + strlen(SRV_PREFIX);

		/* "srv:80" is a host and its port. */
		if (!*name || name[strspn(name, DIGITS)]) {
			backend->kind = BACKEND_SRV;
			return parse_name(*name ? name : text_cut_word(text), backend, error);
		}
	}
	if (is_meant_as_address(word))
		return endpoint_parse(word, true, &backend->named, error)
			       ?: keys_check_unicast(&backend->named.address, error);
	backend->kind = BACKEND_HOST;
	return parse_name(word, backend, error);
}

int backend_parse(char *text, struct backend_config *backend, struct error *error)
{
	*backend = (struct backend_config){ .weight = 1 };
	return parse_target(&text, backend, error) ?: parse_options(text, backend, error);
}

struct line_text backend_name(const struct backend_config *backend)
{
	struct line_text out = {};

	text_append(out.text, sizeof(out.text), "%s%s",
		    backend->kind == BACKEND_SRV ? SRV_PREFIX : "",
		    backend->kind == BACKEND_ADDRESS ? backend_text(&backend->named).text
						     : backend->host);
	if (backend->kind == BACKEND_HOST && backend->named.port)
		text_append(out.text, sizeof(out.text), ":%u", backend->named.port);
	return out;
}

struct line_text backend_line(const struct backend_config *backend)
{
	struct line_text out = backend_name(backend);

	if (backend->weight != 1 || (backend->weighted && backend->kind == BACKEND_SRV))
		text_append(out.text, sizeof(out.text), " weight=%u", backend->weight);
	if (backend->max_flows)
		text_append(out.text, sizeof(out.text), " max_flows=%u", backend->max_flows);
	if (backend->check_port)
		text_append(out.text, sizeof(out.text), " check_port=%u", backend->check_port);
	for (size_t i = 0; i < backend->quic_id_bytes; i++)
		text_append(out.text, sizeof(out.text), "%s%02x",
			    i ? "" : " quic_id=", backend->quic_id[i]);
	if (backend->backup)
		text_append(out.text, sizeof(out.text), " backup");
	return out;
}

static int parse_backend(const struct conf_value *value, void *field, struct error *error)
{
	struct service_config *service = field;

	if (service->line_count == LB_SERVICE_BACKENDS_MAX)
		return error_set(error, E2BIG, "more than the limit of %d in one service",
				 LB_SERVICE_BACKENDS_MAX);

	struct backend_config *line =
		array_append(&service->lines, &service->line_count, sizeof(*line));

	if (!line)
		return error_no_memory(error);
	if (backend_parse(value->text, line, error) < 0)
		return -EINVAL;
	line->line = value->line;
	return 0;
}

const struct conf_key backend_keys[] = {
	{ "backend", parse_backend, .repeats = true },
	{},
};

bool backends_may_be_of(const struct service_config *service, int family)
{
	return service->forward == LB_FORWARD_FULLNAT || listens_everywhere(service) ||
	       !listens_on_family(service, family == AF_INET ? AF_INET6 : AF_INET);
}

static int check_alone(const struct service_config *service, const struct backend_config *backend,
		       struct error *error)
{
	uint16_t only_port = listens_only_port(service);
	bool dsr = service->forward == LB_FORWARD_DSR;

	if (backend->kind == BACKEND_ADDRESS &&
	    !backends_may_be_of(service, address_family(&backend->named.address)))
		return error_set(
			error, EINVAL,
			"must be of the same IP version as every address of listen, unless forward = fullnat");
	if (dsr && !only_port && (backend->named.port || backend->kind == BACKEND_SRV))
		return error_set(error, EINVAL,
				 "must, with forward = dsr and several ports, have no port");
	if (dsr && backend->kind != BACKEND_SRV && backend->named.port != only_port)
		return error_set(error, EINVAL,
				 "must, with forward = dsr, have the same port as %s",
				 endpoint_text(&service->listen).text);
	if (backend->quic_id_bytes && service->schedule_by != LB_UNIT_QUIC)
		return error_set(error, EINVAL, "has a quic_id, which needs schedule_by = quic");
	if (backend->quic_id_bytes && backend->kind != BACKEND_ADDRESS)
		return error_set(error, EINVAL,
				 "may stand for several servers, so it cannot have a quic_id");
	return 0;
}

static bool is_same_target(const struct backend_config *a, const struct backend_config *b)
{
	return a->kind == b->kind && endpoint_equal(&a->named, &b->named) &&
	       (a->kind == BACKEND_ADDRESS || strcmp(a->host, b->host) == 0);
}

static int check_pair(const struct backend_config *other, const struct backend_config *backend,
		      struct error *error)
{
	if (is_same_target(other, backend))
		return backend->line
			       ? error_set(error, EINVAL,
					   "is on line %d already; raise its weight instead",
					   other->line)
			       : error_set(error, EINVAL,
					   "is there already; \"lbd weight\" changes its weight");
	if (!other->quic_id_bytes || !backend->quic_id_bytes)
		return 0;
	if (other->quic_id_bytes != backend->quic_id_bytes)
		return error_set(error, EINVAL, "must have a quic_id of the same length as %s",
				 backend_name(other).text);
	if (memcmp(other->quic_id, backend->quic_id, backend->quic_id_bytes) == 0)
		return error_set(error, EINVAL, "has the same quic_id as %s",
				 backend_name(other).text);
	return 0;
}

int backend_fit(const struct service_config *service, struct backend_config *backend,
		const struct backend_list *others, struct error *error)
{
	struct error cause;

	if (!backend->named.port && backend->kind != BACKEND_SRV)
		backend->named.port = listens_only_port(service);
	backend->endpoint = backend->previous = backend->named;

	int result = check_alone(service, backend, &cause);

	for (size_t i = 0; i < others->count && !result; i++)
		result = check_pair(&others->items[i], backend, &cause);
	return result ? error_set(error, EINVAL, "%s %s", backend_name(backend).text, cause.text)
		      : 0;
}

int backends_finish(struct service_config *service, struct error *error)
{
	CLEAR(backend_list_clear) struct backend_list addresses = {};

	for (size_t i = 0; i < service->line_count; i++) {
		struct backend_config *line = &service->lines[i];

		if (backend_fit(service, line, &(struct backend_list){ service->lines, i }, error) <
		    0)
			return error_prefix(error, EINVAL, "%s:%d: backend", service->path,
					    line->line);
		if (line->kind == BACKEND_ADDRESS && !backend_list_add(&addresses, line))
			return error_no_memory(error);
	}
	service->backends = TAKE(addresses.items);
	service->backend_count = addresses.count;
	return 0;
}
