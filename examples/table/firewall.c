// SPDX-License-Identifier: BSD-2-Clause
/* Classifies each flow's first packet, and keeps the verdict and a count in a flow table. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <vnf/classifier.h>
#include <vnf/table.h>

enum {
	ALLOW_WEB
};

struct flow {
	uint32_t rule, packets;
};

static void check(int err, const char *action)
{
	if (err) {
		fprintf(stderr, "cannot %s: %s\n", action, strerror(-err));
		exit(EXIT_FAILURE);
	}
}

static void count_packet(const struct vnf_classifier *rules, struct vnf_table *flows, uint16_t port)
{
	struct vnf_header header;
	struct flow flow;

	memset(&header, 0, sizeof(header)); /* every byte of a key counts */
	header.family = VNF_IPV4;
	header.protocol = IPPROTO_TCP;
	header.dst_port = port;
	inet_pton(AF_INET, "192.0.2.7", &header.ip.v4.dst);

	if (vnf_table_lookup(flows, &header, &flow) != 0)
		flow = (struct flow){ .rule = vnf_classifier_lookup(rules, &header) };
	flow.packets++;
	check(vnf_table_put(flows, &header, &flow), "store the flow");
}

int main(void)
{
	struct vnf_table_options options = {
		.size = sizeof(options),
		.capacity = 100000,
		.key_size = sizeof(struct vnf_header),
		.value_size = sizeof(struct flow),
	};
	struct vnf_rule web = VNF_RULE_INIT;
	struct vnf_classifier *rules;
	struct vnf_table *flows;
	struct vnf_header header;
	struct flow flow;

	check(vnf_table_create(&options, &flows), "create the table");
	check(vnf_classifier_create(NULL, &rules), "create the classifier");

	web.id = ALLOW_WEB;
	web.family = VNF_IPV4;
	web.protocol = IPPROTO_TCP;
	web.dst_ports = (struct vnf_port_range){ 443, 443 };
	web.dst_prefix_len = 24;
	inet_pton(AF_INET, "192.0.2.0", &web.ip.v4.dst);
	check(vnf_classifier_add(rules, &web), "add the rule");

	count_packet(rules, flows, 443);
	count_packet(rules, flows, 22);
	count_packet(rules, flows, 443);

	for (uint64_t cursor = 0; vnf_table_next(flows, &cursor, &header, &flow);)
		printf("port %u: %s, %u packets\n", header.dst_port,
		       flow.rule == ALLOW_WEB ? "pass" : "drop", flow.packets);

	vnf_classifier_destroy(rules);
	vnf_table_destroy(flows);
	return EXIT_SUCCESS;
}
