// SPDX-License-Identifier: BSD-2-Clause
#include "observe/quic.h"

#include <ctype.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "observe/cursor.h"

#define VERSION_1 1
#define VERSION_2 0x6b3343cf
#define DRAFT(number) (0xff000000 + (number))
#define META(number) (0xfaceb000 + (number))

#define LONG_HEADER 0x80
#define MAX_ID_BYTES 20
#define MAX_NUMBER_BYTES 4
#define MAX_PACKET_BYTES 65535
#define SALT_BYTES 20
#define SAMPLE_BYTES 16
#define SECRET_BYTES 32
#define TAG_BYTES 16

enum frame {
	FRAME_PADDING = 0,
	FRAME_PING = 1,
	FRAME_ACK = 2,
	FRAME_ACK_ECN = 3,
	FRAME_CRYPTO = 6,
};

struct quic_crypto {
	EVP_MAC_CTX *hmac;
	EVP_CIPHER_CTX *ecb, *gcm;
	uint8_t plain[MAX_PACKET_BYTES];
};

struct packet {
	const uint8_t *start;
	uint32_t version;
	bool initial;
	struct cursor id;	 /* the destination's */
	struct cursor protected; /* the packet's number, its frames and the tag */
};

static EVP_CIPHER_CTX *cipher_new(const EVP_CIPHER *cipher, bool encrypt)
{
	EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();

	if (context && EVP_CipherInit_ex2(context, cipher, NULL, NULL, encrypt, NULL))
		return context;
	EVP_CIPHER_CTX_free(context);
	return NULL;
}

struct quic_crypto *quic_crypto_new(struct error *error)
{
	const OSSL_PARAM sha256[] = {
		OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 0), OSSL_PARAM_END
	};
	struct quic_crypto *crypto = error_calloc(sizeof(*crypto), error);
	EVP_MAC *hmac;

	if (!crypto)
		return NULL;
	hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
	crypto->hmac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
	EVP_MAC_free(hmac);
	crypto->ecb = cipher_new(EVP_aes_128_ecb(), true);
	crypto->gcm = cipher_new(EVP_aes_128_gcm(), false);
	if (crypto->hmac && crypto->ecb && crypto->gcm &&
	    EVP_MAC_CTX_set_params(crypto->hmac, sha256))
		return crypto;
	quic_crypto_free(crypto);
	return error_null(error, "cannot read QUIC: OpenSSL offers no AES-128 or HMAC-SHA256");
}

void quic_crypto_free(struct quic_crypto *crypto)
{
	if (!crypto)
		return;
	EVP_MAC_CTX_free(crypto->hmac);
	EVP_CIPHER_CTX_free(crypto->ecb);
	EVP_CIPHER_CTX_free(crypto->gcm);
	free(crypto);
}

/* An unknown version gets the first's salt. If that is wrong, the packet's tag says so. */
static const char *salt_of(uint32_t version)
{
	if (version == VERSION_2)
		return "\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9";
	if (version == DRAFT(22) || version == META(1))
		return "\x7f\xbc\xdb\x0e\x7c\x66\xbb\xe9\x19\x3a\x96\xcd\x21\x51\x9e\xbd\x7a\x02\x64\x4a";
	if ((version >= DRAFT(23) && version <= DRAFT(28)) || version == META(2) ||
	    version == META(14))
		return "\xc3\xee\xf7\x12\xc7\x2e\xbb\x5a\x11\xa7\xd2\x43\x2b\xb4\x63\x65\xbe\xf9\xf5\x02";
	if (version >= DRAFT(29) && version <= DRAFT(32))
		return "\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99";
	return "\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a";
}

static bool hmac(EVP_MAC_CTX *context, const void *key, size_t key_bytes, struct cursor data,
		 uint8_t *out)
{
	size_t bytes;

	return EVP_MAC_init(context, key, key_bytes, NULL) &&
	       EVP_MAC_update(context, data.at, data.left) &&
	       EVP_MAC_final(context, out, &bytes, SECRET_BYTES);
}

/* TLS 1.3's HKDF-Expand-Label, which for so few bytes is one HMAC. */
static bool expand(EVP_MAC_CTX *context, const uint8_t *secret, const char *label, uint8_t *out,
		   size_t bytes)
{
	uint8_t info[32] = { 0, bytes, strlen("tls13 ") + strlen(label) }, block[SECRET_BYTES];
	char *end = stpcpy(stpcpy((char *)info + 3, "tls13 "), label);

	end[1] = 1; /* after an empty context, the block's number */
	if (!hmac(context, secret, SECRET_BYTES, cursor_of(info, end + 2 - (char *)info), block))
		return false;
	memcpy(out, block, bytes);
	return true;
}

static bool derive_keys(EVP_MAC_CTX *context, const struct packet *packet, struct quic_keys *keys)
{
	bool v2 = packet->version == VERSION_2;
	uint8_t secret[SECRET_BYTES];

	return hmac(context, salt_of(packet->version), SALT_BYTES, packet->id, secret) &&
	       expand(context, secret, "client in", secret, sizeof(secret)) &&
	       expand(context, secret, v2 ? "quicv2 key" : "quic key", keys->key,
		      sizeof(keys->key)) &&
	       expand(context, secret, v2 ? "quicv2 iv" : "quic iv", keys->iv, sizeof(keys->iv)) &&
	       expand(context, secret, v2 ? "quicv2 hp" : "quic hp", keys->header,
		      sizeof(keys->header));
}

static uint64_t read_varint(struct cursor *cursor)
{
	uint64_t first = cursor_number(cursor, 1);
	size_t more = (1ul << (first >> 6)) - 1;

	return (first & 0x3f) << 8 * more | cursor_number(cursor, more);
}

/* Offloading joins datagrams, so packets may also follow the zeros that pad one. */
static bool next_packet(struct cursor *datagram, bool first_in_datagram, struct packet *packet)
{
	uint8_t first;

	while (!first_in_datagram && datagram->left && !*datagram->at)
		cursor_take(datagram, 1);
	packet->start = datagram->at;
	first = cursor_number(datagram, 1);
	if (!(first & LONG_HEADER))
		return false;
	packet->version = cursor_number(datagram, 4);
	packet->initial = (first >> 4 & 3) == (packet->version == VERSION_2);
	packet->id = cursor_vector(datagram, 1);
	if (!packet->version || packet->id.left > MAX_ID_BYTES ||
	    cursor_vector(datagram, 1).left > MAX_ID_BYTES)
		return false;
	if (packet->initial)
		cursor_take(datagram, read_varint(datagram)); /* the token */
	packet->protected = cursor_take(datagram, read_varint(datagram));
	return packet->protected.left >= MAX_NUMBER_BYTES + SAMPLE_BYTES &&
	       datagram->at - packet->start <= MAX_PACKET_BYTES;
}

/* Of the numbers that end in these bytes, the one nearest to that expected. */
static uint64_t widen_number(uint64_t low, size_t bytes, uint64_t expected)
{
	uint64_t window = 1ull << 8 * bytes, number = (expected & ~(window - 1)) | low;

	if (number + window / 2 <= expected)
		return number + window;
	return number > expected + window / 2 && number >= window ? number - window : number;
}

/* Leaves the plain header in crypto->plain, and returns its size, or 0. */
static size_t unmask_header(struct quic_crypto *crypto, const struct quic_attempt *attempt,
			    const struct packet *packet, uint64_t *number)
{
	size_t number_at = packet->protected.at - packet->start, number_bytes;
	uint8_t mask[2 * SAMPLE_BYTES], *header = crypto->plain;
	int bytes;

	if (!EVP_EncryptInit_ex2(crypto->ecb, NULL, attempt->keys.header, NULL, NULL) ||
	    !EVP_EncryptUpdate(crypto->ecb, mask, &bytes, packet->protected.at + MAX_NUMBER_BYTES,
			       SAMPLE_BYTES))
		return 0;
	memcpy(header, packet->start, number_at + MAX_NUMBER_BYTES);
	header[0] ^= mask[0] & 0x0f;
	number_bytes = (header[0] & 3) + 1;
	*number = 0;
	for (size_t i = 0; i < number_bytes; i++)
		*number = *number << 8 | (header[number_at + i] ^= mask[1 + i]);
	*number = widen_number(*number, number_bytes, attempt->next_number);
	return number_at + number_bytes;
}

/* Fails unless the packet is authentic under the attempt's keys. */
static bool decrypt(struct quic_crypto *crypto, struct quic_attempt *attempt,
		    const struct packet *packet, struct cursor *frames)
{
	const uint8_t *tag = packet->protected.at + packet->protected.left - TAG_BYTES;
	uint8_t nonce[sizeof(attempt->keys.iv)];
	uint64_t number;
	size_t header_bytes = unmask_header(crypto, attempt, packet, &number);
	const uint8_t *sealed = packet->start + header_bytes;
	int bytes;

	if (!header_bytes)
		return false;
	memcpy(nonce, attempt->keys.iv, sizeof(nonce));
	for (size_t i = 0; i < sizeof(number); i++)
		nonce[sizeof(nonce) - 1 - i] ^= number >> 8 * i;
	if (!EVP_DecryptInit_ex2(crypto->gcm, NULL, attempt->keys.key, nonce, NULL) ||
	    !EVP_DecryptUpdate(crypto->gcm, NULL, &bytes, crypto->plain, header_bytes) ||
	    !EVP_DecryptUpdate(crypto->gcm, crypto->plain, &bytes, sealed, tag - sealed) ||
	    EVP_CIPHER_CTX_ctrl(crypto->gcm, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, (void *)tag) <= 0 ||
	    EVP_DecryptFinal_ex(crypto->gcm, crypto->plain + bytes, &bytes) <= 0)
		return false;
	attempt->next_number = MAX(attempt->next_number, number + 1);
	*frames = cursor_of(crypto->plain, tag - sealed);
	return true;
}

static void skip_ack(struct cursor *frames, bool ecn)
{
	uint64_t numbers;

	read_varint(frames); /* the largest acknowledged */
	read_varint(frames); /* the delay */
	numbers = 1 + 2 * read_varint(frames) + (ecn ? 3 : 0);
	while (numbers-- && frames->left)
		read_varint(frames);
}

/* The only other frame that an Initial may hold closes the connection. */
static void read_frames(struct cursor frames, struct reassembly *stream)
{
	while (frames.left) {
		uint64_t type = read_varint(&frames);

		if (type == FRAME_CRYPTO) {
			uint64_t offset = read_varint(&frames);
			struct cursor data = cursor_take(&frames, read_varint(&frames));

			reassembly_add(stream, offset, data.at, data.left);
		} else if (type == FRAME_ACK || type == FRAME_ACK_ECN) {
			skip_ack(&frames, type == FRAME_ACK_ECN);
		} else if (type != FRAME_PADDING && type != FRAME_PING) {
			return;
		}
	}
}

static struct quic_attempt *keep_attempt(struct quic_client *client,
					 const struct quic_attempt *attempt)
{
	struct quic_attempt *slot;

	client->attempts = client->attempts ?: calloc(QUIC_ATTEMPTS, sizeof(*attempt));
	if (!client->attempts)
		return NULL;
	slot = &client->attempts[client->count++ % QUIC_ATTEMPTS];
	reassembly_clear(&slot->stream);
	*slot = *attempt;
	return slot;
}

/* Once the server has answered, packets carry its id, but keep the keys of the client's first. */
static struct quic_attempt *open_initial(struct quic_client *client, struct quic_crypto *crypto,
					 const struct packet *packet, struct cursor *frames)
{
	struct quic_attempt fresh = { .version = packet->version };

	for (size_t i = 0; i < MIN(client->count, QUIC_ATTEMPTS); i++) {
		struct quic_attempt *attempt = &client->attempts[i];

		if (attempt->version == packet->version && decrypt(crypto, attempt, packet, frames))
			return attempt;
	}
	if (!derive_keys(crypto->hmac, packet, &fresh.keys) ||
	    !decrypt(crypto, &fresh, packet, frames))
		return NULL;
	return keep_attempt(client, &fresh);
}

const struct quic_attempt *quic_client_feed(struct quic_client *client, struct quic_crypto *crypto,
					    const uint8_t *datagram, size_t bytes)
{
	struct cursor rest = cursor_of(datagram, bytes), frames;
	struct quic_attempt *last = NULL;
	struct packet packet;

	while (next_packet(&rest, rest.at == datagram, &packet)) {
		struct quic_attempt *attempt;

		if (!packet.initial)
			continue;
		attempt = open_initial(client, crypto, &packet, &frames);
		/* Or one datagram of a thousand forged packets would cost as many sets of keys. */
		if (!attempt)
			break;
		read_frames(frames, &attempt->stream);
		last = attempt;
	}
	return last;
}

void quic_client_clear(struct quic_client *client)
{
	for (size_t i = 0; i < MIN(client->count, QUIC_ATTEMPTS); i++)
		reassembly_clear(&client->attempts[i].stream);
	free(client->attempts);
	*client = (struct quic_client){};
}

static bool is_googles(uint32_t version)
{
	return (version >> 16 == ('Q' << 8 | '0') || version >> 16 == ('T' << 8 | '0')) &&
	       isdigit(version >> 8 & 0xff) && isdigit(version & 0xff);
}

uint32_t quic_peek_version(const uint8_t *datagram, size_t bytes)
{
	struct cursor cursor = cursor_of(datagram, bytes);
	uint32_t version;

	if (cursor_number(&cursor, 1) & LONG_HEADER)
		return cursor_number(&cursor, 4);
	cursor_take(&cursor, 8); /* the connection's id */
	version = cursor_number(&cursor, 4);
	return is_googles(version) ? version : 0;
}

struct quic_version_text quic_version_text(uint32_t version)
{
	struct quic_version_text name;

	if (version == VERSION_1 || version == VERSION_2)
		snprintf(name.text, sizeof(name.text), "%d", version == VERSION_1 ? 1 : 2);
	else if (version >> 8 == DRAFT(0) >> 8)
		snprintf(name.text, sizeof(name.text), "draft-%u", version & 0xff);
	else if (is_googles(version))
		snprintf(name.text, sizeof(name.text), "%c0%c%c", version >> 24,
			 version >> 8 & 0xff, version & 0xff);
	else
		snprintf(name.text, sizeof(name.text), "0x%08x", version);
	return name;
}
