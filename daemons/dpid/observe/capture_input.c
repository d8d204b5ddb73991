// SPDX-License-Identifier: BSD-2-Clause
#include "observe/capture_input.h"

#include <archive.h>
#include <stdbool.h>

#define CHUNK_BYTES (128 << 10)
#define MAGIC_BYTES 4

struct capture_input {
	int fd;
	uint8_t *buffer;
	size_t capacity, start, end;

	struct archive *archive; /* NULL unless it is compressed */
	uint8_t *compressed;
	size_t unread; /* what was in the buffer when that became known */
};

static la_ssize_t read_compressed(struct archive *archive, void *context, const void **data)
{
	struct capture_input *input = context;
	ssize_t bytes = (ssize_t)input->unread ?: read(input->fd, input->compressed, CHUNK_BYTES);

	if (bytes < 0)
		archive_set_error(archive, errno, "%s", strerror(errno));
	input->unread = 0;
	*data = input->compressed;
	return bytes;
}

static int archive_failure(const struct capture_input *input, struct error *error)
{
	return error_set(error, EIO, "cannot uncompress it: %s",
			 archive_error_string(input->archive) ?: "it is damaged");
}

static int start_uncompressing(struct capture_input *input, struct error *error)
{
	struct archive_entry *entry;

	input->compressed = input->buffer;
	input->unread = input->end;
	input->end = 0;
	input->buffer = malloc(input->capacity);
	input->archive = archive_read_new();
	if (!input->buffer || !input->archive)
		return error_no_memory(error);
	archive_read_support_filter_gzip(input->archive);
	archive_read_support_filter_zstd(input->archive);
	archive_read_support_filter_lz4(input->archive);
	archive_read_support_format_raw(input->archive);
	if (archive_read_open(input->archive, input, NULL, read_compressed, NULL) != ARCHIVE_OK ||
	    archive_read_next_header(input->archive, &entry) != ARCHIVE_OK)
		return archive_failure(input, error);
	return 0;
}

static bool is_compressed(const uint8_t *magic)
{
	return memcmp(magic, "\x1f\x8b", 2) == 0 || memcmp(magic, "\x28\xb5\x2f\xfd", 4) == 0 ||
	       memcmp(magic, "\x04\x22\x4d\x18", 4) == 0;
}

struct capture_input *capture_input_open(int fd, struct error *error)
{
	struct capture_input *input = error_calloc(sizeof(*input), error);
	const uint8_t *magic;
	int result;

	if (!input)
		return NULL;
	*input = (struct capture_input){ fd, malloc(CHUNK_BYTES), .capacity = CHUNK_BYTES };
	result = input->buffer ? capture_input_peek(input, MAGIC_BYTES, &magic, error)
			       : error_no_memory(error);
	if (result > 0 && is_compressed(magic))
		result = start_uncompressing(input, error);
	if (result >= 0)
		return input;
	capture_input_close(input);
	return NULL;
}

void capture_input_close(struct capture_input *input)
{
	if (!input)
		return;
	archive_read_free(input->archive);
	free(input->compressed);
	free(input->buffer);
	free(input);
}

static int make_room(struct capture_input *input, size_t bytes, struct error *error)
{
	uint8_t *larger;

	input->end -= input->start;
	memmove(input->buffer, input->buffer + input->start, input->end);
	input->start = 0;
	if (bytes <= input->capacity)
		return 0;
	larger = realloc(input->buffer, bytes);
	if (!larger)
		return error_no_memory(error);
	input->buffer = larger;
	input->capacity = bytes;
	return 0;
}

static int truncated(struct error *error)
{
	return error_set(error, ENODATA, "truncated: the file ends within a record");
}

static int fill(struct capture_input *input, size_t bytes, struct error *error)
{
	if (make_room(input, bytes, error) < 0)
		return -ENOMEM;
	while (input->end < bytes) {
		uint8_t *at = input->buffer + input->end;
		/* libarchive would wait for all that it is asked for, or lose it to damage. */
		ssize_t got = input->archive
				      ? archive_read_data(input->archive, at, bytes - input->end)
				      : read(input->fd, at, input->capacity - input->end);

		if (got < 0)
			return input->archive ? archive_failure(input, error)
					      : error_errno(error, errno, "cannot read");
		if (!got)
			return input->end ? truncated(error) : 0;
		input->end += got;
	}
	return 1;
}

int capture_input_peek(struct capture_input *input, size_t bytes, const uint8_t **data,
		       struct error *error)
{
	int result = input->end - input->start >= bytes ? 1 : fill(input, bytes, error);

	*data = input->buffer + input->start;
	return result;
}

int capture_input_skip(struct capture_input *input, size_t bytes, struct error *error)
{
	while (bytes > input->end - input->start) {
		int result;

		bytes -= input->end - input->start;
		input->start = input->end;
		result = fill(input, MIN(bytes, CHUNK_BYTES), error);
		if (result <= 0)
			return result ?: truncated(error);
	}
	input->start += bytes;
	return 0;
}
