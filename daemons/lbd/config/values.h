/* SPDX-License-Identifier: BSD-2-Clause */
/* The parsers of lb.conf's own kinds of value. Private to config.c. */
#pragma once

#include "config/config.h"
#include "common/config/conf.h"

/* Each is given the struct config. */
conf_parser value_interfaces;

/* Each is given the struct service_config. */
conf_parser value_backend;
conf_parser value_allow;
conf_parser value_deny;
conf_parser value_source;
conf_parser value_check;
conf_parser value_check_status;

/* Each is given its field. A text's key has the size of that field as its `max`. */
conf_parser value_listen;      /* struct endpoint */
conf_parser value_protocol;    /* uint8_t */
conf_parser value_port;	       /* uint16_t */
conf_parser value_text;	       /* char[] */
conf_parser value_secret;      /* the same; never quoted in an error */
conf_parser value_secret_file; /* the same, from the first line of a file */
