// SPDX-License-Identifier: BSD-2-Clause
/* What a backend sends to lbd: the answer to an HTTP check, and SNMP datagrams. */
#include "fuzz.h"

#include "observe/http_text.h"
#include "common/config/units.h"
#include "observe/snmp/objects.h"

#include <net-snmp/library/lcd_time.h>

#define REQUEST_ID 1
#define FLAGS_OFFSET 15
#define AUTH(protocol) .user = "lbd", .auth = LOAD_AUTH_##protocol, .auth_passphrase = "auth-secret"
#define PRIV(protocol) .priv = LOAD_PRIV_##protocol, .priv_passphrase = "priv-secret"

static struct snmp_access v2c = { .options.community = "public" };
static struct snmp_access keyless = { .options.user = "lbd" };

/* The types are the agent's side of the options. AES-256 needs a longer key than SHA gives. */
static struct user {
	struct snmp_access access;
	int auth_type, priv_type;
} users[] = {
	{ { .options = { AUTH(MD5) } }, NETSNMP_USMAUTH_HMACMD5, USM_CREATE_USER_PRIV_AES },
	{ { .options = { AUTH(SHA), PRIV(AES256) } },
	  NETSNMP_USMAUTH_HMACSHA1,
	  USM_CREATE_USER_PRIV_AES256 },
	{ { .options = { AUTH(SHA512), PRIV(AES) } },
	  NETSNMP_USMAUTH_HMAC384SHA512,
	  USM_CREATE_USER_PRIV_AES },
};

struct signing {
	uint32_t boots, time_s;
	uint8_t user;
	uint8_t level; /* 0 is plain, 1 signed, and 2 encrypted too */
	uint8_t id_length;
	uint8_t id[SNMP_ENGINE_ID_SIZE];
} __attribute__((packed));

static void prepare(struct snmp_access *access)
{
	struct error error;

	assert(load_options_finish(&access->options, &error) == 0);
	assert(snmp_access_derive(access));
}

void fuzz_start(void)
{
	assert(snmp_codec_init());
	prepare(&v2c);
	prepare(&keyless);
	for (size_t i = 0; i < ARRAY_SIZE(users); i++)
		prepare(&users[i].access);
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
	load_track_sample(&track, &options, &sample, 5 * NS_PER_S);
	options.measure = LOAD_MEASURE_LOADAVG;
	load_track_sample(&track, &options, &sample, 10 * NS_PER_S);
	assert(track.status.free_cores >= 0 && track.status.free_cores <= track.status.cores);
}

/* Returns the type of the PDU that lbd took, or 0. */
static int receive(const struct snmp_access *access, struct snmp_engine *engine,
		   const uint8_t *datagram, size_t length)
{
	netsnmp_pdu *pdu = snmp_codec_decode(access, engine, REQUEST_ID, datagram, length);

	if (!pdu)
		return 0;

	int command = pdu->command;

	assert(engine->id_length <= sizeof(engine->id));
	if (command == SNMP_MSG_REPORT)
		snmpv3_get_report_type(pdu);
	else
		take_response(pdu, access->options);
	snmp_free_pdu(pdu);
	return command;
}

/* The input is a whole datagram, from someone who has no key. */
static void try_unsigned(const struct input *input, const struct snmp_access *access)
{
	struct snmp_engine engine = { 0 };

	/* Under version 3 the first datagram names the engine, and the second can be a response. */
	if (!receive(access, &engine, input->data, input->size))
		return;

	int command = receive(access, &engine, input->data, input->size);

	assert(command != SNMP_MSG_RESPONSE || !access->auth.length);
}

/* Enters the agent's own user in the library's tables, which lbd's calls must find empty. */
static struct usmUser *enter_user(struct user *user, struct signing *signing)
{
	const struct snmp_access *access = &user->access;
	const struct snmp_key *priv = access->priv.length ? &access->priv : &access->auth;
	netsnmp_session session = {
		.version = SNMP_VERSION_3,
		.securityModel = SNMP_SEC_MODEL_USM,
		.securityName = user->access.options.user,
		.securityNameLen = strlen(access->options.user),
		.securityEngineID = signing->id,
		.securityEngineIDLen = signing->id_length,
		.securityAuthKeyLen = access->auth.length,
		.securityPrivKeyLen = priv->length,
	};

	session.securityAuthProto = sc_get_auth_oid(user->auth_type, &session.securityAuthProtoLen);
	session.securityPrivProto = sc_get_priv_oid(user->priv_type, &session.securityPrivProtoLen);
	memcpy(session.securityAuthKey, access->auth.bytes, access->auth.length);
	memcpy(session.securityPrivKey, priv->bytes, priv->length);
	assert(usm_create_user_from_session(&session) == SNMPERR_SUCCESS);
	return usm_get_user(signing->id, signing->id_length, access->options.user);
}

/*
 * net-snmp wraps the bytes as an agent does its scoped PDU, backwards from the end of a buffer of
 * SNMP_DATAGRAM_SIZE. Returns the datagram's length.
 */
static size_t sign(struct user *user, struct signing *signing, const uint8_t *bytes, size_t size,
		   uint8_t *buffer)
{
	/* Version 3, then the message's ID, the largest size, the flags and the security model. */
	uint8_t header[] = "\2\1\3\x30\x0e\2\1\1\2\3\0\xff\xe3\4\1\0\2\1\3";
	struct usmUser *entered = enter_user(user, signing);
	size_t capacity = SNMP_DATAGRAM_SIZE, length = size;
	struct snmp_secmod_outgoing_params message = {
		.globalData = header,
		.globalDataLen = sizeof(header) - 1,
		.secEngineID = signing->id,
		.secEngineIDLen = signing->id_length,
		.secName = entered->secName,
		.secNameLen = strlen(entered->secName),
		.secLevel = SNMP_SEC_LEVEL_NOAUTH + signing->level,
		.scopedPdu = memcpy(buffer + capacity - size, bytes, size),
		.scopedPduLen = size,
		.wholeMsg = &buffer,
		.wholeMsgLen = &capacity,
		.wholeMsgOffset = &length,
	};

	header[FLAGS_OFFSET] = (signing->level >= 1 ? SNMP_MSG_FLAG_AUTH_BIT : 0) |
			       (signing->level == 2 ? SNMP_MSG_FLAG_PRIV_BIT : 0);
	set_enginetime(signing->id, signing->id_length, signing->boots, signing->time_s, TRUE);
	assert(find_sec_mod(SNMP_SEC_MODEL_USM)->encode_reverse(&message) == SNMPERR_SUCCESS);
	free_enginetime(signing->id, signing->id_length);
	usm_remove_user(entered);
	usm_free_user(entered);
	return length;
}

/* The input is a `struct signing` and a scoped PDU, from an agent that lbd has discovered. */
static void try_signed(const struct input *input)
{
	static uint8_t buffer[SNMP_DATAGRAM_SIZE];
	struct signing signing;

	if (input->size <= sizeof(signing) || input->size > sizeof(buffer) / 2)
		return;
	memcpy(&signing, input->data, sizeof(signing));
	if (signing.user >= ARRAY_SIZE(users) || signing.level > 2 || !signing.id_length ||
	    signing.id_length > sizeof(signing.id))
		return;

	struct user *user = &users[signing.user];
	struct snmp_engine engine = { .id_length = signing.id_length,
				      .boots = 1,
				      .time_s = 1000,
				      .seen_ns = units_now_ns() };
	size_t length = sign(user, &signing, input->data + sizeof(signing),
			     input->size - sizeof(signing), buffer);

	memcpy(engine.id, signing.id, sizeof(engine.id));

	int command = receive(&user->access, &engine, buffer + sizeof(buffer) - length, length);

	assert(command != SNMP_MSG_RESPONSE || signing.level == (user->access.priv.length ? 2 : 1));
}

void fuzz_one(const struct input *input)
{
	try_http(input);
	try_unsigned(input, &v2c);
	try_unsigned(input, &keyless);
	try_unsigned(input, &users[1].access);
	try_signed(input);
}
