// SPDX-License-Identifier: BSD-2-Clause
#include "config/listens.h"

#include "common/array.h"
#include "common/config/units.h"
#include "common/text.h"

struct listen_text listen_text(const struct listen_config *listen)
{
	struct endpoint first = { listen->address, listen->first_port };
	struct listen_text out = {};

	if (address_is_any(&listen->address))
		text_append(out.text, sizeof(out.text), "*:%u", listen->first_port);
	else
		text_append(out.text, sizeof(out.text), "%s", endpoint_text(&first).text);
	if (listen->last_port != listen->first_port)
		text_append(out.text, sizeof(out.text), "-%u", listen->last_port);
	return out;
}

uint16_t listens_only_port(const struct service_config *service)
{
	ARRAY_FOREACH(listen, service->listens, service->listen_count) {
		if (listen->first_port != service->listen.port ||
		    listen->last_port != service->listen.port)
			return 0;
	}
	return service->listen.port;
}

bool listens_everywhere(const struct service_config *service)
{
	ARRAY_FOREACH(listen, service->listens, service->listen_count) {
		if (address_is_any(&listen->address))
			return true;
	}
	return false;
}

bool listens_on_family(const struct service_config *service, int family)
{
	ARRAY_FOREACH(listen, service->listens, service->listen_count) {
		if (address_is_any(&listen->address) || address_family(&listen->address) == family)
			return true;
	}
	return false;
}

/* Blanks separate items, but not in "10.9.9.9 : 30000 - 40000". */
static void join_parts(char *text)
{
	char *out = text;

	for (const char *in = text; *in;) {
		size_t blank = text_span_blank(in);

		if (blank && (strchr("]:-", in[blank]) || (out > text && strchr("[:-", out[-1]))))
			in += blank;
		else
			*out++ = *in++;
	}
	*out = '\0';
}

static int parse_first(const char *item, struct endpoint *first, struct error *error)
{
	uint64_t port;

	if (strncmp(item, "*:", 2) == 0) {
		if (units_parse_uint(item + 2, 1, UINT16_MAX, &port, error) < 0)
			return error_prefix(error, EINVAL, "the port of \"%.100s\"", item);
		*first = (struct endpoint){ .port = port };
		return 0;
	}
	if (!item[strspn(item, ":0123456789")] && !strchr(item + !!*item, ':'))
		return error_set(
			error, EINVAL,
			"\"%.100s\" has no address; give each port one, or * for all of this host's, as in *:80, *:443",
			item);
	if (endpoint_parse(item, false, first, error) < 0)
		return -EINVAL;
	if (address_is_any(&first->address))
		return error_set(
			error, EINVAL,
			"%s stands for any address: name one, or write *:%u for all of this host's",
			address_text(&first->address).text, first->port);
	return keys_check_unicast(&first->address, error);
}

static int parse_item(char *item, struct listen_config *listen, struct error *error)
{
	char *last_text = strrchr(item, ':') ?: item;
	struct endpoint first;

	if (last_text != item || *item == ':')
		strsep(&last_text, "-");
	else
		last_text = NULL;
	if (parse_first(item, &first, error) < 0)
		return -EINVAL;

	uint64_t last = first.port;

	if (last_text && units_parse_uint(last_text, first.port, UINT16_MAX, &last, error) < 0)
		return error_prefix(error, EINVAL, "the last port of the range from %.100s", item);
	*listen = (struct listen_config){ first.address, first.port, last };
	return 0;
}

static int parse_listen(const struct conf_value *value, void *field, struct error *error)
{
	struct service_config *service = field;
	size_t count_before = service->listen_count;
	char *list = value->text;

	join_parts(list);
	for (char *item; (item = conf_next_item(&list));) {
		if (service->listen_count == LB_RANGES_MAX)
			return error_set(error, E2BIG, "more than the limit of %d", LB_RANGES_MAX);

		struct listen_config *listen =
			array_append(&service->listens, &service->listen_count, sizeof(*listen));

		if (!listen)
			return error_no_memory(error);
		if (parse_item(item, listen, error) < 0)
			return -EINVAL;
	}
	if (service->listen_count == count_before)
		return error_set(error, EINVAL, "no address");
	service->listen =
		(struct endpoint){ service->listens[0].address, service->listens[0].first_port };
	return 0;
}

static int parse_protocol(const struct conf_value *value, void *field, struct error *error)
{
	static const char *const names[] = { "tcp", "udp", NULL };
	struct service_config *service = field;
	char *list = value->text;

	service->tcp = service->udp = false;
	for (char *item; (item = conf_next_item(&list));) {
		int index = units_parse_keyword(item, names, error);

		if (index < 0) {
			text_append(error->text, sizeof(error->text), "; for both, write tcp, udp");
			return index;
		}
		*(index ? &service->udp : &service->tcp) = true;
	}
	service->protocol = service->tcp ? IPPROTO_TCP : IPPROTO_UDP;
	return service->tcp || service->udp ? 0 : error_set(error, EINVAL, "no protocol");
}

const struct conf_key listen_keys[] = {
	{ "listen", parse_listen, .required = true, .repeats = true },
	{ .name = "protocol", .parse = parse_protocol },
	{},
};

/* An item of `listen`, for one protocol. */
struct range {
	const struct service_config *service;
	const struct listen_config *listen;
	bool udp;
};

static int compare_ranges(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return memcmp(&a->listen->address, &b->listen->address, sizeof(struct address))
		       ?: a->udp - b->udp ?: a->listen->first_port - b->listen->first_port
					  ?: (int)(a->service - b->service);
}

static int refuse_overlap(const struct range *a, const struct range *b, struct error *error)
{
	const struct range *earlier = a->service <= b->service ? a : b,
			   *later = earlier == a ? b : a;
	const struct service_config *service = later->service;
	const char *protocol = a->udp ? "udp" : "tcp";

	if (earlier->service == service)
		error_format(error, "listen: %s and %s overlap", listen_text(a->listen).text,
			     listen_text(b->listen).text);
	else
		error_format(error, "[service %s] on %s already listens on %s %s",
			     earlier->service->name, keys_place(earlier->service, service).text,
			     protocol, listen_text(earlier->listen).text);
	return keys_blame(service, error);
}

static size_t list_ranges(const struct config *config, struct range *ranges)
{
	size_t count = 0;

	ARRAY_FOREACH(service, config->services, config->service_count) {
		ARRAY_FOREACH(listen, service->listens, service->listen_count) {
			if (service->tcp)
				ranges[count++] = (struct range){ service, listen, false };
			if (service->udp)
				ranges[count++] = (struct range){ service, listen, true };
		}
	}
	return count;
}

_Static_assert(LB_RANGES_MAX <= LB_ADDRESSES_MAX, "the limit on ranges bounds the addresses");

int listens_check_all(const struct config *config, struct error *error)
{
	size_t count = 0;

	ARRAY_FOREACH(service, config->services, config->service_count) {
		count += service->listen_count * (service->tcp + service->udp);
		if (count > LB_RANGES_MAX) {
			error_format(
				error,
				"more than the limit of %d items of listen in all services, counting each protocol",
				LB_RANGES_MAX);
			return keys_blame(service, error);
		}
	}

	CLEANUP(free) struct range *ranges = error_calloc((count + 1) * sizeof(*ranges), error);

	if (!ranges)
		return -ENOMEM;
	qsort(ranges, list_ranges(config, ranges), sizeof(*ranges), compare_ranges);
	for (size_t i = 1; i < count; i++) {
		const struct range *a = &ranges[i - 1], *b = &ranges[i];

		if (address_equal(&a->listen->address, &b->listen->address) && a->udp == b->udp &&
		    b->listen->first_port <= a->listen->last_port)
			return refuse_overlap(a, b, error);
	}
	return 0;
}
