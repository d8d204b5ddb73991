// SPDX-License-Identifier: BSD-2-Clause
#include "report/sync_status.h"

#include <inttypes.h>

struct totals {
	struct sync_status status;
	struct sync_counts counts;
	uint64_t peers_in_step;
};

#define TOTAL(member) FIELD_FROM(struct totals, member)

static const struct field peer_fields[] = {
	{ "address", .label = "peer" },
	{ "state", "sync_peer_state", "1 for how far we hold its flows.", .label = "state" },
	{ "gaps", "sync_peer_gaps_total", "Times that messages from it were missed.",
	  FIELD_FROM(struct sync_peer, gaps) },
	{},
};

const struct field sync_status_fields[] = {
	{ "interface", TOTAL(status.interface) },
	{ "error", "sync_error", "1 while sync messages cannot be sent.", TOTAL(status.error.text),
	  .presence = true },
	{ "joining", "sync_joining", "1 until a new lbd has the others' flows.",
	  TOTAL(status.joining) },
	{ "peers_in_step", "sync_peers_current", "Balancers all of whose flows we hold.",
	  TOTAL(peers_in_step) },
	{ "messages_sent", "sync_messages_sent_total", "Sync messages, failed ones included.",
	  TOTAL(counts.messages_sent) },
	{ "send_failures", "sync_send_failures_total", "Sync messages that could not be sent.",
	  TOTAL(status.send_failures) },
	{ "messages_received", "sync_messages_received_total", "Sync messages that were read.",
	  TOTAL(counts.messages_received) },
	{ "messages_from_ipvs", "sync_ipvs_messages_total", "Those among them from IPVS.",
	  TOTAL(counts.messages_from_ipvs) },
	{ "messages_ignored", "sync_messages_ignored_total", "Sync messages that were not read.",
	  .label = "reason" },
	{ "entries_sent", "sync_entries_sent_total", "Announcements of flows and affinity.",
	  TOTAL(counts.entries_sent) },
	{ "entries_received", "sync_entries_received_total", "The same from others, by outcome.",
	  .label = "result" },
	{ "lists_sent", "sync_lists_sent_total", "Lists of all flows.", TOTAL(counts.lists_sent) },
	{ "overflows", "sync_overflows_total", "Changes of flows that lbd was too slow to take.",
	  TOTAL(status.overflows) },
	{ "peers", .fields = peer_fields },
	{},
};

/* A balancer with new tables is a new peer at the same address. */
static bool has_successor(const struct sync_exchange *exchange, const struct sync_peer *peer)
{
	for (const struct sync_peer *other = exchange->peers;
	     other < exchange->peers + SYNC_BALANCERS_MAX; other++) {
		if (address_equal(&other->address, &peer->address) &&
		    (other->heard_ns > peer->heard_ns ||
		     (other->heard_ns == peer->heard_ns && other > peer)))
			return true;
	}
	return false;
}

static json_t *describe_peers(const struct sync_exchange *exchange, uint64_t *in_step)
{
	json_t *peers = json_array();

	for (size_t origin = 1; origin < SYNC_BALANCERS_MAX; origin++) {
		const struct sync_peer *peer = &exchange->peers[origin];
		enum sync_peer_state state = sync_peer_state(peer, vnf_now_ns());

		if (!peer->heard_ns || has_successor(exchange, peer))
			continue;
		*in_step += state == SYNC_PEER_IN_STEP;
		json_array_append_new(
			peers, fields_to_json(peer_fields, peer,
					      json_pack("{s:s, s:s}", "address",
							address_text(&peer->address).text, "state",
							sync_peer_state_names[state])));
	}
	return peers;
}

json_t *sync_status_report(struct sync *sync)
{
	if (!sync)
		return json_null();

	const struct sync_counts *counts = &sync_exchange(sync)->counts;
	struct totals totals = { *sync_status(sync), .counts = *counts };
	json_t *peers = describe_peers(sync_exchange(sync), &totals.peers_in_step);
	json_t *report = fields_to_json(sync_status_fields, &totals, json_object());
	json_t *entries = json_object();

	for (int result = 0; result < SYNC_RESULTS; result++)
		json_object_set_new(entries, sync_result_names[result],
				    json_integer(counts->entries[result]));
	json_object_set_new(report, "entries_received", entries);
	json_object_set_new(report, "messages_ignored",
			    json_pack("{s:I, s:I, s:I}", "malformed", (json_int_t)counts->malformed,
				      "other_version", (json_int_t)counts->other_version,
				      "other_id", (json_int_t)counts->other_id));
	json_object_set_new(report, "peers", peers);
	return report;
}

void sync_status_print(const json_t *report, FILE *out)
{
	const json_t *peers = json_object_get(report, "peers"), *value;
	uint64_t from_ipvs = json_get_uint(report, "messages_from_ipvs");
	const char *name;
	size_t index;

	if (!json_is_object(report))
		return;
	fprintf(out, "sync on %s: %s", json_get_text(report, "interface"),
		json_array_size(peers) ? "" : "no other lbd heard");
	json_array_foreach(peers, index, value)
		fprintf(out, "%s%s %s", index ? ", " : "", json_get_text(value, "address"),
			json_get_text(value, "state"));
	if (from_ipvs)
		fprintf(out, "; %" PRIu64 " messages from IPVS", from_ipvs);
	json_object_foreach(json_object_get(report, "entries_received"), name, value) {
		if (json_integer_value(value))
			fprintf(out, "; %s %lld", name, json_integer_value(value));
	}
	if (*json_get_text(report, "error"))
		fprintf(out, "; %s", json_get_text(report, "error"));
	fputc('\n', out);
}
