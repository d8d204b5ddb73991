// SPDX-License-Identifier: BSD-2-Clause
#include "observe/sync_wire.h"

#include <linux/ip_vs.h>
#include <stddef.h>

#define PACKED __attribute__((packed, may_alias))

#define VERSION 1
#define ENTRY_IPV6 1
#define ENTRY_SIZE_MASK 0x0fff /* the bits above are a version, which is 0 */

#define PARAMETER_OPTIONAL 0x40
#define PARAMETER_BEACON 0x3c
#define PARAMETER_DETAILS (PARAMETER_OPTIONAL | 0x3d)

#define DETAIL_LISTED 1
#define DETAIL_DISCARDED 2

struct PACKED header {
	uint8_t zero; /* version 0 has its count here */
	uint8_t sync_id;
	__be16 size;
	uint8_t count, version;
	__be16 spare;
};

/* The addresses of client, service and backend follow, and then parameters. */
struct PACKED head {
	uint8_t type, protocol;
	__be16 size;
	__be32 flags;
	__be16 state, client_port, service_port, backend_port;
	__be32 mark, timeout_s;
};

struct PACKED parameter {
	uint8_t type, size;
};

/* The source address follows. A later release may add more after that. */
struct PACKED details {
	uint8_t flags, state, forward, spare;
	__be16 source_port;
	__be32 owner, age_ms, client_next, backend_next, first_seq, seq_offset;
};

struct PACKED beacon_entry {
	struct head head;
	__be32 addresses[3];
	struct parameter parameter;
	__be16 flags;
	__be32 id, sequence, discards;
};

_Static_assert(sizeof(struct header) == 8 && sizeof(struct head) == 24, "as IPVS has them");
_Static_assert(sizeof(struct beacon_entry) % 4 == 0 &&
		       (sizeof(struct parameter) + sizeof(struct details)) % 4 == 0,
	       "our entries need no padding");

#define BEACON_PARAMETER_BYTES (sizeof(struct beacon_entry) - offsetof(struct beacon_entry, flags))

enum ipvs_state {
	IPVS_NONE,
	IPVS_ESTABLISHED,
	IPVS_SYN_SENT,
	IPVS_SYN_RECV,
	IPVS_FIN_WAIT,
	IPVS_TIME_WAIT,
	IPVS_CLOSE,
	IPVS_CLOSE_WAIT,
	IPVS_LAST_ACK,
	IPVS_LISTEN,
	IPVS_SYNACK,
};

static const struct {
	const char *name;
	enum lb_flow_state state;
} ipvs_states[] = {
	[IPVS_NONE] = { "NONE", LB_FLOW_CLOSED },
	[IPVS_ESTABLISHED] = { "ESTABLISHED", LB_FLOW_ESTABLISHED },
	[IPVS_SYN_SENT] = { "SYN_SENT", LB_FLOW_ANSWERED },
	[IPVS_SYN_RECV] = { "SYN_RECV", LB_FLOW_ANSWERED },
	[IPVS_FIN_WAIT] = { "FIN_WAIT", LB_FLOW_BACKEND_CLOSED },
	[IPVS_TIME_WAIT] = { "TIME_WAIT", LB_FLOW_CLOSED },
	[IPVS_CLOSE] = { "CLOSE", LB_FLOW_CLOSED },
	[IPVS_CLOSE_WAIT] = { "CLOSE_WAIT", LB_FLOW_CLIENT_CLOSED },
	[IPVS_LAST_ACK] = { "LAST_ACK", LB_FLOW_CLOSED },
	[IPVS_LISTEN] = { "LISTEN", LB_FLOW_ANSWERED },
	[IPVS_SYNACK] = { "SYNACK", LB_FLOW_ANSWERED },
};

int sync_state_from_ipvs(unsigned int number, enum lb_forward forward)
{
	if (number >= ARRAY_SIZE(ipvs_states))
		return -1;
	/* Where IPVS sees no replies, this is its state after the client's FIN. */
	if (number == IPVS_FIN_WAIT && forward == LB_FORWARD_DSR)
		return LB_FLOW_CLOSED;
	return ipvs_states[number].state;
}

int sync_ipvs_state_number(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(ipvs_states); i++) {
		if (strcasecmp(ipvs_states[i].name, name) == 0)
			return i;
	}
	return -1;
}

static enum ipvs_state ipvs_state_of(const struct sync_entry *entry)
{
	if (entry->is_affinity || entry->protocol != IPPROTO_TCP)
		return IPVS_NONE;
	switch (entry->state) {
	case LB_FLOW_OPENING:
	case LB_FLOW_ANSWERED:
		return IPVS_SYN_RECV;
	case LB_FLOW_ESTABLISHED:
		return IPVS_ESTABLISHED;
	case LB_FLOW_CLIENT_CLOSED:
		return IPVS_CLOSE_WAIT;
	case LB_FLOW_BACKEND_CLOSED:
		return IPVS_FIN_WAIT;
	case LB_FLOW_CLOSED:
		return entry->forward == LB_FORWARD_DSR ? IPVS_FIN_WAIT : IPVS_TIME_WAIT;
	default:
		return entry->discarded ? IPVS_ESTABLISHED : IPVS_CLOSE;
	}
}

static uint32_t ipvs_flags_of(const struct sync_entry *entry)
{
	uint32_t method =
		entry->forward == LB_FORWARD_DSR ? IP_VS_CONN_F_DROUTE : IP_VS_CONN_F_MASQ;

	if (entry->is_affinity)
		return method | IP_VS_CONN_F_TEMPLATE;
	return method | (ipvs_state_of(entry) == IPVS_ESTABLISHED ? 0 : IP_VS_CONN_F_INACTIVE);
}

void sync_write_begin(struct sync_writer *writer, size_t room)
{
	writer->used = sizeof(struct header) + sizeof(struct beacon_entry);
	writer->room = MIN(room, sizeof(writer->bytes));
	writer->count = 0;
}

static uint8_t *write_address(uint8_t *at, const struct address *address, bool ipv6)
{
	return ipv6 ? mempcpy(at, address->words, 16) : mempcpy(at, &address->words[3], 4);
}

static void write_details(uint8_t *at, const struct sync_entry *entry, bool ipv6)
{
	struct parameter parameter = { PARAMETER_DETAILS,
				       sizeof(struct details) + (ipv6 ? 16 : 4) };
	struct details details = {
		.flags = entry->listed * DETAIL_LISTED | entry->discarded * DETAIL_DISCARDED,
		.state = entry->state,
		.forward = entry->forward,
		.source_port = htons(entry->source.port),
		.owner = htonl(entry->owner),
		.age_ms = htonl(entry->age_ms),
		.client_next = htonl(entry->client_next),
		.backend_next = htonl(entry->backend_next),
		.first_seq = htonl(entry->first_seq),
		.seq_offset = htonl(entry->seq_offset),
	};

	at = mempcpy(at, &parameter, sizeof(parameter));
	at = mempcpy(at, &details, sizeof(details));
	write_address(at, &entry->source.address, ipv6);
}

static bool is_one_family(const struct sync_entry *entry, int family)
{
	return address_family(&entry->client.address) == family &&
	       address_family(&entry->service.address) == family &&
	       address_family(&entry->backend.address) == family &&
	       address_family(&entry->source.address) == family;
}

/* An entry of both IP versions goes as one of IPv6, with the other addresses mapped. */
bool sync_write_entry(struct sync_writer *writer, const struct sync_entry *entry)
{
	bool ipv6 = !is_one_family(entry, AF_INET);
	size_t address_bytes = ipv6 ? 16 : 4, size = sizeof(struct head) + 3 * address_bytes;

	if (entry->detailed)
		size += sizeof(struct parameter) + sizeof(struct details) + address_bytes;
	if (writer->used + size > writer->room)
		return false;

	struct head head = {
		.type = ipv6 ? ENTRY_IPV6 : 0,
		.protocol = entry->protocol,
		.size = htons(size),
		.flags = htonl(ipvs_flags_of(entry)),
		.state = htons(ipvs_state_of(entry)),
		.client_port = htons(entry->client.port),
		.service_port = htons(entry->service.port),
		.backend_port = htons(entry->backend.port),
		.timeout_s = htonl(entry->timeout_s),
	};
	uint8_t *at = mempcpy(writer->bytes + writer->used, &head, sizeof(head));

	at = write_address(at, &entry->client.address, ipv6);
	at = write_address(at, &entry->service.address, ipv6);
	at = write_address(at, &entry->backend.address, ipv6);
	if (entry->detailed)
		write_details(at, entry, ipv6);
	writer->used += size;
	writer->count++;
	return true;
}

void sync_write_end(struct sync_writer *writer, uint8_t sync_id, const struct sync_beacon *beacon)
{
	struct header header = { .sync_id = sync_id,
				 .size = htons(writer->used),
				 .count = writer->count + 1,
				 .version = VERSION };
	struct beacon_entry entry = {
		.head.size = htons(sizeof(entry)),
		.parameter = { PARAMETER_BEACON, BEACON_PARAMETER_BYTES },
		.flags = htons(beacon->flags),
		.id = htonl(beacon->id),
		.sequence = htonl(beacon->sequence),
		.discards = htonl(beacon->discards),
	};

	memcpy(mempcpy(writer->bytes, &header, sizeof(header)), &entry, sizeof(entry));
}

/* An entry whose sizes have been checked. */
struct frame {
	const struct head *head;
	size_t address_bytes;
	const struct details *details; /* or NULL */
	bool needs_more;	       /* it has a mandatory parameter, and we act on none */
};

static int read_parameters(const uint8_t *at, const uint8_t *end, struct frame *frame)
{
	while (at < end) {
		const struct parameter *parameter = (const void *)at;

		if ((size_t)(end - at) < sizeof(*parameter))
			return -EBADMSG;
		at += sizeof(*parameter);
		if (!parameter->size || parameter->size > end - at)
			return -EBADMSG;
		if (parameter->type == PARAMETER_DETAILS) {
			if (frame->details ||
			    parameter->size < sizeof(struct details) + frame->address_bytes)
				return -EBADMSG;
			frame->details = (const void *)at;
		}
		frame->needs_more |= !(parameter->type & PARAMETER_OPTIONAL);
		at += parameter->size;
	}
	return 0;
}

static int read_frame(struct sync_reader *reader, struct frame *frame)
{
	const uint8_t *start = reader->next;
	const struct head *head = (const void *)start;
	size_t rest = reader->end - start;

	if (rest < sizeof(*head) || head->type > ENTRY_IPV6)
		return -EBADMSG;
	*frame = (struct frame){ head, .address_bytes = head->type ? 16 : 4 };

	size_t size = ntohs(head->size), fixed = sizeof(*head) + 3 * frame->address_bytes;

	if (size > ENTRY_SIZE_MASK || size < fixed || size > rest)
		return -EBADMSG;
	reader->next += MIN(roundup(size, 4), rest);
	reader->left--;
	return read_parameters(start + fixed, start + size, frame);
}

static void read_beacon(struct sync_reader *reader)
{
	const struct beacon_entry *entry = (const void *)reader->next;
	struct frame frame;

	if (!reader->left || entry->head.type || ntohs(entry->head.size) < sizeof(*entry) ||
	    entry->parameter.type != PARAMETER_BEACON ||
	    entry->parameter.size < BEACON_PARAMETER_BYTES)
		return;
	reader->beacon = (struct sync_beacon){ ntohl(entry->id), ntohl(entry->sequence),
					       ntohl(entry->discards), ntohs(entry->flags) };
	read_frame(reader, &frame);
}

int sync_read_begin(struct sync_reader *reader, const void *message, size_t bytes)
{
	const struct header *header = message;

	if (bytes < sizeof(*header) || ntohs(header->size) != bytes)
		return -EBADMSG;
	if (header->zero || header->version != VERSION || header->spare)
		return -EPROTONOSUPPORT;
	*reader = (struct sync_reader){ (const uint8_t *)(header + 1),
					(const uint8_t *)message + bytes, header->count,
					.sync_id = header->sync_id };

	struct frame frame;

	for (struct sync_reader trial = *reader; trial.left;) {
		if (read_frame(&trial, &frame) < 0)
			return -EBADMSG;
	}
	read_beacon(reader);
	return 0;
}

static struct endpoint read_endpoint(const struct frame *frame, const void *addresses, int index,
				     __be16 port)
{
	return (struct endpoint){ address_from_raw(frame->head->type ? AF_INET6 : AF_INET,
						   (const uint8_t *)addresses +
							   index * frame->address_bytes),
				  ntohs(port) };
}

static bool read_details(const struct frame *frame, struct sync_entry *entry)
{
	const struct details *details = frame->details;

	entry->detailed = true;
	entry->listed = details->flags & DETAIL_LISTED;
	entry->discarded = details->flags & DETAIL_DISCARDED;
	entry->state = details->state;
	entry->forward = details->forward;
	entry->source = read_endpoint(frame, details + 1, 0, details->source_port);
	entry->owner = ntohl(details->owner);
	entry->age_ms = ntohl(details->age_ms);
	entry->client_next = ntohl(details->client_next);
	entry->backend_next = ntohl(details->backend_next);
	entry->first_seq = ntohl(details->first_seq);
	entry->seq_offset = ntohl(details->seq_offset);
	return details->state != LB_FLOW_CLAIMED && details->state <= LB_FLOW_BACKEND_CLOSED &&
	       details->forward <= LB_FORWARD_DSR;
}

/* IPVS's helpers, such as that for FTP, shift sequence numbers and expect connections. */
static bool is_plain(uint32_t flags)
{
	return !(flags & (IP_VS_CONN_F_SEQ_MASK | IP_VS_CONN_F_NO_CPORT)) &&
	       (flags & IP_VS_CONN_F_FWD_MASK) <= IP_VS_CONN_F_DROUTE;
}

/* Only full NAT goes from one IP version to the other. An affinity names the service by its key. */
static bool is_coherent(const struct sync_entry *entry)
{
	int front = address_family(&entry->client.address),
	    back = address_family(&entry->backend.address);

	return entry->is_affinity || (address_family(&entry->service.address) == front &&
				      address_family(&entry->source.address) == back &&
				      (front == back || entry->forward == LB_FORWARD_FULLNAT));
}

int sync_read_entry(struct sync_reader *reader, struct sync_entry *entry)
{
	struct frame frame;

	if (!reader->left || read_frame(reader, &frame) < 0)
		return 0;

	const struct head *head = frame.head;
	uint32_t flags = ntohl(head->flags);

	*entry = (struct sync_entry){
		.client = read_endpoint(&frame, head + 1, 0, head->client_port),
		.service = read_endpoint(&frame, head + 1, 1, head->service_port),
		.backend = read_endpoint(&frame, head + 1, 2, head->backend_port),
		.protocol = head->protocol,
		.is_affinity = flags & IP_VS_CONN_F_TEMPLATE,
		.forward = (flags & IP_VS_CONN_F_FWD_MASK) >= IP_VS_CONN_F_TUNNEL ? LB_FORWARD_DSR
										  : LB_FORWARD_NAT,
		.timeout_s = ntohl(head->timeout_s),
	};

	int state = entry->protocol == IPPROTO_TCP && !entry->is_affinity
			    ? sync_state_from_ipvs(ntohs(head->state), entry->forward)
			    : LB_FLOW_ESTABLISHED;

	if (frame.needs_more || !is_plain(flags) || state < 0 ||
	    (entry->protocol != IPPROTO_TCP && entry->protocol != IPPROTO_UDP))
		return -ENOTSUP;
	entry->state = state;
	entry->source = entry->client;
	if (frame.details && !read_details(&frame, entry))
		return -ENOTSUP;
	return is_coherent(entry) && is_one_family(entry, AF_INET) == !head->type ? 1 : -ENOTSUP;
}
