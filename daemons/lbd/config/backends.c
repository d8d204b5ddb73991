// SPDX-License-Identifier: BSD-2-Clause
#include "config/backends.h"

#include "config/listens.h"
#include "common/array.h"
#include "common/config/units.h"
#include "common/text.h"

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

static int parse_backend(const struct conf_value *value, void *field, struct error *error)
{
	struct service_config *service = field;
	char *rest = value->text;

	if (service->backend_count == LB_SERVICE_BACKENDS_MAX)
		return error_set(error, E2BIG, "more than the limit of %d in one service",
				 LB_SERVICE_BACKENDS_MAX);

	struct backend_config *backend =
		array_append(&service->backends, &service->backend_count, sizeof(*backend));

	if (!backend)
		return error_no_memory(error);
	backend->weight = 1;
	backend->line = value->line;
	if (endpoint_parse(text_cut_word(&rest), true, &backend->named, error) < 0 ||
	    keys_check_unicast(&backend->named.address, error) < 0)
		return -EINVAL;
	return parse_options(rest, backend, error);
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
		       uint16_t only_port, struct error *error)
{
	if (!backends_may_be_of(service, address_family(&backend->named.address)))
		return error_set(
			error, EINVAL,
			"must be of the same IP version as every address of listen, unless forward = fullnat");
	if (service->forward == LB_FORWARD_DSR && backend->named.port != only_port)
		return only_port
			       ? error_set(error, EINVAL,
					   "must, with forward = dsr, have the same port as %s",
					   endpoint_text(&service->listen).text)
			       : error_set(
					 error, EINVAL,
					 "must, with forward = dsr and several ports, have no port");
	if (backend->quic_id_bytes && service->schedule_by != LB_UNIT_QUIC)
		return error_set(error, EINVAL, "has a quic_id, which needs schedule_by = quic");
	return 0;
}

static int check_pair(const struct backend_config *earlier, const struct backend_config *backend,
		      struct error *error)
{
	if (endpoint_equal(&earlier->named, &backend->named))
		return error_set(error, EINVAL, "is on line %d already; raise its weight instead",
				 earlier->line);
	if (!earlier->quic_id_bytes || !backend->quic_id_bytes)
		return 0;
	if (earlier->quic_id_bytes != backend->quic_id_bytes)
		return error_set(error, EINVAL,
				 "must have a quic_id of the same length as the one on line %d",
				 earlier->line);
	if (memcmp(earlier->quic_id, backend->quic_id, backend->quic_id_bytes) == 0)
		return error_set(error, EINVAL, "has the same quic_id as the one on line %d",
				 earlier->line);
	return 0;
}

int backends_finish(struct service_config *service, struct error *error)
{
	uint16_t only_port = listens_only_port(service);

	ARRAY_FOREACH(backend, service->backends, service->backend_count) {
		backend->named.port = backend->named.port ?: only_port;
		backend->endpoint = backend->previous = backend->named;

		int result = check_alone(service, backend, only_port, error);

		for (const struct backend_config *earlier = service->backends;
		     earlier < backend && !result; earlier++)
			result = check_pair(earlier, backend, error);
		if (result < 0) {
			struct error cause = *error;

			return error_set(error, EINVAL, "%s:%d: backend: %s %s", service->path,
					 backend->line, backend_text(&backend->named).text,
					 cause.text);
		}
	}
	return 0;
}
