/* SPDX-License-Identifier: BSD-2-Clause */
/* Which of the decoder's link types a capture has. */
#pragma once

#include <pcap/pcap.h>

#include "common/error.h"
#include "common/frames/decode.h"

/* `name` serves only the error. */
int link_type_of(pcap_t *pcap, const char *name, enum link_type *link, struct error *error);
