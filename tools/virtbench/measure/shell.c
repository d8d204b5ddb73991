// SPDX-License-Identifier: BSD-2-Clause
#include "measure/shell.h"

#include "common/text.h"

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
		text_shell_quote(out, variables[1]);
		fputc('\n', out);
	}
	fputs(body, out);
	if (fclose(out) == 0)
		return script;
	free(script);
	return NULL;
}
