// SPDX-License-Identifier: BSD-2-Clause
/* HALO's three instructions over a table. With the argument "kernel", the module runs them. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <vnf/halo.h>

static int look_up(struct vnf_halo *halo, struct vnf_table *table)
{
	struct vnf_halo_table *attached;
	struct vnf_halo_line *line;
	uint64_t key = 7, value;
	int error;

	if ((error = vnf_halo_attach(halo, table, &attached)) ||
	    (error = vnf_halo_line_create(halo, &line)) ||
	    (error = vnf_halo_lookup_b(attached, &key, &value)))
		return error;
	printf("LOOKUP_B: %" PRIu64 " -> %" PRIu64 "\n", key, value);

	for (unsigned int slot = 0; slot < VNF_HALO_LINE_SLOTS; slot++) {
		key = 96 + slot;
		if ((error = vnf_halo_lookup_nb(attached, &key, line, slot)))
			return error;
	}
	while (vnf_halo_snapshot_read(line).pending)
		continue; /* other work goes here */
	for (unsigned int slot = 0; slot < VNF_HALO_LINE_SLOTS; slot++) {
		const uint64_t *found = vnf_halo_line_value(line, slot);

		if (found)
			printf("LOOKUP_NB: %u -> %" PRIu64 "\n", 96 + slot, *found);
	}
	return 0;
}

int main(int argc, char **argv)
{
	struct vnf_table_options shape = {
		.size = sizeof(shape),
		.capacity = 1000,
		.key_size = sizeof(uint64_t),
		.value_size = sizeof(uint64_t),
	};
	struct vnf_halo_options options = { .size = sizeof(options) };
	struct vnf_table *table = NULL;
	struct vnf_halo *halo = NULL;
	int error = vnf_table_create(&shape, &table);

	for (uint64_t key = 0; !error && key < 100; key++)
		error = vnf_table_insert(table, &key, &(uint64_t){ key * key });
	if (argc > 1 && !strcmp(argv[1], "kernel"))
		options.backend = VNF_HALO_KERNEL;
	if (!error)
		error = vnf_halo_create(&options, &halo);
	if (!error)
		error = look_up(halo, table);
	if (error)
		fprintf(stderr, "halo: %s\n", strerror(-error));
	vnf_halo_destroy(halo);
	vnf_table_destroy(table);
	return error != 0;
}
