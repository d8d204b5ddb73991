// SPDX-License-Identifier: BSD-2-Clause
#include "model/flow_table.h"

#include "require.h"
#include "workload/flows.h"
#include "workload/random.h"

/* Lookups in a vnf_table run its own read protocol, which reports each read here. */
static _Thread_local struct tracer {
	const char *memory;
	struct probe *probe;
} tracer;

static void trace_read(int what, const void *address, size_t bytes);

#define TABLE_TRACE trace_read
#include "table/internal.h"

#define NATIVE_FIRST_LINE (FIRST_TABLE_LINE + 1)
#define PREFETCH_AHEAD 16

static uint32_t native_line(const void *address)
{
	return NATIVE_FIRST_LINE + ((const char *)address - tracer.memory) / LINE_BYTES;
}

/* The version counters are left out: they stay in a core's L1, and an engine has lock bits. */
static void trace_read(int what, const void *address, size_t bytes)
{
	if (what == TABLE_ACCESS_TAGS)
		tracer.probe->buckets_searched++;
	else if (what != TABLE_ACCESS_VERSION)
		probe_read_entry(tracer.probe, NATIVE_FIRST_LINE,
				 (const char *)address - tracer.memory, bytes);
}

static void native_find(const struct vnf_table *table, const void *key, struct probe *probe)
{
	const struct table_view *view = &table->view;
	struct table_probe where = table_probe_for(view, key);
	uint64_t value;

	tracer = (struct tracer){ table->memory.base, probe };
	*probe = (struct probe){
		.metadata = FIRST_TABLE_LINE,
		.buckets = { native_line(&view->tags[where.bucket[0] * TABLE_WAYS]),
			     native_line(&view->tags[where.bucket[1] * TABLE_WAYS]) },
	};
	table_read(view, &where, key, &value);
}

/* Distinct flows differ within their first four bytes. */
static void random_key(uint32_t flow, struct vnf_header *key)
{
	uint64_t words[] = { (flow + 1ull) * 0x9e3779b97f4a7c15, random_mix(flow) };

	memcpy(key, words, IPV4_KEY_BYTES);
}

/* Large tables make the model itself wait for memory, unless it asks for a flow's lines early. */
static void prefetch_flow(const struct flow_table *flows, uint32_t flow)
{
	struct vnf_header key;

	random_key(flow, &key);
	if (flows->reference) {
		reference_prefetch(flows->reference, &key);
		return;
	}

	const struct table_view *view = &flows->native->view;
	struct table_probe where = table_probe_for(view, &key);

	for (int side = 0; side < 2; side++)
		__builtin_prefetch(&view->tags[where.bucket[side] * TABLE_WAYS]);
}

static void flow_table_trace(const void *context, uint64_t index, struct packet *packet)
{
	const struct flow_table *flows = context;
	struct vnf_header key;

	if (flows->headers) {
		key = flows->headers[index % flows->workload.packets];
	} else {
		bool hit = random_at(4, index, 1000000) < flows->hit_percent * 10000;

		prefetch_flow(flows, random_at(5, index + PREFETCH_AHEAD, flows->count));
		random_key(hit ? random_at(5, index, flows->count) : ~(uint32_t)index, &key);
	}
	if (flows->native)
		native_find(flows->native, &key, packet->probes);
	else
		reference_find(flows->reference, &key, packet->probes);
	packet->probes_needed = 1;
	packet->checks = 0;
}

struct flow_table *flow_table_new(enum flow_layout layout, uint32_t capacity, uint32_t key_bytes)
{
	struct flow_table *flows = allocate(1, sizeof(*flows));

	flows->workload = (struct workload){ flow_table_trace, flows, .tables = 1 };
	flows->key_bytes = key_bytes;
	flows->hit_percent = 100;
	if (layout == LAYOUT_VNF_TABLE)
		flows->native = flows_new_table(capacity, key_bytes, 1, VNF_SIMD_AUTO);
	else
		flows->reference =
			reference_new(capacity, key_bytes, &(uint32_t){ FIRST_TABLE_LINE });
	if (layout == LAYOUT_SINGLE_HASH)
		reference_use_single_hash(flows->reference);
	return flows;
}

static void flow_table_add(struct flow_table *flows, const struct vnf_header *key)
{
	flows->count++;
	if (flows->native) {
		require(vnf_table_insert(flows->native, key, &(uint64_t){ 0 }), "fill a table");
		flows->workload.end_line =
			NATIVE_FIRST_LINE + 1 +
			table_memory_bytes(&flows->native->view.shape) / LINE_BYTES;
	} else {
		reference_add(flows->reference, key);
		flows->workload.end_line = reference_end_line(flows->reference);
	}
}

void flow_table_fill(struct flow_table *flows, uint32_t count)
{
	struct vnf_header key;

	while (flows->count < count) {
		prefetch_flow(flows, flows->count + PREFETCH_AHEAD);
		random_key(flows->count, &key);
		flow_table_add(flows, &key);
	}
}

bool flow_table_try_fill(struct flow_table *flows, uint32_t count)
{
	struct vnf_header key;

	for (; flows->count < count; flows->count++) {
		prefetch_flow(flows, flows->count + PREFETCH_AHEAD);
		random_key(flows->count, &key);
		if (!reference_try_add(flows->reference, &key))
			break;
	}
	flows->workload.end_line = reference_end_line(flows->reference);
	return flows->count >= count;
}

struct flow_table *flow_table_filled(uint32_t count, uint32_t key_bytes)
{
	struct flow_table *flows =
		flow_table_new(LAYOUT_RTE_HASH, reference_capacity_for(count), key_bytes);

	flow_table_fill(flows, count);
	return flows;
}

struct flow_table *flow_table_recorded(enum flow_layout layout, const struct trace *trace)
{
	const struct vnf_header *headers = trace->headers;
	uint32_t key_bytes = IPV4_KEY_BYTES;

	for (size_t i = 0; i < trace->count; i++)
		if (headers[i].family == VNF_IPV6)
			key_bytes = sizeof(*headers);

	CLEANUP(vnf_table_destroy)
	struct vnf_table *seen =
		flows_new_table(reference_capacity_for(trace->count), key_bytes, 1, VNF_SIMD_AUTO);

	for (size_t i = 0; i < trace->count; i++)
		vnf_table_put(seen, &headers[i], &(uint64_t){ 0 });

	struct flow_table *flows =
		flow_table_new(layout, reference_capacity_for(vnf_table_count(seen)), key_bytes);

	/* In order of arrival, which is how rte_hash allots its entries. */
	for (size_t i = 0; i < trace->count; i++)
		if (!vnf_table_delete(seen, &headers[i], NULL))
			flow_table_add(flows, &headers[i]);
	flows->headers = headers;
	flows->workload.packets = trace->count;
	return flows;
}

void flow_table_free(struct flow_table *flows)
{
	reference_free(flows->reference);
	vnf_table_destroy(flows->native);
	free(flows);
}
