/* SPDX-License-Identifier: BSD-2-Clause */
/* What the suite adds to netfilter. */
#pragma once

/* lbd's own table in nftables, which is no part of the firewall. */
#define FIREWALL_LBD_TABLE "vnfkit_lbd"
