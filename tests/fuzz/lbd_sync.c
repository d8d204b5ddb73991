// SPDX-License-Identifier: BSD-2-Clause
/* A sync message from the network, and a line of IPVS's table. */
#include "fuzz.h"

#include "observe/ipvs_table.h"

static bool is_same(const struct sync_entry *a, const struct sync_entry *b)
{
	return endpoint_equal(&a->client, &b->client) && endpoint_equal(&a->service, &b->service) &&
	       endpoint_equal(&a->backend, &b->backend) && endpoint_equal(&a->source, &b->source) &&
	       a->protocol == b->protocol && a->is_affinity == b->is_affinity &&
	       a->forward == b->forward && a->state == b->state && a->timeout_s == b->timeout_s &&
	       a->owner == b->owner && a->first_seq == b->first_seq &&
	       a->seq_offset == b->seq_offset;
}

/* Whatever is accepted can be passed on. */
static void check_entry(const struct sync_entry *entry)
{
	struct sync_writer writer;
	struct sync_reader reader;
	struct sync_entry again;

	assert(entry->protocol == IPPROTO_TCP || entry->protocol == IPPROTO_UDP);
	assert(entry->state != LB_FLOW_CLAIMED && entry->state <= LB_FLOW_BACKEND_CLOSED);
	sync_write_begin(&writer, SYNC_MESSAGE_MIN_BYTES);
	assert(sync_write_entry(&writer, entry));
	sync_write_end(&writer, 0, &(struct sync_beacon){ .id = 1 });
	assert(sync_read_begin(&reader, writer.bytes, writer.used) == 0);
	assert(sync_read_entry(&reader, &again) == 1 && is_same(entry, &again));
	assert(sync_read_entry(&reader, &again) == 0);
}

static void read_message(const uint8_t *message, size_t bytes)
{
	struct sync_reader reader;
	struct sync_entry entry;

	if (sync_read_begin(&reader, message, bytes) < 0)
		return;
	for (int result; (result = sync_read_entry(&reader, &entry));) {
		if (result > 0)
			check_entry(&entry);
	}
	assert(!reader.left && reader.next <= reader.end);
}

void fuzz_one(const struct input *input)
{
	CLEANUP(free) uint8_t *sized = malloc(input->size ?: 1);
	struct error error = { "" };
	struct sync_entry entry;
	int result = ipvs_table_parse(input->text, &entry, &error);

	assert((result == -EINVAL) == (*error.text != 0));
	if (result > 0)
		check_entry(&entry);
	read_message(input->data, input->size);

	/* Few mutations would keep the size in the header right. */
	if (!sized || input->size < 4)
		return;
	memcpy(sized, input->data, input->size);
	sized[2] = input->size >> 8;
	sized[3] = input->size;
	read_message(sized, input->size);
}
