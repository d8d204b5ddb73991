// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The two ends of lbd's packet benchmarks. send_frame turns a batch of datagrams into the first
 * frames. check_frame takes each one that the balancer sends on, and turns it into the next, until
 * the job's count is used up. So the balancer's veth gets frames as from a NIC's driver, in batches
 * and without an skb, and the ends allocate nothing.
 *
 * A flow is a number, from which its client's address and port follow.
 */
#include "headers.h"

#define FLOW_BITS 22
#define FLOW_MASK ((1U << FLOW_BITS) - 1)
#define GOLDEN_INVERSE 0x0e8b2f51U
#define SYN_OPTION_BYTES 20
#define PAYLOAD_BYTES 6 /* zeros, which fill the shortest frame in IPv4 */
#define LAPS 2048	/* then the sequence numbers start again, so they stay in the window */

_Static_assert(GOLDEN *GOLDEN_INVERSE == 1, "an address must give its flow back");

/* What a CPU sends and expects. bench/lbd/wire.py has the same layout. */
struct job {
	__u8 frame[96]; /* with the lowest address and port of each end, and no checksums */
	__u32 ifindex;
	__u32 unsent;
	__u32 first, flows; /* the range that it walks */
	__u32 step;	    /* from the flow at one position to that at the next */
	__u32 stride;	    /* the CPUs that take the positions in turn */
	__u32 position, lap, first_lap;
	__u32 service, first_backend; /* the last words of the addresses */
	__u32 backends;
	__u16 first_port, ports; /* of the service */
	__u16 backend_port;
	__u16 sink_mac[ETH_ALEN / 2];
	__u8 ipv6, syn, reply, tunnel;
	__u8 opening; /* SYNs of flows that will go on */
	__u32 right, wrong;
	__u64 finished_ns;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct job);
} jobs SEC(".maps");

/* Where each flow's SYN arrived. */
__u8 backend_of[FLOW_MASK + 1];

INLINE __u16 client_port(__u32 flow)
{
	return 0x8000 | (flow * GOLDEN) >> 17;
}

INLINE __u16 service_port(const struct job *job, __u32 flow)
{
	return job->first_port + flow % job->ports;
}

INLINE __u32 tcp_bytes(bool syn)
{
	return sizeof(struct tcphdr) + (syn ? SYN_OPTION_BYTES : PAYLOAD_BYTES);
}

/* The addresses lie just before the TCP header. */
INLINE __u16 tcp_checksum(const void *tcp, const bool ipv6, const bool syn)
{
	const __u32 addresses = ipv6 ? 32 : 8;

	return checksum_of(sum_words(tcp - addresses, addresses + tcp_bytes(syn)) +
			   bpf_htons(IPPROTO_TCP + tcp_bytes(syn)));
}

INLINE __u32 take_flow(struct job *job)
{
	__u32 flow = job->first + (__u64)job->position * job->step % job->flows;

	job->position += job->stride;
	if (job->position >= job->flows) {
		job->position -= job->flows;
		job->lap++;
	}
	return flow & FLOW_MASK;
}

INLINE int fill(struct xdp_md *xdp, struct job *job, const bool ipv6, const bool syn)
{
	const __u32 bytes = ETH_HLEN + ip_header_bytes(ipv6) + tcp_bytes(syn);
	void *frame = frame_start(xdp), *ip = frame + ETH_HLEN;
	struct tcphdr *tcp = ip + ip_header_bytes(ipv6);

	if (frame + bytes > frame_end(xdp))
		return XDP_ABORTED;
	__builtin_memcpy(__builtin_assume_aligned(frame, 8),
			 __builtin_assume_aligned(job->frame, 8), bytes);

	__u32 sent = syn ? 0 : 1 + PAYLOAD_BYTES * (job->first_lap + job->lap % LAPS);
	__u32 flow = take_flow(job), spread = flow * GOLDEN;
	__be32 *client = job->reply ? ip_destination(ip, ipv6) : ip_source(ip, ipv6);

	*client |= bpf_htonl(spread & FLOW_MASK);
	if (ipv6)
		client[-2] = spread;
	if (job->reply) {
		*ip_source(ip, ipv6) = bpf_htonl(job->first_backend + backend_of[flow]);
		tcp->dest = bpf_htons(client_port(flow));
	} else {
		tcp->source = bpf_htons(client_port(flow));
		tcp->dest = bpf_htons(service_port(job, flow));
	}

	__u32 own_first = job->reply ? ~spread : spread;

	tcp->seq = bpf_htonl(own_first + sent);
	tcp->ack_seq = tcp->ack ? bpf_htonl(~own_first + 1) : 0;
	tcp->check = tcp_checksum(tcp, ipv6, syn);
	if (!ipv6)
		((struct iphdr *)ip)->check = checksum_of(sum_words(ip, sizeof(struct iphdr)));
	return bpf_redirect(job->ifindex, 0);
}

INLINE int send_next(struct xdp_md *xdp, struct job *job, const bool ipv6)
{
	if (!job->unsent) {
		job->finished_ns = bpf_ktime_get_ns();
		return XDP_DROP;
	}
	job->unsent--;
	return job->syn ? fill(xdp, job, ipv6, true) : fill(xdp, job, ipv6, false);
}

SEC("xdp")
int send_frame(struct xdp_md *xdp)
{
	struct job *job = bpf_map_lookup_elem(&jobs, &(__u32){ 0 });

	if (!job)
		return XDP_ABORTED;
	return job->ipv6 ? send_next(xdp, job, true) : send_next(xdp, job, false);
}

INLINE bool is_sound(const void *ip, const bool ipv6, __u8 protocol, __u32 payload_bytes)
{
	return ip_protocol(ip, ipv6) == protocol && ip_payload_bytes(ip, ipv6) == payload_bytes &&
	       (ipv6 || !checksum_of(sum_words(ip, sizeof(struct iphdr))));
}

INLINE __u32 flow_of(const __be32 *client)
{
	return bpf_ntohl(*client) * GOLDEN_INVERSE & FLOW_MASK;
}

/* A flow must stay with the backend that got its SYN. */
INLINE bool is_backend_of(const struct job *job, __u32 flow, __be32 address)
{
	__u32 backend = bpf_ntohl(address) - job->first_backend;

	if (job->opening)
		backend_of[flow] = backend;
	return backend < job->backends && (job->syn || backend_of[flow] == backend);
}

INLINE bool is_right(void *outer, void *end, const struct job *job, const bool ipv6, const bool syn)
{
	void *ip = job->tunnel ? outer + ip_header_bytes(ipv6) : outer;
	struct tcphdr *tcp = ip + ip_header_bytes(ipv6);

	if ((void *)tcp + tcp_bytes(syn) > end || outer + ip_header_bytes(ipv6) > end ||
	    !is_sound(ip, ipv6, IPPROTO_TCP, tcp_bytes(syn)) || tcp_checksum(tcp, ipv6, syn))
		return false;

	__u32 flow = flow_of(job->reply ? ip_destination(ip, ipv6) : ip_source(ip, ipv6));

	if (job->reply)
		return bpf_ntohl(*ip_source(ip, ipv6)) == job->service &&
		       bpf_ntohs(tcp->source) == service_port(job, flow) &&
		       bpf_ntohs(tcp->dest) == client_port(flow);
	if (bpf_ntohs(tcp->source) != client_port(flow) ||
	    !is_backend_of(job, flow, *ip_destination(outer, ipv6)))
		return false;
	if (!job->tunnel)
		return bpf_ntohs(tcp->dest) == job->backend_port;
	return is_sound(outer, ipv6, ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP,
			ip_header_bytes(ipv6) + tcp_bytes(syn)) &&
	       bpf_ntohl(*ip_destination(ip, ipv6)) == job->service &&
	       bpf_ntohs(tcp->dest) == service_port(job, flow);
}

/* Leaves ARP and neighbour discovery to the host. */
INLINE int check(struct xdp_md *xdp, struct job *job, const bool ipv6)
{
	struct ethhdr *ethernet = frame_start(xdp);
	void *ip = ethernet + 1, *end = frame_end(xdp);
	const __u16 *mac = frame_start(xdp);

	if (ip + ip_header_bytes(ipv6) > end || mac[0] & bpf_htons(0x100) ||
	    ethernet->h_proto != bpf_htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP) ||
	    ip_protocol(ip, ipv6) == IPPROTO_ICMPV6)
		return XDP_PASS;
	if (mac[0] != job->sink_mac[0] || mac[1] != job->sink_mac[1] ||
	    mac[2] != job->sink_mac[2] ||
	    !(job->syn ? is_right(ip, end, job, ipv6, true)
		       : is_right(ip, end, job, ipv6, false))) {
		job->wrong++;
		return XDP_DROP;
	}
	job->right++;
	if (job->tunnel && bpf_xdp_adjust_head(xdp, ip_header_bytes(ipv6)))
		return XDP_ABORTED;
	return send_next(xdp, job, ipv6);
}

SEC("xdp")
int check_frame(struct xdp_md *xdp)
{
	struct job *job = bpf_map_lookup_elem(&jobs, &(__u32){ 0 });

	if (!job)
		return XDP_ABORTED;
	return job->ipv6 ? check(xdp, job, true) : check(xdp, job, false);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
