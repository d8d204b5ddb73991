/* SPDX-License-Identifier: BSD-2-Clause */
/* The socket for sync messages. It hears only the multicast that arrives by one interface. */
#pragma once

#include "common/net/address.h"

struct sync_link {
	int fd; /* or -1 */
	unsigned int ifindex;
	size_t message_bytes; /* that fit the interface */
};

int sync_link_open(struct sync_link *link, const char *interface, struct error *error);
void sync_link_close(struct sync_link *link);

/* Each returns a size, or a negative errno. Neither waits. */
ssize_t sync_link_send(const struct sync_link *link, const void *message, size_t bytes);
ssize_t sync_link_receive(const struct sync_link *link, void *message, size_t room,
			  struct address *sender);
