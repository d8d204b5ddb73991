// SPDX-License-Identifier: BSD-2-Clause
#include "measure/shell.h"

#include <stdlib.h>

void shell_quote(FILE *out, const char *text)
{
	fputc('\'', out);
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\''", out);
		else
			fputc(*text, out);
	}
	fputc('\'', out);
}

char *shell_script(const char *body, const char *const *variables)
{
	char *script = NULL;
	size_t size;
	FILE *out = open_memstream(&script, &size);

	if (!out)
		return NULL;
	fputs("export LC_ALL=C PATH=\"$PATH:/usr/local/bin:/usr/bin:/usr/sbin\"\n", out);
	for (; variables && *variables; variables += 2) {
		fprintf(out, "%s=", variables[0]);
		shell_quote(out, variables[1]);
		fputc('\n', out);
	}
	fputs(body, out);
	if (fclose(out) == 0)
		return script;
	free(script);
	return NULL;
}
