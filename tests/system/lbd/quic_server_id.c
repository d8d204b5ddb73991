// SPDX-License-Identifier: BSD-2-Clause
/*
 * Preloaded into ngtcp2's server, which has no option for it: puts the two bytes of $QUIC_SERVER_ID
 * after the first byte of each connection id. The server draws nothing else of that size.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

#define CONNECTION_ID_BYTES 18

int gnutls_rnd(int level, void *data, size_t size);

int gnutls_rnd(int level, void *data, size_t size)
{
	typeof(gnutls_rnd) *real = dlsym(RTLD_NEXT, "gnutls_rnd");
	const char *text = getenv("QUIC_SERVER_ID");
	int result = real(level, data, size);
	uint8_t *bytes = data;

	if (text && size == CONNECTION_ID_BYTES) {
		unsigned long id = strtoul(text, NULL, 16);

		bytes[1] = id >> 8;
		bytes[2] = id;
	}
	return result;
}
