// SPDX-License-Identifier: BSD-2-Clause
/*
 * Leaves one of the packet benchmark's XDP programs on a device:
 *
 *   frames source DEVICE OUT FILE   turns each packet into the file's next frame, and sends it OUT
 *   frames sink DEVICE PORT         drops UDP to the port
 */
#include <err.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frames.skel.h"

#define FRAME_BYTES 60

static int device_index(const char *name)
{
	int index = if_nametoindex(name);

	if (!index)
		err(1, "cannot find %s", name);
	return index;
}

static void read_frames(struct frames_bpf *bpf, const char *path)
{
	const size_t room = sizeof(bpf->bss->frames) / sizeof(bpf->bss->frames[0]);
	FILE *file = fopen(path, "rbe");
	size_t count = 0;

	if (!file)
		err(1, "cannot open %s", path);
	while (count < room && fread(bpf->bss->frames[count].bytes, FRAME_BYTES, 1, file) == 1)
		count++;
	if (count == 0 || fgetc(file) != EOF)
		errx(1, "%s must hold 1 to %zu frames", path, room);
	fclose(file);
	bpf->rodata->frame_count = count;
}

int main(int argc, char **argv)
{
	struct frames_bpf *bpf = frames_bpf__open();
	struct bpf_program *program;

	if (!bpf)
		err(1, "cannot open the eBPF programs");
	if (argc == 5 && !strcmp(argv[1], "source")) {
		program = bpf->progs.send_frame;
		bpf->rodata->out_ifindex = device_index(argv[3]);
		read_frames(bpf, argv[4]);
	} else if (argc == 4 && !strcmp(argv[1], "sink")) {
		program = bpf->progs.sink_frame;
		bpf->rodata->sink_port = strtol(argv[3], NULL, 10);
	} else {
		errx(2, "usage: frames source DEVICE OUT FILE | frames sink DEVICE PORT");
	}
	if (frames_bpf__load(bpf))
		err(1, "cannot load the eBPF programs");
	if (bpf_xdp_attach(device_index(argv[2]), bpf_program__fd(program), XDP_FLAGS_DRV_MODE,
			   NULL))
		err(1, "cannot attach to %s", argv[2]);
	frames_bpf__destroy(bpf);
	return 0;
}
