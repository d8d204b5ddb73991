/* SPDX-License-Identifier: BSD-2-Clause */
/* Tun and tap devices that last as long as their descriptor. */
#pragma once

struct tun {
	const char *name; /* may hold a %d */
	int flags;	  /* TUNSETIFF's */
	int mtu;	  /* or 0 for the default */
	int fd;		  /* non-blocking; set it to -1 at first, and close it at the end */
	int ifindex;
};

/*
 * Makes the device if it is not there, and brings it up without ARP if it is down. Returns 1 if it
 * had to, or a negative errno. A device that is made anew has the descriptor of the old one, so
 * processes that share that go on using it.
 */
int tun_ensure(struct tun *tun);
