// SPDX-License-Identifier: BSD-2-Clause
/* What a backend sends to lbd: the answer to an HTTP check, and SNMP datagrams. */
#include "fuzz.h"

#include "http_text.h"
#include "load_options.h"
#include "snmp_objects.h"

#define REQUEST_ID 1

static struct snmp_access accesses[2];

void fuzz_start(void)
{
	load_options_complete(&accesses[0].options, &(struct load_options){ 0 });
	load_options_complete(&accesses[1].options, &(struct load_options){ .user = "lbd" });
	assert(snmp_codec_init() && snmp_access_derive(&accesses[1]));
}

/* An answer arrives in pieces, and a verdict must not depend on where it was cut. */
static void try_http(const struct input *input)
{
	int status = http_text_status((const char *)input->data, input->size);
	int earlier = http_text_status((const char *)input->data, input->size / 2);

	assert(status == HTTP_STATUS_INVALID || status == HTTP_STATUS_INCOMPLETE ||
	       (status >= 200 && status <= 999));
	assert(earlier == HTTP_STATUS_INCOMPLETE || earlier == status);
}

static void take_response(const netsnmp_pdu *response, struct load_options options)
{
	struct load_sample sample = { 0 };
	struct load_track track = { 0 };

	snmp_objects_read_scalars(response, &sample);
	snmp_objects_read_processors(response, &(struct snmp_walk){ 0 }, &sample);
	/* The counters are compared with those of an earlier poll, at zero. */
	load_track_sample(&track, &options, &(struct load_sample){ 1, .has_ticks = true }, 0);
	load_track_sample(&track, &options, &sample, 5000);
	options.measure = LOAD_MEASURE_LOADAVG;
	load_track_sample(&track, &options, &sample, 10000);
	assert(track.status.free_cores >= 0 && track.status.free_cores <= track.status.cores);
}

static void try_snmp(const struct input *input, const struct snmp_access *access)
{
	struct snmp_engine engine = { 0 };
	CLEANUP(free) uint8_t *datagram = calloc(1, SNMP_DATAGRAM_SIZE);

	assert(datagram);
	/* Under version 3 the first datagram names the engine, and the second can be a response. */
	for (int i = 0; i < 2; i++) {
		memcpy(datagram, input->data, input->size);

		netsnmp_pdu *pdu =
			snmp_codec_decode(access, &engine, REQUEST_ID, datagram, input->size);

		if (!pdu)
			return;
		assert(engine.id_length <= sizeof(engine.id));
		if (pdu->command == SNMP_MSG_REPORT)
			snmpv3_get_report_type(pdu);
		else
			take_response(pdu, access->options);
		snmp_free_pdu(pdu);
	}
}

void fuzz_one(const struct input *input)
{
	try_http(input);
	for (size_t i = 0; i < ARRAY_SIZE(accesses) && input->size <= SNMP_DATAGRAM_SIZE; i++)
		try_snmp(input, &accesses[i]);
}
