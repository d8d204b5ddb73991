/* SPDX-License-Identifier: BSD-2-Clause */
/* The keys of a service that describe its health check. */
#pragma once

#include "common/config/conf.h"
#include "common/config/units.h"

#define HEALTH_PATH_SIZE 512
#define HEALTH_HOST_SIZE 256

enum health_kind {
	HEALTH_DEFAULT, /* only while the file is being read */
	HEALTH_NONE,
	HEALTH_TCP,
	HEALTH_HTTP,
	HEALTH_HTTPS,
	/* Fails only if the backend answers TCP at its own address, and not at the service's. */
	HEALTH_ADDRESS,
};

/* Zero or empty stands for the default, until health_options_finish(). */
struct health_options {
	enum health_kind kind;
	uint16_t port;		     /* in host order; default: the port of the address */
	char path[HEALTH_PATH_SIZE]; /* default: "/" */
	char host[HEALTH_HOST_SIZE]; /* Host header and TLS server name; default: the address */
	uint16_t status_min;	     /* default: 200 to 399 */
	uint16_t status_max;	     /* default: status_min alone */
	uint64_t interval_ns;	     /* default: 2 s */
	uint64_t timeout_ns;	     /* of a whole check; default: the interval, from 1 s to 5 s */
	uint32_t rise;		     /* passes in a row that bring a backend up; default: 2 */
	uint32_t fall;		     /* failures in a row that take it down; default: 3 */
};

/* What a check needs to know of its service. */
struct check_subject {
	bool tcp, udp;
	bool direct_return;
	bool proxy_protocol;
};

conf_parser check_parse_kind, check_parse_port, check_parse_host, check_parse_status;

#define CHECK_FIELD(at, field) .offset = ((at) + offsetof(struct health_options, field))

/* Entries for a table of keys, whose object has a struct health_options at the offset `at`. */
/* clang-format off */
#define CHECK_KEYS(at) \
	{ "check", check_parse_kind, .offset = (at) }, \
	{ "check_port", check_parse_port, .offset = (at) }, \
	{ "check_host", check_parse_host, .offset = (at) }, \
	{ "check_status", check_parse_status, .offset = (at) }, \
	{ "check_interval", conf_duration, CHECK_FIELD(at, interval_ns), .min = 10 * NS_PER_MS, \
	  .max = 3600 * NS_PER_S }, \
	{ "check_timeout", conf_duration, CHECK_FIELD(at, timeout_ns), .min = 10 * NS_PER_MS, \
	  .max = 3600 * NS_PER_S }, \
	{ "check_rise", conf_u32, CHECK_FIELD(at, rise), .min = 1, .max = 1000 }, \
	{ "check_fall", conf_u32, CHECK_FIELD(at, fall), .min = 1, .max = 1000 }
/* clang-format on */

/* Refuses options that are of no use, and fills in the defaults. Probes need that done. */
int check_keys_finish(struct health_options *options, const struct check_subject *subject,
		      struct error *error);

UNUSED static inline int health_options_finish(struct health_options *options, struct error *error)
{
	return check_keys_finish(options, &(struct check_subject){ .tcp = true }, error);
}

/* Options share their larger parts. Retain each copy of the struct, and release it and the first. */
void health_options_retain(const struct health_options *options);
void health_options_release(struct health_options *options);
