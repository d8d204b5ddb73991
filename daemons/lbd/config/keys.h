/* SPDX-License-Identifier: BSD-2-Clause */
/* The keys of lb.conf, with their parsers and defaults. Private to config.c. */
#pragma once

#include "config/config.h"
#include "common/config/conf.h"

extern const struct conf_key main_keys[];    /* fill a struct config */
extern const struct conf_key service_keys[]; /* fill a struct service_config */
