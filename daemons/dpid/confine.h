/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives up root and every capability, before nDPI sees a packet. Call it before making threads. */
#pragma once

#include "support/error.h"

/* `user` is who root becomes; NULL means nobody. Any other user stays who it is. */
int confine_process(const char *user, struct error *error);
