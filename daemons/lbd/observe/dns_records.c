// SPDX-License-Identifier: BSD-2-Clause
/* The C library takes the reply apart, since c-ares 1.18 gives neither TTLs nor addresses for SRV.
 */
#include "observe/dns_records.h"

#include "common/array.h"
#include "common/text.h"

#include <arpa/nameser.h>
#include <resolv.h>

#define SRV_FIXED_BYTES 6 /* priority, weight and port */

const char *const dns_type_names[] = { "A", "AAAA", "SRV", NULL };

_Static_assert(sizeof(struct dns_record) ==
		       HOST_NAME_BYTES_MAX + 1 + SRV_FIXED_BYTES + sizeof(struct address),
	       "no padding");

int dns_records_add(struct dns_records *records, const struct dns_record *record)
{
	struct dns_record *copy = array_append(&records->items, &records->count, sizeof(*copy));

	if (!copy)
		return -ENOMEM;
	*copy = *record;
	return 0;
}

static int compare_records(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct dns_record));
}

static int compare_hosts(const void *a, const void *b)
{
	return strcmp(((const struct dns_record *)a)->host, ((const struct dns_record *)b)->host);
}

void dns_records_settle(struct dns_records *records)
{
	size_t kept = 1;

	if (!records->count)
		return;
	qsort(records->items, records->count, sizeof(*records->items), compare_records);
	for (size_t i = 1; i < records->count && kept < DNS_RECORDS_MAX; i++) {
		if (compare_records(&records->items[kept - 1], &records->items[i]) != 0)
			records->items[kept++] = records->items[i];
	}
	records->count = kept;
}

bool dns_records_equal(const struct dns_records *a, const struct dns_records *b)
{
	return a->count == b->count &&
	       (!a->count || memcmp(a->items, b->items, a->count * sizeof(*a->items)) == 0);
}

void dns_records_clear(struct dns_records *records)
{
	free(records->items);
	*records = (struct dns_records){};
}

/* The name goes into logs, TLS, HTTP and a program's environment, so only a plain one will do. */
static bool set_host(struct dns_record *record, const char *name)
{
	if (!backend_is_host_name(name) || name[strlen(name) - 1] == '.')
		return false;
	memcpy(record->host, name, strlen(name));
	text_lower(record->host);
	return true;
}

/* RFC 2181: a TTL with its top bit set counts as 0. */
static void note_ttl(struct dns_srv_reply *reply, const ns_rr *raw)
{
	reply->ttl_s = MIN(reply->ttl_s, raw->ttl > INT32_MAX ? 0 : raw->ttl);
}

static int read_service(const ns_msg *message, const ns_rr *raw, struct dns_srv_reply *reply)
{
	char target[NS_MAXDNAME];

	if (raw->type == ns_t_cname || raw->type == ns_t_srv)
		note_ttl(reply, raw);
	if (raw->type != ns_t_srv)
		return 0;
	if (raw->rdlength <= SRV_FIXED_BYTES ||
	    dn_expand(ns_msg_base(*message), ns_msg_end(*message), raw->rdata + SRV_FIXED_BYTES,
		      target, sizeof(target)) != raw->rdlength - SRV_FIXED_BYTES)
		return -EBADMSG;
	if (!*target)
		return 0; /* RFC 2782: there is no such service */

	struct dns_record record = { .priority = ns_get16(raw->rdata),
				     .weight = ns_get16(raw->rdata + 2),
				     .port = ns_get16(raw->rdata + 4) };

	if (record.port && set_host(&record, target))
		return dns_records_add(&reply->services, &record);
	reply->faulty++;
	return 0;
}

static int read_address(UNUSED const ns_msg *message, const ns_rr *raw, struct dns_srv_reply *reply)
{
	int family = raw->type == ns_t_a ? AF_INET : AF_INET6;
	struct dns_record record = {};

	if (raw->type != ns_t_a && raw->type != ns_t_aaaa)
		return 0;
	if (raw->rdlength != (family == AF_INET ? NS_INADDRSZ : NS_IN6ADDRSZ))
		return -EBADMSG;
	record.address = address_from_raw(family, raw->rdata);
	if (address_family(&record.address) != family || !reply->services.count ||
	    !set_host(&record, raw->name) ||
	    !bsearch(&record, reply->services.items, reply->services.count, sizeof(record),
		     compare_hosts))
		return 0;
	note_ttl(reply, raw);
	return dns_records_add(&reply->addresses, &record);
}

static int read_section(ns_msg *message, ns_sect section, typeof(read_service) *read_record,
			struct dns_srv_reply *reply)
{
	int result = 0;

	for (int i = 0; i < ns_msg_count(*message, section) && !result; i++) {
		ns_rr raw;

		if (ns_parserr(message, section, i, &raw) < 0)
			return -EBADMSG;
		if (raw.rr_class == ns_c_in)
			result = read_record(message, &raw, reply);
	}
	return result;
}

int dns_srv_reply_read(const uint8_t *message, size_t size, struct dns_srv_reply *reply)
{
	ns_msg parsed;

	if (size > NS_MAXMSG || ns_initparse(message, (int)size, &parsed) < 0)
		return -EBADMSG;
	reply->ttl_s = INT32_MAX;

	int result = read_section(&parsed, ns_s_an, read_service, reply);

	dns_records_settle(&reply->services);
	result = result ?: read_section(&parsed, ns_s_ar, read_address, reply);
	dns_records_settle(&reply->addresses);
	return result;
}

void dns_srv_reply_clear(struct dns_srv_reply *reply)
{
	dns_records_clear(&reply->services);
	dns_records_clear(&reply->addresses);
}

json_t *dns_records_to_json(const struct dns_records *records, enum dns_type type)
{
	json_t *array = json_array();

	ARRAY_FOREACH(record, records->items, records->count)
		json_array_append_new(
			array, type == DNS_SRV
				       ? json_pack("{s:s, s:i, s:i, s:i}", "target", record->host,
						   "port", record->port, "priority",
						   record->priority, "weight", record->weight)
				       : json_string(address_text(&record->address).text));
	return array;
}

static bool record_from_json(const json_t *item, enum dns_type type, struct dns_record *record)
{
	struct error ignored;

	if (type != DNS_SRV)
		return address_parse(json_string_value(item) ?: "", &record->address, &ignored) ==
			       0 &&
		       address_family(&record->address) == (type == DNS_A ? AF_INET : AF_INET6);
	record->port = json_get_uint(item, "port");
	record->priority = json_get_uint(item, "priority");
	record->weight = json_get_uint(item, "weight");
	return record->port && set_host(record, json_get_text(item, "target"));
}

int dns_records_from_json(const json_t *array, enum dns_type type, struct dns_records *records)
{
	for (size_t i = 0; i < json_array_size(array) && i < DNS_RECORDS_MAX; i++) {
		struct dns_record record = {};

		if (record_from_json(json_array_get(array, i), type, &record) &&
		    dns_records_add(records, &record) < 0)
			return -ENOMEM;
	}
	dns_records_settle(records);
	return 0;
}
