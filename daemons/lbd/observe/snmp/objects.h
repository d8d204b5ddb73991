/* SPDX-License-Identifier: BSD-2-Clause */
/* The objects that tell a machine's load: requests for them, and their values as a sample. */
#pragma once

#include "decide/load.h"
#include "observe/snmp/codec.h"

/* Where a walk of hrProcessorLoad stands. Row numbers are arbitrary, and change. */
struct snmp_walk {
	bool started;
	oid row;
};

/* These two return NULL without memory. */
netsnmp_pdu *snmp_objects_ask_scalars(enum load_measure measure);
netsnmp_pdu *snmp_objects_ask_processors(const struct snmp_walk *walk);

/* Values that are absent, of the wrong type or out of range are left out. */
void snmp_objects_read_scalars(const netsnmp_pdu *response, struct load_sample *sample);

/* Returns whether more rows may follow. */
bool snmp_objects_read_processors(const netsnmp_pdu *response, struct snmp_walk *walk,
				  struct load_sample *sample);
