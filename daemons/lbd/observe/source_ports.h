/* SPDX-License-Identifier: BSD-2-Clause */
/* The ports that full NAT may send from: neither the host's own, nor those of a service. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#define PORT_COUNT (UINT16_MAX + 1)

struct port_range {
	uint32_t first, count;
};

/* A bit for each port, for setbit() and isset(). */
struct port_set {
	uint8_t bits[PORT_COUNT / CHAR_BIT];
};

void port_set_add(struct port_set *set, uint32_t first, uint32_t last);

/* Those from which the host's own connections come. */
struct port_range source_ports_of_host(void);

/*
 * The range outside `ephemeral` that has the most ports that are not `avoided`. At least a quarter
 * of it is usable, so a few random tries find such a port. If there is no such range, it empties
 * `avoided`. If the host leaves too few, the range overlaps `ephemeral`, and `shared` is set.
 */
struct port_range source_ports_choose(struct port_range ephemeral, struct port_set *avoided,
				      bool *shared);
