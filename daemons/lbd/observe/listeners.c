// SPDX-License-Identifier: BSD-2-Clause
#include "observe/listeners.h"

#include "common/array.h"

#include <string.h>

static int compare_addresses(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct address));
}

int listener_compare(const void *left, const void *right)
{
	const struct listener *a = left, *b = right;

	return compare_addresses(&a->address, &b->address)
		       ?: a->protocol - b->protocol ?: a->first_port - b->first_port;
}

bool listener_has_port(const struct listener *listener, uint16_t port)
{
	return !port || (port >= listener->first_port && port <= listener->last_port);
}

struct listener listener_at_backend(const struct listener *listener, const struct endpoint *backend)
{
	return (struct listener){ backend->address, backend->port ?: listener->first_port,
				  backend->port ?: listener->last_port,
				  .protocol = listener->protocol };
}

bool listeners_have_wildcard(const struct config *config)
{
	ARRAY_FOREACH(service, config->services, config->service_count) {
		if (listens_everywhere(service))
			return true;
	}
	return false;
}

size_t listeners_merge(struct listener *listeners, size_t count)
{
	size_t kept = 0;

	if (count)
		qsort(listeners, count, sizeof(*listeners), listener_compare);
	ARRAY_FOREACH(next, listeners, count) {
		struct listener *last = kept ? &listeners[kept - 1] : NULL;

		if (last && address_equal(&last->address, &next->address) &&
		    last->protocol == next->protocol && next->first_port <= last->last_port)
			last->last_port = MAX(last->last_port, next->last_port);
		else
			listeners[kept++] = *next;
	}
	return kept;
}

int listeners_append(struct listener **listeners, size_t *count, struct listener listener)
{
	struct listener *added = array_append(listeners, count, sizeof(listener));

	if (!added)
		return -ENOMEM;
	*added = listener;
	return 0;
}

/* The first of the named ones that is not wholly before the listener. */
static size_t first_rival(const struct wildcard *wildcard, const struct listener *listener)
{
	size_t low = 0, high = wildcard->named_count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		struct listener end = wildcard->named[middle];

		end.first_port = end.last_port;
		if (listener_compare(&end, listener) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Appends the parts of `rest` that nothing names. */
static int append_unnamed(struct listener **listeners, size_t *count, struct listener rest,
			  const struct wildcard *wildcard)
{
	for (size_t i = first_rival(wildcard, &rest); i < wildcard->named_count; i++) {
		const struct listener *rival = &wildcard->named[i];
		struct listener before = rest;

		if (!address_equal(&rival->address, &rest.address) ||
		    rival->protocol != rest.protocol || rival->first_port > rest.last_port)
			break;
		before.last_port = rival->first_port - 1;
		if (rival->first_port > rest.first_port &&
		    listeners_append(listeners, count, before) < 0)
			return -ENOMEM;
		if (rival->last_port >= rest.last_port)
			return 0;
		rest.first_port = rival->last_port + 1;
	}
	return listeners_append(listeners, count, rest);
}

static int expand_listen(const struct listen_config *listen, uint8_t protocol,
			 const struct wildcard *wildcard, struct listener **listeners,
			 size_t *count)
{
	struct listener listener = { listen->address, listen->first_port, listen->last_port,
				     protocol, .wildcard = address_is_any(&listen->address) };

	if (!listener.wildcard)
		return listeners_append(listeners, count, listener);
	ARRAY_FOREACH(address, wildcard->addresses, wildcard->address_count) {
		listener.address = *address;
		if (append_unnamed(listeners, count, listener, wildcard) < 0)
			return -ENOMEM;
	}
	return 0;
}

int listeners_expand(const struct service_config *service, const struct wildcard *wildcard,
		     struct listener **listeners, size_t *count)
{
	ARRAY_FOREACH(listen, service->listens, service->listen_count) {
		if ((service->tcp &&
		     expand_listen(listen, IPPROTO_TCP, wildcard, listeners, count) < 0) ||
		    (service->udp &&
		     expand_listen(listen, IPPROTO_UDP, wildcard, listeners, count) < 0))
			return -ENOMEM;
	}
	return 0;
}

/* Two links may have the same. */
static void drop_repeats(struct wildcard *wildcard)
{
	struct address *addresses = wildcard->addresses;
	size_t kept = 0;

	if (wildcard->address_count)
		qsort(addresses, wildcard->address_count, sizeof(*addresses), compare_addresses);
	ARRAY_FOREACH(address, addresses, wildcard->address_count) {
		if (!kept || !address_equal(address, &addresses[kept - 1]))
			addresses[kept++] = *address;
	}
	wildcard->address_count = kept;
}

int wildcard_finish(struct wildcard *wildcard, const struct config *config)
{
	drop_repeats(wildcard);
	ARRAY_FOREACH(service, config->services, config->service_count) {
		if (listeners_expand(service, &(struct wildcard){}, &wildcard->named,
				     &wildcard->named_count) < 0)
			return -ENOMEM;
	}
	wildcard->named_count = listeners_merge(wildcard->named, wildcard->named_count);
	return 0;
}

void wildcard_clear(struct wildcard *wildcard)
{
	free(wildcard->addresses);
	free(wildcard->named);
}
