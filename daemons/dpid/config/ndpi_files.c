// SPDX-License-Identifier: BSD-2-Clause
/*
 * nDPI's own files of protocols and categories. nDPI skips or misreads a line that is not exactly
 * as it likes, so they are checked and written afresh here.
 */
#include "config/config.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "common/config/units.h"

#define FILE_MAX_BYTES (64 << 20)
#define NAME_MAX_BYTES 255
#define PROTOCOL_NAME_MAX_BYTES 48
#define ISSUER_MAX_BYTES 126

/* `names` is the set of protocols that the file has named so far. */
typedef int line_fn(FILE *out, json_t *names, char *line, struct error *error);

static int clean_ipv4(FILE *out, const char *text, struct error *error)
{
	struct prefix prefix;

	if (prefix_parse(text, &prefix, error) < 0)
		return -EINVAL;
	if (address_family(&prefix.address) != AF_INET)
		return error_set(error, EINVAL, "\"%.64s\": nDPI takes only IPv4 here", text);
	fprintf(out, "%s/%u", address_text(&prefix.address).text, prefix.length);
	return 0;
}

static int clean_ip_and_port(FILE *out, char *value, struct error *error)
{
	bool one_colon = strchr(value, ':') == strrchr(value, ':');
	char *address = strsep(&value, one_colon ? ":" : "");
	uint64_t port;

	if (clean_ipv4(out, address, error) < 0 ||
	    (value && units_parse_uint(value, 1, UINT16_MAX, &port, error) < 0))
		return -EINVAL;
	if (value)
		fprintf(out, ":%u", (unsigned int)port);
	return 0;
}

/* Quotes are optional. Returns NULL if they are curly, or do not go around the whole text. */
static char *unquote(char *text)
{
	char *rest = text = text_trim(text);
	int quoted = text_take_quoted(&rest, &text);

	return quoted < 0 || (quoted && *rest) ? NULL : text_trim(text);
}

/* Refuses what no flow's host could match. */
static int clean_host(FILE *out, char *host, const char *quote, struct error *error)
{
	size_t length = 0;

	while (host && isgraph((unsigned char)host[length]) && !strchr("\"'*,/;=@", host[length]))
		length++;
	if (!length || host[length] || length > NAME_MAX_BYTES)
		return error_set(
			error, EINVAL,
			"expected a host name or its end, in ASCII and with no *, as in \".example.org\"");
	return fprintf(out, "%s%s%s", quote, text_lower(host), quote);
}

static int clean_match(FILE *out, char *match, struct error *error)
{
	const char *kind = text_lower(text_trim(strsep(&match, ":")));
	struct vnf_port_range ports;

	fprintf(out, "%s:", kind);
	if (match && (strcmp(kind, "tcp") == 0 || strcmp(kind, "udp") == 0))
		return rule_parse_ports(match, &ports, error)
			       ?: fprintf(out, "%u-%u", ports.first, ports.last);
	if (match && strcmp(kind, "ip") == 0)
		return clean_ip_and_port(out, text_trim(match), error);
	if (match && strcmp(kind, "host") == 0)
		return clean_host(out, unquote(match), "\"", error);
	return error_set(error, EINVAL, "\"%.64s\" is none of tcp:, udp:, ip: and host:", kind);
}

static int clean_mask(FILE *out, const char *kind, char *value, struct error *error)
{
	char *subject = text_trim(strsep(&value, "="));
	uint64_t mask;

	if (!value)
		return error_set(error, EINVAL, "expected %s:WHAT=MASK", kind);
	fprintf(out, "%s:", kind);
	if ((*kind == 'i' ? clean_ipv4(out, subject, error)
			  : clean_host(out, unquote(subject), "\"", error)) < 0 ||
	    units_parse_uint(text_trim(value), 0, INT64_MAX, &mask, error) < 0)
		return -EINVAL;
	return fprintf(out, "=%" PRIu64 "\n", mask);
}

static int clean_issuer(FILE *out, char *value, struct error *error)
{
	const char *name = unquote(value);

	if (!name || !*name || strlen(name) > ISSUER_MAX_BYTES || strpbrk(name, "\":@"))
		return error_set(
			error, EINVAL,
			"expected trusted_issuer_dn:\"NAME\"; nDPI takes %d bytes, with no \", : or @",
			ISSUER_MAX_BYTES);
	return fprintf(out, "trusted_issuer_dn:\"%s\"\n", name);
}

/* Returns what follows "KIND:", or NULL. */
static char *after_kind(char *line, const char *kind)
{
	if (strncasecmp(line, kind, strlen(kind)) != 0)
		return NULL;
	line += strlen(kind);
	line += text_span_blank(line);
	return *line == ':' ? line + 1 : NULL;
}

static int clean_protocol(FILE *out, json_t *names, char *line, struct error *error)
{
	char *value;

	if ((value = after_kind(line, "ip_risk_mask")))
		return clean_mask(out, "ip_risk_mask", value, error);
	if ((value = after_kind(line, "host_risk_mask")))
		return clean_mask(out, "host_risk_mask", value, error);
	if ((value = after_kind(line, "trusted_issuer_dn")))
		return clean_issuer(out, value, error);

	char *name = strrchr(line, '@');

	if (name) {
		*name = '\0';
		name = unquote(name + 1);
	}
	if (!name || !*name || strlen(name) > PROTOCOL_NAME_MAX_BYTES ||
	    name[text_span_printable(name)] || strpbrk(name, ",;"))
		return error_set(
			error, EINVAL,
			"expected MATCH@NAME, as in tcp:81@HTTP, with one name of up to %d bytes of UTF-8",
			PROTOCOL_NAME_MAX_BYTES);
	while (line) {
		if (clean_match(out, strsep(&line, ","), error) < 0)
			return -EINVAL;
		fputc(line ? ',' : '@', out);
	}
	/* As nDPI renames it. A no-break space counts as a space. */
	for (char *at = name; (at = strstr(at, "\u00a0")); *at = ' ')
		memmove(at, at + 1, strlen(at));
	for (char *at = name; (at = strpbrk(at, "/&^:'\" "));)
		*at = '_';
	fprintf(out, "%s\n", name);
	json_object_set_new_nocheck(names, text_lower(name), json_null());
	if (json_object_size(names) > inspect_custom_protocol_limit())
		return error_set(error, EINVAL, "nDPI takes at most %u protocols",
				 inspect_custom_protocol_limit());
	return 0;
}

static int clean_category(FILE *out, UNUSED json_t *names, char *line, struct error *error)
{
	char *name = unquote(text_cut_word(&line));
	const char *number = *line ? unquote(line) : NULL;
	uint64_t id;

	if (!name || !number)
		return error_set(
			error, EINVAL,
			"expected a host name or an IPv4 prefix, then a category's number");
	if (units_parse_uint(number, 1, inspect_category_limit() - 1, &id, error) < 0)
		return error_prefix(error, EINVAL, "category (see \"dpid categories\")");

	bool host = name[strspn(name, "0123456789./")] && !strchr(name, ':');

	if ((host ? clean_host(out, name, "", error) : clean_ipv4(out, name, error)) < 0)
		return -EINVAL;
	return fprintf(out, "\t%u\n", (unsigned int)id);
}

static int clean_file(const char *path, line_fn *clean_line, char **text, struct error *error)
{
	CLEANUP(free) char *raw = text_read_file(path, FILE_MAX_BYTES, error);
	json_auto_t *names = json_object();
	char *rest = raw;
	size_t bytes;

	if (!raw)
		return -EINVAL;

	CLEANUP(fclose) FILE *out = open_memstream(text, &bytes);

	if (!out || !names)
		return error_no_memory(error);
	for (int number = 1; rest; number++) {
		char *line = strsep(&rest, "\n");

		line = text_trim(strsep(&line, "#"));
		if (*line && clean_line(out, names, line, error) < 0)
			return error_prefix(error, EINVAL, "%s:%d", path, number);
	}
	return fflush(out) ? error_no_memory(error) : 0;
}

int ndpi_files_read(const struct config *config, char **protocols, char **categories,
		    struct error *error)
{
	if (config->protocols &&
	    clean_file(config->protocols, clean_protocol, protocols, error) < 0)
		return -EINVAL;
	return config->categories
		       ? clean_file(config->categories, clean_category, categories, error)
		       : 0;
}
