// SPDX-License-Identifier: BSD-2-Clause
#include "config/values.h"

#include "common/array.h"
#include "common/net/link.h"
#include "common/text.h"
#include "common/config/units.h"

#include <string.h>

#define SECRET_FILE_MAX_BYTES 4096

int value_interfaces(const struct conf_value *value, void *field, struct error *error)
{
	struct config *config = field;
	char *list = value->text;

	for (char *name; (name = conf_next_item(&list));) {
		if (link_check_name(name, error))
			return -EINVAL;
		if (config->interface_count == CONFIG_INTERFACES_MAX)
			return error_set(error, E2BIG, "more than the limit of %d",
					 CONFIG_INTERFACES_MAX);
		snprintf(config->interfaces[config->interface_count++], IF_NAMESIZE, "%s", name);
	}
	return 0;
}

static int check_unicast(const struct address *address, struct error *error)
{
	const char *text = NULL;

	if (address_is_loopback(address))
		text = "is a loopback address, which traffic from the network cannot reach: use an address of one of this host's interfaces, and have the server listen there";
	else if (address_is_any(address))
		text = "stands for any address: name one";
	else if (address_is_multicast(address))
		text = "is a multicast or broadcast address: use a unicast one";
	else if (address_is_link_local(address))
		text = "is link-local: use a global or unique local address";
	return text ? error_set(error, EINVAL, "%s %s", address_text(address).text, text) : 0;
}

int value_listen(const struct conf_value *value, void *field, struct error *error)
{
	struct endpoint *endpoint = field;

	return endpoint_parse(value->text, false, endpoint, error)
		       ?: check_unicast(&endpoint->address, error);
}

int value_protocol(const struct conf_value *value, void *field, struct error *error)
{
	static const char *const names[] = { "tcp", "udp", NULL };
	int index = units_parse_keyword(value->text, names, error);

	*(uint8_t *)field = index == 1 ? IPPROTO_UDP : IPPROTO_TCP;
	return MIN(index, 0);
}

/* "weight=2", "weight = 2" and "weight 2" are all one. */
static int parse_backend_options(char *text, struct backend_config *backend, struct error *error)
{
	bool weighted = false;

	for (char *equals; (equals = strchr(text, '='));)
		*equals = ' ';
	for (char *word; *(word = text_cut_word(&text));) {
		uint64_t weight;

		if (strcasecmp(word, "backup") == 0) {
			backend->backup = true;
			continue;
		}
		if (strcasecmp(word, "weight") != 0 || weighted)
			return error_set(
				error, EINVAL,
				"unexpected \"%.100s\"; after the address come weight=N and backup, and each backend has a line of its own",
				word);
		if (units_parse_uint(text_cut_word(&text), 0, CONFIG_WEIGHT_MAX, &weight, error) <
		    0)
			return error_prefix(error, EINVAL, "weight");
		backend->weight = weight;
		weighted = true;
	}
	return 0;
}

int value_backend(const struct conf_value *value, void *field, struct error *error)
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
	if (endpoint_parse(text_cut_word(&rest), true, &backend->endpoint, error) < 0 ||
	    check_unicast(&backend->endpoint.address, error) < 0)
		return -EINVAL;
	return parse_backend_options(rest, backend, error);
}

static int parse_rules(const struct conf_value *value, struct service_config *service, bool allow,
		       struct error *error)
{
	size_t count_before = service->rule_count;
	char *list = value->text;

	for (char *item; (item = conf_next_item(&list));) {
		if (service->rule_count == LB_PREFIXES_MAX)
			return error_set(error, E2BIG, "more than the limit of %d prefixes",
					 LB_PREFIXES_MAX);

		struct access_rule *rule =
			array_append(&service->rules, &service->rule_count, sizeof(*rule));

		if (!rule)
			return error_no_memory(error);
		rule->allow = allow;
		rule->line = value->line;
		if (prefix_parse(item, &rule->prefix, error) < 0)
			return -EINVAL;
	}
	return service->rule_count == count_before ? error_set(error, EINVAL, "no prefix") : 0;
}

int value_allow(const struct conf_value *value, void *field, struct error *error)
{
	return parse_rules(value, field, true, error);
}

int value_deny(const struct conf_value *value, void *field, struct error *error)
{
	return parse_rules(value, field, false, error);
}

int value_source(const struct conf_value *value, void *field, struct error *error)
{
	struct service_config *service = field;
	char *list = value->text;

	for (char *item; (item = conf_next_item(&list));) {
		if (service->source_count == LB_SOURCES_MAX)
			return error_set(error, E2BIG, "more than the limit of %d", LB_SOURCES_MAX);

		struct address *source = &service->sources[service->source_count++];

		if (address_parse(item, source, error) < 0 || check_unicast(source, error) < 0)
			return -EINVAL;
	}
	return 0;
}

int value_check(const struct conf_value *value, void *field, struct error *error)
{
	static const char *const kinds[] = {
		[HEALTH_TCP] = "tcp",
		[HEALTH_HTTP] = "http",
		[HEALTH_HTTPS] = "https",
		"none",
		NULL,
	};
	struct service_config *service = field;
	char *path = value->text;
	int kind = units_parse_keyword(text_cut_word(&path), kinds, error);

	if (kind < 0)
		return kind;
	if (*path && kind != HEALTH_HTTP && kind != HEALTH_HTTPS)
		return error_set(error, EINVAL,
				 "unexpected \"%.100s\": only http and https take a path", path);
	service->check = kind > HEALTH_HTTPS ? CHECK_NONE : CHECK_ON;
	service->health.kind = kind > HEALTH_HTTPS ? HEALTH_TCP : kind;
	if (snprintf(service->health.path, HEALTH_PATH_SIZE, "%s", path) >= HEALTH_PATH_SIZE)
		return error_set(error, EINVAL, "the path is longer than %d bytes",
				 HEALTH_PATH_SIZE - 1);
	return health_path_check(path, error) < 0 ? error_prefix(error, EINVAL, "\"%.100s\"", path)
						  : 0;
}

int value_check_status(const struct conf_value *value, void *field, struct error *error)
{
	struct service_config *service = field;
	char *last = value->text;
	uint64_t low, high;

	if (units_parse_uint(text_trim(strsep(&last, "-")), 100, 599, &low, error) < 0)
		return -EINVAL;
	high = low;
	if (last && units_parse_uint(text_trim(last), low, 599, &high, error) < 0)
		return -EINVAL;
	service->health.status_min = low;
	service->health.status_max = high;
	return 0;
}

int value_port(const struct conf_value *value, void *field, struct error *error)
{
	uint64_t port;

	if (units_parse_uint(value->text, 1, UINT16_MAX, &port, error) < 0)
		return -EINVAL;
	*(uint16_t *)field = port;
	return 0;
}

static int store_text(const char *text, char *field, size_t size, struct error *error)
{
	if (*field)
		return error_set(error, EINVAL, "given both directly and as a file");
	if ((size_t)snprintf(field, size, "%s", text) >= size)
		return error_set(error, EINVAL, "longer than %zu bytes", size - 1);
	return 0;
}

int value_text(const struct conf_value *value, void *field, struct error *error)
{
	return store_text(value->text, field, value->key->max, error);
}

int value_secret(const struct conf_value *value, void *field, struct error *error)
{
	if (strcmp(value->text, "public") != 0)
		conf_warn_if_exposed(value->path);
	return value_text(value, field, error);
}

int value_secret_file(const struct conf_value *value, void *field, struct error *error)
{
	CLEANUP(free) char *content = text_read_file(value->text, SECRET_FILE_MAX_BYTES, error);

	if (!content)
		return -EINVAL;

	/* Not text_trim(): a no-break space is part of the secret. */
	char *line = content + strspn(content, " \t\n");

	for (char *end = line + strlen(line); end > line && strchr(" \t\n", end[-1]);)
		*--end = '\0';
	conf_warn_if_exposed(value->text);
	if (!*line || strchr(line, '\n'))
		return error_set(error, EINVAL, "%s must hold one line", value->text);
	return store_text(line, field, value->key->max, error);
}
