/* SPDX-License-Identifier: BSD-2-Clause */
/* Tun and tap devices that last as long as their descriptor. */
#ifndef VNF_TUN_H
#define VNF_TUN_H

#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

struct vnf_tun {
	const char *name; /* may hold a %d */
	int flags;	  /* of TUNSETIFF, such as IFF_TAP | IFF_NO_PI */
	int mtu;	  /* or 0 for the default */
	int fd;		  /* non-blocking; set it to -1 at first, and close it at the end */
	int ifindex;	  /* set it to 0 at first */
};

/*
 * Makes the device if it is not there, and brings it up without ARP if it is down. Returns 1 if it
 * had to, or a negative errno. A device that is made anew has the descriptor of the old one, so
 * processes that share that go on using it. Needs /dev/net/tun and CAP_NET_ADMIN.
 */
VNF_API int vnf_tun_ensure(struct vnf_tun *tun);

#ifdef __cplusplus
}
#endif

#endif
