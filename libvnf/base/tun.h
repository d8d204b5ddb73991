/* SPDX-License-Identifier: BSD-2-Clause */
/* Tun and tap devices that last as long as their descriptor. */
#pragma once

/*
 * Makes a device and brings it up without ARP. `name` may hold a %d, `flags` are TUNSETIFF's, and
 * an `mtu` of 0 keeps the default. Returns a non-blocking descriptor, or a negative errno.
 */
int tun_open(const char *name, int flags, int mtu, int *ifindex);
