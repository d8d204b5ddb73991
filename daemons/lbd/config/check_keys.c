// SPDX-License-Identifier: BSD-2-Clause
#include "config/check_keys.h"

#include "config/check_command.h"
#include "common/text.h"

#include <resolv.h>

/* Silence passes such a check, so it must outlast the 3 s in which ARP gives a host up. */
#define UNANSWERED_UDP_TIMEOUT_NS (4 * NS_PER_S)

/* Whether the text can stand in a request as one word. */
static bool is_word(const char *text)
{
	while (*text > ' ' && *text <= '~')
		text++;
	return !*text;
}

static int store(char *field, size_t size, const char *text, const char *what, struct error *error)
{
	if ((size_t)snprintf(field, size, "%s", text) >= size)
		return error_set(error, EINVAL, "the %s is longer than %zu bytes", what, size - 1);
	return 0;
}

static int parse_path(struct health_options *options, const char *path, struct error *error)
{
	if (store(options->path, sizeof(options->path), path, "path", error) < 0)
		return -EINVAL;
	if (*path && *path != '/')
		return error_set(error, EINVAL, "\"%.100s\": the path of a check must start with /",
				 path);
	if (!is_word(path))
		return error_set(
			error, EINVAL,
			"\"%.100s\": the path of a check must be ASCII without spaces; percent-encode the rest",
			path);
	return 0;
}

static int parse_question(struct health_options *options, char *text, struct error *error)
{
	static const char *const names[] = { "A",   "AAAA", "CNAME", "MX",  "NS",
					     "PTR", "SOA",  "SRV",   "TXT", NULL };
	static const uint16_t types[] = { ns_t_a,   ns_t_aaaa, ns_t_cname, ns_t_mx, ns_t_ns,
					  ns_t_ptr, ns_t_soa,  ns_t_srv,   ns_t_txt };
	const char *name = text_cut_word(&text);
	uint8_t wire[NS_MAXCDNAME];

	if (!*name)
		return error_set(error, EINVAL,
				 "dns needs a name to ask for, as in \"dns example.org SOA\"");
	if (!is_word(name) || dn_comp(name, wire, sizeof(wire), NULL, NULL) < 0)
		return error_set(
			error, EINVAL,
			"\"%.100s\" is not a domain name: at most 253 ASCII characters, with 1 to 63 between dots",
			name);

	int type = *text ? units_parse_keyword(text, names, error) : 0;

	if (type < 0)
		return error_prefix(error, EINVAL, "the type of record");
	options->dns_type = types[type];
	return store(options->argument, sizeof(options->argument), name, "name", error);
}

int check_parse_kind(const struct conf_value *value, void *field, struct error *error)
{
	static const char *const kinds[] = { "none",  "tcp", "tls",  "udp", "http",
					     "https", "dns", "exec", NULL };
	struct health_options *options = field;
	char *rest = value->text;
	int kind = units_parse_keyword(text_cut_word(&rest), kinds, error);

	if (kind < 0)
		return kind;
	options->kind = HEALTH_NONE + kind;
	if (health_options_use_http(options))
		return parse_path(options, rest, error);
	if (options->kind == HEALTH_DNS)
		return parse_question(options, rest, error);
	if (options->kind == HEALTH_EXEC)
		return store(options->argument, sizeof(options->argument), rest, "command", error)
			       ?: check_command_validate(rest, error);
	if (*rest)
		return error_set(error, EINVAL, "unexpected \"%.100s\": nothing follows %s", rest,
				 kinds[kind]);
	return 0;
}

int check_parse_port(const struct conf_value *value, void *field, struct error *error)
{
	uint64_t port;

	if (units_parse_uint(value->text, 1, UINT16_MAX, &port, error) < 0)
		return -EINVAL;
	((struct health_options *)field)->port = port;
	return 0;
}

int check_parse_host(const struct conf_value *value, void *field, struct error *error)
{
	struct health_options *options = field;

	if (!is_word(value->text))
		return error_set(error, EINVAL, "the host of a check must be ASCII without spaces");
	return store(options->host, sizeof(options->host), value->text, "host", error);
}

static int add_statuses(struct health_options *options, char *last, struct error *error)
{
	uint64_t low, high;

	if (options->status_count == HEALTH_STATUSES_MAX)
		return error_set(error, E2BIG, "more than the limit of %d statuses and ranges",
				 HEALTH_STATUSES_MAX);
	if (units_parse_uint(strsep(&last, "-"), 200, 599, &low, error) < 0)
		return -EINVAL;
	high = low;
	if (last && units_parse_uint(last, low, 599, &high, error) < 0)
		return -EINVAL;
	options->statuses[options->status_count++] = (struct status_range){ low, high };
	return 0;
}

/* So that "200 - 299" is one item of a list. */
static void close_up_ranges(char *text)
{
	char *out = text;

	for (const char *in = text; *in;) {
		size_t blanks = text_span_blank(in);

		if (blanks && (in[blanks] == '-' || (out > text && out[-1] == '-')))
			in += blanks;
		else
			*out++ = *in++;
	}
	*out = '\0';
}

int check_parse_status(const struct conf_value *value, void *field, struct error *error)
{
	struct health_options *options = field;
	char *list = value->text;

	close_up_ranges(list);
	for (char *item; (item = conf_next_item(&list));) {
		if (add_statuses(options, item, error) < 0)
			return -EINVAL;
	}
	return options->status_count ? 0 : error_set(error, EINVAL, "no status");
}

/* Steps make sense only together, so a service that has any inherits none. */
static int parse_step(const struct conf_value *value, struct health_options *options, bool expect,
		      struct error *error)
{
	if (value->inherited && options->own.script)
		return 0;
	options->own.script = !value->inherited;
	return check_script_add(&options->script, expect, value->text, error);
}

int check_parse_send(const struct conf_value *value, void *field, struct error *error)
{
	return parse_step(value, field, false, error);
}

int check_parse_expect(const struct conf_value *value, void *field, struct error *error)
{
	return parse_step(value, field, true, error);
}

static int parse_pem(const struct conf_value *value, enum pem_need need, struct pem_file **file,
		     struct error *error)
{
	const char *slash = *value->text == '/' ? NULL : strrchr(value->path, '/');
	CLEANUP(free) char *path = NULL;

	if (asprintf(&path, "%.*s%s", slash ? (int)(slash + 1 - value->path) : 0, value->path,
		     value->text) < 0) {
		path = NULL;
		return error_no_memory(error);
	}
	*file = pem_file_load(path, need, error);
	if (!*file)
		return -EINVAL;
	if ((*file)->key)
		conf_warn_if_exposed(path);
	return 0;
}

int check_parse_ca(const struct conf_value *value, void *field, struct error *error)
{
	struct health_options *options = field;

	options->own.ca = !value->inherited;
	return parse_pem(value, PEM_NEEDS_CERTIFICATE, &options->ca, error);
}

int check_parse_certificate(const struct conf_value *value, void *field, struct error *error)
{
	struct health_options *options = field;

	options->own.certificate = !value->inherited;
	return parse_pem(value, PEM_NEEDS_CERTIFICATE, &options->certificate, error);
}

int check_parse_key(const struct conf_value *value, void *field, struct error *error)
{
	struct health_options *options = field;

	options->own.key = !value->inherited;
	return parse_pem(value, PEM_NEEDS_KEY, &options->key, error);
}

/* Returns the message for steps that the kind of check cannot take, or NULL. */
static const char *misfit_of_steps(const struct health_options *options)
{
	const struct check_script *script = options->script;
	enum health_kind kind = options->kind;

	if (kind == HEALTH_TCP || kind == HEALTH_TLS || kind == HEALTH_UDP)
		return NULL;
	if (check_script_has(script, false))
		return "check_send needs check = tcp, tls or udp";
	if (check_script_has(script, true) && !health_options_use_http(options))
		return "check_expect needs check = tcp, tls, udp, http or https";
	return NULL;
}

static int finish_steps(struct health_options *options, struct error *error)
{
	const char *misfit = misfit_of_steps(options);

	if (misfit && options->own.script)
		return error_set(error, EINVAL, "%s", misfit);
	if (misfit)
		check_script_release(TAKE(options->script));
	return 0;
}

static void release_files(struct health_options *options)
{
	pem_file_release(TAKE(options->ca));
	pem_file_release(TAKE(options->certificate));
	pem_file_release(TAKE(options->key));
}

static int finish_identity(struct health_options *options, struct error *error)
{
	struct pem_file *certificate = options->certificate;

	if (!certificate && options->key)
		return error_set(error, EINVAL, "check_key_file needs check_cert_file");
	if (!certificate)
		return 0;
	if (certificate->key &&
	    (!options->key || (options->own.certificate && !options->own.key))) {
		pem_file_release(options->key);
		options->key = pem_file_retain(certificate);
	}
	if (!options->key)
		return error_set(error, EINVAL,
				 "check_cert_file holds no private key: add check_key_file");
	if (!pem_file_fits_key(certificate, options->key))
		return error_set(
			error, EINVAL,
			"the private key is not that of check_cert_file's first certificate");
	return 0;
}

static int finish_tls(struct health_options *options, struct error *error)
{
	const char *own = options->own.ca	     ? "check_ca_file"
			  : options->own.certificate ? "check_cert_file"
			  : options->own.key	     ? "check_key_file"
						     : NULL;

	if (health_options_use_tls(options))
		return finish_identity(options, error);
	if (own)
		return error_set(error, EINVAL, "%s needs check = tls or https", own);
	release_files(options);
	return 0;
}

static void fill_defaults(struct health_options *options)
{
	if (!options->path[0])
		memcpy(options->path, "/", 2);
	if (!options->status_count)
		options->statuses[options->status_count++] = (struct status_range){ 200, 399 };
	options->interval_ns = options->interval_ns ?: 2 * NS_PER_S;
	if (options->kind == HEALTH_UDP && !check_script_has(options->script, true))
		options->timeout_ns = options->timeout_ns ?: UNANSWERED_UDP_TIMEOUT_NS;
	options->timeout_ns =
		options->timeout_ns ?: MIN(MAX(options->interval_ns, NS_PER_S), 5 * NS_PER_S);
	options->rise = options->rise ?: 2;
	options->fall = options->fall ?: 3;
}

int check_keys_finish(struct health_options *options, const struct check_subject *subject,
		      struct error *error)
{
	/* One line turns a check off, whatever other keys it has. */
	if (options->kind == HEALTH_NONE)
		memset(&options->own, 0, sizeof(options->own));
	if (options->kind == HEALTH_DEFAULT && subject->tcp)
		options->kind = HEALTH_TCP;
	if (options->kind == HEALTH_DEFAULT)
		options->kind = subject->direct_return ? HEALTH_ADDRESS : HEALTH_NONE;
	options->subject = *subject;
	if (finish_steps(options, error) < 0 || finish_tls(options, error) < 0)
		return -EINVAL;
	fill_defaults(options);
	return 0;
}

bool health_options_use_tls(const struct health_options *options)
{
	return options->kind == HEALTH_TLS || options->kind == HEALTH_HTTPS;
}

bool health_options_use_http(const struct health_options *options)
{
	return options->kind == HEALTH_HTTP || options->kind == HEALTH_HTTPS;
}

bool health_options_ask_alike(const struct health_options *a, const struct health_options *b)
{
	return a->kind == b->kind && a->port == b->port && a->timeout_ns == b->timeout_ns &&
	       !memcmp(&a->subject, &b->subject, sizeof(a->subject)) && !strcmp(a->path, b->path) &&
	       !strcmp(a->host, b->host) && !strcmp(a->argument, b->argument) &&
	       a->dns_type == b->dns_type &&
	       !memcmp(a->statuses, b->statuses, sizeof(a->statuses)) &&
	       check_script_equal(a->script, b->script) && a->ca == b->ca &&
	       a->certificate == b->certificate && a->key == b->key;
}

void health_options_retain(const struct health_options *options)
{
	check_script_retain(options->script);
	pem_file_retain(options->ca);
	pem_file_retain(options->certificate);
	pem_file_retain(options->key);
}

void health_options_release(struct health_options *options)
{
	check_script_release(TAKE(options->script));
	release_files(options);
}
