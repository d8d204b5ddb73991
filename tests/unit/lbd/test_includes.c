// SPDX-License-Identifier: BSD-2-Clause
#include "check_main.h"
#include "config/config.h"
#include "config/reader.h"

#include <ftw.h>
#include <sys/stat.h>

#define WEB "[service web]\nlisten = 10.9.9.9:80\n"
#define API "[service api]\nlisten = 10.9.9.9:81\n"

static char folder[256];

/* A folder's name must not be taken for a glob. */
static void set_up(void)
{
	snprintf(folder, sizeof(folder), "%s/includes-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	ck_assert(mkdtemp(folder) && chdir(folder) == 0);
	ck_assert(mkdir("[x]", 0700) == 0 && mkdir("[x]/d", 0700) == 0);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
			UNUSED struct FTW *position)
{
	return remove(path);
}

static void tear_down(void)
{
	ck_assert(chdir("/") == 0);
	nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *text)
{
	CLEANUP(fclose) FILE *file = fopen(path, "we");

	ck_assert(file && fputs(text, file) >= 0);
}

START_TEST(files_are_found_from_the_one_that_names_them)
{
	struct error error = {};

	write_file("[x]/lb.conf", "[lbd]\ninclude = d/*.conf\ninclude = none/*\n" WEB);
	write_file("[x]/d/2.conf", "[service two]\nlisten = *:2\n");
	write_file("[x]/d/1.conf",
		   "\xef\xbb\xbf[LBD]\r\ninclude = ../all of it\r\n[service one]\r\nlisten = *:1");
	write_file("[x]/d/2.conf~", "not read");
	write_file("[x]/all of it", "[defaults]\nscheduler = maglev\n");

	CLEANUP(config_free) struct config *config = config_load("[x]/lb.conf", &error);

	ck_assert_msg(config, "%s", error.text);
	ck_assert(config->service_count == 3 && config->maglev_count == 3);
	ck_assert_str_eq(config->services[1].name, "one");
	ck_assert_str_eq(config->services[2].path, "[x]/d/2.conf");
}
END_TEST

static const struct {
	const char *included, *complaint;
} faults[] = {
	{ API "\nscheduler = x\n", "a.conf:4: scheduler: " },
	{ API "backend = fd00::1\n", "a.conf:3: backend: " },
	{ API "schedule_by = quic\n", "a.conf:1: [service api]: " },
	{ "backend = 10.2.0.11\n", "a.conf:1: a key before the first heading" },
	{ WEB, "a.conf:1: [service web]: that name is on line 4 of lb.conf already" },
	{ "[service b]\nlisten = 10.9.9.9:80\n",
	  "a.conf:1: [service b]: [service web] on line 4 of lb.conf" },
	{ "[defaults]\n",
	  "a.conf:1: a second [defaults] section; the first is on line 3 of lb.conf" },
	{ "[lbd]\ncontrol = /x\n", "a.conf:2: control: belongs in the main file" },
	{ "[lbd]\ninclude = ./lb.conf\n", "a.conf:2: include: ./lb.conf would include itself" },
	{ "[lbd]\ninclude = a*\n", "a.conf:2: include: a.conf would include itself" },
	{ "[lbd]\ninclude = b.conf\n", "a.conf:2: include: cannot read b.conf: No such file" },
	{ "[lbd]\ninclude = .\n", "a.conf:2: include: . is a folder" },
	{ "[lbd]\ninclude = /dev/null\n", "a.conf:2: include: /dev/null is not a plain file" },
};

START_TEST(a_fault_is_named_with_its_own_file_and_line)
{
	struct error error = {};

	write_file("lb.conf", "[lbd]\ninclude = a.conf\n[defaults]\n" WEB);
	write_file("a.conf", faults[_i].included);
	ck_assert_ptr_null(config_load("lb.conf", &error));
	ck_assert_msg(strstr(error.text, faults[_i].complaint) == error.text, "got: %s",
		      error.text);
}
END_TEST

/* Each file includes the next `width` times. */
static struct config *load_chain(int depth, int width, struct error *error)
{
	for (int i = 0; i <= depth; i++) {
		CLEANUP(fclose) FILE *file = fopen((char[]){ (char)('a' + i), 0 }, "we");

		fputs(i ? "[lbd]\n" : WEB "[lbd]\n", file);
		for (int j = 0; j < width && i < depth; j++)
			fprintf(file, "include = %c\n", 'b' + i);
	}
	return config_load("a", error);
}

START_TEST(depth_and_number_are_bounded)
{
	struct error error = {};
	CLEANUP(config_free)
	struct config *deepest = load_chain(CONFIG_INCLUDE_DEPTH_MAX, 1, &error);

	ck_assert_msg(deepest, "%s", error.text);
	ck_assert_ptr_null(load_chain(CONFIG_INCLUDE_DEPTH_MAX + 1, 1, &error));
	ck_assert_str_eq(error.text, "i:2: include: nested deeper than the limit of 8");
	ck_assert_ptr_null(load_chain(CONFIG_INCLUDE_DEPTH_MAX, 50, &error));
	ck_assert_msg(strstr(error.text, "the limit of 16384 files"), "got: %s", error.text);
}
END_TEST

Suite *test_suite(void)
{
	Suite *suite = suite_create("lb.conf's includes");
	TCase *test = tcase_create("includes");

	tcase_set_timeout(test, 120);
	tcase_add_checked_fixture(test, set_up, tear_down);
	tcase_add_test(test, files_are_found_from_the_one_that_names_them);
	tcase_add_loop_test(test, a_fault_is_named_with_its_own_file_and_line, 0,
			    ARRAY_SIZE(faults));
	tcase_add_test(test, depth_and_number_are_bounded);
	suite_add_tcase(suite, test);
	return suite;
}
