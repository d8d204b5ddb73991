// SPDX-License-Identifier: BSD-2-Clause
#include "config/check_pem.h"

#include "common/text.h"

#include <openssl/err.h>
#include <openssl/pem.h>

DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(struct pem_file *, pem_file_release)

static LIST_HEAD(, pem_file) loaded;

/* Without this, OpenSSL would ask at the terminal. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the type is OpenSSL's */
static int refuse_passphrase(UNUSED char *buffer, UNUSED int size, UNUSED int writing,
			     UNUSED void *arg)
{
	return -1;
}

static int add_certificate(struct pem_file *file, X509 *certificate)
{
	if (!file->first) {
		file->first = certificate;
	} else if (!sk_X509_push(file->rest, certificate)) {
		X509_free(certificate);
		return -ENOMEM;
	}
	return X509_STORE_add_cert(file->store, certificate) ? 0 : -ENOMEM;
}

static int read_certificates(struct pem_file *file, const char *text, struct error *error)
{
	CLEANUP(BIO_free) BIO *input = BIO_new_mem_buf(text, -1);
	int count = 0;

	file->rest = sk_X509_new_null();
	file->store = X509_STORE_new();
	if (!input || !file->rest || !file->store)
		return error_no_memory(error);
	/* An intermediate authority, or the server's own certificate, is as good as a root. */
	X509_STORE_set_flags(file->store, X509_V_FLAG_PARTIAL_CHAIN);
	for (X509 *next; (next = PEM_read_bio_X509_AUX(input, NULL, refuse_passphrase, NULL));
	     count++) {
		if (add_certificate(file, next) < 0)
			return error_no_memory(error);
	}
	if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
		return error_set(error, EINVAL, "certificate %d is damaged", count + 1);
	return 0;
}

static int read_key(struct pem_file *file, const char *text, struct error *error)
{
	if (!strstr(text, "PRIVATE KEY-----"))
		return 0;

	CLEANUP(BIO_free) BIO *input = BIO_new_mem_buf(text, -1);

	if (!input)
		return error_no_memory(error);
	file->key = PEM_read_bio_PrivateKey(input, NULL, refuse_passphrase, NULL);
	if (!file->key && strstr(text, "ENCRYPTED"))
		return error_set(
			error, EINVAL,
			"the private key is encrypted; \"openssl pkey -in FILE\" prints it without the passphrase");
	return file->key ? 0 : error_set(error, EINVAL, "the private key is damaged");
}

static struct pem_file *find_or_decode(const char *text, struct error *error)
{
	unsigned char digest[SHA256_DIGEST_LENGTH];
	struct pem_file *known;

	if (!SHA256((const unsigned char *)text, strlen(text), digest))
		return error_null(error, "out of memory");
	LIST_FOREACH(known, &loaded, link) {
		if (memcmp(known->digest, digest, sizeof(digest)) == 0)
			return pem_file_retain(known);
	}

	CLEANUP(pem_file_release) struct pem_file *file = error_calloc(sizeof(*file), error);

	if (!file)
		return NULL;
	file->references = 1;
	memcpy(file->digest, digest, sizeof(digest));
	LIST_INSERT_HEAD(&loaded, file, link);

	int result = read_certificates(file, text, error) ?: read_key(file, text, error);

	ERR_clear_error();
	return result < 0 ? NULL : TAKE(file);
}

struct pem_file *pem_file_load(const char *path, enum pem_need need, struct error *error)
{
	CLEANUP(free) char *text = text_read_file(path, PEM_FILE_MAX_BYTES, error);

	if (!text) {
		error_format_prefix(error, "a PEM file is needed");
		return NULL;
	}

	CLEANUP(pem_file_release) struct pem_file *file = find_or_decode(text, error);

	if (!file) {
		error_format_prefix(error, "%s", path);
		return NULL;
	}
	if (need == PEM_NEEDS_KEY ? !file->key : !file->first)
		return error_null(error, "%s holds no %s in PEM form", path,
				  need == PEM_NEEDS_KEY ? "private key" : "certificate");
	return TAKE(file);
}

struct pem_file *pem_file_retain(struct pem_file *file)
{
	if (file)
		file->references++;
	return file;
}

void pem_file_release(struct pem_file *file)
{
	if (!file || --file->references)
		return;
	LIST_REMOVE(file, link);
	X509_free(file->first);
	sk_X509_pop_free(file->rest, X509_free);
	X509_STORE_free(file->store);
	EVP_PKEY_free(file->key);
	free(file);
}

bool pem_file_fits_key(const struct pem_file *certificate, const struct pem_file *key)
{
	bool fits = X509_check_private_key(certificate->first, key->key) == 1;

	ERR_clear_error();
	return fits;
}
