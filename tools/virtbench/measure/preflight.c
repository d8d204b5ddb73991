// SPDX-License-Identifier: BSD-2-Clause
/* Looks at both sides before anything is measured. */
#include "measure/run.h"

#include "common/log.h"
#include "common/text.h"

#include <string.h>
#include <sys/stat.h>

/* What a side must have left over once a probe has taken its memory. */
#define SPARE_MEMORY_MIB 64
#define MIB (1 << 20)

static const char script[] =
	"echo \"name=$(uname -n)\"\n"
	"{ cat /proc/cpuinfo; lscpu; } 2>/dev/null | sed -n 's/^[Mm]odel name[^:]*:/cpu=/p' | "
	"head -n 1\n"
	"echo \"cpus=$(grep -c ^processor /proc/cpuinfo)\"\n"
	"echo \"kernel=$(uname -srm)\"\n"
	"sed -n 's/^MemAvailable:/available_kib=/p' /proc/meminfo\n"
	"echo macs=$(cat /sys/class/net/*/address 2>/dev/null)\n"
	"for tool in $tools; do\n"
	"  echo \"$tool=$($tool --version 2>/dev/null | sed -n '1s/^[a-z]*[- ]\\([^ ]*\\).*/\\1/p')\"\n"
	"done\n"
	"for tool in apt-get dnf zypper apk pacman; do\n"
	"  if command -v $tool >/dev/null; then echo installer=$tool; break; fi\n"
	"done\n"
	"echo \"user=$(id -u)\"\n"
	"if [ -f \"$disk\" ] || [ -b \"$disk\" ]; then\n"
	"  { failure=$({ dd if=\"$disk\" bs=1048576 skip=$last_mib count=1 2>&4 |\n"
	"      echo disk_bytes=$(wc -c) >&3; } 4>&1); } 3>&1\n"
	"  printf '%s\\n' \"$failure\" | sed -n 's/^dd: .*: /disk_error=/p'\n"
	"elif [ -e \"$disk\" ]; then\n"
	"  echo 'disk_error=it is neither a file nor a block device'\n"
	"elif [ -n \"$disk\" ]; then\n"
	"  ls -dL -- \"$disk\" 2>&1 | sed -n '$s/.*: /disk_error=/p'\n"
	"fi\n";

/* A side, and the lines of KEY=VALUE that it printed. */
struct findings {
	const struct target *target;
	json_t *values;
};

static const char *value_of(const struct findings *findings, const char *key)
{
	return json_string_value(json_object_get(findings->values, key)) ?: "";
}

static bool needs(unsigned int selected, enum tool tool)
{
	for (size_t i = 0; i < PROBE_COUNT; i++) {
		if (selected & 1U << i && probes[i].tool == tool)
			return true;
	}
	return false;
}

static int look(const struct findings *findings, unsigned int selected, struct error *error)
{
	const struct target *target = findings->target;
	const char *disk = needs(selected, TOOL_FIO) ? target->disk : "";
	char tools[64] = "";
	CLEAR(output_clear) struct output output = { 0 };

	for (int tool = 0; tool < TOOL_COUNT; tool++) {
		if (needs(selected, tool))
			text_append(tools, sizeof(tools), " %s", tool_names[tool]);
	}

	int result = target_run(target, script,
				(const char *[]){ "tools", tools, "disk", disk, "last_mib",
						  decimal(CACHED_READ_MIB - 1).text, NULL },
				0, &output, error);

	if (result == 0 && output.status != 0)
		result = output_failure(&output, error);
	for (char *rest = output.out, *line; result == 0 && (line = strsep(&rest, "\n"));) {
		const char *key = strsep(&line, "=");

		if (line && !json_object_get(findings->values, key))
			json_object_set_new(findings->values, key, json_text(line));
	}
	if (result == 0 || result == -EINTR)
		return result;
	if (target->agent)
		text_append(error->text, sizeof(error->text),
			    "; install and start qemu-guest-agent there with guest-exec allowed, "
			    "or use --ssh");
	return error_prefix(error, result, "cannot run a command on %s", target->name);
}

/* An address can lead to any machine, and its figures would be reported as the domain's. */
static int check_identity(const struct testbed *testbed, const struct findings *guest,
			  struct error *error)
{
	if (!testbed->guest.ssh || !*testbed->vm->macs)
		return 0;
	for (char *rest = strdupa(testbed->vm->macs), *mac; (mac = strtok_r(rest, " ", &rest));) {
		if (text_has_word(value_of(guest, "macs"), mac))
			return 0;
	}
	return error_set(error, EINVAL,
			 "--ssh %s is not the guest %s: it has none of its MACs (%s)",
			 testbed->guest.ssh, testbed->vm->name, testbed->vm->macs);
}

static int explain_disk(const struct findings *findings, const char *option, struct error *error)
{
	const char *cause = value_of(findings, "disk_error");
	bool refused = strcmp(cause, "Permission denied") == 0 ||
		       strcmp(cause, "Operation not permitted") == 0;
	bool is_root = strcmp(value_of(findings, "user"), "0") == 0;

	/* dd finds the end of a file in silence, but cannot seek past that of a device. */
	if (!*cause || strcmp(cause, "Invalid argument") == 0 ||
	    strcmp(cause, "cannot skip to specified offset") == 0)
		cause = "it is smaller than that";
	return error_set(
		error, ENOENT,
		"%s cannot read %d MiB from %s: %.80s%s; %sname another device or file with %s",
		findings->target->name, CACHED_READ_MIB, findings->target->disk, cause,
		refused && is_root ? ", even for root, as in a container" : "",
		refused && !is_root ? "be root there, or " : "", option);
}

static int check_target(const struct findings *findings, const struct probe *probe,
			const char *option, struct error *error)
{
	const struct target *target = findings->target;
	const char *available = value_of(findings, "available_kib");
	unsigned int needed_mib = probe->memory_mib + SPARE_MEMORY_MIB;

	if (probe->memory_mib && *available && strtod(available, NULL) / 1024 < needed_mib)
		return error_set(error, ENOMEM,
				 "%s has less than the %u MiB of free memory it needs",
				 target->name, needed_mib);
	if (probe->tool != TOOL_FIO)
		return 0;
	if (!*target->disk)
		return error_set(error, ENOENT, "found no disk for %s to read; name one with %s",
				 target->name, option);
	if (strtol(value_of(findings, "disk_bytes"), NULL, 10) != MIB)
		return explain_disk(findings, option, error);
	return 0;
}

static int check_probe(const struct testbed *testbed, const struct findings *host,
		       const struct findings *guest, const struct probe *probe, struct error *error)
{
	if (probe->destination == DESTINATION_HOST && !*testbed->host_address.text)
		return error_set(error, ENETUNREACH,
				 "found no address at which the guest reaches the host; name one "
				 "with --host-address");
	return check_target(host, probe, "--host-disk", error)
		       ?: check_target(guest, probe, "--guest-disk", error);
}

static bool was_asked_for(const struct settings *settings, const struct probe *probe)
{
	const struct options *options = settings->options;

	return settings->kind == RUN_MATRIX || options->only ||
	       (probe->tool == TOOL_FIO && (options->host_disk || options->guest_disk));
}

static int drop_impossible(const struct testbed *testbed, const struct findings *host,
			   const struct findings *guest, unsigned int *selected, json_t *notes,
			   struct error *error)
{
	for (size_t i = 0; i < PROBE_COUNT; i++) {
		const struct probe *probe = &probes[i];

		if (!(*selected & 1U << i) || check_probe(testbed, host, guest, probe, error) == 0)
			continue;
		if (was_asked_for(testbed->settings, probe))
			return error_prefix(error, EINVAL, "%s", probe->id);
		log_warning("skipping %s: %s", probe->id, error->text);
		lines_add(notes, "Skipped %s: %s.", probe->id, error->text);
		*selected &= ~(1U << i);
	}
	return 0;
}

/* The guest only picks among these: a command to paste as root must not be in its words. */
static const char *install_command(const struct findings *findings)
{
	static const char *const commands[][2] = {
		{ "apt-get", "apt-get install" }, { "dnf", "dnf install" },
		{ "zypper", "zypper install" },	  { "apk", "apk add" },
		{ "pacman", "pacman -S" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(value_of(findings, "installer"), commands[i][0]) == 0)
			return commands[i][1];
	}
	return "install";
}

static void list_missing(const struct findings *findings, unsigned int selected, char *text,
			 size_t size)
{
	char missing[64] = "";

	for (int tool = 0; tool < TOOL_COUNT; tool++) {
		if (needs(selected, tool) && !*value_of(findings, tool_names[tool]))
			text_append(missing, sizeof(missing), " %s", tool_names[tool]);
	}
	if (*missing)
		text_append(text, size, "%son %s, %s%s", *text ? "; " : "", findings->target->name,
			    install_command(findings), missing);
}

static void record(const struct findings *findings, unsigned int selected, json_t *facts)
{
	static const char *const keys[] = { "cpu", "cpus", "kernel" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		facts_set(facts, keys[i], value_of(findings, keys[i]));
	for (int tool = 0; tool < TOOL_COUNT; tool++)
		facts_set(facts, tool_names[tool], value_of(findings, tool_names[tool]));
	if (needs(selected, TOOL_FIO))
		facts_set(facts, "disk", findings->target->disk);
}

static void record_version(json_t *facts, const char *key, unsigned long version)
{
	if (version)
		json_object_set_new(facts, key,
				    json_sprintf("%lu.%lu.%lu", version / 1000000,
						 version / 1000 % 1000, version % 1000));
}

static void record_domain(const struct testbed *testbed, json_t *facts)
{
	facts_set(facts, "name", testbed->vm->name);
	facts_set(facts, "accelerator", testbed->vm->accelerator);
	record_version(facts, "qemu", testbed->vm->qemu_version);
	record_version(facts, "libvirt", testbed->vm->libvirt_version);
	facts_set(facts, "transport", testbed->guest.ssh ? "ssh" : "agent");
}

static void note_what_misleads(const struct testbed *testbed, unsigned int selected,
			       struct results *results)
{
	struct stat image;

	if (needs(selected, TOOL_FIO) && stat(testbed->host.disk, &image) == 0 &&
	    S_ISREG(image.st_mode) && image.st_blocks * 512.0 < 0.9 * image.st_size)
		lines_add(results->notes, "%s is sparse: its holes read at the speed of memory.",
			  testbed->host.disk);
	for (int tool = 0; testbed->vm && tool < TOOL_COUNT; tool++) {
		const char *name = tool_names[tool];

		if (strcmp(json_get_text(results->host, name),
			   json_get_text(results->guest, name)) != 0)
			lines_add(results->notes,
				  "Host and guest have different versions of %s, which can account "
				  "for some of a difference.",
				  name);
	}
}

/* What "both at once" needs covers what sending alone needs. */
static int try_paths(const struct testbed *testbed, unsigned int selected, struct error *error)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < PROBE_COUNT; i++) {
		bool covered = !probes[i].together && selected & 2U << i;

		if (selected & 1U << i && probes[i].destination != DESTINATION_NONE && !covered)
			result = testbed_try_paths(testbed, &probes[i], error);
	}
	return result;
}

int preflight(const struct testbed *testbed, unsigned int *selected, struct results *results,
	      struct error *error)
{
	json_auto_t *of_host = json_object(), *of_guest = json_object();
	struct findings host = { &testbed->host, of_host }, guest = { &testbed->guest, of_guest };
	char missing[256] = "";

	if (testbed->guest.agent && !testbed->vm->has_agent)
		return error_set(error, ENOTSUP,
				 "the guest %s has no channel for the QEMU guest agent; add one "
				 "(org.qemu.guest_agent.0), or use --ssh USER@ADDRESS",
				 testbed->vm->name);

	int result = look(&host, *selected, error) ?: look(&guest, *selected, error) ?:
		     check_identity(testbed, &guest, error) ?:
		     drop_impossible(testbed, &host, &guest, selected, results->notes, error);

	if (result < 0)
		return result;
	list_missing(&host, *selected, missing, sizeof(missing));
	if (testbed->vm)
		list_missing(&guest, *selected, missing, sizeof(missing));
	if (*missing)
		return error_set(error, ENOENT, "tools are missing: %s", missing);

	facts_set(results->host, "name", value_of(&host, "name"));
	record(&host, *selected, results->host);
	if (testbed->vm) {
		record_domain(testbed, results->guest);
		record(&guest, *selected, results->guest);
	}
	note_what_misleads(testbed, *selected, results);
	return try_paths(testbed, *selected, error);
}
