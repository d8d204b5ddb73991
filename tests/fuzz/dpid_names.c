// SPDX-License-Identifier: BSD-2-Clause
/*
 * Where dpid finds names: QUIC's Initials, ClientHellos, HTTP requests and DNS messages.
 * No mutation would pass a packet's tag, so here the ciphers change nothing and accept anything.
 */
#include "fuzz.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/evp.h>

#include "config/domains.h"
#include "observe/cursor.h"
#include "observe/dns.h"
#include "observe/handshake.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
typeof(EVP_EncryptUpdate) __wrap_EVP_EncryptUpdate;
typeof(EVP_DecryptUpdate) __wrap_EVP_DecryptUpdate;
typeof(EVP_DecryptFinal_ex) __wrap_EVP_DecryptFinal_ex;

int __wrap_EVP_EncryptUpdate(UNUSED EVP_CIPHER_CTX *context, uint8_t *mask, int *mask_bytes,
			     const uint8_t *sample, int bytes)
{
	memcpy(mask, sample, bytes);
	memset(mask, 0, bytes);
	*mask_bytes = bytes;
	return 1;
}

static uint8_t last_byte;

int __wrap_EVP_DecryptUpdate(UNUSED EVP_CIPHER_CTX *context, uint8_t *out, int *out_bytes,
			     const uint8_t *in, int bytes)
{
	if (out)
		memcpy(out, in, bytes);
	last_byte = bytes ? in[bytes - 1] : 0;
	*out_bytes = bytes;
	return 1;
}

/* A packet that ends in 0xff fails every second time, as if its keys were new. */
int __wrap_EVP_DecryptFinal_ex(UNUSED EVP_CIPHER_CTX *context, UNUSED uint8_t *out, int *bytes)
{
	static bool odd;

	*bytes = 0;
	return last_byte != 0xff || (odd = !odd);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static struct inspector *inspector;
static struct domains *domains;
static struct quic_crypto *crypto;

void fuzz_start(void)
{
	struct error error;

	inspector = inspector_new(NULL, NULL, &error);
	crypto = quic_crypto_new(&error);
	assert(inspector && crypto);
	domains = domains_new(inspector, NULL, NULL, &error);
	assert(domains);
	inspector_use_domains(inspector, domains);
}

static void name_message(UNUSED void *context, const struct dns_message *message)
{
	struct verdict verdict = {};

	inspect_dns_name(inspector, message->name, &verdict);
	assert(verdict.protocol.app && strcmp(verdict.host, message->name) == 0);
	free(verdict.host);
}

/* The input is pieces, each after two bytes of length. For TCP they make one stream. */
static void try_pieces(const struct input *input, uint8_t ip_proto)
{
	struct cursor pieces = cursor_of(input->data, input->size);
	CLEAR(handshake_clear) struct handshake handshake = {};
	struct segment segment = { .ip_proto = ip_proto };
	struct dns_stream stream = {};
	struct dns_message message;

	if (ip_proto == IPPROTO_TCP)
		handshake_feed(
			&handshake, crypto,
			&(struct segment){ .ip_proto = ip_proto, .seq = -1, .tcp_flags = TH_SYN });
	for (int i = 0; pieces.left && i < INSPECT_TCP_PACKETS; i++) {
		size_t stated = cursor_number(&pieces, 2);
		struct cursor piece = cursor_take(&pieces, MIN(stated, pieces.left));
		CLEANUP(free) uint8_t *copy = malloc(piece.left);

		assert(copy);
		segment.payload = memcpy(copy, piece.at, piece.left);
		segment.bytes = piece.left;
		handshake_feed(&handshake, crypto, &segment);
		if (ip_proto == IPPROTO_TCP)
			assert(dns_stream_feed(&stream, &segment, name_message, NULL) == 0);
		else if (dns_parse(copy, piece.left, &message))
			name_message(NULL, &message);
		segment.seq += piece.left;
	}
	assert(strlen(quic_version_text(handshake.quic_version).text) > 0);
	if (handshake.hello && handshake.hello->ja4.head[0])
		assert(strspn(ja4_text(&handshake.hello->ja4).text + 10, "0123456789abcdef_") ==
		       26);
}

void fuzz_one(const struct input *input)
{
	try_pieces(input, IPPROTO_UDP);
	try_pieces(input, IPPROTO_TCP);
}
