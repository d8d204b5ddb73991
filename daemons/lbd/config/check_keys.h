/* SPDX-License-Identifier: BSD-2-Clause */
/* The keys of a service that describe its health check. */
#pragma once

#include "config/check_pem.h"
#include "config/check_script.h"
#include "common/config/conf.h"
#include "common/config/units.h"

#define HEALTH_PATH_SIZE 512
#define HEALTH_HOST_SIZE 256
#define HEALTH_SERVICE_SIZE 65
#define HEALTH_STATUSES_MAX 16

enum health_kind {
	HEALTH_DEFAULT, /* only while the file is being read */
	HEALTH_NONE,
	HEALTH_TCP,
	HEALTH_TLS,
	HEALTH_UDP,
	HEALTH_HTTP,
	HEALTH_HTTPS,
	HEALTH_DNS,
	HEALTH_EXEC,
	/* Fails only if the backend answers TCP at its own address, and not at the service's. */
	HEALTH_ADDRESS,
};

/* What a check needs to know of its service. */
struct check_subject {
	bool tcp, udp;
	bool direct_return;
	bool proxy_protocol;
};

struct status_range {
	uint16_t first, last;
};

/* Zero or empty stands for the default, until check_keys_finish(). */
struct health_options {
	enum health_kind kind;
	struct check_subject subject;
	char service[HEALTH_SERVICE_SIZE]; /* its name, for a program */
	uint16_t port;			   /* in host order; default: the port of the address */
	char path[HEALTH_PATH_SIZE];	   /* default: "/" */
	char host[HEALTH_HOST_SIZE];	 /* Host header and TLS server name; default: the address */
	char argument[HEALTH_PATH_SIZE]; /* the name that dns asks for, or exec's command line */
	uint16_t dns_type;
	struct status_range statuses[HEALTH_STATUSES_MAX]; /* default: 200 to 399 */
	size_t status_count;
	struct check_script *script; /* NULL for no steps */
	struct pem_file *ca, *certificate, *key;
	uint64_t interval_ns; /* default: 2 s */
	uint64_t timeout_ns;  /* of an exchange; default: the interval, from 1 s to 5 s */
	uint32_t rise;	      /* passes in a row that bring a backend up; default: 2 */
	uint32_t fall;	      /* failures in a row that take it down; default: 3 */
	struct {
		bool script, ca, certificate, key;
	} own; /* set by the service itself, not by [defaults] */
};

conf_parser check_parse_kind, check_parse_port, check_parse_host, check_parse_status,
	check_parse_send, check_parse_expect, check_parse_ca, check_parse_certificate,
	check_parse_key;

#define CHECK_FIELD(at, field) .offset = ((at) + offsetof(struct health_options, field))

/* Entries for a table of keys, whose object has a struct health_options at the offset `at`. */
/* clang-format off */
#define CHECK_KEYS(at) \
	{ "check", check_parse_kind, .offset = (at) }, \
	{ "check_port", check_parse_port, .offset = (at) }, \
	{ "check_host", check_parse_host, .offset = (at) }, \
	{ "check_status", check_parse_status, .offset = (at) }, \
	{ "check_send", check_parse_send, .offset = (at), .repeats = true }, \
	{ "check_expect", check_parse_expect, .offset = (at), .repeats = true }, \
	{ "check_ca_file", check_parse_ca, .offset = (at) }, \
	{ "check_cert_file", check_parse_certificate, .offset = (at) }, \
	{ "check_key_file", check_parse_key, .offset = (at) }, \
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

bool health_options_use_tls(const struct health_options *options);
bool health_options_use_http(const struct health_options *options);
/* Whether a check that is under way by the one is good for the other. */
bool health_options_ask_alike(const struct health_options *a, const struct health_options *b);

/* Copies of the struct share its larger parts. Retain each copy; release it, and the original. */
void health_options_retain(const struct health_options *options);
void health_options_release(struct health_options *options);
