// SPDX-License-Identifier: BSD-2-Clause
#include "observe/client_hello.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <string.h>

#include "observe/cursor.h"

#define RANDOM_BYTES 32
/* A hello with a longer list still gives its name, but has no fingerprint. */
#define MAX_CODES 512

enum extension {
	SERVER_NAME = 0,
	SUPPORTED_GROUPS = 10,
	POINT_FORMATS = 11,
	SIGNATURE_ALGORITHMS = 13,
	ALPN = 16,
	SUPPORTED_VERSIONS = 43,
};

/* Without GREASE's values. Those past MAX_CODES are only counted. */
struct codes {
	size_t count;
	uint16_t items[MAX_CODES];
};

enum list {
	CIPHERS,
	EXTENSIONS,
	GROUPS,
	FORMATS,
	SIGNATURES,
	VERSIONS,
	LISTS,
};

struct fields {
	uint16_t legacy_version;
	bool has_name;
	struct cursor alpn; /* the first */
	struct codes lists[LISTS];
};

struct text {
	size_t length;
	char bytes[4 * 6 * MAX_CODES + 16];
};

static const char hex_digits[] = "0123456789abcdef";
static EVP_MD *md5, *sha256;

static void add_code(struct codes *codes, uint16_t code)
{
	bool grease = (code & 0x0f0f) == 0x0a0a && code >> 8 == (code & 0xff);

	if (!grease && codes->count++ < MAX_CODES)
		codes->items[codes->count - 1] = code;
}

static void add_codes(struct codes *codes, struct cursor list, size_t code_bytes)
{
	while (list.left >= code_bytes)
		add_code(codes, cursor_number(&list, code_bytes));
}

static void read_name(struct cursor list, char *name)
{
	while (list.left && !*name) {
		bool is_host = cursor_number(&list, 1) == 0;
		struct cursor host = cursor_vector(&list, 2);

		if (!is_host)
			continue;
		cursor_take(&host, host.left - MIN(host.left, CLIENT_HELLO_NAME_BYTES - 1));
		for (size_t i = 0; i < host.left; i++)
			name[i] = host.at[i] ? tolower(host.at[i]) : '?';
		name[host.left] = '\0';
	}
}

static void read_extension(uint16_t type, struct cursor data, struct fields *fields, char *name)
{
	add_code(&fields->lists[EXTENSIONS], type);
	switch (type) {
	case SERVER_NAME:
		fields->has_name = true;
		read_name(cursor_vector(&data, 2), name);
		break;
	case SUPPORTED_GROUPS:
		add_codes(&fields->lists[GROUPS], cursor_vector(&data, 2), 2);
		break;
	case POINT_FORMATS:
		add_codes(&fields->lists[FORMATS], cursor_vector(&data, 1), 1);
		break;
	case SIGNATURE_ALGORITHMS:
		add_codes(&fields->lists[SIGNATURES], cursor_vector(&data, 2), 2);
		break;
	case ALPN:
		cursor_take(&data, 2);
		fields->alpn = cursor_vector(&data, 1);
		break;
	case SUPPORTED_VERSIONS:
		add_codes(&fields->lists[VERSIONS], cursor_vector(&data, 1), 2);
		break;
	default:
		break;
	}
}

/* Reads as far as the body goes, and returns whether it is well formed up to its end. */
static bool read_body(struct cursor body, enum hello_transport transport, struct fields *fields,
		      char *name)
{
	size_t stated;

	fields->legacy_version = cursor_number(&body, 2);
	cursor_take(&body, RANDOM_BYTES);
	cursor_vector(&body, 1); /* the session */
	if (transport == HELLO_DTLS)
		cursor_vector(&body, 1); /* the cookie */
	add_codes(&fields->lists[CIPHERS], cursor_vector(&body, 2), 2);
	cursor_vector(&body, 1); /* compression */
	if (!body.left)
		return !body.overrun;
	stated = cursor_number(&body, 2);
	body.left = MIN(body.left, stated);
	while (body.left) {
		uint16_t type = cursor_number(&body, 2);

		read_extension(type, cursor_vector(&body, 2), fields, name);
	}
	return !body.overrun;
}

static void put(struct text *text, char character)
{
	text->bytes[text->length++] = character;
}

static void put_decimal(struct text *text, uint16_t number)
{
	for (unsigned int unit = 10000; unit; unit /= 10) {
		if (number >= unit || unit == 1)
			put(text, '0' + number / unit % 10);
	}
}

static void put_hex_list(struct text *text, const struct codes *codes)
{
	for (size_t i = 0; i < codes->count; i++) {
		if (i)
			put(text, ',');
		for (int shift = 12; shift >= 0; shift -= 4)
			put(text, hex_digits[codes->items[i] >> shift & 15]);
	}
}

/* Looking a digest up by its name costs more than these texts do. */
static void fetch_digests(void)
{
	md5 = EVP_MD_fetch(NULL, "MD5", NULL);
	sha256 = EVP_MD_fetch(NULL, "SHA256", NULL);
}

/* Hashes the text, and empties it. An empty one gives zeros. */
static bool take_digest(struct text *text, const EVP_MD *kind, uint8_t *out, size_t bytes)
{
	uint8_t digest[EVP_MAX_MD_SIZE] = {};
	bool done = !text->length ||
		    (kind && EVP_Digest(text->bytes, text->length, digest, NULL, kind, NULL));

	memcpy(out, digest, bytes);
	text->length = 0;
	return done;
}

static bool make_ja3(const struct fields *fields, struct text *text, uint8_t *ja3)
{
	put_decimal(text, fields->legacy_version);
	for (enum list list = CIPHERS; list <= FORMATS; list++) {
		put(text, ',');
		for (size_t i = 0; i < fields->lists[list].count; i++) {
			if (i)
				put(text, '-');
			put_decimal(text, fields->lists[list].items[i]);
		}
	}
	return take_digest(text, md5, ja3, JA3_BYTES);
}

/* DTLS counts its versions downwards. */
static uint16_t highest_version(const struct fields *fields, enum hello_transport transport)
{
	const struct codes *versions = &fields->lists[VERSIONS];
	uint16_t best = versions->count ? versions->items[0] : fields->legacy_version;

	for (size_t i = 1; i < versions->count; i++)
		best = transport == HELLO_DTLS ? MIN(best, versions->items[i])
					       : MAX(best, versions->items[i]);
	return best;
}

static const char *version_letters(uint16_t version)
{
	static const struct {
		uint16_t version;
		const char *letters;
	} known[] = { { 0x0304, "13" }, { 0x0303, "12" }, { 0x0302, "11" },
		      { 0x0301, "10" }, { 0x0300, "s3" }, { 0x0002, "s2" },
		      { 0xfeff, "d1" }, { 0xfefd, "d2" }, { 0xfefc, "d3" } };

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (known[i].version == version)
			return known[i].letters;
	}
	return "00";
}

static void make_ja4_head(const struct fields *fields, enum hello_transport transport, char *head)
{
	uint8_t first = fields->alpn.left ? fields->alpn.at[0] : '0';
	uint8_t last = fields->alpn.left ? fields->alpn.at[fields->alpn.left - 1] : '0';
	bool plain = isalnum(first) && isalnum(last);

	*head++ = transport;
	head = mempcpy(head, version_letters(highest_version(fields, transport)), 2);
	*head++ = fields->has_name ? 'd' : 'i';
	for (enum list list = CIPHERS; list <= EXTENSIONS; list++) {
		size_t count = MIN(fields->lists[list].count, 99);

		*head++ = '0' + count / 10;
		*head++ = '0' + count % 10;
	}
	head[0] = plain ? first : hex_digits[first >> 4];
	head[1] = plain ? last : hex_digits[last & 15];
}

static int by_value(const void *a, const void *b)
{
	return *(const uint16_t *)a - *(const uint16_t *)b;
}

/* Sorts the lists, and takes the name and ALPN out of the extensions. */
static bool hash_ja4_lists(struct fields *fields, struct text *text, struct ja4 *ja4)
{
	struct codes *ciphers = &fields->lists[CIPHERS], *extensions = &fields->lists[EXTENSIONS];
	size_t kept = 0;

	qsort(ciphers->items, ciphers->count, sizeof(uint16_t), by_value);
	put_hex_list(text, ciphers);
	if (!take_digest(text, sha256, ja4->ciphers, sizeof(ja4->ciphers)))
		return false;
	for (size_t i = 0; i < extensions->count; i++) {
		if (extensions->items[i] != SERVER_NAME && extensions->items[i] != ALPN)
			extensions->items[kept++] = extensions->items[i];
	}
	extensions->count = kept;
	qsort(extensions->items, kept, sizeof(uint16_t), by_value);
	put_hex_list(text, extensions);
	if (fields->lists[SIGNATURES].count)
		put(text, '_');
	put_hex_list(text, &fields->lists[SIGNATURES]);
	return take_digest(text, sha256, ja4->extensions, sizeof(ja4->extensions));
}

static void fingerprint(struct fields *fields, enum hello_transport transport,
			struct client_hello *hello)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct text text;

	for (enum list list = 0; list < LISTS; list++) {
		if (fields->lists[list].count > MAX_CODES)
			return;
	}
	pthread_once(&once, fetch_digests);
	text.length = 0;
	hello->version = highest_version(fields, transport);
	hello->has_ja3 = make_ja3(fields, &text, hello->ja3);
	make_ja4_head(fields, transport, hello->ja4.head);
	if (!hash_ja4_lists(fields, &text, &hello->ja4))
		hello->ja4 = (struct ja4){};
}

enum hello_result client_hello_parse(const uint8_t *message, size_t bytes,
				     enum hello_transport transport, struct client_hello *hello)
{
	struct cursor body = cursor_of(message, bytes);
	uint8_t type = cursor_number(&body, 1);
	size_t stated = cursor_number(&body, 3);
	struct fields fields = {};
	bool sound;

	*hello = (struct client_hello){};
	if (bytes && type != CLIENT_HELLO_TYPE)
		return HELLO_INVALID;
	body.left = MIN(body.left, stated);
	sound = read_body(body, transport, &fields, hello->name);
	if (body.overrun || body.left < stated)
		return HELLO_PARTIAL;
	/* A lenient server would serve the name, whatever follows it. */
	if (!sound)
		return *hello->name ? HELLO_WHOLE : HELLO_INVALID;
	fingerprint(&fields, transport, hello);
	return HELLO_WHOLE;
}

struct ja4_text ja4_text(const struct ja4 *ja4)
{
	const uint8_t *parts[] = { ja4->ciphers, ja4->extensions };
	struct ja4_text result = {};
	char *at = mempcpy(result.text, ja4->head, sizeof(ja4->head));

	for (size_t part = 0; part < ARRAY_SIZE(parts); part++) {
		*at++ = '_';
		for (size_t i = 0; i < sizeof(ja4->ciphers); i++) {
			*at++ = hex_digits[parts[part][i] >> 4];
			*at++ = hex_digits[parts[part][i] & 15];
		}
	}
	return result;
}
