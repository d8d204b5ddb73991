/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether netfilter may drop what this network namespace forwards. Changes nothing. */
#pragma once

#include <stdbool.h>

#define FIREWALL_PLACE_SIZE 96
/* lbd's own table in nftables, which is no part of the firewall. */
#define FIREWALL_LBD_TABLE "vnfkit_lbd"

/*
 * Names the likeliest place to filter or translate forwarded packets, such as "chain inet filter
 * forward". False if there is none, or without CAP_NET_ADMIN.
 */
bool firewall_filters_forwarding(char place[FIREWALL_PLACE_SIZE]);
