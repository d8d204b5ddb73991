/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The certificates and the private key in a PEM file. A bundle of authorities takes long to decode,
 * and many services may name it, so files of equal content are one object. For one thread.
 */
#pragma once

#include "common/error.h"

#include <openssl/sha.h>
#include <openssl/x509.h>
#include <stdbool.h>
#include <sys/queue.h>

#define PEM_FILE_MAX_BYTES (1 << 20)

enum pem_need {
	PEM_NEEDS_CERTIFICATE,
	PEM_NEEDS_KEY,
};

struct pem_file {
	X509 *first;	       /* or NULL */
	STACK_OF(X509) * rest; /* its chain */
	X509_STORE *store;     /* all of them, as trusted */
	EVP_PKEY *key;	       /* or NULL */

	unsigned int references;
	unsigned char digest[SHA256_DIGEST_LENGTH];
	LIST_ENTRY(pem_file) link;
};

struct pem_file *pem_file_load(const char *path, enum pem_need need, struct error *error);
/* Both take NULL. */
struct pem_file *pem_file_retain(struct pem_file *file);
void pem_file_release(struct pem_file *file);

bool pem_file_fits_key(const struct pem_file *certificate, const struct pem_file *key);
