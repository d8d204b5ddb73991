// SPDX-License-Identifier: BSD-2-Clause
#include "fuzz.h"

#include "common/report/json.h"
#include "common/text.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char scratch[] = "/dev/shm/vnfkit-fuzz-XXXXXX";
static char *output;
static size_t output_bytes;

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
			UNUSED struct FTW *position)
{
	return remove(path);
}

static void remove_scratch(void)
{
	nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

__attribute__((weak)) void fuzz_start(void)
{
}

int LLVMFuzzerInitialize(UNUSED int *argc, UNUSED char ***argv)
{
	if (!mkdtemp(scratch) || chdir(scratch) < 0)
		abort();
	atexit(remove_scratch);
	json_object_seed(1);
	fuzz_start();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(free) char *text = strndup((const char *)data, size);

	assert(text);
	fuzz_one(&(struct input){ data, size, text });
	return 0;
}

static void make_folders(const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		CLEANUP(free) char *folder = strndup(path, slash - path);

		mkdir(folder, 0700);
	}
}

void fuzz_write(const char *path, const void *data, size_t size)
{
	if (access(path, F_OK) < 0)
		make_folders(path);

	CLEANUP(close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	if (write(fd, data, size) != (ssize_t)size)
		abort();
}

const char *fuzz_file(const struct input *input)
{
	fuzz_write(FUZZ_FILE, input->data, input->size);
	return FUZZ_FILE;
}

bool fuzz_accepted(bool accepted, const struct error *error)
{
	assert(accepted || strstr(error->text, FUZZ_FILE));
	return accepted;
}

FILE *fuzz_output_open(void)
{
	free(TAKE(output));

	FILE *out = open_memstream(&output, &output_bytes);

	assert(out);
	return out;
}

const char *fuzz_output_close(FILE *out)
{
	fclose(out);

	CLEANUP(free) char *shown = strdup(output);

	assert(shown && strlen(shown) == output_bytes);
	text_make_printable(shown);
	/* JSON leaves DEL as it is, and a terminal ignores it. */
	for (size_t i = 0; i < output_bytes; i++)
		assert(shown[i] == output[i] || output[i] == '\n' || output[i] == 0x7f);
	return output;
}
