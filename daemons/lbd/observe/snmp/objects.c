// SPDX-License-Identifier: BSD-2-Clause
#include "observe/snmp/objects.h"

#include <string.h>

#define MAX_CORES 8192
#define ROWS_PER_REQUEST 48 /* so that an answer fits in one Ethernet frame */

struct object {
	oid name[12];
	size_t length;
};

#define OBJECT(...) \
	{ { 1, 3, 6, 1, __VA_ARGS__ }, 4 + sizeof((oid[]){ __VA_ARGS__ }) / sizeof(oid) }
#define SYSTEM_STAT(number) OBJECT(4, 1, 2021, 11, number, 0)

static const struct object sys_up_time = OBJECT(2, 1, 1, 3, 0);
static const struct object hr_processor_load = OBJECT(2, 1, 25, 3, 3, 1, 2);
static const struct object la_load_int = OBJECT(4, 1, 2021, 10, 1, 5, 1);
static const struct object ss_cpu_num_cpus = SYSTEM_STAT(67);
static const struct object ss_cpu_raw[LOAD_TICK_COUNT] = {
	[LOAD_TICK_USER] = SYSTEM_STAT(50),	 [LOAD_TICK_NICE] = SYSTEM_STAT(51),
	[LOAD_TICK_SYSTEM] = SYSTEM_STAT(52),	 [LOAD_TICK_IDLE] = SYSTEM_STAT(53),
	[LOAD_TICK_WAIT] = SYSTEM_STAT(54),	 [LOAD_TICK_KERNEL] = SYSTEM_STAT(55),
	[LOAD_TICK_INTERRUPT] = SYSTEM_STAT(56), [LOAD_TICK_SOFTIRQ] = SYSTEM_STAT(61),
	[LOAD_TICK_STEAL] = SYSTEM_STAT(64),
};

/* Frees the request and returns NULL if it cannot grow. */
static netsnmp_pdu *ask(netsnmp_pdu *request, const struct object *object)
{
	if (!request || snmp_add_null_var(request, object->name, object->length))
		return request;
	snmp_free_pdu(request);
	return NULL;
}

netsnmp_pdu *snmp_objects_ask_scalars(enum load_measure measure)
{
	netsnmp_pdu *request = ask(snmp_pdu_create(SNMP_MSG_GET), &ss_cpu_num_cpus);

	if (measure == LOAD_MEASURE_LOADAVG)
		return ask(request, &la_load_int);
	for (int i = 0; i < LOAD_TICK_COUNT; i++)
		request = ask(request, &ss_cpu_raw[i]);
	return ask(request, &sys_up_time);
}

netsnmp_pdu *snmp_objects_ask_processors(const struct snmp_walk *walk)
{
	netsnmp_pdu *request = snmp_pdu_create(SNMP_MSG_GETBULK);
	struct object after = hr_processor_load;

	if (!request)
		return NULL;
	request->non_repeaters = 0;
	request->max_repetitions = ROWS_PER_REQUEST;
	if (walk->started)
		after.name[after.length++] = walk->row;
	return ask(request, &after);
}

static bool read_number(const netsnmp_variable_list *variable, uint32_t *number)
{
	switch (variable->type) {
	case ASN_INTEGER:
	case ASN_COUNTER:
	case ASN_GAUGE:
	case ASN_TIMETICKS:
		*number = (uint32_t)*variable->val.integer;
		return true;
	default:
		return false;
	}
}

static bool find_number(const netsnmp_pdu *response, const struct object *object, uint32_t *number)
{
	for (const netsnmp_variable_list *v = response->variables; v; v = v->next_variable)
		if (!snmp_oid_compare(v->name, v->name_length, object->name, object->length))
			return read_number(v, number);
	return false;
}

void snmp_objects_read_scalars(const netsnmp_pdu *response, struct load_sample *sample)
{
	bool found[LOAD_TICK_COUNT];
	uint32_t number = 0;

	for (int i = 0; i < LOAD_TICK_COUNT; i++)
		found[i] = find_number(response, &ss_cpu_raw[i], &sample->ticks.count[i]);
	sample->has_ticks = found[LOAD_TICK_IDLE] && found[LOAD_TICK_USER];
	sample->has_uptime = find_number(response, &sys_up_time, &sample->uptime_cs);
	if (find_number(response, &ss_cpu_num_cpus, &number) && number <= MAX_CORES)
		sample->cores = number;
	if (find_number(response, &la_load_int, &number) && number <= INT32_MAX) {
		sample->has_loadavg = true;
		sample->loadavg = number / 100.0;
	}
}

bool snmp_objects_read_processors(const netsnmp_pdu *response, struct snmp_walk *walk,
				  struct load_sample *sample)
{
	const struct object *column = &hr_processor_load;

	for (const netsnmp_variable_list *v = response->variables; v; v = v->next_variable) {
		uint32_t percent = 0;

		if (v->name_length != column->length + 1 ||
		    memcmp(v->name, column->name, column->length * sizeof(oid)) ||
		    (walk->started && v->name[column->length] <= walk->row) ||
		    !read_number(v, &percent) || percent > 100 || sample->processors == MAX_CORES)
			return false;
		*walk = (struct snmp_walk){ .started = true, .row = v->name[column->length] };
		sample->processors++;
		sample->processor_percent += percent;
	}
	return response->variables != NULL;
}
